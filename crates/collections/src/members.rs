//! What hashes, sets and sorted sets have in common, for reading.

use fastrand::Rng;
use foldhash::{HashSet, HashSetExt};

/// Drawing a member costs about as much as stepping over this many.
const DRAW_COST: usize = 16;
/// One this small may be packed, and then a draw steps over half of it.
const SMALL: usize = 128;

fn lists_all(count: usize, len: usize) -> bool {
    count > len / DRAW_COST || count > 2 && len <= SMALL
}

/// The most that filling a set or sorted set takes, for `count` members of `bytes` in all.
pub fn room_to_fill(count: usize, bytes: usize) -> usize {
    bytes + bytes / 8 + 32 * count
}

/// Unlike `collect`, this runs nested iterators as nested loops.
pub fn gather<T>(items: impl Iterator<Item = T>, expected: usize) -> Vec<T> {
    let mut all = Vec::with_capacity(expected);
    items.for_each(|item| all.push(item));
    all
}

pub trait Members<'a>: Copy {
    /// A member, with its value or score if it has one.
    type Item: Copy;

    fn name(item: Self::Item) -> &'a [u8];

    fn len(self) -> usize;

    fn is_empty(self) -> bool {
        self.len() == 0
    }

    fn get(self, name: &[u8]) -> Option<Self::Item>;

    /// Starts fetching where a member would be, so that the cache misses of several lookups overlap.
    fn prefetch(self, name: &[u8]);

    fn contains(self, name: &[u8]) -> bool {
        self.get(name).is_some()
    }

    fn iter(self) -> impl Iterator<Item = Self::Item>;

    fn to_vec(self) -> Vec<Self::Item> {
        gather(self.iter(), self.len())
    }

    /// Visits a few members, or all of a small collection, and returns the next cursor. A walk starts and ends at 0.
    ///
    /// It visits every member that is there throughout. It may visit one twice if the collection shrinks.
    fn scan(self, cursor: u64, visit: impl FnMut(Self::Item)) -> u64;

    /// Any member, each as likely as the next.
    fn random(self, rng: &mut Rng) -> Option<Self::Item>;

    /// `count` members that may repeat, or none if the collection is empty.
    fn draws(self, count: usize, rng: &mut Rng) -> impl ExactSizeIterator<Item = Self::Item> {
        let len = self.len();
        let all: Option<Vec<_>> = lists_all(count, len).then(|| self.to_vec());
        (0..if len == 0 { 0 } else { count }).map(move |_| match &all {
            Some(all) => all[rng.usize(..len)],
            None => self.random(rng).expect("there are members"),
        })
    }

    /// Up to `count` different members, any choice as likely as the next.
    fn sample(self, count: usize, rng: &mut Rng) -> Vec<Self::Item> {
        let len = self.len();
        if count >= len {
            return self.to_vec();
        } else if lists_all(count, len) {
            let mut all = self.to_vec();
            (0..count).for_each(|index| all.swap(index, rng.usize(index..len)));
            all.truncate(count);
            return all;
        }
        // While it is borrowed, a member's address identifies it.
        let mut seen = HashSet::with_capacity(count);
        std::iter::from_fn(|| self.random(rng))
            .filter(|&item| seen.insert(std::ptr::from_ref(Self::name(item))))
            .take(count)
            .collect()
    }
}
