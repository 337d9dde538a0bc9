//! A HyperLogLog as a string, in Redis's format.
//!
//! ```text
//! HYLL  encoding  unused  cached count, whose top bit marks it stale  registers
//!  4       1        3                        8
//! ```
//!
//! Dense registers take six bits each, lowest first. A client can SET any bytes, so none are trusted.

use multiversion::multiversion;

use super::sketch::{self, REGISTERS, Registers};
use super::sparse::{self, Spot};
use crate::error::{Error, Result};
use crate::keyspace::Entry;

const MAGIC: &[u8] = b"HYLL";
const ENCODING: usize = 4;
const CACHE: usize = 8;
const HEADER: usize = 16;
const STALE: u8 = 0x80;

const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const DENSE_LEN: usize = HEADER + REGISTERS * 6 / 8;

/// A counter of nothing: one run of zeros.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

const CORRUPT: Error = Error::fixed("INVALIDOBJ Corrupted HLL object detected");

/// A string whose header is sound.
#[derive(Clone, Copy)]
pub struct Counter<'a>(&'a [u8]);

impl<'a> Counter<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let is_valid = bytes.len() >= HEADER
            && bytes.starts_with(MAGIC)
            && matches!((bytes[ENCODING], bytes.len()), (SPARSE, _) | (DENSE, DENSE_LEN));
        let invalid = Error::fixed("WRONGTYPE Key is not a valid HyperLogLog string value.");
        if is_valid { Ok(Self(bytes)) } else { Err(invalid) }
    }

    /// The counter in a key, or an empty one.
    pub fn of(entry: &'a Entry) -> Result<Self> {
        Self::new(entry.string()?.unwrap_or(EMPTY))
    }

    /// The encoded runs, unless it is dense.
    pub fn sparse(self) -> Option<&'a [u8]> {
        (self.0[ENCODING] == SPARSE).then(|| &self.0[HEADER..])
    }

    pub fn cached(self) -> Option<u64> {
        let count = u64::from_le_bytes(*self.0[CACHE..].first_chunk()?);
        (self.0[HEADER - 1] & STALE == 0).then_some(count)
    }

    /// Raises `registers` to this counter's.
    pub fn merge_into(self, registers: &mut Registers) -> Result {
        if let Some(runs) = self.sparse() {
            return sparse::merge_into(runs, registers).ok_or(CORRUPT);
        }
        merge_dense(&self.0[HEADER..], registers);
        Ok(())
    }

    pub fn registers(self) -> Result<Registers> {
        let mut registers = [0; REGISTERS];
        self.merge_into(&mut registers)?;
        Ok(registers)
    }

    pub fn count(self) -> Result<u64> {
        let histogram = match self.sparse() {
            Some(runs) => sparse::histogram(runs).ok_or(CORRUPT)?,
            None => sketch::histogram(&self.registers()?),
        };
        Ok(sketch::estimate(&histogram))
    }

    /// This counter's header with other registers. They are sparse if that takes at most `sparse_limit` bytes in all.
    pub fn with_registers(self, registers: &Registers, sparse_limit: usize) -> Vec<u8> {
        let mut bytes = self.0[..HEADER].to_vec();
        if sparse_limit > 0 && sketch::highest(registers) <= sparse::HIGHEST {
            sparse::encode(sparse::runs_of(registers), &mut bytes);
            if bytes.len() <= sparse_limit.max(EMPTY.len()) {
                bytes[ENCODING] = SPARSE;
                return bytes;
            }
        }
        bytes[ENCODING] = DENSE;
        bytes.resize(DENSE_LEN, 0);
        write_dense(registers, &mut bytes[HEADER..]);
        bytes
    }
}

/// By reference, since loops over arrays that are passed by value are not vectorised.
#[inline(always)]
fn unpack([low, middle, high]: &[u8; 3]) -> [u8; 4] {
    [low & 63, (low >> 6 | middle << 2) & 63, (middle >> 4 | high << 4) & 63, high >> 2]
}

#[inline(always)]
fn pack([a, b, c, d]: &[u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn merge_dense(dense: &[u8], registers: &mut Registers) {
    for (old, packed) in registers.as_chunks_mut::<4>().0.iter_mut().zip(dense.as_chunks().0) {
        let new = unpack(packed);
        *old = [old[0].max(new[0]), old[1].max(new[1]), old[2].max(new[2]), old[3].max(new[3])];
    }
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn write_dense(registers: &Registers, dense: &mut [u8]) {
    for (four, packed) in registers.as_chunks().0.iter().zip(dense.as_chunks_mut().0) {
        *packed = pack(four);
    }
}

pub fn mark_stale(bytes: &mut [u8]) {
    bytes[HEADER - 1] |= STALE;
}

pub fn cache(bytes: &mut [u8], count: u64) {
    bytes[CACHE..HEADER].copy_from_slice(&count.to_le_bytes());
}

pub fn make_dense(entry: &mut Entry) -> Result {
    let counter = Counter::of(entry)?;
    entry.update(&counter.with_registers(&counter.registers()?, 0))
}

/// Raises a register of the counter in a key that exists. Returns whether it was lower.
pub fn raise(entry: &mut Entry, (index, value): (usize, u8), sparse_limit: usize) -> Result<bool> {
    let counter = Counter::of(entry)?;
    let Some(runs) = counter.sparse() else {
        let mut four = unpack(&counter.0[HEADER..].as_chunks().0[index / 4]);
        if std::mem::replace(&mut four[index % 4], value) >= value {
            return Ok(false);
        }
        let bytes = entry.string_mut(0)?;
        bytes[HEADER..].as_chunks_mut().0[index / 4] = pack(&four);
        mark_stale(bytes);
        return Ok(true);
    };
    let spot = Spot::find(runs, index).ok_or(CORRUPT)?;
    if spot.value() >= value {
        return Ok(false);
    }
    let fits = |(old, new): &(std::ops::Range<usize>, Vec<u8>)| {
        new.len() <= old.len() || counter.0.len() - old.len() + new.len() <= sparse_limit
    };
    let Some((old, new)) = (value <= sparse::HIGHEST).then(|| spot.patch(runs, value)).filter(fits) else {
        make_dense(entry)?;
        return raise(entry, (index, value), sparse_limit);
    };
    let bytes = entry.splice(HEADER + old.start..HEADER + old.end, new.len())?;
    bytes[HEADER + old.start..][..new.len()].copy_from_slice(&new);
    mark_stale(bytes);
    Ok(true)
}
