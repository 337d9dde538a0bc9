//! Serving replicas. All that they are sent goes through their mailboxes, in blocks that they share.

use std::collections::VecDeque;
use std::sync::Arc;

use ebb_rdb::Version;

use super::{Replication, State};
use crate::client::{Block, Client, Output, Role};
use crate::config::{Address, Config};
use crate::env::Env;
use crate::gate::Gate;
use crate::host::Nanos;

const SMALLEST_BACKLOG: usize = 16 * 1024;

/// What a client has said of itself with REPLCONF.
#[derive(Clone, Default)]
pub struct Handshake {
    pub host: Option<String>,
    pub port: u16,
    /// It takes a snapshot of unstated length, which ends with a mark.
    pub takes_mark: bool,
    pub knows_branches: bool,
    pub wants_only_snapshot: bool,
    /// It reads Valkey's form of field deadlines.
    pub is_valkey: bool,
    /// It asked with SYNC, so it knows no offsets and never answers.
    pub is_mute: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    AwaitsSnapshot,
    Receives,
    /// It has all of the snapshot. The stream waits for its first answer, since it finds the mark only at an end.
    Loads,
    Online,
}

pub struct Replica {
    pub client: Arc<Client>,
    pub handshake: Handshake,
    pub stage: Stage,
    /// The offsets that it has applied, and has synced to its AOF.
    pub applied: u64,
    pub synced: Option<u64>,
    pub heard: Nanos,
    /// The stream since the snapshot began.
    held: Output,
    /// The snapshot so far, for one that must be told its length first.
    gathered: Output,
    mark: String,
}

#[derive(Default)]
pub(super) struct Times {
    pinged: Nanos,
    nudged: Nanos,
    had_replicas: Nanos,
}

impl Replica {
    pub fn host(&self) -> &str {
        let seen = || self.client.peer.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
        self.handshake.host.as_deref().unwrap_or_else(seen)
    }

    pub fn address(&self) -> Option<Address> {
        Address::new(self.host().as_bytes(), self.handshake.port)
    }

    pub fn is_online(&self) -> bool {
        self.stage == Stage::Online && !self.client.is_closed()
    }

    pub fn memory(&self) -> usize {
        self.held.len() + self.gathered.len() + self.client.memory()
    }

    fn send(&self, env: &mut Env, text: &str) {
        env.send(&self.client, |output| output.push(text.as_bytes()));
    }

    fn check_limit(&self, env: &mut Env) {
        if (1..=self.held.len() + self.gathered.len()).contains(&env.config.client_output_buffer_limit.replica.hard) {
            env.close_for_output(&self.client);
        }
    }

    fn go_online(&mut self, env: &mut Env) {
        (self.stage, self.heard) = (Stage::Online, env.time.uptime);
        env.send(&self.client, |output| output.append(std::mem::take(&mut self.held)));
        tracing::info!("Replica {}:{} is in step", self.host(), self.handshake.port);
    }
}

impl State {
    pub fn in_touch(&self, config: &Config, now: Nanos) -> usize {
        self.replicas
            .iter()
            .filter(|it| it.is_online() && (now - it.heard).secs() <= config.min_replicas_max_lag)
            .count()
    }

    pub fn drop_replicas(&mut self, env: &mut Env) {
        self.replicas.drain(..).for_each(|replica| _ = env.close(&replica.client));
    }

    /// Moves what has been logged to the backlog and the replicas.
    pub(super) fn spread(&mut self, env: &mut Env) {
        let mut bytes = std::mem::take(&mut self.spare);
        self.offset = env.server.logs.stream.take(&mut bytes);
        if let Some(backlog) = &mut self.backlog {
            keep_last(backlog, &bytes, env.config.repl_backlog_size.max(SMALLEST_BACKLOG));
        }
        let wants = |it: &&mut Replica| it.stage != Stage::AwaitsSnapshot && !it.handshake.wants_only_snapshot;
        let mut block = None;
        for replica in self.replicas.iter_mut().filter(wants).filter(|_| !bytes.is_empty()) {
            let mut add = |output: &mut Output| match bytes.len() {
                ..4096 => output.push(&bytes),
                _ => output.push_block(block.get_or_insert_with(|| Block::new(bytes.clone())).clone()),
            };
            if replica.stage == Stage::Online {
                env.send(&replica.client, add);
            } else if !replica.client.is_closed() {
                add(&mut replica.held);
                replica.check_limit(env);
            }
        }
        bytes.clear();
        bytes.shrink_to(256 * 1024);
        self.spare = bytes;
    }

    /// What a replica lacks that has a history up to `offset`, if the backlog has that.
    fn since(&self, id: &[u8], offset: u64) -> Option<Vec<u8>> {
        let is_named = |known: &str| known.as_bytes().eq_ignore_ascii_case(id);
        let is_ours =
            is_named(&self.id) || self.former.as_ref().is_some_and(|(id, end)| is_named(id) && offset <= *end);
        let backlog = self.backlog.as_ref().filter(|_| is_ours)?;
        let start = backlog.len().checked_sub(self.offset.checked_sub(offset)? as usize)?;
        Some(backlog.range(start..).copied().collect())
    }

