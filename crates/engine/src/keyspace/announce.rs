//! Telling those who care that a key has changed.

use ebb_store::DbId;

use super::Env;
use crate::client::ClientId;
use crate::config::Events;
use crate::gate::Gate;
use crate::observers::Observers;
use crate::pubsub::Topic;

impl Env<'_> {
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
