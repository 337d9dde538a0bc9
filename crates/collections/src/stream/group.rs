//! Consumer groups. A group and a consumer are each a node, with its name at the end.
//!
//! ```text
//! group      last delivered ID  entries read  pending entries  consumers  name
//! consumer   last seen  last active  IDs of its pending entries  name
//! ```
//!
//! An entry that is pending is in its group's tree, with the details, and in its consumer's, by ID alone.

use std::cmp::Ordering;
use std::iter::successors;
use std::ops::RangeInclusive;

use ebb_store::{Body, NodeId, OutOfMemory, UnixMillis};

use super::tree::{ANCHOR_LEN, Record, Tree};
use super::{GROUPS, History, Stream, StreamId, StreamMut};
use crate::bytes::{self, At, Fixed};

const DELIVERED: At<StreamId> = At::new(0);
const READ: At<i64> = At::new(DELIVERED.end());
const GROUP_NAME: usize = READ.end() + 2 * ANCHOR_LEN;

const SEEN: At<i64> = At::new(0);
const ACTIVE: At<i64> = At::new(SEEN.end());
const CONSUMER_NAME: usize = ACTIVE.end() + ANCHOR_LEN;

/// In place of a count or time that is not known.
const UNKNOWN: i64 = -1;
/// About what a pending entry costs in its two trees.
const PENDING_COST: usize = 64;

/// A node whose name starts at offset `NAME`. It is valid until it is removed from its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named<const NAME: usize>(NodeId);

pub type Group = Named<GROUP_NAME>;
pub type Consumer = Named<CONSUMER_NAME>;

impl<const NAME: usize> Fixed for Named<NAME> {
    const LEN: usize = NodeId::LEN;

    fn load(bytes: &[u8]) -> Self {
        Self(NodeId::load(bytes))
    }

    fn store(self, bytes: &mut [u8]) {
        self.0.store(bytes);
    }
}

impl<const NAME: usize> Record for Named<NAME> {
    type Key = [u8];

    fn compare(stored: &[u8], body: Body, key: &[u8]) -> Ordering {
        Self::load(stored).name(Stream(body)).cmp(key)
    }
}

impl<const NAME: usize> Named<NAME> {
    pub fn name<'a>(self, stream: Stream<'a>) -> &'a [u8] {
        &stream.0.get(self.0)[NAME..]
    }

    fn all(tree: Tree<Self>, stream: Stream) -> impl Iterator<Item = Self> {
        successors(tree.first(stream.0), move |it| tree.after(stream.0, it.name(stream)))
    }

    fn add(tree: Tree<Self>, stream: &mut StreamMut, name: &[u8]) -> Result<Self, OutOfMemory> {
        stream.0.reserve(name.len())?;
        let added = Self(bytes::add_node(&mut stream.0, &[&[0; NAME], name]));
        tree.put(&mut stream.0, name, added);
        Ok(added)
    }
}

/// An entry that was delivered and has not been acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub id: StreamId,
    pub consumer: Consumer,
    pub delivered_at: UnixMillis,
    pub deliveries: u64,
}

const OWNER: At<Consumer> = At::new(StreamId::LEN);
const TIME: At<i64> = At::new(OWNER.end());
const DELIVERIES: At<u64> = At::new(TIME.end());

impl Fixed for Pending {
    const LEN: usize = DELIVERIES.end();

    fn load(bytes: &[u8]) -> Self {
        Self {
            id: StreamId::load(bytes),
            consumer: OWNER.get(bytes),
            delivered_at: UnixMillis(TIME.get(bytes)),
            deliveries: DELIVERIES.get(bytes),
        }
    }

    fn store(self, bytes: &mut [u8]) {
        self.id.store(bytes);
        OWNER.set(bytes, self.consumer);
        TIME.set(bytes, self.delivered_at.0);
        DELIVERIES.set(bytes, self.deliveries);
    }
}

/// The records of a tree whose IDs lie in a range.
fn between<R: Record<Key = StreamId>>(
    (tree, body): (Tree<R>, Body),
    ids: RangeInclusive<StreamId>,
    id: fn(&R) -> StreamId,
) -> impl Iterator<Item = R> {
    let first = ids.start().previous().map_or_else(|| tree.first(body), |it| tree.after(body, &it));
    successors(first, move |record| tree.after(body, &id(record))).take_while(move |record| id(record) <= *ids.end())
}

impl Consumer {
    fn ids(self) -> Tree<StreamId> {
        Tree::new(self.0, ACTIVE.end())
    }

