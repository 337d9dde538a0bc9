//! The nodes of one large collection.
//!
//! A collection names its nodes by index, and only this list holds their handles. Each node's header says which list
//! and index it has, so compaction moves a node by patching one handle, knowing nothing of the collection.
//!
//! A huge collection gets a heap of its own. Freeing it or moving it to another shard then touches no node.

use std::ops::Range;

use crate::heap::{Heap, Part};
use crate::pool::OutOfMemory;
use crate::raw::slots::Handle;
use crate::record::NODE_MARK;

/// The mark, then the list, the index and the length.
const HEADER: usize = 13;
const LIST: usize = 1;
const INDEX: usize = 5;
const LEN: usize = 9;
const VACANT: Handle = Handle(u32::MAX);
const OWN_HEAP_FROM: usize = 2 << 20;

#[inline(always)]
fn field(node: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(node[at..at + 4].try_into().expect("the range has four bytes"))
}

#[inline(always)]
fn set_field(node: &mut [u8], at: usize, value: u32) {
    node[at..at + 4].copy_from_slice(&value.to_le_bytes());
}

/// The list and index of the node in a slot, if it holds one.
pub fn owner(slot: &[u8]) -> Option<(usize, usize)> {
    (slot[0] == NODE_MARK).then(|| (field(slot, LIST) as usize, field(slot, INDEX) as usize))
}

/// Methods take the shard's heap, as `shared`, and use it unless the list has its own.
#[derive(Default)]
pub struct Nodes {
    handles: Vec<Handle>,
    vacant: Vec<u32>,
    own: Option<Box<Heap>>,
    bytes: usize,
    /// Slack in its own heap that the last compaction tried and failed to free.
    stuck_slack: usize,
}

