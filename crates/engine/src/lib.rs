//! The server without its I/O: commands, expiry, eviction, clients and memory accounts.
//!
//! The engine opens no socket or file and reads no clock. A [`Host`] tells it the time, and a [`Worker`] is handed
//! bytes and hands back bytes and its next wake-up time, so tests drive the very code that serves, in virtual time.
//!
//! ```text
//! drivers    worker, follower, load, playback, replay      take requests or files, and run their commands
//! commands   commands/<family>                             one handler for each command
//! core       dispatch ─▶ keyspace ─▶ store                 and all that a read or write entails: expiry, eviction,
//!                                                          observers, effects, persistence, rules, insight
//! base       args, error, gate, glob, sync, text, ...      know nothing of the server
//! ```
//!
//! A layer uses only those below it, except that the command table lists the handlers. A test holds them to that.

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
mod follower;
mod gate;
mod glob;
mod host;
mod inbox;
mod insight;
mod keyspace;
mod load;
mod long_double;
mod memory;
mod observers;
mod persistence;
mod playback;
mod pubsub;
pub mod reference;
mod refusal;
pub mod replay;
mod replication;
mod rules;
mod scripts;
mod shard;
mod stats;
mod steward;
mod sync;
mod text;
mod transaction;
mod weighted;
mod worker;

pub use engine::Engine;
pub use follower::Follower;
pub use host::{Disk, File, Host, Line, Nanos, Peer, Process};
pub use insight::{VirtualHost, units};
pub use worker::{Connection, Next, Readiness, Worker};

/// The version of Redis whose commands Ebb has, which is what clients are told.
pub const REDIS_VERSION: &str = "7.4.0";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
