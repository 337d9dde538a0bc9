//! Shards and their locks.
//!
//! Any worker may run any command, holding the shards that it touches. **Shards are locked in ascending order, and
//! only by a worker that holds none**, which rules out deadlock. Any other lock in the engine may be taken while shards
//! are held, and no shard is taken while it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use ebb_store::{DbId, Hints, KeyHash, Store, Tally, UnixMillis, prefetch_to_write};

use crate::engine::Engine;
use crate::eviction::{Evictor, Learner};
use crate::gate::Gate;
use crate::insight::Probe;
use crate::observers::Observers;
use crate::persistence::Walk;
use crate::rules::Census;
use crate::sync::{AtomicI64, Mutex, MutexGuard};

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

/// What every write changes comes first, in the cache line of the lock. The rest stays shared between cores.
#[repr(C)]
pub struct Shard {
    /// The store's size when it was last added to the accounts.
    accounted: usize,
    /// Whether the beacon may be out of date.
    changed: bool,
    pub store: Store,
    /// Once the adaptive policy has had to evict.
    pub learner: Option<Box<Learner>>,
    /// While there are key rules, or it has blessed keys.
    pub census: Option<Box<Census>>,
    pub observers: Observers,
    /// Its part in the snapshot that is being taken, until that is done.
    pub walk: Option<Walk>,
    pub probe: Probe,
    pub evictor: Evictor,
}

