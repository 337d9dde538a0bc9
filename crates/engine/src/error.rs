//! Why a command did not give its usual reply.

use std::borrow::Cow;

use ebb_store::OutOfMemory;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    /// An error reply, starting with its code. Each character stands for one byte, so that it can quote any.
    Reply(Cow<'static, str>),
    /// The arguments do not add up. The reply names the command.
    Arity,
    /// A time to live that is not positive, or overflows. The reply names the command.
    ExpireTime,
    /// The handler has written an error reply of its own, and counted it.
    Written,
    /// The client waits; its reply comes later.
    Blocked,
}

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const WRONG_TYPE: Self = Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");
    pub const OVERFLOW: Self = Self::fixed("ERR increment or decrement would overflow");
    pub const OOM: Self = Self::fixed("OOM command not allowed when used memory > 'maxmemory'.");

    pub const READ_ONLY: Self = Self::fixed("READONLY You can't write against a read only replica.");
    pub const TOO_LARGE: Self = Self::fixed("ERR the reply is too large");
    pub const LONG_STRING: Self = Self::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)");

    /// `text` starts with the error's code.
    pub const fn fixed(text: &'static str) -> Self {
        Self::Reply(Cow::Borrowed(text))
    }

    /// Joins parts, of which the first starts with the error's code. Each ends at its first NUL.
    pub fn quoting(parts: &[&[u8]]) -> Self {
        Self::Reply(parts.iter().map(|part| quoted(part)).collect())
    }

    /// The reply's text, where the command is called `name`.
    pub fn text(self, name: &str) -> Cow<'static, str> {
        match self {
            Self::Reply(text) => text,
            Self::Arity => format!("ERR wrong number of arguments for '{name}' command").into(),
            Self::ExpireTime => format!("ERR invalid expire time in '{name}' command").into(),
            Self::Written | Self::Blocked => unreachable!("these leave nothing to write"),
        }
    }
}

impl From<OutOfMemory> for Error {
    fn from(_: OutOfMemory) -> Self {
        Self::fixed("OOM the system has no more memory to give")
    }
}

/// An `ERR` reply with a formatted message.
macro_rules! err {
    ($($message:tt)*) => {
        $crate::error::Error::Reply(format!("ERR {}", format_args!($($message)*)).into())
    };
}
pub(crate) use err;

/// Bytes from outside, for an error message. As in Redis, they end at the first NUL.
pub fn quoted(bytes: &[u8]) -> String {
    until_nul(bytes).iter().copied().map(char::from).collect()
}

/// The same, cut short.
pub fn excerpt(bytes: &[u8]) -> String {
    quoted(&bytes[..bytes.len().min(128)])
}

/// What Redis sees of an argument where it hands that to the C library.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
