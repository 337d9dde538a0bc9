//! What the server can tell of its own traffic.
//!
//! ```text
//!            ┌─ every removal ─────────▶ history, one for each shard           MEMORY WHY
//! sampler ───┼─ a few uses, by count ──▶ reservoirs of names ─┐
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
mod lab;
mod miniature;
mod survey;
pub mod units;
mod virtual_host;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ebb_store::DbId;

pub use advice::advise;
pub use lab::{Causes, Curve};
pub use survey::{prefixes, upcoming_expiries};
pub use virtual_host::VirtualHost;

use self::lab::Lab;
use crate::config::Config;
use crate::env::Env;
use crate::host::Nanos;
use crate::keyspace::Keyspace;
use crate::sampler::Rate;
use crate::sync::{Mutex, MutexGuard};

/// Events that are worth running the miniatures for. That takes about 0.1 ms.
const BATCH: usize = 128;
/// How long fewer may wait.
const LONGEST_WAIT: Nanos = Nanos::from_secs(1);

pub struct Insight {
    /// Taken before the queue's lock. Its holder takes no shard of this engine.
    lab: Mutex<Lab>,
    /// The uptime by which the lab should run, however few events wait.
    due: AtomicU64,
    /// The miniatures' pages, which are in the same pool as the keys'.
    heap: AtomicUsize,
}

impl Insight {
    pub fn new(config: &Config) -> Self {
        let due = if config.memory_insight { LONGEST_WAIT } else { Nanos::NEVER };
        Self { lab: Mutex::default(), due: due.0.into(), heap: 0.into() }
    }

    /// The memory that measuring takes.
    pub fn bytes(&self, env: &Env) -> usize {
        env.server.memory.measuring.get() + self.heap.load(Relaxed)
    }

    /// Runs the lab, if enough has gathered for it and no other worker is at it. Call it between commands.
    #[inline]
    pub fn tend(&self, db: &mut Keyspace) {
        if (db.data.sampler.queue.len() >= BATCH || db.env.time.uptime.0 >= self.due.load(Relaxed))
            && let Some(lab) = self.lab.try_lock()
        {
            db.locks.release();
            self.catch_up(db, lab, |_| ());
        }
    }

    /// Gives the lab all that has happened so far, and then runs `action` on it.
    fn catch_up(&self, db: &mut Keyspace, mut lab: MutexGuard<Lab>, action: impl FnOnce(&mut Lab)) {
        let server = db.env.server;
        if db.config().memory_insight {
            // What the thread allocates from here on is the lab's.
            db.env.settle();
            lab.run(&mut db.env, &db.data.sampler);
            action(&mut lab);
            let allocated = server.host.take_allocated().unwrap_or(0);
            lab.allocated = lab.allocated.saturating_add_signed(allocated);
            server.memory.measuring.add(allocated);
            self.heap.store(lab.heap(), Relaxed);
            self.due.store((db.env.time.uptime + LONGEST_WAIT).0, Relaxed);
        }
    }

    fn ask_lab<T>(&self, db: &mut Keyspace, question: impl FnOnce(&Lab, &Env) -> T) -> T {
        self.catch_up(db, self.lab.lock(), |_| ());
        question(&self.lab.lock(), &db.env)
    }

    /// The miss ratios at other sizes and with other policies, or why they are not known.
    pub fn curve(&self, db: &mut Keyspace) -> Result<Curve, String> {
        self.ask_lab(db, Lab::curve)
    }

    pub fn causes(&self, db: &mut Keyspace) -> Causes {
        self.ask_lab(db, |lab, _| lab.causes)
    }

    /// For CONFIG RESETSTAT, before the counters are zeroed. The miniatures keep their keys, as the server does.
    pub fn reset(&self, db: &mut Keyspace) {
        self.catch_up(db, self.lab.lock(), Lab::reset);
        db.data.sampler.reservoirs.clear();
    }

    /// Notes that all keys have left some databases. It needs every shard.
    pub fn note_emptied(&self, db: &mut Keyspace, databases: &[DbId]) {
        if db.config().memory_insight {
            let (sampler, is_all) = (&db.data.sampler, db.occupied().is_empty());
            for shard in db.locks.iter_mut() {
                databases.iter().for_each(|&id| shard.probe.note_flush(&db.env, id));
            }
            self.catch_up(db, self.lab.lock(), |lab| lab.forget(databases, is_all));
            sampler.reservoirs.forget_growth();
            if is_all {
                sampler.queue.set_rate(Rate::ALL);
            }
        }
    }
}
