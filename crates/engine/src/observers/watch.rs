//! WATCH: keys whose change aborts a client's next EXEC.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebb_store::{DbId, Key};

use super::Observers;
use crate::keyspace::{Keyspace, Look};
use crate::shard::ShardSet;

/// One client's watched keys.
pub struct Watch {
    ticket: u64,
    broken: Arc<AtomicBool>,
    keys: Vec<(DbId, Box<[u8]>)>,
    pub shards: ShardSet,
}

impl Watch {
    pub fn new(ticket: u64) -> Self {
        Self { ticket, broken: Arc::default(), keys: Vec::new(), shards: ShardSet::EMPTY }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }
}

impl Observers {
    pub fn break_watches(&self, db: DbId, name: &[u8]) {
        self.watched.get(db, name).into_iter().flatten().for_each(|(_, broken)| broken.store(true, Relaxed));
    }
}

impl Keyspace<'_> {
    pub fn watch(&mut self, watch: &mut Watch, key: Key) {
        // A key that is already dead goes now, so that its removal does not count as a change.
        self.find(key, Look::Peek);
        let (db, shard) = (self.env.db, self.env.engine.shard_of(key.hash));
        if self.locks.get_mut(shard).observers.watched.insert(db, key.name, watch.ticket, watch.broken.clone()) {
            watch.keys.push((db, key.name.into()));
            watch.shards |= shard;
        }
    }

    /// Whether a watched key has changed, or passed its deadline unnoticed.
    pub fn has_changed(&mut self, watch: &Watch) -> bool {
        for (db, name) in &watch.keys {
            self.find_in(*db, self.key(name), Look::Peek);
        }
        watch.is_broken()
    }

    /// Ends a watch: now if its shards are held, or else between commands.
    pub fn unwatch(&mut self, watch: Watch) {
        if !self.locks.held().covers(watch.shards) {
            return self.env.engine.clients.abandon(watch);
        }
        for (db, name) in &watch.keys {
            let shard = self.env.engine.shard_of(self.key(name).hash);
            self.locks.get_mut(shard).observers.watched.remove(*db, name, watch.ticket);
        }
    }
}
