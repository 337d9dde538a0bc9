//! Sorted sets: members in order of score, then of their bytes.
//!
//! A small one is a single [`run`] in the root. A large one is a [`tree`] of runs, with an [`index`] from each member to
//! its leaf. Every range is first turned into ranks. A score is never NaN, and -0 is stored as 0.

mod index;
mod range;
mod run;
mod tree;

use std::cmp::Ordering;
use std::ops::{Bound, Range};

use ebb_store::{Body, BodyMut, NodeId, OutOfMemory};
use fastrand::Rng;
use smallvec::SmallVec;

pub use self::range::Walk;
use self::run::Entry;
use crate::format::{self, PACKED_HEADER};
use crate::members::{Members, room_to_fill};
use crate::{bytes, table};

const MOST_PACKED: usize = 128;

/// One item for each entry or child of a node of the tree.
type Few<T> = SmallVec<T, 64>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored<'a> {
    pub member: &'a [u8],
    pub score: f64,
}

impl Scored<'_> {
    /// The order of a sorted set.
    pub fn order(&self, other: &Self) -> Ordering {
        let by_score = self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal);
        by_score.then_with(|| bytes::order(self.member, other.member))
    }
}

/// A gap in the order. A missing score or member ties with any.
#[derive(Clone, Copy)]
struct Target<'a> {
    score: Option<f64>,
    member: Option<&'a [u8]>,
    /// Whether the gap is after the entries that tie with it.
    after_ties: bool,
}

impl Target<'_> {
    #[inline(always)]
    fn compare_score(self, score: f64) -> Ordering {
        self.score.and_then(|target| score.partial_cmp(&target)).unwrap_or(Ordering::Equal)
    }

    #[inline(always)]
    fn follows<'a>(self, body: Body<'a>, entry: Entry<'a>) -> bool {
        let order = match (self.compare_score(entry.score()), self.member) {
            (Ordering::Equal, Some(member)) => bytes::order(entry.member(body), member),
            (by_score, _) => by_score,
        };
        order.is_lt() || order.is_eq() && self.after_ties
    }
}

/// Where a member is, until the next change.
struct Spot {
    node: NodeId,
    index: usize,
    range: Range<usize>,
    spill: Option<NodeId>,
}

#[derive(Clone, Copy)]
pub struct SortedSet<'a>(Body<'a>);

impl<'a> SortedSet<'a> {
    #[inline]
    pub fn new(body: Body<'a>) -> Self {
        Self(body)
    }

    /// Whether the members are packed in the root.
    #[inline]
    pub fn is_packed(self) -> bool {
        !format::is_table(self.0.root())
    }

    pub fn score(self, member: &[u8]) -> Option<f64> {
        self.get(member).map(|scored| scored.score)
    }

    /// Starts fetching a member's leaf. It follows [`Members::prefetch`], once that has had time.
    pub fn prefetch_leaf(self, member: &[u8]) {
        if !self.is_packed() {
            index::find(self.0, table::hash(self.0, member), |leaf| {
                self.0.prefetch(leaf, tree::LINES);
                None::<()>
            });
        }
    }

