//! Active expiry: removing dead keys that nobody reads.
//!
//! `worker/background.rs` decides when this runs. A dead key that is looked up first goes in `removal.rs`.

use ebb_store::{Cursor, DbId, Place};

use super::Keyspace;
use crate::beacon::ShardId;
use crate::host::Nanos;
use crate::shard::Busy;
use crate::stats::Stat;

/// Buckets swept in one step, which takes some microseconds.
const STEP: usize = 8;
/// The keys that the classic cycle tests at a time.
const SAMPLE: usize = 20;

impl Keyspace<'_> {
    /// Does a step of removing a shard's dead keys. Returns whether there was one to do.
    pub fn expire_due(&mut self, shard: ShardId) -> Result<bool, Busy> {
        if self.env.server.beacon(shard).due() >= self.env.now {
            return Ok(false);
        }
        let (shard, env) = (self.locks.for_removal(shard)?, &mut self.env);
        if !env.may_remove() {
            return Ok(false);
        }
        let mut due = Vec::with_capacity(16);
        for _ in 0..STEP {
            if !shard.store.collect_due(env.now, &mut due) {
                break;
            }
            due.drain(..).for_each(|place| self.hooks.reclaim(env, shard, &place));
        }
        shard.account(&mut env.ledger);
        self.append_to_feeds();
        self.locks.publish();
        Ok(true)
    }
}

/// The classic cycle, which samples keys that have a deadline.
#[derive(Default)]
pub struct SampledCycle {
    pub next: Nanos,
    /// The database to start at, since the last cycle may have run out of time.
    db: usize,
    shard: usize,
}

impl SampledCycle {
    pub fn run(&mut self, keys: &mut Keyspace) -> Result<(), Busy> {
        let (start, databases) = (keys.env.time.uptime, keys.config().databases);
        let period = Nanos(Nanos::from_secs(1).0 / keys.config().hz);
        self.next = start + period;
        if keys.env.server.beacons().all(|(_, beacon)| beacon.due().0 == i64::MAX) {
            return Ok(());
        }
        for _ in 0..databases {
            while self.sample(keys, DbId(self.db as u32))? {
                if keys.env.server.host.uptime() - start >= Nanos(period.0 / 4) {
                    keys.env.stats.add(Stat::ExpireTimeCapReached, 1);
                    return Ok(());
                }
            }
            self.db = (self.db + 1) % databases;
        }
        Ok(())
    }

    /// Tests some keys. Returns whether more than a quarter were dead.
    fn sample(&mut self, keys: &mut Keyspace, db: DbId) -> Result<bool, Busy> {
        let (shards, mut tested, mut dead) = (keys.env.server.shards(), 0, 0);
        for _ in 0..shards {
            self.shard = (self.shard + 1) % shards;
            let (shard, env) = (keys.locks.for_removal(ShardId(self.shard))?, &mut keys.env);
            let (mut cursor, mut sample): (Cursor, Vec<Place>) =
                (shard.store.random_cursor(db, &mut env.rng), Vec::new());
            for _ in 0..SAMPLE {
                shard.store.sample_timed(db, &mut cursor, |place| {
                    if tested < SAMPLE && !sample.iter().any(|seen| seen.is(&place)) {
                        sample.push(place);
                        tested += 1;
                    }
                });
                if tested == SAMPLE {
                    break;
                }
            }
            sample.retain(|place| place.is_due(env.now) && env.may_remove());
            sample.iter().for_each(|place| keys.hooks.reclaim(env, shard, place));
            dead += sample.len();
            keys.append_to_feeds();
            keys.locks.release_fairly();
            if tested == SAMPLE {
                break;
            }
        }
        Ok(dead * 4 > tested)
    }
}
