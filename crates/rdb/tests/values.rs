//! Payloads of other servers, round trips of random values, and payloads damaged at random.

use std::cell::Cell;
use std::ops::RangeInclusive;

use ebb_collections::{
    BlockLimits, End, Field, Hash, HashMut, List, ListMut, Members, Pending, Set, SetMut, SortedSet, SortedSetMut,
    Stream, StreamId, StreamMut,
};
use ebb_rdb::{Error, Limits, Reader, Result, Value, ValueType, Version, Writer, payload};
use ebb_store::{BodyMut, DbId, KeyHasher, Kind, PagePool, Place, Stamp, Store, UnixMillis};
use fastrand::Rng;

const ALL: RangeInclusive<StreamId> = StreamId::ZERO..=StreamId::MAX;
const BLOCKS: BlockLimits = BlockLimits { entries: 100, bytes: 4096 };
const LIMITS: Limits = Limits { longest_string: 1 << 24, has_room: &|_| true, stream_blocks: BLOCKS };
const KINDS: [Kind; 5] = [Kind::List, Kind::Set, Kind::SortedSet, Kind::Hash, Kind::Stream];

/// A store of one value at a time.
struct Slot {
    store: Store,
    place: Place,
}

impl Slot {
    fn new() -> Self {
        let hasher = KeyHasher::new(1);
        let mut store = Store::new(&PagePool::default(), hasher.clone(), 1);
        let place = store.insert(DbId(0), hasher.key(b"k"), Kind::String, &[], None, Stamp(0));
        Self { place: place.unwrap(), store }
    }

    fn build<T>(&mut self, kind: Kind, fill: impl FnOnce(BodyMut) -> T) -> T {
        self.store.replace(&mut self.place, kind, &[], None).unwrap();
        fill(self.store.body_mut(&mut self.place, &mut false))
    }

    fn load_within(&mut self, payload: &[u8], limits: Limits) -> Result {
        let (contents, version) = payload::open(payload).expect("the envelope is sound");
        let mut reader = Reader::new(contents, limits);
        let value_type = ValueType::new(reader.byte()?, version)?;
        match value_type.kind() {
            Kind::String => self.store.replace(&mut self.place, Kind::String, &reader.string()?, None)?,
            kind => self.build(kind, |body| reader.collection(value_type, body))?,
        }
        reader.rest().is_empty().ok_or(Error::Damaged("there is more"))
    }

    fn load(&mut self, payload: &[u8]) -> Result {
        self.load_within(payload, LIMITS)
    }

    fn dump(&self) -> Vec<u8> {
        payload::of(Value::new(self.place.kind(), self.store.body(&self.place), UnixMillis(0)).unwrap())
    }

    fn describe(&self) -> String {
        let body = self.store.body(&self.place);
        let mut items: Vec<_> = match self.place.kind() {
            Kind::String => vec![text(body.root())],
            Kind::List => List::new(body).iter(End::Head).map(text).collect(),
            Kind::Set => Set::new(body).iter().map(text).collect(),
            Kind::SortedSet => {
                SortedSet::new(body).iter().map(|it| format!("{}={}", text(it.member), it.score)).collect()
            }
            Kind::Hash => Hash::new(body).iter().map(describe_field).collect(),
            Kind::Stream => describe_stream(Stream::new(body)),
        };
        if matches!(self.place.kind(), Kind::Set | Kind::Hash) {
            items.sort();
        }
        items.join(" ")
    }
}

fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

fn describe_field(field: Field) -> String {
    let deadline = field.deadline.map_or_default(|time| format!("@{}", time.0));
    format!("{}={}{deadline}", text(field.name), text(field.value))
}

fn describe_stream(stream: Stream) -> Vec<String> {
    let mut items = Vec::new();
    for entry in stream.range(ALL) {
        items.push(format!("{}:{}", entry.id, entry.fields().map(text).collect::<Vec<_>>().join(",")));
    }
    items.push(format!("last={}", stream.history().last_id));
    for group in stream.groups() {
        items.push(format!("{}>{}", text(group.name(stream)), group.last_delivered(stream)));
        for Pending { id, consumer, delivered_at, deliveries } in group.pending(stream, None, ALL) {
            items.push(format!("{id}/{}/{}/{deliveries}", text(consumer.name(stream)), delivered_at.0));
        }
    }
    items
}

