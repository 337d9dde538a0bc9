//! The sparse encoding: runs of equal registers.
//!
//! ```text
//! 00llllll            1 to 64 zeros
//! 01llllll llllllll   1 to 16384 zeros
//! 1vvvvvll            1 to 4 registers that hold 1 to 32
//! ```

use std::ops::Range;

use super::sketch::{Histogram, REGISTERS, Registers};

pub const HIGHEST: u8 = 32;

#[derive(Clone, Copy)]
pub struct Run {
    pub value: u8,
    pub len: usize,
}

/// Each run, with the bytes that encode it. One that is cut short is endless, so that the runs cannot add up.
pub fn runs(bytes: &[u8]) -> impl Iterator<Item = (Run, Range<usize>)> + Clone {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (value, len, size) = match *bytes.get(at..)? {
            [] => return None,
            [byte @ ..0x40, ..] => (0, usize::from(byte), 1),
            [byte @ 0x80..=0xff, ..] => ((byte >> 2 & 31) + 1, usize::from(byte & 3), 1),
            [high, low, ..] => (0, usize::from(u16::from_be_bytes([high & 63, low])), 2),
            [_] => (0, u32::MAX as usize, 1),
        };
        at += size;
        Some((Run { value, len: len + 1 }, at - size..at))
    })
}

pub fn runs_of(mut registers: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || {
        let value = *registers.first()?;
        let blocks = registers.as_chunks().0.iter().take_while(|&&block| block == [value; 16]).count();
        let len = 16 * blocks + registers[16 * blocks..].iter().take_while(|&&other| other == value).count();
        registers = &registers[len..];
        Some(Run { value, len })
    })
}

/// Fails unless the runs cover the registers exactly.
pub fn histogram(bytes: &[u8]) -> Option<Histogram> {
    let (mut histogram, mut left) = ([0; 64], REGISTERS);
    for (Run { value, len }, _) in runs(bytes) {
        left = left.checked_sub(len)?;
        histogram[usize::from(value)] += len as u32;
    }
    (left == 0).then_some(histogram)
}

/// Appends the shortest encoding of some runs, whose values are at most [`HIGHEST`].
pub fn encode(runs: impl Iterator<Item = Run>, out: &mut Vec<u8>) {
    let mut runs = runs.filter(|run| run.len > 0).peekable();
    while let Some(Run { value, mut len }) = runs.next() {
        while let Some(same) = runs.next_if(|next| next.value == value) {
            len += same.len;
        }
        match (value, len) {
            (0, ..=64) => out.push(len as u8 - 1),
            (0, _) => out.extend((0x4000 | (len - 1) as u16).to_be_bytes()),
            _ => out.extend((0..len).step_by(4).map(|done| 0x80 | (value - 1) << 2 | (len - done - 1).min(3) as u8)),
        }
    }
}

/// Raises `registers` to those encoded. Fails unless the runs cover them exactly.
pub fn merge_into(bytes: &[u8], registers: &mut Registers) -> Option<()> {
    let mut rest = &mut registers[..];
    for (Run { value, len }, _) in runs(bytes) {
        let covered = rest.split_off_mut(..len)?;
        if value > 0 {
            covered.iter_mut().for_each(|register| *register = value.max(*register));
        }
    }
    rest.is_empty().then_some(())
}

/// The place of one register.
pub struct Spot {
    run: Run,
    /// How many registers of the run come before it.
    before: usize,
    bytes: Range<usize>,
    /// Where the run before starts, if it can join a new one.
    previous: Option<usize>,
}

impl Spot {
    /// Fails if the runs end too soon, or run on too far.
    pub fn find(bytes: &[u8], index: usize) -> Option<Self> {
        let (mut before, mut previous) = (index, None);
        for (run, bytes) in runs(bytes) {
            if before < run.len {
                let fits = index - before + run.len <= size_of::<Registers>();
                return fits.then_some(Self { run, before, bytes, previous });
            }
            (before, previous) = (before - run.len, (run.value > 0).then_some(bytes.start));
        }
        None
    }

    pub fn value(&self) -> u8 {
        self.run.value
    }

    /// The bytes to replace, and what with, to give the register a value of 1 to [`HIGHEST`].
    pub fn patch(self, bytes: &[u8], value: u8) -> (Range<usize>, Vec<u8>) {
        let Self { run, before, bytes: own, previous } = self;
        let next_can_join = bytes.get(own.end).is_some_and(|&byte| byte >= 0x80);
        let range = previous.unwrap_or(own.start)..own.end + usize::from(next_can_join);
        let decode = |range: Range<usize>| runs(&bytes[range]).map(|(run, _)| run);
        let after = run.len - before - 1;
        let split = [Run { len: before, ..run }, Run { value, len: 1 }, Run { len: after, ..run }];
        let mut patch = Vec::new();
        let runs = decode(range.start..own.start).chain(split).chain(decode(own.end..range.end));
        encode(runs, &mut patch);
        (range, patch)
    }
}
