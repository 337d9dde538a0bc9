//! One shard's databases over one heap: finding, adding, changing and removing keys.

mod parcel;
mod search;
mod tidy;

use std::ops::Range;
use std::sync::Arc;

pub use parcel::Parcel;

use crate::body::{Body, BodyMut};
use crate::hash::{Key, KeyHasher};
use crate::heap::{Heap, Part};
use crate::hints::Hints;
use crate::nodes::Nodes;
use crate::pool::{OutOfMemory, PagePool};
use crate::raw::copy_to_slot;
use crate::raw::directory::SegmentPage;
use crate::raw::loan::Loan;
use crate::raw::slots::Handle;
use crate::record::{FIXED, Head, Kind, Stamp};
use crate::table::{Records, Slot, Table};
use crate::time::{Due, NEVER, UnixMillis, due};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DbId(pub u32);

impl DbId {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// What it is called once `a` and `b` have changed places.
    pub fn swapped(self, a: Self, b: Self) -> Self {
        match self {
            _ if self == a => b,
            _ if self == b => a,
            _ => self,
        }
    }
}

/// A key that was found, with its header.
///
/// It holds while other keys are read, changed or removed. After an insertion or tidying, [`Store::refresh`] it.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub db: DbId,
    slot: Slot,
    handle: Handle,
    pub(crate) head: Head,
}

impl Place {
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        self.head.kind
    }

    #[inline(always)]
    pub fn stamp(&self) -> Stamp {
        self.head.stamp()
    }

    /// Whether the key has been marked as one to keep. The mark outlasts any change of value.
    #[inline(always)]
    pub fn is_blessed(&self) -> bool {
        self.head.is_blessed()
    }

    #[inline(always)]
    pub fn deadline(&self) -> Option<UnixMillis> {
        deadline(self.head.deadline)
    }

    #[inline(always)]
    pub fn member_deadline(&self) -> Option<UnixMillis> {
        deadline(self.head.member_deadline)
    }

    /// Whether the key's deadline, or a member's, has passed.
    #[inline(always)]
    pub fn is_due(&self, now: UnixMillis) -> bool {
        self.head.due() < now.0 as u64
    }

    #[inline(always)]
    pub fn is_expired(&self, now: UnixMillis) -> bool {
        self.head.deadline < now.0 as u64
    }

    /// Whether both name the same record.
    pub fn is(&self, other: &Place) -> bool {
        self.handle == other.handle
    }
}

#[inline(always)]
fn deadline(due: Due) -> Option<UnixMillis> {
    i64::try_from(due).ok().map(UnixMillis)
}

/// Totals for one database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub keys: usize,
    /// Keys with a deadline.
    pub volatile: usize,
    /// The slots of records and nodes.
    pub bytes: usize,
    pub volatile_bytes: usize,
    pub deadline_sum: i128,
    pub with_member_deadline: usize,
}

impl Tally {
    /// Adds (`sign` 1) or takes away (-1) a key that has `bytes`.
    #[inline(always)]
    fn count(&mut self, head: &Head, bytes: usize, sign: isize) {
        self.keys = self.keys.wrapping_add_signed(sign);
        self.grow(head, bytes as isize * sign);
        if head.member_deadline != NEVER {
            self.with_member_deadline = self.with_member_deadline.wrapping_add_signed(sign);
        }
        if head.deadline != NEVER {
            self.volatile = self.volatile.wrapping_add_signed(sign);
            self.deadline_sum += i128::from(head.deadline as i64 * sign as i64);
        }
    }

    #[inline(always)]
    fn grow(&mut self, head: &Head, bytes: isize) {
        self.bytes = self.bytes.wrapping_add_signed(bytes);
        if head.deadline != NEVER {
            self.volatile_bytes = self.volatile_bytes.wrapping_add_signed(bytes);
        }
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            keys: a.keys + b.keys,
            volatile: a.volatile + b.volatile,
            bytes: a.bytes + b.bytes,
            volatile_bytes: a.volatile_bytes + b.volatile_bytes,
            deadline_sum: a.deadline_sum + b.deadline_sum,
            with_member_deadline: a.with_member_deadline + b.with_member_deadline,
        })
    }
}

/// The tally, which every write changes, has a cache line to itself.
#[repr(C, align(64))]
struct Database {
    tally: Tally,
    table: Table,
}

/// It starts with the heap's counts, which writes change, so that they share a cache line with its owner's lock.
#[repr(C)]
pub struct Store {
    pub(crate) heap: Heap,
    pub(crate) hasher: KeyHasher,
    pub(crate) lists: Vec<Nodes>,
    unused_lists: Vec<u32>,
    databases: Box<[Database]>,
    /// The databases that have keys, so that empty ones cost no time.
    occupied: Vec<DbId>,
    /// Segments of flushed databases, whose records are yet to be freed.
    flushed: Vec<SegmentPage>,
    hints: Arc<Hints>,
    /// That of the records which no snapshot awaits.
    parity: bool,
}

