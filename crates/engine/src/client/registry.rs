//! All connected clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Client, ClientId};
use crate::sync::RwLock;

#[derive(Default)]
#[repr(align(128))]
pub struct Registry {
    clients: RwLock<BTreeMap<ClientId, Arc<Client>>>,
    last_id: AtomicU64,
    last_ticket: AtomicU64,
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
}
