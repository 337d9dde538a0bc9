//! The Lua sandbox behind EVAL and FCALL: LuaJIT's interpreter, made to behave as the Lua 5.1 in Redis.
//!
//! This crate opens no file, reads no clock and knows no command. A script reaches the outside only through the
//! [`Server`] that it is run with. A run needs up to 1.5 MiB of its thread's stack, besides what commands use.

// LuaJIT raises an error by unwinding, and must pass through this crate's frames to do it.
#[cfg(panic = "abort")]
compile_error!("ebb-script needs `panic = \"unwind\"`: otherwise a script's error aborts the process");

mod convert;
mod dialect;
mod error;
mod flags;
mod functions;
mod libs;
mod lua;
mod sandbox;
mod scripts;
mod server;
mod sha;

pub use error::Error;
pub use flags::Flags;
pub use functions::{Function, Functions, LOAD_TIMEOUT, Library, OnConflict};
pub use sandbox::{Outcome, Program};
pub use scripts::Scripts;
pub use server::{LogLevel, Permission, Replication, Server};
pub use sha::Sha;

/// All that a server keeps for scripting. Each half has an interpreter of its own, made when first needed.
pub struct Scripting {
    pub scripts: Scripts,
    pub functions: Functions,
}

impl Scripting {
    /// `memory_limit` caps each interpreter, in bytes. `seed` starts `math.random`.
    pub fn new(memory_limit: usize, seed: u32) -> Self {
        Self { scripts: Scripts::new(memory_limit, seed), functions: Functions::new(memory_limit, seed) }
    }

    pub fn set_memory_limit(&mut self, bytes: usize) {
        self.scripts.sandbox.memory_limit = bytes;
        self.functions.sandbox.memory_limit = bytes;
    }

    /// The bytes that both interpreters hold. They do not pass through Rust's global allocator.
    pub fn vm_bytes(&self) -> usize {
        self.scripts.vm_bytes() + self.functions.vm_bytes()
    }
}
