//! Lists, sets, sorted sets and hashes, in each of their layouts.

use ebb_collections::{End, Field, HashMut, ListMut, Members, SetMut, SortedSetMut};
use ebb_store::{BodyMut, UnixMillis};

use super::Reader;
use super::packed::{Element, Packed};
use crate::error::{Error, Result, ensure};
use crate::format::{Layout, Packing, UNKNOWN};

const EMPTY: &str = "a collection is empty";
const TWICE: &str = "a member occurs twice";
const NOT_A_SCORE: &str = "a score is not a number";
const BAD_DEADLINE: &str = "a field's deadline is out of range";

impl Reader<'_> {
    /// Reads a string, and calls `read` until it has taken every element that is packed in that.
    pub(super) fn packed(&mut self, packing: Packing, read: impl FnMut(&mut Packed) -> Result) -> Result {
        Packed::read_all(&self.string()?, packing, read)
    }

    /// The elements of a list or the members of a set.
    fn strings(&mut self, layout: Layout, add: &mut impl FnMut(&[u8]) -> Result) -> Result {
        const SINGLE_NODE: u64 = 1;
        const PACKED_NODE: u64 = 2;
        match layout {
            Layout::Packed(packing) => self.packed(packing, |packed| add(&packed.text()?)),
            Layout::Ziplists => self.repeat(|it| it.strings(Layout::Packed(Packing::Ziplist), add)),
            Layout::Quicklist => self.repeat(|it| match it.length()? {
                SINGLE_NODE => add(&it.string()?),
                PACKED_NODE => it.strings(Layout::Packed(Packing::Listpack), add),
                _ => Err(Error::Damaged("a list's node has an unknown form")),
            }),
            _ => self.repeat(|it| add(&it.string()?)),
        }
    }

    fn text_score(&mut self) -> Result<f64> {
        match self.byte()? {
            253 => Ok(f64::NAN),
            254 => Ok(f64::INFINITY),
            255 => Ok(f64::NEG_INFINITY),
            len => parse_score(self.input.take(len.into())?),
        }
    }
}

pub fn list(reader: &mut Reader, layout: Layout, body: BodyMut) -> Result {
    let mut list = ListMut::new(body);
    reader.strings(layout, &mut |element| Ok(list.push(End::Tail, std::iter::once(element))?))?;
    ensure(!list.view().is_empty(), EMPTY)
}

pub fn set(reader: &mut Reader, layout: Layout, body: BodyMut) -> Result {
    let mut set = SetMut::new(body);
    reader.strings(layout, &mut |member| ensure(set.insert(member)?, TWICE))?;
    ensure(!set.view().is_empty(), EMPTY)
}

fn parse_score(text: &[u8]) -> Result<f64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(Error::Damaged(NOT_A_SCORE))
}

pub fn sorted_set(reader: &mut Reader, layout: Layout, body: BodyMut) -> Result {
    let mut set = SortedSetMut::new(body);
    let mut add = |member: &[u8], score: f64| {
        ensure(!score.is_nan(), NOT_A_SCORE)?;
        ensure(set.insert(member, score)?, TWICE)
    };
    match layout {
        Layout::Packed(packing) => reader.packed(packing, |packed| {
            let member = packed.text()?;
            match packed.element()? {
                Element::Int(score) => add(&member, score as f64),
                Element::Bytes(score) => add(&member, parse_score(score)?),
            }
        }),
        Layout::TextScores => reader.repeat(|it| add(&it.string()?, it.text_score()?)),
        _ => reader.repeat(|it| add(&it.string()?, f64::from_le_bytes(it.input.array()?))),
    }?;
    ensure(!set.view().is_empty(), EMPTY)
}

pub fn hash(reader: &mut Reader, layout: Layout, body: BodyMut) -> Result {
    let mut hash = HashMut::new(body);
    let mut add = |name: &[u8], value: &[u8], deadline: Option<i64>| {
        ensure(deadline.is_none_or(|time| time >= 0), BAD_DEADLINE)?;
        ensure(hash.insert(Field { name, value, deadline: deadline.map(UnixMillis) })?, TWICE)
    };
    let unless = |none, time| Some(time).filter(|&time| time != none);
    match layout {
        Layout::Packed(packing) => reader.packed(packing, |it| add(&it.text()?, &it.text()?, None)),
        Layout::PackedDeadlines => {
            let _earliest = reader.millis()?;
            reader.packed(Packing::Listpack, |it| add(&it.text()?, &it.text()?, unless(0, it.int()?)))
        }
        Layout::DeadlineOffsets => {
            let earliest = reader.millis()?;
            reader.repeat(|it| {
                let deadline = it
                    .length()?
                    .checked_sub(1)
                    .map(|offset| earliest.checked_add_unsigned(offset).ok_or(Error::Damaged(BAD_DEADLINE)));
                add(&it.string()?, &it.string()?, deadline.transpose()?)
            })
        }
        Layout::TrailingDeadlines => {
            reader.repeat(|it| add(&it.string()?, &it.string()?, unless(UNKNOWN, it.millis()?)))
        }
        _ => reader.repeat(|it| add(&it.string()?, &it.string()?, None)),
    }?;
    ensure(!hash.view().is_empty(), EMPTY)
}
