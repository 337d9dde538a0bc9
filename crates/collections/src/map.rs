//! Entries with unique names: what a hash and a set are made of.
//!
//! While there are few, they are packed end to end in the root. Then they move, unchanged, to the table, and stay.

use std::marker::PhantomData;
use std::ops::Range;

use ebb_store::{Body, BodyMut, NodeId, OutOfMemory, UnixMillis};
use either::Either;
use fastrand::Rng;

use crate::bytes::{self, Parts};
use crate::format::{self, COUNT, PACKED_HEADER};
use crate::table::{self, Entries};

/// An entry up to this long may always be packed. It covers all that Redis keeps in order by default.
const SHORT_ENTRY: usize = 144;
/// A longer one may be packed while the root is no larger than this.
const SMALL_ROOT: usize = 4096;

pub trait Layout {
    /// The name in the entry that `bytes` starts with, and that entry's length.
    fn parse(bytes: &[u8]) -> (&[u8], usize);

    #[inline(always)]
    fn deadline(_entry: &[u8]) -> Option<UnixMillis> {
        None
    }
}

impl<L: Layout> Entries for L {
    #[inline]
    fn hash(body: Body, entry: &[u8]) -> u32 {
        table::hash(body, L::parse(entry).0)
    }

    #[inline(always)]
    fn deadline(entry: &[u8]) -> Option<UnixMillis> {
        <L as Layout>::deadline(entry)
    }
}

/// Where an entry is, until the next change.
pub enum Spot {
    Packed(Range<usize>),
    Table(table::Spot),
}

/// The name and place of each packed entry.
#[inline(always)]
pub fn packed<L: Layout>(root: &[u8]) -> impl Iterator<Item = (&[u8], Range<usize>)> {
    Packed::<L> { rest: root.get(PACKED_HEADER..).unwrap_or_default(), end: root.len(), layout: PhantomData }
}

/// A type of its own, since `iter::from_fn` may be left as a call for each entry.
struct Packed<'a, L> {
    rest: &'a [u8],
    end: usize,
    layout: PhantomData<L>,
}

impl<'a, L: Layout> Iterator for Packed<'a, L> {
    type Item = (&'a [u8], Range<usize>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let ((name, len), start) = (L::parse(self.rest), self.end - self.rest.len());
        self.rest = &self.rest[len..];
        Some((name, start..start + len))
    }
}

#[inline(always)]
pub fn find<'a, L: Layout>(body: Body<'a>, name: &[u8]) -> Option<(Spot, &'a [u8])> {
    let root = body.root();
    if format::is_table(root) {
        let check = |entry| (L::parse(entry).0 == name).then_some(entry);
        let (spot, entry) = table::find(body, table::hash(body, name), check)?;
        return Some((Spot::Table(spot), entry));
    }
    let (_, range) = packed::<L>(root).find(|&(other, _)| bytes::same(other, name))?;
    Some((Spot::Packed(range.clone()), &root[range]))
}

pub fn iter<L: Layout>(body: Body<'_>) -> impl Iterator<Item = &[u8]> {
    let root = body.root();
    if format::is_table(root) {
        Either::Left(table::iter(body))
    } else {
        Either::Right(packed::<L>(root).map(|(_, range)| &root[range]))
    }
}

pub fn scan<'a, L: Layout>(body: Body<'a>, cursor: u64, visit: impl FnMut(&'a [u8])) -> u64 {
    if format::is_table(body.root()) {
        return table::scan(body, cursor, visit);
    }
    iter::<L>(body).for_each(visit);
    0
}

pub fn random<'a, L: Layout>(body: Body<'a>, rng: &mut Rng) -> Option<&'a [u8]> {
    match format::len(body.root()) {
        0 => None,
        _ if format::is_table(body.root()) => Some(table::random(body, rng)),
        len => iter::<L>(body).nth(rng.usize(..len)),
    }
}

/// An entry to be written.
#[derive(Clone, Copy)]
pub struct Draft<'a> {
    pub name: &'a [u8],
    pub parts: Parts<'a>,
    pub deadline: Option<UnixMillis>,
}

#[inline(always)]
fn may_pack(root: &[u8], entry_len: usize) -> bool {
    entry_len <= SHORT_ENTRY || root.len() + entry_len <= SMALL_ROOT
}

/// Adds an entry whose name is new. It is packed, at offset `at` or else last, if fewer than `most_packed` are.
#[inline(always)]
pub fn insert<L: Layout>(
    body: &mut BodyMut,
    draft: Draft,
    at: Option<usize>,
    most_packed: usize,
) -> Result<(), OutOfMemory> {
    let len = bytes::total_len(draft.parts);
    body.reserve(len)?;
    let root = body.get(NodeId::ROOT);
    if !format::is_table(root) {
        if format::len(root) < most_packed && may_pack(root, len) {
            let header = if root.is_empty() { PACKED_HEADER } else { 0 };
            let at = at.unwrap_or(root.len());
            bytes::fill(&mut body.splice(NodeId::ROOT, at..at, header + len)[header..], draft.parts);
            COUNT.update(body.get_mut(NodeId::ROOT), |count| count + 1);
            return Ok(());
        }
        unpack::<L>(body);
    }
    insert_in_table::<L>(body, draft);
    Ok(())
}

/// Overwrites an entry with one of the same name.
#[inline(always)]
pub fn replace<L: Layout>(body: &mut BodyMut, spot: Spot, draft: Draft) -> Result<(), OutOfMemory> {
    let len = bytes::total_len(draft.parts);
    body.reserve(len)?;
    match spot {
        Spot::Table(spot) => table::replace(body, spot, draft.parts, draft.deadline),
        Spot::Packed(range) if len <= range.len() || may_pack(body.get(NodeId::ROOT), len) => {
            bytes::write(body, NodeId::ROOT, range, draft.parts);
        }
        Spot::Packed(range) => {
            cut(body, range);
            unpack::<L>(body);
            insert_in_table::<L>(body, draft);
        }
    }
    Ok(())
}

#[inline(always)]
fn insert_in_table<L: Layout>(body: &mut BodyMut, draft: Draft) {
    table::insert::<L>(body, table::hash(body.view(), draft.name), draft.parts, draft.deadline);
}

#[cold]
fn unpack<L: Layout>(body: &mut BodyMut) {
    let root = body.get(NodeId::ROOT).to_vec();
    tabulate::<L>(body, &root);
}

fn tabulate<L: Layout>(body: &mut BodyMut, root: &[u8]) {
    table::build::<L>(body, packed::<L>(root).map(|(_, range)| &root[range]));
}

/// Gives an empty map `count` entries with different names, which follow a packed header in `root`.
pub fn fill<L: Layout>(body: &mut BodyMut, mut root: Vec<u8>, count: usize, most_packed: usize) {
    if count <= most_packed && packed::<L>(&root).all(|(_, range)| may_pack(&root[..range.start], range.len())) {
        COUNT.set(&mut root, count as u16);
        bytes::write(body, NodeId::ROOT, 0..0, &[&root]);
    } else {
        tabulate::<L>(body, &root);
    }
}

fn cut(body: &mut BodyMut, range: Range<usize>) {
    COUNT.update(body.get_mut(NodeId::ROOT), |count| count - 1);
    body.splice(NodeId::ROOT, range, 0);
}

#[inline]
pub fn remove(body: &mut BodyMut, spot: Spot) {
    match spot {
        Spot::Table(spot) => table::remove(body, spot),
        Spot::Packed(_) if format::len(body.get(NodeId::ROOT)) == 1 => bytes::clear(body),
        Spot::Packed(range) => cut(body, range),
    }
}
