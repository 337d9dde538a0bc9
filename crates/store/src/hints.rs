//! Prefetching for a shard whose lock is not held.
//!
//! Everything read here may be stale or torn. It only ever picks addresses to prefetch, so the worst outcome is a
//! cache miss later.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::hash::KeyHash;
use crate::raw::directory::{DirectoryHints, StaleBucket};
use crate::raw::prefetch;
use crate::raw::slots::SlotHints;
use crate::segment::{BucketHead, next_bucket};
use crate::store::DbId;

pub struct Hints {
    slots: SlotHints,
    directories: Box<[DirectoryHints]>,
    /// Which directory each database has, since SWAPDB exchanges them.
    order: Box<[AtomicU32]>,
}

/// A bucket on its way into the cache.
#[derive(Clone, Copy)]
pub struct BucketHint<'a> {
    bucket: StaleBucket<'a>,
    slots: &'a SlotHints,
    tag: u8,
}

impl Hints {
    pub(crate) fn new(slots: SlotHints, directories: Box<[DirectoryHints]>) -> Self {
        Self {
            slots,
            order: (0..directories.len() as u32).map(AtomicU32::new).collect(),
            directories,
        }
    }

    pub(crate) fn swap(&self, a: DbId, b: DbId) {
        let (a, b) = (&self.order[a.index()], &self.order[b.index()]);
        b.store(a.swap(b.load(Relaxed), Relaxed), Relaxed);
    }

    /// The first step: fetches a key's home bucket.
    #[inline(always)]
    pub fn bucket(&self, db: DbId, hash: KeyHash) -> Option<BucketHint<'_>> {
        let bucket = self.directories[self.order[db.index()].load(Relaxed) as usize]
            .home(hash.position())?;
        prefetch(bucket.address());
        Some(BucketHint { bucket, slots: &self.slots, tag: hash.tag() })
    }
}

impl BucketHint<'_> {
    /// The second step, once the bucket has had time to arrive: fetches the record, or what an insertion needs.
    #[inline(always)]
    pub fn record(mut self) {
        let head = BucketHead(self.bucket.head());
        match head.matching(self.tag).next() {
            Some(slot) => self.slots.prefetch(self.bucket.handle(slot), 3),
            None => {
                prefetch(self.bucket.bound_address());
                if head.overflowed() {
                    self.bucket.index = next_bucket(self.bucket.index);
                    prefetch(self.bucket.address());
                }
            }
        }
    }
}
