//! A HyperLogLog as a string, in Redis's format.
//!
//! ```text
//! HYLL  encoding  unused  cached count, whose top bit marks it stale  registers
//!  4       1        3                        8
//! ```
//!
//! A client can SET any bytes, so none are trusted.

use super::dense::{self, pack, unpack};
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
const DENSE_LEN: usize = HEADER + dense::LEN;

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
    fn merge_into(self, registers: &mut Registers) -> Result {
        if let Some(runs) = self.sparse() {
            return sparse::merge_into(runs, registers).ok_or(CORRUPT);
        }
        dense::merge_into(&self.0[HEADER..], registers);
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
        dense::write(registers, &mut bytes[HEADER..]);
        bytes
    }
}

/// The registers of several counters together.
#[derive(Default)]
pub struct Union {
    /// Those of the dense counters, still packed, and those of the sparse ones.
    dense: Option<Vec<u8>>,
    sparse: Option<Box<Registers>>,
}

impl Union {
    pub fn add(&mut self, counter: Counter) -> Result {
        match (counter.sparse(), &mut self.dense) {
            (Some(_), _) => counter.merge_into(self.sparse.get_or_insert_with(|| Box::new([0; REGISTERS])))?,
            (None, Some(bytes)) => dense::raise(&mut bytes[HEADER..], &counter.0[HEADER..]),
            (None, none) => *none = Some(counter.0.to_vec()),
        }
        Ok(())
    }

    pub fn registers(self) -> Box<Registers> {
        let mut registers = self.sparse.unwrap_or_else(|| Box::new([0; REGISTERS]));
        self.dense.inspect(|bytes| dense::merge_into(&bytes[HEADER..], &mut registers));
        registers
    }

    /// As a counter with the header of `like`. It is sparse only if all its parts were, and it fits `sparse_limit`.
    pub fn encode(self, like: Counter, sparse_limit: usize) -> Vec<u8> {
        match self {
            Self { dense: Some(mut bytes), sparse: None } => {
                bytes[ENCODING + 1..HEADER].copy_from_slice(&like.0[ENCODING + 1..HEADER]);
                bytes
            }
            Self { dense: Some(_), .. } => like.with_registers(&self.registers(), 0),
            Self { dense: None, .. } => like.with_registers(&self.registers(), sparse_limit),
        }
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
        bytes[HEADER..].as_chunks_mut().0[index / 4] = pack(four);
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
