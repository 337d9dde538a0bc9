//! Snapshots and the AOF, in Redis's formats.
//!
//! Workers make the bytes of a snapshot and append to the [`aof`]. The [`scribe`], on a thread of its own, does
//! the slow work on files. The steward decides when. A file gets its name only once it is whole and synced.

mod aof;
mod claim;
mod manifest;
mod scribe;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

pub use manifest::Manifest;
pub use scribe::{Job, draft_path, write_all};

use crate::env::Env;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::server::Server;
use crate::stats::Stat;
use crate::sync::Mutex;

/// The wait before a failed task is tried again unasked.
const RETRY: Nanos = Nanos::from_secs(5);

/// A kind of work that makes a file from a snapshot.
#[derive(Clone, Default)]
pub struct Task {
    pub is_wanted: bool,
    pub started: Option<Nanos>,
    /// How many have ended, well or not.
    pub ended: u64,
    /// When the last ended, and how long it took.
    pub last: Option<(Nanos, Nanos)>,
    pub fault: Option<String>,
}

impl Task {
    pub fn is_pending(&self) -> bool {
        self.is_wanted || self.started.is_some()
    }

    /// Returns whether it was waiting to start.
    pub fn start(&mut self, now: Nanos) -> bool {
        let starts = self.started.is_none() && std::mem::take(&mut self.is_wanted);
        self.started = self.started.or(starts.then_some(now));
        starts
    }

    fn end(&mut self, now: Nanos, fault: Option<String>) {
        self.last = Some((now, now - self.started.take().unwrap_or(now)));
        (self.ended, self.fault) = (self.ended + 1, fault);
    }

    fn suggest(&mut self, now: Nanos) {
        let is_resting = self.fault.is_some() && self.last.is_some_and(|(ended, _)| now < ended + RETRY);
        self.is_wanted |= self.started.is_none() && !is_resting;
    }
}

#[derive(Clone, Default)]
pub struct Tasks {
    pub save: Task,
    pub rewrite: Task,
    /// The uptime and Unix second of the last good save.
    pub saved_at: (Nanos, i64),
    /// The count of changes that it holds.
    pub changes_saved: u64,
    pub keys_loaded: u64,
    pub keys_expired_at_load: u64,
}

/// How far a load has come.
#[derive(Default)]
pub struct Progress {
    pub started_micros: AtomicU64,
    pub done: AtomicU64,
    pub total: AtomicU64,
}

pub struct Files {
    server: Arc<Server>,
    pub aof: aof::Aof,
    pub tasks: Mutex<Tasks>,
    pub progress: Progress,
    /// Whether the load at startup is over.
    pub has_started: AtomicBool,
    pub snapshot_claim: claim::Claimed,
    pub aof_claim: claim::Claimed,
    scribe: scribe::Scribe,
}

impl Files {
    pub fn new(server: Arc<Server>) -> Self {
        let tasks = Tasks { saved_at: (Nanos(0), server.host.unix_micros() / 1_000_000), ..Tasks::default() };
        Self {
            server,
            aof: aof::Aof::default(),
            tasks: Mutex::new(tasks),
            progress: Progress::default(),
            has_started: false.into(),
            snapshot_claim: claim::Claimed::default(),
            aof_claim: claim::Claimed::default(),
            scribe: scribe::Scribe::default(),
        }
    }

    pub fn start_progress(&self, total: u64) {
        self.progress.started_micros.store(self.server.host.unix_micros() as u64, Relaxed);
        self.progress.total.store(total, Relaxed);
        self.progress.done.store(0, Relaxed);
    }

    /// Decides which files are due. Every shard is held.
    pub fn tend(&self, env: &Env) {
        let (server, config, now) = (&self.server, &env.config, env.time.uptime);
        if server.host.disk().is_none() || server.gate().contains(Gate::PARTIAL) {
            return;
        }
        if !config.appendonly && server.gate().contains(Gate::APPENDING) {
            self.close_aof();
        }
        let is_rewrite_due = config.appendonly && self.aof.needs_rewrite(config);
        let mut tasks = self.tasks.lock();
        let (age, changes) = (now - tasks.saved_at.0, server.stats.total(Stat::Changes) - tasks.changes_saved);
        let is_failing = tasks.save.fault.is_some();
        // Writes may be refused after a failure, so no number of changes is waited for.
        if config.save.points.iter().any(|&[seconds, least]| is_failing || age.secs() >= seconds && changes >= least) {
            tasks.save.suggest(now);
        }
        if is_rewrite_due {
            tasks.rewrite.suggest(now);
        }
        if tasks.rewrite.start(now) {
            self.push(Job::Prepare);
        }
    }
}

/// Makes an error name its file.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Nothing, for a file that is not there.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
