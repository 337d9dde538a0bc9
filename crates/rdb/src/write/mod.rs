//! Writing. Collections take their plain layouts, which every version reads and packs again to its own settings.

mod listpack;
mod stream;

use ebb_collections::{End, Hash, List, Members, Set, SortedSet, Stream};
use ebb_store::{Body, Kind, UnixMillis};

use crate::format::{UNKNOWN, Version, code, prefix};

/// Appends to a buffer.
pub struct Writer<'a>(&'a mut Vec<u8>);

impl<'a> Writer<'a> {
    pub fn new(buffer: &'a mut Vec<u8>) -> Self {
        Self(buffer)
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// A length, or any other unsigned number.
    #[inline(always)]
    pub fn length(&mut self, len: u64) {
        if len < 0x40 { self.0.push(len as u8) } else { self.long_length(len) }
    }

    fn long_length(&mut self, len: u64) {
        match len {
            ..0x4000 => self.raw(&[prefix::LEN_14 | (len >> 8) as u8, len as u8]),
            0x4000..=0xffff_ffff => self.prefixed(prefix::LEN_32, &(len as u32).to_be_bytes()),
            _ => self.prefixed(prefix::LEN_64, &len.to_be_bytes()),
        }
    }

    #[inline(always)]
    fn count(&mut self, count: usize) {
        self.length(count as u64);
    }

    #[inline]
    fn prefixed(&mut self, prefix: u8, bytes: &[u8]) {
        self.0.push(prefix);
        self.raw(bytes);
    }

    /// A time in Unix milliseconds.
    pub fn millis(&mut self, time: i64) {
        self.raw(&time.to_le_bytes());
    }

    #[inline(always)]
    pub fn string(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.raw(bytes);
    }
}

/// A stored value, as it is at one time.
#[derive(Clone, Copy)]
pub struct Value<'a>(View<'a>);

#[derive(Clone, Copy)]
enum View<'a> {
    String(&'a [u8]),
    List(List<'a>),
    Set(Set<'a>),
    SortedSet(SortedSet<'a>),
    Hash { hash: Hash<'a>, earliest: Option<UnixMillis> },
    ValkeyHash(Hash<'a>),
    Stream(Stream<'a>),
}

impl<'a> Value<'a> {
    /// Fields that have expired by `now` are left out. There is no value if that leaves none.
    pub fn new(kind: Kind, body: Body<'a>, now: UnixMillis) -> Option<Self> {
        Some(Self(match kind {
            Kind::String => View::String(body.root()),
            Kind::List => View::List(List::new(body)),
            Kind::Set => View::Set(Set::new(body)),
            Kind::SortedSet => View::SortedSet(SortedSet::new(body)),
            Kind::Hash => {
                let hash = Some(Hash::at(body, now)).filter(|hash| !hash.is_empty())?;
                // The hash's own figure is only a bound, and may stem from a field that has gone.
                let exact = |_| hash.iter().filter_map(|field| field.deadline).min();
                View::Hash { hash, earliest: hash.earliest_deadline().and_then(exact) }
            }
            Kind::Stream => View::Stream(Stream::new(body)),
        }))
    }

    /// The value in the form that a file of `version` gives it.
    pub fn for_version(self, version: Version) -> Self {
        match self.0 {
            View::Hash { hash, earliest: Some(_) } if version == Version::VALKEY => Self(View::ValkeyHash(hash)),
            _ => self,
        }
    }

    pub fn type_byte(self) -> u8 {
        match self.0 {
            View::String(_) => code::STRING,
            View::List(_) => code::LIST,
            View::Set(_) => code::SET,
            View::SortedSet(_) => code::SORTED_SET,
            View::Hash { earliest: None, .. } => code::HASH,
            View::Hash { .. } => code::TIMED_HASH,
            View::ValkeyHash(_) => code::VALKEY_TIMED_HASH,
            View::Stream(_) => code::STREAM,
        }
    }

    /// The version that a payload or file must declare to hold it.
    pub fn version(self) -> Version {
        match self.type_byte() {
            code::TIMED_HASH => Version::FIELD_DEADLINES,
            code::VALKEY_TIMED_HASH => Version::VALKEY,
            _ => Version::COMMON,
        }
    }

    /// Writes all but the type byte.
    pub fn write(self, out: &mut Writer) {
        match self.0 {
            View::String(bytes) => out.string(bytes),
            View::List(list) => {
                out.count(list.len());
                list.iter(End::Head).for_each(|element| out.string(element));
            }
            View::Set(set) => {
                out.count(set.len());
                set.iter().for_each(|member| out.string(member));
            }
            View::SortedSet(set) => {
                out.count(set.len());
                for scored in set.iter() {
                    out.string(scored.member);
                    out.raw(&scored.score.to_le_bytes());
                }
            }
            View::Hash { hash, earliest } => write_hash(out, hash, earliest),
            View::ValkeyHash(hash) => {
                out.count(hash.len());
                for field in hash.iter() {
                    out.string(field.name);
                    out.string(field.value);
                    out.millis(field.deadline.map_or(UNKNOWN, |deadline| deadline.0));
                }
            }
            View::Stream(stream) => stream::write(out, stream),
        }
    }
}

fn write_hash(out: &mut Writer, hash: Hash, earliest: Option<UnixMillis>) {
    if let Some(UnixMillis(earliest)) = earliest {
        out.millis(earliest);
    }
    out.count(hash.len());
    for field in hash.iter() {
        if let Some(UnixMillis(earliest)) = earliest {
            out.length(field.deadline.map_or(0, |deadline| deadline.0.abs_diff(earliest) + 1));
        }
        out.string(field.name);
        out.string(field.value);
    }
}
