//! What a feature is handed by the worker that runs it: the time, the settings, whose command it is, and the means to
//! count memory, to log and to reach clients. It leads to no other feature.

mod accounts;
mod log;
mod mail;

use std::sync::Arc;

use ebb_store::{DbId, UnixMillis};

pub use self::accounts::Ledger;
use crate::client::{ClientId, Output};
use crate::command::{Command, TABLE};
use crate::config::Config;
use crate::effects::Effects;
use crate::gate::Gate;
use crate::host::{Nanos, Time};
use crate::server::Server;
use crate::stamp::Stamper;
use crate::stats::WorkerStats;

pub struct Env<'e> {
    pub server: &'e Server,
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
    pub effects: Effects<'e>,
    /// Whether a threshold is so low that quick commands may pass it.
    pub times_every_call: bool,

    pub command: &'static Command,
    pub db: DbId,
    pub client: ClientId,
    pub no_touch: bool,

    /// Whether something must be done once the command is over.
    pub has_chores: bool,
    /// The workers that were given work in this turn. They are woken after it, when no lock is held.
    wakes: u128,
    /// The waiting client whose command is running, and the mail for it so far.
    held_mail: Option<(ClientId, Output)>,
}

impl<'e> Env<'e> {
    pub fn new(server: &'e Server, worker: usize) -> Self {
        let mut env = Self {
            server,
            stats: &server.stats.workers[worker],
            config: server.config(),
            config_version: u64::MAX,
            time: Time::default(),
            now: UnixMillis::default(),
            gate: Gate::empty(),
            rng: server.rng.lock().fork(),
            stamper: server.stamper(),
            ledger: Ledger::default(),
            effects: server.effects(),
            is_playback: false,
            times_every_call: false,
            command: &TABLE.all()[0],
            db: DbId::default(),
            client: ClientId::NONE,
            no_touch: false,
            has_chores: false,
            wakes: 0,
            held_mail: None,
        };
        env.refresh();
        env
    }

    /// Reads the clocks, and takes up new settings.
    #[inline]
    pub fn refresh(&mut self) {
        let host = &*self.server.host;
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
        self.gate = self.server.gate();
        if self.config_version != self.server.config_version() {
            self.reload_config();
        }
        self.stamper.set_time(self.time.uptime);
    }

    /// Whether keys may expire and be evicted. It is exact for whoever holds a shard.
    #[inline]
    pub fn may_remove(&self) -> bool {
        !self.server.gate().intersects(Gate::KEEPS_KEYS)
    }

    /// Has the steward run as soon as the present command is over.
    pub fn call_steward(&mut self) {
        self.server.steward.call();
        self.has_chores = true;
    }

    #[cold]
    pub fn reload_config(&mut self) {
        self.config_version = self.server.config_version();
        self.config = self.server.config();
        self.stamper.configure(&self.config);
        self.times_every_call = (0..1000).contains(&self.config.slowlog_log_slower_than);
        self.ledger.recheck();
    }
}
