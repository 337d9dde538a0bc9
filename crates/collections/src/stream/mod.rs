//! Streams: entries in order of ID, and the groups that consume them.
//!
//! The root holds the counters, and anchors a [`tree`] of [`block`]s and one of [`group`]s. No block is empty. A stream
//! with no entries keeps its root, and so its key.

mod block;
mod group;
mod id;
mod tree;

use std::iter::successors;
use std::ops::{Range, RangeInclusive};

use ebb_store::{Body, BodyMut, NodeId, OutOfMemory};

use self::block::Block;
pub use self::block::{BlockLimits, StreamEntry};
pub use self::group::{Consumer, Group, Pending};
pub use self::id::StreamId;
use self::tree::{ANCHOR_LEN, Tree};
use crate::bytes::At;

const LEN: At<u64> = At::new(0);
const ADDED: At<u64> = At::new(LEN.end());
const LAST_ID: At<StreamId> = At::new(ADDED.end());
const MAX_DELETED: At<StreamId> = At::new(LAST_ID.end());
const BLOCKS: Tree<Block> = Tree::new(NodeId::ROOT, MAX_DELETED.end());
const GROUPS: Tree<Group> = Tree::new(NodeId::ROOT, MAX_DELETED.end() + ANCHOR_LEN);
const ROOT_LEN: usize = MAX_DELETED.end() + 2 * ANCHOR_LEN;

/// What a stream remembers of entries, whether or not it still has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    pub added: u64,
    pub last_id: StreamId,
    /// The highest ID that was removed other than by trimming.
    pub max_deleted: StreamId,
}

/// Which entries a trim keeps.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    Newest(usize),
    From(StreamId),
}

#[derive(Clone, Copy)]
pub struct Stream<'a>(Body<'a>);

impl<'a> Stream<'a> {
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self(body)
    }

    #[inline]
    pub fn len(self) -> usize {
        LEN.get(self.0.root()) as usize
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn block_count(self) -> usize {
        BLOCKS.len(self.0)
    }

    #[inline]
    pub fn history(self) -> History {
        let root = self.0.root();
        let (added, last_id) = (ADDED.get(root), LAST_ID.get(root));
        History { added, last_id, max_deleted: MAX_DELETED.get(root) }
    }

    pub fn first(self) -> Option<StreamEntry<'a>> {
        BLOCKS.first(self.0)?.entries(self.0).next().map(|(entry, _)| entry)
    }

    pub fn last(self) -> Option<StreamEntry<'a>> {
        BLOCKS.last(self.0)?.entries(self.0).last().map(|(entry, _)| entry)
    }

    /// Zero if there are no entries.
    pub fn first_id(self) -> StreamId {
        self.first().map_or(StreamId::ZERO, |entry| entry.id)
    }

    pub fn get(self, id: StreamId) -> Option<StreamEntry<'a>> {
        self.find(id).map(|(_, entry, _)| entry)
    }

    fn find(self, id: StreamId) -> Option<(Block, StreamEntry<'a>, Range<usize>)> {
        let block = BLOCKS.floor(self.0, &id)?;
        let (entry, place) = block.entries(self.0).find(|(entry, _)| entry.id >= id)?;
        (entry.id == id).then_some((block, entry, place))
    }

    /// The entries in a range, oldest first.
    pub fn range(self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamEntry<'a>> {
        let (body, (start, end)) = (self.0, ids.into_inner());
        let first = BLOCKS.floor(body, &start).or_else(|| BLOCKS.first(body));
        successors(first, move |block| BLOCKS.after(body, &block.base))
            .filter(move |block| block.last_id(body) >= start)
            .flat_map(move |block| block.entries(body).map(|(entry, _)| entry))
            .skip_while(move |entry| entry.id < start)
            .take_while(move |entry| entry.id <= end)
    }

    /// The entries in a range, newest first.
    pub fn reverse_range(self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = StreamEntry<'a>> {
        let (body, (start, end)) = (self.0, ids.into_inner());
        let backwards = move |block: Block| {
            let entries = block.entries(body).map(|(entry, _)| entry);
            entries.take_while(|entry| entry.id <= end).collect::<Vec<_>>().into_iter().rev()
        };
        successors(BLOCKS.floor(body, &end), move |it| BLOCKS.floor(body, &it.base.previous()?))
            .flat_map(backwards)
            .take_while(move |entry| entry.id >= start)
    }
}

