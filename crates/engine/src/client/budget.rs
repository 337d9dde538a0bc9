//! Keeping all client buffers together within `maxmemory-clients`.
//!
//! Where it can, the server makes a client wait rather than closing it. Once buffers take half of the bound, large
//! requests and replies go one at a time. Past the bound, the client most to blame is closed.

use parking_lot::Mutex;

use super::{Client, ClientId};
use crate::config::ClientMemory;
use crate::host::Nanos;
use crate::keyspace::Env;
use crate::stats::Stat;

/// A client whose buffers have not moved for this long is taken to have stopped.
pub const STALL: Nanos = Nanos::from_millis(1000);

#[derive(Default)]
pub struct Admission {
    /// The client whose turn it is to be large, and when it last made progress.
    holder: Mutex<Option<(ClientId, Nanos)>>,
    next_check: Mutex<Nanos>,
}

impl Client {
    /// The bytes of its buffers.
    pub fn memory(&self) -> usize {
        let status = *self.status.lock();
        status.input_memory + status.output_len + status.queued_memory + self.mail_len()
    }
}

impl Env<'_> {
    /// Whether buffers would pass a share of their bound with `bytes` more. Only the default bound makes clients wait.
    #[inline]
    pub fn buffers_exceed(&self, divisor: usize, bytes: usize) -> bool {
        let memory = &self.engine.memory;
        self.config.maxmemory_clients == ClientMemory::Auto
            && memory.buffers.get() + bytes > memory.buffer_cap(&self.config) / divisor
    }

    /// The longest reply that one turn may build. No reply made of stored data comes near it.
    #[inline]
    pub fn reply_limit(&self) -> usize {
        self.config.proto_max_bulk_len + 16 * self.engine.memory.data.get()
    }

    /// Gives a client the one turn at being large, or keeps it there, unless another has it and is making progress.
    pub fn admit(&self, client: ClientId, progress: Nanos) -> bool {
        let mut holder = self.engine.clients.admission.holder.lock();
        let is_free = holder.is_none_or(|(id, progress)| id == client || self.time.uptime - progress > STALL);
        if is_free {
            *holder = Some((client, progress));
        }
        is_free
    }

    pub fn end_admission(&self, client: ClientId) {
        self.engine.clients.admission.holder.lock().take_if(|(id, _)| *id == client);
    }

    /// Closes clients until their buffers fit. Returns whether they were over the bound.
    #[inline]
    pub fn police_buffers(&mut self) -> bool {
        let cap = self.engine.memory.buffer_cap(&self.config);
        let is_over = self.engine.memory.buffers.get() > cap;
        if is_over {
            self.close_offenders(cap);
        }
        is_over
    }

    #[cold]
    fn close_offenders(&mut self, cap: usize) {
        let now = self.time.uptime;
        let Some(mut next) = self.engine.clients.admission.next_check.try_lock().filter(|next| **next <= now) else {
            return;
        };
        let is_lenient = self.config.maxmemory_clients == ClientMemory::Auto;
        let mut clients = self.engine.clients.all();
        *next = now + Nanos(200 * clients.len() as u64);
        clients.retain(|client| !client.profile.lock().no_evict);
        let blame = |client: &Client| {
            let status = *client.status.lock();
            let is_moving = is_lenient && now - status.progress < STALL;
            client.memory().saturating_sub(if is_moving { status.in_flight } else { 0 })
        };
        let mut blamed: Vec<_> = clients.iter().map(|client| (blame(client), client)).collect();
        let mut total: usize = blamed.iter().map(|&(bytes, _)| bytes).sum();
        blamed.sort_by_key(|&(bytes, _)| bytes);
        // A shared message is blamed on each of its receivers, so the real total must be over the bound too.
        total = total.min(self.engine.memory.buffers.get());
        while total > cap - cap / 16
            && let Some((bytes, client)) = blamed.pop()
        {
            total = total.saturating_sub(bytes);
            self.close(client);
            self.stats.add(Stat::EvictedClients, 1);
            tracing::warn!(
                "Closed client {}: it held {bytes} bytes of unread replies and waiting commands, the most of any, and \
                 all clients together may hold {cap} (maxmemory-clients)",
                client.label()
            );
        }
    }
}
