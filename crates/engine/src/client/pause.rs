//! CLIENT PAUSE. While it lasts, no key expires or is evicted.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Client, ClientId};
use crate::engine::Engine;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::Env;

#[derive(Default)]
pub struct Pause {
    writes_until: Nanos,
    all_until: Nanos,
    held: BTreeMap<ClientId, Arc<Client>>,
}

impl Engine {
    /// A pause never shortens or weakens one in force.
    pub(crate) fn pause(&self, until: Nanos, all: bool) {
        let mut pause = self.pause.lock();
        pause.writes_until = pause.writes_until.max(until);
        if all {
            pause.all_until = pause.all_until.max(until);
        }
        self.set_gate(Gate::PAUSED, true);
    }

    /// When a client's command may run, if not now.
    pub(crate) fn hold_if_paused(&self, client: &Arc<Client>, writes: bool, now: Nanos) -> Option<Nanos> {
        let mut pause = self.pause.lock();
        let until = if writes { pause.writes_until } else { pause.all_until };
        if until > now {
            pause.held.insert(client.id, client.clone());
            return Some(until);
        }
        drop(pause);
        self.end_pause_if_over(now);
        None
    }

    pub(crate) fn end_pause_if_over(&self, now: Nanos) {
        let mut pause = self.pause.lock();
        if pause.writes_until <= now {
            *pause = Pause::default();
            self.set_gate(Gate::PAUSED, false);
        }
    }
}

impl Env<'_> {
    pub fn unpause(&mut self) {
        let held = std::mem::take(&mut *self.engine.pause.lock()).held;
        self.engine.end_pause_if_over(self.time.uptime);
        held.values().for_each(|client| self.rouse(client));
    }
}
