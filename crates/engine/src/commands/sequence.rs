//! What the commands of lists and sorted sets have in common.

use std::ops::Range;

use ebb_store::Key;

use super::prelude::*;
use crate::context::Wait;
use crate::host::Nanos;

/// Those of `len` places from `start` to `stop` inclusive, where negative ones count from the end.
pub fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let absolute = |index: i64| if index < 0 { index + len } else { index };
    let start = absolute(start).clamp(0, len);
    start as usize..absolute(stop).saturating_add(1).clamp(start, len) as usize
}

/// The arguments of LMPOP, ZMPOP and their blocking forms.
pub struct ManyPop<'a, End> {
    pub keys: Vec<Key<'a>>,
    pub from: End,
    pub count: usize,
    timeout: Option<Nanos>,
}

impl<'a, End: Copy> ManyPop<'a, End> {
    pub fn parse(cx: &Context, args: &mut Args<'a>, ends: &[(&str, End)], blocks: bool) -> Result<Self> {
        // The timeout comes first, but is checked last.
        let timeout = blocks.then(|| args.timeout_seconds(cx.db));
        let keys = args.int_or(1..=i64::MAX, "numkeys should be greater than 0")?;
        let (keys, from) = (args.keys(keys as usize)?, args.choice(ends)?);
        let count = match args.flag("count") {
            true => args.int_or(1..=i64::MAX, "count should be greater than 0")? as usize,
            false => 1,
        };
        args.finish()?;
        Ok(Self { keys, from, count, timeout: timeout.transpose()? })
    }

    /// Waits or replies, when none of the keys exists.
    pub fn miss(&self, cx: &mut Context, args: &Args, kind: Kind) -> Result {
        match self.timeout {
            Some(timeout) => return cx.block(args, Wait::new(&self.keys, kind, timeout)),
            None => cx.reply.null_array(),
        }
        Ok(())
    }
}
