//! One cache that a trace goes through.

use ebb_store::{Key, UnixMillis};

use super::{Action, Batch, Request, Simulation, Value};
use crate::beacon::ShardId;
use crate::error::{Error, Result};
use crate::keyspace::{Keyspace, Look};
use crate::memory::LARGE;
use crate::stats::Stat;
use crate::worker::Worker;

/// Requests whose keys are prefetched together.
const GROUP: usize = 6;
const ONLY_SHARD: ShardId = ShardId(0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub hits: u64,
    pub misses: u64,
    pub evicted: u64,
    pub expired: u64,
    /// Writes that got `OOM`.
    pub refused: u64,
    /// What is held at the end.
    pub keys: usize,
    pub bytes: usize,
}

impl Outcome {
    /// Nothing if there was no read.
    pub fn miss_ratio(&self) -> Option<f64> {
        (self.hits + self.misses > 0).then(|| self.misses as f64 / (self.hits + self.misses) as f64)
    }
}

pub struct Player<'s> {
    simulation: &'s Simulation,
    worker: Worker<'s>,
    refused: u64,
    /// What values are made of.
    zeros: Vec<u8>,
}

impl<'s> Player<'s> {
    pub fn new(simulation: &'s Simulation) -> Self {
        Self { simulation, worker: Worker::new(&simulation.engine, 0), refused: 0, zeros: Vec::new() }
    }

    pub fn play(&mut self, batch: &Batch) {
        let Simulation { engine, host } = self.simulation;
        let mut start = 0;
        let mut name = |request: &Request| &batch.names[std::mem::replace(&mut start, request.end)..request.end];
        let mut keyed = batch.requests.iter().map(|request| (request, engine.server.hasher.key(name(request))));
        let (mut group, mut next) = (Vec::with_capacity(GROUP), Vec::with_capacity(GROUP));
        let bucket = |(request, key): &(&Request, Key)| engine.server.hint(request.db, key.hash);
        // The thread's earlier allocations are not this cache's.
        ebb_store::take_allocated();
        // A group's buckets arrive while the group before it runs.
        for _ in 0..=batch.len().div_ceil(GROUP) {
            std::mem::swap(&mut group, &mut next);
            group.iter().filter_map(bucket).for_each(|hint| hint.record().fetch());
            next.extend(keyed.by_ref().take(GROUP));
            next.iter().filter_map(bucket).for_each(|hint| hint.fetch());
            for (request, key) in group.drain(..) {
                if host.advance_to(request.at) {
                    self.worker.keyspace().refresh();
                }
                self.refused += u64::from(self.run(request, key).is_err());
            }
            engine.server.memory.overhead.add(ebb_store::take_allocated());
        }
        // Once a batch is enough: no read sees a dead key, and dead keys go before any is evicted.
        self.worker.background();
        while engine.use_huge_page() {}
        engine.server.memory.overhead.add(ebb_store::take_allocated());
    }

    #[inline(always)]
    fn run(&mut self, request: &Request, key: Key) -> Result {
        let db = self.worker.keyspace();
        db.env.db = request.db;
        hold(db);
        let value = match request.action {
            Action::Read(refill) => match (db.find(key, Look::Read), refill) {
                (None, Some(value)) => value,
                _ => return Ok(()),
            },
            Action::Write(value) => value,
            Action::Add(value) | Action::Replace(value) => {
                if db.write(key).exists() == matches!(request.action, Action::Add(_)) {
                    return Ok(());
                }
                value
            }
            Action::Append(bytes) => {
                make_room(db, bytes as usize)?;
                let mut entry = db.write(key);
                let Some(len) = entry.string()?.map(<[u8]>::len) else { return Ok(()) };
                return entry.string_mut(len + bytes as usize).map(drop);
            }
            Action::Delete => {
                db.write(key).delete();
                return Ok(());
            }
            Action::Flush => {
                self.simulation.engine.flush(db, &[request.db]);
                return Ok(());
            }
        };
        self.store(key, value)
    }

    #[inline(always)]
    fn store(&mut self, key: Key, Value { bytes, ttl_millis }: Value) -> Result {
        let (db, bytes) = (self.worker.keyspace(), bytes as usize);
        let deadline = ttl_millis.map(|millis| UnixMillis(db.now().0.saturating_add_unsigned(millis)));
        let held = (bytes >= LARGE).then(|| db.find(key, Look::Peek)).flatten();
        let held = held.map_or(0, |found| db.body(&found).root().len());
        make_room(db, bytes.saturating_sub(held))?;
        if self.zeros.len() < bytes {
            db.env.server.memory.overhead.add(ebb_store::take_allocated());
            self.zeros = vec![0; bytes];
            ebb_store::take_allocated();
        }
        let mut entry = db.write(key);
        if held != bytes || bytes == 0 || !entry.exists() {
            return entry.set(&self.zeros[..bytes], deadline);
        }
        // A large collection is written for each change to a member, so copying it would take most of the time.
        entry.mark_changed();
        match deadline {
            Some(deadline) => entry.expire_at(deadline),
            None => entry.persist().map(drop),
        }
    }

    pub fn finish(mut self) -> Outcome {
        let (db, stats) = (self.worker.keyspace(), &self.simulation.engine.server.stats);
        hold(db);
        db.env.settle_data();
        Outcome {
            hits: stats.total(Stat::Hits),
            misses: stats.total(Stat::Misses),
            evicted: stats.total(Stat::EvictedKeys),
            expired: stats.total(Stat::ExpiredKeys),
            refused: self.refused,
            keys: db.occupied().into_iter().map(|index| db.tally(index).keys).sum(),
            bytes: self.simulation.engine.server.memory.charged(),
        }
    }
}

#[inline(always)]
fn hold(db: &mut Keyspace) {
    db.locks.acquire(ONLY_SHARD.into()).expect("a simulation runs no script");
}

/// As before a command: only a large growth is made room for in advance.
#[inline(always)]
fn make_room(db: &mut Keyspace, growth: usize) -> Result {
    let fits = db.make_room(Some(ONLY_SHARD), if growth >= LARGE { growth } else { 0 });
    hold(db);
    if matches!(fits, Ok(true)) { Ok(()) } else { Err(Error::OOM) }
}
