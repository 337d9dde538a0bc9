//! Conversations with the engine, one module to a topic.

mod harness;

mod bitmap;
mod geo;
mod hash;
mod hyperloglog;
mod list;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
