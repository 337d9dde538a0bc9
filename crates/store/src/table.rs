//! One database's keys in one shard: extendible hashing over [`Segment`]s, with the deadline index on top.
//!
//! **Growth** splits one segment, so nothing is ever rehashed all at once. Removal moves nothing; sparse segments are
//! merged later, by [`Table::shrink`].
//!
//! **Bounds may be stale.** A bucket's bound is never later than its earliest deadline, and a leaf of the tree is the
//! least bound of its segment. Extending or removing a deadline leaves the bound early, which costs one idle visit.

use crate::hash::{KeyHash, KeyHasher};
use crate::heap::Heap;
use crate::marks::{Groups, Marks};
use crate::min_tree::MinTree;
use crate::pool::{OutOfMemory, PagePool};
use crate::raw::directory::{Directory, DirectoryHints, MAX_SEGMENTS, Range, SegmentPage};
use crate::raw::pages::PAGE;
use crate::raw::prefetch;
use crate::raw::slots::Handle;
use crate::record::Head;
use crate::segment::{BUCKETS, Bucket, CAPACITY, SLOTS, Segment, SlotSet, home_bucket, next_bucket};
use crate::time::{Due, NEVER};

const SPLIT_AT: usize = CAPACITY * 7 / 8;
const MERGE_AT: usize = CAPACITY / 2;
const MAX_DEPTH: u32 = 26;

/// Where a handle sits in the table. It holds until the next insertion or merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    segment: u32,
    bucket: u8,
    index: u8,
}

impl Slot {
    #[inline(always)]
    fn new(segment: usize, bucket: usize, index: usize) -> Self {
        Self { segment: segment as u32, bucket: bucket as u8, index: index as u8 }
    }
}

/// A place in an endless walk round a table's buckets.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    segment: usize,
    bucket: usize,
}

/// What the table needs to know of the records behind its handles.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    pub heap: &'a Heap,
    pub hasher: &'a KeyHasher,
}

impl Records<'_> {
    #[inline]
    pub fn identify(&self, handle: Handle) -> (KeyHash, Head) {
        let bytes = self.heap.get(handle);
        let head = Head::read(bytes);
        (self.hasher.key(&bytes[head.key_range()]).hash, head)
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    len: u16,
    /// Whether it is listed in `sparse`.
    listed: bool,
}

pub struct Table {
    directory: Directory,
    loads: Vec<Load>,
    tree: MinTree,
    /// A position in each segment that may be worth merging.
    sparse: Vec<u32>,
    pub marks: Marks,
}

impl Table {
    pub fn new(pool: &PagePool) -> Self {
        let (loads, tree, sparse, marks) = Default::default();
        Self { directory: Directory::new(pool), loads, tree, sparse, marks }
    }

    pub fn hints(&self) -> &DirectoryHints {
        self.directory.hints()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.directory.len() * PAGE
    }

    /// Empties the table, and hands over its segments.
    pub fn take(&mut self) -> Vec<SegmentPage> {
        (self.loads, self.tree, self.sparse, self.marks) = Default::default();
        self.directory.take()
    }

    /// The first result of `check` on the handles that have this hash's tag.
    #[inline(always)]
    pub fn find<T>(&self, hash: KeyHash, mut check: impl FnMut(Slot, Handle) -> Option<T>) -> Option<T> {
        let (segment, id, home) = self.directory.locate(hash.position())?;
        let mut index = home;
        loop {
            let bucket = &segment.buckets[index];
            for slot in bucket.head.matching(hash.tag()) {
                if let Some(found) = check(Slot::new(id, index, slot), bucket.handles[slot]) {
                    return Some(found);
                }
            }
            index = next_bucket(index);
            if !bucket.head.overflowed() || index == home {
                return None;
            }
        }
    }

    /// The handle in a slot that may be out of date.
    #[inline]
    pub fn get(&self, slot: Slot) -> Option<Handle> {
        let id = Some(slot.segment as usize).filter(|&id| id < self.directory.len())?;
        let bucket = &self.directory.segment(id).buckets[usize::from(slot.bucket)];
        (bucket.head.0[usize::from(slot.index)] != 0).then(|| bucket.handles[usize::from(slot.index)])
    }

