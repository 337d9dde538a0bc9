//! Keeping all client buffers together within `maxmemory-clients`.
//!
//! Where it can, the server makes a client wait rather than closing it. Once buffers take half of the bound, large
//! requests and replies go one at a time. Past the bound, the client most to blame is closed.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::client::{Client, ClientId};
use crate::config::ClientMemory;
use crate::env::Env;
use crate::host::Nanos;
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

impl Turns {
    fn start(&mut self, env: &mut Env) {
        self.progress = env.time.uptime;
        self.line.front().inspect(|client| env.rouse(client));
    }
}

impl Admission {
    /// Puts a client in line to be large. It is roused when its turn comes.
    pub fn join_line(&self, env: &Env, client: &Arc<Client>) {
        let mut turns = self.turns.lock();
        if turns.line.is_empty() {
            turns.progress = env.time.uptime;
        }
        turns.line.push_back(client.clone());
    }

    /// Whether it is the turn of a client in line, which last made progress at `progress`. One that has stopped goes
    /// to the back.
    pub fn has_turn(&self, env: &mut Env, client: ClientId, progress: Nanos) -> bool {
        let mut turns = self.turns.lock();
        if turns.line[0].id == client {
            turns.progress = turns.progress.max(progress);
        } else if env.time.uptime - turns.progress > STALL {
            turns.line.rotate_left(1);
            turns.start(env);
        }
        turns.line[0].id == client
    }

    pub fn leave_line(&self, env: &mut Env, client: ClientId) {
        let mut turns = self.turns.lock();
        let position = turns.line.iter().position(|other| other.id == client);
        if position.and_then(|position| turns.line.remove(position)).is_some() && position == Some(0) {
            turns.start(env);
        }
    }

    /// Closes clients until their buffers fit. Returns whether they were over the bound.
    #[inline]
    pub fn police(&self, env: &mut Env) -> bool {
        let cap = env.server.memory.buffer_cap(&env.config);
        let is_over = env.server.memory.buffers.get() > cap;
        if is_over {
            self.close_offenders(env, cap);
        }
        is_over
    }

    #[cold]
    fn close_offenders(&self, env: &mut Env, cap: usize) {
        let now = env.time.uptime;
        let Some(mut next) = self.next_check.try_lock().filter(|next| **next <= now) else {
            return;
        };
        let is_lenient = env.config.maxmemory_clients == ClientMemory::Auto;
        let mut clients = env.server.clients.all();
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
        total = total.min(env.server.memory.buffers.get());
        while total > cap - cap / 16
            && let Some((bytes @ 1.., client)) = blamed.pop()
        {
            total = total.saturating_sub(bytes);
            env.close(client);
            env.stats.add(Stat::EvictedClients, 1);
            tracing::warn!(
                "Closed client {}: it held {bytes} bytes of unread replies and waiting commands, the most of any, and \
                 all clients together may hold {cap} (maxmemory-clients)",
                client.label()
            );
        }
    }
}
