//! What concerns whole databases. Each of these needs every shard.

use ebb_store::{DbId, Place, Tally};

use super::{Keyspace, Look};
use crate::beacon::ShardId;
use crate::error::{Result, err};
use crate::stats::Stat;
use crate::weighted;

impl Keyspace<'_> {
    pub fn db_id(&self, index: i64) -> Result<DbId> {
        let index = u32::try_from(index).ok().filter(|&index| (index as usize) < self.config().databases);
        index.map(DbId).ok_or_else(|| err!("DB index is out of range"))
    }

    pub fn tally(&self, db: DbId) -> Tally {
        self.locks.iter().map(|shard| *shard.store.tally(db)).sum()
    }

    /// The databases that have keys, in order.
    pub fn occupied(&self) -> Vec<DbId> {
        let mut databases: Vec<_> = self.locks.iter().flat_map(|shard| shard.store.occupied()).copied().collect();
        databases.sort_unstable();
        databases.dedup();
        databases
    }

    /// A server's flush is `Engine::flush`, which minds snapshots and insight too.
    pub fn empty(&mut self, databases: &[DbId]) {
        self.env.effects.has_changed = true;
        for &db in databases {
            self.env.stats.add(Stat::Changes, self.tally(db).keys as u64);
            self.signal_observed(db, &[db]);
            for shard in self.locks.iter_mut() {
                shard.store.flush(db);
                shard.census.iter_mut().for_each(|census| census.flush(db));
                shard.account(&mut self.env.ledger);
            }
        }
        self.invalidate_all();
    }

    /// Swaps two databases' keys. A server goes through `Engine::swap`, which also tells insight.
    pub fn exchange(&mut self, a: DbId, b: DbId) {
        if a != b {
            self.signal_observed(a, &[a, b]);
            self.signal_observed(b, &[a, b]);
            for shard in self.locks.iter_mut() {
                shard.store.swap(a, b);
                shard.census.iter_mut().for_each(|census| census.swap(a, b));
                shard.walk.iter_mut().for_each(|walk| walk.swap(a, b));
            }
            self.env.effects.has_changed = true;
            self.invalidate_all();
        }
        self.env.stats.add(Stat::Changes, 1);
    }

    fn invalidate_all(&mut self) {
        let observers = self.locks.iter_mut().map(|shard| &mut shard.observers);
        self.data.audience.trackers.invalidate_all(&mut self.env, observers);
    }

    /// Signals each key that is watched or waited for in `db`, if any of `holders` has it.
    fn signal_observed(&mut self, db: DbId, holders: &[DbId]) {
        for shard in self.locks.iter_mut() {
            for name in shard.observers.keys_in(db) {
                let key = self.env.server.hasher.key(&name);
                // A key that is dead in the other database does not arrive, so that is no change.
                let counts = |place: Place| place.db == db || !place.is_expired(self.env.now);
                if holders.iter().any(|&holder| shard.store.find(holder, key).is_some_and(counts)) {
                    shard.observers.break_watches(db, &name);
                    self.hooks.signals.wake_waiters(&mut self.env, &shard.observers, db, &name);
                }
            }
        }
    }

    /// Visits a few live keys from `cursor` on, and returns the cursor to go on from, which is 0 at the end.
    ///
    /// A cursor is a shard and a position in hash space, so it survives any change to the tables.
    pub fn scan(&mut self, cursor: u64, mut visit: impl FnMut(&[u8], &Place)) -> u64 {
        let (db, shards) = (self.env.db, self.env.server.shards() as u64);
        let (mut shard, mut position) = (cursor >> 32, cursor as u32);
        let is_empty = |shard: u64| self.locks.get(ShardId(shard as usize)).store.tally(db).keys == 0;
        while shard < shards && is_empty(shard) {
            (shard, position) = (shard + 1, 0);
        }
        if shard >= shards {
            return 0;
        }
        let (store, mut due) = (&self.locks.get(ShardId(shard as usize)).store, Vec::new());
        let next = store.scan(db, position, |place| match place.is_due(self.env.now) {
            true => due.push(store.key(&place).to_vec()),
            false => visit(store.key(&place), &place),
        });
        let next_shard = || (shard + 1..shards).find(|&shard| !is_empty(shard)).map_or(0, |shard| shard << 32);
        let next = next.map_or_else(next_shard, |position| shard << 32 | u64::from(position));
        for name in due {
            if let Some(found) = self.find(self.key(&name), Look::Peek) {
                visit(&name, &found.place);
            }
        }
        next
    }

    /// Any live key, each as likely as another.
    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        let db = self.env.db;
        // Dead keys are removed as they are met, except during a pause, when only the count of tries ends the search.
        for _ in 0..self.tally(db).keys + 100 {
            let store =
                &weighted::pick(self.locks.iter(), |shard| shard.store.tally(db).keys, &mut self.env.rng)?.store;
            let name = store.key(&store.random(db, &mut self.env.rng)?).to_vec();
            if self.find(self.key(&name), Look::Peek).is_some() {
                return Some(name);
            }
        }
        None
    }
}
