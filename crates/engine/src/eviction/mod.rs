//! Evicting live keys: from which shard, and then which key.
//!
//! Keys spread evenly over shards, so the best set to keep has about as many in each. Evicting from the fuller of two
//! shards holds them to that with no shared state. Where a shard has too few keys for averages, all are compared.

mod pool;
mod stamp;

pub use pool::Evictor;
pub use stamp::{AccessClock, Stamper};

use crate::config::{Order, Policy};
use crate::keyspace::{Keyspace, Removal};
use crate::shard::{Busy, Shard, ShardId};

const FEW_KEYS: usize = 128;
/// The most keys that go from one shard before the choice is made again.
const RUN: usize = 32;

impl Keyspace<'_> {
    /// Evicts a few keys, and stops early once `bytes` are free. Returns whether any could go.
    pub fn evict(&mut self, near: Option<ShardId>, bytes: usize) -> Result<bool, Busy> {
        let (engine, Policy { order, volatile }) = (self.env.engine, self.config().maxmemory_policy);
        if order == Order::None {
            return Ok(false);
        }
        self.locks.publish();
        let keys = |shard| engine.beacon(shard).keys(volatile);
        let mut any = || ShardId(self.env.rng.usize(..engine.shards.len()));
        let (near, other) = (near.unwrap_or_else(&mut any), any());
        let fuller = if keys(other) > keys(near) { other } else { near };
        let (shard, run) = match order {
            _ if engine.shards.len() == 1 => (Some(near), RUN),
            Order::Ttl => (self.earliest_shard()?, 1),
            _ if keys(fuller) < FEW_KEYS => (self.best_shard()?, 1),
            _ => (Some(fuller), RUN.min(keys(fuller) / FEW_KEYS)),
        };
        let Some(shard) = shard else { return Ok(false) };
        let (shard, env) = (self.locks.only(shard)?, &mut self.env);
        if !env.may_remove() {
            return Ok(false);
        }
        let goal = env.ledger.grown() - bytes as isize;
        for _ in 0..run {
            let Some(victim) = shard.evictor.victim(&mut shard.store, env) else {
                // Another worker may have emptied this shard since its beacon was read.
                return Ok(self.best_shard()?.is_some());
            };
            shard.evictor.evicted(shard.store.footprint(&victim.place));
            env.remove(shard, &victim.place, Removal::Evicted);
            if env.ledger.grown() <= goal {
                break;
            }
        }
        Ok(true)
    }

    fn rank_of_victim(&mut self, shard: ShardId) -> Result<Option<i64>, Busy> {
        let shard: &mut Shard = self.locks.only(shard)?;
        let victim = shard.evictor.victim(&mut shard.store, &mut self.env);
        // The search may have corrected the shard's earliest deadline.
        self.env.ledger.grow(shard.account());
        self.locks.publish();
        Ok(victim.map(|victim| victim.rank))
    }

    /// The shard whose victim ranks lowest.
    fn best_shard(&mut self) -> Result<Option<ShardId>, Busy> {
        self.locks.publish();
        let (volatile, mut best) = (self.config().maxmemory_policy.volatile, None);
        for (shard, _) in self.env.engine.beacons().filter(|(_, beacon)| beacon.keys(volatile) > 0) {
            if let Some(rank) = self.rank_of_victim(shard)?
                && best.is_none_or(|(lowest, _)| rank < lowest)
            {
                best = Some((rank, shard));
            }
        }
        Ok(best.map(|(_, shard)| shard))
    }

    /// The shard with the earliest deadline. Beacons give lower bounds, so a victim that beats them all is the one.
    fn earliest_shard(&mut self) -> Result<Option<ShardId>, Busy> {
        let shards = self.env.engine.beacons().filter(|(_, beacon)| beacon.keys(true) > 0);
        for _ in 0..4 {
            let Some((shard, _)) = shards.clone().min_by_key(|(_, beacon)| beacon.due()) else {
                break;
            };
            let beats_all = |rank| shards.clone().all(|(other, beacon)| other == shard || rank <= beacon.due().0);
            if self.rank_of_victim(shard)?.is_some_and(beats_all) {
                return Ok(Some(shard));
            }
        }
        self.best_shard()
    }
}
