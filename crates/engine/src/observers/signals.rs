//! Telling those who care that a key has changed.

use ebb_store::DbId;

use super::Observers;
use super::tracking::{Broadcasts, Trackers};
use super::watch::Abandoned;
use crate::client::ClientId;
use crate::config::Events;
use crate::env::Env;
use crate::gate::Gate;
use crate::pubsub::{PubSub, Topic};
use crate::sync::RwLock;

/// What is kept of observers outside the shards.
#[derive(Default)]
pub struct Audience {
    pub pubsub: RwLock<PubSub>,
    pub trackers: Trackers,
    pub abandoned: Abandoned,
}

/// One worker's way to the audience, and what it has yet to tell them.
pub struct Signals<'e> {
    audience: &'e Audience,
    /// Keys that changed while clients wait for them.
    ready: Vec<(DbId, Box<[u8]>)>,
    broadcasts: Broadcasts,
}

impl Observers {
    /// Whether anyone may care about a change in the shard.
    #[inline(always)]
    pub fn may_care(&self, env: &Env) -> bool {
        !self.is_empty() || !env.config.notify_keyspace_events.is_empty() || env.gate.contains(Gate::BROADCASTING)
    }
}

impl<'e> Signals<'e> {
    pub fn new(audience: &'e Audience) -> Self {
        Self { audience, ready: Vec::new(), broadcasts: Broadcasts::default() }
    }

    /// Tells the clients that watch a key, cache it or wait for it.
    pub fn signal(&mut self, env: &mut Env, observers: &mut Observers, db: DbId, name: &[u8], by: ClientId) {
        observers.break_watches(db, name);
        self.audience.trackers.invalidate(env, &mut self.broadcasts, observers, name, by);
        self.wake_waiters(env, observers, db, name);
    }

    pub fn wake_waiters(&mut self, env: &mut Env, observers: &Observers, db: DbId, name: &[u8]) {
        let is_last = |last: &(DbId, Box<[u8]>)| last.0 == db && *last.1 == *name;
        if observers.waited.get(db, name).is_some() && !self.ready.last().is_some_and(is_last) {
            self.ready.push((db, name.into()));
            env.has_chores = true;
        }
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The keys whose waiters should run again.
    pub fn take_ready(&mut self) -> Vec<(DbId, Box<[u8]>)> {
        std::mem::take(&mut self.ready)
    }

    #[inline]
    pub fn send_broadcasts(&mut self, env: &mut Env) {
        self.audience.trackers.send_broadcasts(env, &mut self.broadcasts);
    }

    /// Publishes a keyspace event, if its class is turned on.
    #[inline(always)]
    pub fn notify(&self, env: &mut Env, class: Events, event: &str, db: DbId, name: &[u8]) {
        if env.config.notify_keyspace_events.intersects(class) {
            self.publish_event(env, event, db, name);
        }
    }

    fn publish_event(&self, env: &mut Env, event: &str, db: DbId, name: &[u8]) {
        let pubsub = self.audience.pubsub.read();
        if pubsub.is_empty() {
            return;
        }
        let mut digits = itoa::Buffer::new();
        let db = digits.format(db.0).as_bytes();
        for (kind, prefix, subject, message) in [
            (Events::KEYSPACE, b"__keyspace@", name, event.as_bytes()),
            (Events::KEYEVENT, b"__keyevent@", event.as_bytes(), name),
        ] {
            if env.config.notify_keyspace_events.contains(kind) {
                pubsub.publish(env, Topic::Channel, &[prefix, db, b"__:", subject].concat(), message);
            }
        }
    }
}
