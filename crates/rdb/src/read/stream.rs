//! Streams: blocks of entries, the counters, and then the groups.
//!
//! A block is a base ID and a listpack:
//!
//! ```text
//! header   live entries   deleted entries   count   names ...   0
//! entry    flags   ID less the base: 2   values ... | count, (name, value) ...   the elements so far
//! ```

use std::collections::BTreeMap;

use ebb_collections::{Consumer, Group, History, Pending, StreamId, StreamMut};
use ebb_store::{BodyMut, UnixMillis};

use super::Reader;
use super::input::Text;
use super::packed::Packed;
use crate::error::{Error, Result, ensure};
use crate::format::{Packing, StreamEra, UNKNOWN, entry_flag};

const BAD_BLOCK: &str = "a stream's block does not match its header";

/// The pending entries that have no consumer yet, with the time and count of their deliveries.
type Unowned = BTreeMap<StreamId, (UnixMillis, u64)>;

fn id_from(bytes: [u8; 16]) -> StreamId {
    let number = u128::from_be_bytes(bytes);
    StreamId { millis: (number >> 64) as u64, sequence: number as u64 }
}

fn time(millis: i64) -> Result<UnixMillis> {
    ensure(millis >= 0, "a group has a time before 1970").map(|()| UnixMillis(millis))
}

impl Reader<'_> {
    fn id(&mut self) -> Result<StreamId> {
        Ok(StreamId { millis: self.length()?, sequence: self.length()? })
    }

    fn raw_id(&mut self) -> Result<StreamId> {
        self.input.array().map(id_from)
    }
}

pub fn read(reader: &mut Reader, era: StreamEra, body: BodyMut) -> Result {
    let stream = &mut StreamMut::new(body);
    reader.repeat(|reader| {
        let base = reader.string()?[..].try_into().map(id_from);
        let base = base.map_err(|_| Error::Damaged("a stream's block has no ID"))?;
        let (listpack, mut has_header) = (reader.string()?, false);
        Packed::read_all(&listpack, Packing::Listpack, |packed| {
            has_header = true;
            block(reader, packed, base, stream)
        })?;
        ensure(has_header, BAD_BLOCK)
    })?;

    let (len, last_id) = (reader.length()?, reader.id()?);
    let mut history = History { added: len, last_id, max_deleted: StreamId::ZERO };
    if era >= StreamEra::Counters {
        let _first_id = reader.id()?;
        (history.max_deleted, history.added) = (reader.id()?, reader.length()?);
    }
    let found = stream.view().history();
    let agrees = len == found.added && last_id >= found.last_id && history.added >= len;
    ensure(agrees, "a stream's counters do not match its entries")?;
    stream.set_history(history);

    reader.repeat(|reader| group(reader, era, stream))?;
    if era >= StreamEra::Producers {
        skip_producers(reader)?;
    }
    Ok(())
}

fn block<'a>(reader: &mut Reader, packed: &mut Packed<'a>, base: StreamId, stream: &mut StreamMut) -> Result {
    let (mut live, mut deleted) = (packed.int()?, packed.int()?);
    let names = (0..packed.int()?).map(|_| packed.text()).collect::<Result<Vec<_>>>()?;
    ensure(packed.int()? == 0 && live >= 0 && deleted >= 0, BAD_BLOCK)?;
    let mut strings: Vec<Text<'a>> = Vec::new();
    while !packed.is_empty() {
        let flags = packed.int()?;
        let id = StreamId {
            millis: base.millis.wrapping_add_signed(packed.int()?),
            sequence: base.sequence.wrapping_add_signed(packed.int()?),
        };
        let shares_names = flags & entry_flag::SAME_NAMES != 0;
        let count = if shares_names { names.len() as i64 } else { packed.int()?.saturating_mul(2) };
        strings.clear();
        for _ in 0..count {
            strings.push(packed.text()?);
        }
        ensure(count > 0 && packed.int()? == count + 3 + i64::from(!shares_names), BAD_BLOCK)?;
        if flags & entry_flag::DELETED != 0 {
            deleted -= 1;
            continue;
        }
        live -= 1;
        let is_next = id >= base && id > stream.view().history().last_id;
        ensure(is_next, "a stream's entries are out of order")?;
        let shared = if shares_names { &names[..] } else { &[] };
        let fields = strings
            .iter()
            .enumerate()
            .flat_map(|(index, string)| shared.get(index).into_iter().chain([string]).map(|text| &**text));
        let blocks = stream.view().block_count();
        stream.add(id, fields, reader.limits.stream_blocks)?;
        if stream.view().block_count() > blocks {
            // Names that the input has once are stored again in every block.
            reader.expand(shared.iter().map(|name| name.len()).sum())?;
        }
    }
    ensure(live == 0 && deleted == 0, BAD_BLOCK)
}

