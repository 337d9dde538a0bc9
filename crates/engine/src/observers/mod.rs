//! Clients that care about keys: those that watch them, cache them or wait for them.
//!
//! Each shard keeps the observers of its own keys under its own lock, so a change and its signal are one step.

mod signals;
mod tracking;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ebb_store::DbId;

pub use signals::{Audience, Signals};
pub use watch::Watch;

use crate::client::{ClientId, Waiter};

#[derive(Default)]
pub struct Observers {
    /// Each flag is one client's, raised when any key that it watches changes.
    watched: ByKey<Arc<AtomicBool>>,
    waited: ByKey<Arc<Waiter>>,
    /// Client-side caching knows no databases.
    tracked: BTreeMap<Box<[u8]>, Vec<ClientId>>,
}

impl Observers {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.watched.0.is_empty() && self.waited.0.is_empty() && self.tracked.is_empty()
    }

    /// The keys of a database that are watched or waited for.
    pub fn keys_in(&self, db: DbId) -> Vec<Box<[u8]>> {
        let watched = self.watched.0.get(&db).into_iter().flat_map(BTreeMap::keys);
        watched.chain(self.waited.0.get(&db).into_iter().flat_map(BTreeMap::keys)).cloned().collect()
    }

    pub fn watched_keys(&self) -> usize {
        self.watched.0.values().map(BTreeMap::len).sum()
    }

    pub fn waited_keys(&self) -> impl Iterator<Item = &Queue<Arc<Waiter>>> {
        self.waited.0.values().flat_map(BTreeMap::values)
    }

    #[inline(always)]
    pub fn has_waiters(&self) -> bool {
        !self.waited.0.is_empty()
    }

    /// Whether a key of this name is waited for in any database.
    pub fn is_waited_for(&self, name: &[u8]) -> bool {
        self.waited.0.values().any(|keys| keys.contains_key(name))
    }

    /// Those who wait for a key, in order of arrival from the ticket `from` on.
    pub fn waiters(&self, db: DbId, name: &[u8], from: u64) -> impl Iterator<Item = &Arc<Waiter>> {
        self.waited.get(db, name).into_iter().flat_map(move |queue| queue.range(from..)).map(|(_, waiter)| waiter)
    }

    pub fn add_waiter(&mut self, name: &[u8], waiter: &Arc<Waiter>) {
        self.waited.insert(waiter.db, name, waiter.ticket, waiter.clone());
    }

    pub fn remove_waiter(&mut self, name: &[u8], waiter: &Waiter) {
        self.waited.remove(waiter.db, name, waiter.ticket);
    }

    pub fn tracked_items(&self) -> usize {
        self.tracked.values().map(Vec::len).sum()
    }
}

/// The observers of one key, by the ticket that each drew on arrival.
type Queue<T> = BTreeMap<u64, T>;

struct ByKey<T>(BTreeMap<DbId, BTreeMap<Box<[u8]>, Queue<T>>>);

impl<T> Default for ByKey<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ByKey<T> {
    #[inline]
    fn get(&self, db: DbId, name: &[u8]) -> Option<&Queue<T>> {
        self.0.get(&db)?.get(name)
    }

    /// Returns whether the ticket is new to the key.
    fn insert(&mut self, db: DbId, name: &[u8], ticket: u64, observer: T) -> bool {
        self.0.entry(db).or_default().entry(name.into()).or_default().insert(ticket, observer).is_none()
    }

    fn remove(&mut self, db: DbId, name: &[u8], ticket: u64) {
        let Some(keys) = self.0.get_mut(&db) else { return };
        if keys.get_mut(name).is_some_and(|queue| queue.remove(&ticket).is_some() && queue.is_empty()) {
            keys.remove(name);
        }
        if keys.is_empty() {
            self.0.remove(&db);
        }
    }
}