    /// The number of members before this one, and its score.
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        let (spot, entry) = self.find(member)?;
        Some((self.rank_of_run(spot.node) + spot.index, entry.score()))
    }

    /// The ranks of the members whose scores lie between two bounds.
    pub fn ranks_by_score(self, min: Bound<f64>, max: Bound<f64>) -> Range<usize> {
        let unless = |bound, all: f64| if bound == Bound::Included(all) { Bound::Unbounded } else { bound };
        let (min, max) = (unless(min, f64::NEG_INFINITY), unless(max, f64::INFINITY));
        self.ranks(min, max, |score, after_ties| Target { score: Some(score), member: None, after_ties })
    }

    /// The ranks of the members that lie between two bounds. It has a meaning only if all scores are equal.
    pub fn ranks_by_member(self, min: Bound<&[u8]>, max: Bound<&[u8]>) -> Range<usize> {
        self.ranks(min, max, |member, after_ties| Target { score: None, member: Some(member), after_ties })
    }

    /// The members at those of `ranks` that exist, from the highest down if `reverse`.
    pub fn range(self, ranks: Range<usize>, reverse: bool) -> Walk<'a> {
        Walk::new(self, ranks.start..ranks.end.min(self.len()), reverse)
    }

    /// The members with at least this score.
    pub fn starting_at(self, score: f64) -> Walk<'a> {
        let (node, index, at) = self.seek(Target { score: Some(score), member: None, after_ties: false });
        self.range(self.rank_of_run(node) + index..usize::MAX, false).resume(self.0.get(node), at)
    }

    fn ranks<'t, T>(self, min: Bound<T>, max: Bound<T>, target: impl Fn(T, bool) -> Target<'t>) -> Range<usize> {
        let rank = |bound, is_max: bool| {
            let target = match bound {
                Bound::Unbounded => return if is_max { self.len() } else { 0 },
                Bound::Included(bound) => target(bound, is_max),
                Bound::Excluded(bound) => target(bound, !is_max),
            };
            let (node, index, _) = self.seek(target);
            self.rank_of_run(node) + index
        };
        let start = rank(min, false);
        start..rank(max, true).max(start)
    }

    fn rank_of_run(self, node: NodeId) -> usize {
        if self.is_packed() { 0 } else { tree::rank(self.0, node) }
    }

    /// The run that holds `rank`, and the index there.
    fn select(self, rank: usize) -> (NodeId, usize) {
        if self.is_packed() { (NodeId::ROOT, rank) } else { tree::select(self.0, rank) }
    }

    /// The run, index and offset of a gap.
    #[inline(always)]
    fn seek(self, target: Target) -> (NodeId, usize, usize) {
        let node = if self.is_packed() { NodeId::ROOT } else { tree::leaf_for(self.0, target) };
        // A plain loop, since the compiler leaves calls in `take_while` and `fold` here.
        let (mut index, mut at) = (0, run::start(node));
        for entry in run::entries(self.0, node) {
            if !target.follows(self.0, entry) {
                break;
            }
            (index, at) = (index + 1, entry.end);
        }
        (node, index, at)
    }

    #[inline(always)]
    fn find(self, member: &[u8]) -> Option<(Spot, Entry<'a>)> {
        let search = |node| {
            self.0.prefetch(node, tree::LINES);
            let (index, entry) = run::find(self.0, node, member)?;
            Some((Spot { node, index, range: entry.start..entry.end, spill: entry.spill() }, entry))
        };
        if self.is_packed() { search(NodeId::ROOT) } else { index::find(self.0, table::hash(self.0, member), search) }
    }
}

impl<'a> Members<'a> for SortedSet<'a> {
    type Item = Scored<'a>;

    fn name(scored: Scored<'a>) -> &'a [u8] {
        scored.member
    }

    #[inline]
    fn len(self) -> usize {
        format::len(self.0.root())
    }

    fn get(self, member: &[u8]) -> Option<Scored<'a>> {
        self.find(member).map(|(_, entry)| entry.scored(self.0))
    }

    #[inline]
    fn prefetch(self, name: &[u8]) {
        format::prefetch(self.0, name);
    }

    fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        self.range(0..usize::MAX, false)
    }

    fn scan(self, cursor: u64, visit: impl FnMut(Scored<'a>)) -> u64 {
        if !self.is_packed() {
            return index::scan(self.0, cursor, visit);
        }
        self.iter().for_each(visit);
        0
    }

    fn random(self, rng: &mut Rng) -> Option<Scored<'a>> {
        let (node, index) = self.select(rng.choice(0..self.len())?);
        run::entries(self.0, node).nth(index).map(|entry| entry.scored(self.0))
    }
}

pub struct SortedSetMut<'a>(BodyMut<'a>);

impl<'a> SortedSetMut<'a> {
    #[inline]
    pub fn new(body: BodyMut<'a>) -> Self {
        Self(body)
    }

