//! Streams and their consumer groups.

mod entries;
mod groups;
mod id;
mod info;
mod pending;
mod read;
mod record;
mod references;

use ebb_collections::{Stream, StreamEntry, StreamMut};
use ebb_resp::Reply;
use ebb_store::{Key, UnixMillis};

use super::prelude::*;
use crate::command::{Begin, Find};
use crate::keyspace::{Entry, Keyspace};

fn read<'a>(db: &'a mut Keyspace, key: Key) -> Result<Option<Stream<'a>>> {
    Ok(db.collection(key, Kind::Stream)?.map(Stream::new))
}

fn edit<'a>(entry: &'a mut Entry) -> Result<Option<StreamMut<'a>>> {
    Ok(entry.collection(Kind::Stream)?.map(StreamMut::new))
}

/// A negative count is taken for zero.
fn count(args: &mut Args) -> Result<usize> {
    Ok(args.int()?.max(0) as usize)
}

/// The milliseconds that have passed, or zero if the clock has gone back.
fn since(then: UnixMillis, now: UnixMillis) -> i64 {
    now.0.saturating_sub(then.0).max(0)
}

fn no_group(key: Key, group: &[u8], context: &str) -> Error {
    let name = b"' or consumer group '";
    Error::quoting(&[b"NOGROUP No such key '", key.name, name, group, b"'", context.as_bytes()])
}

/// An array of as many items as there turn out to be.
fn write_array<T>(reply: &mut Reply, items: impl Iterator<Item = T>, mut write: impl FnMut(&mut Reply, T)) {
    let (start, mut len) = (reply.begin(), 0);
    for item in items {
        write(reply, item);
        len += 1;
        if reply.overflowed() {
            break;
        }
    }
    reply.end(start, Reply::array, len);
}

fn write_entry(reply: &mut Reply, entry: StreamEntry) {
    reply.array(2);
    id::write(reply, entry.id);
    reply.array(entry.fields().count());
    entry.fields().for_each(|string| reply.bulk(string));
}

fn write_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = StreamEntry<'a>>) {
    write_array(reply, entries, write_entry);
}

pub fn family() -> Family {
    let (add, change) = (Flags::GROW | Flags::FAST, Flags::WRITE | Flags::FAST);
    let second = |usage| KeySpec::at(2, usage);
    let streams = KeySpec {
        begin: Begin::Parsed(read::first_key),
        find: Find::Range { last: -1, step: 1, limit: 2 },
        usage: KeyUse::READ,
    };
    let commands = vec![
        Command::new(
            "XADD key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [MAXLEN | MINID [= | ~] threshold [LIMIT count]] * | id field value [field value ...]",
            -5, add, entries::xadd,
        ).key(KeyUse::EDIT).doc("Adds an entry to a stream, and may trim it."),
        Command::new("XTRIM key MAXLEN | MINID [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]", -4, Flags::WRITE, entries::xtrim)
            .key(KeyUse::REMOVE).doc("Removes a stream's oldest entries."),
        Command::new("XDEL key id [id ...]", -3, change, entries::xdel).key(KeyUse::REMOVE).doc("Removes entries from a stream."),
        Command::new("XDELEX key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", -5, change, |cx, args| references::delete(cx, args, false))
            .key(KeyUse::REMOVE).event("xdel").doc("Removes entries, with regard to the groups that refer to them."),
        Command::new("XACKDEL key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", -6, change, |cx, args| references::delete(cx, args, true))
            .key(KeyUse::REMOVE | KeyUse::UPDATE).event("xdel").doc("Acknowledges pending entries, and removes them."),
        Command::new("XLEN key", 2, Flags::READONLY | Flags::FAST, entries::xlen).key(KeyUse::RO).doc("Counts a stream's entries."),
        Command::new("XRANGE key start end [COUNT count]", -4, Flags::READONLY, |cx, args| entries::xrange(cx, args, false))
            .key(KeyUse::READ).doc("Returns the entries between two IDs."),
        Command::new("XREVRANGE key end start [COUNT count]", -4, Flags::READONLY, |cx, args| entries::xrange(cx, args, true))
            .key(KeyUse::READ).doc("Returns the entries between two IDs, newest first."),
        Command::new("XSETID key id [ENTRIESADDED count] [MAXDELETEDID id]", -3, add, entries::xsetid)
            .key(KeyUse::EDIT).doc("Sets a stream's last ID and its counters."),
        Command::new("XREAD [COUNT count] [BLOCK ms] STREAMS key [key ...] id [id ...]", -4, Flags::READONLY | Flags::BLOCKING, read::xread)
            .keys(streams).doc("Returns the entries after an ID in each stream, or waits for some."),
        Command::new(
            "XREADGROUP GROUP group consumer [COUNT count] [BLOCK ms] [NOACK] STREAMS key [key ...] id [id ...]",
            -7, Flags::WRITE | Flags::BLOCKING, read::xreadgroup,
        ).keys(streams).doc("Delivers new or pending entries to a group's consumer, or waits for some."),
        Command::new("XACK key group id [id ...]", -4, change, pending::xack).key(KeyUse::EDIT).doc("Acknowledges pending entries."),
        Command::new("XPENDING key group [[IDLE ms] start end count [consumer]]", -3, Flags::READONLY, pending::xpending)
            .key(KeyUse::READ).doc("Sums up or lists a group's pending entries."),
        Command::new(
            "XCLAIM key group consumer min-idle-ms id [id ...] [IDLE ms] [TIME time] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
            -6, change, pending::xclaim,
        ).key(KeyUse::EDIT).doc("Gives pending entries to another consumer."),
        Command::new("XAUTOCLAIM key group consumer min-idle-ms start [COUNT count] [JUSTID]", -6, change, pending::xautoclaim)
            .key(KeyUse::REMOVE).doc("Finds idle pending entries, and gives them to another consumer."),
        Command::sub("XGROUP CREATE key group id | $ [MKSTREAM] [ENTRIESREAD count]", -5, Flags::GROW, groups::create)
            .keys(second(KeyUse::ADD)).event("xgroup-create").doc("Creates a consumer group."),
        Command::sub("XGROUP SETID key group id | $ [ENTRIESREAD count]", -5, Flags::WRITE, groups::set_id)
            .keys(second(KeyUse::EDIT)).event("xgroup-setid").doc("Sets the last ID that a group has delivered."),
        Command::sub("XGROUP DESTROY key group", 4, Flags::WRITE, groups::destroy)
            .keys(second(KeyUse::REMOVE)).event("xgroup-destroy").doc("Removes a consumer group."),
        Command::sub("XGROUP CREATECONSUMER key group consumer", 5, Flags::GROW, groups::create_consumer)
            .keys(second(KeyUse::ADD)).doc("Adds a consumer to a group."),
        Command::sub("XGROUP DELCONSUMER key group consumer", 5, Flags::WRITE, groups::delete_consumer)
            .keys(second(KeyUse::REMOVE)).event("xgroup-delconsumer").doc("Removes a consumer and its pending entries."),
        Command::sub("XINFO STREAM key [FULL [COUNT count]]", -3, Flags::READONLY, info::stream)
            .keys(second(KeyUse::READ)).doc("Describes a stream."),
        Command::sub("XINFO GROUPS key", 3, Flags::READONLY, info::groups)
            .keys(second(KeyUse::READ)).doc("Describes a stream's groups."),
        Command::sub("XINFO CONSUMERS key group", 4, Flags::READONLY, info::consumers)
            .keys(second(KeyUse::READ)).doc("Describes a group's consumers."),
    ];
    Family { group: "stream", categories: Categories::STREAM, commands }
}
