//! A replica's link to its primary, which is made and ended with every shard held.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::{Bookmark, Replication, State};
use crate::config::{Address, Config};
use crate::env::Env;
use crate::gate::Gate;
use crate::host::Nanos;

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

/// FAILOVER, while it lasts.
#[derive(Clone)]
pub struct Failover {
    /// With none, the first replica to catch up.
    pub target: Option<Address>,
    pub until: Nanos,
    /// At the end of the time, go on anyway.
    pub is_forced: bool,
    /// The server follows the target, and has yet to hear that it has taken over.
    pub is_switching: bool,
}

impl Replication {
    /// Takes up the history that a loaded snapshot is part of.
    pub fn resume_history(&self, Bookmark { id, offset, db }: Bookmark) {
        let state = &mut *self.state.lock();
        (state.id, state.former, state.offset, state.backlog) = (id, None, offset, Some(VecDeque::new()));
        self.log().restart(offset, Some(db));
        if state.link.is_none() {
            self.lead(state);
        }
    }

    fn lead(&self, state: &mut State) {
        self.branch(state, self.new_id());
        self.log().forget_db();
        self.server.set_gate(Gate::STREAMING, state.backlog.is_some());
    }

    pub fn set_link(&self, env: &mut Env, address: Option<Address>) {
        // An EXEC may have writes before this.
        env.effects.commit();
        _ = self.server.reconfigure::<()>(|config| Ok(Config { replicaof: address.clone(), ..config.clone() }));
        self.server.set_gate(Gate::FOLLOWING | Gate::STALE, address.is_some());
        self.server.set_gate(Gate::STREAMING, false);
        let state = &mut *self.state.lock();
        state.spread(env);
        state.link =
            address.map(|address| Link { address, phase: Phase::Down, heard: Nanos(0), down_since: None, received: 0 });
        if state.link.is_none() {
            self.lead(state);
            // They learn of the new history when they come back.
            state.drop_replicas(env);
        }
        state.set_few_replicas(env);
        self.epoch.fetch_add(1, Relaxed);
        self.has_new_role.notify_all();
        env.gate = self.server.gate();
        env.call_steward();
    }
}
