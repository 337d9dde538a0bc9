//! A safe face on LuaJIT's C API.
//!
//! It stands on `mlua-sys` rather than on `mlua`, whose callbacks raise userdata where scripts expect strings
//! and tables, and whose handles cost more than a short script takes to run.

mod context;
#[allow(unsafe_code)]
mod stack;
#[allow(unsafe_code)]
mod state;

pub use context::{Context, OUT_OF_MEMORY, Stop};
pub use stack::{Kind, Lua, Native, Results, Slot};
pub use state::{Failure, State};
