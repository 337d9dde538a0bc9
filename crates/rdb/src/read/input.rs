//! Bytes, taken from the front. All reading comes down to this, so nothing reads out of bounds.

use std::ops::Deref;

use smallvec::SmallVec;

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        usize::try_from(len).ok().and_then(|len| self.0.split_off(..len)).ok_or(Error::Truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (&array, rest) = self.0.split_first_chunk().ok_or(Error::Truncated)?;
        self.0 = rest;
        Ok(array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or(Error::Truncated)
    }

    /// A signed, little-endian integer of 1 to 8 bytes.
    #[inline]
    pub fn int(&mut self, width: u8) -> Result<i64> {
        let (mut bytes, missing) = ([0; 8], usize::from(8 - width));
        bytes[missing..].copy_from_slice(self.take(width.into())?);
        Ok(i64::from_le_bytes(bytes) >> (8 * missing))
    }
}

/// A string, however it was stored.
pub enum Text<'a> {
    Stored(&'a [u8]),
    Digits(SmallVec<u8, 24>),
    Expanded(Vec<u8>),
}

impl Text<'_> {
    pub fn into_vec(self) -> Result<Vec<u8>> {
        if let Self::Expanded(bytes) = self {
            return Ok(bytes);
        }
        let mut bytes = with_capacity(self.len())?;
        bytes.extend_from_slice(&self);
        Ok(bytes)
    }
}

pub fn with_capacity(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
    Ok(bytes)
}

impl From<i64> for Text<'_> {
    fn from(number: i64) -> Self {
        Self::Digits(itoa::Buffer::new().format(number).as_bytes().into())
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Stored(bytes) => bytes,
            Self::Digits(digits) => digits,
            Self::Expanded(bytes) => bytes,
        }
    }
}
