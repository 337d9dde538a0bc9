//! Getting memory back without removing a key, in steps of tens of microseconds.

use super::Store;
use crate::nodes;
use crate::record::Head;
use crate::table::Records;

impl Store {
    /// Bytes of the shard's heap that hold nothing.
    pub fn slack(&self) -> usize {
        self.heap.slack()
    }

    /// Whether [`Store::tidy`] has something to do.
    #[inline]
    pub fn is_untidy(&self) -> bool {
        !self.flushed.is_empty() || self.in_use().any(|database| database.table.may_shrink())
    }

    /// Frees some of a flushed database, or tries to merge two sparse segments. Returns whether there was work.
    pub fn tidy(&mut self) -> bool {
        if let Some(segment) = self.flushed.pop() {
            segment.handles().for_each(|handle| self.heap.hints().prefetch_head(handle));
            segment.handles().for_each(|handle| self.free_record(handle, &Head::read(self.heap.get(handle))));
            return true;
        }
        self.shrink()
    }

    /// Tries to merge two sparse segments. Returns whether there was work.
    #[inline]
    pub fn shrink(&mut self) -> bool {
        let sparse = self.occupied.iter().find(|db| self.databases[db.index()].table.may_shrink());
        let records = Records { heap: &self.heap, hasher: &self.hasher };
        sparse.map(|db| self.databases[db.index()].table.shrink(records)).is_some()
    }

    /// Whether [`Store::compact`] may free a span.
    #[inline]
    pub fn is_compactable(&self) -> bool {
        self.heap.is_ripe()
    }

    /// Empties one sparse span of the heap. Returns whether there was work.
    ///
    /// A record holds its key, which leads to the one handle to patch. A flushed record has none, so those go first.
    pub fn compact(&mut self) -> bool {
        if !self.flushed.is_empty() {
            return self.tidy();
        }
        let slack = self.slack();
        let Some(handles) = self.heap.vacate() else { return self.slack() < slack };
        let mut hashes = Vec::with_capacity(32);
        for batch in handles.chunks(32) {
            batch.iter().for_each(|&handle| self.heap.hints().prefetch(handle, 2));
            for &handle in batch {
                if let Some((list, index)) = nodes::owner(self.heap.get(handle)) {
                    self.lists[list].patch(index, self.heap.relocate(handle));
                } else {
                    let (hash, _) = Records { heap: &self.heap, hasher: &self.hasher }.identify(handle);
                    self.occupied
                        .iter()
                        .take(4)
                        .filter_map(|&db| self.hints.bucket(db, hash))
                        .for_each(|hint| hint.fetch());
                    hashes.push((hash, handle));
                }
            }
            for (hash, handle) in hashes.drain(..) {
                let holder = self.occupied.iter().find_map(|db| {
                    let table = &self.databases[db.index()].table;
                    table.find(hash, |slot, found| (found == handle).then_some((db, slot)))
                });
                let (db, slot) = holder.expect("every record is in a table");
                self.databases[db.index()].table.set_handle(slot, self.heap.relocate(handle));
            }
        }
        true
    }

    /// Recounts every key, and panics unless the tallies, the heap and the deadline index agree. For tests.
    pub fn audit(&mut self) {
        while self.tidy() {}
        let mut shared_bytes = 0;
        for (index, database) in self.databases.iter().enumerate() {
            let (db, mut tally) = (super::DbId(index as u32), super::Tally::default());
            self.for_each(db, |place| {
                let size = self.footprint(&place);
                tally.count(&place.head, size, 1);
                shared_bytes += size - place.head.nodes.map_or(0, |list| self.lists[list as usize].own_bytes());
                assert!(database.table.covers(place.slot, place.head.due()), "the index misses a deadline");
            });
            assert_eq!(tally, database.tally);
            assert_eq!(tally.keys > 0, self.occupied.contains(&db));
        }
        assert_eq!(shared_bytes, self.heap.used());
    }
}
