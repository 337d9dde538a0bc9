//! XINFO: the state of a stream, its groups and their consumers.

use ebb_collections::{Consumer, Group, Stream, StreamEntry, StreamId};
use ebb_resp::Reply;

use super::{groups, id, read, since, write_array, write_entries, write_entry};
use crate::commands::prelude::*;

const EVERY_ID: std::ops::RangeInclusive<StreamId> = StreamId::ZERO..=StreamId::MAX;
/// How many entries of each list FULL shows, unless it is told.
const SHOWN: usize = 10;

/// Writes the name of a pair, whose value is to follow.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

/// Three pairs.
fn write_progress(reply: &mut Reply, stream: Stream, group: Group) {
    id::write(field(reply, "last-delivered-id"), group.last_delivered(stream));
    for (name, value) in [("entries-read", group.entries_read(stream)), ("lag", group.lag(stream))] {
        match value {
            Some(value) => field(reply, name).int(value),
            None => field(reply, name).null(),
        }
    }
}

/// Two pairs: the number of pending entries of a consumer, or of a whole group, and the first few.
fn write_pending(reply: &mut Reply, stream: Stream, (group, consumer): (Group, Option<Consumer>), shown: usize) {
    let count = consumer.map_or(group.pending_count(stream), |it| it.pending_count(stream));
    field(reply, "pel-count").count(count);
    let pending = group.pending(stream, consumer, EVERY_ID).take(shown);
    write_array(field(reply, "pending"), pending, |reply, pending| {
        reply.array(3 + usize::from(consumer.is_none()));
        id::write(reply, pending.id);
        if consumer.is_none() {
            reply.bulk(pending.consumer.name(stream));
        }
        reply.int(pending.delivered_at.0);
        reply.int(pending.deliveries as i64);
    });
}

fn write_full_group(reply: &mut Reply, stream: Stream, group: Group, shown: usize) {
    reply.map(7);
    field(reply, "name").bulk(group.name(stream));
    write_progress(reply, stream, group);
    write_pending(reply, stream, (group, None), shown);
    write_array(field(reply, "consumers"), group.consumers(stream), |reply, consumer| {
        reply.map(5);
        field(reply, "name").bulk(consumer.name(stream));
        field(reply, "seen-time").int(consumer.seen_at(stream).0);
        field(reply, "active-time").int(consumer.active_at(stream).map_or(-1, |time| time.0));
        write_pending(reply, stream, (group, Some(consumer)), shown);
    });
}

fn write_entry_or_null(reply: &mut Reply, entry: Option<StreamEntry>) {
    match entry {
        Some(entry) => write_entry(reply, entry),
        None => reply.null(),
    }
}

/// With FULL, how many entries of each list to show.
fn full(args: &mut Args) -> Result<Option<usize>> {
    match args.remaining() {
        0 => Ok(None),
        1 if args.flag("full") => Ok(Some(SHOWN)),
        3 if args.flag("full") && args.flag("count") => Ok(Some(match args.int()? {
            ..0 => SHOWN,
            0 => usize::MAX,
            count => count as usize,
        })),
        _ => Err(args.bad_subcommand()),
    }
}

pub fn stream(cx: &mut Context, args: &mut Args) -> Result {
    let stream = read(cx.db, args.key()?)?.ok_or(Error::NO_SUCH_KEY)?;
    let (full, history, reply) = (full(args)?, stream.history(), &mut *cx.reply);
    reply.map(if full.is_some() { 9 } else { 10 });
    field(reply, "length").count(stream.len());
    field(reply, "radix-tree-keys").count(stream.block_count());
    field(reply, "radix-tree-nodes").count(stream.block_count() + 1);
    id::write(field(reply, "last-generated-id"), history.last_id);
    id::write(field(reply, "max-deleted-entry-id"), history.max_deleted);
    field(reply, "entries-added").int(history.added as i64);
    id::write(field(reply, "recorded-first-entry-id"), stream.first_id());
    if let Some(shown) = full {
        write_entries(field(reply, "entries"), stream.range(EVERY_ID).take(shown));
        write_array(field(reply, "groups"), stream.groups(), |reply, group| {
            write_full_group(reply, stream, group, shown);
        });
    } else {
        field(reply, "groups").count(stream.group_count());
        write_entry_or_null(field(reply, "first-entry"), stream.first());
        write_entry_or_null(field(reply, "last-entry"), stream.last());
    }
    Ok(())
}

pub fn groups(cx: &mut Context, args: &mut Args) -> Result {
    let stream = read(cx.db, args.key()?)?.ok_or(Error::NO_SUCH_KEY)?;
    write_array(cx.reply, stream.groups(), |reply, group| {
        reply.map(6);
        field(reply, "name").bulk(group.name(stream));
        field(reply, "consumers").count(group.consumer_count(stream));
        field(reply, "pending").count(group.pending_count(stream));
        write_progress(reply, stream, group);
    });
    Ok(())
}

pub fn consumers(cx: &mut Context, args: &mut Args) -> Result {
    let (key, now) = (args.key()?, cx.db.now());
    let stream = read(cx.db, key)?.ok_or(Error::NO_SUCH_KEY)?;
    let group = groups::find(stream, key, args.bytes()?)?;
    write_array(cx.reply, group.consumers(stream), |reply, consumer| {
        reply.map(4);
        field(reply, "name").bulk(consumer.name(stream));
        field(reply, "pending").count(consumer.pending_count(stream));
        field(reply, "idle").int(since(consumer.seen_at(stream), now));
        field(reply, "inactive").int(consumer.active_at(stream).map_or(-1, |at| since(at, now)));
    });
    Ok(())
}
