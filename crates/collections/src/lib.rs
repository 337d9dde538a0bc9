//! Collections, laid out in a value's root and nodes (see [`ebb_store::Body`]).
//!
//! They know no command, protocol or clock, and keep nothing in Rust's heap between calls. Each obeys three rules:
//!
//! - An empty root is an empty collection, so removing the last member leaves no bytes and no nodes.
//! - An operation without effect takes no mutable access, which would count as a change.
//! - An operation that adds data reserves memory first, so it fails whole or not at all.

pub mod bytes;
mod format;
mod hash;
mod list;
mod map;
mod members;
mod set;
mod sorted_set;
mod stream;
mod table;
pub mod varint;

pub use hash::{Edit, Field, Hash, HashMut};
pub use list::{End, List, ListMut};
pub use members::{Members, gather, room_to_fill};
pub use set::{Set, SetMut};
pub use sorted_set::{Scored, SortedSet, SortedSetMut, Walk};
pub use stream::{BlockLimits, Consumer, Group, History, Keep, Pending, Stream, StreamEntry, StreamId, StreamMut};

#[cfg(test)]
mod model_tests;
#[cfg(test)]
mod testing;
