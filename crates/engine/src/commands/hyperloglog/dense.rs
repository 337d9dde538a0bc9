//! The dense encoding: six bits for each register, lowest first, so four registers in three bytes.

use multiversion::multiversion;

use super::sketch::{REGISTERS, Registers};

pub const LEN: usize = REGISTERS * 6 / 8;

/// By reference, since loops over arrays that are passed by value are not vectorised.
#[inline(always)]
pub fn unpack([low, middle, high]: &[u8; 3]) -> [u8; 4] {
    [low & 63, (low >> 6 | middle << 2) & 63, (middle >> 4 | high << 4) & 63, high >> 2]
}

#[inline(always)]
pub fn pack(four: [u8; 4]) -> [u8; 3] {
    let word = u32::from_le_bytes(four);
    let [bytes @ .., _] =
        (word & 0x3f | word >> 2 & 0xfc0 | word >> 4 & 0x3_f000 | word >> 6 & 0xfc_0000).to_le_bytes();
    bytes
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn merge_into(dense: &[u8], registers: &mut Registers) {
    for (old, packed) in registers.as_chunks_mut::<4>().0.iter_mut().zip(dense.as_chunks().0) {
        let new = unpack(packed);
        *old = [old[0].max(new[0]), old[1].max(new[1]), old[2].max(new[2]), old[3].max(new[3])];
    }
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn write(registers: &Registers, dense: &mut [u8]) {
    for (&four, packed) in registers.as_chunks().0.iter().zip(dense.as_chunks_mut().0) {
        *packed = pack(four);
    }
}

const BLOCK: usize = 384;
/// In each byte, the bits that are the top of a register. The rest are the bottom of the next one, or all of it.
const TOPS: &[u8] = [[0x3f, 0x0f, 0x03]; BLOCK / 3].as_flattened();

/// Raises the registers of `ours` to those of `theirs`, without unpacking either, which vector instructions are slow at.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn raise(ours: &mut [u8], theirs: &[u8]) {
    let (mut a, mut b) = ([0; BLOCK + 1], [0; BLOCK + 1]);
    for (ours, theirs) in ours.as_chunks_mut::<BLOCK>().0.iter_mut().zip(theirs.as_chunks::<BLOCK>().0) {
        a[..BLOCK].copy_from_slice(ours);
        b[..BLOCK].copy_from_slice(theirs);
        for at in 0..BLOCK {
            // A register's bottom bits count only if its top bits, in the next byte, are not the lower.
            let (top, next) = (TOPS[at], TOPS[at] >> 2);
            let (a_next, b_next) = (a[at + 1] & next, b[at + 1] & next);
            let a_bottom = if a_next >= b_next { a[at] & !top } else { 0 };
            let b_bottom = if b_next >= a_next { b[at] & !top } else { 0 };
            ours[at] = (a[at] & top).max(b[at] & top) | a_bottom.max(b_bottom);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raising_packed_registers_gives_the_greater_of_each_pair() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..8 {
            let [a, b]: [Registers; 2] = [(); 2].map(|()| std::array::from_fn(|_| rng.u8(..64)));
            let [mut ours, theirs] = [&a, &b].map(|registers| {
                let mut dense = vec![0; LEN];
                write(registers, &mut dense);
                dense
            });
            raise(&mut ours, &theirs);
            let mut raised = [0; REGISTERS];
            merge_into(&ours, &mut raised);
            assert!(raised == std::array::from_fn(|index| a[index].max(b[index])));
        }
    }
}
