//! A run of elements with a gap on each side: the root of a small list, or one link of a large one.
//!
//! ```text
//! count  start  end  has spills  gap  elements  gap
//!   2      2     2       1
//! ```
//!
//! A push fills a gap and a pop widens one, so neither moves the other elements.

use std::ops::Range;

use ebb_store::{BodyMut, NodeId};

use super::element::{Element, Elements, Encoded};
use super::{End, chain};
use crate::bytes::{self, At};

pub const COUNT: At<u16> = At::new(0);
const START: At<u16> = At::new(COUNT.end());
const STOP: At<u16> = At::new(START.end());
/// Whether an element was ever spilled, so that most chunks are freed unread.
const HAS_SPILLS: At<u8> = At::new(STOP.end());
const HEADER: usize = HAS_SPILLS.end();

/// The most bytes of elements in a chunk.
pub const FULL: usize = 8000;

#[inline(always)]
pub fn count(chunk: &[u8]) -> usize {
    COUNT.get(chunk).into()
}

#[inline(always)]
pub fn span(chunk: &[u8]) -> Range<usize> {
    START.get(chunk).into()..STOP.get(chunk).into()
}

#[inline(always)]
fn describe(chunk: &mut [u8], span: Range<usize>, count: usize) {
    COUNT.set(chunk, count as u16);
    START.set(chunk, span.start as u16);
    STOP.set(chunk, span.end as u16);
}

#[inline(always)]
pub fn elements(chunk: &[u8], from: End) -> Elements<'_> {
    Elements { rest: &chunk[span(chunk)], from }
}

/// The offset of the element at `index`, or of the end of the run. It is found from the nearer end.
pub fn offset(chunk: &[u8], index: usize) -> usize {
    let size = |from, count| elements(chunk, from).take(count).map(|it| it.0.len()).sum::<usize>();
    match count(chunk) - index {
        after if after < index => span(chunk).end - size(End::Tail, after),
        _ => span(chunk).start + size(End::Head, index),
    }
}

/// The nodes that the elements have spilled to.
pub fn spills(chunk: &[u8]) -> Vec<NodeId> {
    match HAS_SPILLS.get(chunk) {
        0 => Vec::new(),
        _ => elements(chunk, End::Head).filter_map(Element::spill).collect(),
    }
}

/// Makes a node into a chunk of nothing.
pub fn reset(body: &mut BodyMut, node: NodeId) {
    describe(body.splice(node, 0..body.get(node).len(), HEADER), HEADER..HEADER, 0);
    chain::note_count(body, node, 0);
}

/// Gives a chunk `count` elements, already encoded, in place of its own.
pub fn refill(body: &mut BodyMut, node: NodeId, run: &[u8], count: usize) {
    bytes::write(body, node, HEADER..body.get(node).len(), &[run]);
    let has_spills = Elements { rest: run, from: End::Head }.any(|it| it.spill().is_some());
    let chunk = body.get_mut(node);
    describe(chunk, HEADER..HEADER + run.len(), count);
    HAS_SPILLS.set(chunk, has_spills.into());
    chain::note_count(body, node, count);
}

/// The gap that is worth keeping beside `used` bytes. A short list has none.
#[inline(always)]
fn slack(node: NodeId, used: usize) -> usize {
    if node == NodeId::ROOT { used / 256 * 32 } else { used / 2 + 256 }
}

/// The widths of the gaps at the head and the tail.
#[inline(always)]
fn gaps(chunk: &[u8]) -> [usize; 2] {
    [span(chunk).start - HEADER, chunk.len() - span(chunk).end]
}

pub fn set_gaps(body: &mut BodyMut, node: NodeId, [head, tail]: [usize; 2]) {
    let chunk = body.get(node);
    let (old, old_len, count) = (span(chunk), chunk.len(), count(chunk));
    let start = HEADER + head;
    let len = start + old.len() + tail;
    body.splice(node, old_len..old_len, len.saturating_sub(old_len));
    let chunk = body.get_mut(node);
    chunk.copy_within(old.clone(), start);
    describe(chunk, start..start + old.len(), count);
    body.splice(node, len.min(old_len)..old_len, 0);
}

#[inline(always)]
pub fn has_room(chunk: &[u8], element: &Encoded) -> bool {
    span(chunk).len() + element.size() <= FULL
}

/// Adds to one end of a chunk that has room.
#[inline(always)]
pub fn push(body: &mut BodyMut, node: NodeId, end: End, element: &Encoded) {
    let size = element.size();
    let mut chunk = body.get_mut(node);
    if gaps(chunk)[end as usize] < size {
        let used = span(chunk).len() + size;
        let slack = slack(node, used).min(FULL - used);
        let mut gaps = gaps(chunk).map(|gap| gap.min(slack));
        gaps[end as usize] = size + slack;
        set_gaps(body, node, gaps);
        chunk = body.get_mut(node);
    }
    let Range { start, end: stop } = span(chunk);
    let (at, span) = match end {
        End::Head => (start - size, start - size..stop),
        End::Tail => (stop, start..stop + size),
    };
    element.write(&mut chunk[at..at + size]);
    let count = count(chunk) + 1;
    describe(chunk, span, count);
    HAS_SPILLS.update(chunk, |has| has | u8::from(element.is_spilled()));
    chain::note_count(body, node, count);
}

/// Takes `count` elements of `size` bytes in all from one end, but not the nodes that they spilled to.
#[inline(always)]
pub fn cut(body: &mut BodyMut, node: NodeId, end: End, count: usize, size: usize) {
    let chunk = body.get_mut(node);
    let Range { start, end: stop } = span(chunk);
    let span = if end == End::Head { start + size..stop } else { start..stop - size };
    let (used, left) = (span.len(), self::count(chunk) - count);
    describe(chunk, span, left);
    if chunk.len() - used > 3 * slack(node, used) + 128 {
        set_gaps(body, node, [0, 0]);
    }
    chain::note_count(body, node, left);
}

/// Puts an element in place of the one at `index`, or in front of it. The chunk may be left overfull.
pub fn put(body: &mut BodyMut, node: NodeId, index: usize, replaces: bool, element: &Encoded) {
    let chunk = body.get(node);
    let (at, span, count) = (offset(chunk, index), span(chunk), count(chunk));
    let old = Elements { rest: &chunk[at..span.end], from: End::Head }.next().filter(|_| replaces);
    let (old_size, spill) = old.map_or((0, None), |old| (old.0.len(), old.spill()));
    element.write(body.splice(node, at..at + old_size, element.size()));
    let chunk = body.get_mut(node);
    let stop = span.end - old_size + element.size();
    describe(chunk, span.start..stop, count + usize::from(!replaces));
    HAS_SPILLS.update(chunk, |has| has | u8::from(element.is_spilled()));
    chain::note_count(body, node, count + usize::from(!replaces));
    if let Some(spill) = spill {
        body.remove_node(spill);
    }
}
