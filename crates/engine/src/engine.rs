//! What the workers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use ebb_store::{BucketHint, DbId, KeyHash, KeyHasher, PagePool, Store};

use crate::client::{Pause, Registry};
use crate::config::Config;
use crate::diagnostics::Diagnostics;
use crate::eviction::{AccessClock, Model};
use crate::gate::Gate;
use crate::host::Host;
use crate::inbox::Inbox;
use crate::insight::Insight;
use crate::memory::{Memory, Meter};
use crate::observers::Trackers;
use crate::persistence::{Files, Snapshots};
use crate::pubsub::PubSub;
use crate::replication::Replication;
use crate::scripts::Scripts;
use crate::shard::{Beacon, MAX_SHARDS, ShardCell, ShardId, ShardSet};
use crate::stats::{Stat, Stats};
use crate::steward::Steward;
use crate::sync::{AtomicU32, Mutex, RwLock};

pub struct Engine {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) hasher: KeyHasher,
    pub(crate) shards: Box<[ShardCell]>,
    pub(crate) inboxes: Box<[Inbox]>,
    pub(crate) memory: Memory,
    pub(crate) clock: AccessClock,
    pub(crate) model: Mutex<Option<Box<Model>>>,
    pub(crate) stats: Stats,
    pub(crate) insight: Insight,
    pub(crate) clients: Registry,
    pub(crate) pause: Mutex<Pause>,
    pub(crate) pubsub: RwLock<PubSub>,
    pub(crate) trackers: Trackers,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) scripts: Scripts,
    pub(crate) files: Files,
    pub(crate) snapshots: Snapshots,
    pub(crate) replication: Replication,
    pub(crate) steward: Steward,
    pub(crate) run_id: String,
    pub(crate) rng: Mutex<fastrand::Rng>,
    gate: AtomicU32,
    config: Mutex<Arc<Config>>,
    config_version: AtomicU64,
}

impl Engine {
    /// `config.io_threads` is the number of workers. All that is random follows from `seed`.
    ///
    /// If the host has a disk, clients are told LOADING until [`Engine::load`] is done.
    pub fn new(config: Config, seed: u64, host: Arc<dyn Host>) -> Self {
        let pool = PagePool::default();
        pool.restore_ballast();
        Self::with_pool(config, seed, host, pool)
    }

    pub(crate) fn with_pool(config: Config, seed: u64, host: Arc<dyn Host>, pool: PagePool) -> Self {
        let workers = config.io_threads;
        assert!(workers > 0, "the host decides how many workers there are");
        let mut rng = fastrand::Rng::with_seed(seed);
        let hasher = KeyHasher::new(rng.u64(..));
        let shards = shard_count(&config);
        let shards = (0..shards).map(|_| ShardCell::new(Store::new(&pool, hasher.clone(), config.databases)));
        let gate = if host.disk().is_some() { Gate::LOADING | Gate::PARTIAL } else { Gate::empty() };
        let engine = Self {
            files: Files::new(host.unix_micros()),
            snapshots: Snapshots::default(),
            replication: Replication::new(seed),
            steward: Steward::default(),
            host,
            shards: shards.collect(),
            hasher,
            inboxes: (0..workers).map(|_| Inbox::default()).collect(),
            memory: Memory::new(pool, &config),
            clock: AccessClock::default(),
            model: Mutex::default(),
            // One more, for the thread that loads data and follows a primary.
            stats: Stats::new(workers + 1),
            clients: Registry::default(),
            pause: Mutex::default(),
            insight: Insight::new(&config),
            pubsub: RwLock::default(),
            trackers: Trackers::default(),
            diagnostics: Diagnostics::default(),
            scripts: Scripts::new(rng.u32(..)),
            // Clients see this, so it must not give away the generator that seeded the hash.
            run_id: ebb_script::Sha::of(&seed.to_le_bytes()).as_ref().escape_ascii().to_string(),
            rng: Mutex::new(rng),
            gate: gate.bits().into(),
            config: Mutex::new(Arc::new(config)),
            config_version: 0.into(),
        };
        engine.memory.overhead.add(engine.host.take_allocated().unwrap_or(0));
        engine
    }

    /// Does a step of moving the data to huge pages, which may take milliseconds. Returns whether there was one.
    pub fn use_huge_page(&self) -> bool {
        self.memory.pool.use_huge_page()
    }

    pub fn input_bytes(&self) -> u64 {
        self.stats.total(Stat::InputBytes)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    #[inline]
    pub(crate) fn config_version(&self) -> u64 {
        self.config_version.load(SeqCst)
    }

    /// Changes the settings as one step, or not at all.
    pub(crate) fn reconfigure<E>(&self, change: impl FnOnce(&Config) -> Result<Config, E>) -> Result<(), E> {
        let mut config = self.config.lock();
        let new = change(&config)?;
        self.memory.set_limit(&new);
        if new.maxmemory_policy.order != config.maxmemory_policy.order {
            self.clock.start_sweep();
        }
        *config = Arc::new(new);
        self.config_version.fetch_add(1, SeqCst);
        self.steward.call();
        Ok(())
    }

    /// Runs `action` unless the settings have changed since `version`.
    pub(crate) fn while_config_is(&self, version: u64, action: impl FnOnce()) {
        let _config = self.config.lock();
        if self.config_version() == version {
            action();
        }
    }

    #[inline(always)]
    pub(crate) fn gate(&self) -> Gate {
        Gate::from_bits_retain(self.gate.load(Relaxed))
    }

    pub(crate) fn set_gate(&self, state: Gate, on: bool) {
        if on {
            self.gate.fetch_or(state.bits(), SeqCst);
        } else {
            self.gate.fetch_and(!state.bits(), SeqCst);
        }
    }

    /// Adds what a thread that has no worker has allocated and freed to the accounts.
    pub fn settle_thread(&self) {
        let buffers = Meter::take();
        self.memory.buffers.add(buffers);
        self.memory.overhead.add(self.host.take_allocated().map_or(0, |all| all - buffers));
    }

    #[inline(always)]
    pub(crate) fn shard_of(&self, hash: KeyHash) -> ShardId {
        ShardId::of(hash, self.shards.len())
    }

    #[inline]
    pub(crate) fn all_shards(&self) -> ShardSet {
        ShardSet::all(self.shards.len())
    }

    #[inline(always)]
    pub(crate) fn beacon(&self, shard: ShardId) -> &Beacon {
        &self.shards[shard.0].beacon
    }

    #[inline(always)]
    pub(crate) fn hint(&self, db: DbId, hash: KeyHash) -> Option<BucketHint<'_>> {
        self.beacon(self.shard_of(hash)).hints.bucket(db, hash)
    }

    pub(crate) fn beacons(&self) -> impl Iterator<Item = (ShardId, &Beacon)> + Clone {
        self.shards.iter().enumerate().map(|(index, cell)| (ShardId(index), &cell.beacon))
    }

    /// The worker that does a shard's background work.
    pub(crate) fn keeper(&self, shard: ShardId) -> usize {
        shard.0 % self.inboxes.len()
    }
}

/// More shards than workers make it rare that two want the same one. But each has partly filled pages, up to a
/// megabyte of them, so a small limit allows only a few.
fn shard_count(config: &Config) -> usize {
    let affordable = match config.maxmemory {
        0 => MAX_SHARDS,
        limit => 1 << (limit / (24 << 20)).clamp(4, MAX_SHARDS).ilog2(),
    };
    if config.io_threads == 1 { 1 } else { (4 * config.io_threads).next_power_of_two().min(affordable) }
}
