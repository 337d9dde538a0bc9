//! The steward decides what concerns the whole server: when to save, to rewrite, to fail over and to stop.
//!
//! It runs with every shard held, on whichever worker finds it called, and at least ten times a second. Clients that
//! wait for such things look for themselves whether they are done, whenever they are roused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{Ordering::Relaxed, Ordering::SeqCst};

use crate::client::{Client, ClientId};
use crate::config::Manner;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::{Env, Keyspace};
use crate::shard::Busy;
use crate::sync::{AtomicBool, Mutex};

#[derive(Clone, Copy)]
struct Shutdown {
    manner: Manner,
    /// How long replicas are waited for.
    until: Nanos,
    /// How many saves and rewrites had ended when the last ones were asked for.
    ended: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Steward {
    is_called: AtomicBool,
    awaiting: Mutex<BTreeMap<ClientId, Arc<Client>>>,
    shutdown: Mutex<Option<Shutdown>>,
}

impl Steward {
    pub fn call(&self) {
        self.is_called.store(true, SeqCst);
    }

    #[inline]
    pub fn is_called(&self) -> bool {
        self.is_called.load(Relaxed)
    }

    /// Has a client roused at the next progress. It must look whether it is done after this, not before.
    pub fn add_awaiting(&self, client: &Arc<Client>) {
        self.awaiting.lock().insert(client.id, client.clone());
    }

    pub fn is_shutting_down(&self) -> bool {
        self.shutdown.lock().is_some()
    }

    /// Returns whether there was one.
    pub fn cancel_shutdown(&self) -> bool {
        self.call();
        self.shutdown.lock().take().is_some()
    }
}

impl Engine {
    /// From any thread.
    pub(crate) fn call_steward(&self) {
        self.steward.call();
        self.host.wake(0);
    }

    pub(crate) fn rouse_awaiting(&self) {
        let awaiting = std::mem::take(&mut *self.steward.awaiting.lock());
        awaiting.values().for_each(|client| self.rouse(client));
    }

    fn saves_at_shutdown(&self, manner: Manner) -> bool {
        let is_set = manner.contains(Manner::SAVE) || !self.config().save.points.is_empty();
        is_set && !manner.contains(Manner::NOSAVE) && self.host.disk().is_some()
    }

    /// Starts to stop: writes wait, replicas catch up, and the files are written. If that fails, the server goes on.
    pub fn shut_down(&self, manner: Manner) {
        let (config, gate) = (self.config(), self.gate());
        let is_unsaved = gate.contains(Gate::PARTIAL) || gate.contains(Gate::BUSY) && !self.saves_at_shutdown(manner);
        if is_unsaved {
            self.finish_aof();
            return self.host.shut_down();
        }
        let wait = Nanos::from_secs(if manner.contains(Manner::NOW) { 0 } else { config.shutdown_timeout });
        *self.steward.shutdown.lock() = Some(Shutdown { manner, until: self.host.uptime() + wait, ended: None });
        self.call_steward();
    }
}

impl Env<'_> {
    /// Has the steward run as soon as the present command is over.
    pub fn call_steward(&mut self) {
        self.engine.steward.call();
        self.has_chores = true;
    }

    /// Returns whether the shutdown goes on.
    fn tend_shutdown(&mut self, shutdown: &mut Shutdown) -> bool {
        let (engine, replication) = (self.engine, &self.engine.replication);
        if shutdown.ended.is_none() && self.time.uptime < shutdown.until {
            let end = replication.log.end();
            let lags = replication
                .state
                .lock()
                .replicas
                .iter()
                .any(|it| it.is_online() && !it.handshake.is_mute && it.applied < end);
            if lags {
                self.ask_replicas();
                return true;
            }
        }
        let is_partial = engine.gate().contains(Gate::PARTIAL);
        let saves = engine.saves_at_shutdown(shutdown.manner) && !is_partial;
        let has_aof = self.config.appendonly && engine.host.disk().is_some() && !is_partial;
        let rewrites = has_aof && !engine.finish_aof();
        if shutdown.ended.is_none() {
            self.abandon_snapshot();
        }
        let mut tasks = engine.files.tasks.lock();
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
        engine.host.shut_down();
        true
    }
}

impl Keyspace<'_> {
    pub fn run_steward(&mut self) -> Result<(), Busy> {
        let engine = self.env.engine;
        self.locks.acquire_all()?;
        engine.steward.is_called.store(false, SeqCst);
        self.refresh();
        self.tend_rules();
        self.env.tend_replicas();
        self.tend_failover();
        let mut shutdown = engine.steward.shutdown.lock();
        shutdown.take_if(|shutdown| !self.env.tend_shutdown(shutdown));
        let is_draining = shutdown.is_some() || engine.replication.state.lock().failover.is_some();
        drop(shutdown);
        if engine.gate().contains(Gate::DRAINING) != is_draining {
            engine.set_gate(Gate::DRAINING, is_draining);
        }
        self.env.tend_files();
        self.start_snapshot();
        self.env.gate = engine.gate();
        engine.rouse_awaiting();
        Ok(())
    }
}
