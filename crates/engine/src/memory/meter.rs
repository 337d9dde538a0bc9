//! Telling clients' buffers apart from other allocations, so that they never evict data.

use std::cell::Cell;

thread_local! {
    static METERED: Cell<isize> = const { Cell::new(0) };
}

/// Counts some bytes as client buffers while it lives.
///
/// The count is per thread, as the allocator's is, so that a worker can publish both at one moment.
#[derive(Default)]
pub struct Meter(usize);

impl Meter {
    #[inline]
    pub fn set(&mut self, bytes: usize) {
        METERED.set(METERED.get() + bytes as isize - std::mem::replace(&mut self.0, bytes) as isize);
    }

    pub fn get(&self) -> usize {
        self.0
    }

    /// The change on this thread that the accounts do not have yet.
    #[inline]
    pub fn unsettled() -> isize {
        METERED.get()
    }

    /// The same, which then starts again from zero.
    #[inline]
    pub fn take() -> isize {
        METERED.take()
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.set(0);
    }
}
