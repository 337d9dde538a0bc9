//! Tells AddressSanitizer which of the heap's bytes are free, with the `asan` feature. Otherwise it does nothing.

/// Says whether touching these bytes is a fault.
#[inline(always)]
pub fn set_free(address: usize, len: usize, is_free: bool) {
    #[cfg(feature = "asan")]
    {
        // SAFETY: these are the sanitizer's signatures, and both only change its own record of the range.
        unsafe extern "C" {
            safe fn __asan_poison_memory_region(address: usize, len: usize);
            safe fn __asan_unpoison_memory_region(address: usize, len: usize);
        }
        if is_free { __asan_poison_memory_region(address, len) } else { __asan_unpoison_memory_region(address, len) }
    }
    #[cfg(not(feature = "asan"))]
    let _ = (address, len, is_free);
}
