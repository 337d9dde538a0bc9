//! A small cache that stands for a large one: a data set of its own, which sees only the followed keys.
//!
//! It goes through the same lookup, write guard, expiry and eviction as the server, so any policy works in it. A key's value
//! is the number of bytes that it stands for, and those are what its capacity is held to. Padding keeps the records
//! roughly in proportion to that, for policies that weigh size.

use std::sync::Arc;

use ebb_store::{DbId, Key, UnixMillis};
use smallvec::SmallVec;

use super::virtual_host::VirtualHost;
use crate::beacon::ShardId;
use crate::config::{Config, Policy};
use crate::env::Env;
use crate::host::Nanos;
use crate::keyspace::{Dataset, Keyspace, Look};
use crate::sampler::{Held, KeyId, weight_of};
use crate::server::Server;
use crate::shard::Shard;
use crate::stats::Stats;

const ONLY_SHARD: ShardId = ShardId(0);
/// A record with a deadline and no padding.
const SMALLEST_RECORD: usize = 24;
/// Steps whose keys are prefetched together.
const GROUP: usize = 32;
const WEIGHT_LEN: usize = 4;
/// Records come in a few sizes, each twice the last, since each size takes up a page.
const DOUBLINGS: u32 = 5;

#[derive(Clone, Copy)]
pub enum Step {
    /// With what the application would store after a miss.
    Read(Look, Option<Held>),
    Write(Held),
    /// A write that is made only because the key is missing.
    Refill(Held),
    Delete,
}

pub struct Miniature {
    data: Dataset,
    host: Arc<VirtualHost>,
    pub policy: Policy,
    /// Its size, in eighths of the server's.
    pub eighths: usize,
    /// Of all keys, as estimated from those that it sees.
    pub misses: f64,
    /// The pages that it holds.
    pub heap: usize,
}

impl Miniature {
    pub fn new(env: &mut Env, policy: Policy, eighths: usize) -> Self {
        // Where keys are ordered by a count of uses, the record of what second each count was in would grow to 64 KB.
        let needs_uptime = !policy.order.nature().is_timeless;
        let (host, pool) = (VirtualHost::new(needs_uptime), env.server.memory.pool.clone());
        let (mut server, stores) = Server::new(settings(&env.config, policy), env.rng.u64(..), host.clone(), pool);
        server.stats = Stats::without_commands();
        let mut miniature = Self { data: Dataset::new(server, stores), host, policy, eighths, misses: 0.0, heap: 0 };
        miniature.with(|cache| cache.shard().probe.weight = Some(0));
        miniature
    }

    /// Takes up the server's settings, other than its policy and size.
    pub fn configure(&self, config: &Config) {
        _ = self.data.server.reconfigure(|_| Ok::<_, ()>(settings(config, self.policy)));
    }

    fn with<T>(&mut self, action: impl FnOnce(&mut Cache) -> T) -> T {
        let mut cache = Cache { db: Keyspace::new(&self.data, 0), host: &self.host, value: [0; _] };
        let result = action(&mut cache);
        let store = &cache.shard().store;
        self.heap = store.used() + store.slack();
        cache.db.locks.release();
        result
    }

    /// Returns the misses. A key of `unit` bytes or fewer gets the smallest record.
    pub fn play(&mut self, steps: &[(KeyId, Nanos, Step)], capacity: usize, unit: u32) -> u32 {
        self.with(|cache| {
            let mut misses = 0;
            for group in steps.chunks(GROUP) {
                // The server's own work has pushed the miniatures out of the processor's caches since the last batch.
                let names: SmallVec<_, GROUP> = group.iter().map(|(id, ..)| id.0.to_le_bytes()).collect();
                let keys: SmallVec<_, GROUP> = names.iter().map(|name| cache.db.key(name)).collect();
                cache.db.prefetch(keys.iter());
                for (&key, &(_, at, step)) in keys.iter().zip(group) {
                    misses += u32::from(cache.step(key, at, step, capacity, unit));
                }
            }
            cache.expire();
            cache.tidy();
            misses
        })
    }

