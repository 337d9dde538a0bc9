//! Keeping all client buffers together within `maxmemory-clients`.
//!
//! Where it can, the server makes a client wait rather than closing it. Once buffers take half of the bound, large
//! requests and replies go one at a time. Past the bound, the client most to blame is closed.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Client, ClientId};
use crate::config::ClientMemory;
use crate::host::Nanos;
use crate::keyspace::Env;
use crate::memory::Meter;
use crate::stats::Stat;
use crate::sync::Mutex;

/// A client whose buffers have not moved for this long is taken to have stopped.
pub const STALL: Nanos = Nanos::from_millis(1000);

#[derive(Default)]
pub struct Admission {
    turns: Mutex<Turns>,
    next_check: Mutex<Nanos>,
}

#[derive(Default)]
struct Turns {
    /// The client whose turn it is to be large, then those that wait.
    line: VecDeque<Arc<Client>>,
    /// When the first last made progress.
    progress: Nanos,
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
            && (memory.buffers.get() + bytes).saturating_add_signed(Meter::unsettled())
                > memory.buffer_cap(&self.config) / divisor
    }

    /// The longest reply that one turn may build, and the most that a command may take for its working. No reply made
    /// of stored data comes near it.
    #[inline]
    pub fn reply_limit(&self) -> usize {
        let affordable = if self.config.maxmemory == 0 { usize::MAX } else { self.config.maxmemory.max(64 << 20) };
        self.config.proto_max_bulk_len.min(affordable) + 16 * self.engine.memory.data.get()
    }

    /// Puts a client in line to be large. It is roused when its turn comes.
    pub fn join_line(&self, client: &Arc<Client>) {
        let mut turns = self.engine.clients.admission.turns.lock();
        if turns.line.is_empty() {
            turns.progress = self.time.uptime;
        }
        turns.line.push_back(client.clone());
    }

    /// Whether it is the turn of a client in line, which last made progress at `progress`. One that has stopped goes
    /// to the back.
    pub fn has_turn(&mut self, client: ClientId, progress: Nanos) -> bool {
        let mut turns = self.engine.clients.admission.turns.lock();
        if turns.line[0].id == client {
            turns.progress = turns.progress.max(progress);
        } else if self.time.uptime - turns.progress > STALL {
            turns.line.rotate_left(1);
            self.start_turn(&mut turns);
        }
        turns.line[0].id == client
    }

    pub fn leave_line(&mut self, client: ClientId) {
        let mut turns = self.engine.clients.admission.turns.lock();
        let position = turns.line.iter().position(|other| other.id == client);
        if position.and_then(|position| turns.line.remove(position)).is_some() && position == Some(0) {
            self.start_turn(&mut turns);
        }
    }

    fn start_turn(&mut self, turns: &mut Turns) {
        turns.progress = self.time.uptime;
        turns.line.front().inspect(|client| self.rouse(client));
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
            // A replica that keeps reading is held to its own output limit, since dropping it costs a full sync.
            if client.role().is_some() && now - status.progress < STALL {
                return 0;
            }
            client.memory().saturating_sub(if is_moving { status.in_flight } else { 0 })
        };
        let mut blamed: Vec<_> = clients.iter().map(|client| (blame(client), client)).collect();
        let mut total: usize = blamed.iter().map(|&(bytes, _)| bytes).sum();
        blamed.sort_by_key(|&(bytes, _)| bytes);
        // A shared message is blamed on each of its receivers, so the real total must be over the bound too.
        total = total.min(self.engine.memory.buffers.get());
        while total > cap - cap / 16
            && let Some((bytes @ 1.., client)) = blamed.pop()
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
