//! Building a listpack, which is the only form that a stream's entries have.

use super::Writer;
use crate::format::{MANY, PACKED_END, back_len, back_len_width};

/// The size, the count and the end marker.
const OVERHEAD: usize = 4 + 2 + 1;

#[derive(Default)]
pub struct Listpack {
    elements: Vec<u8>,
    count: usize,
}

impl Listpack {
    pub fn int(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..0x80 => self.push(&[bytes[0]], &[]),
            -0x1000..0x1000 => self.push(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.push(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.push(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.push(&[0xf3], &bytes[..4]),
            _ => self.push(&[0xf4], &bytes),
        }
    }

    pub fn string(&mut self, bytes: &[u8]) {
        let [a, b, c, d] = (bytes.len() as u32).to_le_bytes();
        match bytes.len() {
            ..0x40 => self.push(&[0x80 | a], bytes),
            0x40..0x1000 => self.push(&[0xe0 | b, a], bytes),
            _ => self.push(&[0xf0, a, b, c, d], bytes),
        }
    }

    fn push(&mut self, header: &[u8], contents: &[u8]) {
        let len = header.len() + contents.len();
        self.elements.extend_from_slice(header);
        self.elements.extend_from_slice(contents);
        // Where the length just fills its bytes, as 16,383 does, Redis 7.2 expects one more than Redis 8.8 and
        // Valkey 9.1 do. No form suits both, and this is the newer.
        self.elements.extend(back_len(len, back_len_width(len)));
        self.count += 1;
    }

    /// Writes it as a string, and leaves it empty.
    pub fn flush(&mut self, out: &mut Writer) {
        let size = self.elements.len() + OVERHEAD;
        out.count(size);
        out.raw(&(size as u32).to_le_bytes());
        out.raw(&u16::try_from(std::mem::take(&mut self.count)).unwrap_or(MANY).to_le_bytes());
        out.raw(&self.elements);
        out.raw(&[PACKED_END]);
        self.elements.clear();
    }
}
