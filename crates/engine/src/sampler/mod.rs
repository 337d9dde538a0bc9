//! Where the keyspace reports what happens, for `insight` to make sense of. Each hook has an inline test, and does the
//! rest out of line.

mod history;
mod queue;
mod reservoir;

use ebb_store::{DbId, Key, Place, Stamp, Store, TABLE_BYTES_PER_KEY};

pub use history::{Cause, Fate};
pub use queue::{Event, Happening, Held, KeyId, Rate};
pub use reservoir::{NAME_LEN, Use};

use self::history::{Departure, History};
use self::queue::Queue;
use self::reservoir::Reservoirs;
use crate::access::{Look, Removal};
use crate::command::KeyUse;
use crate::config::Config;
use crate::env::Env;

/// The bounds on the histories of all shards together, which otherwise get a 222nd of the memory.
const LEAST_HISTORY: usize = 64 << 10;
const MOST_HISTORY: usize = 8 << 20;

pub struct Sampler {
    pub queue: Queue,
    pub reservoirs: Reservoirs,
}

/// One shard's part.
#[derive(Default)]
pub struct Probe {
    history: History,
    /// In a miniature, the bytes that its keys stand for.
    pub weight: Option<usize>,
}

/// The bytes that a miniature's key stands for.
pub fn weight_of(value: &[u8]) -> usize {
    value.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize)
}

fn held(env: &Env, store: &Store, db: DbId, key: Key) -> Held {
    let Some(place) = store.find(db, key) else { return Held::default() };
    let left = place.deadline().map(|deadline| deadline.0.saturating_sub(env.time.unix().0));
    Held {
        bytes: (store.footprint(&place) + TABLE_BYTES_PER_KEY).try_into().unwrap_or(u32::MAX),
        ttl_millis: left.map_or(0, |left| left.clamp(1, u32::MAX.into()) as u32),
    }
}

impl Sampler {
    pub fn new(config: &Config) -> Self {
        let rate = if config.memory_insight { Rate::ALL } else { Rate::NONE };
        Self { queue: Queue::new(rate), reservoirs: Reservoirs::default() }
    }

    #[inline(always)]
    fn follows(&self, db: DbId, key: Key) -> bool {
        self.queue.rate().follows(KeyId::new(db, key.hash))
    }

    fn enqueue(&self, env: &mut Env, db: DbId, key: Key, what: Happening) {
        self.queue.push(env, KeyId::new(db, key.hash), what);
    }

    #[inline(always)]
    fn count_use(&self, env: &mut Env, kind: Use, name: &[u8]) {
        if env.stats.counts_down(kind.reservoir()) {
            self.reservoirs.offer(env, kind, name);
        }
    }

    /// After a lookup that counts as a hit or miss.
    #[inline(always)]
    pub fn read(&self, env: &mut Env, store: &Store, db: DbId, key: Key, look: Look, is_hit: bool) {
        if is_hit {
            self.count_use(env, Use::Hit, key.name);
        }
        if self.follows(db, key) {
            self.follow_read(env, store, db, key, look, is_hit);
        }
    }

    #[cold]
    fn follow_read(&self, env: &mut Env, store: &Store, db: DbId, key: Key, look: Look, is_hit: bool) {
        let what = match is_hit {
            true => Happening::Hit(look, held(env, store, db, key)),
            false if env.ledger.is_full => Happening::MissWhenFull(look),
            false => Happening::Miss(look),
        };
        self.enqueue(env, db, key, what);
    }

    /// After a change to a key that is there.
    #[inline(always)]
    pub fn write(&self, env: &mut Env, store: &Store, db: DbId, key: Key, is_new: bool) {
        if is_new {
            self.count_use(env, Use::Creation, key.name);
        }
        if self.follows(db, key) {
            self.follow_write(env, store, db, key);
        }
    }

    #[cold]
    fn follow_write(&self, env: &mut Env, store: &Store, db: DbId, key: Key) {
        self.enqueue(env, db, key, Happening::Write(held(env, store, db, key)));
    }

    /// After a write that leaves no key.
    #[inline(never)]
    pub fn absence(&self, env: &mut Env, probe: &mut Probe, db: DbId, key: Key, existed: bool) {
        if existed && env.config.memory_insight {
            self.count_use(env, Use::Deletion, key.name);
            probe.depart(env, KeyId::new(db, key.hash).short(), Cause::Deleted, Stamp(0), env.time.unix().0);
        }
        // A larger cache might have had the key to delete.
        if self.follows(db, key) && (existed || env.command.keys.iter().any(|spec| spec.usage.contains(KeyUse::RM))) {
            self.enqueue(env, db, key, Happening::Removal(Cause::Deleted));
        }
    }

    /// Before the server removes a key.
    #[inline]
    pub fn removal(&self, env: &mut Env, probe: &mut Probe, store: &Store, place: &Place, why: Removal) {
        let (cause, kind, at) = match why {
            Removal::Expired => {
                let deadline = place.deadline().unwrap_or(env.now).0;
                env.stats.note_expiry_lag(env.now.0.saturating_sub(deadline).max(1) as u64);
                (Cause::Expired, Use::Deletion, deadline)
            }
            Removal::Evicted => (Cause::Evicted(env.config.maxmemory_policy), Use::Eviction, env.now.0),
            Removal::OverQuota => (Cause::OverQuota, Use::Eviction, env.now.0),
        };
        if env.config.memory_insight {
            let key = env.server.hasher.key(store.key(place));
            self.count_use(env, kind, key.name);
            if self.follows(place.db, key) {
                self.enqueue(env, place.db, key, Happening::Removal(cause));
            }
            probe.depart(env, KeyId::new(place.db, key.hash).short(), cause, place.stamp(), at);
        } else if let Some(weight) = &mut probe.weight {
            *weight -= weight_of(store.value(place));
        }
    }
}

impl Probe {
    pub fn note_flush(&mut self, env: &Env, db: DbId) {
        self.depart(env, db.0, Cause::Flushed, Stamp(0), env.time.unix().0);
    }

    #[inline(always)]
    fn depart(&mut self, env: &Env, id: u32, cause: Cause, stamp: Stamp, unix_millis: i64) {
        if self.history.is_at_end() {
            self.turn_over(env);
        }
        self.history.push(Departure::new(id, cause, stamp, unix_millis));
    }

    #[cold]
    fn turn_over(&mut self, env: &Env) {
        let bytes = (LEAST_HISTORY + env.scale() / 222).min(MOST_HISTORY) / env.server.shards();
        env.set_aside(self.history.turn_over(bytes));
    }

    /// What became of a key that is not there.
    pub fn fate(&self, store: &Store, db: DbId, key: Key) -> Fate {
        let id = KeyId::new(db, key.hash).short();
        let mut fate = self.history.fate(id, db);
        // A replica, or a paused server, only hides a dead key.
        if let Some((place, deadline)) = store.find(db, key).and_then(|place| Some((place, place.deadline()?))) {
            fate.departure = Some(Departure::new(id, Cause::Expired, place.stamp(), deadline.0));
        }
        fate
    }
}
