//! Prefetching for a shard whose lock is not held.
//!
//! Everything read here may be stale or torn. It only ever picks addresses to prefetch, so the worst outcome is a
//! cache miss later.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::hash::KeyHash;
use crate::raw::directory::{DirectoryHints, StaleBucket};
use crate::raw::slots::SlotHints;
use crate::raw::{prefetch, prefetch_to_write};
use crate::segment::{BucketHead, next_bucket};
use crate::store::DbId;

pub struct Hints {
    slots: SlotHints,
    directories: Box<[DirectoryHints]>,
    /// Which directory each database has, since SWAPDB exchanges them.
    order: Box<[AtomicU32]>,
    tallies: Box<[usize]>,
}

/// Where a key probably is.
#[derive(Clone, Copy)]
pub struct BucketHint<'a> {
    bucket: StaleBucket<'a>,
    slots: &'a SlotHints,
    tag: u8,
}

impl Hints {
    pub(crate) fn new(slots: SlotHints, directories: Box<[DirectoryHints]>, tallies: Box<[usize]>) -> Self {
        Self { slots, order: (0..directories.len() as u32).map(AtomicU32::new).collect(), directories, tallies }
    }

    pub(crate) fn swap(&self, a: DbId, b: DbId) {
        let (a, b) = (&self.order[a.index()], &self.order[b.index()]);
        b.store(a.swap(b.load(Relaxed), Relaxed), Relaxed);
    }

    /// The address of the counts that any write to a database changes.
    #[inline(always)]
    pub fn tally_address(&self, db: DbId) -> usize {
        self.tallies[db.index()]
    }

    /// A key's home bucket.
    #[inline(always)]
    pub fn bucket(&self, db: DbId, hash: KeyHash) -> Option<BucketHint<'_>> {
        let bucket = self.directories[self.order[db.index()].load(Relaxed) as usize].home(hash.position())?;
        Some(BucketHint { bucket, slots: &self.slots, tag: hash.tag() })
    }
}

impl BucketHint<'_> {
    /// The first step: fetches the bucket, and the next, to which its keys overflow.
    #[inline(always)]
    pub fn fetch(self) {
        prefetch(self.bucket.address());
        prefetch(self.bucket.address() + 64);
    }

    /// The second step, once the bucket has had time to arrive: finds the record, or what an insertion needs.
    #[inline(always)]
    pub fn record(mut self) -> RecordHint {
        let (home, mut head) = (self.bucket, BucketHead(self.bucket.head()));
        // A stale bucket may seem to overflow for ever, and few real chains are longer.
        for _ in 0..4 {
            let mut matches = head.matching(self.tag);
            if let Some(slot) = matches.next() {
                // Now and then another key has the same tag.
                matches.for_each(|other| self.slots.prefetch(self.bucket.handle(other), 2));
                let (address, len) = self.slots.locate(self.bucket.handle(slot));
                return RecordHint { address, len };
            } else if !head.overflowed() {
                break;
            }
            self.bucket.index = next_bucket(self.bucket.index);
            head = BucketHead(self.bucket.head());
        }
        RecordHint { address: home.bound_address(), len: 1 }
    }
}

/// Where a record probably is.
#[derive(Clone, Copy, Default)]
pub struct RecordHint {
    address: usize,
    len: usize,
}

impl RecordHint {
    /// Fetches it, up to where the processor's own prefetching takes over. Even a read may change its stamp.
    #[inline(always)]
    pub fn fetch(self) {
        let last = self.len.saturating_sub(1);
        [0, last.min(64), last.min(128)].into_iter().for_each(|offset| prefetch_to_write(self.address + offset));
        if last > 128 {
            (3..(last / 64 + 2).min(16)).for_each(|line| prefetch(self.address + last.min(line * 64)));
        }
    }
}
