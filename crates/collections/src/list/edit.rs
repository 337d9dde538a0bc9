//! Changing a list, and keeping its chunks neither overfull nor sparse.

use std::ops::Range;

use ebb_store::{BodyMut, NodeId, OutOfMemory};
use smallvec::SmallVec;

use super::chunk::{self, FULL};
use super::element::Encoded;
use super::{End, List, chain};
use crate::bytes;

/// About what an element costs beyond its bytes.
const OVERHEAD: usize = 8;

pub struct ListMut<'a>(BodyMut<'a>);

impl<'a> ListMut<'a> {
    #[inline]
    pub fn new(body: BodyMut<'a>) -> Self {
        Self(body)
    }

    #[inline]
    pub fn view(&self) -> List<'_> {
        List(self.0.view())
    }

    /// Adds values at one end, one after another.
    #[inline]
    pub fn push<'v>(&mut self, end: End, values: impl Iterator<Item = &'v [u8]> + Clone) -> Result<(), OutOfMemory> {
        self.0.reserve(values.clone().map(|value| value.len() + OVERHEAD).sum())?;
        values.for_each(|value| self.push_one(end, value));
        Ok(())
    }

    #[inline]
    fn push_one(&mut self, end: End, value: &[u8]) {
        let element = Encoded::new(&mut self.0, value);
        let mut node = self.view().chunk_at(end);
        if self.view().is_empty() {
            chunk::reset(&mut self.0, node);
        } else if !chunk::has_room(self.0.get(node), &element) {
            chunk::set_gaps(&mut self.0, node, [0, 0]);
            node = self.add_chunk(node, end).1;
        }
        chunk::push(&mut self.0, node, end, &element);
        self.count_in(node, 1);
    }

    /// Removes up to `count` elements from one end.
    #[inline]
    pub fn pop(&mut self, end: End, mut count: usize) {
        if count >= self.view().len() {
            return self.clear();
        }
        while count > 0 {
            let node = self.view().chunk_at(end);
            let bytes = self.0.get(node);
            let taken = count.min(chunk::count(bytes));
            if taken == chunk::count(bytes) {
                chunk::spills(bytes).into_iter().for_each(|spill| self.0.remove_node(spill));
                chain::remove(&mut self.0, node);
            } else {
                let (mut size, mut spills) = (0, SmallVec::<NodeId, 4>::new());
                for element in chunk::elements(bytes, end).take(taken) {
                    size += element.0.len();
                    if let Some(spill) = element.spill() {
                        spills.push(spill);
                    }
                }
                chunk::cut(&mut self.0, node, end, taken, size);
                spills.iter().for_each(|&spill| self.0.remove_node(spill));
            }
            self.count_in(node, -(taken as i64));
            count -= taken;
        }
        self.pack_if_small();
    }

    /// Keeps only the elements in `range`, which lies inside the list.
    pub fn trim(&mut self, range: Range<usize>) {
        let len = self.view().len();
        match self.copy_if_cheaper(range.clone()) {
            Some(kept) => {
                self.clear();
                kept.iter().for_each(|value| self.push_one(End::Tail, value));
            }
            None => {
                self.pop(End::Tail, len - range.end);
                self.pop(End::Head, range.start);
            }
        }
    }

    /// A small part of a huge list. The store frees a whole value at once, but its chunks only one by one.
    fn copy_if_cheaper(&self, range: Range<usize>) -> Option<Vec<Vec<u8>>> {
        const MOST_BYTES: usize = 1 << 19;
        if range.len() > self.view().len() / 256 || self.0.reserve(MOST_BYTES).is_err() {
            return None;
        }
        let mut room = MOST_BYTES;
        let values = self.view().iter_at(End::Head, range.start).take(range.len());
        let copy = |value: &[u8]| {
            room = room.checked_sub(value.len() + OVERHEAD)?;
            Some(value.to_vec())
        };
        values.map(copy).collect()
    }

    /// Replaces an element that exists.
    pub fn set(&mut self, index: usize, value: &[u8]) -> Result<(), OutOfMemory> {
        self.put(index, true, value)
    }

    /// Adds an element, to have this index, which is at most the length.
    pub fn insert(&mut self, index: usize, value: &[u8]) -> Result<(), OutOfMemory> {
        match index {
            _ if index == self.view().len() => self.push(End::Tail, [value].into_iter()),
            _ => self.put(index, false, value),
        }
    }

    fn put(&mut self, index: usize, replaces: bool, value: &[u8]) -> Result<(), OutOfMemory> {
        self.0.reserve(value.len())?;
        let ((node, index), element) = (self.view().locate(index), Encoded::new(&mut self.0, value));
        chunk::put(&mut self.0, node, index, replaces, &element);
        self.count_in(node, i64::from(!replaces));
        if chunk::span(self.0.get(node)).len() > FULL {
            self.split(node);
        }
        Ok(())
    }

    /// Removes the first `most` elements from one end that equal `value`. Returns how many there were.
    pub fn remove(&mut self, from: End, most: usize, value: &[u8]) -> usize {
        let (len, mut removed) = (self.view().len(), 0);
        let mut next = (len > 0).then(|| self.view().chunk_at(from));
        while let Some(node) = next.filter(|_| removed < most) {
            next = self.view().neighbour(node, from.opposite());
            let (view, room) = (self.0.view(), most - removed);
            let elements = chunk::elements(view.get(node), from);
            if !elements.clone().any(|element| bytes::same(element.value(view), value)) {
                continue;
            }
            let (mut kept, mut spills, mut gone) = (Vec::new(), Vec::new(), 0);
            for element in elements {
                if gone < room && bytes::same(element.value(view), value) {
                    spills.extend(element.spill());
                    gone += 1;
                } else {
                    kept.push(element.0);
                }
            }
            removed += gone;
            if removed == len {
                self.clear();
                break;
            } else if from == End::Tail {
                kept.reverse();
            }
            let (run, count) = (kept.concat(), kept.len());
            self.count_in(node, -(gone as i64));
            self.shrink(node, from, run, count);
            spills.into_iter().for_each(|spill| self.0.remove_node(spill));
        }
        self.pack_if_small();
        removed
    }

    /// Leaves a chunk with these elements, or gives them to its neighbour on one side if that has room.
    fn shrink(&mut self, node: NodeId, side: End, run: Vec<u8>, count: usize) {
        let fits = |&heir: &NodeId| chunk::span(self.0.get(heir)).len() + run.len() <= FULL * 3 / 4;
        if count > 0 {
            let Some(heir) = self.view().neighbour(node, side).filter(fits) else {
                return chunk::refill(&mut self.0, node, &run, count);
            };
            let (own, own_count) = self.copy_run(heir);
            let joined = if side == End::Head { [own, run] } else { [run, own] }.concat();
            chunk::refill(&mut self.0, heir, &joined, own_count + count);
        }
        chain::remove(&mut self.0, node);
    }

    fn clear(&mut self) {
        if !self.view().is_empty() {
            bytes::clear(&mut self.0);
        }
    }

    /// Records a change in the number of a chunk's elements. A root that is a chunk has done so itself.
    #[inline(always)]
    fn count_in(&mut self, node: NodeId, change: i64) {
        if node != NodeId::ROOT {
            chain::LEN.update(self.0.get_mut(NodeId::ROOT), |len| len.wrapping_add_signed(change));
        }
    }

    fn copy_run(&self, node: NodeId) -> (Vec<u8>, usize) {
        let bytes = self.0.get(node);
        (bytes[chunk::span(bytes)].to_vec(), chunk::count(bytes))
    }

    /// Moves the elements in the second half of a chunk's bytes to a new one.
    fn split(&mut self, node: NodeId) {
        let (run, count) = self.copy_run(node);
        let ends = chunk::elements(self.0.get(node), End::Head).scan(0, |end, element| {
            *end += element.0.len();
            Some(*end)
        });
        let (last, at) = ends.enumerate().find(|&(_, end)| end >= FULL / 2).expect("it is full");
        let (node, sibling) = self.add_chunk(node, End::Tail);
        chunk::refill(&mut self.0, node, &run[..at], last + 1);
        chunk::refill(&mut self.0, sibling, &run[at..], count - last - 1);
    }

    /// Adds an empty chunk beside `node`, whose elements first leave the root if they are there. Returns both.
    #[cold]
    fn add_chunk(&mut self, node: NodeId, side: End) -> (NodeId, NodeId) {
        let node = if node == NodeId::ROOT { self.unpack() } else { node };
        (node, chain::add(&mut self.0, Some(node), side))
    }

    fn unpack(&mut self) -> NodeId {
        let (run, count) = self.copy_run(NodeId::ROOT);
        chain::start(&mut self.0, count);
        let node = chain::add(&mut self.0, None, End::Tail);
        chunk::refill(&mut self.0, node, &run, count);
        node
    }

    #[inline]
    fn pack_if_small(&mut self) {
        let node = self.view().chunk_at(End::Head);
        if node != NodeId::ROOT
            && node == self.view().chunk_at(End::Tail)
            && chunk::span(self.0.get(node)).len() < FULL / 2
        {
            let (run, count) = self.copy_run(node);
            chain::finish(&mut self.0, node);
            chunk::reset(&mut self.0, NodeId::ROOT);
            chunk::refill(&mut self.0, NodeId::ROOT, &run, count);
        }
    }
}
