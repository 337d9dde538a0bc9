//! An ordered set of records of one size: a B+ tree. A stream has one for its blocks and one for its groups, and
//! more for each group's consumers and pending entries.
//!
//! ```text
//! height  then a leaf's records, or a branch's children: (its first record, node)
//!   1
//! ```
//!
//! A branch's copy of a record is always exact, so a key may live in a node that is removed with its record.
//! No node is empty. One that becomes sparse joins a sibling if they fit together.

use std::cmp::Ordering;
use std::marker::PhantomData;

use ebb_store::{Body, BodyMut, NodeId};

use crate::bytes::{self, At, Fixed};

const HEIGHT: At<u8> = At::new(0);
const HEADER: usize = HEIGHT.end();
const WIDEST: usize = if cfg!(test) { 8 } else { 48 };
const SPARSE: usize = WIDEST / 4;

/// What a tree keeps in the node that owns it. Zeros are an empty tree.
const TOP: At<NodeId> = At::new(0);
const LEN: At<u64> = At::new(TOP.end());
pub const ANCHOR_LEN: usize = LEN.end();
const NONE: NodeId = NodeId::ROOT;

pub trait Record: Fixed {
    type Key: ?Sized;

    /// How a stored record's key compares with `key`.
    fn compare(stored: &[u8], body: Body, key: &Self::Key) -> Ordering;
}

/// A node, for reading.
#[derive(Clone, Copy)]
struct Node<'a, R> {
    bytes: &'a [u8],
    record: PhantomData<R>,
}

impl<'a, R: Record> Node<'a, R> {
    fn at(body: Body<'a>, node: NodeId) -> Self {
        Self { bytes: body.get(node), record: PhantomData }
    }

    fn is_leaf(self) -> bool {
        HEIGHT.get(self.bytes) == 0
    }

    fn width(self) -> usize {
        R::LEN + if self.is_leaf() { 0 } else { NodeId::LEN }
    }

    fn count(self) -> usize {
        (self.bytes.len() - HEADER) / self.width()
    }

    fn offset(self, index: usize) -> usize {
        HEADER + index * self.width()
    }

    fn record(self, index: usize) -> R {
        R::load(&self.bytes[self.offset(index)..])
    }

    fn child(self, index: usize) -> NodeId {
        NodeId::load(&self.bytes[self.offset(index) + R::LEN..])
    }

    /// The index of the item with this key, or else where it would go.
    fn search(self, body: Body, key: &R::Key) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.count());
        // Most keys come in order, so the last item is tried first.
        let mut middle = high.saturating_sub(1);
        while low < high {
            match R::compare(&self.bytes[self.offset(middle)..], body, key) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
            middle = low.midpoint(high);
        }
        Err(low)
    }

    /// The index of the last item that is not after `key`.
    fn floor(self, body: Body, key: &R::Key) -> Option<usize> {
        self.search(body, key).map_or_else(|after| after.checked_sub(1), Some)
    }
}

/// A tree, named by the place of its anchor.
#[derive(Clone, Copy)]
pub struct Tree<R> {
    owner: NodeId,
    offset: usize,
    record: PhantomData<R>,
}

impl<R: Record> Tree<R> {
    pub const fn new(owner: NodeId, offset: usize) -> Self {
        Self { owner, offset, record: PhantomData }
    }

    pub fn len(self, body: Body) -> usize {
        LEN.after(self.offset).get(body.get(self.owner)) as usize
    }

    fn top(self, body: Body) -> Option<NodeId> {
        Some(TOP.after(self.offset).get(body.get(self.owner))).filter(|&top| top != NONE)
    }

    /// Goes down to a record, through the items that `choose` picks.
    fn descend<'a>(
        self,
        body: Body<'a>,
        mut choose: impl FnMut(Node<'a, R>) -> Option<usize>,
    ) -> Option<(Node<'a, R>, usize)> {
        let mut node = Node::at(body, self.top(body)?);
        loop {
            let index = choose(node)?;
            if node.is_leaf() {
                return Some((node, index));
            }
            node = Node::at(body, node.child(index));
        }
    }

    pub fn first(self, body: Body) -> Option<R> {
        self.top(body).map(|top| Node::at(body, top).record(0))
    }

    pub fn last(self, body: Body) -> Option<R> {
        self.descend(body, |node| Some(node.count() - 1)).map(|(leaf, index)| leaf.record(index))
    }

    pub fn get(self, body: Body, key: &R::Key) -> Option<R> {
        let (leaf, index) = self.descend(body, |node| node.floor(body, key))?;
        R::compare(&leaf.bytes[leaf.offset(index)..], body, key).is_eq().then(|| leaf.record(index))
    }

    /// The last record that is not after `key`.
    pub fn floor(self, body: Body, key: &R::Key) -> Option<R> {
        let (leaf, index) = self.descend(body, |node| node.floor(body, key))?;
        Some(leaf.record(index))
    }

    /// The first record after `key`.
    pub fn after(self, body: Body, key: &R::Key) -> Option<R> {
        let mut found = None;
        self.descend(body, |node| {
            let floor = node.floor(body, key);
            let next = floor.map_or(0, |floor| floor + 1);
            if next < node.count() {
                found = Some(node.record(next));
            }
            floor
        });
        found
    }

    /// Adds a record, or replaces the one with its key and returns that.
    pub fn put(self, body: &mut BodyMut, key: &R::Key, record: R) -> Option<R> {
        let mut top = self.top(body.view()).unwrap_or_else(|| body.add_node(HEADER));
        let (replaced, sibling) = Self::put_under(body, top, key, record, true);
        if let Some(sibling) = sibling {
            let (old, height) = (top, HEIGHT.get(body.get(top)));
            top = bytes::add_node(body, &[&[height + 1]]);
            Self::adopt(body, top, 0, old);
            Self::adopt(body, top, 1, sibling);
        }
        self.anchor(body, top, replaced.is_none().into());
        replaced
    }

