//! The keys, as handlers see them.
//!
//! There is one lookup, which applies lazy expiry, and one write guard, [`Entry`], which does all that a change
//! entails. A handler cannot forget expiry, events, WATCH, waiters or the accounts, because it never mentions them.

mod announce;
mod databases;
mod draft;
mod entry;
mod env;
mod members;
mod removal;

pub use entry::Entry;
pub use env::Env;
pub use removal::{Removal, reclaim};

use ebb_store::{Body, DbId, Key, Kind, Place, UnixMillis};

use crate::config::{Config, Events};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::eviction::Access;
use crate::gate::Gate;
use crate::shard::{Locks, Shard, ShardId};
use crate::stats::Stat;

pub struct Keyspace<'e> {
    pub locks: Locks<'e>,
    pub env: Env<'e>,
}

/// A key that was found. Several can be held at once, until the next write.
#[derive(Clone, Copy)]
pub struct Found {
    pub shard: ShardId,
    pub place: Place,
}

impl Found {
    #[inline(always)]
    pub fn of_kind(self, kind: Kind) -> Result<Self> {
        if self.place.kind() == kind { Ok(self) } else { Err(Error::WRONG_TYPE) }
    }
}

/// What a lookup counts as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// A hit or miss, and an access.
    Read,
    /// A hit or miss, as for EXISTS and TTL.
    Inspect,
    /// Nothing, as for a check before a write.
    Peek,
}

impl<'e> Keyspace<'e> {
    pub fn new(engine: &'e Engine, worker: usize) -> Self {
        Self { locks: Locks::new(engine), env: Env::new(engine, worker) }
    }

    #[inline]
    pub fn refresh(&mut self) {
        self.locks.waited = false;
        self.env.refresh();
    }

    /// What is dead by: the wall clock, except in a playback.
    #[inline(always)]
    pub fn now(&self) -> UnixMillis {
        self.env.now
    }

    /// What times to live count from.
    #[inline(always)]
    pub fn clock(&self) -> UnixMillis {
        self.env.time.unix()
    }

    #[inline(always)]
    pub fn config(&self) -> &Config {
        &self.env.config
    }

    /// A generator that can be used while a value is borrowed.
    pub fn rng(&mut self) -> fastrand::Rng {
        self.env.rng.fork()
    }

    /// A key that is not among the arguments. The command must hold every shard.
    pub fn key<'a>(&self, name: &'a [u8]) -> Key<'a> {
        self.env.engine.hasher.key(name)
    }

    /// Starts fetching keys that are about to be looked up, so that their cache misses overlap.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a Key<'a>> + Clone) {
        let engine = self.env.engine;
        let bucket = |key: &Key| engine.hint(self.env.db, key.hash);
        keys.clone().filter_map(bucket).for_each(|hint| hint.fetch());
        keys.filter_map(bucket).for_each(|hint| hint.record().fetch());
    }

    #[inline(always)]
    pub fn find(&mut self, key: Key, look: Look) -> Option<Found> {
        self.find_in(self.env.db, key, look)
    }

    #[inline(always)]
    pub fn find_in(&mut self, db: DbId, key: Key, look: Look) -> Option<Found> {
        let id = self.env.engine.shard_of(key.hash);
        let (shard, env) = (self.locks.get_mut(id), &mut self.env);
        let Some(mut place) = lookup(shard, env, db, key) else {
            if look != Look::Peek {
                env.stats.add(Stat::Misses, 1);
                env.sample_read(shard, db, key, look, false);
                env.notify(Events::MISS, "keymiss", db, key.name);
            }
            return None;
        };
        if look != Look::Peek {
            env.stats.add(Stat::Hits, 1);
            env.sample_read(shard, db, key, look, true);
        }
        if look == Look::Read {
            touch(shard, env, &mut place, Access::Read);
            if shard.census.as_ref().is_some_and(|census| census.rules.slides) {
                env.slide(shard, key, &mut place);
            }
        }
        Some(Found { shard: id, place })
    }

    /// Reads a key that must be of one kind, if it is there.
    #[inline(always)]
    pub fn read(&mut self, key: Key, kind: Kind) -> Result<Option<Found>> {
        self.find(key, Look::Read).map(|found| found.of_kind(kind)).transpose()
    }

    /// A value. A string is its root.
    #[inline(always)]
    pub fn body(&self, found: &Found) -> Body<'_> {
        self.locks.get(found.shard).store.body(&found.place)
    }

    #[inline(always)]
    pub fn collection(&mut self, key: Key, kind: Kind) -> Result<Option<Body<'_>>> {
        Ok(self.read(key, kind)?.map(|found| self.body(&found)))
    }

    #[inline(always)]
    pub fn string(&mut self, key: Key) -> Result<Option<&[u8]>> {
        Ok(self.collection(key, Kind::String)?.map(Body::root))
    }

    /// A key to change, whether or not it exists.
    #[inline(always)]
    pub fn write<'a>(&'a mut self, key: Key<'a>) -> Entry<'a, 'e> {
        self.write_in(self.env.db, key)
    }

    #[inline(always)]
    pub fn write_in<'a>(&'a mut self, db: DbId, key: Key<'a>) -> Entry<'a, 'e> {
        let shard = self.locks.get_mut(self.env.engine.shard_of(key.hash));
        let place = lookup(shard, &mut self.env, db, key);
        Entry::new(shard, &mut self.env, db, key, place)
    }

    /// Ends a stretch of work: unlocks, hands on what was logged, and tells other workers what they need to know.
    #[inline]
    pub fn let_go(&mut self) {
        self.env.send_broadcasts();
        self.locks.release();
        if self.env.engine.gate().contains(Gate::APPENDING) {
            self.env.engine.flush_aof(&self.env.config);
        }
        if std::mem::take(&mut self.env.effects.has_streamed) {
            self.env.spread_stream();
        }
        self.env.settle();
        self.wake_others();
    }

    /// Does what must wait for the end of a command, an EXEC or a script.
    pub fn do_chores(&mut self) {
        self.trim_quotas();
        self.env.has_chores = false;
        self.serve_waiters();
        self.trim_tracking();
        if self.env.engine.steward.is_called() {
            _ = self.run_steward();
        }
        if self.env.engine.memory.take_lowered() {
            // What one slice can do is done before the next command, so a small data set fits at once.
            let _ = self.lower_ceiling();
        }
        self.tend_insight();
    }
}

/// The one lookup. No command sees a key past its deadline. For a hash's fields, see [`members`].
#[inline(always)]
fn lookup(shard: &mut Shard, env: &mut Env, db: DbId, key: Key) -> Option<Place> {
    // A loop, so that the place comes from one spot and stays in registers.
    let mut is_checked = false;
    loop {
        let place = shard.store.find(db, key)?;
        if !place.is_due(env.now) || is_checked {
            return Some(place);
        }
        is_checked = true;
        removal::expire_on_lookup(shard, env, db, key)?;
    }
}

#[inline(always)]
fn touch(shard: &mut Shard, env: &mut Env, place: &mut Place, access: Access) {
    if let Some(learner) = shard.learner.as_mut().filter(|_| access != Access::Overwrite && !env.no_touch) {
        learner.note_hit(&env.stamper, place);
    }
    let stamp = env.stamper.touch(place.stamp(), access, env.no_touch, &mut env.rng);
    // An unchanged line stays clean, and shared between cores.
    if stamp != place.stamp() {
        shard.store.set_stamp(place, stamp);
    }
}
