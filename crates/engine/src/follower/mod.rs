//! Following a primary: connecting, syncing, and then running its stream.
//!
//! A command that cannot be run breaks the link and ends the history, so the next sync is a full one.

mod handshake;
mod transfer;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebb_resp::Reply;

use self::handshake::{Dialogue, Outcome};
use self::transfer::Transfer;
use crate::client::{Client, Role};
use crate::config::Address;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::host::{Line, Nanos};
use crate::keyspace::Keyspace;
use crate::playback::{Buffer, Commands, NO_TOKEN, Playback};
use crate::replication::{Bookmark, Link, Phase};
use crate::stats::Stat;

/// The longest that a read waits, and so that the follower takes to notice other things.
const PATIENCE: Duration = Duration::from_millis(50);
const LONGEST_DIAL: u64 = 5;
const SECOND: Nanos = Nanos::from_secs(1);
/// Each full sync costs the primary, so after ones that fail the wait doubles up to this many seconds.
const LONGEST_REST: u64 = 32;

enum Stage {
    Greeting(Dialogue),
    Syncing(Box<Transfer>),
    Streaming(Commands),
}

/// One connection to the primary.
struct Attempt {
    line: Box<dyn Line>,
    buffer: Buffer,
    stage: Stage,
    heard: Nanos,
    spoke: Nanos,
    /// Positions in the AOF, each with the stream's offset at the time.
    unsynced: VecDeque<(u64, u64)>,
    synced: Option<u64>,
    client: Option<Arc<Client>>,
}

/// The host calls [`Follower::step`] again and again, on a thread of its own, once [`Engine::load`] is done.
pub struct Follower<'e> {
    playback: Playback<'e>,
    epoch: u64,
    attempt: Option<Attempt>,
    next_try: Nanos,
    failed_syncs: u32,
    last_fault: String,
}

fn say(line: &mut dyn Line, words: &[&str]) -> io::Result<()> {
    let mut command = Reply::default();
    command.bulks(words);
    line.write_all(command.as_bytes()).and_then(|()| line.flush())
}

/// Takes a line from the buffer, passing over the empty ones that only keep the link alive.
fn take_line(buffer: &mut Buffer) -> io::Result<Option<String>> {
    let bytes = buffer.bytes();
    let start = bytes.iter().take_while(|&&byte| byte == b'\n').count();
    let len = memchr::memchr(b'\n', &bytes[start..]);
    if len.unwrap_or(bytes.len() - start) > 4096 {
        return Err(io::Error::other("it does not answer as a Redis server does"));
    }
    let line = len.map(|len| bytes[start..start + len].trim_ascii_end().escape_ascii().to_string());
    buffer.consume(start + len.map_or(0, |len| len + 1));
    Ok(line)
}

impl<'e> Playback<'e> {
    /// Holds every shard, unless the server has been told to follow another, or none.
    fn hold_for(&mut self, epoch: u64) -> io::Result<&mut Keyspace<'e>> {
        let replication = &self.engine.replication;
        // The shards come first, since the role cannot change while they are held.
        let db = self.hold_all();
        replication.is_in(epoch).then_some(db).ok_or(ErrorKind::Interrupted.into())
    }
}

impl<'e> Follower<'e> {
    pub fn new(engine: &'e Engine) -> Self {
        Self {
            playback: Playback::new(engine),
            epoch: 0,
            attempt: None,
            next_try: Nanos(0),
            failed_syncs: 0,
            last_fault: String::new(),
        }
    }

    /// Waits for so long, or until the server's role changes.
    pub fn rest(&self, time: Duration) {
        if time.is_zero() {
            return;
        }
        let replication = &self.playback.engine.replication;
        let is_same = |_: &mut _| replication.is_in(self.epoch);
        replication.has_new_role.wait_while_for(&mut replication.state.lock(), is_same, time);
    }

    /// Connects, or makes one read and acts on it. Returns how long to rest.
    pub fn step(&mut self) -> Duration {
        let engine = self.playback.engine;
        self.playback.db.refresh();
        let (epoch, link) = Some(engine.replication.state.lock())
            .map(|state| (engine.replication.epoch.load(Relaxed), state.link.clone()))
            .unwrap_or_default();
        if epoch != self.epoch {
            self.hang_up();
            (self.epoch, self.next_try, self.failed_syncs) = (epoch, Nanos(0), 0);
        }
        let (Some(link), now) = (link, self.playback.db.env.time.uptime) else { return Duration::from_secs(3600) };
        let result = match self.attempt.take() {
            None if now < self.next_try => return (self.next_try - now).into(),
            None => self.connect(&link.address),
            Some(mut attempt) => {
                let result = self.advance(&mut attempt);
                self.attempt = Some(attempt);
                result
            }
        };
        if let Err(error) = result {
            self.fail(&link.address, &error);
        }
        self.playback.let_go();
        Duration::ZERO
    }

