//! The work between batches of commands: expiry, eviction towards a lowered limit, snapshots, compaction, and giving
//! memory back.
//!
//! It runs in slices, each as long as the batch before it took but within bounds, so it keeps up with any write rate
//! and stalls nobody for long. Each shard has one keeper among the workers; worker 0 also does what is global.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebb_resp::Reply;
use ebb_store::{Store, UnixMillis};

use super::Worker;
use crate::beacon::ShardId;
use crate::client::Block;
use crate::config::ExpireStrategy;
use crate::context::do_chores;
use crate::env::Env;
use crate::eviction::Learner;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::SampledCycle;
use crate::shard::Busy;
use crate::stats::Stat;

const TICK: Nanos = Nanos::from_millis(100);
const SHORTEST_SLICE: Nanos = Nanos::from_micros(200);
const LONGEST_SLICE: Nanos = Nanos::from_micros(1000);
const RETRY: Nanos = Nanos::from_millis(5);

#[derive(Default)]
pub struct Upkeep {
    /// When the present round of the host's loop began.
    pub woke: Nanos,
    /// Whether a large request has come since the last tick.
    pub needs_large_inputs: bool,
    next_tick: Nanos,
    ticks: u64,
    cycle: SampledCycle,
    /// Free pages that nothing has needed for a tick.
    idle_bytes: usize,
    /// This worker's spare buffers, as the accounts have them.
    spare_bytes: usize,
    /// The most that the general allocator has held since it was last trimmed.
    allocated_peak: usize,
    /// The sweep of stamps that this worker's shards have all done.
    swept: u64,
    /// The shard that gets the next step, so that each gets its share.
    turn: usize,
}

