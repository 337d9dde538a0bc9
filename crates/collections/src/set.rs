//! Sets. An entry is a member's length, as a varint, and the member.
//!
//! A small set keeps the order in which members came, or numeric order while all are integers, as in Redis.

use std::cmp::Ordering;
use std::ops::Range;

use ebb_store::{Body, BodyMut, NodeId, OutOfMemory};
use fastrand::Rng;

use crate::bytes;
use crate::format::{self, FORMAT, Format, PACKED_HEADER};
use crate::map::{self, Draft, Layout, Spot};
use crate::members::{Members, room_to_fill};
use crate::varint::{self, Varint};

const MOST_PACKED: usize = 128;
const MOST_INTEGERS: usize = 512;

struct Entry;

impl Layout for Entry {
    #[inline(always)]
    fn parse(bytes: &[u8]) -> (&[u8], usize) {
        let mut at = 0;
        let len = varint::read(bytes, &mut at) as usize;
        (&bytes[at..at + len], at + len)
    }
}

fn member(entry: &[u8]) -> &[u8] {
    Entry::parse(entry).0
}

#[derive(Clone, Copy)]
pub struct Set<'a>(Body<'a>);

impl<'a> Set<'a> {
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self(body)
    }

    /// Whether the members are packed in the root.
    pub fn is_packed(self) -> bool {
        !format::is_table(self.0.root())
    }

    /// Whether they are packed in numeric order.
    pub fn is_integers(self) -> bool {
        FORMAT.get(self.0.root()) == Format::Integers
    }

    /// A test for members that is quick, but must be given integers in rising order. It needs [`Set::is_integers`].
    pub fn rising_test(self) -> impl FnMut(&[u8]) -> bool {
        let mut members = map::packed::<Entry>(self.0.root()).map(|(member, _)| member);
        let mut next = members.next();
        move |wanted| {
            while let Some(order) = next.map(|member| compare_integers(member, wanted)).filter(|order| order.is_le()) {
                next = members.next();
                if order.is_eq() {
                    return true;
                }
            }
            false
        }
    }

    #[inline(always)]
    fn find(self, name: &[u8]) -> Option<(Spot, &'a [u8])> {
        if !self.is_integers() {
            return map::find::<Entry>(self.0, name);
        }
        let range = bisect(self.0.root(), name).ok()?;
        Some((Spot::Packed(range.clone()), &self.0.root()[range]))
    }
}

impl<'a> Members<'a> for Set<'a> {
    type Item = &'a [u8];

    fn name(member: &'a [u8]) -> &'a [u8] {
        member
    }

    #[inline]
    fn len(self) -> usize {
        format::len(self.0.root())
    }

    #[inline]
    fn get(self, name: &[u8]) -> Option<&'a [u8]> {
        self.find(name).map(|(_, entry)| member(entry))
    }

    #[inline]
    fn prefetch(self, name: &[u8]) {
        format::prefetch(self.0, name);
    }

    fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        map::iter::<Entry>(self.0).map(member)
    }

    fn scan(self, cursor: u64, mut visit: impl FnMut(&'a [u8])) -> u64 {
        map::scan::<Entry>(self.0, cursor, |entry| visit(member(entry)))
    }

    fn random(self, rng: &mut Rng) -> Option<&'a [u8]> {
        map::random::<Entry>(self.0, rng).map(member)
    }
}

pub struct SetMut<'a>(BodyMut<'a>);

impl<'a> SetMut<'a> {
    #[inline]
    pub fn new(body: BodyMut<'a>) -> Self {
        Self(body)
    }

