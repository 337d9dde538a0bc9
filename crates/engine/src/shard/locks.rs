//! The shards' locks.
//!
//! Any worker may run any command, holding the shards that it touches. **Shards are locked in ascending order, and
//! only by a worker that holds none**, which rules out deadlock. Any other lock in the engine may be taken while shards
//! are held, and no shard is taken while it is.

use std::time::Duration;

use super::Shard;
use crate::beacon::{Evictable, ShardId, ShardSet};
use crate::gate::Gate;
use crate::rules::Census;
use crate::server::Server;
use crate::sync::{Mutex, MutexGuard};

#[repr(align(128))]
pub struct ShardCell(Mutex<Shard>);

impl From<Shard> for ShardCell {
    fn from(shard: Shard) -> Self {
        Self(Mutex::new(shard))
    }
}

/// A script has run past its time, and holds every shard.
#[derive(Debug)]
pub struct Busy;

/// The shards that one worker holds.
pub struct Locks<'e> {
    server: &'e Server,
    cells: &'e [ShardCell],
    held: ShardSet,
    guards: Box<[Option<MutexGuard<'e, Shard>>]>,
    /// Set by a wait for a lock, after which the time must be read again.
    pub waited: bool,
    /// Shards whose earliest deadline this worker has brought forward.
    pub hastened: ShardSet,
}

impl<'e> Locks<'e> {
    pub fn new(server: &'e Server, cells: &'e [ShardCell]) -> Self {
        let guards = cells.iter().map(|_| None).collect();
        Self { server, cells, held: ShardSet::EMPTY, guards, waited: false, hastened: ShardSet::EMPTY }
    }

    #[inline]
    pub fn held(&self) -> ShardSet {
        self.held
    }

    /// Holds exactly `shards`. A run of commands on the same shards locks them once.
    #[inline]
    pub fn acquire(&mut self, shards: ShardSet) -> Result<(), Busy> {
        if self.held == shards { Ok(()) } else { self.switch(shards) }
    }

    fn switch(&mut self, shards: ShardSet) -> Result<(), Busy> {
        self.release();
        for shard in shards {
            let lock = &self.cells[shard.0].0;
            self.guards[shard.0] = Some(lock.try_lock().map_or_else(|| self.wait_for(lock), Ok)?);
            self.held |= shard;
        }
        Ok(())
    }

    #[cold]
    fn wait_for(&mut self, lock: &'e Mutex<Shard>) -> Result<MutexGuard<'e, Shard>, Busy> {
        // Most holders leave within a microsecond, which is far less than sleeping costs.
        for _ in 0..200 {
            std::hint::spin_loop();
            if !lock.is_locked()
                && let Some(guard) = lock.try_lock()
            {
                return Ok(guard);
            }
        }
        self.waited = true;
        while !self.server.gate().contains(Gate::BUSY) {
            if let Some(guard) = lock.try_lock_for(Duration::from_millis(5)) {
                return Ok(guard);
            }
        }
        self.release();
        Err(Busy)
    }

    pub fn acquire_all(&mut self) -> Result<(), Busy> {
        self.acquire(self.server.all_shards())
    }

    #[inline]
    pub fn only(&mut self, shard: ShardId) -> Result<&mut Shard, Busy> {
        self.acquire(shard.into())?;
        Ok(self.get_mut(shard))
    }

    #[inline]
    pub fn release(&mut self) {
        self.publish();
        std::mem::take(&mut self.held).for_each(|shard| self.guards[shard.0] = None);
    }

    /// Hands the locks straight to any worker that waits, so that background work cannot starve it.
    pub fn release_fairly(&mut self) {
        self.publish();
        std::mem::take(&mut self.held)
            .filter_map(|shard| self.guards[shard.0].take())
            .for_each(MutexGuard::unlock_fair);
    }

    /// Brings the beacons of the held shards up to date.
    #[inline]
    pub fn publish(&mut self) {
        for shard in self.held {
            if std::mem::take(&mut self.get_mut(shard).changed) {
                self.publish_changed(shard);
            }
        }
    }

    fn publish_changed(&mut self, id: ShardId) {
        let Shard { store, census, .. } = self.get(id);
        if self.server.beacon(id).follow(store, census.as_deref().map_or(Evictable::ByPolicy, Census::evictable)) {
            self.hastened |= id;
        }
    }

    #[inline(always)]
    pub fn get(&self, shard: ShardId) -> &Shard {
        self.guards[shard.0].as_deref().expect("the command table names the shards that a command uses")
    }

    #[inline(always)]
    pub fn get_mut(&mut self, shard: ShardId) -> &mut Shard {
        self.guards[shard.0].as_deref_mut().expect("the command table names the shards that a command uses")
    }

    pub fn iter(&self) -> impl Iterator<Item = &Shard> + Clone {
        self.guards.iter().filter_map(Option::as_deref)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.guards.iter_mut().filter_map(Option::as_deref_mut)
    }

    fn feed_shards(&self) -> ShardSet {
        self.held()
            .first()
            .and_then(|id| self.get(id).census.as_ref())
            .map_or(ShardSet::EMPTY, |census| census.rules.feed_shards)
    }

    /// Holds the feeds' shards as well as those that are held.
    pub fn add_feeds(&mut self) -> Result<(), Busy> {
        while !self.held().covers(self.feed_shards()) {
            let mut shards = self.held();
            shards |= self.feed_shards();
            self.acquire(shards)?;
        }
        Ok(())
    }

    /// Holds a shard to remove keys from.
    #[inline]
    pub fn for_removal(&mut self, id: ShardId) -> Result<&mut Shard, Busy> {
        if self.only(id)?.census.is_some() {
            self.add_feeds()?;
        }
        Ok(self.get_mut(id))
    }
}
