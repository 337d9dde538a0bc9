//! Evicting live keys: from which shard, and how many.
//!
//! Keys spread evenly over shards, so the best set to keep has about as many in each. Evicting from the fuller of two
//! shards holds them to that with no shared state. Where a shard has too few keys for averages, all are compared.

use std::sync::atomic::Ordering::Relaxed;

use super::Keyspace;
use crate::access::Removal;
use crate::beacon::ShardId;
use crate::config::Order;
use crate::eviction::{Learner, Scope};
use crate::shard::Busy;

const FEW_KEYS: usize = 128;
/// The most keys that go from one shard before the choice is made again.
const RUN: usize = 32;

impl Keyspace<'_> {
    /// About how many keys of a shard may go.
    #[inline]
    fn candidates(&self, scope: Scope, shard: ShardId) -> usize {
        match scope {
            Scope::All => self.env.server.beacon(shard).evictable_keys(self.config().maxmemory_policy.volatile),
            Scope::Quota(rules, class) => rules.get(class).evictable_keys[shard.0].load(Relaxed),
        }
    }

    /// Evicts a few keys, and stops early once `bytes` are free. Returns whether any could go.
    #[inline]
    pub fn evict(&mut self, near: Option<ShardId>, bytes: usize) -> Result<bool, Busy> {
        self.evict_in(Scope::All, near, bytes)
    }

    pub fn evict_in(&mut self, scope: Scope, near: Option<ShardId>, bytes: usize) -> Result<bool, Busy> {
        let (server, order) = (self.env.server, self.config().maxmemory_policy.order);
        if order == Order::None {
            return Ok(false);
        }
        self.locks.publish();
        let mut any = || ShardId(self.env.rng.usize(..server.shards()));
        let (near, other) = (near.unwrap_or_else(&mut any), any());
        let keys = |shard| self.candidates(scope, shard);
        let fuller = if keys(other) > keys(near) { other } else { near };
        let (shard, run) = match order {
            _ if server.shards() == 1 => (Some(near), RUN),
            Order::Ttl if matches!(scope, Scope::All) => (self.earliest_shard()?, 1),
            _ if keys(fuller) < FEW_KEYS => (self.best_shard(scope)?, 1),
            _ => (Some(fuller), RUN.min(keys(fuller) / FEW_KEYS)),
        };
        let Some(shard) = shard else { return Ok(false) };
        if self.evict_from(scope, shard, run, bytes)? {
            return Ok(true);
        }
        // The shard has emptied since its beacon was read, or has turned out to have only protected keys.
        self.best_shard(scope)?
            .map_or(Ok(false), |shard| Ok(self.evict_from(scope, shard, 1, bytes)? || self.env.may_remove()))
    }

    fn evict_from(&mut self, scope: Scope, id: ShardId, run: usize, bytes: usize) -> Result<bool, Busy> {
        let (shard, env) = (self.locks.for_removal(id)?, &mut self.env);
        let (mut freed, why) = (0, if let Scope::All = scope { Removal::Evicted } else { Removal::OverQuota });
        if why == Removal::Evicted && env.config.maxmemory_policy.order == Order::Adaptive {
            Learner::prepare(&mut shard.learner, env, &shard.store, &self.data.model);
        }
        for _ in 0..if env.may_remove() { run } else { 0 } {
            let Some(victim) = shard.victim(scope, env) else { break };
            let size = shard.store.footprint(&victim.place);
            shard.evictors.of(scope).evicted(size);
            // A write is about to take its slot.
            shard.store.prefetch_value(&victim.place);
            self.hooks.remove(env, shard, &victim.place, why);
            freed += size;
            if freed >= bytes {
                break;
            }
        }
        self.append_to_feeds();
        Ok(freed > 0)
    }

    fn rank_of_victim(&mut self, scope: Scope, shard: ShardId) -> Result<Option<i64>, Busy> {
        let shard = self.locks.only(shard)?;
        let victim = shard.victim(scope, &mut self.env);
        // The search may have corrected the shard's earliest deadline.
        shard.account(&mut self.env.ledger);
        self.locks.publish();
        Ok(victim.map(|victim| victim.rank))
    }

    /// The shard whose victim ranks lowest.
    fn best_shard(&mut self, scope: Scope) -> Result<Option<ShardId>, Busy> {
        self.locks.publish();
        let mut best = None;
        for (shard, _) in self.env.server.beacons() {
            if self.candidates(scope, shard) > 0
                && let Some(rank) = self.rank_of_victim(scope, shard)?
                && best.is_none_or(|(lowest, _)| rank < lowest)
            {
                best = Some((rank, shard));
            }
        }
        Ok(best.map(|(_, shard)| shard))
    }

    /// The shard with the earliest deadline. Beacons give lower bounds, so a victim that beats them all is the one.
    fn earliest_shard(&mut self) -> Result<Option<ShardId>, Busy> {
        let shards = self.env.server.beacons().filter(|(_, beacon)| beacon.evictable_keys(true) > 0);
        for _ in 0..4 {
            let Some((shard, _)) = shards.clone().min_by_key(|(_, beacon)| beacon.due()) else {
                break;
            };
            let beats_all = |rank| shards.clone().all(|(other, beacon)| other == shard || rank <= beacon.due().0);
            if self.rank_of_victim(Scope::All, shard)?.is_some_and(beats_all) {
                return Ok(Some(shard));
            }
        }
        self.best_shard(Scope::All)
    }
}
