//! WATCH: keys whose change aborts a client's next EXEC.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebb_store::DbId;

use super::Observers;
use crate::beacon::{ShardId, ShardSet};
use crate::sync::{self, Mutex};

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

    pub fn keys(&self) -> impl Iterator<Item = (DbId, &[u8])> {
        self.keys.iter().map(|(db, name)| (*db, &**name))
    }

    /// Adds a key of `shard`, which has these observers.
    pub fn add(&mut self, shard: ShardId, observers: &mut Observers, db: DbId, name: &[u8]) {
        if observers.watched.insert(db, name, self.ticket, self.broken.clone()) {
            self.keys.push((db, name.into()));
            self.shards |= shard;
        }
    }

    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }
}

impl Observers {
    pub fn break_watches(&self, db: DbId, name: &[u8]) {
        self.watched.get(db, name).into_iter().flatten().for_each(|(_, broken)| broken.store(true, Relaxed));
    }

    pub fn remove_watch(&mut self, db: DbId, name: &[u8], watch: &Watch) {
        self.watched.remove(db, name, watch.ticket);
    }
}

/// Watches that ended while their shards were not held.
#[derive(Default)]
pub struct Abandoned {
    watches: Mutex<Vec<Watch>>,
    has_any: sync::AtomicBool,
}

impl Abandoned {
    pub fn add(&self, watch: Watch) {
        self.watches.lock().push(watch);
        self.has_any.store(true, Relaxed);
    }

    #[inline]
    pub fn take(&self) -> Vec<Watch> {
        if self.has_any.load(Relaxed) && self.has_any.swap(false, Relaxed) {
            std::mem::take(&mut self.watches.lock())
        } else {
            Vec::new()
        }
    }
}
