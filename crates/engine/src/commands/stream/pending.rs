//! Entries that a group has delivered: listing, acknowledging and claiming them.

use ebb_collections::{Consumer, Group, Pending, Stream, StreamId, StreamMut};
use ebb_resp::Reply;
use ebb_store::{Key, UnixMillis};

use super::groups::attend;
use super::record::Visit;
use super::{count, edit, id, no_group, read, since, write_array, write_entries};
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;

/// XAUTOCLAIM looks at this many pending entries for each that it may claim.
const TRIES_PER_CLAIM: usize = 10;

fn find<'a>(db: &'a mut Keyspace, key: Key, name: &[u8]) -> Result<(Stream<'a>, Group)> {
    let found = read(db, key)?.and_then(|stream| Some((stream, stream.group(name)?)));
    found.ok_or_else(|| no_group(key, name, ""))
}

pub fn xack(cx: &mut Context, args: &mut Args) -> Result {
    let (mut entry, name) = (cx.db.write(args.key()?), args.bytes()?);
    let mut count = 0;
    if let Some(mut stream) = edit(entry.bookkeeping().event(""))?
        && let Some(group) = stream.view().group(name)
    {
        count = id::all(args)?.into_iter().filter(|&id| group.acknowledge(&mut stream, id)).count();
    }
    cx.reply.count(count);
    Ok(())
}

fn write_summary(reply: &mut Reply, stream: Stream, group: Group) {
    reply.array(4);
    reply.count(group.pending_count(stream));
    let Some((lowest, highest)) = group.pending_span(stream) else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    id::write(reply, lowest);
    id::write(reply, highest);
    let owners = group.consumers(stream).filter(|consumer| consumer.pending_count(stream) > 0);
    write_array(reply, owners, |reply, consumer| {
        reply.array(2);
        reply.bulk(consumer.name(stream));
        reply.bulk_int(consumer.pending_count(stream));
    });
}

pub fn xpending(cx: &mut Context, args: &mut Args) -> Result {
    let (key, name, now) = (args.key()?, args.bytes()?, cx.db.clock());
    if args.is_empty() {
        let (stream, group) = find(cx.db, key, name)?;
        write_summary(cx.reply, stream, group);
        return Ok(());
    } else if !matches!(args.remaining(), 3..=6) {
        return Err(Error::SYNTAX);
    }
    let min_idle = if args.flag("idle") { args.int()? } else { 0 };
    let (start, end, most) = (args.bytes()?, args.bytes()?, count(args)?);
    let ids = id::interval(start, end)?;
    let (stream, group) = find(cx.db, key, name)?;
    let consumer = args.optional().map(|name| group.consumer(stream, name));
    let most = if consumer == Some(None) { 0 } else { most };
    let pending = group.pending(stream, consumer.flatten(), ids);
    let idle = pending.filter(|pending| since(pending.delivered_at, now) >= min_idle);
    write_array(cx.reply, idle.take(most), |reply, pending| {
        reply.array(4);
        id::write(reply, pending.id);
        reply.bulk(pending.consumer.name(stream));
        reply.int(since(pending.delivered_at, now));
        reply.int(pending.deliveries as i64);
    });
    Ok(())
}

/// The terms on which a consumer takes over pending entries.
struct Claim {
    now: UnixMillis,
    min_idle: i64,
    delivered_at: UnixMillis,
    deliveries: Option<u64>,
    /// Whether an entry that is not pending is made so.
    force: bool,
    just_id: bool,
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Claimed,
    /// The entry is no longer in the stream, and now not pending either.
    Deleted,
    Left,
}

impl Claim {
    /// Reads the least idle time.
    fn new(args: &mut Args, command: &str, now: UnixMillis) -> Result<Self> {
        let min_idle = args.int().map_err(|_| err!("Invalid min-idle-time argument for {command}"))?;
        Ok(Self { now, min_idle, delivered_at: now, deliveries: None, force: false, just_id: false })
    }

    /// Tries for one entry.
    fn take(&self, stream: &mut StreamMut, (group, consumer): (Group, Consumer), id: StreamId) -> Outcome {
        if stream.view().get(id).is_none() {
            group.acknowledge(stream, id);
            return Outcome::Deleted;
        }
        let deliveries = match group.find_pending(stream.view(), id) {
            Some(old) if since(old.delivered_at, self.now) >= self.min_idle => old.deliveries,
            None if self.force => 1,
            _ => return Outcome::Left,
        };
        let deliveries = self.deliveries.unwrap_or(deliveries.wrapping_add((!self.just_id).into()));
        group.set_pending(stream, Pending { id, consumer, delivered_at: self.delivered_at, deliveries });
        consumer.mark_active(stream, self.now);
        Outcome::Claimed
    }

