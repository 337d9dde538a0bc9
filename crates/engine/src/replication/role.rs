//! Becoming a replica, or a primary again. All of it is done with every shard held.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::{Bookmark, State};
use crate::config::{Address, Config};
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::{Env, Keyspace};

const UNBLOCKED: &str = "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Down,
    Connecting,
    Syncing,
    Up,
}

/// A replica's view of its primary.
#[derive(Clone)]
pub struct Link {
    pub address: Address,
    pub phase: Phase,
    pub heard: Nanos,
    /// Never, if it has not been up.
    pub down_since: Option<Nanos>,
    /// How much of a snapshot has come.
    pub received: u64,
}

impl Env<'_> {
    /// Takes up the history that a loaded snapshot is part of.
    pub fn resume_history(&mut self, Bookmark { id, offset, db }: Bookmark) {
        let replication = &self.engine.replication;
        let state = &mut *replication.state.lock();
        (state.id, state.former, state.offset, state.backlog) = (id, None, offset, Some(VecDeque::new()));
        replication.log.restart(offset, Some(db));
        if state.link.is_none() {
            self.lead(state);
        }
    }

    fn lead(&mut self, state: &mut State) {
        let replication = &self.engine.replication;
        replication.branch(state, replication.new_id());
        replication.log.forget_db();
        self.engine.set_gate(Gate::STREAMING, state.backlog.is_some());
    }

    fn set_link(&mut self, address: Option<Address>) {
        let (engine, replication) = (self.engine, &self.engine.replication);
        // An EXEC may have writes before this.
        self.commit_effects();
        _ = engine.reconfigure::<()>(|config| Ok(Config { replicaof: address.clone(), ..config.clone() }));
        engine.set_gate(Gate::FOLLOWING | Gate::STALE, address.is_some());
        engine.set_gate(Gate::STREAMING, false);
        let state = &mut *replication.state.lock();
        state.spread(self);
        state.link =
            address.map(|address| Link { address, phase: Phase::Down, heard: Nanos(0), down_since: None, received: 0 });
        if state.link.is_none() {
            self.lead(state);
            // They learn of the new history when they come back.
            state.drop_replicas(self);
        }
        state.set_few_replicas(self);
        replication.epoch.fetch_add(1, Relaxed);
        replication.has_new_role.notify_all();
        self.gate = engine.gate();
        self.call_steward();
    }
}

impl Keyspace<'_> {
    pub fn follow(&mut self, address: Address) {
        tracing::info!("Ebb is now a replica of {address}");
        let was_primary = !self.env.engine.gate().contains(Gate::FOLLOWING);
        self.env.set_link(Some(address));
        for client in self.env.engine.clients.all().into_iter().filter(|_| was_primary) {
            let waiter = client.profile.lock().waiter.clone();
            waiter.filter(|waiter| waiter.needs_primary()).inspect(|waiter| _ = self.give_up(waiter, Some(UNBLOCKED)));
        }
    }

    pub fn promote(&mut self) {
        tracing::info!("Ebb is now a primary");
        if self.env.engine.gate().contains(Gate::PARTIAL) {
            tracing::warn!("Its last full sync failed, so it starts with no data");
            self.flush(&self.occupied());
            self.env.engine.set_gate(Gate::PARTIAL | Gate::LOADING, false);
        }
        self.env.set_link(None);
    }
}
