//! Redis's RDB format: single values, and the DUMP payloads and snapshots that hold them.
//!
//! It knows no command, protocol, file or clock. A value is a type byte and then its contents. A snapshot puts the key
//! between the two, so they are read ([`ValueType`], [`Reader`]) and written ([`Value`]) apart.
//!
//! Nothing that is read is trusted. Each element is checked and then added through the collection's own interface, so
//! a value that loads is one that commands could have built. No declared count is used to reserve memory.

#![forbid(unsafe_code)]

mod error;
pub mod file;
mod format;
pub mod payload;
mod read;
mod write;

pub use error::{Error, Result};
pub use format::{FUNCTION_OPCODE, ValueType, Version};
pub use read::{Limits, Reader, Text};
pub use write::{Value, Writer};
