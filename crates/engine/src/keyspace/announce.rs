//! Telling those who care that a key has changed.

use ebb_store::{DbId, Place};

use super::Env;
use crate::client::ClientId;
use crate::config::Events;
use crate::engine::Gate;
use crate::observers::Observers;
use crate::pubsub::Topic;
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
        self.save_if_awaited(shard, &mut { *place });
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
        self.note_removal(shard, place, why);
        shard.store.remove(place);
        self.ledger.grow(shard.account());
    }

    /// Whether anyone may care about a change in a shard.
    #[inline(always)]
    pub fn is_observed(&self, observers: &Observers) -> bool {
        !observers.is_empty()
            || !self.config.notify_keyspace_events.is_empty()
            || self.gate.contains(Gate::BROADCASTING)
    }

    /// Tells the clients that watch a key, cache it or wait for it.
    pub fn signal(&mut self, observers: &mut Observers, db: DbId, name: &[u8], by: ClientId) {
        observers.break_watches(db, name);
        self.invalidate(observers, name, by);
        self.wake_waiters(observers, db, name);
    }

    /// Publishes a keyspace event, if its class is turned on.
    #[inline(always)]
    pub fn notify(&mut self, class: Events, event: &str, db: DbId, name: &[u8]) {
        if self.config.notify_keyspace_events.intersects(class) {
            self.publish_event(event, db, name);
        }
    }

    fn publish_event(&mut self, event: &str, db: DbId, name: &[u8]) {
        if self.engine.pubsub.read().is_empty() {
            return;
        }
        let mut digits = itoa::Buffer::new();
        let db = digits.format(db.0).as_bytes();
        for (kind, prefix, subject, message) in [
            (Events::KEYSPACE, b"__keyspace@", name, event.as_bytes()),
            (Events::KEYEVENT, b"__keyevent@", event.as_bytes(), name),
        ] {
            if self.config.notify_keyspace_events.contains(kind) {
                self.publish(Topic::Channel, &[prefix, db, b"__:", subject].concat(), message);
            }
        }
    }
}