impl Store {
    pub fn new(pool: &PagePool, hasher: KeyHasher, databases: usize) -> Self {
        let heap = Heap::new(pool.clone());
        let databases: Box<[_]> =
            (0..databases).map(|_| Database { table: Table::new(pool), tally: Tally::default() }).collect();
        let directories = databases.iter().map(|database| database.table.hints().clone()).collect();
        let tallies = databases.iter().map(|database| std::ptr::from_ref(&database.tally).addr()).collect();
        let hints = Arc::new(Hints::new(heap.hints().clone(), directories, tallies));
        Self {
            heap,
            hasher,
            lists: Vec::new(),
            unused_lists: Vec::new(),
            databases,
            occupied: Vec::new(),
            flushed: Vec::new(),
            hints,
            parity: false,
        }
    }

    pub fn hints(&self) -> Arc<Hints> {
        self.hints.clone()
    }

    #[inline]
    pub fn tally(&self, db: DbId) -> &Tally {
        &self.databases[db.index()].tally
    }

    /// The databases that have keys, in no order.
    #[inline]
    pub fn occupied(&self) -> &[DbId] {
        &self.occupied
    }

    #[inline]
    fn in_use(&self) -> impl Iterator<Item = &Database> {
        self.occupied.iter().map(|db| &self.databases[db.index()])
    }

    /// The bytes of live keys and their tables.
    #[inline]
    pub fn used(&self) -> usize {
        self.in_use().map(|database| database.tally.bytes + database.table.bytes()).sum()
    }

    pub fn table_bytes(&self, db: DbId) -> usize {
        self.databases[db.index()].table.bytes()
    }

    #[inline(always)]
    pub fn find(&self, db: DbId, key: Key) -> Option<Place> {
        self.databases[db.index()].table.find(
            key.hash,
            #[inline(always)]
            |slot, handle| {
                let bytes = self.heap.get(handle);
                let head = Head::read(bytes);
                same(&bytes[head.key_range()], key.name).then_some(Place { db, slot, handle, head })
            },
        )
    }

    /// The record as it is now, if it is still in the same slot of the table.
    #[inline]
    pub fn refresh(&self, place: &Place) -> Option<Place> {
        let handle = self.databases[place.db.index()].table.get(place.slot).filter(|&handle| handle == place.handle)?;
        Some(self.place(place.db, place.slot, handle))
    }

    #[inline(always)]
    fn place(&self, db: DbId, slot: Slot, handle: Handle) -> Place {
        Place { db, slot, handle, head: Head::read(self.heap.get(handle)) }
    }

    #[inline(always)]
    pub fn key(&self, place: &Place) -> &[u8] {
        &self.heap.get(place.handle)[place.head.key_range()]
    }

    /// A string's bytes, or a collection's root.
    #[inline(always)]
    pub fn value(&self, place: &Place) -> &[u8] {
        &self.heap.get(place.handle)[place.head.value_range()]
    }

    /// The same as it is now, to be read later and without the store, if it is long enough for that to pay.
    #[inline(always)]
    pub fn lend_value(&mut self, place: &Place) -> Option<Loan> {
        self.heap.lend(place.handle, place.head.value_range())
    }

    #[inline(always)]
    pub fn value_mut(&mut self, place: &Place) -> &mut [u8] {
        &mut self.heap.get_mut(place.handle)[place.head.value_range()]
    }