/// Each payload that a peer wrote, with what it holds.
fn peers() -> Vec<(Vec<u8>, &'static str)> {
    let lines: Vec<_> = include_str!("peers.txt").lines().skip(1).collect();
    let bytes =
        |hex: &str| (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    lines.chunks(2).map(|pair| (bytes(pair[0].split_once(' ').unwrap().1), pair[1])).collect()
}

fn sealed(contents: &[u8]) -> Vec<u8> {
    payload::seal(contents.into(), Version::FIELD_DEADLINES)
}

/// Mostly short, and sometimes about as long as a form of length can state.
fn random_string(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u8(..100) {
        0 => rng.choice([60, 123, 4093, 16_376]).unwrap() + rng.usize(..10),
        _ => rng.usize(..6),
    };
    (0..len).map(|_| rng.u8(..)).collect()
}

fn fill_at_random(body: BodyMut, kind: Kind, len: usize, rng: &mut Rng) {
    let strings: Vec<_> = (0..len).map(|_| random_string(rng)).collect();
    let strings = strings.iter().map(Vec::as_slice);
    match kind {
        Kind::List => ListMut::new(body).push(End::Tail, strings).unwrap(),
        Kind::Set => {
            let mut set = SetMut::new(body);
            strings.for_each(|member| _ = set.insert(member).unwrap());
        }
        Kind::SortedSet => {
            let mut set = SortedSetMut::new(body);
            strings.for_each(|member| _ = set.insert(member, 1.0 / f64::from(rng.i8(..))).unwrap());
        }
        Kind::Hash => {
            let (mut hash, is_timed) = (HashMut::new(body), rng.bool());
            for name in strings {
                let deadline = (is_timed && rng.bool()).then(|| UnixMillis(rng.i64(1..1 << 46)));
                hash.insert(Field { name, value: &random_string(rng), deadline }).unwrap();
            }
        }
        _ => fill_stream(&mut StreamMut::new(body), strings, rng),
    }
}

fn fill_stream<'a>(stream: &mut StreamMut, values: impl Iterator<Item = &'a [u8]>, rng: &mut Rng) {
    let (group, mut millis) = (stream.add_group(b"group").unwrap(), 0);
    let consumers = [b"ann", b"bob"].map(|name| group.add_consumer(stream, name, UnixMillis(9)).unwrap());
    for value in values {
        millis += 1 << rng.u8(..50);
        let id = StreamId { millis, sequence: rng.u64(..) >> rng.u8(..64) };
        let fields = [b"name", value, b"extra", value];
        stream.add(id, fields.into_iter().take(if rng.bool() { 2 } else { 4 }), BLOCKS).unwrap();
        if let Some(&consumer) = consumers.get(rng.usize(..4)) {
            let (delivered_at, deliveries) = (UnixMillis(rng.i64(0..)), rng.u64(..));
            group.set_pending(stream, Pending { id, consumer, delivered_at, deliveries });
            group.advance(stream, &[id]);
        }
        if rng.u8(..5) == 0 {
            stream.remove(id);
        }
    }
}

#[test]
fn what_redis_and_valkey_wrote_is_read() {
    let mut slot = Slot::new();
    for (payload, expected) in peers() {
        assert_eq!(slot.load(&payload), Ok(()), "{expected}");
        assert_eq!(slot.describe(), expected);
    }
}

#[test]
fn scores_in_decimal_are_read() {
    let mut slot = Slot::new();
    slot.load(&sealed(b"\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff")).unwrap();
    assert_eq!(slot.describe(), "c=-inf a=1.5 b=inf");
}

#[test]
fn an_old_group_gets_its_count_of_entries_read_where_that_can_be_told() {
    let mut slot = Slot::new();
    slot.load(&sealed(b"\x0f\0\0\0\0\x01\x01g\0\0\0\0")).unwrap();
    let stream = Stream::new(slot.store.body(&slot.place));
    assert_eq!(stream.group(b"g").unwrap().entries_read(stream), Some(0));
}

#[test]
fn random_values_survive_a_round_trip() {
    let (rng, mut from, mut to) = (&mut Rng::with_seed(1), Slot::new(), Slot::new());
    for kind in KINDS.repeat(40) {
        let len = 1 + (rng.usize(..2000) >> rng.u8(..10));
        from.build(kind, |body| fill_at_random(body, kind, len, rng));
        to.load(&from.dump()).unwrap();
        assert_eq!(to.describe(), from.describe());
        if kind == Kind::Stream {
            assert_eq!(to.dump(), from.dump());
        }
    }
}

#[test]
fn a_payload_that_is_cut_short_says_so() {
    let mut slot = Slot::new();
    for (payload, _) in peers() {
        let (contents, version) = payload::open(&payload).unwrap();
        for len in 0..contents.len() {
            assert_eq!(slot.load(&payload::seal(contents[..len].into(), version)), Err(Error::Truncated));
        }
    }
}