impl Shard {
    /// Notes that the store has changed, and returns by how many bytes it has grown.
    #[inline]
    pub fn account(&mut self) -> isize {
        self.changed = true;
        let used = self.store.used();
        used as isize - std::mem::replace(&mut self.accounted, used) as isize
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

impl Beacon {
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

#[repr(C)]
pub struct ShardCell {
    pub beacon: Beacon,
    shard: Mutex<Shard>,
}

/// The cache lines that a command will write in its shard, which another core may have had last.
#[derive(Clone, Copy)]
pub struct ShardHint([usize; 2]);

impl ShardHint {
    #[inline(always)]
    pub fn fetch(self) {
        self.0.into_iter().for_each(prefetch_to_write);
    }
}

impl ShardCell {
    #[inline(always)]
    pub fn hint(&self, db: DbId, writes: bool) -> ShardHint {
        let lock = std::ptr::from_ref(&self.shard).addr();
        ShardHint([lock, std::hint::select_unpredictable(writes, self.beacon.hints.tally_address(db), lock)])
    }

    pub fn new(store: Store) -> Self {
        let (untidy, counting, evictable, keys, volatile, bytes, volatile_bytes, slack) = Default::default();
        let (due, hints) = (i64::MAX.into(), store.hints());
        let beacon = Beacon { due, untidy, counting, evictable, keys, volatile, bytes, volatile_bytes, slack, hints };
        let (observers, evictor, accounted, changed) = Default::default();
        Self {
            beacon,
            shard: Mutex::new(Shard {
                store,
                probe: Probe::default(),
                observers,
                evictor,
                learner: None,
                census: None,
                walk: None,
                accounted,
                changed,
            }),
        }
    }
}

/// A script has run past its time, and holds every shard.
#[derive(Debug)]
pub struct Busy;

/// The shards that one worker holds.
pub struct Locks<'e> {
    engine: &'e Engine,
    held: ShardSet,
    guards: Box<[Option<MutexGuard<'e, Shard>>]>,
    /// Set by a wait for a lock, after which the time must be read again.
    pub waited: bool,
    /// Shards whose earliest deadline this worker has brought forward.
    pub hastened: ShardSet,
}

impl<'e> Locks<'e> {
    pub fn new(engine: &'e Engine) -> Self {
        let (held, waited, hastened) = Default::default();
        Self { engine, held, guards: engine.shards.iter().map(|_| None).collect(), waited, hastened }
    }

    #[inline]
    pub fn held(&self) -> ShardSet {
        self.held
    }

    /// Holds exactly `shards`. A run of commands on the same shards locks them once.
    #[inline]
    pub fn acquire(&mut self, shards: ShardSet) -> Result<(), Busy> {
        if self.held == shards { Ok(()) } else { self.switch(shards) }
    }

    fn switch(&mut self, shards: ShardSet) -> Result<(), Busy> {
        self.release();
        for shard in shards {
            let lock = &self.engine.shards[shard.0].shard;
            self.guards[shard.0] = Some(lock.try_lock().map_or_else(|| self.wait_for(lock), Ok)?);
            self.held |= shard;
        }
        Ok(())
    }

    #[cold]
    fn wait_for(&mut self, lock: &'e Mutex<Shard>) -> Result<MutexGuard<'e, Shard>, Busy> {
        // Most holders leave within a microsecond, which is far less than sleeping costs.
        for _ in 0..200 {
            std::hint::spin_loop();
            if !lock.is_locked()
                && let Some(guard) = lock.try_lock()
            {
                return Ok(guard);
            }
        }
        self.waited = true;
        while !self.engine.gate().contains(Gate::BUSY) {
            if let Some(guard) = lock.try_lock_for(Duration::from_millis(5)) {
                return Ok(guard);
            }
        }
        self.release();
        Err(Busy)
    }

    pub fn acquire_all(&mut self) -> Result<(), Busy> {
        self.acquire(self.engine.all_shards())
    }

    #[inline]
    pub fn only(&mut self, shard: ShardId) -> Result<&mut Shard, Busy> {
        self.acquire(shard.into())?;
        Ok(self.get_mut(shard))
    }

    #[inline]
    pub fn release(&mut self) {
        self.publish();
        std::mem::take(&mut self.held).for_each(|shard| self.guards[shard.0] = None);
    }

    /// Hands the locks straight to any worker that waits, so that background work cannot starve it.
    pub fn release_fairly(&mut self) {
        self.publish();
        std::mem::take(&mut self.held)
            .filter_map(|shard| self.guards[shard.0].take())
            .for_each(MutexGuard::unlock_fair);
    }

    /// Brings the beacons of the held shards up to date.
    #[inline]
    pub fn publish(&mut self) {
        for shard in self.held {
            if std::mem::take(&mut self.get_mut(shard).changed) {
                self.publish_changed(shard);
            }
        }
    }

    fn publish_changed(&mut self, shard: ShardId) {
        let (store, beacon) = (&self.get(shard).store, &self.engine.shards[shard.0].beacon);
        let tally: Tally = store.occupied().iter().map(|&db| *store.tally(db)).sum();
        beacon.keys.follow(tally.keys, 0);
        beacon.volatile.follow(tally.volatile, 0);
        beacon.bytes.follow(tally.bytes, 0);
        beacon.volatile_bytes.follow(tally.volatile_bytes, 0);
        beacon.slack.follow(if store.is_compactable() { store.slack() } else { 0 }, 16 * 1024);
        let census = self.get(shard).census.as_ref();
        let is_counting = census.is_some_and(|census| census.is_counting());
        let total = census.filter(|_| !is_counting).map(|census| census.total());
        beacon.evictable[0].follow(total.map_or(0, |total| total.evictable_keys as usize + 1), 0);
        beacon.evictable[1].follow(total.map_or(0, |total| total.evictable_bytes as usize + 1), 0);
        if beacon.is_counting() != is_counting {
            beacon.counting.store(is_counting, Relaxed);
        }
        if beacon.is_untidy() != store.is_untidy() {
            beacon.untidy.store(store.is_untidy(), Relaxed);
        }
        let (old, new) = (beacon.due(), store.earliest_bound().unwrap_or(UnixMillis(i64::MAX)));
        if new != old {
            beacon.due.store(new.0, SeqCst);
        }
        if new < old {
            self.hastened |= shard;
        }
    }

    #[inline(always)]
    pub fn get(&self, shard: ShardId) -> &Shard {
        self.guards[shard.0].as_deref().expect("the command table names the shards that a command uses")
    }

    #[inline(always)]
    pub fn get_mut(&mut self, shard: ShardId) -> &mut Shard {
        self.guards[shard.0].as_deref_mut().expect("the command table names the shards that a command uses")
    }

    pub fn iter(&self) -> impl Iterator<Item = &Shard> + Clone {
        self.guards.iter().filter_map(Option::as_deref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.guards.iter_mut().filter_map(Option::as_deref_mut)
    }
}