    fn update_link(&self, change: impl FnOnce(&mut Link)) {
        let engine = self.playback.engine;
        let mut state = engine.replication.state.lock();
        if let Some(link) = state.link.as_mut().filter(|_| self.playback.engine.replication.is_in(self.epoch)) {
            change(link);
            if engine.server.gate().contains(Gate::STALE) == (link.phase == Phase::Up) {
                engine.server.set_gate(Gate::STALE, link.phase != Phase::Up);
            }
        }
    }

    fn connect(&mut self, address: &Address) -> io::Result<()> {
        self.update_link(|link| link.phase = Phase::Connecting);
        let env = &self.playback.db.env;
        let mut line =
            env.server.host.dial(address, Duration::from_secs(env.config.repl_timeout.min(LONGEST_DIAL)), PATIENCE)?;
        let (stage, now) = (
            Stage::Greeting(Dialogue::start(&env.config, &self.playback.engine.replication, &mut *line)?),
            env.server.host.uptime(),
        );
        let (buffer, unsynced, synced, client) = Default::default();
        self.attempt = Some(Attempt { line, buffer, stage, heard: now, spoke: now, unsynced, synced, client });
        Ok(())
    }

    fn hang_up(&mut self) {
        let Some(attempt) = self.attempt.take() else { return };
        attempt.client.inspect(|client| self.playback.db.env.server.clients.remove(client.id));
        if let Stage::Syncing(transfer) = attempt.stage {
            transfer.abandon(&mut self.playback);
            self.failed_syncs += 1;
        }
        self.playback.let_go();
    }

    fn fail(&mut self, address: &Address, error: &io::Error) {
        self.playback.let_go();
        self.hang_up();
        let (now, mut was_up) = (self.playback.db.env.server.host.uptime(), false);
        self.update_link(|link| {
            was_up = std::mem::replace(&mut link.phase, Phase::Down) == Phase::Up;
            link.down_since = if was_up { Some(now) } else { link.down_since };
        });
        let rest = Nanos::from_secs((1 << self.failed_syncs.saturating_sub(1).min(8)).min(LONGEST_REST));
        self.next_try = if was_up { self.next_try } else { now + rest };
        let fault = error.to_string();
        if self.playback.engine.replication.is_in(self.epoch) && (was_up || fault != self.last_fault) {
            tracing::warn!("The link to the primary {address} is down: {fault}");
        }
        let engine = self.playback.engine;
        if engine.server.gate().contains(Gate::DRAINING)
            && let Ok(db) = self.playback.hold_for(self.epoch)
        {
            engine.abort_failover(db, &fault);
        }
        self.last_fault = fault;
    }

    fn advance(&mut self, attempt: &mut Attempt) -> io::Result<()> {
        let engine = self.playback.engine;
        let is_loading = matches!(&attempt.stage, Stage::Syncing(transfer) if transfer.has_arrived());
        if attempt.client.as_ref().is_some_and(|client| client.is_closed()) {
            return Err(io::Error::other("a client closed it"));
        } else if engine.server.gate().contains(Gate::AOF_FAILED) && attempt.client.is_some() {
            return Err(io::Error::other("this replica cannot write its AOF"));
        }
        let read =
            match if is_loading { Err(ErrorKind::WouldBlock.into()) } else { attempt.buffer.fill(&mut attempt.line) } {
                Ok(0) => return Err(io::Error::other("the primary closed it")),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => 0,
                other => other? as u64,
            };
        let now = engine.server.host.uptime();
        if read > 0 || is_loading {
            attempt.heard = now;
            self.playback.db.env.stats.add(Stat::InputBytes, read);
            self.update_link(|link| (link.heard, link.received) = (now, link.received + read));
        } else if (now - attempt.heard).secs() >= self.playback.db.config().repl_timeout {
            return Err(io::Error::other("the primary was silent for repl-timeout"));
        }
        if let Stage::Greeting(dialogue) = &mut attempt.stage {
            match dialogue.advance(&mut *attempt.line, &mut attempt.buffer)? {
                None => return Ok(()),
                Some(outcome) => self.begin(attempt, outcome)?,
            }
        }
        if let Stage::Syncing(transfer) = &mut attempt.stage {
            if !transfer.advance(&mut self.playback, self.epoch, &mut attempt.buffer)? {
                if now >= attempt.spoke + SECOND {
                    attempt.spoke = now;
                    attempt.line.write_all(b"\n").and_then(|()| attempt.line.flush())?;
                }
                return Ok(());
            }
            self.go_up(attempt)?;
        }
        self.run_stream(attempt, now)
    }

