//! Hashes. A small one keeps the order in which fields came, as in Redis.
//!
//! ```text
//! name length × 4 + whether there is a deadline × 2   value length   [deadline]   name   value
//!                       varint                           varint        varint
//! ```
//!
//! A name of 1 to 8 bytes with a value of 1 to 16 and no deadline has one odd byte for both lengths instead.
//!
//! A field lives through the millisecond of its deadline. The key's member deadline is kept no later than any field's.

use ebb_store::{Body, BodyMut, NodeId, OutOfMemory, UnixMillis};
use fastrand::Rng;
use smallvec::SmallVec;

use crate::map::{self, Draft, Layout, Spot};
use crate::members::Members;
use crate::{format, table, varint};

const MOST_PACKED: usize = 512;
const SHORT: u8 = 1;
const TIMED: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub deadline: Option<UnixMillis>,
}

impl<'a> Field<'a> {
    /// The field that `bytes` starts with, and the length of its entry.
    #[inline(always)]
    fn parse(bytes: &'a [u8]) -> (Self, usize) {
        let at = &mut 0;
        let (name_len, value_len, deadline) = if bytes[0] & SHORT != 0 {
            *at = 1;
            (usize::from(bytes[0] >> 5) + 1, usize::from(bytes[0] >> 1 & 15) + 1, None)
        } else {
            let (first, value_len) = (varint::read(bytes, at), varint::read(bytes, at));
            let deadline = (first & TIMED != 0).then(|| UnixMillis(varint::read_long(bytes, at) as i64));
            (first as usize >> 2, value_len as usize, deadline)
        };
        let (name, rest) = bytes[*at..].split_at(name_len);
        (Self { name, value: &rest[..value_len], deadline }, *at + name.len() + value_len)
    }

    /// Writes all of the entry that comes before the name.
    #[inline(always)]
    fn header(self, buffer: &mut [u8; 32]) -> &[u8] {
        let (name_len, value_len, mut len) = (self.name.len() as u64, self.value.len() as u64, 0);
        let push = |number| varint::write(number, buffer, &mut len);
        match (name_len, value_len, self.deadline) {
            (1..=8, 1..=16, None) => (buffer[0], len) = (((name_len - 1) << 5 | (value_len - 1) << 1) as u8 | SHORT, 1),
            (_, _, None) => [name_len << 2, value_len].into_iter().for_each(push),
            (_, _, Some(UnixMillis(time))) => {
                [name_len << 2 | TIMED, value_len, time.max(0) as u64].into_iter().for_each(push);
            }
        }
        &buffer[..len]
    }

    #[inline(always)]
    fn read(entry: &'a [u8]) -> Self {
        Self::parse(entry).0
    }

    #[inline(always)]
    fn is_expired(self, now: UnixMillis) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now)
    }
}

struct Entry;

impl Layout for Entry {
    #[inline(always)]
    fn parse(bytes: &[u8]) -> (&[u8], usize) {
        let (field, len) = Field::parse(bytes);
        (field.name, len)
    }

    #[inline(always)]
    fn deadline(entry: &[u8]) -> Option<UnixMillis> {
        Field::read(entry).deadline
    }
}

/// A hash as it is at one time: fields that have expired and are yet to be removed do not show.
#[derive(Clone, Copy)]
pub struct Hash<'a> {
    body: Body<'a>,
    now: UnixMillis,
}

impl<'a> Hash<'a> {
    /// Shows every stored field, whatever its deadline.
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self::at(body, UnixMillis(0))
    }

    #[inline]
    pub fn at(body: Body<'a>, now: UnixMillis) -> Self {
        Self { body, now }
    }

    /// Whether the fields are packed in the root.
    pub fn is_packed(self) -> bool {
        !format::is_table(self.body.root())
    }

    /// No stored field's deadline is earlier than this. It is exact in a packed hash.
    pub fn earliest_deadline(self) -> Option<UnixMillis> {
        if self.is_packed() {
            Self::new(self.body).iter().filter_map(|field| field.deadline).min()
        } else {
            table::earliest_deadline(self.body.root())
        }
    }

    /// The number of fields, with any that have expired. Unlike [`Members::len`], it never has to look at them.
    pub fn stored_len(self) -> usize {
        format::len(self.body.root())
    }

    fn count_expired(self) -> usize {
        match self.now {
            UnixMillis(0) => 0,
            now if self.is_packed() => Self::new(self.body).iter().filter(|field| field.is_expired(now)).count(),
            now => table::count_expired::<Entry>(self.body, now),
        }
    }

    #[inline(always)]
    fn live(self, entry: &'a [u8]) -> Option<Field<'a>> {
        Some(Field::read(entry)).filter(|field| !field.is_expired(self.now))
    }
}

impl<'a> Members<'a> for Hash<'a> {
    type Item = Field<'a>;

    fn name(field: Field<'a>) -> &'a [u8] {
        field.name
    }

    fn len(self) -> usize {
        self.stored_len() - self.count_expired()
    }

    #[inline]
    fn get(self, name: &[u8]) -> Option<Field<'a>> {
        self.live(map::find::<Entry>(self.body, name)?.1)
    }

    #[inline]
    fn prefetch(self, name: &[u8]) {
        format::prefetch(self.body, name);
    }

    fn iter(self) -> impl Iterator<Item = Field<'a>> {
        map::iter::<Entry>(self.body).filter_map(move |entry| self.live(entry))
    }

    fn scan(self, cursor: u64, mut visit: impl FnMut(Field<'a>)) -> u64 {
        map::scan::<Entry>(self.body, cursor, |entry| self.live(entry).into_iter().for_each(&mut visit))
    }

    fn random(self, rng: &mut Rng) -> Option<Field<'a>> {
        const TRIES: usize = 32;
        let drawn = (0..TRIES).find_map(|_| self.live(map::random::<Entry>(self.body, rng)?));
        drawn.or_else(|| rng.choose_multiple(self.iter(), 1).pop())
    }
}