    pub fn set_few_replicas(&self, env: &Env) {
        let (config, is_primary) = (&env.config, self.link.is_none());
        let are_few =
            config.min_replicas_max_lag > 0 && self.in_touch(config, env.time.uptime) < config.min_replicas_to_write;
        if env.server.gate().contains(Gate::FEW_REPLICAS) != (is_primary && are_few) {
            env.server.set_gate(Gate::FEW_REPLICAS, is_primary && are_few);
        }
    }
}

fn keep_last(backlog: &mut VecDeque<u8>, bytes: &[u8], size: usize) {
    let bytes = &bytes[bytes.len().saturating_sub(size)..];
    backlog.drain(..(backlog.len() + bytes.len()).saturating_sub(size));
    let len = backlog.len() + bytes.len();
    backlog.reserve_exact(len.next_power_of_two().min(size) - backlog.len());
    backlog.extend(bytes);
    backlog.shrink_to(size);
}

impl Replication {
    /// The most of the snapshot that any replica has yet to take.
    pub fn unread_snapshot(&self) -> usize {
        let state = self.state.lock();
        let readers = state.replicas.iter().filter(|it| it.stage == Stage::Receives && !it.client.is_closed());
        readers.map(|replica| replica.client.memory()).max().unwrap_or(0)
    }

    pub fn is_valkey_next(&self) -> bool {
        let state = self.state.lock();
        state.replicas.iter().find(|it| it.stage == Stage::AwaitsSnapshot).is_some_and(|it| it.handshake.is_valkey)
    }

    /// How many replicas have applied the stream up to `offset`, or with `on_disk` synced it.
    pub fn count_at(&self, offset: u64, on_disk: bool) -> usize {
        let is_there =
            |it: &&Replica| it.is_online() && if on_disk { it.synced } else { Some(it.applied) } >= Some(offset);
        self.state.lock().replicas.iter().filter(is_there).count()
    }

    pub fn spread(&self, env: &mut Env) {
        self.state.lock().spread(env);
    }

    /// Has the replicas say how far they are. A shard is held.
    pub fn ask(&self, env: &mut Env) {
        let mut state = self.state.lock();
        if state.link.is_none() && !state.replicas.is_empty() && state.asked_at != self.log().end() {
            self.log().say(&["REPLCONF", "GETACK", "*"]);
            (state.asked_at, env.effects.has_streamed) = (self.log().end(), true);
        }
    }

    /// Takes on a replica, which may have a history up to some offset. Every shard is held.
    pub fn add(&self, env: &mut Env, client: &Arc<Client>, handshake: Handshake, has: Option<(&[u8], u64)>) {
        let now = env.time.uptime;
        let state = &mut *self.state.lock();
        state.spread(env);
        client.set_role(Role::Replica);
        let mut replica = Replica {
            client: client.clone(),
            handshake,
            stage: Stage::AwaitsSnapshot,
            applied: 0,
            synced: None,
            heard: now,
            held: Output::default(),
            gathered: Output::default(),
            mark: String::new(),
        };
        if let Some(rest) = has.and_then(|(id, offset)| state.since(id, offset)) {
            let id = if replica.handshake.knows_branches { format!(" {}", state.id) } else { String::new() };
            replica.send(env, &format!("+CONTINUE{id}\r\n"));
            replica.held.push(&rest);
            replica.go_online(env);
            state.syncs[1] += 1;
        } else {
            tracing::info!("Replica {}:{} needs a full sync", replica.host(), replica.handshake.port);
            state.syncs[0] += 1;
            state.syncs[2] += u64::from(has.is_some());
        }
        if state.backlog.is_none() && !replica.handshake.wants_only_snapshot {
            self.end_history(state);
            state.backlog = Some(VecDeque::new());
            env.server.set_gate(Gate::STREAMING, true);
        }
        state.replicas.push(replica);
        state.set_few_replicas(env);
        env.call_steward();
    }

    pub fn remove(&self, env: &mut Env, client: &Client) {
        let state = &mut *self.state.lock();
        for gone in state.replicas.extract_if(.., |replica| replica.client.id == client.id) {
            tracing::info!("Replica {}:{} has gone", gone.host(), gone.handshake.port);
        }
        state.set_few_replicas(env);
    }

    pub fn hear(&self, env: &mut Env, client: &Client, applied: u64, synced: Option<u64>) {
        let mut state = self.state.lock();
        let Some(replica) = state.replicas.iter_mut().find(|replica| replica.client.id == client.id) else { return };
        (replica.applied, replica.synced) = (replica.applied.max(applied), replica.synced.max(synced));
        replica.heard = env.time.uptime;
        if replica.stage == Stage::Loads && !replica.handshake.wants_only_snapshot {
            replica.go_online(env);
        }
        state.set_few_replicas(env);
        drop(state);
        env.server.rouse_awaiting();
        if env.gate.contains(Gate::DRAINING) {
            env.call_steward();
        }
    }

