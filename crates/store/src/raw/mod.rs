//! All of the store's `unsafe` code, behind safe interfaces.

pub mod directory;
pub mod malloc;
pub mod pages;
mod poison;
pub mod slots;
pub mod words;

/// Asks for a cache line. Any address will do: a prefetch never faults.
#[inline(always)]
pub fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and the instruction touches no memory that the program can observe.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address as *const i8);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction touches no memory that the program can observe.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
