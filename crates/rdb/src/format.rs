//! The format's versions, type bytes and markers.

use ebb_store::Kind;

use crate::error::{Error, Result};

/// Comes before the code of a function library.
pub const FUNCTION_OPCODE: u8 = 245;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u16);

impl Version {
    /// Redis 7.2's, the last that Redis and Valkey share.
    pub const COMMON: Self = Self(11);
    /// Redis 7.4's, the first with deadlines on a hash's fields.
    pub const FIELD_DEADLINES: Self = Self(12);
    const NEWEST_REDIS: Self = Self(14);
    /// Valkey 9's, which has field deadlines in a form of its own.
    pub const VALKEY: Self = Self(80);

    pub fn is_readable(self) -> bool {
        self <= Self::NEWEST_REDIS || self == Self::VALKEY
    }
}

/// The type bytes that are written as well as read.
pub mod code {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const STREAM: u8 = 21;
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const TIMED_HASH: u8 = 24;
}

/// The first byte of a length, or of a string that is not stored as it is.
pub mod prefix {
    pub const LEN_14: u8 = 0x40;
    pub const LEN_32: u8 = 0x80;
    pub const LEN_64: u8 = 0x81;
    pub const INT_8: u8 = 0xc0;
    pub const INT_16: u8 = 0xc1;
    pub const INT_32: u8 = 0xc2;
    pub const LZF: u8 = 0xc3;
}

/// The flags of an entry in a stream's listpack.
pub mod entry_flag {
    pub const DELETED: i64 = 1;
    pub const SAME_NAMES: i64 = 2;
}

/// Ends a listpack or a ziplist.
pub const PACKED_END: u8 = 0xff;
/// In a listpack's or ziplist's header, a count that is too large to state.
pub const MANY: u16 = u16::MAX;
/// In place of a count or a time that is not known.
pub const UNKNOWN: i64 = -1;

/// The `width` bytes that follow a listpack's element of `len` bytes, so that it can be walked backwards.
pub fn back_len(len: usize, width: usize) -> impl Iterator<Item = u8> {
    (0..width).map(move |index| (len >> (7 * (width - 1 - index))) as u8 & 0x7f | if index == 0 { 0 } else { 0x80 })
}

/// The fewest bytes that [`back_len`] can have.
pub fn back_len_width(len: usize) -> usize {
    len.max(1).ilog2() as usize / 7 + 1
}

/// A way to pack a sequence of elements into one string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Intset,
    Ziplist,
    Listpack,
}

/// What streams have gained over time. Each has all that the ones before it have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StreamEra {
    Original,
    /// Redis 7.0: counts of entries added and read.
    Counters,
    /// Redis 7.2: when each consumer last got an entry.
    ActiveTimes,
    /// Redis 8.6: the recent IDs of idempotent producers.
    Producers,
    /// Redis 8.8: pending entries that XNACK has taken from their consumers.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// A string, or a count and then that many members.
    Plain,
    /// As `Plain`, with scores in decimal.
    TextScores,
    Packed(Packing),
    /// A count, and then that many ziplists.
    Ziplists,
    /// A count, and then that many listpacks or single elements.
    Quicklist,
    /// The earliest deadline, and then fields that each start with an offset from it.
    DeadlineOffsets,
    /// The earliest deadline, and then a listpack of names, values and deadlines.
    PackedDeadlines,
    /// Valkey's: fields that each end with a deadline.
    TrailingDeadlines,
    Stream(StreamEra),
}

/// What a type byte says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueType {
    kind: Kind,
    pub(crate) layout: Layout,
}

impl ValueType {
    /// Redis and Valkey give different meanings to the bytes from 22 on, so the version decides.
    pub fn new(byte: u8, version: Version) -> Result<Self> {
        use Packing::{Intset, Listpack, Ziplist};
        let (kind, layout) = match (byte, version == Version::VALKEY) {
            (code::STRING, _) => (Kind::String, Layout::Plain),
            (code::LIST, _) => (Kind::List, Layout::Plain),
            (code::SET, _) => (Kind::Set, Layout::Plain),
            (3, _) => (Kind::SortedSet, Layout::TextScores),
            (code::HASH, _) => (Kind::Hash, Layout::Plain),
            (code::SORTED_SET, _) => (Kind::SortedSet, Layout::Plain),
            (10, _) => (Kind::List, Layout::Packed(Ziplist)),
            (11, _) => (Kind::Set, Layout::Packed(Intset)),
            (12, _) => (Kind::SortedSet, Layout::Packed(Ziplist)),
            (13, _) => (Kind::Hash, Layout::Packed(Ziplist)),
            (14, _) => (Kind::List, Layout::Ziplists),
            (15, _) => (Kind::Stream, Layout::Stream(StreamEra::Original)),
            (16, _) => (Kind::Hash, Layout::Packed(Listpack)),
            (17, _) => (Kind::SortedSet, Layout::Packed(Listpack)),
            (18, _) => (Kind::List, Layout::Quicklist),
            (19, _) => (Kind::Stream, Layout::Stream(StreamEra::Counters)),
            (20, _) => (Kind::Set, Layout::Packed(Listpack)),
            (code::STREAM, _) => (Kind::Stream, Layout::Stream(StreamEra::ActiveTimes)),
            (code::VALKEY_TIMED_HASH, true) => (Kind::Hash, Layout::TrailingDeadlines),
            (code::TIMED_HASH, false) => (Kind::Hash, Layout::DeadlineOffsets),
            (25, false) => (Kind::Hash, Layout::PackedDeadlines),
            (26, false) => (Kind::Stream, Layout::Stream(StreamEra::Producers)),
            (27, false) => (Kind::Stream, Layout::Stream(StreamEra::Released)),
            _ => return Err(Error::UnsupportedType(byte)),
        };
        Ok(Self { kind, layout })
    }

    pub fn kind(self) -> Kind {
        self.kind
    }
}