    /// Starts the waiting replicas that can read a snapshot of `version`. Returns whether there are any.
    pub fn start_full_syncs(&self, env: &mut Env, version: Version) -> bool {
        let (mut state, mut any) = (self.state.lock(), false);
        state.spread(env);
        let State { id, offset, replicas, link, .. } = &mut *state;
        let can_read =
            |it: &Replica| version == Version::COMMON || it.handshake.is_valkey == (version == Version::VALKEY);
        for replica in replicas.iter_mut().filter(|it| it.stage == Stage::AwaitsSnapshot && can_read(it)) {
            (replica.stage, replica.mark, any) = (Stage::Receives, self.new_id(), true);
            if !replica.handshake.is_mute {
                replica.send(env, &format!("+FULLRESYNC {id} {offset}\r\n"));
            }
            if replica.handshake.takes_mark {
                replica.send(env, &format!("$EOF:{}\r\n", replica.mark));
            }
        }
        if any && link.is_none() {
            self.log().forget_db();
        }
        any
    }

    /// Returns whether any replica took it.
    pub fn send_snapshot(&self, env: &mut Env, block: &Arc<Block>) -> bool {
        let (mut state, mut any) = (self.state.lock(), false);
        for replica in state.replicas.iter_mut().filter(|it| it.stage == Stage::Receives && !it.client.is_closed()) {
            if replica.handshake.takes_mark {
                env.send(&replica.client, |output| output.push_block(block.clone()));
            } else {
                replica.gathered.push_block(block.clone());
                replica.check_limit(env);
            }
            any = true;
        }
        any
    }

    pub fn end_snapshot(&self, env: &mut Env) {
        let mut state = self.state.lock();
        for replica in state.replicas.iter_mut().filter(|it| it.stage == Stage::Receives) {
            replica.stage = Stage::Loads;
            if replica.handshake.takes_mark {
                replica.send(env, &replica.mark);
            } else {
                replica.send(env, &format!("${}\r\n", replica.gathered.len()));
                env.send(&replica.client, |output| output.append(std::mem::take(&mut replica.gathered)));
                replica.go_online(env);
            }
        }
    }

    pub fn drop_syncing(&self, env: &mut Env) {
        let state = self.state.lock();
        state
            .replicas
            .iter()
            .filter(|it| it.stage == Stage::Receives)
            .for_each(|replica| _ = env.close(&replica.client));
    }

    /// Keeps replicas' links alive, and drops those that are dead. Every shard is held.
    pub fn tend(&self, env: &mut Env) {
        let (config, now) = (env.config.clone(), env.time.uptime);
        let state = &mut *self.state.lock();
        let is_second = now >= state.times.nudged + Nanos::from_secs(1);
        state.times.nudged = if is_second { now } else { state.times.nudged };
        for replica in state.replicas.iter().filter(|_| is_second) {
            let heard = match replica.stage {
                Stage::Online if replica.handshake.is_mute => now,
                Stage::Online => replica.heard,
                Stage::AwaitsSnapshot => {
                    replica.send(env, "\n");
                    now
                }
                Stage::Receives if replica.client.memory() == 0 => now,
                Stage::Receives | Stage::Loads => replica.client.status.lock().active,
            };
            if (now - heard).secs() > config.repl_timeout && env.close(&replica.client) {
                tracing::warn!("Closed replica {}: it was silent for longer than repl-timeout", replica.client.label());
            }
        }
        if state.replicas.is_empty()
            || state.link.is_some()
            || env.server.gate().intersects(Gate::DRAINING | Gate::PAUSED)
        {
            state.times.pinged = now;
        } else if (now - state.times.pinged).secs() >= config.repl_ping_replica_period {
            self.log().say(&["PING"]);
            (state.times.pinged, env.effects.has_streamed) = (now, true);
        }
        if !state.replicas.is_empty() || state.link.is_some() || state.backlog.is_none() {
            state.times.had_replicas = now;
        } else if (1..=(now - state.times.had_replicas).secs()).contains(&config.repl_backlog_ttl) {
            env.server.set_gate(Gate::STREAMING, false);
            self.end_history(state);
        }
        state.set_few_replicas(env);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backlog_is_the_end_of_all_that_was_added_and_never_larger_than_its_size() {
        let (mut rng, mut backlog, mut model) = (fastrand::Rng::with_seed(3), VecDeque::new(), Vec::new());
        for round in 0..2000 {
            let size = [100, 1000, 300][round / 700];
            let bytes: Vec<_> = (0..rng.choice([0, 1, 7, 90, 1200]).unwrap()).map(|_| rng.u8(..)).collect();
            keep_last(&mut backlog, &bytes, size);
            model.extend(bytes);
            model.drain(..model.len().saturating_sub(size));
            assert!(backlog == model && backlog.capacity() <= size);
        }
    }
}
