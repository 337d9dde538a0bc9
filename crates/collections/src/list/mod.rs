//! Lists: byte strings in the order that they were put in.
//!
//! A small one is a single [`chunk`] in the root. A large one is a doubly linked chain of chunks, none of them empty,
//! and its root holds a count of zero, the length and both ends.

mod chunk;
mod edit;
mod element;

use ebb_store::{Body, NodeId};

pub use self::edit::ListMut;
use self::element::Elements;
use crate::bytes::At;

const LEN: At<u64> = At::new(chunk::COUNT.end());
const HEAD: At<NodeId> = At::new(LEN.end());
const TAIL: At<NodeId> = At::new(HEAD.end());
/// What lies beyond either end of the chain.
const NONE: NodeId = NodeId::ROOT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Head,
    Tail,
}

impl End {
    #[inline(always)]
    pub fn opposite(self) -> Self {
        if self == Self::Head { Self::Tail } else { Self::Head }
    }

    /// Where the root of a large list names the chunk at this end.
    #[inline(always)]
    fn anchor(self) -> At<NodeId> {
        if self == Self::Head { HEAD } else { TAIL }
    }
}

#[derive(Clone, Copy)]
pub struct List<'a>(Body<'a>);

impl<'a> List<'a> {
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self(body)
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.0.root() {
            [] => 0,
            root if self.is_chained() => LEN.get(root) as usize,
            root => chunk::count(root),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.root().is_empty()
    }

    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.iter_at(End::Head, index).next()
    }

    /// Every element, starting at one end.
    #[inline]
    pub fn iter(self, from: End) -> Iter<'a> {
        let node = self.chunk_at(from);
        let elements = match self.is_empty() {
            true => Elements { rest: &[], from },
            false => chunk::elements(self.0.get(node), from),
        };
        Iter { list: self, node, elements, left: self.len() }
    }

    /// As [`List::iter`], without the first `skipped` elements, most of which are not read.
    pub fn iter_at(self, from: End, skipped: usize) -> Iter<'a> {
        let Some(left @ 1..) = self.len().checked_sub(skipped) else {
            return Iter { left: 0, ..self.iter(from) };
        };
        let (node, index) = self.locate(if from == End::Head { skipped } else { left - 1 });
        let bytes = self.0.get(node);
        let rest = match from {
            End::Head => &bytes[chunk::offset(bytes, index)..chunk::span(bytes).end],
            End::Tail => &bytes[chunk::span(bytes).start..chunk::offset(bytes, index + 1)],
        };
        Iter { list: self, node, elements: Elements { rest, from }, left }
    }

    #[inline(always)]
    fn is_chained(self) -> bool {
        self.0.root().starts_with(&[0, 0])
    }

    #[inline(always)]
    fn chunk_at(self, end: End) -> NodeId {
        if self.is_chained() { end.anchor().get(self.0.root()) } else { NodeId::ROOT }
    }

    #[inline(always)]
    fn neighbour(self, node: NodeId, toward: End) -> Option<NodeId> {
        let neighbour = (node != NodeId::ROOT).then(|| chunk::link(toward).get(self.0.get(node)));
        neighbour.filter(|&neighbour| neighbour != NONE)
    }

    /// The chunk of an element that exists, and its index there. It is found from the nearer end.
    fn locate(self, index: usize) -> (NodeId, usize) {
        let (from, mut skipped) = match self.len() - 1 - index {
            after if after < index => (End::Tail, after),
            _ => (End::Head, index),
        };
        let mut node = self.chunk_at(from);
        loop {
            let bytes = self.0.get(node);
            let count = chunk::count(bytes);
            if skipped < count {
                return (node, if from == End::Head { skipped } else { count - 1 - skipped });
            }
            (node, skipped) = (chunk::link(from.opposite()).get(bytes), skipped - count);
        }
    }
}

/// A list's elements, in one direction.
#[derive(Clone)]
pub struct Iter<'a> {
    list: List<'a>,
    node: NodeId,
    elements: Elements<'a>,
    left: usize,
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.left = self.left.checked_sub(1)?;
        if self.elements.rest.is_empty() {
            self.node = self.list.neighbour(self.node, self.elements.from.opposite())?;
            self.elements = chunk::elements(self.list.0.get(self.node), self.elements.from);
        }
        self.elements.next().map(|element| element.value(self.list.0))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Iter<'_> {}
