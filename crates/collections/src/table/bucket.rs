//! One bucket of the table, which is one node.
//!
//! ```text
//! count  (tag, length) of entries 0 to n  entries n to 0
//!   2               2 each
//! ```
//!
//! Slots and entries grow towards each other's start, so an insertion opens one gap. A long entry is spilled to a node
//! of its own, and the bucket holds only its hash and node: neighbours never copy it, and splits never hash it.

use std::ops::Range;

use ebb_store::{Body, BodyMut, NodeId};

use crate::bytes::{self, At, Parts};

const COUNT: At<u16> = At::new(0);
const EMPTY_LEN: usize = COUNT.end();
const SLOT: usize = 2;
/// The length byte of a spilled entry. No entry is empty.
const SPILLED: u8 = 0;
const SPILL_HASH: At<u32> = At::new(0);
const SPILL_NODE: At<NodeId> = At::new(SPILL_HASH.end());

#[inline(always)]
pub fn tag(hash: u32) -> u8 {
    (hash >> 24) as u8
}

#[inline(always)]
pub fn count(bucket: &[u8]) -> usize {
    COUNT.get(bucket).into()
}

/// An entry's place in its bucket.
#[derive(Clone, Copy)]
pub struct Slot {
    index: usize,
    pub tag: u8,
    len: u8,
    end: usize,
}

impl Slot {
    #[inline(always)]
    fn range(self) -> Range<usize> {
        let len = if self.len == SPILLED { SPILL_NODE.end() } else { self.len.into() };
        self.end - len..self.end
    }

    #[inline(always)]
    fn offset(self) -> usize {
        EMPTY_LEN + self.index * SLOT
    }

    #[inline(always)]
    fn spill(self, bucket: &[u8]) -> Option<NodeId> {
        (self.len == SPILLED).then(|| SPILL_NODE.get(&bucket[self.range()]))
    }

    /// The hash, if the bucket holds it.
    pub fn stored_hash(self, bucket: &[u8]) -> Option<u32> {
        (self.len == SPILLED).then(|| SPILL_HASH.get(&bucket[self.range()]))
    }

    #[inline(always)]
    pub fn entry<'a>(self, body: Body<'a>, bucket: &'a [u8]) -> &'a [u8] {
        match self.spill(bucket) {
            Some(node) => body.get(node),
            None => &bucket[self.range()],
        }
    }
}

#[inline(always)]
pub fn slots(bucket: &[u8]) -> impl Iterator<Item = Slot> {
    let (pairs, _) = bucket[EMPTY_LEN..][..count(bucket) * SLOT].as_chunks::<SLOT>();
    let mut end = bucket.len();
    pairs.iter().enumerate().map(move |(index, &[tag, len])| {
        let slot = Slot { index, tag, len, end };
        end = slot.range().start;
        slot
    })
}

fn spill(body: &mut BodyMut, hash: u32, entry: Parts) -> [u8; SPILL_NODE.end()] {
    let mut stub = [0; SPILL_NODE.end()];
    SPILL_HASH.set(&mut stub, hash);
    SPILL_NODE.set(&mut stub, bytes::add_node(body, entry));
    stub
}

/// Adds a bucket of these entries, each with its hash.
pub fn create(body: &mut BodyMut, entries: &[(u32, &[u8])]) -> NodeId {
    let is_short = |(_, entry): &&(u32, &[u8])| entry.len() <= u8::MAX.into();
    let short = || entries.iter().filter(is_short);
    let node = body.add_node(EMPTY_LEN + short().map(|(_, entry)| SLOT + entry.len()).sum::<usize>());
    let (count, mut gap) = body.get_mut(node).split_at_mut(EMPTY_LEN);
    COUNT.set(count, short().count() as u16);
    for &(hash, entry) in short() {
        let (slot, rest) = gap.split_at_mut(SLOT);
        let (rest, stored) = rest.split_at_mut(rest.len() - entry.len());
        slot.copy_from_slice(&[tag(hash), entry.len() as u8]);
        stored.copy_from_slice(entry);
        gap = rest;
    }
    entries.iter().filter(|long| !is_short(long)).for_each(|&(hash, entry)| _ = insert(body, node, hash, &[entry]));
    node
}

/// Returns the number of entries now in the bucket.
#[inline]
pub fn insert(body: &mut BodyMut, node: NodeId, hash: u32, entry: Parts) -> usize {
    match u8::try_from(bytes::total_len(entry)) {
        Ok(len) => push(body, node, [tag(hash), len], entry),
        Err(_) => {
            let stub = spill(body, hash, entry);
            push(body, node, [tag(hash), SPILLED], &[&stub])
        }
    }
}

#[inline(always)]
fn push(body: &mut BodyMut, node: NodeId, slot: [u8; SLOT], stored: Parts) -> usize {
    let bucket = body.get_mut(node);
    let before = count(bucket);
    COUNT.set(bucket, before as u16 + 1);
    let middle = EMPTY_LEN + before * SLOT;
    let gap = body.splice(node, middle..middle, SLOT + bytes::total_len(stored));
    gap[..SLOT].copy_from_slice(&slot);
    bytes::fill(&mut gap[SLOT..], stored);
    before + 1
}

#[inline]
pub fn replace(body: &mut BodyMut, node: NodeId, slot: Slot, hash: u32, entry: Parts) {
    match (slot.spill(body.get(node)), u8::try_from(bytes::total_len(entry))) {
        (None, Ok(len)) => {
            body.get_mut(node)[slot.offset() + 1] = len;
            bytes::write(body, node, slot.range(), entry);
        }
        (Some(spill), Err(_)) => bytes::write(body, spill, 0..body.get(spill).len(), entry),
        _ => {
            remove(body, node, slot);
            insert(body, node, hash, entry);
        }
    }
}

#[inline]
pub fn remove(body: &mut BodyMut, node: NodeId, slot: Slot) {
    let (bucket, entry) = (body.get_mut(node), slot.range());
    let spill = slot.spill(bucket);
    COUNT.update(bucket, |count| count - 1);
    bucket.copy_within(slot.offset() + SLOT..entry.start, slot.offset());
    body.splice(node, entry.start - SLOT..entry.end, 0);
    if let Some(spill) = spill {
        body.remove_node(spill);
    }
}

/// A bucket of some of the entries of `bucket`.
pub fn subset(bucket: &[u8], slots: &[Slot]) -> Vec<u8> {
    let mut subset = Vec::with_capacity(bucket.len());
    subset.resize(EMPTY_LEN, 0);
    COUNT.set(&mut subset, slots.len() as u16);
    subset.extend(slots.iter().flat_map(|slot| [slot.tag, slot.len]));
    slots.iter().rev().for_each(|slot| subset.extend_from_slice(&bucket[slot.range()]));
    subset
}

/// Adds all the entries of `other`, and returns the number now in the bucket.
pub fn absorb(body: &mut BodyMut, node: NodeId, other: &[u8]) -> usize {
    let bucket = body.get_mut(node);
    let (middle, total) = (EMPTY_LEN + count(bucket) * SLOT, count(bucket) + count(other));
    COUNT.set(bucket, total as u16);
    bytes::write(body, node, middle..middle, &[&other[EMPTY_LEN..]]);
    total
}

/// `slots` are in rising order.
pub fn remove_all(body: &mut BodyMut, node: NodeId, slots: &[Slot]) {
    // A later slot and its entry both lie in front of an earlier entry, which moves up when they go.
    let mut shift = 0;
    for &slot in slots.iter().rev() {
        remove(body, node, Slot { end: slot.end - shift, ..slot });
        shift += SLOT + slot.range().len();
    }
}
