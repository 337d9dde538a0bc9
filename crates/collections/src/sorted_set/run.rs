//! A run of entries in order: the root of a small sorted set, or a leaf of a large one.
//!
//! ```text
//! score width × 32 + member length   score   [member length]   member
//!                 1                  0 to 8         1
//! ```
//!
//! A whole score takes as few bytes as it needs, and any other takes eight. A member longer than 255 bytes is spilled
//! to a node of its own, and the run holds only its hash and node.

use std::ops::Range;

use ebb_store::{Body, BodyMut, NodeId};

use super::Scored;
use crate::bytes::{self, At, Fixed, Parts};
use crate::format::{COUNT, PACKED_HEADER};
use crate::table;

/// In place of a member's length.
const LENGTH_FOLLOWS: u8 = 30;
const SPILLED: u8 = 31;
/// In place of a score's width.
const FLOAT: u8 = 7;

const SPILL_HASH: At<u32> = At::new(0);
const SPILL_NODE: At<NodeId> = At::new(SPILL_HASH.end());

/// Where a run's entries start. It has a count at the same place in either kind of node.
#[inline(always)]
pub fn start(node: NodeId) -> usize {
    if node == NodeId::ROOT { PACKED_HEADER } else { super::tree::HEADER }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub start: usize,
    pub end: usize,
    first: u8,
    score: &'a [u8],
    stored: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn at(run: &'a [u8], start: usize) -> Self {
        let first = run[start];
        let width = usize::from(first >> 5) + usize::from(first >> 5 == FLOAT);
        let (score, mut at) = (&run[start + 1..][..width], start + 1 + width);
        let len = match first & 31 {
            SPILLED => SPILL_NODE.end(),
            LENGTH_FOLLOWS => {
                at += 1;
                run[at - 1].into()
            }
            len => len.into(),
        };
        Self { start, end: at + len, first, score, stored: &run[at..at + len] }
    }

    #[inline(always)]
    pub fn score(self) -> f64 {
        match self.score {
            [] => 0.0,
            float if float.len() == f64::LEN => f64::load(float),
            [high, low @ ..] => {
                let high = i64::from(*high as i8);
                low.iter().fold(high, |whole, &byte| whole << 8 | i64::from(byte)) as f64
            }
        }
    }

    #[inline(always)]
    pub fn spill(self) -> Option<NodeId> {
        (self.first & 31 == SPILLED).then(|| SPILL_NODE.get(self.stored))
    }

    #[inline(always)]
    pub fn member(self, body: Body<'a>) -> &'a [u8] {
        self.spill().map_or(self.stored, |node| body.get(node))
    }

    #[inline(always)]
    pub fn hash(self, body: Body) -> u32 {
        match self.spill() {
            Some(_) => SPILL_HASH.get(self.stored),
            None => table::hash(body, self.stored),
        }
    }

    #[inline(always)]
    pub fn scored(self, body: Body<'a>) -> Scored<'a> {
        Scored { member: self.member(body), score: self.score() }
    }
}

#[inline(always)]
pub fn entries(body: Body<'_>, node: NodeId) -> impl Iterator<Item = Entry<'_>> {
    entries_from(body.get(node), start(node))
}

#[inline(always)]
pub fn entries_from(run: &[u8], mut at: usize) -> impl Iterator<Item = Entry<'_>> {
    std::iter::from_fn(move || {
        let entry = (at < run.len()).then(|| Entry::at(run, at))?;
        at = entry.end;
        Some(entry)
    })
}

/// A member's index in the run, and its entry.
#[inline(always)]
pub fn find<'a>(body: Body<'a>, node: NodeId, member: &[u8]) -> Option<(usize, Entry<'a>)> {
    let mut entries = entries(body, node).enumerate();
    if member.len() > u8::MAX.into() {
        return entries.find(|(_, entry)| entry.spill().is_some() && entry.member(body) == member);
    }
    entries.find(|(_, entry)| bytes::same(entry.stored, member) && entry.spill().is_none())
}

/// The offset of the entry at `index`, or the end of the run.
pub fn offset(body: Body, node: NodeId, index: usize) -> usize {
    entries(body, node).take(index).last().map_or(start(node), |entry| entry.end)
}

/// The width field for a score, and a buffer that ends with its bytes.
#[inline(always)]
fn encode(score: f64) -> (u8, [u8; 8], usize) {
    let whole = score as i64;
    let bits = if whole == 0 { 0 } else { (whole ^ whole >> 63).cast_unsigned().bit_width() + 1 };
    match bits.div_ceil(8) as u8 {
        width @ ..FLOAT if whole as f64 == score => (width, whole.to_be_bytes(), width.into()),
        _ => (FLOAT, score.to_le_bytes(), f64::LEN),
    }
}

/// Gives `write` the parts of a member's entry.
#[inline(always)]
pub fn with_entry(body: &mut BodyMut, scored: Scored, write: impl FnOnce(&mut BodyMut, Parts)) {
    let Scored { member, score } = scored;
    let (width, score, score_len) = encode(score);
    let (mut stub, length) = ([0; SPILL_NODE.end()], [member.len() as u8]);
    let (len, length, stored): (_, &[u8], &[u8]) = match u8::try_from(member.len()) {
        Ok(len @ ..LENGTH_FOLLOWS) => (len, &[], member),
        Ok(_) => (LENGTH_FOLLOWS, &length, member),
        Err(_) => {
            SPILL_HASH.set(&mut stub, table::hash(body.view(), member));
            SPILL_NODE.set(&mut stub, bytes::add_node(body, &[member]));
            (SPILLED, &[], &stub)
        }
    };
    write(body, &[&[width << 5 | len], &score[8 - score_len..], length, stored]);
}

/// Adds an entry at offset `at`. Returns the number now in the run.
#[inline]
pub fn insert(body: &mut BodyMut, node: NodeId, at: usize, scored: Scored) -> usize {
    with_entry(body, scored, |body, parts| bytes::write(body, node, at..at, parts));
    recount(body, node, 1)
}

/// Takes out the `count` entries in `range`, but not the nodes that they spilled to. Returns the number left.
#[inline]
pub fn cut(body: &mut BodyMut, node: NodeId, range: Range<usize>, count: usize) -> usize {
    body.splice(node, range, 0);
    recount(body, node, -(count as isize))
}

#[inline(always)]
pub fn recount(body: &mut BodyMut, node: NodeId, change: isize) -> usize {
    let bytes = body.get_mut(node);
    COUNT.update(bytes, |count| count.wrapping_add_signed(change as i16));
    COUNT.get(bytes).into()
}
