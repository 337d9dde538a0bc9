//! A value as collections see it: a root, stored in the key's record, and any number of further nodes.
//!
//! Each is a byte string of exact length, with no alignment. A small collection is packed into its root alone. Nodes
//! refer to each other by [`NodeId`], which stays valid however they move, so the store can compact, copy, move and
//! free a value without understanding it.

use std::ops::Range;

use crate::pool::OutOfMemory;
use crate::record::Head;
use crate::store::{Place, Store};
use crate::time::{UnixMillis, due};

/// Names a node within one value. Identifiers are small, and those of removed nodes are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub u32);

impl NodeId {
    /// The root. No added node has this identifier, so it can also stand for "none".
    pub const ROOT: Self = Self(0);

    #[inline(always)]
    fn index(self) -> Option<usize> {
        (self.0 as usize).checked_sub(1)
    }
}

/// A value, for reading.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    store: &'a Store,
    root: &'a [u8],
    nodes: Option<u32>,
}

impl<'a> Body<'a> {
    #[inline(always)]
    pub(crate) fn new(store: &'a Store, place: &Place) -> Self {
        Self { store, root: store.value(place), nodes: place.head.nodes }
    }

    #[inline(always)]
    pub fn root(self) -> &'a [u8] {
        self.root
    }

    #[inline(always)]
    pub fn get(self, node: NodeId) -> &'a [u8] {
        match node.index() {
            None => self.root,
            Some(index) => self.store.lists[list(self.nodes)].get(&self.store.heap, index),
        }
    }

    /// Starts fetching up to `lines` cache lines of a node that will be read soon.
    #[inline(always)]
    pub fn prefetch(self, node: NodeId, lines: usize) {
        if let Some(index) = node.index() {
            self.store.lists[list(self.nodes)].prefetch(&self.store.heap, index, lines);
        }
    }

    /// Whether the value has any node but its root.
    pub fn has_nodes(self) -> bool {
        self.nodes.is_some()
    }

    /// A seeded, uniform hash that is the same in every shard for the life of the process.
    #[inline]
    pub fn hash(self, bytes: &[u8]) -> u64 {
        self.store.hasher.uniform(bytes)
    }
}

#[inline(always)]
fn list(nodes: Option<u32>) -> usize {
    nodes.expect("the value has nodes") as usize
}

/// A value, for changing.
///
/// Its changes cannot fail, so that a collection is never left half changed. An operation that adds data calls
/// [`BodyMut::reserve`] first. Any mutable access counts as a change, so an operation that has no effect takes none.
pub struct BodyMut<'a> {
    store: &'a mut Store,
    place: &'a mut Place,
    changed: &'a mut bool,
}

const RESERVED: &str = "memory for the change was reserved";

impl<'a> BodyMut<'a> {
    #[inline]
    pub(crate) fn new(store: &'a mut Store, place: &'a mut Place, changed: &'a mut bool) -> Self {
        Self { store, place, changed }
    }

    #[inline(always)]
    pub fn view(&self) -> Body<'_> {
        Body::new(self.store, self.place)
    }

    /// Checks that about `bytes` more can be stored. It costs one load unless they are a megabyte or more.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<(), OutOfMemory> {
        self.store.heap.pool().reserve(bytes)
    }

    #[inline(always)]
    pub fn get(&self, node: NodeId) -> &[u8] {
        match node.index() {
            None => self.store.value(self.place),
            Some(index) => self.store.lists[list(self.place.head.nodes)].get(&self.store.heap, index),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, node: NodeId) -> &mut [u8] {
        *self.changed = true;
        match node.index() {
            None => self.store.value_mut(self.place),
            Some(index) => self.store.lists[list(self.place.head.nodes)].get_mut(&mut self.store.heap, index),
        }
    }

    /// Replaces `range` of a node with `len` zeros, and returns those to be filled in.
    #[inline]
    pub fn splice(&mut self, node: NodeId, range: Range<usize>, len: usize) -> &mut [u8] {
        let start = range.start;
        if range.len() != len {
            match node.index() {
                None => self.store.splice_value(self.place, range, len),
                Some(index) => {
                    self.store.change_nodes(self.place, |nodes, heap, _| nodes.splice(heap, index, range, len))
                }
            }
            .expect(RESERVED);
        }
        let gap = &mut self.get_mut(node)[start..start + len];
        gap.fill(0);
        gap
    }

    /// Adds a node of `len` zeros.
    pub fn add_node(&mut self, len: usize) -> NodeId {
        *self.changed = true;
        if self.place.head.nodes.is_none() {
            let nodes = Some(self.store.new_list());
            self.set_head(Head { nodes, ..self.place.head });
        }
        NodeId(
            self.store.change_nodes(self.place, |nodes, heap, list| nodes.add(heap, list, len)).expect(RESERVED) as u32
                + 1,
        )
    }

    pub fn remove_node(&mut self, node: NodeId) {
        *self.changed = true;
        let index = node.index().expect("the root cannot be removed");
        self.store.change_nodes(self.place, |nodes, heap, _| nodes.remove(heap, index));
        if self.store.lists[list(self.place.head.nodes)].is_empty() {
            self.remove_all_nodes();
        }
    }

    /// Leaves only the root. It takes next to no time, however large the value.
    pub fn remove_all_nodes(&mut self) {
        *self.changed = true;
        self.store.drop_nodes(self.place);
        self.set_head(Head { nodes: None, ..self.place.head });
    }

    /// The time that [`BodyMut::set_member_deadline`] last set.
    pub fn member_deadline(&self) -> Option<UnixMillis> {
        self.place.member_deadline()
    }

    /// Asks for the key to be visited once this time has passed. It may be earlier than any member's deadline.
    pub fn set_member_deadline(&mut self, deadline: Option<UnixMillis>) {
        self.set_head(Head { member_deadline: due(deadline), ..self.place.head });
    }

    fn set_head(&mut self, head: Head) {
        self.store.set_head(self.place, head).expect(RESERVED);
    }
}

impl Drop for BodyMut<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.place.head.nodes.is_some() {
            self.store.change_nodes(self.place, |nodes, heap, list| nodes.settle(heap, list));
        }
    }
}
