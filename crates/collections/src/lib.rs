//! Collections, laid out in a value's root and nodes (see [`ebb_store::Body`]).
//!
//! They know no command, protocol or clock, and keep nothing in Rust's heap between calls. Each obeys three rules:
//!
//! - An empty root is an empty collection, so removing the last member leaves no bytes and no nodes.
//! - An operation without effect takes no mutable access, which would count as a change.
//! - An operation that adds data reserves memory first, so it fails whole or not at all.

pub mod bytes;
pub mod varint;

#[cfg(test)]
mod testing;
