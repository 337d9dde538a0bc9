//! Finding keys other than by name: by deadline, by sampling, and by scanning.

use super::{DbId, Place, Store, deadline, footprint};
use crate::marks::Groups;
use crate::record::Head;
use crate::table::{Cursor, Records};
use crate::time::{NEVER, UnixMillis};

impl Store {
    /// No key or member has a deadline before this.
    #[inline]
    pub fn earliest_bound(&self) -> Option<UnixMillis> {
        deadline(self.in_use().map(|database| database.table.bound()).min().unwrap_or(NEVER))
    }

    /// Does one small step of the search for keys that are due at `now`, adding any to `found`. Returns whether there
    /// was a step to do.
    ///
    /// The index forgets those keys: remove each, or [`Store::reindex`] it.
    pub fn collect_due(&mut self, now: UnixMillis, found: &mut Vec<Place>) -> bool {
        let earliest = self.occupied.iter().map(|&db| (self.databases[db.index()].table.bound(), db)).min();
        let Some((_, db)) = earliest.filter(|&(bound, _)| bound < now.0 as u64) else {
            return false;
        };
        let table = &mut self.databases[db.index()].table;
        table.collect_due(now.0 as u64, &self.heap, |slot, handle, head| found.push(Place { db, slot, handle, head }));
        true
    }

    pub fn reindex(&mut self, place: &Place) {
        self.databases[place.db.index()].table.set_due(place.slot, place.head.due());
    }

    /// Sets `found` to some of the keys that are due first, by their own deadlines or a member's.
    pub fn collect_earliest(&mut self, found: &mut Vec<Place>) {
        found.clear();
        while found.is_empty()
            && let Some(bound) = self.earliest_bound()
        {
            self.collect_due(UnixMillis(bound.0.wrapping_add(1)), found);
        }
        found.iter().for_each(|place| self.reindex(place));
    }

    /// Visits at least `count` keys, or all if there are fewer, going on from `cursor`. With `volatile`, it visits only
    /// keys with a deadline, and skips quickly over the rest. `visit` is given each with its size.
    #[inline]
    pub fn sample(
        &mut self,
        db: DbId,
        cursor: &mut Cursor,
        volatile: bool,
        count: usize,
        mut visit: impl FnMut(Place, usize),
    ) {
        let database = &mut self.databases[db.index()];
        let mut missing = count.min(if volatile { database.tally.volatile } else { database.tally.keys });
        while missing > 0 {
            database.table.walk(
                cursor,
                volatile,
                &self.heap,
                #[inline(always)]
                |slot, handle| {
                    let bytes = self.heap.get(handle);
                    let head = Head::read(bytes);
                    if !volatile || head.deadline != NEVER {
                        missing = missing.saturating_sub(1);
                        visit(Place { db, slot, handle, head }, footprint(bytes, &head, &self.lists));
                    }
                },
            );
        }
    }

    /// Notes that a key is in some groups, for [`Store::sample_marked`].
    #[inline]
    pub fn mark(&mut self, place: &Place, groups: Groups) {
        self.databases[place.db.index()].table.mark(place.slot, groups);
    }

    pub fn is_marked(&self, place: &Place, groups: Groups) -> bool {
        self.databases[place.db.index()].table.marks_at(place.slot) & groups == groups
    }

    pub fn clear_marks(&mut self) {
        self.occupied.iter().for_each(|db| self.databases[db.index()].table.marks = Default::default());
    }

    /// Visits the keys of the next bucket that may have any of a group, and returns whether there was one. `visit` is
    /// given each with its name and size, and says whether it is in the group.
    #[inline]
    pub fn sample_marked(
        &mut self,
        db: DbId,
        cursor: &mut Cursor,
        group: Groups,
        mut visit: impl FnMut(Place, &[u8], usize) -> bool,
    ) -> bool {
        let Self { databases, heap, lists, .. } = self;
        databases[db.index()].table.walk_marked(cursor, group, heap, |slot, handle| {
            let (bytes, head) = (heap.get(handle), Head::read(heap.get(handle)));
            visit(Place { db, slot, handle, head }, &bytes[head.key_range()], footprint(bytes, &head, lists))
        })
    }

    /// Visits the keys of the next bucket that has any with a deadline, their own or a member's.
    pub fn sample_timed(&mut self, db: DbId, cursor: &mut Cursor, mut visit: impl FnMut(Place)) {
        let table = &mut self.databases[db.index()].table;
        if table.bound() != NEVER {
            table.walk(cursor, true, &self.heap, |slot, handle| {
                visit(Place { db, slot, handle, head: Head::read(self.heap.get(handle)) })
            });
        }
    }

    pub fn random_cursor(&self, db: DbId, rng: &mut fastrand::Rng) -> Cursor {
        self.databases[db.index()].table.random_cursor(rng)
    }

    /// Any key of a database, each as likely as another.
    pub fn random(&self, db: DbId, rng: &mut fastrand::Rng) -> Option<Place> {
        let database = Some(&self.databases[db.index()]).filter(|database| database.tally.keys > 0)?;
        let (slot, handle) = database.table.random(rng);
        Some(self.place(db, slot, handle))
    }

    /// Visits every key, in one go.
    pub fn for_each(&self, db: DbId, mut visit: impl FnMut(Place)) {
        let mut position = Some(0);
        while let Some(from) = position {
            position = self.scan(db, from, &mut visit);
        }
    }

    /// Visits a few keys from `position` on, and returns the position to go on from. A scan from 0 to the end meets
    /// exactly once each key that is there throughout.
    pub fn scan(&self, db: DbId, position: u32, mut visit: impl FnMut(Place)) -> Option<u32> {
        let records = Records { heap: &self.heap, hasher: &self.hasher };
        let table = &self.databases[db.index()].table;
        table.scan(position, records, |slot, handle, head| visit(Place { db, slot, handle, head }))
    }
}
