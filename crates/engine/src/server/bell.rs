//! Asking for the steward, and waiting for what it does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Server;
use crate::client::{Client, ClientId};
use crate::sync::{AtomicBool, Mutex};

/// Aligned to keep its writes out of the cache line of the gate.
#[derive(Default)]
#[repr(align(128))]
pub struct Bell {
    is_called: AtomicBool,
    awaiting: Mutex<BTreeMap<ClientId, Arc<Client>>>,
}

impl Bell {
    pub fn call(&self) {
        self.is_called.store(true, SeqCst);
    }

    #[inline]
    pub fn is_called(&self) -> bool {
        self.is_called.load(Relaxed)
    }

    pub fn answer(&self) {
        self.is_called.store(false, SeqCst);
    }

    /// Has a client roused at the next progress. It must look whether it is done after this, not before.
    pub fn add_awaiting(&self, client: &Arc<Client>) {
        self.awaiting.lock().insert(client.id, client.clone());
    }
}

impl Server {
    /// From any thread.
    pub fn call_steward(&self) {
        self.steward.call();
        self.host.wake(0);
    }

    pub fn rouse_awaiting(&self) {
        let awaiting = std::mem::take(&mut *self.steward.awaiting.lock());
        awaiting.values().for_each(|client| self.rouse(client));
    }
}
