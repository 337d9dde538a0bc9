//! Adding, removing and listing a stream's entries.

use ebb_collections::{BlockLimits, History, Keep, Stream, StreamId, StreamMut};

use super::id::{self, NewId};
use super::references::{REFERENCES, References, Removals, is_needed};
use super::{count, edit, read, write_entries};
use crate::commands::prelude::*;
use crate::effects::digits;

/// The most bytes in the fields of one entry.
const LARGEST_ENTRY: usize = 1 << 30;

/// The options that XADD and XTRIM share.
#[derive(Default)]
struct Trim {
    keep: Option<Keep>,
    /// `~`: only whole blocks go.
    is_rough: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl Trim {
    /// Takes an option, if one is next.
    fn take(&mut self, args: &mut Args) -> Result<bool> {
        if self.references.is_none()
            && let Ok(references) = args.choice(REFERENCES)
        {
            self.references = Some(references);
            return Ok(true);
        } else if args.remaining() < 2 {
            return Ok(false);
        } else if args.flag("limit") {
            let limit = usize::try_from(args.int()?);
            self.limit = Some(limit.map_err(|_| err!("The LIMIT argument must be >= 0."))?);
            return Ok(true);
        }
        let Ok(by_length) = args.choice(&[("maxlen", true), ("minid", false)]) else {
            return Ok(false);
        };
        if self.keep.is_some() {
            return Err(err!("syntax error, MAXLEN and MINID options at the same time are not compatible"));
        }
        self.is_rough = args.remaining() > 1 && args.choice(&[("~", true), ("=", false)]) == Ok(true);
        self.keep = Some(if by_length {
            let len = usize::try_from(args.int()?);
            Keep::Newest(len.map_err(|_| err!("The MAXLEN argument must be >= 0."))?)
        } else {
            Keep::From(id::exact(args.bytes()?)?)
        });
        Ok(true)
    }

    /// A primary leaves LIMIT in a trim that it has made exact.
    fn check(&self, is_required: bool, is_playback: bool) -> Result {
        let fault = match (self.keep, self.limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if is_required => "XTRIM must be called with a trimming strategy",
            (_, Some(_)) if !self.is_rough && !is_playback => "LIMIT cannot be used without the special ~ option",
            _ => return Ok(()),
        };
        Err(err!("syntax error, {fault}"))
    }

    /// Returns how many of the oldest entries went. Any others that did are in `removals`.
    fn apply(&self, stream: &mut StreamMut, blocks: BlockLimits, removals: &mut Removals) -> usize {
        let Some(keep) = self.keep else { return 0 };
        let most = match (self.limit, blocks.entries) {
            _ if !self.is_rough => usize::MAX,
            (Some(0), _) => usize::MAX,
            (Some(limit), _) => limit,
            (None, 0) => 10_000,
            (None, entries) => entries.min(10_000) * 100,
        };
        let trim =
            |stream: &mut StreamMut| if self.is_rough { stream.trim_blocks(keep, most) } else { stream.trim(keep) };
        let (view, references) = (stream.view(), self.references.unwrap_or(References::Keep));
        if references == References::Keep {
            return trim(stream);
        }
        let (excess, end) = match keep {
            Keep::Newest(len) => (view.len().saturating_sub(len), StreamId::MAX),
            Keep::From(id) => (usize::MAX, id),
        };
        // Nothing beyond what every group has read can go.
        let read =
            view.groups().map(|group| group.last_delivered(view)).min().filter(|_| references == References::Await);
        let ids =
            view.range(StreamId::ZERO..=read.unwrap_or(StreamId::MAX)).map(|entry| entry.id).take_while(|&id| id < end);
        let ids: Vec<_> =
            ids.filter(|&id| references == References::Delete || !is_needed(view, id)).take(excess.min(most)).collect();
        if references == References::Await {
            ids.into_iter().for_each(|id| _ = removals.delete(stream, id, References::Keep));
            return 0;
        }
        let trimmed = trim(stream);
        ids.into_iter().take(trimmed).for_each(|id| removals.release(stream, id));
        trimmed
    }
}

pub fn xadd(cx: &mut Context, args: &mut Args) -> Result {
    let (key, mut trim, mut creates) = (args.key()?, Trim::default(), true);
    loop {
        if args.flag("nomkstream") {
            creates = false;
        } else if let Some(words) =
            cx.db.env.is_playback.then(|| args.choice(&[("idmpauto", 1), ("idmp", 2)]).ok()).flatten()
        {
            // A primary has found that the entry is no repeat. Ebb keeps no record of producers.
            (0..words).for_each(|_| _ = args.optional());
        } else if !trim.take(args)? {
            break;
        }
    }
    let new_id = args.optional().map(NewId::parse).transpose()?;
    trim.check(false, cx.db.env.is_playback)?;
    let fields = args.rest();
    let new_id = new_id.filter(|_| fields.len() > 0 && fields.len().is_multiple_of(2)).ok_or(Error::Arity)?;
    if new_id == NewId::Given(StreamId::ZERO) {
        return Err(err!("The ID specified in XADD must be greater than 0-0"));
    } else if fields.clone().map(<[u8]>::len).sum::<usize>() > LARGEST_ENTRY {
        return Err(err!("Elements are too large to be stored"));
    }
    let (now, blocks) = (cx.db.clock().0.max(0) as u64, cx.db.config().block_limits());
    let mut entry = cx.db.write(key);
    if !creates && !entry.exists() {
        cx.reply.null();
        return Ok(());
    }
    let mut stream = StreamMut::new(entry.collection_or_new(Kind::Stream)?);
    let id = new_id.resolve(stream.view().history().last_id, now)?;
    stream.add(id, fields.clone(), blocks)?;
    let mut removals = Removals::default();
    let (trimmed, len) = (trim.apply(&mut stream, blocks, &mut removals), stream.view().len());
    drop(stream);
    if trimmed + removals.deleted.len() > 0 {
        entry.also("xtrim");
    }
    drop(entry);
    if cx.db.env.effects.is_logging() {
        // Another server's blocks differ, so a rough trim is logged as an exact one.
        let id = id.to_string();
        match trimmed {
            0 => cx.db.env.log(&[b"XADD", key.name, id.as_bytes()], fields),
            _ => cx.db.env.log(&[b"XADD", key.name, b"MAXLEN", b"=", &digits(len), id.as_bytes()], fields),
        }
        removals.log(&mut cx.db.env, key);
    }
    id::write(cx.reply, id);
    Ok(())
}

pub fn xtrim(cx: &mut Context, args: &mut Args) -> Result {
    let (key, mut trim, blocks) = (args.key()?, Trim::default(), cx.db.config().block_limits());
    while trim.take(args)? {}
    args.finish()?;
    trim.check(true, cx.db.env.is_playback)?;
    let mut removals = Removals::default();
    let outcome = edit(&mut cx.db.write(key))?
        .map(|mut stream| (trim.apply(&mut stream, blocks, &mut removals), stream.view().len()));
    let (trimmed, len) = outcome.unwrap_or_default();
    if trimmed > 0 {
        cx.db.env.log(&[b"XTRIM", key.name, b"MAXLEN", b"=", &digits(len)], std::iter::empty());
    }
    cx.reply.count(trimmed + removals.deleted.len());
    removals.log(&mut cx.db.env, key);
    Ok(())
}

pub fn xdel(cx: &mut Context, args: &mut Args) -> Result {
    let mut entry = cx.db.write(args.key()?);
    cx.reply.count(match edit(&mut entry)? {
        Some(mut stream) => id::all(args)?.into_iter().filter(|&id| stream.remove(id)).count(),
        None => 0,
    });
    Ok(())
}

pub fn xlen(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.count(read(cx.db, args.key()?)?.map_or(0, Stream::len));
    Ok(())
}

/// XRANGE and XREVRANGE.
pub fn xrange(cx: &mut Context, args: &mut Args, reverse: bool) -> Result {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    let ids = if reverse { id::interval(to, from) } else { id::interval(from, to) }?;
    let mut most = usize::MAX;
    while args.flag("count") {
        most = count(args)?;
    }
    args.finish()?;
    match read(cx.db, key)? {
        None => cx.reply.array(0),
        Some(_) if most == 0 => cx.reply.null_array(),
        Some(stream) if reverse => write_entries(cx.reply, stream.reverse_range(ids).take(most)),
        Some(stream) => write_entries(cx.reply, stream.range(ids).take(most)),
    }
    Ok(())
}

pub fn xsetid(cx: &mut Context, args: &mut Args) -> Result {
    let (key, last_id) = (args.key()?, id::exact(args.bytes()?)?);
    let too_small = |than| Err(err!("The ID specified in XSETID is smaller than {than}"));
    let (mut added, mut max_deleted) = (None, StreamId::ZERO);
    while let Some(word) = args.word() {
        match &*word {
            b"entriesadded" => {
                let count = u64::try_from(args.int()?);
                added = Some(count.map_err(|_| err!("entries_added must be positive"))?);
            }
            b"maxdeletedid" => max_deleted = id::exact(args.bytes()?)?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted {
            return too_small("the provided max_deleted_entry_id");
        }
    }
    let mut entry = cx.db.write(key);
    let mut stream = edit(entry.bookkeeping())?.ok_or(Error::NO_SUCH_KEY)?;
    let old = stream.view().history();
    if last_id < old.max_deleted {
        return too_small("current max_deleted_entry_id");
    } else if stream.view().last().is_some_and(|last| last_id < last.id) {
        return too_small("the target stream top item");
    } else if added.is_some_and(|added| added < stream.view().len() as u64) {
        return Err(err!("The entries_added specified in XSETID is smaller than the target stream length"));
    }
    let max_deleted = if max_deleted == StreamId::ZERO { old.max_deleted } else { max_deleted };
    stream.set_history(History { added: added.unwrap_or(old.added), last_id, max_deleted });
    cx.reply.ok();
    Ok(())
}
