//! The hash table of large hashes, sets and sorted sets: linear hashing, with entries packed into their buckets.
//!
//! With `n` buckets, an entry's bucket is the low bits of its hash: as many as give a number below `n`. Growth splits
//! one bucket into itself and a new last one, and shrinkage undoes that, so nothing is ever rehashed at once.
//!
//! Read with its bits reversed, a hash is a position, and each bucket covers one interval of positions. A split or
//! merge only divides or joins intervals. So a cursor that moves from each interval to the start of the next misses
//! no entry, whatever happens to the table between its steps.

mod bucket;
mod directory;

use ebb_store::{Body, BodyMut, NodeId, UnixMillis};
use fastrand::Rng;

use self::directory::Bound;
use crate::bytes::{self, At, Parts};
use crate::format::{FORMAT, Format};

/// A node that the table keeps for its owner.
pub const ANCHOR: At<NodeId> = At::new(FORMAT.end());
const LEN: At<u64> = At::new(ANCHOR.end());
const BUCKETS: At<u32> = At::new(LEN.end());
/// No bucket has more entries than this.
const WIDEST: At<u16> = At::new(BUCKETS.end());
const HEADER: usize = WIDEST.end();

/// The bounds on the mean number of entries in a bucket.
const SPLIT_LOAD: usize = 14;
const MERGE_LOAD: usize = 9;
const BUILT_LOAD: usize = 12;
/// The cache lines of a usual bucket.
const LINES: usize = 6;

/// What the table needs to know of its entries, which are byte strings and never empty.
pub trait Entries {
    fn hash(body: Body, entry: &[u8]) -> u32;

    #[inline(always)]
    fn deadline(_entry: &[u8]) -> Option<UnixMillis> {
        None
    }
}

/// Where an entry is, until the table next changes.
#[derive(Clone, Copy)]
pub struct Spot {
    node: NodeId,
    slot: bucket::Slot,
    hash: u32,
}

#[inline(always)]
pub fn hash(body: Body, name: &[u8]) -> u32 {
    body.hash(name) as u32
}

#[inline(always)]
pub fn len(root: &[u8]) -> usize {
    LEN.get(root) as usize
}

#[inline(always)]
fn bucket_of(root: &[u8], hash: u32) -> usize {
    bucket_among(directory::len(root), hash)
}

#[inline(always)]
fn bucket_among(buckets: usize, hash: u32) -> usize {
    let mask = buckets.next_power_of_two() - 1;
    let bucket = hash as usize & mask;
    if bucket < buckets { bucket } else { bucket & mask >> 1 }
}

/// The bucket that `bucket` was split from.
fn parent(bucket: usize) -> usize {
    bucket - (1 << bucket.ilog2())
}

fn entries(body: Body<'_>, bucket: usize) -> impl Iterator<Item = &[u8]> {
    let bytes = body.get(directory::node(body, bucket));
    bucket::slots(bytes).map(move |slot| slot.entry(body, bytes))
}

/// Starts fetching the bucket for a hash.
#[inline]
pub fn prefetch(body: Body, hash: u32) {
    body.prefetch(directory::node(body, bucket_of(body.root(), hash)), LINES);
}

/// Offers `check` the entries that may have this hash, until it accepts one.
#[inline(always)]
pub fn find<'a, T>(body: Body<'a>, hash: u32, mut check: impl FnMut(&'a [u8]) -> Option<T>) -> Option<(Spot, T)> {
    let node = directory::node(body, bucket_of(body.root(), hash));
    body.prefetch(node, LINES);
    let bytes = body.get(node);
    bucket::slots(bytes)
        .filter(|slot| slot.tag == bucket::tag(hash))
        .find_map(|slot| Some((Spot { node, slot, hash }, check(slot.entry(body, bytes))?)))
}

pub fn iter(body: Body<'_>) -> impl Iterator<Item = &[u8]> {
    const AHEAD: usize = 2;
    let buckets = directory::len(body.root());
    (0..buckets).flat_map(move |bucket| {
        if bucket + AHEAD < buckets {
            body.prefetch(directory::node(body, bucket + AHEAD), LINES);
        }
        entries(body, bucket)
    })
}

