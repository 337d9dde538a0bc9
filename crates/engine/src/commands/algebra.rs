//! Unions, intersections and differences, of sets and of sorted sets.

use std::collections::hash_map::Entry;

use ebb_collections::{Members, Scored, Set, SetMut, SortedSet, SortedSetMut};
use ebb_store::Key;
use either::Either;
use foldhash::{HashMap, HashSet};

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
            Operation::Intersection => self.intersection(db).collect(),
            Operation::Difference => self.difference(db),
        }
    }

    /// The size of the intersection, counting no further than `limit`.
    pub fn count_common(&self, db: &Keyspace, limit: usize) -> usize {
        self.intersection(db).take(limit).count()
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
        let (mut all, mut places) = (Vec::<Scored>::new(), HashMap::<_, usize>::default());
        for source in self.smallest_first(db) {
            for Scored { member, score } in source.iter() {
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
            }
        }
        all
    }

    fn intersection<'a>(&self, db: &'a Keyspace) -> impl Iterator<Item = Scored<'a>> + use<'a> {
        let (mut others, aggregate) = (self.smallest_first(db), self.aggregate);
        let first = others.remove(0);
        first.iter().filter_map(move |Scored { member, score }| {
            let score = or_zero(aggregate.weigh(score, first.weight));
            let score = others.iter().try_fold(score, |total, other| {
                Some(aggregate.combine(total, aggregate.weigh(other.score(member)?, other.weight)))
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
        let is_kept = |Scored { member, .. }: &Scored| {
            !listed.contains(member) && large.iter().all(|other| other.score(member).is_none())
        };
        first.iter().filter(is_kept).collect()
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
#[derive(Default)]
pub struct Staged {
    names: Vec<u8>,
    /// The length of each name, and its score.
    items: Vec<(usize, f64)>,
}

impl<'a> FromIterator<Scored<'a>> for Staged {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let mut staged = Self::default();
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
        let (body, mut names) = (entry.overwrite(kind, bytes)?, &self.names[..]);
        let mut members =
            self.items.iter().map(|&(len, score)| (names.split_off(..len).expect("every name was copied"), score));
        if kind == Kind::Set {
            let mut set = SetMut::new(body);
            members.try_for_each(|(member, _)| set.insert(member).map(drop))?;
        } else {
            let mut set = SortedSetMut::new(body);
            members.try_for_each(|(member, score)| set.insert(member, score).map(drop))?;
        }
        cx.reply.count(self.items.len());
        Ok(())
    }
}
