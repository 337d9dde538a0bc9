//! A command's way from its request to its handler: refusals, room in memory, locks, and the records kept of it.

use ebb_resp::Request;

use super::blocking::serve_waiters;
use super::{Caller, Context};
use crate::args::Args;
use crate::beacon::ShardSet;
use crate::command::{Call, Command, Flags, Unresolved};
use crate::engine::Engine;
use crate::error::{Error, Result, err};
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::Keyspace;
use crate::memory::LARGE;
use crate::shard::Busy;

/// Reading the clock costs as much as a GET, so quick commands are timed this many times and then once in this many.
const TIMING_SAMPLE: u64 = 64;

/// A command has not run. Try it again at this time, or when the client is woken.
pub struct Postponed(pub Nanos);

enum Stop {
    Refused(Error),
    Postponed(Nanos),
    Busy,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<Busy> for Stop {
    fn from(_: Busy) -> Self {
        Self::Busy
    }
}

impl Context<'_, '_> {
    /// Runs, queues or refuses a client's command.
    #[inline]
    pub fn dispatch(&mut self, call: &Call) -> Result<(), Postponed> {
        match self.try_dispatch(call) {
            Ok(()) => Ok(()),
            Err(stop) => self.stop(call.command, stop),
        }
    }

    #[inline(always)]
    fn try_dispatch(&mut self, call: &Call) -> Result<(), Stop> {
        let Call { command, request, .. } = *call;
        if self.session.is_restricted() {
            self.check_allowed(command)?;
            self.check_rights(call, command)?;
        }
        let (mut flags, mut shards, mut size) = (command.flags, self.shards_of(call), request.extent());
        if command.is(Flags::RUNS_QUEUE) {
            let (queued_flags, queued_shards, queued_size) = self.session.queued();
            flags |= queued_flags;
            shards |= queued_shards;
            size = queued_size;
        }

        let grows = flags.contains(Flags::DENYOOM);
        let need = if grows && size >= LARGE { self.db.growth(call, size)? } else { 0 };
        if !self.db.make_room(shards.first(), need)? && grows {
            return Err(Error::OOM.into());
        }

        let queues = self.session.in_transaction && !command.is(Flags::NOT_QUEUED);
        // What is held stays held through a quick command that needs nothing, since the next may want it again.
        if !queues && (shards != ShardSet::EMPTY || !command.is(Flags::FAST)) {
            self.db.locks.acquire(shards)?;
            self.db.prepare_for_lookups()?;
        }
        if flags.contains(Flags::WRITE) && !queues {
            self.db.widen_for_waiters(call)?;
        }
        // Read under the locks, so that a state set by a command that held them all is seen.
        self.db.env.gate = self.server().gate();
        if self.db.env.gate.intersects(Gate::OBSTRUCTS) {
            self.check_gate(call, flags)?;
        }
        if queues {
            return Ok(self.enqueue(call, shards)?);
        }
        if self.db.locks.waited {
            self.db.refresh();
        }
        if self.session.tracks_reads {
            // Keys that were evicted to make room are invalidated ahead of a reply that shows them gone.
            self.flush_messages();
        }
        if let Some(end) = self.call(call) {
            self.db.env.advance_to(end);
        }
        if self.db.env.has_chores {
            do_chores(self.engine, self.db);
        }
        Ok(())
    }

    #[inline(always)]
    fn shards_of(&self, &Call { command, request, hash }: &Call) -> ShardSet {
        let server = self.server();
        match hash {
            _ if command.is(Flags::ALL_SHARDS) => server.all_shards(),
            Some(hash) if command.has_one_key || server.shards() == 1 => server.shard_of(hash).into(),
            _ => command.keys_in(request).fold(ShardSet::EMPTY, |mut shards, (name, _)| {
                shards |= server.shard_of(server.hasher.key(name).hash);
                shards
            }),
        }
    }