/// Visits the bucket at `cursor`, and returns the cursor of the next, or 0 after the last.
pub fn scan<'a>(body: Body<'a>, cursor: u64, visit: impl FnMut(&'a [u8])) -> u64 {
    let bucket = bucket_of(body.root(), cursor as u32);
    entries(body, bucket).for_each(visit);
    let buckets = directory::len(body.root());
    let full = buckets.next_power_of_two();
    let is_split = bucket >= full / 2 || bucket + full / 2 < buckets;
    let mask = if is_split { full - 1 } else { full / 2 - 1 };
    (bucket as u64 | !mask as u64).reverse_bits().wrapping_add(1).reverse_bits()
}

/// Draws from a grid of buckets by slots until it hits an entry, so that each is equally likely.
pub fn random<'a>(body: Body<'a>, rng: &mut Rng) -> &'a [u8] {
    let root = body.root();
    let widest = len(root).min(WIDEST.get(root).into());
    loop {
        let bytes = body.get(directory::node(body, rng.usize(..directory::len(root))));
        let index = rng.usize(..widest);
        if index < bucket::count(bytes)
            && let Some(slot) = bucket::slots(bytes).nth(index)
        {
            return slot.entry(body, bytes);
        }
    }
}

/// Overwrites the root with a table of some entries, writing each bucket once.
pub fn build<'a, E: Entries>(body: &mut BodyMut, entries: impl Iterator<Item = &'a [u8]>) {
    let hashed: Vec<_> = entries.map(|entry| (E::hash(body.view(), entry), entry)).collect();
    let buckets = hashed.len().div_ceil(BUILT_LOAD).max(1);
    // Each bucket's entries are chained: one more than the index of its last, and of the one before each.
    let (mut last, mut before) = (vec![0; buckets], vec![0; hashed.len()]);
    for (index, &(hash, _)) in hashed.iter().enumerate() {
        before[index] = std::mem::replace(&mut last[bucket_among(buckets, hash)], index as u32 + 1);
    }
    let root = body.splice(NodeId::ROOT, 0..body.get(NodeId::ROOT).len(), HEADER);
    FORMAT.set(root, Format::Table);
    LEN.set(root, hashed.len() as u64);
    let mut own = Vec::new();
    for (bucket, last) in last.into_iter().enumerate() {
        own.clear();
        let chain = std::iter::successors(last.checked_sub(1), |&index| before[index as usize].checked_sub(1));
        own.extend(chain.map(|index| hashed[index as usize]));
        let node = bucket::create(body, &own);
        directory::push(body, node);
        widen(body.get_mut(NodeId::ROOT), own.len());
        directory::lower(body, bucket, Bound::new(own.iter().filter_map(|(_, entry)| E::deadline(entry)).min()));
    }
}

/// Adds an entry, without looking for an equal one.
#[inline]
pub fn insert<E: Entries>(body: &mut BodyMut, hash: u32, entry: Parts, deadline: Option<UnixMillis>) {
    let bucket = bucket_of(body.get(NodeId::ROOT), hash);
    let width = bucket::insert(body, directory::node(body.view(), bucket), hash, entry);
    directory::lower(body, bucket, Bound::new(deadline));
    let root = body.get_mut(NodeId::ROOT);
    LEN.update(root, |len| len + 1);
    widen(root, width);
    if len(root) > directory::len(root) * SPLIT_LOAD {
        split::<E>(body);
    }
}

#[inline]
fn widen(root: &mut [u8], width: usize) {
    WIDEST.update(root, |widest| widest.max(width as u16));
}

/// Overwrites an entry with one of the same hash.
#[inline]
pub fn replace(body: &mut BodyMut, spot: Spot, entry: Parts, deadline: Option<UnixMillis>) {
    bucket::replace(body, spot.node, spot.slot, spot.hash, entry);
    directory::lower(body, bucket_of(body.get(NodeId::ROOT), spot.hash), Bound::new(deadline));
}

