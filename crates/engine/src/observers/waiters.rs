//! Blocking commands: first come, first served.
//!
//! The worker that changes a key runs the waiting clients' commands again, before it lets go of its locks, so nobody
//! can take an element from under them. A wait ends only under the locks of all its keys, and so ends once.

use std::sync::Arc;

use ebb_resp::number::{parse_f64, parse_i64};
use ebb_resp::{OwnedRequest, Protocol, Reply};
use ebb_store::{DbId, Key, Kind};

use super::Observers;
use crate::args::Args;
use crate::client::{Client, Session};
use crate::command::{Call, Command, Flags};
use crate::context::{Caller, Context};
use crate::engine::Engine;
use crate::error::{Error, Result, err};
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::{Env, Keyspace, Look};
use crate::long_double;
use crate::shard::{Busy, ShardSet};

/// Something other than a key to wait for. The steward rouses those who wait, and they look for themselves.
pub trait Goal: Send + Sync {
    fn is_reached(&self, engine: &Engine) -> bool;

    /// The reply, whether or not it is reached.
    fn answer(&self, engine: &Engine, reply: &mut Reply);
}

/// What a command waits for.
pub struct Wait<'a> {
    pub keys: &'a [Key<'a>],
    pub kind: Kind,
    /// [`Nanos::NEVER`] for no end.
    pub timeout: Nanos,
    /// Run again also when the key is deleted or changes type, as XREADGROUP is, to report that.
    pub minds_loss: bool,
    /// The command to run again, where that is not the one that was sent.
    pub request: Option<OwnedRequest>,
    /// The reply to a wait that times out, or cannot start.
    pub nothing: fn(&mut Reply),
    pub goal: Option<Box<dyn Goal>>,
}

impl<'a> Wait<'a> {
    pub fn new(keys: &'a [Key<'a>], kind: Kind, timeout: Nanos) -> Self {
        Self { keys, kind, timeout, minds_loss: false, request: None, nothing: Reply::null_array, goal: None }
    }
}

/// Keys that changed while clients wait for them.
#[derive(Default)]
pub struct Ready(Vec<(DbId, Box<[u8]>)>);

pub struct Waiter {
    ticket: u64,
    client: Arc<Client>,
    command: &'static Command,
    request: OwnedRequest,
    db: DbId,
    keys: Vec<Box<[u8]>>,
    kind: Kind,
    protocol: Protocol,
    no_touch: bool,
    is_muted: bool,
    nothing: fn(&mut Reply),
    goal: Option<Box<dyn Goal>>,
    pub minds_loss: bool,
    pub shards: ShardSet,
    pub until: Nanos,
}

impl Waiter {
    pub fn writes(&self) -> bool {
        self.command.is(Flags::WRITE)
    }

    /// Whether it waits for keys or replicas, not for files.
    pub fn needs_primary(&self) -> bool {
        self.command.is(Flags::BLOCKING)
    }

    pub fn has_reached_goal(&self, engine: &Engine) -> bool {
        self.goal.as_ref().is_some_and(|goal| {
            engine.steward.add_awaiting(&self.client);
            goal.is_reached(engine)
        })
    }
}

impl Args<'_> {
    /// A timeout in seconds, with any fraction. Zero is none.
    pub fn timeout_seconds(&mut self, db: &Keyspace) -> Result<Nanos> {
        let text = self.bytes()?;
        let seconds = parse_f64(text)
            .or_else(|| long_double::parse(text).map(long_double::to_f64))
            .ok_or_else(|| err!("timeout is not a float or out of range"))?;
        if seconds * 1000.0 >= i64::MAX as f64 {
            return Err(err!("timeout is out of range"));
        }
        timeout((seconds * 1000.0).ceil() as i64, db)
    }

    /// A timeout in milliseconds. Zero is none.
    pub fn timeout_millis(&mut self, db: &Keyspace) -> Result<Nanos> {
        timeout(parse_i64(self.bytes()?).ok_or_else(|| err!("timeout is not an integer or out of range"))?, db)
    }
}

