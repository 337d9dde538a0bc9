//! ZADD, which ZINCRBY and GEOADD are forms of.

use crate::commands::prelude::*;
use ebb_collections::{Scored, SortedSetMut};
use ebb_store::Key;
use smallvec::SmallVec;

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Only add.
    pub nx: bool,
    /// Only update.
    pub xx: bool,
    /// Only raise a score.
    pub gt: bool,
    /// Only lower a score.
    pub lt: bool,
    /// Count the members that changed with those that were added.
    pub ch: bool,
    /// Add to the score, and reply with the sum.
    pub incr: bool,
}

impl Options {
    /// Takes the next argument if it is NX, XX or CH.
    pub fn read_common(&mut self, args: &mut Args) -> bool {
        read_flag(args, [("nx", &mut self.nx), ("xx", &mut self.xx), ("ch", &mut self.ch)])
    }

    #[inline]
    fn read(&mut self, args: &mut Args) -> bool {
        args.peek().and_then(<[u8]>::first).is_some_and(u8::is_ascii_alphabetic)
            && (self.read_common(args)
                || read_flag(args, [("gt", &mut self.gt), ("lt", &mut self.lt), ("incr", &mut self.incr)]))
    }

    /// The score to give a member, unless an option forbids it. It may be NaN.
    #[inline]
    fn decide(self, old: Option<f64>, score: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.xx).then_some(score) };
        let new = if self.incr { old + score } else { score };
        let is_refused = self.nx || self.gt && new <= old || self.lt && new >= old;
        (!is_refused).then_some(new)
    }
}

fn read_flag(args: &mut Args, flags: [(&str, &mut bool); 3]) -> bool {
    flags.into_iter().find(|(name, _)| args.flag(name)).map(|(_, flag)| *flag = true).is_some()
}

pub fn add(cx: &mut Context, args: &mut Args, incr: bool) -> Result {
    let (key, mut options) = (args.key()?, Options { incr, ..Options::default() });
    while options.read(args) {}
    let Options { nx, xx, gt, lt, incr, .. } = options;
    if args.is_empty() || !args.remaining().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    } else if nx && xx {
        return Err(err!("XX and NX options at the same time are not compatible"));
    } else if gt && lt || nx && (gt || lt) {
        return Err(err!("GT, LT, and/or NX options at the same time are not compatible"));
    } else if incr && args.remaining() > 2 {
        return Err(err!("INCR option supports a single increment-element pair"));
    }
    let mut members = SmallVec::<_, 8>::new();
    while !args.is_empty() {
        members.push(Scored { score: args.float()?, member: args.bytes()? });
    }
    apply(cx, key, options, &members)
}

pub fn apply(cx: &mut Context, key: Key, options: Options, members: &[Scored]) -> Result {
    let mut entry = cx.db.write(key);
    entry.event(if options.incr { "zincr" } else { "zadd" });
    let mut set = SortedSetMut::new(entry.collection_or_new(Kind::SortedSet)?);
    let (mut counted, mut new) = (0, None);
    for &Scored { member, score } in members {
        let old = set.update(member, |old| {
            new = options.decide(old, score);
            new.filter(|new| !new.is_nan())
        })?;
        counted += usize::from(new.is_some() && (old.is_none() || options.ch && old != new));
    }
    match new {
        _ if !options.incr => cx.reply.count(counted),
        Some(sum) if sum.is_nan() => return Err(err!("resulting score is not a number (NaN)")),
        Some(sum) => cx.reply.double(sum),
        None => cx.reply.null(),
    }
    Ok(())
}
