//! The whole server: every feature, put together, and the work that needs several of them.

mod refusal;
mod role;
mod snapshot;
mod steward;

use std::sync::Arc;

use ebb_store::{DbId, PagePool};

pub use steward::Stopping;

use crate::budget::Admission;
use crate::config::Config;
use crate::diagnostics::Diagnostics;
use crate::gate::Gate;
use crate::host::Host;
use crate::insight::Insight;
use crate::keyspace::{Dataset, Keyspace};
use crate::pause::Pause;
use crate::persistence::Files;
use crate::replication::Replication;
use crate::scripts::Scripts;
use crate::server::Server;
use crate::snapshot::Snapshots;
use crate::stats::Stat;

pub struct Engine {
    pub(crate) server: Arc<Server>,
    pub(crate) data: Dataset,
    pub(crate) admission: Admission,
    pub(crate) pause: Pause,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) insight: Insight,
    pub(crate) scripts: Scripts,
    pub(crate) files: Arc<Files>,
    pub(crate) replication: Arc<Replication>,
    pub(crate) stopping: Arc<Stopping>,
    pub(crate) run_id: String,
    snapshots: Arc<Snapshots>,
}

impl Engine {
    /// `config.io_threads` is the number of workers. All that is random follows from `seed`.
    ///
    /// If the host has a disk, clients are told LOADING until [`Engine::load`] is done.
    pub fn new(config: Config, seed: u64, host: Arc<dyn Host>) -> Self {
        let (insight, pool) = (Insight::new(&config), PagePool::default());
        pool.restore_ballast();
        let (server, stores) = Server::new(config, seed, host, pool);
        server.set_gate(Gate::LOADING | Gate::PARTIAL, server.host.disk().is_some());
        let scripts = Scripts::new(server.rng.lock().u32(..));
        let data = Dataset::new(server, stores);
        let files = Arc::new(Files::new(data.server.clone()));
        let replication = Arc::new(Replication::new(data.server.clone(), seed));
        let engine = Self {
            server: data.server.clone(),
            data,
            admission: Admission::default(),
            pause: Pause::default(),
            diagnostics: Diagnostics::default(),
            insight,
            scripts,
            snapshots: Arc::new(Snapshots::new(files.clone(), replication.clone())),
            files,
            replication,
            stopping: Arc::default(),
            // Clients see this, so it must not give away the generator that seeded the hash.
            run_id: ebb_script::Sha::of(&seed.to_le_bytes()).as_ref().escape_ascii().to_string(),
        };
        engine.server.memory.overhead.add(engine.server.host.take_allocated().unwrap_or(0));
        engine
    }

    pub fn config(&self) -> Arc<Config> {
        self.server.config()
    }

    pub fn input_bytes(&self) -> u64 {
        self.server.stats.total(Stat::InputBytes)
    }

    /// Does a step of moving the data to huge pages, which may take milliseconds. Returns whether there was one.
    pub fn use_huge_page(&self) -> bool {
        self.server.memory.pool.use_huge_page()
    }

    /// Waits until [`Engine::write_files`] has something to do.
    pub fn await_file_work(&self) {
        self.files.await_work();
    }

    /// Does a step of the work on files, which may take long. Returns whether there was one.
    pub fn write_files(&self) -> bool {
        self.files.write()
    }

    /// Syncs the AOF, or tries to get over its fault. The host calls it once a second.
    pub fn sync_aof(&self) {
        self.files.sync_aof();
    }

    /// Ends a stretch of work: unlocks, hands on what was logged, and tells other workers what they need to know.
    #[inline]
    pub(crate) fn let_go(&self, db: &mut Keyspace) {
        db.send_broadcasts();
        db.locks.release();
        if db.env.server.gate().contains(Gate::APPENDING) {
            self.files.flush_aof(&db.env.config);
        }
        if std::mem::take(&mut db.env.effects.has_streamed) {
            self.replication.spread(&mut db.env);
        }
        db.env.settle();
        db.wake_others();
    }

    /// Every shard is held.
    pub(crate) fn flush(&self, db: &mut Keyspace, databases: &[DbId]) {
        self.save_before_flush(db, databases);
        db.empty(databases);
        self.insight.note_emptied(db, databases);
    }

    /// Every shard is held.
    pub(crate) fn swap(&self, db: &mut Keyspace, a: DbId, b: DbId) {
        db.exchange(a, b);
        if a != b {
            self.insight.note_emptied(db, &[a, b]);
        }
    }
}
