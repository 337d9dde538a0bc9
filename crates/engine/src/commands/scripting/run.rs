//! One run of a script: the commands that it calls, and what happens when it takes too long.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebb_resp::{Reply, Request};
use ebb_script::{Flags as ScriptFlags, LogLevel, Outcome, Permission, Program, Replication, Server};

use crate::command::{Call, Unresolved};
use crate::commands::prelude::*;
use crate::context::{Caller, Session};
use crate::engine::Engine;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::Keyspace;
use crate::scripts::{HAS_WRITTEN, KILLED, Overdue, UNDECIDED};

/// How often a script that is past its time lets other clients be answered.
const PUMP_INTERVAL: Nanos = Nanos::from_micros(200);

/// The server, as a script sees it.
pub struct Bridge<'a, 'e> {
    engine: &'e Engine,
    db: &'a mut Keyspace<'e>,
    session: &'a mut Session,
    pump: &'a mut dyn FnMut(),
    command: &'static Command,
    request: Request<'a>,
    may_write: bool,
    /// A script that declares no flags is refused memory only until its first write.
    is_short_of_memory: bool,
    has_written: bool,
    started: Nanos,
    next_pump: Nanos,
    overdue: Option<Arc<Overdue>>,
}

impl<'a, 'e> Bridge<'a, 'e> {
    /// Also gives back the context's reply. The script may not write, and never counts as overdue.
    pub fn new(cx: &'a mut Context<'_, 'e>, request: Request<'a>) -> (Self, &'a mut Reply) {
        let bridge = Self {
            engine: cx.engine,
            command: cx.db.env.command,
            started: cx.db.env.time.uptime,
            db: cx.db,
            session: cx.session,
            pump: cx.pump,
            request,
            may_write: false,
            is_short_of_memory: false,
            has_written: false,
            next_pump: Nanos::NEVER,
            overdue: None,
        };
        (bridge, cx.reply)
    }

    fn context<'b>(&'b mut self, reply: &'b mut Reply) -> Context<'b, 'e> {
        Context {
            engine: self.engine,
            db: self.db,
            reply,
            session: self.session,
            caller: Caller::Script,
            pump: self.pump,
        }
    }

    fn admit(&mut self, call: &Call, reply: &mut Reply) -> Result {
        let (command, script) = (call.command, self.command);
        if command.is(Flags::NOSCRIPT) {
            return Err(err!("This Redis command is not allowed from script"));
        }
        self.context(reply).check_rights(call, script)?;
        if command.is(Flags::WRITE | Flags::MAY_REPLICATE) && !self.may_write {
            return Err(err!("Write commands are not allowed from read-only scripts."));
        } else if command.is(Flags::DENYOOM) && self.is_short_of_memory && !self.has_written {
            return Err(Error::OOM);
        } else if command.is(Flags::WRITE) && self.overdue.as_ref().is_some_and(|script| !script.seal(HAS_WRITTEN)) {
            return Err(err!("Script killed by user"));
        }
        // Once it has written, it goes on, so that it is not left half done.
        if !self.has_written && self.db.env.gate.intersects(Gate::OBSTRUCTS) {
            self.engine.check_state(&self.db.env, command.flags)?;
        }
        self.has_written |= command.is(Flags::WRITE);
        Ok(())
    }

    #[cold]
    fn become_overdue(&self) -> Arc<Overdue> {
        let engine = self.engine;
        let script = Arc::new(Overdue {
            is_function: self.command.name.starts_with("fcall"),
            request: self.request.into(),
            started: self.started,
            fate: if self.has_written { HAS_WRITTEN } else { UNDECIDED }.into(),
        });
        tracing::warn!("A script of client {} has run past busy-reply-threshold", self.session.client.label());
        *engine.scripts.overdue.lock() = Some(script.clone());
        engine.server.set_gate(Gate::BUSY, true);
        script
    }
}

impl Drop for Bridge<'_, '_> {
    fn drop(&mut self) {
        if self.overdue.is_some() {
            self.db.env.server.set_gate(Gate::BUSY, false);
            *self.engine.scripts.overdue.lock() = None;
        }
    }
}

