//! Streams, in the layout of Redis 7.2. The reader's module describes it.

use std::ops::RangeInclusive;

use ebb_collections::{Group, Stream, StreamEntry, StreamId};

use super::Writer;
use super::listpack::Listpack;
use crate::format::{UNKNOWN, entry_flag};

const ALL: RangeInclusive<StreamId> = StreamId::ZERO..=StreamId::MAX;
/// Redis keeps blocks as they come, so they are cut to its default sizes.
const BLOCK_ENTRIES: usize = 100;
const BLOCK_BYTES: usize = 4096;

fn raw_id(id: StreamId) -> [u8; 16] {
    (u128::from(id.millis) << 64 | u128::from(id.sequence)).to_be_bytes()
}

fn write_id(out: &mut Writer, id: StreamId) {
    out.length(id.millis);
    out.length(id.sequence);
}

fn blocks(stream: Stream<'_>) -> impl Iterator<Item = Vec<StreamEntry<'_>>> {
    let mut entries = stream.range(ALL).peekable();
    let size = |entry: &StreamEntry| entry.fields().map(<[u8]>::len).sum::<usize>();
    std::iter::from_fn(move || {
        let mut block = vec![entries.next()?];
        let mut bytes = size(&block[0]);
        while block.len() < BLOCK_ENTRIES
            && let Some(entry) = entries.next_if(|entry| {
                bytes += size(entry);
                bytes <= BLOCK_BYTES
            })
        {
            block.push(entry);
        }
        Some(block)
    })
}

pub fn write(out: &mut Writer, stream: Stream) {
    out.count(blocks(stream).count());
    let mut listpack = Listpack::default();
    for block in blocks(stream) {
        out.string(&raw_id(block[0].id));
        pack(&mut listpack, &block);
        listpack.flush(out);
    }
    let history = stream.history();
    out.count(stream.len());
    for id in [history.last_id, stream.first_id(), history.max_deleted] {
        write_id(out, id);
    }
    out.length(history.added);
    out.count(stream.group_count());
    stream.groups().for_each(|group| write_group(out, stream, group));
}

fn pack(listpack: &mut Listpack, block: &[StreamEntry]) {
    let (base, names) = (block[0].id, block[0].fields().step_by(2).collect::<Vec<_>>());
    for count in [block.len(), 0, names.len()] {
        listpack.int(count as i64);
    }
    names.iter().for_each(|name| listpack.string(name));
    listpack.int(0);
    for entry in block {
        let shares_names = entry.fields().step_by(2).eq(names.iter().copied());
        listpack.int(if shares_names { entry_flag::SAME_NAMES } else { 0 });
        listpack.int(entry.id.millis.wrapping_sub(base.millis) as i64);
        listpack.int(entry.id.sequence.wrapping_sub(base.sequence) as i64);
        if shares_names {
            entry.fields().skip(1).step_by(2).for_each(|value| listpack.string(value));
            listpack.int(names.len() as i64 + 3);
        } else {
            let count = entry.fields().count() as i64;
            listpack.int(count / 2);
            entry.fields().for_each(|string| listpack.string(string));
            listpack.int(count + 4);
        }
    }
}

fn write_group(out: &mut Writer, stream: Stream, group: Group) {
    out.string(group.name(stream));
    write_id(out, group.last_delivered(stream));
    out.length(group.entries_read(stream).unwrap_or(UNKNOWN) as u64);
    out.count(group.pending_count(stream));
    for pending in group.pending(stream, None, ALL) {
        out.raw(&raw_id(pending.id));
        out.millis(pending.delivered_at.0);
        out.length(pending.deliveries);
    }
    out.count(group.consumer_count(stream));
    for consumer in group.consumers(stream) {
        out.string(consumer.name(stream));
        out.millis(consumer.seen_at(stream).0);
        out.millis(consumer.active_at(stream).map_or(UNKNOWN, |time| time.0));
        out.count(consumer.pending_count(stream));
        group.pending(stream, Some(consumer), ALL).for_each(|pending| out.raw(&raw_id(pending.id)));
    }
}