fn group(reader: &mut Reader, era: StreamEra, stream: &mut StreamMut) -> Result {
    let name = reader.string()?;
    ensure(stream.view().group(&name).is_none(), "a group occurs twice")?;
    let (group, delivered) = (stream.add_group(&name)?, reader.id()?);
    // Old formats have no count of entries read, but at the ends of the stream it can be worked out.
    let worked_out = || stream.view().added_up_to(delivered).unwrap_or(UNKNOWN);
    let read = if era >= StreamEra::Counters { reader.length()? as i64 } else { worked_out() };
    ensure(read >= UNKNOWN, "a group has read fewer than no entries")?;
    group.set_position(stream, delivered, Some(read).filter(|&read| read != UNKNOWN));

    let unowned = &mut Unowned::new();
    reader.repeat(|reader| {
        let (id, details) = (reader.raw_id()?, (time(reader.millis()?)?, reader.length()?));
        ensure(unowned.insert(id, details).is_none(), "an entry is pending twice")
    })?;
    reader.repeat(|reader| {
        let (name, seen) = (reader.string()?, reader.millis()?);
        ensure(group.consumer(stream.view(), &name).is_none(), "a consumer occurs twice")?;
        let consumer = group.add_consumer(stream, &name, time(seen)?)?;
        match if era >= StreamEra::ActiveTimes { reader.millis()? } else { seen } {
            UNKNOWN => {}
            active => consumer.mark_active(stream, time(active)?),
        }
        reader.repeat(|reader| assign(stream, group, consumer, reader.raw_id()?, unowned))
    })?;
    if era >= StreamEra::Released {
        // Here every pending entry has a consumer. Redis reports these under an empty name, so they get that one.
        reader.repeat(|reader| {
            let nobody = match group.consumer(stream.view(), b"") {
                Some(consumer) => consumer,
                None => group.add_consumer(stream, b"", UnixMillis(0))?,
            };
            assign(stream, group, nobody, reader.raw_id()?, unowned)
        })?;
    }
    ensure(unowned.is_empty(), "a pending entry has no consumer")
}

fn assign(stream: &mut StreamMut, group: Group, consumer: Consumer, id: StreamId, unowned: &mut Unowned) -> Result {
    let (delivered_at, deliveries) =
        unowned.remove(&id).ok_or(Error::Damaged("a consumer has an entry that is not its own"))?;
    stream.reserve_pending(1)?;
    group.set_pending(stream, Pending { id, consumer, delivered_at, deliveries });
    Ok(())
}

/// What XADD's IDMP option remembers, for a short time, to drop repeated messages.
fn skip_producers(reader: &mut Reader) -> Result {
    let (_duration, _capacity) = (reader.length()?, reader.length()?);
    reader.repeat(|reader| {
        let _producer = reader.string()?;
        reader.repeat(|reader| reader.string().and_then(|_| reader.id()).map(drop))
    })?;
    let (_added, _repeated) = (reader.length()?, reader.length()?);
    Ok(())
}
