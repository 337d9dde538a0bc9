//! The server without its I/O: commands, expiry, eviction, clients and memory accounts.
//!
//! The engine opens no socket or file and reads no clock. A [`Host`] tells it the time, and a [`Worker`] is handed
//! bytes and hands back bytes and its next wake-up time, so tests drive the very code that serves, in virtual time.
//!
//! ```text
//! worker ─ parses a batch, prefetches ─▶ dispatch ─ checks, makes room, locks ─▶ commands ─▶ keyspace ─▶ store
//!    └─ between batches: expiry, eviction, compaction                                            └─▶ observers, effects
//! ```

mod acl;
mod args;
mod client;
mod command;
mod commands;
pub mod config;
mod context;
mod diagnostics;
mod dispatch;
mod effects;
mod engine;
mod error;
mod eviction;
mod expiry;
mod gate;
mod glob;
mod host;
mod inbox;
mod insight;
mod keyspace;
mod long_double;
mod memory;
mod observers;
mod persistence;
mod playback;
mod pubsub;
pub mod reference;
mod refusal;
mod replication;
mod rules;
mod shard;
mod stats;
mod steward;
mod sync;
mod text;
mod weighted;
mod worker;

pub use engine::Engine;
pub use host::{Disk, File, Host, Line, Nanos, Peer, Process};
pub use insight::{VirtualHost, replay, units};
pub use replication::Follower;
pub use worker::{Connection, Next, Readiness, Worker};

/// The version of Redis whose commands Ebb has, which is what clients are told.
pub const REDIS_VERSION: &str = "7.4.0";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
