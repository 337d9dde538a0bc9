//! The keys that are followed, and the queue of what happens to them.
//!
//! A key is followed if its hash is below a bound, so every use of it is seen or none is, and a lower rate follows a
//! subset of the same keys. A cache with that share of the memory then misses as often as the whole one does
//! (Waldspurger and others, FAST 2015 and ATC 2017).

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ebb_store::{DbId, KeyHash};

use super::history::Cause;
use crate::access::Look;
use crate::env::Env;
use crate::host::Nanos;
use crate::sync::Mutex;

const CAPACITY: usize = 1024;

/// A share of all keys, in units of 2^-32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(u64);

impl Rate {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(1 << 32);

    pub const fn one_in(keys: u64) -> Self {
        Self(Self::ALL.0 / keys)
    }

    pub fn share(self) -> f64 {
        self.0 as f64 / Self::ALL.0 as f64
    }

    pub fn times(self, factor: f64) -> Self {
        Self(((self.0 as f64 * factor) as u64).clamp(1, Self::ALL.0))
    }

    #[inline(always)]
    pub fn follows(self, id: KeyId) -> bool {
        u64::from(id.0 as u32) < self.0
    }
}

/// A key without its name: 16 bits of database, and 48 of its hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId(pub u64);

impl KeyId {
    #[inline(always)]
    pub fn new(db: DbId, hash: KeyHash) -> Self {
        Self(u64::from(db.0) << 48 | hash.bits() & (u64::MAX >> 16))
    }

    pub fn db(self) -> DbId {
        DbId((self.0 >> 48) as u32)
    }

    /// Fewer bits, as uniform among the keys of one shard or sample as among all.
    #[inline(always)]
    pub fn short(self) -> u32 {
        (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
    }
}

/// A key as the cache holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    /// With its share of the table.
    pub bytes: u32,
    /// Zero for none.
    pub ttl_millis: u32,
}

#[derive(Clone, Copy)]
pub enum Happening {
    Hit(Look, Held),
    Miss(Look),
    /// A miss while writes are refused, so that its refill will not be seen.
    MissWhenFull(Look),
    Write(Held),
    Removal(Cause),
}

#[derive(Clone, Copy)]
pub struct Event {
    pub id: KeyId,
    pub at: Nanos,
    pub what: Happening,
}

/// On a cache line of its own, since every command reads it.
#[repr(align(128))]
struct SharedRate(AtomicU64);

pub struct Queue {
    rate: SharedRate,
    len: AtomicUsize,
    events: Mutex<Vec<Event>>,
}

impl Queue {
    pub fn new(rate: Rate) -> Self {
        Self { rate: SharedRate(rate.0.into()), len: 0.into(), events: Mutex::default() }
    }

    #[inline(always)]
    pub fn rate(&self) -> Rate {
        Rate(self.rate.0.load(Relaxed))
    }

    pub fn set_rate(&self, rate: Rate) {
        self.rate.0.store(rate.0, Relaxed);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    pub fn push(&self, env: &mut Env, id: KeyId, what: Happening) {
        let mut events = self.events.lock();
        if events.capacity() == 0 {
            events.reserve_exact(CAPACITY);
            env.set_aside((CAPACITY * size_of::<Event>()) as isize);
        }
        // One command has outrun the lab. Dropping events would bias the sample, so it drops keys, once they are many.
        if events.len() == CAPACITY {
            if events[..32].iter().filter(|event| event.id == events[0].id).count() < 4 {
                let rate = self.rate().times(0.5);
                self.set_rate(rate);
                events.retain(|event| rate.follows(event.id));
            }
            events.truncate(CAPACITY * 3 / 4);
        }
        events.push(Event { id, at: env.time.uptime, what });
        self.len.store(events.len(), Relaxed);
        // Background work usually gets there first, after the replies have gone.
        env.has_chores |= events.len() >= CAPACITY / 2;
    }

    /// Adds what waits to `taken`, less the events of keys that are no longer followed.
    pub fn take(&self, taken: &mut Vec<Event>) -> Rate {
        let (mut events, rate) = (self.events.lock(), self.rate());
        taken.extend(events.drain(..).filter(|event| rate.follows(event.id)));
        self.len.store(0, Relaxed);
        rate
    }
}
