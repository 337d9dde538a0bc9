//! What one worker knows while it runs a command, besides the shards that it holds.
//!
//! Each feature adds its methods beside its own code: `log_*` in `effects`, `sample_*` in `insight`, `save_if_unsaved` in
//! `persistence`, `deliver` in `client`, `settle` in `memory`.

use std::sync::Arc;

use ebb_store::{DbId, UnixMillis};

use crate::client::{ClientId, HeldMail};
use crate::command::{Command, TABLE};
use crate::config::Config;
use crate::effects::Effects;
use crate::engine::Engine;
use crate::eviction::Stamper;
use crate::gate::Gate;
use crate::host::{Nanos, Time};
use crate::inbox::Wakes;
use crate::memory::Ledger;
use crate::observers::{Broadcasts, Ready};
use crate::rules::{Departed, Overruns};
use crate::stats::WorkerStats;

pub struct Env<'e> {
    pub engine: &'e Engine,
    pub stats: &'e WorkerStats,
    pub config: Arc<Config>,
    pub config_version: u64,
    /// The time stands still inside a command, an EXEC or a script.
    pub time: Time,
    /// What deadlines are held against. For another server's commands it is 0, so that nothing is dead to them.
    pub now: UnixMillis,
    pub is_playback: bool,
    pub gate: Gate,
    pub rng: fastrand::Rng,
    pub stamper: Stamper<'e>,
    pub ledger: Ledger,
    pub wakes: Wakes,
    pub effects: Effects,
    /// Whether a threshold is so low that quick commands may pass it.
    pub times_every_call: bool,

    pub command: &'static Command,
    pub db: DbId,
    pub client: ClientId,
    pub no_touch: bool,

    /// Whether something must be done once the command is over.
    pub has_chores: bool,
    // What each of these holds is private to its feature.
    pub ready: Ready,
    pub departed: Departed,
    pub overruns: Overruns,
    pub broadcasts: Broadcasts,
    pub held_mail: HeldMail,
}

impl<'e> Env<'e> {
    pub fn new(engine: &'e Engine, worker: usize) -> Self {
        let mut env = Self {
            engine,
            stats: &engine.stats.workers[worker],
            config: engine.config(),
            config_version: u64::MAX,
            time: Time::default(),
            now: UnixMillis::default(),
            gate: Gate::empty(),
            rng: engine.rng.lock().fork(),
            stamper: Stamper::new(engine),
            ledger: Ledger::default(),
            wakes: Wakes::default(),
            effects: Effects::default(),
            is_playback: false,
            times_every_call: false,
            command: &TABLE.all()[0],
            db: DbId::default(),
            client: ClientId::NONE,
            no_touch: false,
            has_chores: false,
            ready: Ready::default(),
            departed: Departed::default(),
            overruns: Overruns::default(),
            broadcasts: Broadcasts::default(),
            held_mail: HeldMail::default(),
        };
        env.refresh();
        env
    }

    /// Reads the clocks, and takes up new settings.
    #[inline]
    pub fn refresh(&mut self) {
        let host = &*self.engine.host;
        self.set_time(Time { uptime: host.uptime(), unix_micros: host.unix_micros() });
    }

    /// As [`Env::refresh`], from a reading of uptime that was made anyway.
    #[inline]
    pub fn advance_to(&mut self, uptime: Nanos) {
        let unix_micros = self.time.unix_micros + (uptime - self.time.uptime).micros() as i64;
        self.set_time(Time { uptime, unix_micros });
    }

    #[inline]
    fn set_time(&mut self, time: Time) {
        self.time = time;
        self.now = if self.is_playback { UnixMillis(0) } else { self.time.unix() };
        self.gate = self.engine.gate();
        if self.config_version != self.engine.config_version() {
            self.reload_config();
        }
        self.stamper.set_time(self.time.uptime);
    }

    /// Whether keys may expire and be evicted. It is exact for whoever holds a shard.
    #[inline]
    pub fn may_remove(&self) -> bool {
        !self.engine.gate().intersects(Gate::KEEPS_KEYS)
    }

    #[cold]
    pub fn reload_config(&mut self) {
        self.config_version = self.engine.config_version();
        self.config = self.engine.config();
        self.stamper.configure(&self.config);
        self.times_every_call = (0..1000).contains(&self.config.slowlog_log_slower_than);
        self.ledger.recheck();
    }
}
