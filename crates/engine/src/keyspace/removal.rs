//! Keys that the server takes away: those that a lookup or the deadline index finds dead, and those that are evicted.

use ebb_store::{DbId, Key, Place};

use super::{Env, members};
use crate::client::ClientId;
use crate::command::Flags;
use crate::config::Events;
use crate::gate::Gate;
use crate::shard::Shard;
use crate::stats::Stat;

/// Why the server, not a client, removes a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Expired,
    Evicted,
    /// Evicted to keep its rule's quota.
    OverQuota,
}

impl Env<'_> {
    /// The one way that a key expires or is evicted.
    #[inline]
    pub fn remove(&mut self, shard: &mut Shard, place: &Place, why: Removal) {
        let (stat, class, event) = match why {
            Removal::Expired => (Stat::ExpiredKeys, Events::EXPIRED, "expired"),
            Removal::Evicted | Removal::OverQuota => (Stat::EvictedKeys, Events::EVICTED, "evicted"),
        };
        if self.is_observed(&shard.observers) {
            let name = shard.store.key(place);
            self.signal(&mut shard.observers, place.db, name, ClientId::NONE);
            self.notify(class, event, place.db, name);
        }
        self.save_if_unsaved(shard, *place);
        if let Some(census) = &mut shard.census {
            let key = self.engine.hasher.key(shard.store.key(place));
            let class = census.rules.class_of(key.name);
            census.leave(&shard.store, key, class, place);
            self.note_departure(shard, class, place, event);
        }
        if let Some(learner) = &mut shard.learner {
            learner.note_removal(&self.stamper, place, self.engine.hasher.key(shard.store.key(place)).hash, why);
        }
        if self.is_logging() {
            self.log_own(place.db, &[b"DEL", shard.store.key(place)], std::iter::empty());
        }
        self.stats.add(stat, 1);
        self.sample_removal(shard, place, why);
        shard.store.remove(place);
        self.ledger.grow(shard.account());
    }
}

/// Deals with a key that is due. Returns nothing if it is dead.
#[cold]
pub(super) fn expire_on_lookup(shard: &mut Shard, env: &mut Env, db: DbId, key: Key) -> Option<()> {
    let place = shard.store.find(db, key)?;
    let (is_dead, writes) = (place.is_expired(env.now), env.command.is(Flags::WRITE));
    // A write to a replica must not find a dead key in its way.
    if env.may_remove() || writes && env.gate.contains(Gate::FOLLOWING) && !env.config.replica_read_only {
        // A replica sees every field that is stored, so a logged write must see the same.
        let most = if writes && env.is_logging() { usize::MAX } else { members::LOOKUP_STEP };
        if is_dead {
            env.remove(shard, &place, Removal::Expired)
        } else {
            members::expire(shard, env, key, place, most)
        }
    }
    (!is_dead).then_some(())
}

/// Deals with a key that the deadline index gave up: removes it, or some of its members.
pub fn reclaim(shard: &mut Shard, env: &mut Env, place: &Place) {
    if place.is_expired(env.now) {
        env.stats.add(Stat::ExpiredKeysActive, 1);
        return env.remove(shard, place, Removal::Expired);
    }
    let name = shard.store.key(place).to_vec();
    let key = env.engine.hasher.key(&name);
    members::expire(shard, env, key, *place, members::STEP);
    if let Some(place) = shard.store.find(place.db, key) {
        shard.store.reindex(&place);
    }
}