/// Removing the last entry clears the whole value.
#[inline]
pub fn remove(body: &mut BodyMut, spot: Spot) {
    bucket::remove(body, spot.node, spot.slot);
    shrink(body, 1);
}

#[inline]
fn shrink(body: &mut BodyMut, removed: usize) {
    let root = body.get_mut(NodeId::ROOT);
    LEN.update(root, |len| len - removed as u64);
    let len = len(root);
    if len == 0 {
        return bytes::clear(body);
    }
    for _ in len.div_ceil(MERGE_LOAD)..directory::len(root) {
        merge(body);
    }
}

fn split<E: Entries>(body: &mut BodyMut) {
    let view = body.view();
    let new = directory::len(view.root());
    let (old, bit) = (parent(new), 1 << new.ilog2());
    let (node, bound) = (directory::node(view, old), directory::bound(view, old));
    let bytes = view.get(node);
    let (mut staying, mut leaving) = (Vec::with_capacity(32), Vec::with_capacity(32));
    for slot in bucket::slots(bytes) {
        let hash = slot.stored_hash(bytes);
        let hash = hash.unwrap_or_else(|| E::hash(view, slot.entry(view, bytes)));
        if hash & bit == 0 { staying.push(slot) } else { leaving.push(slot) }
    }
    let (staying, leaving) = (bucket::subset(bytes, &staying), bucket::subset(bytes, &leaving));
    bytes::write(body, node, 0..bytes.len(), &[&staying]);
    let added = bytes::add_node(body, &[&leaving]);
    directory::push(body, added);
    directory::lower(body, new, bound);
}

fn merge(body: &mut BodyMut) {
    let view = body.view();
    let last = directory::len(view.root()) - 1;
    let (node, bound) = (directory::node(view, last), directory::bound(view, last));
    let (into, entries) = (directory::node(view, parent(last)), view.get(node).to_vec());
    let width = bucket::absorb(body, into, &entries);
    widen(body.get_mut(NodeId::ROOT), width);
    body.remove_node(node);
    directory::pop(body);
    directory::lower(body, parent(last), bound);
}

/// No entry's deadline is earlier than this.
pub fn earliest_deadline(root: &[u8]) -> Option<UnixMillis> {
    directory::earliest(root).deadline()
}

fn is_expired<E: Entries>(entry: &[u8], now: UnixMillis) -> bool {
    E::deadline(entry).is_some_and(|deadline| deadline < now)
}

pub fn count_expired<E: Entries>(body: Body, now: UnixMillis) -> usize {
    let due = directory::due(body, Bound::new(Some(now)));
    due.flat_map(|bucket| entries(body, bucket)).filter(|entry| is_expired::<E>(entry, now)).count()
}

/// Removes up to `limit` entries whose deadlines are before `now`, from at most `limit` buckets.
pub fn expire<E: Entries>(body: &mut BodyMut, now: UnixMillis, limit: usize, mut goes: impl FnMut(&[u8])) -> usize {
    let (mut removed, mut swept, mut expired) = (0, 0, Vec::new());
    directory::sweep(body, Bound::new(Some(now)), |body, bucket| {
        if removed == limit || swept == limit {
            return None;
        }
        swept += 1;
        let view = body.view();
        let node = directory::node(view, bucket);
        let (bytes, mut bound) = (view.get(node), Bound::NEVER);
        for slot in bucket::slots(bytes) {
            let entry = slot.entry(view, bytes);
            if is_expired::<E>(entry, now) && removed < limit {
                goes(entry);
                expired.push(slot);
                removed += 1;
            } else {
                bound = bound.min(Bound::new(E::deadline(entry)));
            }
        }
        bucket::remove_all(body, node, &expired);
        expired.clear();
        Some(bound)
    });
    if removed > 0 {
        shrink(body, removed);
    }
    removed
}
