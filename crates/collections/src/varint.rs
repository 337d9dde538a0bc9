//! Unsigned integers in seven bits a byte, lowest first.

use std::ops::Deref;

const MORE: u8 = 0x80;

/// An encoded number.
#[derive(Clone, Copy)]
pub struct Varint {
    bytes: [u8; 10],
    len: u8,
}

impl Varint {
    #[inline]
    pub fn new(value: u64) -> Self {
        let (mut bytes, mut len) = ([0; 10], 0);
        write(value, &mut bytes, &mut len);
        Self { bytes, len: len as u8 }
    }
}

impl Deref for Varint {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// Writes a number at `at`, and moves `at` past it.
#[inline(always)]
pub fn write(mut value: u64, bytes: &mut [u8], at: &mut usize) {
    while value >= MORE.into() {
        bytes[*at] = value as u8 | MORE;
        value >>= 7;
        *at += 1;
    }
    bytes[*at] = value as u8;
    *at += 1;
}

/// Reads the number at `at`, and moves `at` past it.
#[inline(always)]
pub fn read(bytes: &[u8], at: &mut usize) -> u64 {
    let mut byte = bytes[*at];
    *at += 1;
    if byte < MORE {
        return byte.into();
    }
    let (mut value, mut shift) = (u64::from(byte & !MORE), 0);
    while byte >= MORE {
        byte = bytes[*at];
        *at += 1;
        shift += 7;
        value |= u64::from(byte & !MORE) << shift;
    }
    value
}

/// The same, for a number that is likely to take several bytes. Its length needs no loop, should that be all that is used.
#[inline(always)]
pub fn read_long(bytes: &[u8], at: &mut usize) -> u64 {
    const FLAGS: u64 = u64::from_le_bytes([MORE; 8]);
    let word = bytes[*at..].first_chunk().map(|&word| u64::from_le_bytes(word));
    let Some(word) = word.filter(|word| !word & FLAGS != 0) else { return read(bytes, at) };
    let len = (!word & FLAGS).trailing_zeros() as usize / 8 + 1;
    *at += len;
    (0..8).fold(0, |value, index| value | (word >> (8 * index) & 0x7f) << (7 * index)) & ((1 << (7 * len)) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_read_back() {
        for value in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let (encoded, mut at) = (Varint::new(value), 0);
            assert_eq!(read(&encoded, &mut at), value);
            assert_eq!(at, encoded.len());
            for padding in [0, 8] {
                let (padded, mut end) = ([&*encoded, &[0xff; 8][..padding]].concat(), 0);
                assert_eq!((read_long(&padded, &mut end), end), (value, at));
            }
            assert_eq!(at as u32, (value | 1).ilog2() / 7 + 1);
        }
    }
}