    fn check_allowed(&self, command: &Command) -> Result {
        if !self.session.authenticated && !command.is(Flags::NO_AUTH) {
            Err(Error::fixed("NOAUTH Authentication required."))
        } else if self.session.in_transaction && command.is(Flags::NO_MULTI) {
            Err(err!("Command not allowed inside a transaction"))
        } else if self.session.is_subscriber() && !self.reply.is_resp3() && !command.is(Flags::SUBSCRIBER) {
            Err(err!(
                "Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this \
                 context",
                command.name
            ))
        } else if (self.session.is_monitor || self.session.is_replica)
            && command.is(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE)
        {
            Err(err!("Replica can't interact with the keyspace"))
        } else {
            Ok(())
        }
    }

    #[cold]
    fn check_gate(&mut self, call: &Call, flags: Flags) -> Result<(), Stop> {
        let engine = self.engine;
        if self.db.env.gate.contains(Gate::BUSY) {
            return if call.command.is(Flags::ALLOW_BUSY) { Ok(()) } else { Err(Stop::Busy) };
        }
        let (env, uses_data) = (&self.db.env, flags.intersects(Flags::WRITE | Flags::READONLY | Flags::MAY_REPLICATE));
        let writes = || flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE) && !engine.scripts.is_read_only(call);
        // Ahead of any refusal, so that a client hears of a failover only once the new primary is ready.
        if env.gate.intersects(Gate::DRAINING | Gate::THROTTLED) && writes() {
            return Err(Stop::Postponed(env.time.uptime + Nanos::from_millis(2)));
        }
        // EXEC is allowed at any time only if what it runs is.
        engine.check_state(
            env,
            if uses_data && call.command.is(Flags::RUNS_QUEUE) { flags - Flags::ANYTIME } else { flags },
        )?;
        if call.command.name == "ping" {
            engine.check_files(env)?;
        }
        if !env.gate.contains(Gate::PAUSED) || self.session.is_replica {
            return Ok(());
        }
        match engine.pause.hold(env, &self.session.client, writes()) {
            Some(until) => Err(Stop::Postponed(until)),
            None => {
                self.db.env.gate = engine.server.gate();
                Ok(())
            }
        }
    }

    #[cold]
    fn stop(&mut self, command: &Command, stop: Stop) -> Result<(), Postponed> {
        let error = match stop {
            Stop::Postponed(until) => return Err(Postponed(until)),
            Stop::Busy if command.is(Flags::ALLOW_BUSY) => {
                return Err(Postponed(self.db.env.time.uptime + Nanos::from_millis(1)));
            }
            Stop::Busy => self.engine.scripts.busy_error(),
            Stop::Refused(error) => error,
        };
        self.refuse(Some(command), error);
        Ok(())
    }

