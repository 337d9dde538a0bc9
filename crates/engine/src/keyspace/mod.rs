//! The keys, as handlers see them.
//!
//! There is one lookup, which applies lazy expiry, and one write guard, [`Entry`], which does all that a change
//! entails. A handler cannot forget expiry, events, WATCH, waiters or the accounts, because it never mentions them.

mod databases;
mod dataset;
mod draft;
mod entry;
mod eviction;
mod expiry;
mod feeds;
mod members;
mod observed;
mod quotas;
mod removal;
mod room;
mod rules;

pub use dataset::{Dataset, ShardHint};
pub use entry::Entry;
pub use expiry::SampledCycle;

use ebb_store::{Body, DbId, Key, Kind, Place, UnixMillis};

use self::quotas::Overruns;
use crate::access::Access;
pub use crate::access::Look;
use crate::beacon::ShardId;
use crate::command::Call;
use crate::config::{Config, Events};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::observers::Signals;
use crate::rules::Departed;
use crate::sampler::Sampler;
use crate::shard::{Locks, Shard};
use crate::stats::Stat;

/// One worker's way to the keys.
pub struct Keyspace<'e> {
    pub data: &'e Dataset,
    pub locks: Locks<'e>,
    pub env: Env<'e>,
    hooks: Hooks<'e>,
}

/// The features outside a shard that hear of what happens to its keys.
struct Hooks<'e> {
    signals: Signals<'e>,
    sampler: &'e Sampler,
    departed: Departed,
    overruns: Overruns,
}

impl Hooks<'_> {
    /// Counts a hit or miss.
    #[inline(always)]
    fn count_read(&self, env: &mut Env, shard: &Shard, db: DbId, key: Key, look: Look, is_hit: bool) {
        env.stats.add(if is_hit { Stat::Hits } else { Stat::Misses }, 1);
        self.sampler.read(env, &shard.store, db, key, look, is_hit);
        if !is_hit {
            self.signals.notify(env, Events::MISS, "keymiss", db, key.name);
        }
    }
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

impl<'e> Keyspace<'e> {
    pub fn new(data: &'e Dataset, worker: usize) -> Self {
        let hooks = Hooks {
            signals: Signals::new(&data.audience),
            sampler: &data.sampler,
            departed: Departed::default(),
            overruns: Overruns::default(),
        };
        Self { data, locks: data.locks(), env: Env::new(&data.server, worker), hooks }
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
        self.env.server.hasher.key(name)
    }

    /// Starts fetching keys that are about to be looked up, so that their cache misses overlap.
    pub fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a Key<'a>> + Clone) {
        let server = self.env.server;
        let bucket = |key: &Key| server.hint(self.env.db, key.hash);
        keys.clone().filter_map(bucket).for_each(|hint| hint.fetch());
        keys.filter_map(bucket).for_each(|hint| hint.record().fetch());
    }

    #[inline(always)]
    pub fn find(&mut self, key: Key, look: Look) -> Option<Found> {
        self.find_in(self.env.db, key, look)
    }

    #[inline(always)]
    pub fn find_in(&mut self, db: DbId, key: Key, look: Look) -> Option<Found> {
        let id = self.env.server.shard_of(key.hash);
        let (shard, env) = (self.locks.get_mut(id), &mut self.env);
        let Some(mut place) = lookup(shard, env, &mut self.hooks, db, key) else {
            if look != Look::Peek {
                self.hooks.count_read(env, shard, db, key, look, false);
            }
            return None;
        };
        if look != Look::Peek {
            self.hooks.count_read(env, shard, db, key, look, true);
        }
        if look == Look::Read {
            touch(shard, env, &mut place, Access::Read);
            if shard.census.as_ref().is_some_and(|census| census.rules.slides) {
                shard.slide(env, key, &mut place);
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
        let shard = self.locks.get_mut(self.env.server.shard_of(key.hash));
        let place = lookup(shard, &mut self.env, &mut self.hooks, db, key);
        Entry::new(shard, &mut self.env, &mut self.hooks, db, key, place)
    }

    /// The shard of a key, which must be held.
    #[inline(always)]
    pub fn shard(&self, key: Key) -> &Shard {
        self.locks.get(self.env.server.shard_of(key.hash))
    }

    #[inline(always)]
    fn shard_mut(&mut self, key: Key) -> &mut Shard {
        self.locks.get_mut(self.env.server.shard_of(key.hash))
    }

    pub fn signals(&mut self) -> &mut Signals<'e> {
        &mut self.hooks.signals
    }

    #[inline]
    pub fn send_broadcasts(&mut self) {
        self.hooks.signals.send_broadcasts(&mut self.env);
    }

    /// Wakes the workers that were given a connection to serve, or a deadline earlier than they knew of.
    #[inline]
    pub fn wake_others(&mut self) {
        let server = self.env.server;
        self.env.wake_others();
        for shard in std::mem::take(&mut self.locks.hastened) {
            server.wake_by(server.keeper(shard), server.beacon(shard).due());
        }
    }

    /// Logs the command that has just run, unless it changed nothing or has logged itself.
    pub fn log_call(&mut self, &Call { command, request, .. }: &Call, has_failed: bool) {
        let has_changed = std::mem::take(&mut self.env.effects.has_changed);
        if has_changed && has_failed {
            // The system ran out of memory part of the way through, which a replica would not.
            for (name, _) in command.keys_in(request) {
                let (key, db) = (self.key(name), self.env.db);
                let store = &self.locks.get(self.env.server.shard_of(key.hash)).store;
                self.env.effects.log_key(store, db, name, store.find(db, key).as_ref());
            }
        } else if has_changed && !self.env.effects.is_told() {
            self.env.log(&[command.name_to_log(request)], request.skip(1).iter());
        }
    }
}

/// The one lookup. No command sees a key past its deadline. For a hash's fields, see [`members`].
#[inline(always)]
fn lookup<'e>(shard: &mut Shard, env: &mut Env<'e>, hooks: &mut Hooks<'e>, db: DbId, key: Key) -> Option<Place> {
    // A loop, so that the place comes from one spot and stays in registers.
    let mut is_checked = false;
    loop {
        let place = shard.store.find(db, key)?;
        if !place.is_due(env.now) || is_checked {
            return Some(place);
        }
        is_checked = true;
        hooks.expire_on_lookup(env, shard, db, key)?;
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
