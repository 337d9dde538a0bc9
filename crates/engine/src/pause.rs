//! CLIENT PAUSE. While it lasts, no key expires or is evicted.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::client::{Client, ClientId};
use crate::env::Env;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::sync::Mutex;

#[derive(Default)]
struct State {
    writes_until: Nanos,
    all_until: Nanos,
    held: BTreeMap<ClientId, Arc<Client>>,
}

#[derive(Default)]
pub struct Pause(Mutex<State>);

impl Pause {
    /// A pause never shortens or weakens one in force.
    pub fn start(&self, env: &Env, until: Nanos, all: bool) {
        let mut state = self.0.lock();
        state.writes_until = state.writes_until.max(until);
        if all {
            state.all_until = state.all_until.max(until);
        }
        env.server.set_gate(Gate::PAUSED, true);
    }

    /// When a client's command may run, if not now.
    pub fn hold(&self, env: &Env, client: &Arc<Client>, writes: bool) -> Option<Nanos> {
        let mut state = self.0.lock();
        let until = if writes { state.writes_until } else { state.all_until };
        if until > env.time.uptime {
            state.held.insert(client.id, client.clone());
            return Some(until);
        }
        drop(state);
        self.end_if_over(env);
        None
    }

    pub fn end_if_over(&self, env: &Env) {
        let mut state = self.0.lock();
        if state.writes_until <= env.time.uptime {
            *state = State::default();
            env.server.set_gate(Gate::PAUSED, false);
        }
    }

    pub fn end(&self, env: &mut Env) {
        let held = std::mem::take(&mut *self.0.lock()).held;
        self.end_if_over(env);
        held.values().for_each(|client| env.rouse(client));
    }
}