    #[inline]
    pub fn view(&self) -> Set<'_> {
        Set(self.0.view())
    }

    /// Returns whether the member is new.
    pub fn insert(&mut self, member: &[u8]) -> Result<bool, OutOfMemory> {
        let set = self.view();
        let root = set.0.root();
        let was_numeric = set.is_integers();
        let numeric = (was_numeric || root.is_empty()) && is_integer(member);
        let (at, most) = if numeric {
            let Err(at) = bisect(root, member) else { return Ok(false) };
            (was_numeric.then_some(at), MOST_INTEGERS)
        } else if set.contains(member) {
            return Ok(false);
        } else {
            (None, MOST_PACKED)
        };
        let parts = &[&*Varint::new(member.len() as u64), member];
        map::insert::<Entry>(&mut self.0, Draft { name: member, parts, deadline: None }, at, most)?;
        if numeric != was_numeric && self.view().is_packed() {
            let format = if numeric { Format::Integers } else { Format::Packed };
            FORMAT.set(self.0.get_mut(NodeId::ROOT), format);
        }
        Ok(true)
    }

    /// Gives an empty set these members, which all differ.
    pub fn fill(&mut self, mut members: Vec<&[u8]>) -> Result<(), OutOfMemory> {
        if members.is_empty() {
            return Ok(());
        }
        let (count, bytes) = (members.len(), members.iter().map(|member| member.len()).sum());
        self.0.reserve(room_to_fill(count, bytes))?;
        let mut root = Vec::with_capacity(PACKED_HEADER + bytes + count);
        root.resize(PACKED_HEADER, 0);
        let numeric = count <= MOST_INTEGERS && members.iter().all(|member| is_integer(member));
        if numeric {
            members.sort_unstable_by(|a, b| compare_integers(a, b));
            FORMAT.set(&mut root, Format::Integers);
        }
        for member in members {
            root.extend(Varint::new(member.len() as u64).iter());
            root.extend_from_slice(member);
        }
        map::fill::<Entry>(&mut self.0, root, count, if numeric { MOST_INTEGERS } else { MOST_PACKED });
        Ok(())
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let Some((spot, _)) = self.view().find(member) else { return false };
        map::remove(&mut self.0, spot);
        true
    }

    /// Removes up to `count` random members, and shows each to `visit`.
    pub fn pop(&mut self, count: usize, rng: &mut Rng, mut visit: impl FnMut(&[u8])) {
        if (1..=count).contains(&self.view().len()) {
            self.view().iter().for_each(visit);
            return bytes::clear(&mut self.0);
        }
        for _ in 0..count {
            let member = self.view().random(rng).inspect(|member| visit(member));
            match member.and_then(|member| self.view().find(member)) {
                Some((spot, _)) => map::remove(&mut self.0, spot),
                None => return,
            }
        }
    }
}

/// Where a member is in a root of integers, or would go. A length is below any digit or sign, so each entry's start shows.
fn bisect(root: &[u8], member: &[u8]) -> Result<Range<usize>, usize> {
    let (mut low, mut high) = (PACKED_HEADER, root.len());
    while low < high && !member.is_empty() {
        let start = root[..=low.midpoint(high)].iter().rposition(|&byte| byte < b'-').expect("`low` starts an entry");
        let end = start + 1 + usize::from(root[start]);
        match compare_integers(&root[start + 1..end], member) {
            Ordering::Less => low = end,
            Ordering::Greater => high = start,
            Ordering::Equal => return Ok(start..end),
        }
    }
    Err(low)
}

/// Whether `text` is the one way to write some `i64`.
fn is_integer(text: &[u8]) -> bool {
    matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..])
        && str::from_utf8(text).is_ok_and(|text| text.parse::<i64>().is_ok())
}

/// Orders two such texts by value, without parsing them.
#[inline(always)]
fn compare_integers(a: &[u8], b: &[u8]) -> Ordering {
    let magnitude = || a.len().cmp(&b.len()).then_with(|| a.iter().cmp(b));
    match (a[0] == b'-', b[0] == b'-') {
        (false, false) => magnitude(),
        (true, true) => magnitude().reverse(),
        (a_is_negative, b_is_negative) => b_is_negative.cmp(&a_is_negative),
    }
}
