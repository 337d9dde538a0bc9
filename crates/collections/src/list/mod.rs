//! Lists: byte strings in the order that they were put in.
//!
//! A small one is a single [`chunk`] in the root. A large one is a doubly linked [`chain`] of chunks, none of them empty.

mod chain;
mod chunk;
mod edit;
mod element;

use ebb_store::{Body, NodeId};

pub use self::edit::ListMut;
use self::element::Elements;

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
            root if self.is_chained() => chain::LEN.get(root) as usize,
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
        if self.is_chained() { chain::chunk_at(self.0.root(), end) } else { NodeId::ROOT }
    }

    #[inline(always)]
    fn neighbour(self, node: NodeId, toward: End) -> Option<NodeId> {
        (node != NodeId::ROOT).then(|| chain::neighbour(self.0, node, toward))?
    }

    /// The chunk of an element that exists, and its index there. It is found from the nearer end.
    fn locate(self, index: usize) -> (NodeId, usize) {
        match self.len() - 1 - index {
            _ if !self.is_chained() => (NodeId::ROOT, index),
            after if after < index => {
                let (node, after) = chain::skip(self.0, End::Tail, after);
                (node, chunk::count(self.0.get(node)) - 1 - after)
            }
            _ => chain::skip(self.0, End::Head, index),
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
