//! Unions, intersections and differences, of sets and of sorted sets.

use std::collections::hash_map::Entry;

use ebb_collections::{Members, Scored, Set, SetMut, SortedSet, SortedSetMut, gather, room_to_fill};
use ebb_store::Key;
use either::Either;
use foldhash::{HashMap, HashMapExt, HashSet};

use super::prelude::*;
use crate::keyspace::{Found, Keyspace};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// How the weighted scores of a member in several sources become one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Aggregate {
    #[default]
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn combine(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => or_zero(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

/// Infinity times zero, or minus itself, counts as zero.
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

type Lookup<'a> = Box<dyn FnMut(&[u8]) -> Option<f64> + 'a>;

/// A missing key has no members, and those of a set all score 1.
#[derive(Clone, Copy)]
struct Source<'a> {
    members: Option<Either<Set<'a>, SortedSet<'a>>>,
    weight: f64,
}

impl<'a> Source<'a> {
    fn len(self) -> usize {
        self.members.map_or(0, |members| members.either(Set::len, SortedSet::len))
    }

    fn score(self, member: &[u8]) -> Option<f64> {
        self.members?.either(|set| set.contains(member).then_some(1.0), |set| set.score(member))
    }

    fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        let scored = |set: Set<'a>| set.iter().map(|member| Scored { member, score: 1.0 });
        self.members.into_iter().flat_map(move |set| set.map_either(scored, SortedSet::iter))
    }

    fn integers(self) -> Option<Set<'a>> {
        self.members?.left().filter(|set| set.is_integers())
    }

    /// The quickest way to find the scores of about `count` members of `asker`, in its order.
    fn lookup(self, asker: Self, count: usize) -> Lookup<'a> {
        const FEW: usize = 16;
        // Beyond this a copy no longer fits in the processor's caches.
        const MANY: usize = 1 << 16;
        if let (Some(set), Some(_)) = (self.integers(), asker.integers()) {
            let mut has = set.rising_test();
            Box::new(move |member| has(member).then_some(1.0))
        } else if (FEW..MANY.min(3 * count)).contains(&self.len()) {
            let mut scores = HashMap::with_capacity(self.len());
            self.iter().for_each(|Scored { member, score }| _ = scores.insert(member, score));
            Box::new(move |member| scores.get(member).copied())
        } else {
            Box::new(move |member| self.score(member))
        }
    }
}

/// The inputs of an operation.
pub struct Operands {
    found: Vec<Option<Found>>,
    /// One for each key.
    pub weights: Vec<f64>,
    pub aggregate: Aggregate,
}

impl Operands {
    /// Looks up keys that must hold sets, or else values of kind `or`.
    pub fn read(db: &mut Keyspace, keys: &[Key], or: Kind) -> Result<Self> {
        let read = |&key| match db.find(key, Look::Read) {
            Some(found) if ![Kind::Set, or].contains(&found.place.kind()) => Err(Error::WRONG_TYPE),
            found => Ok(found),
        };
        let found = keys.iter().map(read).collect::<Result<_>>()?;
        Ok(Self { found, weights: vec![1.0; keys.len()], aggregate: Aggregate::default() })
    }

