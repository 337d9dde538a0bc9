//! The server without its I/O: commands, expiry, eviction, clients and memory accounts.
//!
//! The engine opens no socket or file and reads no clock. A [`Host`] tells it the time, and a [`Worker`] is handed
//! bytes and hands back bytes and its next wake-up time, so tests drive the very code that serves, in virtual time.
//!
//! The modules are listed from the bottom up, and **each uses only those before it**, except that the command table
//! names the handlers. A test holds them to that.

// These know nothing of the server.
mod sync;

mod text;

mod glob;

mod weighted;

mod long_double;

mod error;

mod args;

mod gate;

mod access;

// What it is made of.
mod command;

mod acl;

pub mod config;

mod host;

mod stats;

mod memory;

mod beacon;

mod stamp;

mod effects;

mod client;

mod inbox;

// What any feature may use.
mod server;

mod env;

// Features. Each keeps its own state, and is handed what else it needs.
mod budget;

mod pause;

mod pubsub;

mod observers;

mod diagnostics;

mod scripts;

mod replication;

mod persistence;

mod rules;

mod eviction;

mod sampler;

mod snapshot;

// The keys, and all that a read or write of them entails.
mod shard;

mod keyspace;

mod insight;

mod engine;

// Commands.
mod context;

mod commands;

pub mod reference;

// Drivers, which take requests or files and run their commands.
mod playback;

mod load;

mod follower;

mod worker;

pub mod replay;

pub use engine::Engine;
pub use follower::Follower;
pub use host::{Claim, Disk, File, Host, Line, Nanos, Peer, Process};
pub use insight::{VirtualHost, units};
pub use worker::{Connection, Next, Readiness, Worker};

/// The version of Redis whose commands Ebb has, which is what clients are told.
pub const REDIS_VERSION: &str = "7.4.0";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