impl Nodes {
    /// The bytes of all slots. A heap of its own counts whole, since nothing else can use its holes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes + self.own.as_ref().map_or(0, |heap| heap.slack())
    }

    /// The bytes that are outside the shard's heap.
    #[inline]
    pub fn own_bytes(&self) -> usize {
        self.own.as_ref().map_or(0, |heap| heap.used() + heap.slack())
    }

    pub fn is_empty(&self) -> bool {
        self.handles.len() == self.vacant.len()
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, shared: &'a Heap, index: usize) -> &'a [u8] {
        let node = self.own.as_deref().unwrap_or(shared).get(self.handles[index]);
        &node[HEADER..][..field(node, LEN) as usize]
    }

    #[inline(always)]
    pub fn get_mut<'a>(&'a mut self, shared: &'a mut Heap, index: usize) -> &'a mut [u8] {
        let node = self.own.as_deref_mut().unwrap_or(shared).get_mut(self.handles[index]);
        let len = field(node, LEN) as usize;
        &mut node[HEADER..][..len]
    }

    #[inline(always)]
    pub fn prefetch(&self, shared: &Heap, index: usize, lines: usize) {
        self.own.as_deref().unwrap_or(shared).hints().prefetch(self.handles[index], lines);
    }

    /// Adds a node of `len` zeros to list number `list`.
    pub fn add(&mut self, shared: &mut Heap, list: u32, len: usize) -> Result<usize, OutOfMemory> {
        let heap = self.own.as_deref_mut().unwrap_or(shared);
        let handle = heap.allocate(HEADER + len)?;
        let index = self.vacant.pop().unwrap_or(self.handles.len() as u32);
        let node = heap.get_mut(handle);
        node[0] = NODE_MARK;
        [(LIST, list), (INDEX, index), (LEN, len as u32)]
            .into_iter()
            .for_each(|(at, value)| set_field(node, at, value));
        node[HEADER..][..len].fill(0);
        self.bytes += node.len();
        match self.handles.get_mut(index as usize) {
            Some(vacant) => *vacant = handle,
            None => self.handles.push(handle),
        }
        Ok(index as usize)
    }

    pub fn remove(&mut self, shared: &mut Heap, index: usize) {
        let heap = self.own.as_deref_mut().unwrap_or(shared);
        let handle = std::mem::replace(&mut self.handles[index], VACANT);
        self.bytes -= heap.get(handle).len();
        heap.free(handle);
        self.vacant.push(index as u32);
    }

    /// Replaces `range` of a node with `len` bytes that the caller must fill.
    #[inline]
    pub fn splice(
        &mut self,
        shared: &mut Heap,
        index: usize,
        range: Range<usize>,
        len: usize,
    ) -> Result<(), OutOfMemory> {
        let heap = self.own.as_deref_mut().unwrap_or(shared);
        let old = heap.get(self.handles[index]);
        let (capacity, old_len) = (old.len(), field(old, LEN) as usize);
        assert!(range.start <= range.end && range.end <= old_len, "the range lies outside the node");
        let new_len = old_len - range.len() + len;
        let parts = [
            Part { from: 0..HEADER + range.start, to: 0 },
            Part { from: HEADER + range.end..HEADER + old_len, to: HEADER + range.start + len },
        ];
        self.handles[index] = heap.reshape(self.handles[index], HEADER + new_len, &parts)?;
        let node = heap.get_mut(self.handles[index]);
        set_field(node, LEN, new_len as u32);
        self.bytes = self.bytes - capacity + node.len();
        Ok(())
    }

    pub fn patch(&mut self, index: usize, handle: Handle) {
        self.handles[index] = handle;
    }

    /// Frees the nodes that are in the shard's heap. The rest go with `self`.
    pub fn free(self, shared: &mut Heap) {
        if self.own.is_none() {
            self.live().for_each(|(_, handle)| shared.free(handle));
        }
    }

    fn live(&self) -> impl Iterator<Item = (usize, Handle)> {
        self.handles.iter().copied().enumerate().filter(|&(_, handle)| handle != VACANT)
    }

    /// A copy in a heap of its own.
    pub fn duplicate(&self, shared: &Heap) -> Result<Self, OutOfMemory> {
        let mut heap = Box::new(Heap::new(shared.pool().clone()));
        let copy = self.copy(self.own.as_deref().unwrap_or(shared), &mut heap, 0)?;
        Ok(Self { own: Some(heap), ..copy })
    }

    fn copy(&self, from: &Heap, to: &mut Heap, list: u32) -> Result<Self, OutOfMemory> {
        let mut copy =
            Self { handles: vec![VACANT; self.handles.len()], vacant: self.vacant.clone(), ..Self::default() };
        for (index, handle) in self.live() {
            let old = from.get(handle);
            let len = HEADER + field(old, LEN) as usize;
            let Ok(handle) = to.allocate(len) else {
                copy.free(to);
                return Err(OutOfMemory);
            };
            let new = to.get_mut(handle);
            new[..len].copy_from_slice(&old[..len]);
            set_field(new, LIST, list);
            copy.bytes += new.len();
            copy.handles[index] = handle;
        }
        Ok(copy)
    }

    /// Moves the nodes to a heap of their own, if they are not there yet.
    pub fn detach(&mut self, shared: &mut Heap) -> Result<(), OutOfMemory> {
        if self.own.is_none() {
            let copy = self.duplicate(shared)?;
            std::mem::replace(self, copy).free(shared);
        }
        Ok(())
    }

    /// After a change: moves to the heap that suits the size, and compacts its own. Either can wait if memory is short.
    #[inline]
    pub fn settle(&mut self, shared: &mut Heap, list: u32) {
        match &mut self.own {
            None if self.bytes < OWN_HEAP_FROM => {}
            None => _ = self.detach(shared),
            Some(own) if self.bytes >= OWN_HEAP_FROM / 2 => {
                // What could not be freed a moment ago is not worth another search yet.
                self.stuck_slack = self.stuck_slack.min(own.slack());
                if own.slack() <= self.stuck_slack + own.used() / 256 {
                    return;
                }
                while own.is_ripe()
                    && own.slack() > own.used() / 64
                    && let Some(handles) = own.vacate()
                {
                    for handle in handles {
                        let index = field(own.get(handle), INDEX) as usize;
                        self.handles[index] = own.relocate(handle);
                    }
                }
                self.stuck_slack = if own.slack() > own.used() / 64 { own.slack() } else { 0 };
            }
            Some(_) => {
                if let Some(Ok(copy)) = self.own.as_deref().map(|own| self.copy(own, shared, list)) {
                    *self = copy;
                }
            }
        }
    }
}