pub struct StreamMut<'a>(BodyMut<'a>);

impl<'a> StreamMut<'a> {
    /// An empty root becomes a stream of no entries.
    #[inline]
    pub fn new(mut body: BodyMut<'a>) -> Self {
        if body.get(NodeId::ROOT).is_empty() {
            body.splice(NodeId::ROOT, 0..0, ROOT_LEN);
        }
        Self(body)
    }

    #[inline]
    pub fn view(&self) -> Stream<'_> {
        Stream(self.0.view())
    }

    /// The last ID must be no lower than that of any entry.
    pub fn set_history(&mut self, history: History) {
        let root = self.0.get_mut(NodeId::ROOT);
        ADDED.set(root, history.added);
        LAST_ID.set(root, history.last_id);
        MAX_DELETED.set(root, history.max_deleted);
    }

    /// Adds an entry whose ID is above the last. `fields` are each name, then its value.
    pub fn add<'v>(
        &mut self,
        id: StreamId,
        fields: impl Iterator<Item = &'v [u8]> + Clone,
        limits: BlockLimits,
    ) -> Result<(), OutOfMemory> {
        let size = fields.clone().map(|string| string.len() + 1).sum();
        self.0.reserve(size)?;
        let body = self.0.view();
        let block = BLOCKS.last(body).filter(|block| block.has_room(body, size, limits));
        let block = block.unwrap_or_else(|| {
            let block = Block::new(&mut self.0, id, fields.clone());
            BLOCKS.put(&mut self.0, &id, block);
            block
        });
        block.push(&mut self.0, id, fields);
        let root = self.0.get_mut(NodeId::ROOT);
        LEN.update(root, |len| len + 1);
        ADDED.update(root, |added| added.wrapping_add(1));
        LAST_ID.set(root, id);
        Ok(())
    }

    /// Returns whether the entry was there.
    pub fn remove(&mut self, id: StreamId) -> bool {
        let Some((block, _, place)) = self.view().find(id) else { return false };
        self.cut(block, place, 1);
        MAX_DELETED.update(self.0.get_mut(NodeId::ROOT), |max| max.max(id));
        true
    }

    /// Takes out the `count` entries in `range` of a block, or the block if they are all that it has.
    fn cut(&mut self, block: Block, range: Range<usize>, count: usize) {
        if count == block.len(self.0.view()) {
            BLOCKS.remove(&mut self.0, &block.base);
            self.0.remove_node(block.node);
        } else {
            block.cut(&mut self.0, range, count);
        }
        LEN.update(self.0.get_mut(NodeId::ROOT), |len| len - count as u64);
    }

    /// Removes whole blocks of the oldest entries, up to `most` entries in all. Returns how many went.
    pub fn trim_blocks(&mut self, keep: Keep, most: usize) -> usize {
        let mut removed = 0;
        while let Some(block) = BLOCKS.first(self.0.view()) {
            let count = block.len(self.0.view());
            let is_unwanted = match keep {
                Keep::Newest(len) => self.view().len() - count >= len,
                Keep::From(id) => block.last_id(self.0.view()) < id,
            };
            if !is_unwanted || removed + count > most {
                break;
            }
            self.cut(block, 0..0, count);
            removed += count;
        }
        removed
    }

    /// Removes the oldest entries. Returns how many went.
    pub fn trim(&mut self, keep: Keep) -> usize {
        let removed = self.trim_blocks(keep, usize::MAX);
        let (body, len) = (self.0.view(), self.view().len());
        let Some(block) = BLOCKS.first(body) else { return removed };
        let unwanted = block.entries(body).enumerate().take_while(|(index, (entry, _))| match keep {
            Keep::Newest(kept) => len - index > kept,
            Keep::From(id) => entry.id < id,
        });
        let places = unwanted.map(|(_, (_, place))| (place, 1));
        let all = places.reduce(|(all, count), (next, _)| (all.start..next.end, count + 1));
        let Some((range, count)) = all else { return removed };
        self.cut(block, range, count);
        removed + count
    }
}
