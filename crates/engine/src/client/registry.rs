//! All connected clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::budget::Admission;
use super::{Client, ClientId};
use crate::keyspace::Env;
use crate::observers::Watch;
use crate::sync::{AtomicBool, Mutex, RwLock};

#[derive(Default)]
pub struct Registry {
    clients: RwLock<BTreeMap<ClientId, Arc<Client>>>,
    last_id: AtomicU64,
    last_ticket: AtomicU64,
    /// Watches that ended while their shards were not held.
    abandoned: Mutex<Vec<Watch>>,
    has_abandoned: AtomicBool,
    pub(super) admission: Admission,
}

impl Registry {
    /// Adds a client, unless there are `most` already.
    pub fn add(&self, most: usize, client: impl FnOnce(ClientId) -> Client) -> Option<Arc<Client>> {
        let mut clients = self.clients.write();
        let client =
            (clients.len() < most).then(|| Arc::new(client(ClientId(self.last_id.fetch_add(1, Relaxed) + 1))))?;
        clients.insert(client.id, client.clone());
        Some(client)
    }

    pub fn remove(&self, id: ClientId) {
        self.clients.write().remove(&id);
    }

    pub fn get(&self, id: ClientId) -> Option<Arc<Client>> {
        self.clients.read().get(&id).cloned()
    }

    /// Those that are not being closed, oldest first.
    pub fn all(&self) -> Vec<Arc<Client>> {
        self.clients.read().values().filter(|client| !client.is_closed()).cloned().collect()
    }

    /// A number higher than any before, for a place in a queue.
    pub fn ticket(&self) -> u64 {
        self.last_ticket.fetch_add(1, Relaxed)
    }

    pub fn abandon(&self, watch: Watch) {
        self.abandoned.lock().push(watch);
        self.has_abandoned.store(true, Relaxed);
    }

    #[inline]
    pub fn take_abandoned(&self) -> Vec<Watch> {
        if self.has_abandoned.load(Relaxed) && self.has_abandoned.swap(false, Relaxed) {
            std::mem::take(&mut self.abandoned.lock())
        } else {
            Vec::new()
        }
    }
}

impl Env<'_> {
    /// Has a client closed at once, with nothing more sent. Returns whether it was still open.
    pub fn close(&mut self, client: &Client) -> bool {
        let was_open = !client.closed.swap(true, Relaxed);
        if was_open {
            self.rouse(client);
        }
        was_open
    }

    /// Closes the clients that have been idle for longer than `timeout`.
    pub fn close_idle_clients(&mut self) {
        for client in self.engine.clients.all() {
            let status = *client.status.lock();
            let waits_by_design =
                status.is_monitor || client.role().is_some() || client.is_subscriber() || client.is_blocked();
            if (self.time.uptime - status.active).millis() > self.config.timeout * 1000 && !waits_by_design {
                tracing::debug!("Closed client {}: it was idle", client.label());
                self.close(&client);
            }
        }
    }
}
