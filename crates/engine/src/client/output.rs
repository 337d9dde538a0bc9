//! Bytes that a client has yet to take.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::sync::Arc;

use crate::memory::Meter;

/// Small pieces are gathered into blocks of up to this size.
const BLOCK: usize = 32 * 1024;

/// A large message is one block, shared by all who receive it.
#[derive(Default)]
pub struct Block {
    bytes: Vec<u8>,
    meter: Meter,
}

impl Block {
    pub fn new(mut bytes: Vec<u8>) -> Arc<Self> {
        bytes.shrink_to_fit();
        let mut meter = Meter::default();
        meter.set(bytes.capacity());
        Arc::new(Self { bytes, meter })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.meter.get()
    }

    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) {
        let len = self.bytes.len();
        self.bytes.reserve_exact((len + bytes.len()).next_power_of_two() - len);
        self.bytes.extend_from_slice(bytes);
        self.meter.set(self.bytes.capacity());
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}

#[derive(Default)]
pub struct Output {
    blocks: VecDeque<Arc<Block>>,
    /// How much of the first block has gone.
    sent: usize,
    len: usize,
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The size of the larger of the blocks at its ends.
    pub fn largest_piece(&self) -> usize {
        self.blocks.front().into_iter().chain(self.blocks.back()).map(|block| block.bytes.len()).max().unwrap_or(0)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let last = self.blocks.back_mut().filter(|last| last.bytes.len() + bytes.len() <= BLOCK);
        match last.and_then(Arc::get_mut) {
            _ if bytes.is_empty() => {}
            Some(last) => {
                last.extend(bytes);
                self.len += bytes.len();
            }
            None => self.push_block(Block::new(bytes.to_vec())),
        }
    }

    pub fn push_block(&mut self, block: Arc<Block>) {
        self.len += block.bytes.len();
        self.blocks.push_back(block);
    }

    /// Takes over a buffer, of which the first `sent` bytes went out while this was empty.
    pub fn adopt(&mut self, bytes: Vec<u8>, sent: usize) {
        self.push_block(Block::new(bytes));
        self.sent += sent;
        self.len -= sent;
    }

    /// Appends another queue, none of which has been sent.
    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
            return;
        }
        for block in other.blocks {
            if block.bytes.len() < BLOCK / 8 { self.push(&block.bytes) } else { self.push_block(block) }
        }
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        self.blocks.iter().enumerate().map(|(index, block)| &block.bytes[if index == 0 { self.sent } else { 0 }..])
    }

    /// Makes one write. Returns how much went, and whether the sink took all that was offered.
    pub fn write_to(&mut self, sink: &mut dyn Write) -> io::Result<(usize, bool)> {
        let pieces: Vec<_> = self.pieces().take(64).map(IoSlice::new).collect();
        let offered: usize = pieces.iter().map(|piece| piece.len()).sum();
        let written = sink.write_vectored(&pieces)?;
        self.sent += written;
        self.len -= written;
        while let Some(first) = self.blocks.pop_front_if(|first| first.bytes.len() <= self.sent) {
            self.sent -= first.bytes.len();
        }
        if self.is_empty() {
            *self = Self::default();
        }
        Ok((written, written == offered))
    }
}
