//! Where keys live: a compacting heap, a segmented hash table, and a tree of deadlines.
//!
//! A [`Store`] is one shard's data. It knows no command, protocol or clock, and decides nothing: the engine says
//! what expires and what is evicted. This is the one crate that holds data behind `unsafe`, in the modules of `raw`.

mod body;
mod chunked;
mod classes;
mod extents;
mod hash;
mod heap;
mod hints;
mod marks;
mod min_tree;
mod nodes;
mod pool;
#[allow(unsafe_code)]
mod raw;
mod record;
mod segment;
mod store;
mod table;
mod time;

pub use body::{Body, BodyMut, NodeId};
pub use hash::{Key, KeyHash, KeyHasher};
pub use hints::{BucketHint, Hints, RecordHint};
pub use marks::Groups;
pub use pool::{OutOfMemory, PagePool};
pub use raw::loan::Loan;
pub use raw::malloc::{CountingAllocator, take_allocated, trim_malloc, tune_malloc};
pub use raw::{prefetch, prefetch_to_write};
pub use record::{Kind, Stamp};
pub use store::{DbId, Parcel, Place, Store, Tally};
pub use table::Cursor;
pub use time::UnixMillis;

/// About a key's share of its table.
pub const TABLE_BYTES_PER_KEY: usize = 9;

#[cfg(test)]
mod model_tests;
