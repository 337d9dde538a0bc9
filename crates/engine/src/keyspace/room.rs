//! Making room for writes.
//!
//! To get under the limit: reclaim dead keys, evict, refuse. To get under the line for resident memory: release pages,
//! compact, evict.

use super::{Keyspace, Look};
use crate::beacon::ShardId;
use crate::command::{Call, Flags};
use crate::gate::Gate;
use crate::host::Nanos;
use crate::memory::limit;
use crate::shard::Busy;

/// The most that a worker adds before it looks at the shared accounts again.
const BATCH: usize = 32 * 1024;

impl Keyspace<'_> {
    /// The room that a large request of `size` bytes needs, less what it frees by replacing a key.
    #[cold]
    pub fn growth(&mut self, &Call { command, request, .. }: &Call, size: usize) -> Result<usize, Busy> {
        let Some(name) = request.get(1).filter(|_| command.is(Flags::REPLACES)) else {
            return Ok(size);
        };
        let key = self.key(name);
        self.locks.for_removal(self.env.server.shard_of(key.hash))?;
        let old = self.find(key, Look::Peek).map(|found| self.locks.get(found.shard).store.footprint(&found.place));
        self.append_to_feeds();
        Ok(size.saturating_sub(old.unwrap_or(0)))
    }

    /// Gets memory under the limit, with `need` bytes to spare. Returns whether it is.
    #[inline(always)]
    pub fn make_room(&mut self, near: Option<ShardId>, need: usize) -> Result<bool, Busy> {
        if self.env.ledger.grown() + need as isize <= self.env.ledger.allowance {
            Ok(true)
        } else {
            self.find_room(near, need)
        }
    }

    fn find_room(&mut self, near: Option<ShardId>, need: usize) -> Result<bool, Busy> {
        self.env.settle_data();
        if self.env.server.gate().intersects(Gate::KEEPS_KEYS_OR_BUSY) {
            // Nothing may go, and a write is about to be held or refused. A writable replica ignores the limit.
            return Ok(true);
        }
        let mut fits = (self.env.headroom() >= need as isize || self.free_up(near, need)?)
            && !self.env.server.memory.pool.is_exhausted();
        if self.env.ledger.unchecked + need >= BATCH {
            fits &= self.squeeze(near, need)?;
            self.env.ledger.resident = self.env.server.memory.pool.resident();
        }
        self.env.settle_data();
        self.env.ledger.is_full = !fits;
        if fits {
            self.env.ledger.allowance = self.env.headroom().min(BATCH as isize);
        }
        Ok(fits)
    }

    fn free_up(&mut self, near: Option<ShardId>, need: usize) -> Result<bool, Busy> {
        if need > 0 && !self.env.could_fit(need, true) {
            return Ok(false);
        }
        // A little more than is needed, so that the cost of getting here is shared by several writes.
        let spare = (self.config().maxmemory / 8192).min(BATCH / 4);
        loop {
            let short = need as isize - self.env.headroom();
            if short + spare as isize <= 0 {
                return Ok(true);
            } else if self.reclaim_dead()? {
                if self.env.headroom() >= need as isize {
                    return Ok(true);
                }
            } else if !self.evict(near, (short + spare as isize) as usize)? {
                return Ok(self.env.headroom() >= need as isize);
            }
        }
    }

    /// Does a step of freeing what no client can see. Returns whether there was any.
    fn reclaim_dead(&mut self) -> Result<bool, Busy> {
        self.locks.publish();
        for (shard, beacon) in self.env.server.beacons() {
            if self.expire_due(shard)? || beacon.is_untidy() && self.tidy(shard, ebb_store::Store::tidy)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs a step of a shard's upkeep, which returns whether it had work.
    pub fn tidy(&mut self, shard: ShardId, step: fn(&mut ebb_store::Store) -> bool) -> Result<bool, Busy> {
        let shard = self.locks.only(shard)?;
        let worked = step(&mut shard.store);
        shard.account(&mut self.env.ledger);
        self.locks.publish();
        Ok(worked)
    }

    /// Keeps resident memory to its line. A writer pays for twice what it has added, so none is stalled for long.
    /// Returns whether writes may go on.
    fn squeeze(&mut self, near: Option<ShardId>, need: usize) -> Result<bool, Busy> {
        let (server, memory) = (self.env.server, &self.env.server.memory);
        let risen = memory.pool.resident().saturating_sub(self.env.ledger.resident);
        let owed = 2 * (std::mem::take(&mut self.env.ledger.unchecked) + need) + risen;
        let goal = memory.resident_excess(self.config()).saturating_sub(owed);
        let mut evictions = owed - risen;
        while memory.resident_excess(self.config()) > goal {
            if memory.pool.release(owed.max(256 * 1024)) > 0 {
                continue;
            }
            let sparsest = server.beacons().max_by_key(|(_, beacon)| beacon.slack.get());
            if let Some((shard, _)) = sparsest.filter(|(_, beacon)| beacon.slack.get() > 16 * 1024)
                && self.tidy(shard, ebb_store::Store::compact)?
            {
                continue;
            }
            // What is left is partly filled pages. Keys pay for those only so far.
            let before = self.env.headroom();
            if evictions == 0 || before > (limit(self.config()) / 4) as isize {
                break;
            } else if !(self.reclaim_dead()? || self.evict(near, evictions)?) {
                self.env.ledger.unchecked = BATCH;
                return Ok(false);
            }
            evictions = evictions.saturating_sub((self.env.headroom() - before).max(1) as usize);
        }
        Ok(true)
    }

    /// Evicts for one slice, after the limit was lowered.
    pub fn lower_ceiling(&mut self) -> Result<(), Busy> {
        let (server, config) = (self.env.server, self.env.config.clone());
        if server.gate().intersects(Gate::KEEPS_KEYS_OR_BUSY) {
            return Ok(());
        }
        let slice = match config.maxmemory_eviction_tenacity {
            100 => Nanos::NEVER,
            tenacity @ 11.. => Nanos::from_micros((500.0 * 1.15f64.powi(tenacity as i32 - 10)) as u64),
            tenacity => Nanos::from_micros(50 * u64::from(tenacity)),
        };
        let (memory, until, version) = (&server.memory, server.host.uptime() + slice, self.env.config_version);
        let ceiling = loop {
            self.env.settle_data();
            let excess = memory.charged().saturating_sub(limit(&config));
            if excess == 0 || !(self.reclaim_dead()? || self.evict(None, excess)?) {
                break limit(&config);
            } else if server.host.uptime() >= until {
                break memory.charged();
            }
        };
        // Under the lock of the settings, so that a limit that was raised meanwhile is not undone.
        server.while_config_is(version, || memory.lower_ceiling(ceiling));
        Ok(())
    }
}