    /// Keeps only some keys, and gives the room of the rest back.
    pub fn retain(&mut self, keeps: impl Fn(KeyId) -> bool) {
        self.with(|cache| {
            let (mut cursor, mut others) = (0, Vec::new());
            cache.shard();
            loop {
                cursor = cache.db.scan(cursor, |name, _| {
                    others.extend(name.first_chunk().filter(|&&name| !keeps(KeyId(u64::from_le_bytes(name)))).copied());
                });
                others.drain(..).for_each(|name: [u8; 8]| cache.delete(cache.db.key(&name)));
                if cursor == 0 {
                    break cache.tidy();
                }
            }
        });
    }

    pub fn clear(&mut self) {
        self.with(|cache| {
            cache.shard().probe.weight = Some(0);
            cache.db.empty(&[DbId(0)]);
        });
    }
}

/// It has no limit of its own, since the limit is on what its keys stand for.
fn settings(server: &Config, maxmemory_policy: Policy) -> Config {
    Config {
        io_threads: 1,
        databases: 1,
        maxmemory: 0,
        maxmemory_policy,
        memory_insight: false,
        notify_keyspace_events: Default::default(),
        inert: Default::default(),
        key_rules: Vec::new(),
        ..server.clone()
    }
}

struct Cache<'e> {
    db: Keyspace<'e>,
    host: &'e VirtualHost,
    value: [u8; SMALLEST_RECORD << DOUBLINGS],
}

impl Cache<'_> {
    #[inline]
    fn shard(&mut self) -> &mut Shard {
        self.db.locks.only(ONLY_SHARD).expect("a miniature runs no script")
    }

    #[inline]
    fn weight(&mut self) -> &mut usize {
        self.shard().probe.weight.as_mut().expect("a miniature's shard is weighed")
    }

    /// Returns whether it was a miss.
    #[inline]
    fn step(&mut self, key: Key, at: Nanos, step: Step, capacity: usize, unit: u32) -> bool {
        // Deadlines are in milliseconds, so the clock need move no more finely.
        if self.host.advance_to(Nanos::from_millis(at.millis())) {
            self.db.refresh();
        }
        let (look, held) = match step {
            Step::Read(look, held) => (Some(look), held),
            Step::Refill(held) => (Some(Look::Peek), Some(held)),
            Step::Write(held) => (None, Some(held)),
            Step::Delete => {
                self.delete(key);
                return false;
            }
        };
        self.shard();
        if look.is_some_and(|look| self.db.find(key, look).is_some()) {
            return false;
        }
        if let Some(held) = held.filter(|held| held.bytes as usize <= capacity && self.make_room(capacity)) {
            self.store(key, held, unit);
        }
        matches!(step, Step::Read(..))
    }

    /// As the server does before a write: dead keys, then evictions, and else a refusal.
    fn make_room(&mut self, capacity: usize) -> bool {
        while *self.weight() > capacity {
            if !self.expire() && !matches!(self.db.evict(Some(ONLY_SHARD), 1), Ok(true)) {
                return false;
            }
        }
        true
    }

    /// Returns whether any key may have been dead.
    fn expire(&mut self) -> bool {
        self.db.locks.publish();
        std::iter::from_fn(|| self.db.expire_due(ONLY_SHARD).ok().filter(|&worked| worked)).count() > 0
    }

    fn store(&mut self, key: Key, Held { bytes, ttl_millis }: Held, unit: u32) {
        let doublings = ((u64::from(bytes) * 3 / 2 / u64::from(unit)) | 1).ilog2().min(DOUBLINGS);
        self.value[..WEIGHT_LEN].copy_from_slice(&bytes.to_le_bytes());
        let value = &self.value[..(SMALLEST_RECORD << doublings) - SMALLEST_RECORD + WEIGHT_LEN];
        let deadline = (ttl_millis > 0).then(|| UnixMillis(self.db.now().0 + i64::from(ttl_millis)));
        let mut entry = self.db.write(key);
        let old = entry.string().ok().flatten().map_or(0, weight_of);
        let is_stored = entry.set(value, deadline).is_ok();
        drop(entry);
        if is_stored {
            *self.weight() = *self.weight() + bytes as usize - old;
        }
    }

    fn delete(&mut self, key: Key) {
        self.shard();
        let mut entry = self.db.write(key);
        let old = entry.string().ok().flatten().map_or(0, weight_of);
        entry.delete();
        drop(entry);
        *self.weight() -= old;
    }

    fn tidy(&mut self) {
        let store = &mut self.shard().store;
        while store.tidy() || store.slack() > store.used() / 8 && store.compact() {}
    }
}
