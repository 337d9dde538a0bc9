//! Prefetching for the commands of a group of connections, in the order that they will run.
//!
//! A key costs two cache misses, its bucket and then its record. A prefetch that misses the TLB holds the processor
//! up, though it can walk a few page tables at once. So a few of each are started together, ahead of their commands.
//! Longer bursts are slower: records then miss the cache in spite of their prefetches.
//!
//! With several workers, a shard's lock is a third miss, since another core may have had it last. It is fetched just one
//! command ahead, or that core would often take it back.

use ebb_store::{BucketHint, RecordHint};

use crate::keyspace::ShardHint;

/// How many commands ahead buckets and records are fetched.
const BUCKETS: usize = 32;
const RECORDS: usize = 8;
/// Records are fetched again when only this many are ahead.
const MARGIN: usize = 3;

#[derive(Default)]
pub struct Lookahead<'e> {
    hints: Vec<Option<BucketHint<'e>>>,
    /// Empty for a lone worker.
    shards: Vec<Option<ShardHint>>,
    /// How many have had their buckets fetched, and their records.
    fetched: usize,
    warmed: usize,
}

impl<'e> Lookahead<'e> {
    pub fn clear(&mut self) {
        self.hints.clear();
        self.shards.clear();
        (self.fetched, self.warmed) = (0, 0);
    }

    /// Adds commands, and returns the position of the first.
    #[inline]
    pub fn extend(&mut self, hints: impl Iterator<Item = Option<BucketHint<'e>>>) -> usize {
        let first = self.hints.len();
        self.hints.extend(hints);
        self.fetch_buckets(0);
        first
    }

    /// Adds the shards of the same commands, where there are several.
    #[inline]
    pub fn extend_shards(&mut self, shards: impl Iterator<Item = Option<ShardHint>>) {
        self.shards.extend(shards);
    }

    /// Whether the command at `position` is known to want another shard than the one before it.
    #[inline(always)]
    pub fn changes_shard(&self, position: usize) -> bool {
        let pair = self.shards.get(position.wrapping_sub(1)..position + 1);
        matches!(pair, Some([Some(last), Some(next)]) if last.lock != next.lock)
    }

    /// Call it as the command at `position` is about to run.
    #[inline(always)]
    pub fn reach(&mut self, position: usize) {
        if self.warmed <= position + MARGIN && self.warmed < self.hints.len() {
            self.fetch_buckets(position);
            self.fetch_records(position);
        }
        if let Some(Some(next)) = self.shards.get(position + 1) {
            next.fetch();
        }
    }

    fn fetch_buckets(&mut self, position: usize) {
        stretch(&self.hints, &mut self.fetched, position, BUCKETS).for_each(BucketHint::fetch);
    }

    fn fetch_records(&mut self, position: usize) {
        // All are found before any is fetched, so that no mispredicted branch comes between the prefetches.
        let mut records = [RecordHint::default(); RECORDS];
        let hints = stretch(&self.hints, &mut self.warmed, position, RECORDS);
        let count = records.iter_mut().zip(hints).map(|(record, hint)| *record = hint.record()).count();
        records[..count].iter().for_each(|record| record.fetch());
    }
}

/// Moves `done` to `ahead` past `position`, and gives the hints on the way that are still of use.
#[inline(always)]
fn stretch<T: Copy>(hints: &[Option<T>], done: &mut usize, position: usize, ahead: usize) -> impl Iterator<Item = T> {
    let (start, end) = (position.max(*done), (position + ahead).min(hints.len()));
    *done = end.max(*done);
    hints.get(start..end).unwrap_or_default().iter().flatten().copied()
}