fn timeout(millis: i64, db: &Keyspace) -> Result<Nanos> {
    match millis {
        ..0 => Err(err!("timeout is negative")),
        0 => Ok(Nanos::NEVER),
        _ if db.now().0.checked_add(millis).is_none() => Err(err!("timeout is out of range")),
        _ => Ok(Nanos::from_millis(millis as u64)),
    }
}

impl Context<'_, '_> {
    /// Whether the command may wait. Inside EXEC or a script it may not.
    pub fn can_block(&self) -> bool {
        matches!(self.caller, Caller::Client | Caller::Waker)
    }

    /// Answers once a goal is reached, or the time is up. Every shard must be held.
    pub fn await_goal(&mut self, args: &Args, goal: impl Goal + 'static, timeout: Nanos) -> Result {
        self.engine().steward.add_awaiting(&self.session.client);
        if !self.can_block() || goal.is_reached(self.engine()) {
            goal.answer(self.engine(), self.reply);
            return Ok(());
        }
        self.block(args, Wait { goal: Some(Box::new(goal)), ..Wait::new(&[], Kind::String, timeout) })
    }

    /// Makes the client wait, and its command run again whenever one of the keys changes and is of the right kind.
    pub fn block(&mut self, args: &Args, wait: Wait) -> Result {
        if !self.can_block() {
            (wait.nothing)(self.reply);
            return Ok(());
        } else if self.caller == Caller::Waker {
            return Err(Error::Blocked);
        }
        let (engine, env) = (self.engine(), &self.db.env);
        let waiter = Arc::new(Waiter {
            ticket: engine.clients.ticket(),
            client: self.session.client.clone(),
            command: env.command,
            request: wait.request.unwrap_or_else(|| args.request().into()),
            db: env.db,
            keys: wait.keys.iter().map(|key| key.name.into()).collect(),
            kind: wait.kind,
            protocol: self.reply.protocol,
            no_touch: env.no_touch,
            is_muted: self.session.is_muted(),
            nothing: wait.nothing,
            goal: wait.goal,
            minds_loss: wait.minds_loss,
            shards: self.db.locks.held(),
            until: engine.host.uptime() + wait.timeout,
        });
        for key in wait.keys {
            let observers = &mut self.db.locks.get_mut(engine.shard_of(key.hash)).observers;
            observers.waited.insert(waiter.db, key.name, waiter.ticket, waiter.clone());
        }
        self.session.client.profile.lock().waiter = Some(waiter.clone());
        self.session.waiter = Some(waiter);
        Err(Error::Blocked)
    }
}

impl Env<'_> {
    pub fn wake_waiters(&mut self, observers: &Observers, db: DbId, name: &[u8]) {
        let is_last = |last: &(DbId, Box<[u8]>)| last.0 == db && *last.1 == *name;
        if observers.waited.get(db, name).is_some() && !self.ready.0.last().is_some_and(is_last) {
            self.ready.0.push((db, name.into()));
            self.has_chores = true;
        }
    }
}

