//! A record: one key with all that belongs to it, in one slot.
//!
//! ```text
//! flags  key len  value len  stamp  [deadline]  [member deadline]  [nodes]  [key len]  [value len]  key  value
//!   1       1         1        4      5 or 8           8              4         4           4
//! ```
//!
//! A one-byte length of 255 means that the four-byte form follows.

use crate::time::{Due, NEVER, UnixMillis, due};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
}

impl Kind {
    /// As TYPE gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
        }
    }
}

/// A key's eviction state, in 31 bits. Its meaning is the engine's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u32);

const KIND: u8 = 7;
/// The first byte of a slot that holds a collection's node, not a record.
pub const NODE_MARK: u8 = 7;
const SHORT_DEADLINE: u8 = 1 << 3;
const LONG_DEADLINE: u8 = 1 << 4;
const MEMBER_DEADLINE: u8 = 1 << 5;
const NODES: u8 = 1 << 6;
const PARITY: u8 = 1 << 7;

/// In the stamp's word.
const BLESSED: u32 = 1 << 31;

pub const FIXED: usize = 7;
const LONG_LEN: u8 = u8::MAX;
/// Five bytes of milliseconds from the start of 2025 reach to 2059.
const SHORT_EPOCH: u64 = 1_735_689_600_000;
/// From this length a value keeps room for a deadline, so that setting one does not move it.
const ROOMY: u32 = 4096;

/// A record's header, decoded.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    pub kind: Kind,
    /// With the bit that says whether the key is blessed.
    pub(crate) stamp: u32,
    pub deadline: Due,
    /// The earliest deadline of a part of the value.
    pub member_deadline: Due,
    /// Which entry of the store's node lists belongs to the value.
    pub nodes: Option<u32>,
    pub key_len: u32,
    pub value_len: u32,
    /// Differs from its store's until the snapshot in progress has the record.
    pub parity: bool,
    /// The header's encoded length. [`Head::measured`] brings it up to date.
    pub len: u8,
}

#[inline(always)]
fn take<const N: usize>(bytes: &[u8], at: &mut usize) -> [u8; N] {
    *at += N;
    bytes[*at - N..*at].try_into().expect("the range has N bytes")
}

#[inline(always)]
fn put(bytes: &mut [u8], at: &mut usize, field: &[u8]) {
    bytes[*at..*at + field.len()].copy_from_slice(field);
    *at += field.len();
}

impl Head {
    #[inline]
    pub fn new(kind: Kind, stamp: Stamp, deadline: Option<UnixMillis>, key_len: usize, value_len: usize) -> Self {
        let (key_len, value_len) = (key_len as u32, value_len as u32);
        let (deadline, member_deadline) = (due(deadline), NEVER);
        Self { kind, stamp: stamp.0, deadline, member_deadline, nodes: None, key_len, value_len, parity: false, len: 0 }
    }

    #[inline(always)]
    pub fn read(bytes: &[u8]) -> Self {
        let at = &mut 0;
        let [flags, key_len, value_len, stamp @ ..] = take::<FIXED>(bytes, at);
        let deadline = if flags & SHORT_DEADLINE != 0 {
            let [low @ .., high] = take::<5>(bytes, at);
            SHORT_EPOCH + (u64::from(u32::from_le_bytes(low)) | u64::from(high) << 32)
        } else if flags & LONG_DEADLINE != 0 {
            u64::from_le_bytes(take(bytes, at))
        } else {
            NEVER
        };
        let member_deadline = if flags & MEMBER_DEADLINE != 0 { u64::from_le_bytes(take(bytes, at)) } else { NEVER };
        let nodes = (flags & NODES != 0).then(|| u32::from_le_bytes(take(bytes, at)));
        let mut length = |short: u8| {
            if short == LONG_LEN { u32::from_le_bytes(take(bytes, at)) } else { short.into() }
        };
        let (key_len, value_len) = (length(key_len), length(value_len));
        let kind = match flags & KIND {
            0 => Kind::String,
            1 => Kind::List,
            2 => Kind::Set,
            3 => Kind::SortedSet,
            4 => Kind::Hash,
            _ => Kind::Stream,
        };
        let stamp = u32::from_le_bytes(stamp);
        Self {
            kind,
            stamp,
            deadline,
            member_deadline,
            nodes,
            key_len,
            value_len,
            parity: flags & PARITY != 0,
            len: *at as u8,
        }
    }

    #[inline(always)]
    fn flags(&self) -> u8 {
        let deadline = match self.deadline {
            _ if self.value_len >= ROOMY => LONG_DEADLINE,
            NEVER => 0,
            at if at.wrapping_sub(SHORT_EPOCH) < 1 << 40 => SHORT_DEADLINE,
            _ => LONG_DEADLINE,
        };
        let member_deadline = if self.member_deadline == NEVER { 0 } else { MEMBER_DEADLINE };
        self.kind as u8 | deadline | member_deadline | if self.nodes.is_some() { NODES } else { 0 }
    }

