//! From a bucket's number to its node, and to a lower bound on its entries' deadlines.
//!
//! The root lists pages, and a page lists the nodes of 256 buckets, so growth never copies much. A page whose
//! entries have had a deadline also has a node of bounds, one a bucket, and the least of them in the root.

use ebb_store::{Body, BodyMut, NodeId, UnixMillis};

use super::{BUCKETS, HEADER};
use crate::bytes::{At, Fixed};

const PAGE_BUCKETS: usize = 256;
const NONE: NodeId = NodeId::ROOT;

const NODES: At<NodeId> = At::new(0);
const BOUNDS: At<NodeId> = At::new(NODES.end());
const LEAST: At<Bound> = At::new(BOUNDS.end());
const PAGE_RECORD: usize = LEAST.end();

/// No deadline is earlier than this. It is stored inverted, so that fresh zeros mean that there is none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bound(u64);

impl Bound {
    pub const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub fn new(deadline: Option<UnixMillis>) -> Self {
        deadline.map_or(Self::NEVER, |deadline| Self(deadline.0.max(0) as u64))
    }

    pub fn deadline(self) -> Option<UnixMillis> {
        i64::try_from(self.0).ok().map(UnixMillis)
    }
}

impl Fixed for Bound {
    const LEN: usize = u64::LEN;

    fn load(bytes: &[u8]) -> Self {
        Self(!u64::load(bytes))
    }

    fn store(self, bytes: &mut [u8]) {
        (!self.0).store(bytes);
    }
}

/// The offset in the root of the record of a bucket's page.
#[inline(always)]
fn page(bucket: usize) -> usize {
    HEADER + bucket / PAGE_BUCKETS * PAGE_RECORD
}

/// A bucket's cell in its page's nodes or bounds.
#[inline(always)]
fn cell<T: Fixed>(bucket: usize) -> At<T> {
    At::new(bucket % PAGE_BUCKETS * T::LEN)
}

#[inline(always)]
pub fn len(root: &[u8]) -> usize {
    BUCKETS.get(root) as usize
}

#[inline(always)]
pub fn node(body: Body, bucket: usize) -> NodeId {
    cell(bucket).get(body.get(NODES.after(page(bucket)).get(body.root())))
}

/// Adds a last bucket.
pub fn push(body: &mut BodyMut, node: NodeId) {
    let bucket = len(body.get(NodeId::ROOT));
    let page = page(bucket);
    if bucket.is_multiple_of(PAGE_BUCKETS) {
        let nodes = body.add_node(0);
        NODES.set(body.splice(NodeId::ROOT, page..page, PAGE_RECORD), nodes);
    }
    let root = body.get_mut(NodeId::ROOT);
    BUCKETS.update(root, |buckets| buckets + 1);
    let (nodes, bounds) = (NODES.after(page).get(root), BOUNDS.after(page).get(root));
    node.store(extend(body, nodes, NodeId::LEN));
    if bounds != NONE {
        extend(body, bounds, Bound::LEN);
    }
}

fn extend<'a>(body: &'a mut BodyMut, node: NodeId, len: usize) -> &'a mut [u8] {
    let end = body.get(node).len();
    body.splice(node, end..end, len)
}

/// Forgets the last bucket.
pub fn pop(body: &mut BodyMut) {
    let root = body.get_mut(NodeId::ROOT);
    BUCKETS.update(root, |buckets| buckets - 1);
    let (page, kept) = (page(len(root)), len(root) % PAGE_BUCKETS);
    let (nodes, bounds) = (NODES.after(page).get(root), BOUNDS.after(page).get(root));
    for (node, width) in [(nodes, NodeId::LEN), (bounds, Bound::LEN)] {
        match (node, kept) {
            (NONE, _) => {}
            (_, 0) => body.remove_node(node),
            _ => _ = body.splice(node, kept * width..(kept + 1) * width, 0),
        }
    }
    if kept == 0 {
        body.splice(NodeId::ROOT, page..page + PAGE_RECORD, 0);
    }
}

pub fn bound(body: Body, bucket: usize) -> Bound {
    match BOUNDS.after(page(bucket)).get(body.root()) {
        NONE => Bound::NEVER,
        bounds => cell(bucket).get(body.get(bounds)),
    }
}

/// Makes a bucket's bound no later than `bound`.
#[inline]
pub fn lower(body: &mut BodyMut, bucket: usize, bound: Bound) {
    if bound == Bound::NEVER {
        return;
    }
    let (page, root) = (page(bucket), body.get_mut(NodeId::ROOT));
    LEAST.after(page).update(root, |least| least.min(bound));
    let (nodes, mut bounds) = (NODES.after(page).get(root), BOUNDS.after(page).get(root));
    if bounds == NONE {
        bounds = body.add_node(body.get(nodes).len() / NodeId::LEN * Bound::LEN);
        BOUNDS.after(page).set(body.get_mut(NodeId::ROOT), bounds);
    }
    cell(bucket).update(body.get_mut(bounds), |old: Bound| old.min(bound));
}

fn pages(root: &[u8]) -> impl Iterator<Item = Bound> {
    root[HEADER..].as_chunks::<PAGE_RECORD>().0.iter().map(|record| LEAST.get(record))
}

pub fn earliest(root: &[u8]) -> Bound {
    pages(root).min().unwrap_or(Bound::NEVER)
}

/// The buckets whose bound is before `now`.
pub fn due(body: Body, now: Bound) -> impl Iterator<Item = usize> {
    let pages = pages(body.root()).enumerate().filter(move |&(_, least)| least < now);
    pages
        .flat_map(move |(index, _)| buckets_from(body.root(), index * PAGE_BUCKETS))
        .filter(move |&bucket| bound(body, bucket) < now)
}

fn buckets_from(root: &[u8], first: usize) -> std::ops::Range<usize> {
    first..len(root).min(first + PAGE_BUCKETS)
}

/// Offers each bucket whose bound is before `now` to `sweep`, which returns its true bound, or `None` to stop.
pub fn sweep(body: &mut BodyMut, now: Bound, mut sweep: impl FnMut(&mut BodyMut, usize) -> Option<Bound>) {
    for first in (0..len(body.get(NodeId::ROOT))).step_by(PAGE_BUCKETS) {
        let (page, root) = (page(first), body.get(NodeId::ROOT));
        if LEAST.after(page).get(root) >= now {
            continue;
        }
        let (bounds, mut least) = (BOUNDS.after(page).get(root), Bound::NEVER);
        for bucket in buckets_from(root, first) {
            let mut bound: Bound = cell(bucket).get(body.get(bounds));
            if bound < now {
                let Some(exact) = sweep(body, bucket) else { return };
                cell(bucket).set(body.get_mut(bounds), exact);
                bound = exact;
            }
            least = least.min(bound);
        }
        LEAST.after(page).set(body.get_mut(NodeId::ROOT), least);
        if least == Bound::NEVER {
            BOUNDS.after(page).set(body.get_mut(NodeId::ROOT), NONE);
            body.remove_node(bounds);
        }
    }
}