    #[inline]
    pub fn set_handle(&mut self, slot: Slot, handle: Handle) {
        let segment = self.directory.segment_mut(slot.segment as usize);
        segment.buckets[usize::from(slot.bucket)].handles[usize::from(slot.index)] = handle;
    }

    #[inline]
    pub fn set_due(&mut self, slot: Slot, due: Due) {
        let id = slot.segment as usize;
        if self.directory.segment_mut(id).set_due(slot.bucket.into(), slot.index.into(), due) {
            self.tree.lower(id, due);
        }
    }

    /// Adds the handle of a key that is not in the table.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, handle: Handle, due: Due, records: Records) -> Result<Slot, OutOfMemory> {
        let target = self.directory.locate(hash.position());
        if target.is_none_or(|(_, id, _)| usize::from(self.loads[id].len) >= SPLIT_AT) {
            self.grow(hash.position(), records)?;
        }
        Ok(self.place(hash, handle, due))
    }

    #[inline]
    fn place(&mut self, hash: KeyHash, handle: Handle, due: Due) -> Slot {
        let (_, id, home) = self.directory.locate(hash.position()).expect("the table has a segment");
        let (bucket, index) = self.directory.segment_mut(id).insert(home, hash.tag(), handle);
        self.loads[id].len += 1;
        let slot = Slot::new(id, bucket, index);
        if due != NEVER {
            self.set_due(slot, due);
        }
        slot
    }

    /// Makes room at `position`. Colliding keys cannot blow up the directory: their segment fills, and then refuses.
    #[cold]
    fn grow(&mut self, position: u32, records: Records) -> Result<(), OutOfMemory> {
        let new_page = || records.heap.pool().allocate(PAGE).map(SegmentPage::new);
        let Some((_, id, _)) = self.directory.locate(position) else {
            self.directory.push(new_page()?, Range { start: 0, depth: 0 });
            self.add_leaf();
            return Ok(());
        };
        let (depth, segments) = (self.directory.range(id).depth, self.directory.len());
        let lopsided = depth == self.directory.depth() && 1 << depth > 64 * segments;
        if depth == MAX_DEPTH || segments == MAX_SEGMENTS || lopsided {
            return if usize::from(self.loads[id].len) < CAPACITY { Ok(()) } else { Err(OutOfMemory) };
        }
        self.directory.split(id, new_page()?);
        self.add_leaf();
        [id, segments].into_iter().for_each(|half| self.marks.spread(id, half));
        let handles = self.drain(id);
        self.refill(&handles, records);
        let (_, id, _) = self.directory.locate(position).expect("the table has a segment");
        if usize::from(self.loads[id].len) >= SPLIT_AT { self.grow(position, records) } else { Ok(()) }
    }

    fn add_leaf(&mut self) {
        self.loads.push(Load::default());
        self.tree.resize(self.loads.len());
    }

    fn drain(&mut self, id: usize) -> Vec<Handle> {
        let segment = self.directory.segment_mut(id);
        let mut handles = Vec::with_capacity(CAPACITY);
        handles.extend(segment.handles());
        segment.clear();
        self.loads[id] = Load::default();
        self.tree.set(id, NEVER);
        handles
    }

    fn refill(&mut self, handles: &[Handle], records: Records) {
        records.heap.for_each_prefetched(handles, |handle| {
            let (hash, head) = records.identify(handle);
            self.place(hash, handle, head.due());
        });
    }

    /// `hash` is needed only for a key that is not in its home bucket.
    #[inline]
    pub fn remove(&mut self, slot: Slot, hash: impl FnOnce() -> KeyHash) {
        let id = slot.segment as usize;
        let range = self.directory.range(id);
        let home = || home_bucket(hash().position(), range.depth);
        self.directory.segment_mut(id).remove(slot.bucket.into(), slot.index.into(), home);
        let load = &mut self.loads[id];
        load.len -= 1;
        if usize::from(load.len) < MERGE_AT / 2 && !load.listed && range.depth > 0 {
            load.listed = true;
            self.sparse.push(range.start);
        }
    }

    #[inline]
    pub fn may_shrink(&self) -> bool {
        !self.sparse.is_empty()
    }

    /// Tries to merge one sparse segment with its buddy.
    pub fn shrink(&mut self, records: Records) {
        let Some(position) = self.sparse.pop() else { return };
        let id_at = |position| self.directory.locate(position).expect("the table has a segment").1;
        let id = id_at(position);
        let range = self.directory.range(id);
        let buddy = id_at(range.start ^ (1u64 << (32 - range.depth)) as u32);
        self.loads[id].listed = false;
        let len = usize::from(self.loads[id].len + self.loads[buddy].len);
        if id == buddy || self.directory.range(buddy).depth != range.depth || len > MERGE_AT {
            return;
        }
        let handles = [self.drain(id), self.drain(buddy)].concat();
        self.directory.merge(id, buddy);
        self.loads.swap_remove(buddy);
        let last = self.loads.len();
        [id, buddy].into_iter().for_each(|half| self.marks.spread(half, id));
        self.marks.remove(buddy, last);
        self.tree.set(buddy, self.tree.get(last));
        self.tree.set(last, NEVER);
        self.tree.resize(last);
        self.refill(&handles, records);
        self.sparse.push(position);
    }

    /// No key is due before this.
    #[inline]
    pub fn bound(&self) -> Due {
        self.tree.min()
    }

    /// Whether the index would find a slot by the time `due`.
    pub fn covers(&self, slot: Slot, due: Due) -> bool {
        let (id, bucket) = (slot.segment as usize, usize::from(slot.bucket));
        let segment = self.directory.segment(id);
        segment.buckets[bucket].head.timed().contains(slot.index.into()) == (due != NEVER)
            && segment.bounds[bucket] <= due
            && self.tree.get(id) == segment.bound()
    }

    /// In the segment with the earliest bound, finds the keys due before `end`. Their buckets get exact bounds
    /// that leave those keys out, so the caller must remove each or set its due time again.
    pub fn collect_due(&mut self, end: Due, heap: &Heap, mut found: impl FnMut(Slot, Handle, Head)) {
        let id = self.tree.argmin();
        let Segment { buckets, bounds } = self.directory.segment_mut(id);
        let due: u64 = bounds.iter().enumerate().map(|(index, &bound)| u64::from(bound < end) << index).sum();
        let due = || (0..BUCKETS).filter(move |index| due >> index & 1 == 1);
        due().for_each(|index| prefetch(std::ptr::from_ref(&buckets[index]).addr()));
        due().for_each(|index| prefetch_records(&buckets[index], buckets[index].head.timed(), heap));
        for index in due() {
            bounds[index] = NEVER;
            for slot in buckets[index].head.timed() {
                let handle = buckets[index].handles[slot];
                let head = Head::read(heap.get(handle));
                if head.due() < end {
                    found(Slot::new(id, index, slot), handle, head);
                } else {
                    bounds[index] = bounds[index].min(head.due());
                }
            }
        }
        self.tree.set(id, self.directory.segment(id).bound());
    }

    /// Visits the next bucket, or with `timed` the keys with deadlines in the next bucket that may have any.
    #[inline]
    pub fn walk(&mut self, cursor: &mut Cursor, timed: bool, heap: &Heap, mut visit: impl FnMut(Slot, Handle)) {
        if cursor.segment >= self.directory.len() {
            *cursor = Cursor::default();
        }
        if timed && !self.skip_untimed(cursor) {
            return;
        }
        let slots = |bucket: &Bucket| if timed { bucket.head.timed() } else { bucket.head.occupied() };
        let Cursor { segment: id, bucket: index } = *cursor;
        let buckets = &self.directory.segment(id).buckets;
        // The walk is regular, so the misses of later visits can be taken now.
        let ahead = |steps: usize| match index + steps {
            later @ ..BUCKETS => &buckets[later],
            later => &self.directory.segment((id + 1) % self.directory.len()).buckets[later - BUCKETS],
        };
        prefetch(std::ptr::from_ref(ahead(8)).addr());
        prefetch_records(ahead(3), slots(ahead(3)), heap);
        slots(&buckets[index]).for_each(|slot| visit(Slot::new(id, index, slot), buckets[index].handles[slot]));
        cursor.bucket = next_bucket(index);
        cursor.segment += usize::from(cursor.bucket == 0);
    }

    #[inline]
    pub fn mark(&mut self, slot: Slot, groups: Groups) {
        self.marks.set(slot.segment as usize, slot.bucket.into(), groups);
    }

    pub fn marks_at(&self, slot: Slot) -> Groups {
        self.marks.get(slot.segment as usize, slot.bucket.into())
    }

    /// Visits the next bucket that is marked for a group, if there is one. `visit` says whether a key is in the group.
    #[inline]
    pub fn walk_marked(
        &mut self,
        cursor: &mut Cursor,
        group: Groups,
        heap: &Heap,
        mut visit: impl FnMut(Slot, Handle) -> bool,
    ) -> bool {
        let Some((segment, bucket)) = self.marks.next(cursor.segment, cursor.bucket, group) else { return false };
        let mut has_any = false;
        *cursor = Cursor { segment, bucket };
        self.walk(cursor, false, heap, |slot, handle| has_any |= visit(slot, handle));
        if !has_any {
            self.marks.clear(segment, bucket, group);
        }
        true
    }

    /// Moves the cursor to a bucket with a deadline, clearing the stale bounds that it passes.
    fn skip_untimed(&mut self, cursor: &mut Cursor) -> bool {
        loop {
            let Segment { buckets, bounds } = self.directory.segment_mut(cursor.segment);
            for index in cursor.bucket..BUCKETS {
                if bounds[index] != NEVER && !buckets[index].head.timed().is_empty() {
                    cursor.bucket = index;
                    return true;
                } else if std::mem::replace(&mut bounds[index], NEVER) == self.tree.get(cursor.segment) {
                    self.tree.set(cursor.segment, bounds.iter().copied().min().unwrap_or(NEVER));
                }
            }
            match self.tree.next_finite(cursor.segment + 1).or_else(|| self.tree.next_finite(0)) {
                Some(segment) => *cursor = Cursor { segment, bucket: 0 },
                None => return false,
            }
        }
    }

    pub fn random_cursor(&self, rng: &mut fastrand::Rng) -> Cursor {
        Cursor { segment: rng.usize(..self.directory.len().max(1)), bucket: rng.usize(..BUCKETS) }
    }

    /// Any key, each as likely as another. The table must not be empty.
    pub fn random(&self, rng: &mut fastrand::Rng) -> (Slot, Handle) {
        loop {
            let cursor = self.random_cursor(rng);
            if self.loads[cursor.segment].len > 0 {
                let slot = Slot::new(cursor.segment, cursor.bucket, rng.usize(..SLOTS));
                if let Some(handle) = self.get(slot) {
                    return (slot, handle);
                }
            }
        }
    }

    /// Visits the keys from `position` to the end of its bucket's positions, and returns the next position.
    ///
    /// A key's position never changes, and successive calls cover adjoining ranges of positions. So a scan meets a key
    /// that stays in the table exactly once, whatever splits and merges come between.
    pub fn scan(&self, position: u32, records: Records, mut visit: impl FnMut(Slot, Handle, Head)) -> Option<u32> {
        let (segment, id, home) = self.directory.locate(position)?;
        let range = self.directory.range(id);
        let width = 1u64 << (32 - range.depth);
        let end = u64::from(range.start) + ((home as u64 + 1) * width).div_ceil(BUCKETS as u64);
        let next = &segment.buckets[next_bucket(home)];
        prefetch_records(next, next.head.occupied(), records.heap);
        for index in segment.chain(home) {
            let bucket = &segment.buckets[index];
            for slot in if index == home { bucket.head.occupied() } else { bucket.head.displaced() } {
                let (hash, head) = records.identify(bucket.handles[slot]);
                if (position.into()..end).contains(&hash.position().into()) {
                    visit(Slot::new(id, index, slot), bucket.handles[slot], head);
                }
            }
        }
        u32::try_from(end).ok()
    }
}

#[inline]
fn prefetch_records(bucket: &Bucket, slots: SlotSet, heap: &Heap) {
    slots.for_each(|slot| heap.hints().prefetch_head(bucket.handles[slot]));
}