    pub fn pending_count(self, stream: Stream) -> usize {
        self.ids().len(stream.0)
    }

    /// When it last tried to read or claim.
    pub fn seen_at(self, stream: Stream) -> UnixMillis {
        UnixMillis(SEEN.get(stream.0.get(self.0)))
    }

    /// When it last got an entry.
    pub fn active_at(self, stream: Stream) -> Option<UnixMillis> {
        Some(UnixMillis(ACTIVE.get(stream.0.get(self.0)))).filter(|time| time.0 != UNKNOWN)
    }

    pub fn mark_seen(self, stream: &mut StreamMut, now: UnixMillis) {
        self.stamp(stream, SEEN, now);
    }

    pub fn mark_active(self, stream: &mut StreamMut, now: UnixMillis) {
        self.stamp(stream, ACTIVE, now);
    }

    fn stamp(self, stream: &mut StreamMut, time: At<i64>, now: UnixMillis) {
        if time.get(stream.0.get(self.0)) != now.0 {
            time.set(stream.0.get_mut(self.0), now.0);
        }
    }
}

impl Group {
    fn pending_tree(self) -> Tree<Pending> {
        Tree::new(self.0, READ.end())
    }

    fn consumer_tree(self) -> Tree<Consumer> {
        Tree::new(self.0, READ.end() + ANCHOR_LEN)
    }

    pub fn last_delivered(self, stream: Stream) -> StreamId {
        DELIVERED.get(stream.0.get(self.0))
    }

    /// How many of the entries ever added lie behind the group, if that is known.
    pub fn entries_read(self, stream: Stream) -> Option<i64> {
        Some(READ.get(stream.0.get(self.0))).filter(|&read| read != UNKNOWN)
    }

    pub fn set_position(self, stream: &mut StreamMut, delivered: StreamId, read: Option<i64>) {
        let group = stream.0.get_mut(self.0);
        DELIVERED.set(group, delivered);
        READ.set(group, read.unwrap_or(UNKNOWN));
    }

    /// Moves the group on over its next entries, which have these IDs.
    pub fn advance(self, stream: &mut StreamMut, ids: &[StreamId]) {
        let (view, first_id) = (stream.view(), stream.view().first_id());
        let (mut last, mut read) = (self.last_delivered(view), self.entries_read(view));
        for &id in ids {
            read = match read {
                Some(read) if last >= first_id && !view.may_have_gap_from(last) => Some(read.wrapping_add(1)),
                _ => view.added_up_to(id),
            };
            last = id;
        }
        self.set_position(stream, last, read);
    }

    /// How many entries have yet to be delivered, if that can be told without counting them.
    pub fn lag(self, stream: Stream) -> Option<i64> {
        let (History { added, max_deleted, .. }, last) = (stream.history(), self.last_delivered(stream));
        if added == 0 || stream.is_empty() {
            return Some(0);
        } else if last.max(max_deleted) < stream.first_id() {
            return Some(stream.len() as i64);
        }
        let read = self.entries_read(stream).filter(|_| !stream.may_have_gap_from(last));
        read.or_else(|| stream.added_up_to(last)).map(|read| (added as i64).wrapping_sub(read))
    }

    pub fn consumer(self, stream: Stream, name: &[u8]) -> Option<Consumer> {
        self.consumer_tree().get(stream.0, name)
    }

    pub fn consumer_count(self, stream: Stream) -> usize {
        self.consumer_tree().len(stream.0)
    }

    /// In order of name.
    pub fn consumers(self, stream: Stream) -> impl Iterator<Item = Consumer> {
        Named::all(self.consumer_tree(), stream)
    }

    /// The name must be new.
    pub fn add_consumer(self, stream: &mut StreamMut, name: &[u8], now: UnixMillis) -> Result<Consumer, OutOfMemory> {
        let consumer = Named::add(self.consumer_tree(), stream, name)?;
        consumer.mark_seen(stream, now);
        consumer.mark_active(stream, UnixMillis(UNKNOWN));
        Ok(consumer)
    }

    /// Removes a consumer and its pending entries. Returns how many it had.
    pub fn remove_consumer(self, stream: &mut StreamMut, name: &[u8]) -> Option<usize> {
        let body = &mut stream.0;
        let consumer = self.consumer_tree().remove(body, name)?;
        let (count, mut next) = (consumer.ids().len(body.view()), consumer.ids().first(body.view()));
        while let Some(id) = next {
            self.pending_tree().remove(body, &id);
            next = consumer.ids().after(body.view(), &id);
        }
        consumer.ids().free(body);
        body.remove_node(consumer.0);
        Some(count)
    }

