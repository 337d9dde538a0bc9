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
    pub fn new(mut value: u64) -> Self {
        let (mut bytes, mut last) = ([0; 10], 0);
        while value >= MORE.into() {
            bytes[last] = value as u8 | MORE;
            value >>= 7;
            last += 1;
        }
        bytes[last] = value as u8;
        Self { bytes, len: last as u8 + 1 }
    }
}

impl Deref for Varint {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_read_back() {
        for value in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let (encoded, mut at) = (Varint::new(value), 0);
            assert_eq!(read(&encoded, &mut at), value);
            assert_eq!(at, encoded.len());
            assert_eq!(at as u32, (value | 1).ilog2() / 7 + 1);
        }
    }
}