    /// The members of the result, in no order.
    pub fn apply<'a>(&self, db: &'a Keyspace, operation: Operation) -> Vec<Scored<'a>> {
        match operation {
            Operation::Union => self.union(db),
            Operation::Intersection => gather(self.intersection(db, usize::MAX), 16),
            Operation::Difference => self.difference(db),
        }
    }

    /// The size of the intersection, counting no further than `limit`.
    pub fn count_common(&self, db: &Keyspace, limit: usize) -> usize {
        let common = self.intersection(db, limit);
        if limit == usize::MAX { common.count() } else { common.take(limit).count() }
    }

    fn sources<'a>(&self, db: &'a Keyspace) -> Vec<Source<'a>> {
        let view = |found: Found| match found.place.kind() {
            Kind::Set => Either::Left(Set::new(db.body(&found))),
            _ => Either::Right(SortedSet::new(db.body(&found))),
        };
        let sources = self.found.iter().zip(&self.weights);
        sources.map(|(found, &weight)| Source { members: found.map(view), weight }).collect()
    }

    /// Redis adds scores up in this order too, which shows in how they round.
    fn smallest_first<'a>(&self, db: &'a Keyspace) -> Vec<Source<'a>> {
        let mut sources = self.sources(db);
        sources.sort_by_key(|source| source.len());
        sources
    }

    fn union<'a>(&self, db: &'a Keyspace) -> Vec<Scored<'a>> {
        let sources = self.smallest_first(db);
        let expected = sources.iter().rev().take(2).map(|source| source.len()).sum();
        let (mut all, mut places) =
            (Vec::<Scored>::with_capacity(expected), HashMap::<_, usize>::with_capacity(expected));
        for source in sources {
            source.iter().for_each(|Scored { member, score }| {
                let score = or_zero(self.aggregate.weigh(score, source.weight));
                match places.entry(member) {
                    Entry::Occupied(place) => {
                        let total = &mut all[*place.get()].score;
                        *total = self.aggregate.combine(*total, score);
                    }
                    Entry::Vacant(place) => {
                        place.insert(all.len());
                        all.push(Scored { member, score });
                    }
                }
            });
        }
        all
    }

    /// Only about `wanted` members may be asked for.
    fn intersection<'a>(&self, db: &'a Keyspace, wanted: usize) -> impl Iterator<Item = Scored<'a>> + use<'a> {
        let (sources, aggregate) = (self.smallest_first(db), self.aggregate);
        let first = sources[0];
        // Few members may get past the second source, so the rest are not prepared for many.
        let counts = std::iter::once(wanted.min(first.len())).chain(std::iter::repeat(0));
        let others = sources[1..].iter().zip(counts).map(|(other, count)| (other.lookup(first, count), other.weight));
        let mut others: Vec<_> = others.collect();
        first.iter().filter_map(move |Scored { member, score }| {
            let score = or_zero(aggregate.weigh(score, first.weight));
            let score = others.iter_mut().try_fold(score, |total, (score, weight)| {
                Some(aggregate.combine(total, aggregate.weigh(score(member)?, *weight)))
            })?;
            Some(Scored { member, score })
        })
    }

    fn difference<'a>(&self, db: &'a Keyspace) -> Vec<Scored<'a>> {
        let mut others = self.sources(db);
        let first = others.remove(0);
        // Reading a small source once is quicker than asking it about every member of the first.
        let (small, large): (Vec<_>, Vec<_>) = others.into_iter().partition(|other| other.len() < first.len() / 2);
        let listed: HashSet<_> = small.into_iter().flat_map(Source::iter).map(|s| s.member).collect();
        let counts = std::iter::once(first.len()).chain(std::iter::repeat(0));
        let mut large: Vec<_> =
            large.into_iter().zip(counts).map(|(other, count)| other.lookup(first, count)).collect();
        let is_kept = |Scored { member, .. }: &Scored| {
            !listed.contains(member) && large.iter_mut().all(|score| score(member).is_none())
        };
        gather(first.iter().filter(is_kept), 16)
    }
}

/// The options of SINTERCARD and ZINTERCARD: how far to count.
pub fn limit(args: &mut Args) -> Result<usize> {
    let mut limit = 0;
    while args.flag("limit") {
        limit = args.int_or(0..=i64::MAX, "LIMIT can't be negative")?;
    }
    args.finish()?;
    Ok(if limit == 0 { usize::MAX } else { limit as usize })
}

/// A copy of some members, to be stored at a key that may be one that they came from.
pub struct Staged {
    names: Vec<u8>,
    /// The length of each name, and its score.
    items: Vec<(usize, f64)>,
}

impl<'a> FromIterator<Scored<'a>> for Staged {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let members = members.into_iter();
        let expected = members.size_hint().0;
        let mut staged = Self { names: Vec::with_capacity(16 * expected), items: Vec::with_capacity(expected) };
        for Scored { member, score } in members {
            staged.names.extend_from_slice(member);
            staged.items.push((member.len(), score));
        }
        staged
    }
}

impl Staged {
    /// Overwrites a key with a set or sorted set of the members, or deletes it if there are none. Replies how many.
    pub fn store(self, cx: &mut Context, key: Key, kind: Kind) -> Result {
        let bytes = self.names.len() + size_of_val(&self.items[..]);
        cx.db.env.check_room(bytes)?;
        let mut entry = cx.db.write(key);
        let (body, mut names) =
            (entry.overwrite(kind, room_to_fill(self.items.len(), self.names.len()))?, &self.names[..]);
        let members = self
            .items
            .iter()
            .map(|&(len, score)| Scored { member: names.split_off(..len).expect("every name was copied"), score });
        match kind {
            Kind::Set => SetMut::new(body).fill(members.map(|scored| scored.member).collect())?,
            _ => SortedSetMut::new(body).fill(members.collect())?,
        }
        cx.reply.count(self.items.len());
        Ok(())
    }
}