    #[inline(always)]
    pub fn measured(mut self) -> Self {
        let flags = self.flags();
        let field = |flag: u8, len: u8| if flags & flag != 0 { len } else { 0 };
        let length = |len: u32| if len >= LONG_LEN.into() { 4 } else { 0 };
        let optional = field(SHORT_DEADLINE, 5) + field(LONG_DEADLINE, 8) + field(MEMBER_DEADLINE, 8) + field(NODES, 4);
        self.len = FIXED as u8 + optional + length(self.key_len) + length(self.value_len);
        self
    }

    #[inline(always)]
    pub fn write(&self, bytes: &mut [u8]) {
        let (at, flags) = (&mut 0, self.flags());
        let short = |len: u32| len.min(LONG_LEN.into()) as u8;
        let [a, b, c, d] = self.stamp.to_le_bytes();
        put(
            bytes,
            at,
            &[flags | (u8::from(self.parity) * PARITY), short(self.key_len), short(self.value_len), a, b, c, d],
        );
        if flags & SHORT_DEADLINE != 0 {
            put(bytes, at, &(self.deadline - SHORT_EPOCH).to_le_bytes()[..5]);
        } else if flags & LONG_DEADLINE != 0 {
            put(bytes, at, &self.deadline.to_le_bytes());
        }
        if flags & MEMBER_DEADLINE != 0 {
            put(bytes, at, &self.member_deadline.to_le_bytes());
        }
        if let Some(nodes) = self.nodes {
            put(bytes, at, &nodes.to_le_bytes());
        }
        for len in [self.key_len, self.value_len] {
            if len >= LONG_LEN.into() {
                put(bytes, at, &len.to_le_bytes());
            }
        }
    }

    #[inline(always)]
    pub fn stamp(&self) -> Stamp {
        Stamp(self.stamp & !BLESSED)
    }

    #[inline(always)]
    pub fn is_blessed(&self) -> bool {
        self.stamp & BLESSED != 0
    }

    #[inline(always)]
    pub fn set_stamp(&mut self, stamp: Stamp) {
        self.stamp = self.stamp & BLESSED | stamp.0;
    }

    #[inline(always)]
    pub fn set_blessed(&mut self, is_blessed: bool) {
        self.stamp = self.stamp().0 | (u32::from(is_blessed) * BLESSED);
    }

    #[inline(always)]
    pub fn write_stamp(&self, bytes: &mut [u8]) {
        bytes[3..FIXED].copy_from_slice(&self.stamp.to_le_bytes());
    }

    #[inline(always)]
    pub fn flip_parity(&mut self, bytes: &mut [u8]) {
        self.parity ^= true;
        bytes[0] ^= PARITY;
    }

    #[inline(always)]
    pub fn key_range(&self) -> std::ops::Range<usize> {
        self.len.into()..usize::from(self.len) + self.key_len as usize
    }

    #[inline(always)]
    pub fn value_range(&self) -> std::ops::Range<usize> {
        self.key_range().end..self.key_range().end + self.value_len as usize
    }

    #[inline(always)]
    pub fn record_len(&self) -> usize {
        self.value_range().end
    }

    /// When the record next needs attention.
    #[inline(always)]
    pub fn due(&self) -> Due {
        self.deadline.min(self.member_deadline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_header_reads_back() {
        let deadlines = [NEVER, 0, SHORT_EPOCH - 1, SHORT_EPOCH, SHORT_EPOCH + (1 << 40) - 1, SHORT_EPOCH + (1 << 40)];
        let lengths = [0, 254, 255, 4096, 1 << 29];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let head = Head {
                kind: rng
                    .choice([Kind::String, Kind::List, Kind::Set, Kind::SortedSet, Kind::Hash, Kind::Stream])
                    .unwrap(),
                stamp: rng.u32(..),
                deadline: rng.choice(deadlines).unwrap(),
                member_deadline: rng.choice(deadlines).unwrap(),
                nodes: rng.bool().then(|| rng.u32(..)),
                key_len: rng.choice(lengths).unwrap(),
                value_len: rng.choice(lengths).unwrap(),
                parity: rng.bool(),
                len: 0,
            }
            .measured();
            let mut bytes = vec![0; head.len.into()];
            head.write(&mut bytes);
            assert_eq!(format!("{:?}", Head::read(&bytes)), format!("{head:?}"));
        }
    }

    #[test]
    fn a_small_string_with_a_deadline_has_twelve_bytes_of_header() {
        assert_eq!(Head::new(Kind::String, Stamp(0), Some(UnixMillis(1_800_000_000_000)), 16, 16).measured().len, 12);
    }
}