    #[inline(always)]
    pub fn body(&self, place: &Place) -> Body<'_> {
        Body::new(self, place)
    }

    /// `changed` is set by the first change.
    #[inline]
    pub fn body_mut<'a>(&'a mut self, place: &'a mut Place, changed: &'a mut bool) -> BodyMut<'a> {
        BodyMut::new(self, place, changed)
    }

    /// The bytes of a key's record and nodes.
    #[inline(always)]
    pub fn footprint(&self, place: &Place) -> usize {
        footprint(self.heap.get(place.handle), &place.head, &self.lists)
    }

    #[inline(always)]
    pub fn set_stamp(&mut self, place: &mut Place, stamp: Stamp) {
        place.head.set_stamp(stamp);
        place.head.write_stamp(self.heap.front_mut(place.handle, FIXED));
    }

    pub fn set_blessed(&mut self, place: &mut Place, is_blessed: bool) {
        place.head.set_blessed(is_blessed);
        place.head.write_stamp(self.heap.front_mut(place.handle, FIXED));
    }

    /// Makes every key there is unsaved. Each must have been saved since the last call.
    pub fn start_snapshot(&mut self) {
        self.parity ^= true;
    }

    #[inline(always)]
    pub fn is_unsaved(&self, place: &Place) -> bool {
        place.head.parity != self.parity
    }

    /// Starts fetching a record that is about to be read or overwritten whole.
    #[inline]
    pub fn prefetch_value(&self, place: &Place) {
        self.heap.hints().prefetch(place.handle, place.head.record_len().div_ceil(64).min(16));
    }

    /// For a key that is unsaved.
    #[inline]
    pub fn mark_saved(&mut self, place: &mut Place) {
        place.head.flip_parity(self.heap.front_mut(place.handle, FIXED));
    }

    /// Adds a key that is not there.
    #[inline]
    pub fn insert(
        &mut self,
        db: DbId,
        key: Key,
        kind: Kind,
        value: &[u8],
        deadline: Option<UnixMillis>,
        stamp: Stamp,
    ) -> Result<Place, OutOfMemory> {
        self.insert_record(db, key, Head::new(kind, stamp, deadline, key.name.len(), value.len()), value)
    }

    #[inline]
    fn insert_record(&mut self, db: DbId, key: Key, head: Head, value: &[u8]) -> Result<Place, OutOfMemory> {
        let head = Head { parity: self.parity, ..head }.measured();
        let handle = self.heap.allocate(head.record_len())?;
        let bytes = self.heap.get_mut(handle);
        head.write(bytes);
        bytes[head.key_range()].copy_from_slice(key.name);
        copy_to_slot(&mut bytes[head.value_range()], value);
        let size = bytes.len();
        let Database { table, tally } = &mut self.databases[db.index()];
        let records = Records { heap: &self.heap, hasher: &self.hasher };
        let slot = table.insert(key.hash, handle, head.due(), records).inspect_err(|_| self.heap.free(handle))?;
        if tally.keys == 0 {
            self.occupied.push(db);
        }
        tally.count(&head, size, 1);
        Ok(Place { db, slot, handle, head })
    }

    /// Gives a key a new value, of any kind, and a new deadline. On failure nothing has changed.
    #[inline]
    pub fn replace(
        &mut self,
        place: &mut Place,
        kind: Kind,
        value: &[u8],
        deadline: Option<UnixMillis>,
    ) -> Result<(), OutOfMemory> {
        self.renew(place, kind, 0..value.len(), deadline)?;
        copy_to_slot(self.value_mut(place), value);
        Ok(())
    }

    /// As [`Store::replace`] with no deadline, for the key's own string cut or padded to `len`, or else zeros.
    pub fn resize_string(&mut self, place: &mut Place, len: usize) -> Result<(), OutOfMemory> {
        let kept = if place.kind() == Kind::String { len.min(place.head.value_len as usize) } else { 0 };
        self.renew(place, Kind::String, kept..len, None)?;
        self.value_mut(place)[kept..].fill(0);
        Ok(())
    }

    /// The new value ends with `blank`, which the caller must fill. What comes before that is kept.
    #[inline(always)]
    fn renew(
        &mut self,
        place: &mut Place,
        kind: Kind,
        blank: Range<usize>,
        deadline: Option<UnixMillis>,
    ) -> Result<(), OutOfMemory> {
        let old = place.head;
        let head = Head { stamp: old.stamp, ..Head::new(kind, Stamp(0), deadline, old.key_len as usize, blank.end) };
        self.rewrite(place, head, blank.start..old.value_len as usize)?;
        if let Some(list) = old.nodes {
            self.free_list(list);
        }
        Ok(())
    }

    /// Replaces `range` of the value with `len` bytes that the caller must fill.
    #[inline]
    pub fn splice_value(&mut self, place: &mut Place, range: Range<usize>, len: usize) -> Result<(), OutOfMemory> {
        assert!(
            range.start <= range.end && range.end <= place.head.value_len as usize,
            "the range lies outside the value"
        );
        let value_len = u32::try_from(place.head.value_len as usize - range.len() + len).map_err(|_| OutOfMemory)?;
        self.rewrite(place, Head { value_len, ..place.head }, range)
    }

    #[inline]
    pub fn set_deadline(&mut self, place: &mut Place, deadline: Option<UnixMillis>) -> Result<(), OutOfMemory> {
        self.set_head(place, Head { deadline: due(deadline), ..place.head })
    }

    #[inline]
    pub(crate) fn set_head(&mut self, place: &mut Place, head: Head) -> Result<(), OutOfMemory> {
        self.rewrite(place, head, 0..0)
    }

    /// The one way that a record changes shape. It takes a new header, and keeps its value but for `cut`.
    #[inline]
    fn rewrite(&mut self, place: &mut Place, head: Head, cut: Range<usize>) -> Result<(), OutOfMemory> {
        let (old, old_size) = (place.head, self.footprint(place));
        let new = Head { parity: old.parity, ..head }.measured();
        if (old.len, old.value_len) != (new.len, new.value_len) {
            let (value, tail) = (old.value_range(), old.value_len as usize - cut.end);
            let parts = [
                Part { from: old.len.into()..value.start + cut.start, to: new.len.into() },
                Part { from: value.end - tail..value.end, to: new.record_len() - tail },
            ];
            let handle = self.heap.reshape(place.handle, new.record_len(), &parts)?;
            if std::mem::replace(&mut place.handle, handle) != handle {
                self.databases[place.db.index()].table.set_handle(place.slot, handle);
            }
        }
        place.head = new;
        new.write(self.heap.front_mut(place.handle, new.len.into()));
        let new_size = self.footprint(place);
        let Database { table, tally } = &mut self.databases[place.db.index()];
        if new.due() < old.due() || (new.due() == NEVER && old.due() != NEVER) {
            table.set_due(place.slot, new.due());
        }
        tally.count(&old, old_size, -1);
        tally.count(&new, new_size, 1);
        Ok(())
    }

    #[inline]
    pub fn remove(&mut self, place: &Place) {
        self.unlink(place);
        self.free_record(place.handle, &place.head);
    }

    #[inline]
    fn unlink(&mut self, place: &Place) {
        let size = self.footprint(place);
        let Database { table, tally } = &mut self.databases[place.db.index()];
        table.remove(place.slot, || self.hasher.key(&self.heap.get(place.handle)[place.head.key_range()]).hash);
        tally.count(&place.head, size, -1);
        if tally.keys == 0 {
            table.take();
            self.occupied.retain(|&db| db != place.db);
        }
    }

    #[inline]
    fn free_record(&mut self, handle: Handle, head: &Head) {
        self.heap.free(handle);
        if let Some(list) = head.nodes {
            self.free_list(list);
        }
    }

    pub(crate) fn new_list(&mut self) -> u32 {
        self.unused_lists.pop().unwrap_or_else(|| {
            self.lists.push(Nodes::default());
            self.lists.len() as u32 - 1
        })
    }

    fn take_list(&mut self, list: u32) -> Nodes {
        self.unused_lists.push(list);
        std::mem::take(&mut self.lists[list as usize])
    }

    fn free_list(&mut self, list: u32) {
        self.take_list(list).free(&mut self.heap);
    }

    /// Frees a key's nodes. Its header must then stop naming their list.
    pub(crate) fn drop_nodes(&mut self, place: &Place) {
        if let Some(list) = place.head.nodes {
            self.change_nodes(place, |nodes, heap, _| std::mem::take(nodes).free(heap));
            self.unused_lists.push(list);
        }
    }

    /// The one way that a key's nodes change size.
    #[inline]
    pub(crate) fn change_nodes<T>(&mut self, place: &Place, change: impl FnOnce(&mut Nodes, &mut Heap, u32) -> T) -> T {
        let list = place.head.nodes.expect("the value has nodes");
        let nodes = &mut self.lists[list as usize];
        let before = nodes.bytes();
        let result = change(nodes, &mut self.heap, list);
        self.databases[place.db.index()].tally.grow(&place.head, nodes.bytes() as isize - before as isize);
        result
    }

    /// Empties a database at once. Its memory is freed by [`Store::tidy`], unless no other database has keys.
    pub fn flush(&mut self, db: DbId) {
        let Database { table, tally } = &mut self.databases[db.index()];
        self.flushed.extend(table.take());
        *tally = Tally::default();
        self.occupied.retain(|&other| other != db);
        if self.occupied.is_empty() {
            (self.flushed, self.lists, self.unused_lists) = Default::default();
            self.heap.clear();
        }
    }

    pub fn swap(&mut self, a: DbId, b: DbId) {
        self.databases.swap(a.index(), b.index());
        self.hints.swap(a, b);
        self.occupied.iter_mut().for_each(|db| *db = db.swapped(a, b));
    }
}

#[inline(always)]
fn footprint(slot: &[u8], head: &Head, lists: &[Nodes]) -> usize {
    slot.len() + head.nodes.map_or(0, |list| lists[list as usize].bytes())
}

/// Equality for short byte strings without a call: most keys are two overlapping words or blocks.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    a.len() == b.len()
        && match a.len() {
            8..16 => ends::<8>(a, b),
            16..=32 => ends::<16>(a, b),
            _ => a == b,
        }
}