    fn begin(&mut self, attempt: &mut Attempt, outcome: Outcome) -> io::Result<()> {
        let replication = &self.playback.engine.replication;
        let env = &mut self.playback.hold_for(self.epoch)?.env;
        let mut state = replication.state.lock();
        state.failover.take().inspect(|_| env.server.call_steward());
        match outcome {
            Outcome::Continue(id) => {
                if let Some(id) = id.filter(|id| *id != state.id) {
                    replication.branch(&mut state, id);
                    state.drop_replicas(env);
                }
                drop(state);
                tracing::info!("The primary goes on from offset {}", replication.log().end());
                self.go_up(attempt)
            }
            Outcome::Snapshot(id, offset) => {
                drop(state);
                tracing::info!("The primary sends a snapshot");
                attempt.stage = Stage::Syncing(Box::new(Transfer::new(
                    &self.playback,
                    Bookmark { id, offset, ..Bookmark::default() },
                )));
                self.update_link(|link| (link.phase, link.received) = (Phase::Syncing, 0));
                self.playback.let_go();
                Ok(())
            }
        }
    }

    fn go_up(&mut self, attempt: &mut Attempt) -> io::Result<()> {
        let (engine, now) = (self.playback.engine, self.playback.db.env.time.uptime);
        let log = &engine.replication.log();
        attempt.stage = Stage::Streaming(Commands::new(log.end(), log.db().unwrap_or_default()));
        let peer = attempt.line.peer()?;
        attempt.client = engine.server.clients.add(usize::MAX, |id| Client::new(id, peer, now, 0, NO_TOKEN));
        if let Some(client) = &attempt.client {
            client.set_role(Role::Primary);
            self.playback.session.client = client.clone();
        }
        self.update_link(|link| link.phase = Phase::Up);
        (self.failed_syncs, self.next_try) = (0, now + Nanos::from_millis(100));
        self.playback.let_go();
        attempt.acknowledge(engine, now)
    }

    fn run_stream(&mut self, attempt: &mut Attempt, now: Nanos) -> io::Result<()> {
        let (engine, epoch) = (self.playback.engine, self.epoch);
        let Stage::Streaming(commands) = &mut attempt.stage else { return Ok(()) };
        let relay = |db: &mut Keyspace, bytes: &[u8]| {
            engine.replication.log().relay(bytes, db.env.db);
            db.env.effects.has_streamed = true;
        };
        if let Err(fault) =
            commands.run(&mut self.playback, &mut attempt.buffer, || engine.replication.is_in(epoch), relay)
        {
            let env = &mut self.playback.hold_for(epoch)?.env;
            let mut state = engine.replication.state.lock();
            engine.replication.end_history(&mut state);
            state.drop_replicas(env);
            return Err(io::Error::other(format!("its stream cannot be applied, so a full sync is needed: {fault}")));
        }
        let is_wanted = std::mem::take(&mut commands.is_ack_wanted);
        self.playback.session.client.status.lock().active = attempt.heard;
        if attempt.note_syncs(engine) || is_wanted || now >= attempt.spoke + SECOND {
            attempt.acknowledge(engine, now)
        } else {
            Ok(())
        }
    }
}

impl Attempt {
    /// Returns whether more of the stream is now on disk.
    fn note_syncs(&mut self, engine: &Engine) -> bool {
        let (aof, before) = (&engine.files.aof, self.synced);
        if engine.server.gate().contains(Gate::APPENDING) {
            // Where the AOF is never synced, the marks must not pile up.
            self.unsynced.truncate(1024);
            self.unsynced.push_back((engine.server.logs.aof.end(), engine.replication.log().end()));
            while let Some((_, offset)) = self.unsynced.pop_front_if(|&mut (position, _)| aof.has_synced(position)) {
                self.synced = Some(offset);
            }
        }
        self.synced != before
    }

    fn acknowledge(&mut self, engine: &Engine, now: Nanos) -> io::Result<()> {
        self.spoke = now;
        let (applied, synced) =
            (engine.replication.log().end().to_string(), self.synced.map(|offset| offset.to_string()));
        let on_disk = synced.iter().flat_map(|offset| ["FACK", offset]);
        say(&mut *self.line, &["REPLCONF", "ACK", &applied].into_iter().chain(on_disk).collect::<Vec<_>>())
    }
}
