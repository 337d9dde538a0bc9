//! Why a value could not be read.

use ebb_store::OutOfMemory;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the data ends too soon")]
    Truncated,
    #[error("{0}")]
    Damaged(&'static str),
    #[error("values of type {0} are not supported")]
    UnsupportedType(u8),
    #[error("the format's version, {0}, is newer than Ebb can read")]
    UnsupportedVersion(u16),
    #[error("a compressed string is longer than strings may be")]
    LongString,
    #[error("the value would not fit in the memory limit")]
    NoRoom,
    #[error("the system has no more memory to give")]
    OutOfMemory,
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

pub fn ensure(holds: bool, otherwise: &'static str) -> Result {
    holds.ok_or(Error::Damaged(otherwise))
}
