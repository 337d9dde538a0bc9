//! What any feature may know of the server: its settings, its state, its accounts and its clients.

mod bell;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ebb_store::{BucketHint, DbId, KeyHash, KeyHasher, PagePool, Store, UnixMillis};

use crate::beacon::{Beacon, MAX_SHARDS, ShardId, ShardSet};
use crate::client::{Client, Registry};
use crate::config::Config;
use crate::effects::{Effects, Logs};
use crate::gate::{Gate, SharedGate};
use crate::host::Host;
use crate::inbox::{AT_ONCE, Inbox};
use crate::memory::{Memory, Meter};
use crate::stamp::{AccessClock, Stamper};
use crate::stats::Stats;
use crate::sync::Mutex;

pub struct Server {
    pub host: Arc<dyn Host>,
    pub hasher: KeyHasher,
    pub inboxes: Box<[Inbox]>,
    pub memory: Memory,
    pub clock: AccessClock,
    pub logs: Logs,
    pub stats: Stats,
    pub clients: Registry,
    pub steward: bell::Bell,
    pub rng: Mutex<fastrand::Rng>,
    beacons: Box<[Beacon]>,
    gate: SharedGate,
    config: Mutex<Arc<Config>>,
    config_version: AtomicU64,
}

impl Server {
    /// Also gives an empty store for each shard.
    pub fn new(config: Config, seed: u64, host: Arc<dyn Host>, pool: PagePool) -> (Self, Vec<Store>) {
        let workers = config.io_threads;
        assert!(workers > 0, "the host decides how many workers there are");
        let mut rng = fastrand::Rng::with_seed(seed);
        let hasher = KeyHasher::new(rng.u64(..));
        let stores: Vec<_> =
            (0..shard_count(&config)).map(|_| Store::new(&pool, hasher.clone(), config.databases)).collect();
        let server = Self {
            host,
            hasher,
            inboxes: (0..workers).map(|_| Inbox::default()).collect(),
            memory: Memory::new(pool, &config),
            clock: AccessClock::default(),
            logs: Logs::default(),
            // One more, for the thread that loads data and follows a primary.
            stats: Stats::new(workers + 1),
            clients: Registry::default(),
            steward: bell::Bell::default(),
            rng: Mutex::new(rng),
            beacons: stores.iter().map(Beacon::new).collect(),
            gate: SharedGate::default(),
            config: Mutex::new(Arc::new(config)),
            config_version: 0.into(),
        };
        (server, stores)
    }

    #[inline(always)]
    pub fn shards(&self) -> usize {
        self.beacons.len()
    }

    #[inline(always)]
    pub fn workers(&self) -> usize {
        self.inboxes.len()
    }

    pub fn stamper(&self) -> Stamper<'_> {
        Stamper::new(&self.clock, &self.beacons)
    }

    pub fn effects(&self) -> Effects<'_> {
        Effects::new(&self.logs, &self.gate)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    #[inline]
    pub fn config_version(&self) -> u64 {
        self.config_version.load(SeqCst)
    }

    /// Changes the settings as one step, or not at all.
    pub fn reconfigure<E>(&self, change: impl FnOnce(&Config) -> Result<Config, E>) -> Result<(), E> {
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
    pub fn while_config_is(&self, version: u64, action: impl FnOnce()) {
        let _config = self.config.lock();
        if self.config_version() == version {
            action();
        }
    }

    #[inline(always)]
    pub fn gate(&self) -> Gate {
        self.gate.get()
    }

    pub fn set_gate(&self, state: Gate, on: bool) {
        self.gate.set(state, on);
    }

    /// Adds what this thread has allocated and freed to the accounts.
    pub fn settle_thread(&self) {
        let buffers = Meter::take();
        self.memory.buffers.add(buffers);
        self.memory.overhead.add(self.host.take_allocated().map_or(0, |all| all - buffers));
    }

    #[inline(always)]
    pub fn shard_of(&self, hash: KeyHash) -> ShardId {
        ShardId::of(hash, self.shards())
    }

    #[inline]
    pub fn all_shards(&self) -> ShardSet {
        ShardSet::all(self.shards())
    }

    #[inline(always)]
    pub fn beacon(&self, shard: ShardId) -> &Beacon {
        &self.beacons[shard.0]
    }

    #[inline(always)]
    pub fn hint(&self, db: DbId, hash: KeyHash) -> Option<BucketHint<'_>> {
        self.beacon(self.shard_of(hash)).hints.bucket(db, hash)
    }

    pub fn beacons(&self) -> impl Iterator<Item = (ShardId, &Beacon)> + Clone {
        self.beacons.iter().enumerate().map(|(index, beacon)| (ShardId(index), beacon))
    }

    /// The worker that does a shard's background work.
    pub fn keeper(&self, shard: ShardId) -> usize {
        shard.0 % self.workers()
    }

    pub fn kept_by(&self, worker: usize) -> impl Iterator<Item = ShardId> + Clone + use<> {
        (worker..self.shards()).step_by(self.workers()).map(ShardId)
    }

    /// Wakes a worker that would sleep through `deadline`.
    #[inline]
    pub fn wake_by(&self, worker: usize, deadline: UnixMillis) {
        if self.inboxes[worker].claim_wake(deadline) {
            self.host.wake(worker);
        }
    }

    pub fn wake_all(&self) {
        (0..self.workers()).for_each(|worker| self.host.wake(worker));
    }

    /// Gets a client a turn, from any thread.
    fn rouse(&self, client: &Client) {
        self.inboxes[client.worker].push(client.token);
        self.wake_by(client.worker, AT_ONCE);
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
