//! The order of a large list's chunks.
//!
//! ```text
//! root:   a count of zero  length  head  tail  links
//! links:  for each node, by its identifier: previous  next  elements
//! ```
//!
//! The links have a node of their own, so that the way to an index touches no chunk but the last.

use ebb_store::{Body, BodyMut, NodeId};

use super::{End, chunk};
use crate::bytes::At;

pub const LEN: At<u64> = At::new(chunk::COUNT.end());
const HEAD: At<NodeId> = At::new(LEN.end());
const TAIL: At<NodeId> = At::new(HEAD.end());
const LINKS: At<NodeId> = At::new(TAIL.end());
/// What lies beyond either end.
const NONE: NodeId = NodeId::ROOT;

const PREVIOUS: At<NodeId> = At::new(0);
const NEXT: At<NodeId> = At::new(PREVIOUS.end());
const COUNT: At<u16> = At::new(NEXT.end());

#[inline(always)]
fn anchor(end: End) -> At<NodeId> {
    if end == End::Head { HEAD } else { TAIL }
}

#[inline(always)]
fn offset(node: NodeId) -> usize {
    node.0 as usize * COUNT.end()
}

#[inline(always)]
fn link(node: NodeId, toward: End) -> At<NodeId> {
    if toward == End::Head { PREVIOUS } else { NEXT }.after(offset(node))
}

#[inline(always)]
fn links(body: Body<'_>) -> &[u8] {
    body.get(LINKS.get(body.root()))
}

#[inline(always)]
fn links_mut<'a>(body: &'a mut BodyMut) -> &'a mut [u8] {
    body.get_mut(LINKS.get(body.get(NodeId::ROOT)))
}

#[inline(always)]
pub fn chunk_at(root: &[u8], end: End) -> NodeId {
    anchor(end).get(root)
}

#[inline(always)]
pub fn neighbour(body: Body, node: NodeId, toward: End) -> Option<NodeId> {
    Some(link(node, toward).get(links(body))).filter(|&neighbour| neighbour != NONE)
}

/// The chunk that comes after `skipped` elements from one end, and how many of its own are among those.
pub fn skip(body: Body, from: End, mut skipped: usize) -> (NodeId, usize) {
    let (links, mut node) = (links(body), chunk_at(body.root(), from));
    while let Some(rest) = skipped.checked_sub(COUNT.after(offset(node)).get(links).into()) {
        (node, skipped) = (link(node, from.opposite()).get(links), rest);
    }
    (node, skipped)
}

#[inline(always)]
pub fn note_count(body: &mut BodyMut, node: NodeId, count: usize) {
    if node != NodeId::ROOT {
        COUNT.after(offset(node)).set(links_mut(body), count as u16);
    }
}

/// Overwrites the root with a chain of `len` elements, which has no chunks yet.
pub fn start(body: &mut BodyMut, len: usize) {
    let links = body.add_node(0);
    let root = body.splice(NodeId::ROOT, 0..body.get(NodeId::ROOT).len(), LINKS.end());
    LEN.set(root, len as u64);
    LINKS.set(root, links);
}

/// Frees the last chunk and the links. The root must then be overwritten.
pub fn finish(body: &mut BodyMut, last: NodeId) {
    body.remove_node(last);
    body.remove_node(LINKS.get(body.get(NodeId::ROOT)));
}

/// Adds a chunk of nothing on one side of another, or as the only one.
pub fn add(body: &mut BodyMut, beside: Option<NodeId>, side: End) -> NodeId {
    let (added, len) = (body.add_node(0), links(body.view()).len());
    let more = (offset(added) + COUNT.end()).saturating_sub(len);
    body.splice(LINKS.get(body.get(NodeId::ROOT)), len..len, more);
    chunk::reset(body, added);
    let beyond = beside.and_then(|beside| neighbour(body.view(), beside, side));
    join(body, beside.unwrap_or(NONE), side, added);
    join(body, added, side, beyond.unwrap_or(NONE));
    added
}

pub fn remove(body: &mut BodyMut, node: NodeId) {
    let [previous, next] = [End::Head, End::Tail].map(|side| link(node, side).get(links(body.view())));
    join(body, previous, End::Tail, next);
    body.remove_node(node);
}

/// Makes `other` the neighbour of `node` on one side. Either may be [`NONE`], which makes the other an end.
fn join(body: &mut BodyMut, node: NodeId, side: End, other: NodeId) {
    for (from, side, to) in [(node, side, other), (other, side.opposite(), node)] {
        match from {
            NONE => anchor(side.opposite()).set(body.get_mut(NodeId::ROOT), to),
            _ => link(from, side).set(links_mut(body), to),
        }
    }
}
