//! The identifier of a stream's entry.

use std::cmp::Ordering;
use std::fmt;

use ebb_store::Body;

use super::tree::Record;
use crate::bytes::Fixed;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub millis: u64,
    pub sequence: u64,
}

impl StreamId {
    /// No entry has it, so it also stands for "none".
    pub const ZERO: Self = Self { millis: 0, sequence: 0 };
    pub const MAX: Self = Self { millis: u64::MAX, sequence: u64::MAX };

    pub fn next(self) -> Option<Self> {
        self.step(1)
    }

    pub fn previous(self) -> Option<Self> {
        self.step(-1)
    }

    fn step(self, by: i128) -> Option<Self> {
        let number = u128::from(self.millis) << 64 | u128::from(self.sequence);
        let number = number.checked_add_signed(by)?;
        Some(Self { millis: (number >> 64) as u64, sequence: number as u64 })
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.millis, self.sequence)
    }
}

impl Fixed for StreamId {
    const LEN: usize = 2 * u64::LEN;

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        Self { millis: u64::load(bytes), sequence: u64::load(&bytes[u64::LEN..]) }
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        self.millis.store(bytes);
        self.sequence.store(&mut bytes[u64::LEN..]);
    }
}

impl Record for StreamId {
    type Key = Self;

    #[inline(always)]
    fn compare(stored: &[u8], _: Body, key: &Self) -> Ordering {
        Self::load(stored).cmp(key)
    }
}
