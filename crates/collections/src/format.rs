//! The first bytes of the root of a hash, set or sorted set.

use ebb_store::Body;

use crate::bytes::{At, Fixed};
use crate::table;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The entries follow [`COUNT`], end to end.
    Packed,
    /// The same, for a set of integers in numeric order.
    Integers,
    Table,
}

pub const FORMAT: At<Format> = At::new(0);
pub const COUNT: At<u16> = At::new(FORMAT.end());
pub const PACKED_HEADER: usize = COUNT.end();

impl Fixed for Format {
    const LEN: usize = 1;

    /// An empty root is a packed collection of nothing.
    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        match bytes.first() {
            None | Some(0) => Self::Packed,
            Some(1) => Self::Integers,
            Some(_) => Self::Table,
        }
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        bytes[0] = self as u8;
    }
}

#[inline(always)]
pub fn is_table(root: &[u8]) -> bool {
    FORMAT.get(root) == Format::Table
}

/// Starts fetching a name's bucket, if there is a table.
#[inline]
pub fn prefetch(body: Body, name: &[u8]) {
    if is_table(body.root()) {
        table::prefetch(body, table::hash(body, name));
    }
}

/// The number of members, in any format.
#[inline(always)]
pub fn len(root: &[u8]) -> usize {
    match root {
        [] => 0,
        _ if is_table(root) => table::len(root),
        _ => COUNT.get(root).into(),
    }
}
