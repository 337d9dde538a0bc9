//! The names of shards, and what may be known of one without its lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use ebb_store::{Hints, KeyHash, Store, Tally, UnixMillis};

use crate::sync::AtomicI64;

pub const MAX_SHARDS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardId(pub usize);

impl ShardId {
    /// The one place where a key gets its shard. `count` is a power of two.
    #[inline(always)]
    pub fn of(hash: KeyHash, count: usize) -> Self {
        Self(hash.shard_bits() & (count - 1))
    }
}

/// Iterates in ascending order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardSet(u64);

impl ShardSet {
    pub const EMPTY: Self = Self(0);

    pub fn all(count: usize) -> Self {
        Self(u64::MAX >> (MAX_SHARDS - count))
    }

    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    #[inline]
    pub fn first(mut self) -> Option<ShardId> {
        self.next()
    }
}

impl From<ShardId> for ShardSet {
    #[inline]
    fn from(shard: ShardId) -> Self {
        Self(1 << shard.0)
    }
}

impl<T: Into<Self>> std::ops::BitOrAssign<T> for ShardSet {
    #[inline]
    fn bitor_assign(&mut self, other: T) {
        self.0 |= other.into().0;
    }
}

impl Iterator for ShardSet {
    type Item = ShardId;

    #[inline]
    fn next(&mut self) -> Option<ShardId> {
        let shard = (self.0 != 0).then(|| ShardId(self.0.trailing_zeros() as usize))?;
        self.0 &= self.0 - 1;
        Some(shard)
    }
}

/// A figure that is right to within a 256th, and so exact when small.
#[derive(Default)]
pub struct Gauge(AtomicUsize);

impl Gauge {
    #[inline]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline]
    fn follow(&self, value: usize, tolerance: usize) {
        if self.get().abs_diff(value) > value / 256 + tolerance {
            self.0.store(value, Relaxed);
        }
    }
}

/// What other workers may know of a shard without its lock. It changes rarely, so it stays in their caches.
#[repr(align(128))]
pub struct Beacon {
    due: AtomicI64,
    untidy: AtomicBool,
    counting: AtomicBool,
    /// One more than the keys and the bytes that may be evicted, or 0 where no census says.
    evictable: [Gauge; 2],
    keys: Gauge,
    volatile: Gauge,
    pub bytes: Gauge,
    volatile_bytes: Gauge,
    /// Bytes that compaction could free.
    pub slack: Gauge,
    pub hints: Arc<Hints>,
}

/// What a shard's census has found.
#[derive(Clone, Copy)]
pub enum Evictable {
    /// There is no census, so the policy alone decides.
    ByPolicy,
    Counting,
    Counted {
        keys: usize,
        bytes: usize,
    },
}

impl Beacon {
    pub fn new(store: &Store) -> Self {
        Self {
            due: i64::MAX.into(),
            untidy: false.into(),
            counting: false.into(),
            evictable: Default::default(),
            keys: Gauge::default(),
            volatile: Gauge::default(),
            bytes: Gauge::default(),
            volatile_bytes: Gauge::default(),
            slack: Gauge::default(),
            hints: store.hints(),
        }
    }

    /// Catches up with a shard that is held. Returns whether its earliest deadline has come forward.
    #[inline]
    pub fn follow(&self, store: &Store, evictable: Evictable) -> bool {
        let tally: Tally = store.occupied().iter().map(|&db| *store.tally(db)).sum();
        self.keys.follow(tally.keys, 0);
        self.volatile.follow(tally.volatile, 0);
        self.bytes.follow(tally.bytes, 0);
        self.volatile_bytes.follow(tally.volatile_bytes, 0);
        self.slack.follow(if store.is_compactable() { store.slack() } else { 0 }, 16 * 1024);
        let (keys, bytes) =
            if let Evictable::Counted { keys, bytes } = evictable { (keys + 1, bytes + 1) } else { (0, 0) };
        self.evictable[0].follow(keys, 0);
        self.evictable[1].follow(bytes, 0);
        let is_counting = matches!(evictable, Evictable::Counting);
        if self.is_counting() != is_counting {
            self.counting.store(is_counting, Relaxed);
        }
        if self.is_untidy() != store.is_untidy() {
            self.untidy.store(store.is_untidy(), Relaxed);
        }
        let (old, new) = (self.due(), store.earliest_bound().unwrap_or(UnixMillis(i64::MAX)));
        if new != old {
            self.due.store(new.0, SeqCst);
        }
        new < old
    }

    /// No key's deadline is before this.
    #[inline]
    pub fn due(&self) -> UnixMillis {
        UnixMillis(self.due.load(SeqCst))
    }

    /// How many keys there are, or keys with a deadline.
    #[inline]
    pub fn keys(&self, volatile: bool) -> usize {
        if volatile { &self.volatile } else { &self.keys }.get()
    }

    #[inline]
    pub fn evictable_keys(&self, volatile: bool) -> usize {
        self.evictable[0].get().checked_sub(1).unwrap_or_else(|| self.keys(volatile))
    }

    pub fn evictable_bytes(&self, volatile: bool) -> usize {
        self.evictable[1]
            .get()
            .checked_sub(1)
            .unwrap_or_else(|| if volatile { &self.volatile_bytes } else { &self.bytes }.get())
    }

    /// Whether its census has keys to take in.
    #[inline]
    pub fn is_counting(&self) -> bool {
        self.counting.load(Relaxed)
    }

    #[inline]
    pub fn is_untidy(&self) -> bool {
        self.untidy.load(Relaxed)
    }
}