    fn anchor(self, body: &mut BodyMut, top: NodeId, change: i64) {
        let anchor = &mut body.get_mut(self.owner)[self.offset..];
        TOP.set(anchor, top);
        LEN.update(anchor, |len| len.wrapping_add_signed(change));
    }

    /// Returns the record that was replaced, and the node that this one split off, if it did.
    fn put_under(
        body: &mut BodyMut,
        id: NodeId,
        key: &R::Key,
        record: R,
        is_last: bool,
    ) -> (Option<R>, Option<NodeId>) {
        let node = Node::<R>::at(body.view(), id);
        let (replaced, appends) = if node.is_leaf() {
            let found = node.search(body.view(), key);
            let (Ok(index) | Err(index)) = found;
            let appends = is_last && index == node.count();
            let old = node.offset(index)..node.offset(index + usize::from(found.is_ok()));
            let replaced = found.ok().map(|index| node.record(index));
            record.store(body.splice(id, old, R::LEN));
            (replaced, appends)
        } else {
            let found = node.search(body.view(), key);
            let index = found.unwrap_or_else(|after| after.saturating_sub(1));
            let (child, is_last) = (node.child(index), is_last && index + 1 == node.count());
            let (replaced, sibling) = Self::put_under(body, child, key, record, is_last);
            if matches!(found, Ok(_) | Err(0)) {
                Self::refresh(body, id, index);
            }
            if let Some(sibling) = sibling {
                Self::adopt(body, id, index + 1, sibling);
            }
            (replaced, is_last)
        };
        let node = Node::<R>::at(body.view(), id);
        if node.count() <= WIDEST {
            return (replaced, None);
        }
        // Most keys come in order, and then a node that is left half full would stay so.
        let moved = node.offset(if appends { WIDEST } else { WIDEST / 2 })..node.bytes.len();
        let sibling = [&node.bytes[..HEADER], &node.bytes[moved.clone()]].concat();
        body.splice(id, moved, 0);
        (replaced, Some(bytes::add_node(body, &[&sibling])))
    }

    /// Adds a child to a branch.
    fn adopt(body: &mut BodyMut, branch: NodeId, index: usize, child: NodeId) {
        let at = Node::<R>::at(body.view(), branch).offset(index);
        child.store(&mut body.splice(branch, at..at, R::LEN + NodeId::LEN)[R::LEN..]);
        Self::refresh(body, branch, index);
    }

    /// Copies a child's first record to its branch.
    fn refresh(body: &mut BodyMut, branch: NodeId, index: usize) {
        let node = Node::<R>::at(body.view(), branch);
        let first = Node::<R>::at(body.view(), node.child(index)).record(0);
        At::new(node.offset(index)).set(body.get_mut(branch), first);
    }

    pub fn remove(self, body: &mut BodyMut, key: &R::Key) -> Option<R> {
        let mut top = self.top(body.view())?;
        let removed = Self::remove_under(body, top, key)?;
        while top != NONE {
            let node = Node::<R>::at(body.view(), top);
            let heir = match node.count() {
                0 => NONE,
                1 if !node.is_leaf() => node.child(0),
                _ => break,
            };
            body.remove_node(std::mem::replace(&mut top, heir));
        }
        self.anchor(body, top, -1);
        Some(removed)
    }

    fn remove_under(body: &mut BodyMut, id: NodeId, key: &R::Key) -> Option<R> {
        let node = Node::<R>::at(body.view(), id);
        if node.is_leaf() {
            let index = node.search(body.view(), key).ok()?;
            let removed = node.record(index);
            body.splice(id, node.offset(index)..node.offset(index + 1), 0);
            return Some(removed);
        }
        let index = node.floor(body.view(), key)?;
        let child = node.child(index);
        let removed = Self::remove_under(body, child, key)?;
        let node = Node::<R>::at(body.view(), id);
        let count = |index| Node::<R>::at(body.view(), node.child(index)).count();
        let fits = |&left: &usize| left < node.count() - 1 && count(left) + count(left + 1) <= WIDEST;
        match count(index) {
            0 => Self::disown(body, id, index),
            left => {
                let pair = [index.wrapping_sub(1), index].into_iter().filter(|_| left < SPARSE).find(fits);
                Self::refresh(body, id, index);
                if let Some(left) = pair {
                    Self::join(body, id, left);
                }
            }
        }
        Some(removed)
    }

    /// Adds the contents of a child's next sibling to its own.
    fn join(body: &mut BodyMut, branch: NodeId, index: usize) {
        let node = Node::<R>::at(body.view(), branch);
        let (heir, items) = (node.child(index), body.get(node.child(index + 1))[HEADER..].to_vec());
        let end = body.get(heir).len();
        bytes::write(body, heir, end..end, &[&items]);
        Self::disown(body, branch, index + 1);
    }

    fn disown(body: &mut BodyMut, branch: NodeId, index: usize) {
        let node = Node::<R>::at(body.view(), branch);
        let child = node.child(index);
        body.splice(branch, node.offset(index)..node.offset(index + 1), 0);
        body.remove_node(child);
    }

    /// Frees the tree's own nodes, before its owner is removed.
    pub fn free(self, body: &mut BodyMut) {
        let mut doomed = Vec::from_iter(self.top(body.view()));
        while let Some(id) = doomed.pop() {
            let node = Node::<R>::at(body.view(), id);
            if !node.is_leaf() {
                doomed.extend((0..node.count()).map(|index| node.child(index)));
            }
            body.remove_node(id);
        }
    }
}
