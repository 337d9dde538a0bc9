//! The pages that all shards share.

use std::sync::Arc;

use crate::raw::pages::{AddressSpace, Pages};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the system has no more memory to give")]
pub struct OutOfMemory;

/// Hands out runs of pages, and knows exactly how many are resident. Clones share one pool.
#[derive(Clone, Default)]
pub struct PagePool(pub(crate) Arc<AddressSpace>);

impl PagePool {
    pub(crate) fn allocate(&self, len: usize) -> Result<Pages, OutOfMemory> {
        self.0.allocate(len)
    }

    /// Checks that a change which adds about `bytes` will not run out of memory half way.
    ///
    /// Small changes need no check while the ballast is there to fall back on.
    #[inline]
    pub fn reserve(&self, bytes: usize) -> Result<(), OutOfMemory> {
        const MARGIN: usize = 1 << 20;
        if bytes < MARGIN && !self.is_exhausted() { Ok(()) } else { self.0.ensure(bytes + bytes / 4 + MARGIN) }
    }

    /// Bytes in use, plus those free and still resident.
    #[inline]
    pub fn resident(&self) -> usize {
        self.0.resident()
    }

    /// Bytes free and still resident.
    pub fn dirty(&self) -> usize {
        self.0.dirty()
    }

    /// The dirty bytes that nothing has needed since the last call.
    pub fn take_idle(&self) -> usize {
        self.0.take_idle()
    }

    /// Gives one run of at most `most` dirty bytes back to the system. Returns its length.
    pub fn release(&self, most: usize) -> usize {
        self.0.release(most)
    }

    /// Does a step of moving full stretches to huge pages, which may take milliseconds. Returns whether there was one.
    pub fn use_huge_page(&self) -> bool {
        self.0.use_huge_page()
    }

    /// Whether the system has refused memory, and the pool is living on its ballast.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.0.is_exhausted()
    }

    /// Sets address space aside against the day that the system refuses more.
    pub fn restore_ballast(&self) {
        self.0.restore_ballast();
    }
}
