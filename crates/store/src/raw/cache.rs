//! Steering the processor's caches: fetching lines early, and writing past them.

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

/// As [`prefetch`], and takes the line from other cores, so that a write to it need not wait for them.
#[inline(always)]
pub fn prefetch_to_write(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`. Processors that are too old to have the instruction skip it.
    unsafe {
        std::arch::asm!("prefetchw [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{0}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Copies a value to its slot. A long one goes past the caches, which saves first reading what it overwrites.
#[inline(always)]
pub fn copy_to_slot(slot: &mut [u8], value: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if value.len() >= 64 * 1024 {
        return stream(slot, value);
    }
    slot.copy_from_slice(value);
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
fn stream(slot: &mut [u8], value: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    // SAFETY: any 16 bytes are an `__m128i`, and the other way round.
    let (head, blocks, tail) = unsafe { slot.align_to_mut::<__m128i>() };
    let (value_head, rest) = value.split_at(head.len());
    let (value_blocks, value_tail) = rest.split_at(size_of_val(blocks));
    head.copy_from_slice(value_head);
    tail.copy_from_slice(value_tail);
    // SAFETY: both pointers come from references to 16 bytes, and the fence comes before any other use of the slot.
    unsafe {
        for (block, bytes) in blocks.iter_mut().zip(value_blocks.as_chunks::<16>().0) {
            _mm_stream_si128(block, _mm_loadu_si128(bytes.as_ptr().cast()));
        }
        _mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_value_is_copied_whole_at_any_alignment() {
        let value: Vec<u8> = std::iter::repeat_with({
            let mut rng = fastrand::Rng::with_seed(1);
            move || rng.u8(..)
        })
        .take(70_000)
        .collect();
        for (start, len) in (0..17).flat_map(|start| (69_980..70_000).map(move |len| (start, len))) {
            let mut slot = vec![0; 70_100];
            super::copy_to_slot(&mut slot[start..][..len], &value[..len]);
            assert!(slot[start..][..len] == value[..len]);
            assert!(slot[..start].iter().chain(&slot[start + len..]).all(|&byte| byte == 0));
        }
    }
}