impl Server for Bridge<'_, '_> {
    fn call(&mut self, request: Request, reply: &mut Reply) {
        let resolved = self.db.config().command_names.resolve(request);
        let admitted = match resolved {
            Ok(command) => self.admit(&Call { command, request, hash: None }, reply).map(|()| command),
            Err(Unresolved::Arity(_)) => Err(err!("Wrong number of args calling Redis command from script")),
            Err(_) => Err(err!("Unknown Redis command called from script")),
        };
        let mark = reply.len();
        reply.set_limit(self.db.env.reply_limit());
        let mut cx = self.context(reply);
        match admitted {
            Ok(command) => _ = cx.call(&Call { command, request, hash: None }),
            Err(error) => cx.reject(resolved.map_or_else(Unresolved::command, Some), error),
        }
        if cx.reply.overflowed() {
            cx.reply.truncate(mark);
            cx.reject(None, Error::TOO_LARGE);
        }
    }

    fn may_run(&mut self, request: Request) -> Permission {
        match self.db.config().command_names.resolve(request) {
            Ok(command) if self.session.login.allows(command, request) => Permission::Allowed,
            Ok(_) => Permission::Denied,
            Err(Unresolved::Arity(_)) => Permission::WrongArity,
            Err(_) => Permission::UnknownCommand,
        }
    }

    fn interrupted(&mut self) -> bool {
        let now = self.db.env.server.host.uptime();
        if now >= self.next_pump {
            self.overdue = self.overdue.take().or_else(|| Some(self.become_overdue()));
            self.next_pump = now + PUMP_INTERVAL;
            (self.pump)();
        }
        self.overdue.as_ref().is_some_and(|script| script.fate.load(Relaxed) == KILLED)
    }

    fn clock(&mut self) -> Duration {
        self.db.env.server.host.uptime().into()
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        let message = message.escape_ascii();
        match level {
            LogLevel::Debug => tracing::trace!("{message}"),
            LogLevel::Verbose => tracing::debug!("{message}"),
            LogLevel::Notice => tracing::info!("{message}"),
            LogLevel::Warning => tracing::warn!("{message}"),
        }
    }

    fn set_replication(&mut self, Replication { aof, replicas }: Replication) {
        self.db.env.effects.withheld.set(Gate::APPENDING, !aof);
        self.db.env.effects.withheld.set(Gate::STREAMING, !replicas);
    }
}

impl Context<'_, '_> {
    /// Shows a script to monitors ahead of the commands that it calls.
    pub(in crate::commands) fn announce_script(&mut self, args: &Args) {
        if self.db.env.gate.contains(Gate::MONITORED) {
            let call = &Call { command: self.db.env.command, request: args.request(), hash: None };
            self.engine.diagnostics.feed_monitors(&mut self.db.env, Some(&self.session.client.peer), call);
        }
    }
}

/// Runs a script or function on the rest of `args`, of which the first `keys` are keys.
pub fn run(cx: &mut Context, args: &Args, mut program: Program, keys: usize) -> Result {
    let declares = |flag| program.flags().is_some_and(|flags| flags.contains(flag));
    let (is_read_only_call, is_full) = (cx.db.env.command.is(Flags::READONLY), cx.db.env.ledger.is_full);
    if program.flags().is_some() && !declares(ScriptFlags::NO_WRITES) {
        if is_read_only_call {
            return Err(err!("Can not execute a script with write flag using *_ro command."));
        } else if is_full && !declares(ScriptFlags::ALLOW_OOM) {
            return Err(Error::OOM);
        } else if cx.engine.check_state(&cx.db.env, Flags::WRITE) == Err(Error::READ_ONLY) {
            return Err(Error::fixed("READONLY Can not run script with write flag on readonly replica"));
        }
        cx.engine.check_state(&cx.db.env, Flags::WRITE)?;
    } else if program.flags().is_some() && !declares(ScriptFlags::ALLOW_STALE) {
        cx.engine.check_state(&cx.db.env, Flags::empty())?;
    }
    let (db, mark, threshold) = (cx.db.env.db, cx.reply.len(), cx.db.config().busy_reply_threshold);
    let (mut bridge, reply) = Bridge::new(cx, args.request());
    bridge.may_write = !is_read_only_call && !declares(ScriptFlags::NO_WRITES);
    bridge.is_short_of_memory = is_full && program.flags().is_none();
    if threshold > 0 {
        bridge.next_pump = bridge.started + Nanos::from_millis(threshold);
    }
    let outcome = program.run(&mut bridge, args.request().skip(args.position()), keys, reply);
    drop(bridge);
    (cx.db.env.db, cx.db.env.effects.withheld) = (db, Gate::empty());
    if outcome == Outcome::Error {
        cx.server()
            .stats
            .count_error(cx.db.env.stats, &excerpt(cx.reply.as_bytes().get(mark + 1..).unwrap_or_default()));
    }
    if outcome == Outcome::Value { Ok(()) } else { Err(Error::Written) }
}