    #[inline]
    pub fn view(&self) -> SortedSet<'_> {
        SortedSet(self.0.view())
    }

    /// Sets a member's score. Returns whether the member is new.
    pub fn insert(&mut self, member: &[u8], score: f64) -> Result<bool, OutOfMemory> {
        Ok(self.update(member, |_| Some(score))?.is_none())
    }

    /// Gives an empty sorted set these members, which all differ.
    pub fn fill(&mut self, mut members: Vec<Scored>) -> Result<(), OutOfMemory> {
        let (count, names) = (members.len(), members.iter().map(|scored| scored.member.len()).sum());
        self.0.reserve(room_to_fill(count, names))?;
        members.sort_unstable_by(Scored::order);
        let mut root = Vec::with_capacity(PACKED_HEADER + names + 10 * count);
        root.resize(PACKED_HEADER, 0);
        for scored in members {
            run::with_entry(&mut self.0, scored, |_, parts| parts.iter().for_each(|part| root.extend_from_slice(part)));
        }
        match count {
            0 => {}
            1..=MOST_PACKED => {
                format::COUNT.set(&mut root, count as u16);
                bytes::write(&mut self.0, NodeId::ROOT, 0..0, &[&root]);
            }
            _ => tree::build(&mut self.0, &root[PACKED_HEADER..]),
        }
        Ok(())
    }

    /// Gives a member the score, if any, that `decide` makes of its old one. Returns the old one.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Result<Option<f64>, OutOfMemory> {
        let (spot, old) = self.view().find(member).map(|(spot, e)| (spot, e.score())).unzip();
        if let Some(score) = decide(old).filter(|&score| Some(score) != old) {
            self.0.reserve(member.len())?;
            self.place(Scored { member, score }, spot);
        }
        Ok(old)
    }

    /// Adds an entry, in place of the one at `old`.
    fn place(&mut self, scored: Scored, old: Option<Spot>) {
        debug_assert!(!scored.score.is_nan());
        let old = match (old, self.view().len()) {
            // The tree cannot be left empty even for a moment.
            (Some(_), 1) | (_, 0) => {
                self.start_over();
                None
            }
            (None, MOST_PACKED) if self.view().is_packed() => {
                self.unpack();
                None
            }
            (old, _) => old.map(|spot| self.cut(spot)),
        };
        let Scored { member, score } = scored;
        let target = Target { score: Some(score), member: Some(member), after_ties: false };
        let (node, _, at) = self.view().seek(target);
        let count = run::insert(&mut self.0, node, at, scored);
        if node != NodeId::ROOT {
            let hash = table::hash(self.0.view(), member);
            match old {
                Some(old) if old == node => {}
                Some(old) => index::repoint(&mut self.0, hash, old, node),
                None => index::insert(&mut self.0, hash, node),
            }
            tree::grown(&mut self.0, node, count);
        }
    }

    /// Leaves a packed run of nothing.
    fn start_over(&mut self) {
        if self.0.view().has_nodes() {
            self.0.remove_all_nodes();
        }
        self.0.splice(NodeId::ROOT, 0..self.0.get(NodeId::ROOT).len(), PACKED_HEADER);
    }

    #[cold]
    fn unpack(&mut self) {
        let entries = self.0.get(NodeId::ROOT)[PACKED_HEADER..].to_vec();
        tree::build(&mut self.0, &entries);
    }

    /// Takes an entry out of the order, but not out of the index. Returns the node that the index names for it.
    #[inline]
    fn cut(&mut self, spot: Spot) -> NodeId {
        self.cut_run(spot.node, spot.range, 1, spot.spill.as_slice());
        spot.node
    }

    #[inline]
    fn cut_run(&mut self, node: NodeId, range: Range<usize>, count: usize, spills: &[NodeId]) {
        let left = run::cut(&mut self.0, node, range, count);
        spills.iter().for_each(|&spill| self.0.remove_node(spill));
        if node != NodeId::ROOT {
            tree::shrunk(&mut self.0, node, count, left);
        }
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        let Some((spot, _)) = self.view().find(member) else { return false };
        if self.view().len() == 1 {
            bytes::clear(&mut self.0);
        } else if let leaf @ NodeId(1..) = self.cut(spot) {
            let hash = table::hash(self.0.view(), member);
            index::remove(&mut self.0, hash, leaf);
        }
        true
    }

    /// Removes the members at those of `ranks` that exist, and returns how many.
    pub fn remove_range(&mut self, ranks: Range<usize>) -> usize {
        let len = self.view().len();
        let total = (ranks.start..ranks.end.min(len)).len();
        if total == len && len > 0 {
            bytes::clear(&mut self.0);
            return total;
        }
        let mut left = total;
        while left > 0 {
            left -= self.remove_from_run(ranks.start, left);
        }
        total
    }

    /// Removes up to `most` members from `rank` on, as far as the end of their run.
    fn remove_from_run(&mut self, rank: usize, most: usize) -> usize {
        let (body, (node, index)) = (self.0.view(), self.view().select(rank));
        let start = run::offset(body, node, index);
        let entries = || run::entries_from(body.get(node), start).take(most);
        let (count, end) = entries().fold((0, start), |(count, _), entry| (count + 1, entry.end));
        let spills: Few<_> = entries().filter_map(Entry::spill).collect();
        if node != NodeId::ROOT {
            for hash in index::hashes(body, entries()) {
                index::remove(&mut self.0, hash, node);
            }
        }
        self.cut_run(node, start..end, count, &spills);
        count
    }
}
