//! What the server can tell of its own traffic.
//!
//! ```text
//!            ┌─ every removal ─────────▶ history, one for each shard           MEMORY WHY
//! hooks ─────┼─ a few uses, by count ──▶ reservoirs of names ─┐
//!            │                 a few keys of the table ───────┴─ survey        MEMORY PREFIXES, EXPIRIES
//!            └─ every use of a few keys, by hash ─▶ queue ─▶ lab ─┬─ catalog      causes of misses, unread keys
//!                                                                 └─ miniatures   MEMORY CURVE, ADVISE
//! ```
//!
//! A use that is not sampled costs a comparison and a countdown. The memory for all this is not taken from the keys: it
//! comes out of the margin of the memory promise.

mod advice;
mod catalog;
mod governor;
mod history;
mod hooks;
mod lab;
mod miniature;
mod reservoir;
mod sample;
mod survey;
pub mod units;
mod virtual_host;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ebb_store::DbId;

pub use advice::advise;
pub use history::{Cause, Fate};
pub use hooks::Probe;
pub use lab::{Causes, Curve};
pub use virtual_host::VirtualHost;

use crate::config::Config;
use crate::host::Nanos;
use crate::keyspace::{Env, Keyspace};
use crate::sync::{Mutex, MutexGuard};
use lab::Lab;
use reservoir::Reservoirs;
use sample::{Queue, Rate};

/// Events that are worth running the miniatures for. That takes about 0.1 ms.
const BATCH: usize = 128;
/// How long fewer may wait.
const LONGEST_WAIT: Nanos = Nanos::from_secs(1);

pub struct Insight {
    queue: Queue,
    reservoirs: Reservoirs,
    /// Taken before the queue's lock. Its holder takes no shard of this engine.
    lab: Mutex<Lab>,
    /// The uptime by which the lab should run, however few events wait.
    due: AtomicU64,
    /// The miniatures' pages, which are in the same pool as the keys'.
    heap: AtomicUsize,
}

impl Insight {
    pub fn new(config: &Config) -> Self {
        let (rate, due) = if config.memory_insight { (Rate::ALL, LONGEST_WAIT) } else { (Rate::NONE, Nanos::NEVER) };
        let (reservoirs, lab, heap) = Default::default();
        Self { queue: Queue::new(rate), reservoirs, lab, due: due.0.into(), heap }
    }

    /// The share of keys that are followed.
    pub fn sample_rate(&self) -> f64 {
        self.queue.rate().share()
    }
}

impl Env<'_> {
    /// Moves an allocation that is about to be counted against `maxmemory` to the account for measuring.
    fn set_aside(&self, bytes: isize) {
        self.engine.memory.overhead.add(-bytes);
        self.engine.memory.measuring.add(bytes);
    }

    /// What the sizes of the records and of the curve are in proportion to.
    fn scale(&self) -> usize {
        if self.config.maxmemory > 0 { self.config.maxmemory } else { self.engine.memory.used() }
    }

    pub fn insight_bytes(&self) -> usize {
        self.engine.memory.measuring.get() + self.engine.insight.heap.load(Relaxed)
    }
}

impl Keyspace<'_> {
    /// Runs the lab, if enough has gathered for it and no other worker is at it. Call it between commands.
    #[inline]
    pub fn tend_insight(&mut self) {
        let insight = &self.env.engine.insight;
        if (insight.queue.len() >= BATCH || self.env.time.uptime.0 >= insight.due.load(Relaxed))
            && let Some(lab) = insight.lab.try_lock()
        {
            self.locks.release();
            self.catch_up(lab, |_| ());
        }
    }

    /// Gives the lab all that has happened so far, and then runs `action` on it.
    fn catch_up(&mut self, mut lab: MutexGuard<Lab>, action: impl FnOnce(&mut Lab)) {
        let engine = self.env.engine;
        if self.config().memory_insight {
            // What the thread allocates from here on is the lab's.
            self.env.settle();
            lab.run(&mut self.env);
            action(&mut lab);
            let allocated = engine.host.take_allocated().unwrap_or(0);
            lab.allocated = lab.allocated.saturating_add_signed(allocated);
            engine.memory.measuring.add(allocated);
            engine.insight.heap.store(lab.heap(), Relaxed);
            engine.insight.due.store((self.env.time.uptime + LONGEST_WAIT).0, Relaxed);
        }
    }

    fn ask_lab<T>(&mut self, question: impl FnOnce(&Lab, &Env) -> T) -> T {
        let lab = &self.env.engine.insight.lab;
        self.catch_up(lab.lock(), |_| ());
        question(&lab.lock(), &self.env)
    }

    /// The miss ratios at other sizes and with other policies, or why they are not known.
    pub fn curve(&mut self) -> Result<Curve, String> {
        self.ask_lab(Lab::curve)
    }

    pub fn causes(&mut self) -> Causes {
        self.ask_lab(|lab, _| lab.causes)
    }

    /// For CONFIG RESETSTAT, before the counters are zeroed. The miniatures keep their keys, as the server does.
    pub fn reset_insight(&mut self) {
        let insight = &self.env.engine.insight;
        self.catch_up(insight.lab.lock(), Lab::reset);
        insight.reservoirs.clear();
    }

    /// Notes that all keys have left some databases. It needs every shard.
    pub fn note_emptied(&mut self, databases: &[DbId]) {
        if self.config().memory_insight {
            let (insight, is_all) = (&self.env.engine.insight, self.occupied().is_empty());
            for shard in self.locks.iter_mut() {
                databases.iter().for_each(|&db| self.env.note_flush(shard, db));
            }
            self.catch_up(insight.lab.lock(), |lab| lab.forget(databases, is_all));
            insight.reservoirs.forget_growth();
            if is_all {
                insight.queue.set_rate(Rate::ALL);
            }
        }
    }
}
