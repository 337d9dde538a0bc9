//! Keys that the server takes away: those that a lookup or the deadline index finds dead, and those that are evicted.

use ebb_store::{DbId, Key, Place};

use super::{Hooks, members};
use crate::access::Removal;
use crate::client::ClientId;
use crate::command::Flags;
use crate::config::Events;
use crate::env::Env;
use crate::gate::Gate;
use crate::shard::Shard;
use crate::stats::Stat;

impl<'e> Hooks<'e> {
    /// The one way that a key expires or is evicted.
    #[inline]
    pub fn remove(&mut self, env: &mut Env, shard: &mut Shard, place: &Place, why: Removal) {
        let (stat, class, event) = match why {
            Removal::Expired => (Stat::ExpiredKeys, Events::EXPIRED, "expired"),
            Removal::Evicted | Removal::OverQuota => (Stat::EvictedKeys, Events::EVICTED, "evicted"),
        };
        if shard.observers.may_care(env) {
            let name = shard.store.key(place);
            self.signals.signal(env, &mut shard.observers, place.db, name, ClientId::NONE);
            self.signals.notify(env, class, event, place.db, name);
        }
        shard.save_if_unsaved(env, *place);
        if let Some(census) = &mut shard.census {
            let key = env.server.hasher.key(shard.store.key(place));
            let class = census.rules.class_of(key.name);
            census.leave(&shard.store, key, class, place);
            if let Some(feed) = &census.rules.get(class).rule.feed {
                self.departed.add(env, feed, &shard.store, place, event);
            }
        }
        if let Some(learner) = &mut shard.learner {
            learner.note_removal(&env.stamper, place, env.server.hasher.key(shard.store.key(place)).hash, why);
        }
        if env.effects.is_logging() {
            env.effects.log_own(place.db, &[b"DEL", shard.store.key(place)], std::iter::empty());
        }
        env.stats.add(stat, 1);
        self.sampler.removal(env, &mut shard.probe, &shard.store, place, why);
        shard.store.remove(place);
        shard.account(&mut env.ledger);
    }

    /// Deals with a key that is due. Returns nothing if it is dead.
    #[cold]
    pub fn expire_on_lookup(&mut self, env: &mut Env<'e>, shard: &mut Shard, db: DbId, key: Key) -> Option<()> {
        let place = shard.store.find(db, key)?;
        let (is_dead, writes) = (place.is_expired(env.now), env.command.is(Flags::WRITE));
        // A write to a replica must not find a dead key in its way.
        if env.may_remove() || writes && env.gate.contains(Gate::FOLLOWING) && !env.config.replica_read_only {
            // A replica sees every field that is stored, so a logged write must see the same.
            let most = if writes && env.effects.is_logging() { usize::MAX } else { members::LOOKUP_STEP };
            if is_dead {
                self.remove(env, shard, &place, Removal::Expired)
            } else {
                members::expire(shard, env, self, key, place, most)
            }
        }
        (!is_dead).then_some(())
    }

    /// Deals with a key that the deadline index gave up: removes it, or some of its members.
    pub fn reclaim(&mut self, env: &mut Env<'e>, shard: &mut Shard, place: &Place) {
        if place.is_expired(env.now) {
            env.stats.add(Stat::ExpiredKeysActive, 1);
            return self.remove(env, shard, place, Removal::Expired);
        }
        let name = shard.store.key(place).to_vec();
        let key = env.server.hasher.key(&name);
        members::expire(shard, env, self, key, *place, members::STEP);
        if let Some(place) = shard.store.find(place.db, key) {
            shard.store.reindex(&place);
        }
    }
}
