//! Counting what is allocated outside the data heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
}

/// The system allocator, with a count per thread so that no allocation touches a shared counter.
pub struct CountingAllocator;

/// What a block costs, with the allocator's header and rounding.
#[inline]
fn count(freed: usize, allocated: usize) {
    let cost = |size: usize| if size == 0 { 0 } else { (size + 8).next_multiple_of(16).max(32) as isize };
    ALLOCATED.set(ALLOCATED.get() + cost(allocated) - cost(freed));
}

/// The bytes that this thread has allocated, less those it has freed, since it last asked.
#[inline]
pub fn take_allocated() -> isize {
    ALLOCATED.take()
}

/// Leaves what `action` allocates and frees out of the count.
pub(super) fn uncounted(action: impl FnOnce()) {
    let before = ALLOCATED.get();
    action();
    ALLOCATED.set(before);
}

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        let block = unsafe { System.alloc(layout) };
        count(0, if block.is_null() { 0 } else { layout.size() });
        block
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        let block = unsafe { System.alloc_zeroed(layout) };
        count(0, if block.is_null() { 0 } else { layout.size() });
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        let moved = unsafe { System.realloc(block, layout, size) };
        if !moved.is_null() {
            count(layout.size(), size);
        }
        moved
    }
}

/// Makes glibc return large blocks when they are freed. Left alone, it learns to keep up to 32 MB of each.
pub fn tune_malloc() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes plain numbers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 * 1024);
        // Each arena reserves 64 MB of address space and keeps free memory of its own.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Returns free pages from the middle of glibc's heap.
pub fn trim_malloc() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes a plain number, and locks the allocator itself.
    unsafe {
        libc::malloc_trim(0);
    }
}
