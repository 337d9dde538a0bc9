//! Blocking commands: first come, first served.
//!
//! The worker that changes a key runs the waiting clients' commands again, before it lets go of its locks, so nobody
//! can take an element from under them. A wait ends only under the locks of all its keys, and so ends once.

use std::sync::Arc;

use ebb_resp::{OwnedRequest, Reply};
use ebb_store::{DbId, Key, Kind};

use super::{Caller, Context, Session};
use crate::access::Look;
use crate::args::Args;
use crate::client::{Goal, Waiter};
use crate::command::Call;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::host::Nanos;
use crate::keyspace::Keyspace;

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

impl Context<'_, '_> {
    /// Whether the command may wait. Inside EXEC or a script it may not.
    pub fn can_block(&self) -> bool {
        matches!(self.caller, Caller::Client | Caller::Waker)
    }

    /// Answers once a goal is reached, or the time is up. Every shard must be held.
    pub fn await_goal(&mut self, args: &Args, goal: impl Goal + 'static, timeout: Nanos) -> Result {
        self.server().steward.add_awaiting(&self.session.client);
        if !self.can_block() || goal.is_reached() {
            goal.answer(self.reply);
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
        let (server, env) = (self.server(), &self.db.env);
        let waiter = Arc::new(Waiter {
            ticket: server.clients.ticket(),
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
            until: server.host.uptime() + wait.timeout,
        });
        self.db.start_wait(&waiter);
        self.session.waiter = Some(waiter);
        Err(Error::Blocked)
    }
}

pub(super) fn serve_waiters<'e>(engine: &'e Engine, db: &mut Keyspace<'e>) {
    if !db.signals().has_ready() {
        return;
    } else if db.locks.acquire_all().is_err() {
        db.env.has_chores = true;
        return;
    }
    let caller = (db.env.db, db.env.client, db.env.no_touch);
    while db.signals().has_ready() {
        for (id, name) in db.signals().take_ready() {
            serve_key(engine, db, id, db.key(&name));
        }
    }
    (db.env.db, db.env.client, db.env.no_touch) = caller;
}

fn serve_key<'e>(engine: &'e Engine, db: &mut Keyspace<'e>, id: DbId, key: Key) {
    let (mut from, mut was_served) = (0, false);
    loop {
        let kind = db.find_in(id, key, Look::Peek).map(|found| found.place.kind());
        db.append_to_feeds();
        // Once the waiters have emptied the key, the rest of a long queue is left alone.
        let mut waiters =
            db.shard(key).observers.waiters(id, key.name, from).take_while(|_| kind.is_some() || !was_served);
        let found = waiters.find(|waiter| waiter.minds_loss || Some(waiter.kind) == kind).cloned();
        drop(waiters);
        let Some(waiter) = found else {
            return;
        };
        from = waiter.ticket + 1;
        if waiter.client.is_closed() || (waiter.client.peer.has_hung_up)() {
            db.env.close(&waiter.client);
            db.end_wait(&waiter, |_| ());
        } else {
            was_served |= retry(engine, db, &waiter) && kind.is_some();
        }
    }
}

/// Returns whether the wait is over.
fn retry<'e>(engine: &'e Engine, db: &mut Keyspace<'e>, waiter: &Waiter) -> bool {
    (db.env.db, db.env.client, db.env.no_touch) = (waiter.db, waiter.client.id, waiter.no_touch);
    // Monitors saw the command when it was sent.
    let gate = db.env.gate;
    db.env.gate -= Gate::MONITORED;
    db.env.hold_mail(&waiter.client);
    let (mut reply, mut session) = (Reply::new(waiter.protocol), Session::new(waiter.client.clone(), true));
    if let Some(user) = waiter.client.profile.lock().user.clone() {
        session.login.look_up(&db.env.config.users, &user);
    }
    let mut cx =
        Context { engine, db, reply: &mut reply, session: &mut session, caller: Caller::Waker, pump: &mut || () };
    let call = Call { command: waiter.command, request: waiter.request.as_request(), hash: None };
    cx.call_if_allowed(&call, waiter.command);
    db.env.gate = gate;
    let is_over = !reply.is_empty();
    if is_over {
        db.end_wait(waiter, |empty| *empty = reply);
    }
    db.env.release_held_mail(&waiter.client);
    is_over
}