impl Worker<'_> {
    /// Does a slice of work, and returns how long the host may wait before it calls again.
    pub fn background(&mut self) -> Duration {
        self.db.refresh();
        let start = self.db.env.time.uptime;
        self.db.env.stats.add(Stat::Cycles, 1);
        if start >= self.upkeep.next_tick {
            self.tick(start);
        }
        let until = start + (start - self.upkeep.woke).clamp(SHORTEST_SLICE, LONGEST_SLICE);
        let wait = match self.work(until) {
            Ok(true) => Nanos(0),
            // The walk of a snapshot may be resting for a reader.
            Ok(false) if self.db.env.server.gate().contains(Gate::SNAPSHOTTING) => Nanos::from_millis(1),
            Ok(false) => Nanos::NEVER,
            Err(Busy) => RETRY,
        };
        self.engine.insight.tend(&mut self.db);
        self.let_go();
        let spare = self.reply.capacity()
            + self
                .spare_inputs
                .iter()
                .map(|input| input.memory())
                .chain(self.spare_outboxes.iter().map(Block::memory))
                .sum::<usize>();
        self.db
            .env
            .server
            .memory
            .spare
            .add(spare as isize - std::mem::replace(&mut self.upkeep.spare_bytes, spare) as isize);
        let wait = if self.engine.admission.police(&mut self.db.env) { wait.min(RETRY) } else { wait };
        self.db.wake_others();
        self.plan_sleep(wait).into()
    }

    fn own_shards(&self) -> impl Iterator<Item = ShardId> + Clone + use<> {
        self.engine.server.kept_by(self.index)
    }

    fn expires_by(&self, strategy: ExpireStrategy) -> bool {
        let is_held = self.db.env.gate.intersects(Gate::KEEPS_KEYS_OR_BUSY | Gate::LAZY_EXPIRY_ONLY);
        !is_held && self.db.config().active_expire_strategy == strategy
    }

    fn plan_sleep(&self, longest: Nanos) -> Nanos {
        let (env, inbox) = (&self.db.env, &self.db.env.server.inboxes[self.index]);
        let mut next = self.upkeep.next_tick.min(inbox.first_timer());
        if self.index == 0 && self.expires_by(ExpireStrategy::Sampled) {
            next = next.min(self.upkeep.cycle.next);
        }
        let mut wait = (next - env.time.uptime).min(longest);
        if wait == Nanos(0) || !inbox.announce_sleep(UnixMillis(env.now.0 + wait.millis() as i64)) {
            return Nanos(0);
        }
        if self.expires_by(ExpireStrategy::Deadline) {
            for shard in self.own_shards() {
                // A key lives through the millisecond of its deadline.
                let dies = env.server.beacon(shard).due().0.saturating_add(1).saturating_mul(1000);
                wait = wait.min(Nanos::from_micros(dies.saturating_sub(env.time.unix_micros).max(0) as u64));
            }
        }
        wait
    }

    /// Returns whether work is left.
    fn work(&mut self, until: Nanos) -> Result<bool, Busy> {
        let engine = self.engine;
        if self.db.env.gate.contains(Gate::BUSY) {
            return Err(Busy);
        }
        let mut abandoned = engine.data.audience.abandoned.take();
        while let Some(watch) = abandoned.pop() {
            _ = self.db.locks.acquire(watch.shards);
            self.db.unwatch(watch);
        }
        if self.index == 0
            && self.expires_by(ExpireStrategy::Sampled)
            && self.db.env.time.uptime >= self.upkeep.cycle.next
        {
            self.upkeep.cycle.run(&mut self.db)?;
            self.note_expiry_time();
        }
        let mut is_left = false;
        if self.expires_by(ExpireStrategy::Deadline)
            && let Some(is_due) = self.step_until(until, |worker, shard| worker.db.expire_due(shard))?
        {
            is_left = is_due;
            self.note_expiry_time();
        }
        if engine.server.memory.is_lowering(self.db.config()) && self.db.env.may_remove() {
            self.db.lower_ceiling()?;
            is_left = true;
        }
        if self.db.env.has_chores || engine.server.steward.is_called() {
            do_chores(engine, &mut self.db);
        }
        is_left |= self.step_until(until, |worker, shard| worker.db.tend_census(shard))? == Some(true);
        is_left |=
            self.step_until(until, |worker, shard| worker.engine.step_snapshot(&mut worker.db, shard))? == Some(true);
        Ok(self.step_until(until, Self::tidy)? == Some(true) || is_left)
    }

    /// Gives the worker's shards a step each in turn. Returns whether time ran out, or nothing if there was no work.
    fn step_until(
        &mut self,
        until: Nanos,
        step: fn(&mut Self, ShardId) -> Result<bool, Busy>,
    ) -> Result<Option<bool>, Busy> {
        let (count, mut idle, mut outcome) = (self.own_shards().count(), 0, None);
        while idle < count {
            self.upkeep.turn = (self.upkeep.turn + 1) % count;
            let shard = self.own_shards().nth(self.upkeep.turn).expect("the turn is below the count");
            if !step(self, shard)? {
                idle += 1;
                continue;
            }
            self.db.locks.release_fairly();
            if self.db.env.server.host.uptime() >= until {
                return Ok(Some(true));
            }
            (idle, outcome) = (0, Some(false));
        }
        Ok(outcome)
    }

    fn note_expiry_time(&mut self) {
        let start = self.db.env.time.uptime;
        self.db.refresh();
        let duration = self.db.env.time.uptime - start;
        self.db.env.stats.add(Stat::ExpireNanos, duration.0);
        self.engine.diagnostics.note_latency(&self.db.env, "expire-cycle", duration);
    }

    /// Does a step of what changes no key. Returns whether there was one to do.
    fn tidy(&mut self, shard: ShardId) -> Result<bool, Busy> {
        let engine = self.engine;
        let (memory, beacon) = (&engine.server.memory, engine.server.beacon(shard));
        if self.upkeep.idle_bytes > 0 || memory.is_over_resident_line(self.db.config()) {
            let released = memory.pool.release(self.upkeep.idle_bytes.clamp(256 << 10, 512 << 10));
            self.upkeep.idle_bytes = if released == 0 { 0 } else { self.upkeep.idle_bytes.saturating_sub(released) };
            if released > 0 {
                return Ok(true);
            }
        }
        if beacon.is_untidy() && self.db.tidy(shard, Store::tidy)? {
            return Ok(true);
        }
        // While the limit comes down, a key that is moved now may be evicted a moment later.
        let is_worth_it =
            memory.is_sparse(beacon.bytes.get(), beacon.slack.get()) && !memory.is_lowering(self.db.config());
        if is_worth_it && self.db.tidy(shard, Store::compact)? {
            self.db.env.stats.add(Stat::CompactedSpans, 1);
            return Ok(true);
        }
        let sweep = engine.server.clock.sweep();
        if self.upkeep.swept == sweep {
            return Ok(false);
        }
        for shard in self.own_shards() {
            let shard = self.db.locks.only(shard)?;
            if shard.evictors.all.needs_sweep(sweep) {
                Learner::retire(&mut shard.learner, &self.db.env);
                (0..16).for_each(|_| shard.evictors.all.sweep(&mut shard.store, &self.db.env, sweep));
                return Ok(true);
            }
        }
        self.upkeep.swept = sweep;
        Ok(false)
    }

    fn tick(&mut self, now: Nanos) {
        self.upkeep.next_tick = now + TICK;
        self.upkeep.ticks += 1;
        if self.index == 0 && self.db.env.gate.contains(Gate::GUARDED) {
            self.db.check_quotas();
        }
        if !std::mem::take(&mut self.upkeep.needs_large_inputs) || self.db.env.buffers_exceed(2, 0) {
            self.spare_inputs.retain(|input| input.is_usual());
            self.spare_inputs.truncate(32);
        }
        if self.reply.capacity() > 128 * 1024 {
            self.reply = Reply::default();
        }
        if self.index != 0 {
            return;
        }
        let (engine, env) = (self.engine, &mut self.db.env);
        let memory = &engine.server.memory;
        engine.server.stats.take_reading(now);
        engine.server.steward.call();
        if self.upkeep.ticks == 1 {
            env.settle();
            memory.startup.store(memory.used(), Relaxed);
        }
        memory.peak();
        // After a burst of buffers, new ones wander over the heap that it left, and make all of it resident again.
        let is_wasteful =
            memory.measure_unseen(&env.config, &*engine.server.host) && self.upkeep.ticks.is_multiple_of(10);
        self.upkeep.idle_bytes = memory.pool.take_idle();
        if memory.pool.is_exhausted() {
            memory.pool.restore_ballast();
        }
        let allocated = memory.buffers.get() + memory.overhead.get();
        self.upkeep.allocated_peak = self.upkeep.allocated_peak.max(allocated);
        if self.upkeep.allocated_peak > allocated + allocated / 8 + (1 << 20) || env.buffers_exceed(2, 0) || is_wasteful
        {
            self.upkeep.allocated_peak = allocated;
            ebb_store::trim_malloc();
        }
        if env.gate.contains(Gate::PAUSED) {
            engine.pause.end_if_over(env);
        }
        if env.config.timeout > 0 && self.upkeep.ticks.is_multiple_of(5) {
            close_idle_clients(env);
        }
    }
}

/// Closes the clients that have been idle for longer than `timeout`.
fn close_idle_clients(env: &mut Env) {
    for client in env.server.clients.all() {
        let status = *client.status.lock();
        let waits_by_design =
            status.is_monitor || client.role().is_some() || client.is_subscriber() || client.is_blocked();
        if (env.time.uptime - status.active).millis() > env.config.timeout * 1000 && !waits_by_design {
            tracing::debug!("Closed client {}: it was idle", client.label());
            env.close(&client);
        }
    }
}
