//! From a member to the leaf that holds it: a table of (hash, leaf), one for each member.
//!
//! The member itself is stored once, in its leaf. Members of one leaf with equal hashes have equal entries here,
//! and any of those stands for any of them.

use ebb_store::{Body, BodyMut, NodeId};

use super::{Scored, run};
use crate::bytes::At;
use crate::table::{self, Entries, Spot};

const HASH: At<u32> = At::new(0);
const LEAF: At<NodeId> = At::new(HASH.end());

struct Link;

impl Entries for Link {
    #[inline]
    fn hash(_: Body, entry: &[u8]) -> u32 {
        HASH.get(entry)
    }
}

#[inline(always)]
fn link(hash: u32, leaf: NodeId) -> [u8; LEAF.end()] {
    let mut link = [0; LEAF.end()];
    HASH.set(&mut link, hash);
    LEAF.set(&mut link, leaf);
    link
}

#[inline]
fn spot(body: Body, hash: u32, leaf: NodeId) -> Spot {
    let link = link(hash, leaf);
    let found = table::find(body, hash, |entry| (entry == link).then_some(()));
    found.expect("every member is in the index").0
}

/// Offers `search` each leaf that has a member of this hash, until it finds something.
#[inline(always)]
pub fn find<T>(body: Body, hash: u32, mut search: impl FnMut(NodeId) -> Option<T>) -> Option<T> {
    let check = |entry: &[u8]| (HASH.get(entry) == hash).then(|| search(LEAF.get(entry)))?;
    table::find(body, hash, check).map(|(_, found)| found)
}

pub fn scan<'a>(body: Body<'a>, cursor: u64, mut visit: impl FnMut(Scored<'a>)) -> u64 {
    table::scan(body, cursor, |link| {
        run::entries(body, LEAF.get(link))
            .filter(|entry| entry.hash(body) == HASH.get(link))
            .for_each(|entry| visit(entry.scored(body)));
    })
}

/// Overwrites the root with the index of some leaves.
pub fn build(body: &mut BodyMut, leaves: impl Iterator<Item = NodeId>) {
    let (view, mut links) = (body.view(), Vec::new());
    leaves.for_each(|leaf| links.extend(run::entries(view, leaf).map(|entry| link(entry.hash(view), leaf))));
    table::build::<Link>(body, links.iter().map(|link| &link[..]));
}

#[inline]
pub fn insert(body: &mut BodyMut, hash: u32, leaf: NodeId) {
    table::insert::<Link>(body, hash, &[&link(hash, leaf)], None);
}

#[inline]
pub fn remove(body: &mut BodyMut, hash: u32, leaf: NodeId) {
    table::remove(body, spot(body.view(), hash, leaf));
}

#[inline]
pub fn repoint(body: &mut BodyMut, hash: u32, from: NodeId, to: NodeId) {
    table::replace(body, spot(body.view(), hash, from), &[&link(hash, to)], None);
}

/// The hashes of some entries, with their buckets on the way into the cache.
pub fn hashes<'a>(body: Body, entries: impl Iterator<Item = run::Entry<'a>>) -> super::Few<u32> {
    entries.map(|entry| entry.hash(body)).inspect(|&hash| table::prefetch(body, hash)).collect()
}