/// What becomes of a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Keep,
    Deadline(Option<UnixMillis>),
    Remove,
}

pub struct HashMut<'a> {
    body: BodyMut<'a>,
    now: UnixMillis,
}

impl<'a> HashMut<'a> {
    /// Treats every stored field as live.
    #[inline]
    pub fn new(body: BodyMut<'a>) -> Self {
        Self::at(body, UnixMillis(0))
    }

    /// Treats fields that have expired by `now` as missing.
    #[inline]
    pub fn at(body: BodyMut<'a>, now: UnixMillis) -> Self {
        Self { body, now }
    }

    #[inline]
    pub fn view(&self) -> Hash<'_> {
        Hash::at(self.body.view(), self.now)
    }

    /// Where a field is stored, and what it holds.
    #[inline(always)]
    fn find(&self, name: &[u8]) -> Option<(Spot, Field<'_>)> {
        map::find::<Entry>(self.body.view(), name).map(|(spot, entry)| (spot, Field::read(entry)))
    }

    /// Sets a field's value and deadline. Returns whether the field is new.
    pub fn insert(&mut self, field: Field) -> Result<bool, OutOfMemory> {
        let found = self.find(field.name);
        let is_new = found.as_ref().is_none_or(|(_, old)| old.is_expired(self.now));
        self.put(field, found.map(|(spot, old)| (spot, old.deadline)))?;
        Ok(is_new)
    }

    /// `old` is where the field is stored, and its deadline there.
    #[inline(always)]
    fn put(&mut self, field: Field, old: Option<(Spot, Option<UnixMillis>)>) -> Result<(), OutOfMemory> {
        let (Field { name, value, deadline }, buffer) = (field, &mut [0; 32]);
        let (parts, was_timed) = (&[field.header(buffer), name, value], matches!(old, Some((_, Some(_)))));
        match (old, Draft { name, parts, deadline }) {
            (Some((spot, _)), draft) => map::replace::<Entry>(&mut self.body, spot, draft)?,
            (None, draft) => map::insert::<Entry>(&mut self.body, draft, None, MOST_PACKED)?,
        }
        if deadline.is_some() && self.body.member_deadline().is_none_or(|due| deadline < Some(due)) {
            self.body.set_member_deadline(deadline);
        } else if deadline.is_none() && was_timed {
            self.forget_deadline();
        }
        Ok(())
    }

    /// Does to a field, if it is there, what `decide` makes of it. Returns what that was.
    #[inline]
    pub fn edit(&mut self, name: &[u8], decide: impl FnOnce(Field) -> Edit) -> Result<Option<Edit>, OutOfMemory> {
        let Some((spot, old)) = self.find(name).filter(|(_, old)| !old.is_expired(self.now)) else { return Ok(None) };
        let (edit, old_deadline) = (decide(old), old.deadline);
        match edit {
            Edit::Keep => {}
            Edit::Deadline(deadline) => {
                self.body.reserve(old.value.len())?;
                let value = SmallVec::<u8, 256>::from(old.value);
                self.put(Field { name, value: &value, deadline }, Some((spot, old_deadline)))?;
            }
            Edit::Remove => {
                map::remove(&mut self.body, spot);
                if old_deadline.is_some() {
                    self.forget_deadline();
                }
            }
        }
        Ok(Some(edit))
    }

    /// Returns whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        self.edit(name, |_| Edit::Remove) == Ok(Some(Edit::Remove))
    }

    /// Clears a packed hash's member deadline once no field has one, so that it is saved in the older format.
    fn forget_deadline(&mut self) {
        let root = self.body.get(NodeId::ROOT);
        let is_timed = |first: u8| first & (SHORT | TIMED as u8) == TIMED as u8;
        if !format::is_table(root) && !map::packed::<Entry>(root).any(|(_, range)| is_timed(root[range.start])) {
            self.body.set_member_deadline(None);
        }
    }

    /// Removes up to `limit` expired fields, in time that `limit` bounds, and returns how many. `goes` is given
    /// each name.
    ///
    /// It brings the member deadline up to date, which is then in the past only if there is more to do. In a large
    /// hash that counts as a change even if no field goes.
    pub fn expire(&mut self, limit: usize, mut goes: impl FnMut(&[u8])) -> usize {
        let mut goes = |entry: &[u8]| goes(Field::read(entry).name);
        let removed = if self.view().is_packed() {
            let root = self.body.get(NodeId::ROOT);
            let entries = map::packed::<Entry>(root).map(|(_, range)| range);
            let expired = entries.filter(|range| self.view().live(&root[range.clone()]).is_none());
            let expired: Vec<_> = expired.take(limit).inspect(|range| goes(&root[range.clone()])).collect();
            for range in expired.iter().rev() {
                map::remove(&mut self.body, Spot::Packed(range.clone()));
            }
            expired.len()
        } else {
            table::expire::<Entry>(&mut self.body, self.now, limit, goes)
        };
        self.body.set_member_deadline(self.view().earliest_deadline());
        removed
    }
}