    /// Answers a request that names no command that can run.
    #[cold]
    pub fn refuse_unresolved(&mut self, unresolved: Unresolved, request: Request) {
        let name = request.get(0).unwrap_or_default();
        if name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:") {
            // A web page can make a browser send commands in the body of a request to this port.
            tracing::warn!("Closed client {}: it sent an HTTP request", self.session.client.peer.address);
            self.session.is_closing = true;
        } else {
            self.refuse(unresolved.command(), unresolved.error(request));
        }
    }

    /// Answers a command that does not get to run, which dooms a transaction.
    fn refuse(&mut self, command: Option<&Command>, mut error: Error) {
        if let Some(command) = command.filter(|command| command.is(Flags::RUNS_QUEUE)) {
            self.discard();
            let text = error.text(&command.name);
            let cause = text.strip_prefix("ERR ").unwrap_or(&text);
            error = Error::Reply(format!("EXECABORT Transaction discarded because of: {cause}").into());
        }
        self.session.doom_transaction();
        self.reject(command, error);
    }

    /// Writes and counts the reply of a command that does not get to run.
    pub fn reject(&mut self, command: Option<&Command>, error: Error) {
        if let Some(command) = command {
            self.db.env.stats.command(command).rejected.add(1);
        }
        self.write_error(error, command.map_or("", |command| &command.name));
    }

    /// Writes and counts an error, of a command called `name`.
    pub fn write_error(&mut self, error: Error, name: &str) {
        let text = error.text(name);
        self.server().stats.count_error(self.db.env.stats, &text);
        self.reply.error(text.trim_end_matches(['\r', '\n']).chars().map(|byte| byte as u8).collect::<Vec<_>>());
    }

    /// Runs a command whose shards are held. Returns when it ended if it was timed, which is when it may have been slow.
    #[inline]
    pub fn call(&mut self, call: &Call) -> Option<Nanos> {
        let Call { command, request, hash } = *call;
        let (server, stats) = (self.server(), self.db.env.stats.command(command));
        let calls = stats.calls.get();
        let is_sampled = command.is(Flags::FAST | Flags::QUICK)
            && calls >= TIMING_SAMPLE
            && request.extent() < 4096
            && !self.db.env.times_every_call;
        let start = (!is_sampled || calls % TIMING_SAMPLE == 0).then(|| server.host.uptime());

        let mark = self.reply.len();
        self.db.env.command = command;
        let was_gathering = self.db.env.effects.is_logging().then(|| self.db.env.effects.start_call());
        let is_guarded = self.db.env.gate.contains(Gate::GUARDED) && command.is(Flags::WRITE);
        let result = if is_guarded { self.db.check_rules(call) } else { Ok(()) };
        let result =
            result.and_then(|()| (command.handler)(self, &mut Args::new(request, command.words, &server.hasher, hash)));
        if let Some(was_gathering) = was_gathering {
            self.db.log_call(call, !matches!(result, Ok(()) | Err(Error::Blocked)));
            self.db.append_to_feeds();
            self.db.env.effects.end(was_gathering);
        } else {
            self.db.append_to_feeds();
        }
        let is_blocked = result.is_err_and(|error| self.fail(command, error, mark));

        stats.calls.add(u64::from(!is_blocked));
        let end = start.map(|_| server.host.uptime());
        if let Some((start, end)) = start.zip(end).filter(|_| !is_blocked) {
            let duration = end - start;
            stats.time(duration, if is_sampled { TIMING_SAMPLE } else { 1 }, self.db.env.config.latency_tracking);
            self.engine.diagnostics.note_duration(&self.db.env, &self.session.client, call, duration);
        }
        if self.db.env.gate.contains(Gate::MONITORED) && !command.is(Flags::SKIP_MONITOR | Flags::ADMIN) {
            let peer = (self.caller != Caller::Script).then_some(&self.session.client.peer);
            self.engine.diagnostics.feed_monitors(&mut self.db.env, peer, call);
        }
        // A script's keys are tracked as it reads them.
        if self.session.tracks_reads
            && command.is(Flags::READONLY)
            && !command.is(Flags::NO_MANDATORY_KEYS)
            && self.session.caches_this_command()
        {
            self.db.track_keys(self.session.client.id, call);
        }
        end
    }

    /// Replaces what a handler wrote after `mark` with its error. Returns whether it is in fact waiting.
    #[cold]
    fn fail(&mut self, command: &Command, error: Error, mark: usize) -> bool {
        if error == Error::Blocked {
            self.reply.truncate(mark);
            return true;
        }
        self.db.env.stats.command(command).failed.add(1);
        // An overflow spoils the enclosing reply too, so it is left for the connection to find.
        if error != Error::Written && !self.reply.overflowed() {
            self.reply.truncate(mark);
            self.write_error(error, &command.name);
        }
        false
    }

    /// Runs `body` with another caller, as EXEC and scripts do.
    pub fn nested<T>(&mut self, caller: Caller, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.caller, caller);
        let result = body(self);
        self.caller = outer;
        result
    }
}

/// Does what must wait for the end of a command, an EXEC or a script.
pub fn do_chores<'e>(engine: &'e Engine, db: &mut Keyspace<'e>) {
    db.trim_quotas();
    db.env.has_chores = false;
    serve_waiters(engine, db);
    db.trim_tracking();
    if engine.server.steward.is_called() {
        _ = engine.run_steward(db);
    }
    if engine.server.memory.take_lowered() {
        // What one slice can do is done before the next command, so a small data set fits at once.
        _ = db.lower_ceiling();
    }
    engine.insight.tend(db);
}
