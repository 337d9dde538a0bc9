//! One shard's keys, counted by rule.
//!
//! New rules start a count from nothing, which a scan then takes the keys into, a few at a time. **A key is in the count
//! if the scan has passed its position**, and the write guard keeps the count right for just those keys.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_store::{DbId, Groups, Key, Place, Store};

use super::{Class, EVICTABLE, RuleSet};
use crate::beacon::{Evictable, ShardId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub keys: isize,
    pub bytes: isize,
    pub evictable_keys: isize,
    pub evictable_bytes: isize,
    pub blessed: isize,
}

impl Count {
    #[inline]
    fn add(&mut self, other: &Self, sign: isize) {
        self.keys += sign * other.keys;
        self.bytes += sign * other.bytes;
        self.evictable_keys += sign * other.evictable_keys;
        self.evictable_bytes += sign * other.evictable_bytes;
        self.blessed += sign * other.blessed;
    }
}

impl std::iter::Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut sum = Self::default();
        counts.for_each(|count| sum.add(&count, 1));
        sum
    }
}

pub struct Census {
    pub rules: Arc<RuleSet>,
    shard: ShardId,
    /// Whether only keys with a deadline count as evictable.
    pub volatile: bool,
    /// By database, and then by class.
    counts: Vec<Vec<Count>>,
    total: Count,
    /// The databases that the scan has not finished, and its position in the last.
    pending: Vec<DbId>,
    position: u32,
}

impl Census {
    pub fn new(rules: Arc<RuleSet>, shard: ShardId, volatile: bool, store: &Store) -> Box<Self> {
        let (counts, pending) = (Vec::new(), store.occupied().to_vec());
        Box::new(Self { rules, shard, volatile, counts, total: Count::default(), pending, position: 0 })
    }

    #[inline]
    pub fn is_counting(&self) -> bool {
        !self.pending.is_empty()
    }

    #[inline]
    pub fn total(&self) -> &Count {
        &self.total
    }

    /// For the shard's beacon.
    #[inline]
    pub fn evictable(&self) -> Evictable {
        let (keys, bytes) = (self.total.evictable_keys as usize, self.total.evictable_bytes as usize);
        if self.is_counting() { Evictable::Counting } else { Evictable::Counted { keys, bytes } }
    }

    /// Moves the scan past a few keys, which must then be given to [`Census::count`].
    pub fn scan(&mut self, store: &Store, found: &mut Vec<Place>) {
        let Some(&db) = self.pending.last() else { return };
        let next = store.scan(db, self.position, |place| found.push(place));
        self.position = next.unwrap_or(0);
        self.pending.pop_if(|_| next.is_none());
    }

    pub fn of_class(&self, class: Class) -> Count {
        self.counts.iter().filter_map(|counts| counts.get(class.index()).copied()).sum()
    }

    /// How many keys of a database may be evicted, in all or from one class.
    pub fn evictable_in(&self, db: DbId, class: Option<Class>) -> usize {
        let counts = self.counts.get(db.index()).map_or(&[][..], Vec::as_slice);
        let keys = |count: &Count| count.evictable_keys;
        class.map_or_else(|| counts.iter().map(keys).sum(), |class| counts.get(class.index()).map_or(0, keys)) as usize
    }

    #[inline]
    pub fn is_protected(&self, class: Class, place: &Place) -> bool {
        place.is_blessed() || self.rules.get(class).rule.protects
    }

    /// The groups that a key is marked for.
    #[inline]
    pub fn groups(&self, class: Class, place: &Place) -> Groups {
        let is_evictable = !self.is_protected(class, place) && (!self.volatile || place.deadline().is_some());
        if is_evictable { EVICTABLE | self.rules.get(class).group } else { 0 }
    }

    #[inline]
    fn has(&self, db: DbId, position: u32) -> bool {
        !self.pending.contains(&db) || self.pending.last() == Some(&db) && position < self.position
    }

    #[inline]
    fn add(&mut self, db: DbId, class: Class, count: &Count, sign: isize) {
        if self.counts.len() <= db.index() {
            self.counts.resize(db.index() + 1, Vec::new());
        }
        let counts = &mut self.counts[db.index()];
        counts.resize(self.rules.all.len(), Count::default());
        counts[class.index()].add(count, sign);
        self.total.add(count, sign);
        let active = self.rules.get(class);
        if let Some(keys) = active.evictable_keys.get(self.shard.0) {
            active.bytes.add(sign * count.bytes);
            active.evictable_bytes.add(sign * count.evictable_bytes);
            keys.store(keys.load(Relaxed).wrapping_add_signed(sign * count.evictable_keys), Relaxed);
        }
    }

    #[inline]
    fn weigh(&self, store: &Store, class: Class, place: &Place) -> Count {
        let (bytes, evictable_keys) = (store.footprint(place) as isize, (self.groups(class, place) != 0).into());
        Count {
            keys: 1,
            bytes,
            evictable_keys,
            evictable_bytes: evictable_keys * bytes,
            blessed: place.is_blessed().into(),
        }
    }

    /// Takes a key out of the count, before it changes or goes.
    #[inline]
    pub fn leave(&mut self, store: &Store, key: Key, class: Class, place: &Place) {
        if self.has(place.db, key.hash.position()) {
            self.add(place.db, class, &self.weigh(store, class, place), -1);
        }
    }

    /// Puts a key in the count, after it has come or changed.
    #[inline]
    pub fn enter(&mut self, store: &mut Store, key: Key, class: Class, place: &Place) {
        if self.has(place.db, key.hash.position()) {
            self.count(store, class, place);
        }
    }

    #[inline]
    pub fn count(&mut self, store: &mut Store, class: Class, place: &Place) {
        self.add(place.db, class, &self.weigh(store, class, place), 1);
        store.mark(place, self.groups(class, place));
    }

    pub fn flush(&mut self, db: DbId) {
        let counts = self.counts.get(db.index()).cloned().unwrap_or_default();
        (0..).zip(&counts).for_each(|(class, count)| self.add(db, Class(class), count, -1));
        if self.pending.last() == Some(&db) {
            self.position = 0;
        }
        self.pending.retain(|&other| other != db);
    }

    pub fn swap(&mut self, a: DbId, b: DbId) {
        self.counts.resize(self.counts.len().max(a.max(b).index() + 1), Vec::new());
        self.counts.swap(a.index(), b.index());
        self.pending.iter_mut().for_each(|db| *db = db.swapped(a, b));
    }

    /// Panics unless the count, and the marks, agree with the keys. For tests.
    pub fn audit(&self, store: &Store, hash: impl Fn(&[u8]) -> u32) {
        let mut total = Count::default();
        for &db in store.occupied() {
            let mut counts = vec![Count::default(); self.rules.all.len()];
            store.for_each(db, |place| {
                if self.has(db, hash(store.key(&place))) {
                    let class = self.rules.class_of(store.key(&place));
                    counts[class.index()].add(&self.weigh(store, class, &place), 1);
                    assert!(store.is_marked(&place, self.groups(class, &place)), "a key lacks its mark");
                }
            });
            let kept = self.counts.get(db.index()).filter(|kept| !kept.is_empty());
            assert!(
                kept.map_or(counts.iter().all(|count| count.keys == 0), |kept| *kept == counts),
                "the census is wrong"
            );
            total.add(&counts.into_iter().sum(), 1);
        }
        assert_eq!(total, self.total);
    }
}
