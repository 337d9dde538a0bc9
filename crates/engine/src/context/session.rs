//! The state that a connection's commands build up.

use std::sync::Arc;

use ebb_resp::Protocol;
use ebb_store::DbId;

use super::transaction::Transaction;
use crate::acl::{DEFAULT_USER, Login, Users};
use crate::beacon::ShardSet;
use crate::client::{Client, Names, Status, Waiter};
use crate::command::Flags;
use crate::effects::Position;
use crate::observers::Watch;
use crate::pubsub::Topic;
use crate::replication::Handshake;

/// CLIENT REPLY.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ReplyMode {
    #[default]
    On,
    Off,
    /// CLIENT REPLY SKIP is the command now running.
    SkipNext,
    SkipThis,
}

pub struct Session {
    pub client: Arc<Client>,
    /// Between turns. During one, the worker has them.
    pub db: DbId,
    pub protocol: Protocol,
    pub no_touch: bool,

    pub authenticated: bool,
    pub login: Login,
    pub is_monitor: bool,
    pub is_replica: bool,
    pub handshake: Option<Box<Handshake>>,
    /// Where its last write ends in the logs, between turns.
    pub position: Position,
    /// Closes once its replies are sent.
    pub is_closing: bool,
    pub reply_mode: ReplyMode,
    /// Whether reads are remembered for client-side caching, and then whether only on request.
    pub tracks_reads: bool,
    pub tracks_on_request: bool,
    /// How many more commands CLIENT CACHING holds for, counting the one now running.
    pub caching: u8,
    pub in_transaction: bool,
    /// Kept after EXEC if small, so that the next transaction allocates nothing.
    pub transaction: Option<Box<Transaction>>,
    pub watch: Option<Box<Watch>>,
    pub subscriptions: Option<Box<[Names; 3]>>,
    pub waiter: Option<Arc<Waiter>>,
}

impl Session {
    pub fn new(client: Arc<Client>, authenticated: bool) -> Self {
        Self {
            client,
            db: DbId::default(),
            protocol: Protocol::default(),
            no_touch: false,
            authenticated,
            login: Login { is_known: authenticated, ..Login::default() },
            is_monitor: false,
            is_replica: false,
            handshake: None,
            position: Position::default(),
            is_closing: false,
            reply_mode: ReplyMode::On,
            tracks_reads: false,
            tracks_on_request: false,
            caching: 0,
            in_transaction: false,
            transaction: None,
            watch: None,
            subscriptions: None,
            waiter: None,
        }
    }

    /// Whether some commands may be refused for the state that the client is in.
    #[inline(always)]
    pub fn is_restricted(&self) -> bool {
        !self.authenticated
            | self.login.is_limited
            | self.in_transaction
            | self.is_monitor
            | self.is_replica
            | self.is_subscriber()
    }

    pub fn doom_transaction(&mut self) {
        if self.in_transaction {
            self.transaction.get_or_insert_default().is_doomed = true;
        }
    }

    /// What EXEC takes on: flags, shards and bytes to store.
    pub fn queued(&self) -> (Flags, ShardSet, usize) {
        let queued = self.transaction.as_ref().map(|queue| queue.needs());
        let (flags, mut shards, growth) = queued.unwrap_or_default();
        shards |= self.watch.as_ref().map_or(ShardSet::EMPTY, |watch| watch.shards);
        (flags, shards, growth)
    }

    #[inline(always)]
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions.is_some()
    }

    pub fn subscription_count(&self, topic: Topic) -> usize {
        self.subscriptions.as_ref().map_or(0, |names| names[topic as usize].len())
    }

    #[inline(always)]
    pub fn is_muted(&self) -> bool {
        self.reply_mode != ReplyMode::On || self.is_replica
    }

    pub fn caches_this_command(&self) -> bool {
        self.tracks_on_request == (self.caching > 0)
    }

    /// Ages what holds for one command only. A transaction counts as one.
    pub fn end_command(&mut self) {
        self.caching = self.caching.saturating_sub(u8::from(!self.in_transaction));
        self.reply_mode = match self.reply_mode {
            ReplyMode::SkipNext => ReplyMode::SkipThis,
            ReplyMode::SkipThis => ReplyMode::On,
            mode => mode,
        };
    }

    pub(super) fn log_in(&mut self, users: &Users, name: &[u8], is_authenticated: bool) {
        self.login.look_up(users, name);
        self.client.profile.lock().user = self.login.user.as_ref().map(|user| user.name.clone());
        self.authenticated = is_authenticated;
        self.login.is_known |= is_authenticated;
    }

    /// Makes the client the default user, as a new one is.
    pub fn log_out(&mut self, users: &Users) {
        self.log_in(users, DEFAULT_USER, users.default_user().is_open());
    }

    /// `status`, with the parts that the session knows brought up to date.
    #[inline]
    pub fn status(&self, status: Status) -> Status {
        let queued = || self.transaction.as_ref().map_or(0, |queue| queue.calls().len() as u32);
        Status {
            db: self.db.0,
            queued: self.in_transaction.then(queued),
            watched: self.watch.as_ref().map_or(0, |watch| watch.len() as u32),
            watch_is_broken: self.watch.as_ref().is_some_and(|watch| watch.is_broken()),
            subscriptions: Topic::ALL.map(|topic| self.subscription_count(topic) as u32),
            is_monitor: self.is_monitor,
            no_touch: self.no_touch,
            ..status
        }
    }
}
