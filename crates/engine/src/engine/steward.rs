//! The steward decides what concerns the whole server: when to save, to rewrite, to fail over and to stop.
//!
//! It runs with every shard held, on whichever worker finds it called, and at least ten times a second. Clients that
//! wait for such things look for themselves whether they are done, whenever they are roused.

use super::Engine;
use crate::config::Manner;
use crate::env::Env;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::Keyspace;
use crate::shard::Busy;
use crate::sync::Mutex;

#[derive(Clone, Copy)]
struct Shutdown {
    manner: Manner,
    /// How long replicas are waited for.
    until: Nanos,
    /// How many saves and rewrites had ended when the last ones were asked for.
    ended: Option<(u64, u64)>,
}

/// The shutdown that is under way, if any.
#[derive(Default)]
pub struct Stopping(Mutex<Option<Shutdown>>);

impl Stopping {
    pub fn is_on(&self) -> bool {
        self.0.lock().is_some()
    }
}

impl Engine {
    /// Returns whether there was one.
    pub(crate) fn cancel_shutdown(&self) -> bool {
        self.server.steward.call();
        self.stopping.0.lock().take().is_some()
    }

    fn saves_at_shutdown(&self, manner: Manner) -> bool {
        let is_set = manner.contains(Manner::SAVE) || !self.config().save.points.is_empty();
        is_set && !manner.contains(Manner::NOSAVE) && self.server.host.disk().is_some()
    }

    /// Starts to stop: writes wait, replicas catch up, and the files are written. If that fails, the server goes on.
    pub fn shut_down(&self, manner: Manner) {
        let (config, gate) = (self.config(), self.server.gate());
        let is_unsaved = gate.contains(Gate::PARTIAL) || gate.contains(Gate::BUSY) && !self.saves_at_shutdown(manner);
        if is_unsaved {
            self.files.finish_aof();
            return self.server.host.shut_down();
        }
        let wait = Nanos::from_secs(if manner.contains(Manner::NOW) { 0 } else { config.shutdown_timeout });
        let mut stopping = self.stopping.0.lock();
        // Starting over gives up the save, and some scripts repeat their signal until the server has gone.
        if stopping.is_none_or(|shutdown| shutdown.manner != manner) {
            *stopping = Some(Shutdown { manner, until: self.server.host.uptime() + wait, ended: None });
        }
        drop(stopping);
        self.server.call_steward();
    }

    /// Returns whether the shutdown goes on.
    fn tend_shutdown(&self, env: &mut Env, shutdown: &mut Shutdown) -> bool {
        let (server, replication) = (&self.server, &self.replication);
        if shutdown.ended.is_none() && env.time.uptime < shutdown.until {
            let end = replication.log().end();
            let lags = replication
                .state
                .lock()
                .replicas
                .iter()
                .any(|it| it.is_online() && !it.handshake.is_mute && it.applied < end);
            if lags {
                replication.ask(env);
                return true;
            }
        }
        let is_partial = server.gate().contains(Gate::PARTIAL);
        let saves = self.saves_at_shutdown(shutdown.manner) && !is_partial;
        let has_aof = env.config.appendonly && server.host.disk().is_some() && !is_partial;
        let rewrites = has_aof && !self.files.finish_aof();
        if shutdown.ended.is_none() {
            self.snapshots.abandon(env);
        }
        let mut tasks = self.files.tasks.lock();
        if shutdown.ended.is_none() {
            // One that is about to end was begun before the last writes.
            if tasks.save.started.is_some() && saves {
                return true;
            }
            (tasks.save.is_wanted, shutdown.ended) = (saves, Some((tasks.save.ended, tasks.rewrite.ended)));
            tasks.rewrite.is_wanted = rewrites && tasks.rewrite.started.is_none();
        }
        let (saves_ended, rewrites_ended) = shutdown.ended.unwrap_or_default();
        if saves && tasks.save.ended == saves_ended || rewrites && tasks.rewrite.ended == rewrites_ended {
            return true;
        } else if (saves && tasks.save.fault.is_some() || rewrites) && !shutdown.manner.contains(Manner::FORCE) {
            tracing::warn!(
                "The shutdown is given up, since the data cannot be saved. SHUTDOWN NOSAVE FORCE stops anyway"
            );
            return false;
        }
        server.host.shut_down();
        true
    }

    pub(crate) fn run_steward(&self, db: &mut Keyspace) -> Result<(), Busy> {
        let server = &self.server;
        db.locks.acquire_all()?;
        server.steward.answer();
        db.refresh();
        db.tend_rules();
        self.replication.tend(&mut db.env);
        self.tend_failover(db);
        let mut shutdown = self.stopping.0.lock();
        shutdown.take_if(|shutdown| !self.tend_shutdown(&mut db.env, shutdown));
        let is_draining = shutdown.is_some() || self.replication.state.lock().failover.is_some();
        drop(shutdown);
        if server.gate().contains(Gate::DRAINING) != is_draining {
            server.set_gate(Gate::DRAINING, is_draining);
        }
        self.files.tend(&db.env);
        self.start_snapshot(db);
        db.env.gate = server.gate();
        server.rouse_awaiting();
        Ok(())
    }
}