#[test]
fn a_mutated_payload_is_refused_or_gives_a_sound_value() {
    let (rng, mut slot, mut accepted) = (&mut Rng::with_seed(2), Slot::new(), 0);
    let mut seeds: Vec<_> = peers().into_iter().map(|(payload, _)| payload).collect();
    for kind in KINDS.repeat(4) {
        slot.build(kind, |body| fill_at_random(body, kind, 4, rng));
        seeds.push(slot.dump());
    }
    for seed in seeds.iter().cycle().take(100_000) {
        let (contents, version) = payload::open(seed).unwrap();
        let mut contents = contents.to_vec();
        for _ in 0..rng.usize(1..4).min(contents.len()) {
            let at = rng.usize(..contents.len());
            match rng.u8(..8) {
                0 => _ = contents.remove(at),
                1 => contents.insert(at, rng.u8(..)),
                2 => _ = contents.splice(at..=at, [0x81].into_iter().chain([0xff; 8])),
                3 => contents[at] = rng.u8(..30),
                4 => contents[at] = rng.u8(..),
                _ => contents[at] ^= 1 << rng.u8(..8),
            }
        }
        if slot.load(&payload::seal(contents, version)).is_ok() {
            let (before, again) = (slot.describe(), slot.dump());
            slot.load(&again).unwrap();
            assert_eq!(slot.describe(), before);
            accepted += 1;
        }
    }
    slot.store.audit();
    assert!((5000..50_000).contains(&accepted), "{accepted}");
}

/// A stream of Redis 6 with no entries, and one group that ends with `pending` and `consumers`.
fn stream_with_group(pending: &[u8], consumers: &[&[u8]]) -> Vec<u8> {
    let mut contents = b"\x0f\x00\x00\x09\x09\x01\x01g\x09\x09".to_vec();
    contents.push(pending.len() as u8);
    pending.iter().for_each(|&id| contents.extend([&[id; 16][..], &[0; 8], &[1]].concat()));
    contents.push(consumers.len() as u8);
    for (name, ids) in (b'a'..).zip(consumers) {
        contents.extend([&[1, name][..], &[0; 8], &[ids.len() as u8]].concat());
        ids.iter().for_each(|&id| contents.extend([id; 16]));
    }
    contents
}

/// A stream of Redis 6 with a block for each of `ids`, and with 0-9 as its last ID.
fn stream_of(ids: &[u8]) -> Vec<u8> {
    let mut contents = vec![0x0f, ids.len() as u8];
    let mut out = Writer::new(&mut contents);
    let ints = |ints: &[u8]| ints.iter().flat_map(|&int| [int, 1]).collect::<Vec<_>>();
    let elements = ints(&[1, 0, 1, 5, 0, 2, 0, 0, 7, 4]);
    for &id in ids {
        out.string(&u128::from(id).to_be_bytes());
        out.string(&[&[elements.len() as u8 + 7, 0, 0, 0, 10, 0], &elements[..], &[0xff]].concat());
    }
    out.raw(&[ids.len() as u8, 0, 9, 0]);
    contents
}

#[test]
fn what_commands_could_not_have_built_is_refused() {
    let faults: [(&[u8], _); 17] = [
        (b"\x01\x00", "empty"),
        (b"\x04\x00", "empty"),
        (b"\x05\x00", "empty"),
        (b"\x14\x07\x07\0\0\0\0\0\xff", "empty"),
        (b"\x02\x02\x011\xc0\x01", "twice"),
        (b"\x04\x02\x01a\x01x\x01a\x01y", "twice"),
        (b"\x03\x02\x01a\x011\x01a\x012", "twice"),
        (b"\x05\x01\x01a\0\0\0\0\0\0\xf8\x7f", "not a number"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x02\0\x01\0", "out of order"),
        (b"\x10\x09\x09\0\0\0\x01\0\x01\x01\xff", "ends too soon"),
        (b"\x00\xc3\x02\x80\x00\xff\xff\xff\x00x", "stated length"),
        (&stream_of(&[2, 1]), "out of order"),
        (&stream_of(&[0]), "out of order"),
        (&stream_of(&[10]), "counters"),
        (&stream_with_group(&[1, 1], &[&[1]]), "twice"),
        (&stream_with_group(&[1, 2], &[&[1]]), "no consumer"),
        (&stream_with_group(&[1], &[&[1], &[1]]), "not its own"),
    ];
    let mut slot = Slot::new();
    for (contents, reason) in faults {
        let error = slot.load(&sealed(contents)).unwrap_err().to_string();
        assert!(error.contains(reason), "{}: {error}", text(contents));
    }
}

#[test]
fn room_is_asked_for_all_that_has_expanded() {
    let node = b"\x01\xc3\x05\x41\x09\x00x\xe0\xff\x00";
    let list = sealed(&[&b"\x12\x43\xe8"[..], &node.repeat(1000)].concat());
    let (mut slot, asked) = (Slot::new(), Cell::new(0));
    let has_room = &|bytes| asked.replace(bytes) < bytes && bytes < 150_000;
    assert_eq!(slot.load_within(&list, Limits { has_room, ..LIMITS }), Err(Error::NoRoom));
    assert!((150_000..200_000).contains(&asked.get()));
    assert_eq!(slot.load(&list), Ok(()));
}
