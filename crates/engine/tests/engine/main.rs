//! Conversations with the engine, one module to a topic.

mod harness;

mod accounts;
mod acl;
mod arguments;
mod bitmap;
mod buffers;
mod config;
mod connection;
mod dump;
mod eviction;
mod expiry;
mod geo;
mod hash;
mod hyperloglog;
mod insight;
mod keyspace;
mod layers;
mod list;
mod pubsub;
mod rules;
mod scripting;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod tracking;
mod transaction;
