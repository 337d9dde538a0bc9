//! Where the keyspace reports what happens. Each hook has an inline test, and does the rest out of line.

use ebb_store::{DbId, Key, Place, Stamp, TABLE_BYTES_PER_KEY};

use super::history::{Cause, Departure, Fate, History};
use super::miniature::weight_of;
use super::reservoir::Use;
use super::sample::{Happening, Held, KeyId};
use crate::command::KeyUse;
use crate::keyspace::{Env, Keyspace, Look, Removal};
use crate::shard::Shard;

/// The bounds on the histories of all shards together, which otherwise get a 222nd of the memory.
const LEAST_HISTORY: usize = 64 << 10;
const MOST_HISTORY: usize = 8 << 20;

/// One shard's part.
#[derive(Default)]
pub struct Probe {
    history: History,
    /// In a miniature, the bytes that its keys stand for.
    pub(super) weight: Option<usize>,
}

impl Env<'_> {
    #[inline(always)]
    fn follows(&self, db: DbId, key: Key) -> bool {
        self.engine.insight.queue.rate().follows(KeyId::new(db, key.hash))
    }

    fn enqueue(&mut self, db: DbId, key: Key, what: Happening) {
        self.engine.insight.queue.push(self, KeyId::new(db, key.hash), what);
    }

    fn held(&self, shard: &Shard, db: DbId, key: Key) -> Held {
        let Some(place) = shard.store.find(db, key) else { return Held::default() };
        let left = place.deadline().map(|deadline| deadline.0.saturating_sub(self.time.unix().0));
        Held {
            bytes: (shard.store.footprint(&place) + TABLE_BYTES_PER_KEY).try_into().unwrap_or(u32::MAX),
            ttl_millis: left.map_or(0, |left| left.clamp(1, u32::MAX.into()) as u32),
        }
    }

    #[inline(always)]
    fn count_use(&mut self, kind: Use, name: &[u8]) {
        if self.stats.counts_down(kind.reservoir()) {
            self.engine.insight.reservoirs.offer(self, kind, name);
        }
    }

    /// After a lookup that counts as a hit or miss.
    #[inline(always)]
    pub fn sample_read(&mut self, shard: &Shard, db: DbId, key: Key, look: Look, is_hit: bool) {
        if is_hit {
            self.count_use(Use::Hit, key.name);
        }
        if self.follows(db, key) {
            self.follow_read(shard, db, key, look, is_hit);
        }
    }

    #[cold]
    fn follow_read(&mut self, shard: &Shard, db: DbId, key: Key, look: Look, is_hit: bool) {
        let what = match is_hit {
            true => Happening::Hit(look, self.held(shard, db, key)),
            false if self.ledger.is_full => Happening::MissWhenFull(look),
            false => Happening::Miss(look),
        };
        self.enqueue(db, key, what);
    }

    /// After a change to a key that is there.
    #[inline(always)]
    pub fn sample_write(&mut self, shard: &Shard, db: DbId, key: Key, is_new: bool) {
        if is_new {
            self.count_use(Use::Creation, key.name);
        }
        if self.follows(db, key) {
            self.follow_write(shard, db, key);
        }
    }

    #[cold]
    fn follow_write(&mut self, shard: &Shard, db: DbId, key: Key) {
        self.enqueue(db, key, Happening::Write(self.held(shard, db, key)));
    }

    /// After a write that leaves no key.
    #[inline(never)]
    pub fn sample_absence(&mut self, shard: &mut Shard, db: DbId, key: Key, existed: bool) {
        if existed && self.config.memory_insight {
            self.count_use(Use::Deletion, key.name);
            self.depart(shard, KeyId::new(db, key.hash).short(), Cause::Deleted, Stamp(0), self.time.unix().0);
        }
        // A larger cache might have had the key to delete.
        if self.follows(db, key) && (existed || self.command.keys.iter().any(|spec| spec.usage.contains(KeyUse::RM))) {
            self.enqueue(db, key, Happening::Removal(Cause::Deleted));
        }
    }

    /// Before the server removes a key.
    #[inline]
    pub fn sample_removal(&mut self, shard: &mut Shard, place: &Place, why: Removal) {
        let (cause, kind, at) = match why {
            Removal::Expired => {
                let deadline = place.deadline().unwrap_or(self.now).0;
                self.stats.note_expiry_lag(self.now.0.saturating_sub(deadline).max(1) as u64);
                (Cause::Expired, Use::Deletion, deadline)
            }
            Removal::Evicted => (Cause::Evicted(self.config.maxmemory_policy), Use::Eviction, self.now.0),
            Removal::OverQuota => (Cause::OverQuota, Use::Eviction, self.now.0),
        };
        if self.config.memory_insight {
            let key = self.engine.hasher.key(shard.store.key(place));
            self.count_use(kind, key.name);
            if self.follows(place.db, key) {
                self.enqueue(place.db, key, Happening::Removal(cause));
            }
            let id = KeyId::new(place.db, key.hash).short();
            self.depart(shard, id, cause, place.stamp(), at);
        } else if let Some(weight) = &mut shard.probe.weight {
            *weight -= weight_of(shard.store.value(place));
        }
    }

    pub(super) fn note_flush(&mut self, shard: &mut Shard, db: DbId) {
        self.depart(shard, db.0, Cause::Flushed, Stamp(0), self.time.unix().0);
    }

    #[inline(always)]
    fn depart(&self, shard: &mut Shard, id: u32, cause: Cause, stamp: Stamp, unix_millis: i64) {
        let history = &mut shard.probe.history;
        if history.is_at_end() {
            self.turn_over(history);
        }
        history.push(Departure::new(id, cause, stamp, unix_millis));
    }

    #[cold]
    fn turn_over(&self, history: &mut History) {
        let bytes = (LEAST_HISTORY + self.scale() / 222).min(MOST_HISTORY) / self.engine.shards.len();
        self.set_aside(history.turn_over(bytes));
    }
}

impl Keyspace<'_> {
    /// What became of a key that is not there. Its shard must be held.
    pub fn fate(&self, key: Key) -> Fate {
        let (db, shard) = (self.env.db, self.locks.get(self.env.engine.shard_of(key.hash)));
        let id = KeyId::new(db, key.hash).short();
        let mut fate = shard.probe.history.fate(id, db);
        // A replica, or a paused server, only hides a dead key.
        if let Some((place, deadline)) = shard.store.find(db, key).and_then(|place| Some((place, place.deadline()?))) {
            fate.departure = Some(Departure::new(id, Cause::Expired, place.stamp(), deadline.0));
        }
        fate
    }
}
