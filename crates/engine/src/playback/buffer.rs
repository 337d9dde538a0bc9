//! Bytes from a file or a primary that are yet to be taken in.

use std::io::{self, Read};

const USUAL: usize = 256 * 1024;
/// The parser's spans have 32 bits.
const LARGEST: usize = u32::MAX as usize;

#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    filled: usize,
}

impl Buffer {
    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.filled]
    }

    /// Makes one read, and returns how much came.
    pub fn fill(&mut self, source: &mut dyn Read) -> io::Result<usize> {
        if self.filled == self.bytes.len() {
            let len = (self.filled + self.filled / 2).max(USUAL);
            self.bytes.try_reserve_exact(len - self.filled)?;
            self.bytes.resize(len, 0);
        }
        let read = source.read(&mut self.bytes[self.filled..])?;
        self.filled += read;
        Ok(read)
    }

    pub(super) fn is_parsable(&self) -> bool {
        self.filled <= LARGEST
    }

    pub fn consume(&mut self, len: usize) {
        if len > 0 {
            self.bytes.copy_within(len..self.filled, 0);
            self.filled -= len;
        }
        if self.bytes.len() > USUAL && self.filled < USUAL {
            self.bytes.truncate(USUAL);
            self.bytes.shrink_to_fit();
        }
    }
}