impl Keyspace<'_> {
    /// Takes every shard before a write that may wake a client, whose command may use any of them.
    #[inline(always)]
    pub fn widen_for_waiters(&mut self, call: &Call) -> Result<(), Busy> {
        let has_waiters = |shard| !self.locks.get(shard).observers.waited.0.is_empty();
        if self.locks.held().any(has_waiters) && self.may_wake(call) { self.locks.acquire_all() } else { Ok(()) }
    }

    fn may_wake(&self, &Call { command, request, .. }: &Call) -> bool {
        command.is(Flags::RUNS_QUEUE)
            || command.keys_in(request).any(|(name, _)| {
                let waited = &self.locks.get(self.env.engine.shard_of(self.key(name).hash)).observers.waited;
                waited.0.values().any(|keys| keys.contains_key(name))
            })
    }

    pub fn serve_waiters(&mut self) {
        if self.env.ready.0.is_empty() {
            return;
        } else if self.locks.acquire_all().is_err() {
            self.env.has_chores = true;
            return;
        }
        let caller = (self.env.db, self.env.client, self.env.no_touch);
        while !self.env.ready.0.is_empty() {
            for (db, name) in std::mem::take(&mut self.env.ready.0) {
                self.serve_key(db, self.key(&name));
            }
        }
        (self.env.db, self.env.client, self.env.no_touch) = caller;
    }

    fn serve_key(&mut self, db: DbId, key: Key) {
        let (shard, mut from, mut was_served) = (self.env.engine.shard_of(key.hash), 0, false);
        loop {
            let kind = self.find_in(db, key, Look::Peek).map(|found| found.place.kind());
            self.append_to_feeds();
            // Once the waiters have emptied the key, the rest of a long queue is left alone.
            let queue =
                self.locks.get(shard).observers.waited.get(db, key.name).filter(|_| kind.is_some() || !was_served);
            let mut waiters = queue.into_iter().flat_map(|queue| queue.range(from..)).map(|(_, waiter)| waiter);
            let Some(waiter) = waiters.find(|waiter| waiter.minds_loss || Some(waiter.kind) == kind).cloned() else {
                return;
            };
            from = waiter.ticket + 1;
            if waiter.client.is_closed() || (waiter.client.peer.has_hung_up)() {
                self.env.close(&waiter.client);
                self.end_wait(&waiter, |_| ());
            } else {
                was_served |= self.retry(&waiter) && kind.is_some();
            }
        }
    }

    /// Returns whether the wait is over.
    fn retry(&mut self, waiter: &Waiter) -> bool {
        (self.env.db, self.env.client, self.env.no_touch) = (waiter.db, waiter.client.id, waiter.no_touch);
        // Monitors saw the command when it was sent.
        let gate = self.env.gate;
        self.env.gate -= Gate::MONITORED;
        self.env.hold_mail(&waiter.client);
        let (mut reply, mut session) = (Reply::new(waiter.protocol), Session::new(waiter.client.clone(), true));
        if let Some(user) = waiter.client.profile.lock().user.clone() {
            session.login.look_up(&self.env.config.users, &user);
        }
        let mut cx =
            Context { db: self, reply: &mut reply, session: &mut session, caller: Caller::Waker, pump: &mut || () };
        let call = Call { command: waiter.command, request: waiter.request.as_request(), hash: None };
        cx.call_if_allowed(&call, waiter.command);
        self.env.gate = gate;
        let is_over = !reply.is_empty();
        if is_over {
            self.end_wait(waiter, |empty| *empty = reply);
        }
        self.env.release_held_mail(&waiter.client);
        is_over
    }

    /// Ends a wait with nothing to give: a null, or `error`. Returns whether it was still on. Its shards must be held.
    pub fn give_up(&mut self, waiter: &Waiter, error: Option<&str>) -> bool {
        if waiter.client.profile.lock().waiter.as_ref().is_none_or(|current| current.ticket != waiter.ticket) {
            return false;
        }
        let stats = self.env.stats.command(waiter.command);
        stats.calls.add(1);
        if let Some(error) = error {
            stats.failed.add(1);
            self.env.engine.stats.count_error(self.env.stats, error);
        }
        let engine = self.env.engine;
        self.end_wait(waiter, |reply| match (error, &waiter.goal) {
            (Some(error), _) => reply.error(error),
            (None, Some(goal)) => goal.answer(engine, reply),
            (None, None) => (waiter.nothing)(reply),
        });
        true
    }

    fn end_wait(&mut self, waiter: &Waiter, answer: impl FnOnce(&mut Reply)) {
        for name in &waiter.keys {
            let shard = self.env.engine.shard_of(self.key(name).hash);
            self.locks.get_mut(shard).observers.waited.remove(waiter.db, name, waiter.ticket);
        }
        waiter.client.profile.lock().waiter = None;
        let mut reply = Reply::new(waiter.protocol);
        if !waiter.is_muted {
            answer(&mut reply);
        }
        self.env.resume(&waiter.client, reply.into_bytes());
    }
}
