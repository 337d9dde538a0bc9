//! A block of a stream's entries.
//!
//! ```text
//! header   entries now  entries ever  last ID ever  the first entry's field names
//!               4             4            16
//! entry    milliseconds after the block's first ID  sequence  size × 2 + has the block's names  strings
//! ```
//!
//! An entry that has the block's names holds only values; any other holds each name before its value. The numbers of an
//! entry, and the lengths in front of every string and of the block's names, are varints.

use std::cmp::Ordering;
use std::ops::Range;

use ebb_store::{Body, BodyMut, NodeId};

use super::StreamId;
use super::tree::Record;
use crate::bytes::{self, At, Fixed};
use crate::varint::{self, Varint};

const LIVE: At<u32> = At::new(0);
const ADDED: At<u32> = At::new(LIVE.end());
const LAST: At<StreamId> = At::new(ADDED.end());

/// The most bytes in a block, whatever the settings say.
const LARGEST: usize = 1 << 30;

/// When a block is full. Zero is no bound.
#[derive(Clone, Copy)]
pub struct BlockLimits {
    pub entries: usize,
    pub bytes: usize,
}

/// Strings, each after its length.
#[derive(Clone)]
struct Strings<'a>(&'a [u8]);

impl<'a> Iterator for Strings<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let mut at = 0;
        let len = (!self.0.is_empty()).then(|| varint::read(self.0, &mut at))? as usize;
        self.0.split_off(..at + len).map(|string| &string[at..])
    }
}

fn encoded_len<'a>(strings: impl Iterator<Item = &'a [u8]>) -> usize {
    strings.map(|string| Varint::new(string.len() as u64).len() + string.len()).sum()
}

/// Adds some numbers and then some strings, of `len` bytes once encoded, to the end of a node.
fn append<'a>(
    body: &mut BodyMut,
    node: NodeId,
    numbers: bytes::Parts,
    (strings, len): (impl Iterator<Item = &'a [u8]>, usize),
) {
    let (end, mut at) = (body.get(node).len(), bytes::total_len(numbers));
    let gap = body.splice(node, end..end, at + len);
    bytes::fill(gap, numbers);
    for string in strings {
        let parts: bytes::Parts = &[&Varint::new(string.len() as u64), string];
        bytes::fill(&mut gap[at..], parts);
        at += bytes::total_len(parts);
    }
}

#[derive(Clone, Copy)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    /// The block's, or none if the entry has its own.
    names: &'a [u8],
    strings: &'a [u8],
}

impl<'a> StreamEntry<'a> {
    /// Each field's name, then its value.
    pub fn fields(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let mut names = Strings(self.names);
        Strings(self.strings).flat_map(move |string| names.next().into_iter().chain([string]))
    }
}

/// A block, as the stream's tree names it. No entry of it is before `base`, and every entry of the block before is.
#[derive(Clone, Copy)]
pub struct Block {
    pub base: StreamId,
    pub node: NodeId,
}

impl Fixed for Block {
    const LEN: usize = StreamId::LEN + NodeId::LEN;

    fn load(bytes: &[u8]) -> Self {
        Self { base: StreamId::load(bytes), node: NodeId::load(&bytes[StreamId::LEN..]) }
    }

    fn store(self, bytes: &mut [u8]) {
        self.base.store(bytes);
        self.node.store(&mut bytes[StreamId::LEN..]);
    }
}

impl Record for Block {
    type Key = StreamId;

    fn compare(stored: &[u8], body: Body, key: &StreamId) -> Ordering {
        StreamId::compare(stored, body, key)
    }
}

impl Block {
    /// A block with no entries yet, whose first will have this ID and these fields.
    pub fn new<'a>(body: &mut BodyMut, base: StreamId, fields: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let (node, names) = (body.add_node(LAST.end()), fields.step_by(2));
        let len = encoded_len(names.clone());
        append(body, node, &[&Varint::new(len as u64)], (names, len));
        Self { base, node }
    }

    pub fn len(self, body: Body) -> usize {
        LIVE.get(body.get(self.node)) as usize
    }

    /// The ID of the last entry that was added, even if it has been removed.
    pub fn last_id(self, body: Body) -> StreamId {
        LAST.get(body.get(self.node))
    }

    /// Whether it can take an entry whose strings have `size` bytes.
    pub fn has_room(self, body: Body, size: usize, limits: BlockLimits) -> bool {
        let block = body.get(self.node);
        let most_bytes = if limits.bytes == 0 { LARGEST } else { limits.bytes.min(LARGEST) };
        let most_entries = if limits.entries == 0 { LARGEST } else { limits.entries.min(LARGEST) };
        block.len() + size < most_bytes && (ADDED.get(block) as usize) < most_entries
    }

    /// The block's names, and the offset of its first entry.
    fn names(self, body: Body<'_>) -> (&[u8], usize) {
        let (block, mut at) = (body.get(self.node), LAST.end());
        let len = varint::read(block, &mut at) as usize;
        (&block[at..at + len], at + len)
    }

    /// Each entry, with its place in the block.
    pub fn entries(self, body: Body<'_>) -> impl Iterator<Item = (StreamEntry<'_>, Range<usize>)> {
        let (block, (names, mut at)) = (body.get(self.node), self.names(body));
        std::iter::from_fn(move || {
            let start = Some(at).filter(|&at| at < block.len())?;
            let [millis, sequence, size] = [(); 3].map(|()| varint::read(block, &mut at));
            let strings = &block[at..][..size as usize / 2];
            at += strings.len();
            let id = StreamId { millis: self.base.millis + millis, sequence };
            let names = if size % 2 == 1 { names } else { &[] };
            Some((StreamEntry { id, names, strings }, start..at))
        })
    }

    pub fn push<'a>(self, body: &mut BodyMut, id: StreamId, fields: impl Iterator<Item = &'a [u8]> + Clone) {
        let shares = usize::from(Strings(self.names(body.view()).0).eq(fields.clone().step_by(2)));
        let strings = fields.skip(shares).step_by(1 + shares);
        let len = encoded_len(strings.clone());
        let [millis, sequence, size] =
            [id.millis - self.base.millis, id.sequence, (len * 2 + shares) as u64].map(Varint::new);
        append(body, self.node, &[&millis, &sequence, &size], (strings, len));
        let block = body.get_mut(self.node);
        LIVE.update(block, |live| live + 1);
        ADDED.update(block, |added| added + 1);
        LAST.set(block, id);
    }

    /// Takes out the `count` entries in `range`.
    pub fn cut(self, body: &mut BodyMut, range: Range<usize>, count: usize) {
        body.splice(self.node, range, 0);
        LIVE.update(body.get_mut(self.node), |live| live - count as u32);
    }
}