    fn write(&self, reply: &mut Reply, stream: Stream, claimed: &[StreamId]) {
        match self.just_id {
            true => write_array(reply, claimed.iter().copied(), id::write),
            false => write_entries(reply, claimed.iter().filter_map(|&id| stream.get(id))),
        }
    }

    /// Reads XCLAIM's options. Returns its LASTID. Only another server, with its own clock, may name a time to come.
    fn take_options(&mut self, args: &mut Args, is_playback: bool) -> Result<StreamId> {
        let (now, mut last_id) = (self.now, StreamId::ZERO);
        let past = |time| if is_playback || (0..now.0).contains(&time) { UnixMillis(time) } else { now };
        while let Some(word) = args.word() {
            let has_value = !args.is_empty();
            let mut int = |name| args.int().map_err(|_| err!("Invalid {name} option argument for XCLAIM"));
            match &*word {
                b"force" => self.force = true,
                b"justid" => self.just_id = true,
                b"idle" if has_value => self.delivered_at = past(now.0.saturating_sub(int("IDLE")?)),
                b"time" if has_value => self.delivered_at = past(int("TIME")?),
                b"retrycount" if has_value => self.deliveries = int("RETRYCOUNT")?.try_into().ok(),
                b"lastid" if has_value => last_id = id::exact(args.bytes()?)?,
                _ => {
                    return Err(Error::quoting(&[b"ERR Unrecognized XCLAIM option '", word.raw, b"'"]));
                }
            }
        }
        Ok(last_id)
    }
}

pub fn xclaim(cx: &mut Context, args: &mut Args) -> Result {
    let (key, group_name, name, now) = (args.key()?, args.bytes()?, args.bytes()?, cx.db.clock());
    let (_, group) = find(cx.db, key, group_name)?;
    let (mut claim, mut ids) = (Claim::new(args, "XCLAIM", now)?, Vec::new());
    while let Some(Ok(id)) = args.peek().map(id::exact) {
        ids.push(id);
        args.optional();
    }
    let last_id = claim.take_options(args, cx.db.env.is_playback)?;

    let mut entry = cx.db.write(key);
    let (mut stream, consumer, is_first) = attend(&mut entry, group, name, now)?;
    stream.reserve_pending(ids.len())?;
    let has_advanced = last_id > group.last_delivered(stream.view());
    if has_advanced {
        let read = group.entries_read(stream.view());
        group.set_position(&mut stream, last_id, read);
    }
    let mut changed = Vec::new();
    ids.retain(|&id| {
        let outcome = claim.take(&mut stream, (group, consumer), id);
        changed.extend((outcome != Outcome::Left).then_some(id));
        outcome == Outcome::Claimed
    });
    claim.write(cx.reply, stream.view(), &ids);
    drop(stream);
    drop(entry);
    Visit { key, group: group_name, consumer: name, is_first, has_advanced }.log(cx.db, &changed);
    Ok(())
}

pub fn xautoclaim(cx: &mut Context, args: &mut Args) -> Result {
    let (key, group_name, name, now) = (args.key()?, args.bytes()?, args.bytes()?, cx.db.clock());
    let (mut claim, from) = (Claim::new(args, "XAUTOCLAIM", now)?, id::start(args.bytes()?)?);
    let mut most = 100;
    while let Some(word) = args.word() {
        match &*word {
            b"count" => most = args.int_or(1..=i64::MAX / 16, "COUNT must be > 0")? as usize,
            b"justid" => claim.just_id = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    let (_, group) = find(cx.db, key, group_name)?;

    let mut entry = cx.db.write(key);
    let (mut stream, consumer, is_first) = attend(&mut entry, group, name, now)?;
    stream.reserve_pending(most.min(group.pending_count(stream.view())))?;
    let first_of = |stream: Stream, ids| group.pending(stream, None, ids).next().map(|it| it.id);
    let mut next = first_of(stream.view(), from..=StreamId::MAX);
    let (mut claimed, mut deleted) = (Vec::new(), Vec::new());
    for _ in 0..most * TRIES_PER_CLAIM {
        let Some(id) = next.filter(|_| claimed.len() + deleted.len() < most) else { break };
        match claim.take(&mut stream, (group, consumer), id) {
            Outcome::Claimed => claimed.push(id),
            Outcome::Deleted => deleted.push(id),
            Outcome::Left => {}
        }
        next = first_of(stream.view(), id::after(id));
    }
    cx.reply.array(3);
    id::write(cx.reply, next.unwrap_or_default());
    claim.write(cx.reply, stream.view(), &claimed);
    write_array(cx.reply, deleted.iter().copied(), id::write);
    drop(stream);
    drop(entry);
    claimed.append(&mut deleted);
    Visit { key, group: group_name, consumer: name, is_first, has_advanced: false }.log(cx.db, &claimed);
    Ok(())
}