    pub fn pending_count(self, stream: Stream) -> usize {
        self.pending_tree().len(stream.0)
    }

    /// The lowest and highest pending IDs.
    pub fn pending_span(self, stream: Stream) -> Option<(StreamId, StreamId)> {
        Some((self.pending_tree().first(stream.0)?.id, self.pending_tree().last(stream.0)?.id))
    }

    pub fn find_pending(self, stream: Stream, id: StreamId) -> Option<Pending> {
        self.pending_tree().get(stream.0, &id)
    }

    /// The pending entries in a range: those of one consumer, or of all.
    pub fn pending(
        self,
        stream: Stream,
        consumer: Option<Consumer>,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = Pending> {
        match consumer {
            None => either::Left(between((self.pending_tree(), stream.0), ids, |it| it.id)),
            Some(consumer) => either::Right(
                between((consumer.ids(), stream.0), ids, |&id| id).filter_map(move |id| self.find_pending(stream, id)),
            ),
        }
    }

    /// Makes an entry pending, or changes its details and takes it from its last consumer.
    ///
    /// Call [`StreamMut::reserve_pending`] first.
    pub fn set_pending(self, stream: &mut StreamMut, pending: Pending) {
        let (body, id) = (&mut stream.0, pending.id);
        let owner = self.pending_tree().put(body, &id, pending).map(|old| old.consumer);
        if owner != Some(pending.consumer) {
            if let Some(owner) = owner {
                owner.ids().remove(body, &id);
            }
            pending.consumer.ids().put(body, &id, id);
        }
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(self, stream: &mut StreamMut, id: StreamId) -> bool {
        let pending = self.pending_tree().remove(&mut stream.0, &id);
        pending.and_then(|pending| pending.consumer.ids().remove(&mut stream.0, &id)).is_some()
    }
}

impl Stream<'_> {
    pub fn group(self, name: &[u8]) -> Option<Group> {
        GROUPS.get(self.0, name)
    }

    pub fn group_count(self) -> usize {
        GROUPS.len(self.0)
    }

    /// In order of name.
    pub fn groups(self) -> impl Iterator<Item = Group> {
        Named::all(GROUPS, self)
    }

    /// Whether an entry may have been deleted at or after an ID.
    fn may_have_gap_from(self, id: StreamId) -> bool {
        let max_deleted = self.history().max_deleted;
        !self.is_empty() && max_deleted != StreamId::ZERO && id <= max_deleted
    }

    /// How many entries were ever added up to an ID. It is known only at the ends of the stream.
    pub fn added_up_to(self, id: StreamId) -> Option<i64> {
        let History { added, last_id, max_deleted } = self.history();
        let (added, first_id) = (added as i64, self.first_id());
        if self.is_empty() && id <= last_id {
            Some(added)
        } else if id != StreamId::ZERO && id < max_deleted {
            None
        } else if id == last_id {
            Some(added)
        } else {
            let trimmed = added.wrapping_sub(self.len() as i64);
            (id <= first_id && max_deleted < first_id).then(|| trimmed.wrapping_add((id == first_id).into()))
        }
    }
}

impl StreamMut<'_> {
    /// The name must be new. The group starts before the first entry.
    pub fn add_group(&mut self, name: &[u8]) -> Result<Group, OutOfMemory> {
        let group = Named::add(GROUPS, self, name)?;
        group.set_position(self, StreamId::ZERO, None);
        Ok(group)
    }

    /// Returns whether the group was there.
    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        let Some(group) = GROUPS.remove(&mut self.0, name) else { return false };
        for consumer in group.consumers(self.view()).collect::<Vec<_>>() {
            consumer.ids().free(&mut self.0);
            self.0.remove_node(consumer.0);
        }
        group.consumer_tree().free(&mut self.0);
        group.pending_tree().free(&mut self.0);
        self.0.remove_node(group.0);
        true
    }

    /// Checks that `count` more entries can be made pending.
    pub fn reserve_pending(&self, count: usize) -> Result<(), OutOfMemory> {
        self.0.reserve(count * PENDING_COST)
    }
}

impl Record for Pending {
    type Key = StreamId;

    fn compare(stored: &[u8], body: Body, key: &StreamId) -> Ordering {
        StreamId::compare(stored, body, key)
    }
}
