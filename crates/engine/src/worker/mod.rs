//! One thread's share of the server. The host's loop is:
//!
//! 1. wait for sockets, for as long as [`Worker::background`] said;
//! 2. add the connections from [`Worker::take_ready`] to those that the wait gave;
//! 3. for a group of connections: [`Worker::receive`] each, [`Worker::prepare`] each, [`Worker::run`] each, and
//!    [`Worker::send`] each. Their cache misses then overlap, and system calls do not come between their commands;
//! 4. call [`Worker::background`].

mod background;
mod connection;
mod input;
mod lookahead;
mod members;
mod receive;
mod run;
mod send;

use ebb_resp::Reply;

pub use connection::Connection;
pub use receive::Readiness;
pub use send::Next;

use self::input::Input;
use crate::client::{Block, Client};
use crate::commands::leave_all_modes;
use crate::context::Session;
use crate::engine::Engine;
use crate::host::{Nanos, Peer};
use crate::keyspace::Keyspace;
use crate::memory::Meter;
use crate::stats::Stat;

const DENIED: &str = "DENIED Ebb is running in protected mode: it has no password, so it accepts connections only \
    from this machine. Set one with requirepass, or, if the network is trusted, set protected-mode to no.";

pub struct Worker<'e> {
    engine: &'e Engine,
    index: usize,
    db: Keyspace<'e>,
    /// The replies of the connection whose commands are running.
    reply: Reply,
    reply_meter: Meter,
    #[allow(clippy::vec_box, reason = "connections hold them boxed, to be small when idle")]
    spare_inputs: Vec<Box<Input>>,
    spare_outboxes: Vec<Block>,
    lookahead: lookahead::Lookahead<'e>,
    members: members::MemberLookahead,
    /// What the connections of a group have sent, until the first is prepared.
    received: Option<usize>,
    /// Whether commands have run since [`Worker::let_go`].
    has_run: bool,
    upkeep: background::Upkeep,
}

impl<'e> Worker<'e> {
    /// One thread must make all the workers that have one `index`.
    pub fn new(engine: &'e Engine, index: usize) -> Self {
        Self {
            index,
            engine,
            db: Keyspace::new(&engine.data, index),
            reply: Reply::default(),
            reply_meter: Meter::default(),
            spare_inputs: Vec::new(),
            spare_outboxes: Vec::new(),
            lookahead: Default::default(),
            members: Default::default(),
            received: None,
            has_run: false,
            upkeep: Default::default(),
        }
    }

    /// Takes on a client, which the host knows as `token`, or gives the reply to turn it away with.
    pub fn connect(&mut self, peer: Peer, token: usize) -> Result<Connection, Vec<u8>> {
        self.db.refresh();
        let env = &self.db.env;
        let (is_open, clients) = (env.config.users.default_user().takes_any_password, &env.server.clients);
        let client = if env.config.protected_mode && is_open && !peer.is_local {
            Err(DENIED)
        } else {
            let client = |id| Client::new(id, peer, env.time.uptime, self.index, token);
            clients.add(env.config.maxclients, client).ok_or("ERR max number of clients reached")
        };
        env.stats.add(if client.is_ok() { Stat::Connections } else { Stat::RejectedConnections }, 1);
        let mut session = Session::new(client.map_err(|why| format!("-{why}\r\n").into_bytes())?, false);
        session.log_out(&env.config.users);
        Ok(Connection::new(session))
    }

    /// Tells of the common name in a certificate that a client has proved to be its own, before it sends any command.
    pub fn certify(&mut self, connection: &mut Connection, name: &[u8]) {
        self.db.refresh();
        self.context(connection, &mut || ()).certify(name);
    }

    /// Forgets a connection, after [`Next::Close`] or for the host's own reasons.
    pub fn disconnect(&mut self, mut connection: Connection) {
        let (engine, client) = (self.engine, connection.session.client.clone());
        self.db.env.close(&client);
        engine.server.clients.remove(client.id);
        if connection.session.is_replica {
            engine.replication.remove(&mut self.db.env, &client);
        }
        connection.leave_line(&engine.admission, &mut self.db.env);
        self.set_timer(&mut connection, Nanos::NEVER);
        leave_all_modes(&mut self.context(&mut connection, &mut || ()));
        if let Some(waiter) = connection.session.waiter.take() {
            // Behind a script this fails, and the next write to the key finds the client closed.
            if self.db.locks.acquire(waiter.shards).is_ok() {
                self.db.give_up(&waiter, None);
            }
            client.profile.lock().waiter = None;
        }
        drop((connection, client));
        self.let_go();
    }

    /// Adds the tokens of connections that need a turn, whatever their sockets say. One may be stale or repeated.
    pub fn take_ready(&mut self, ready: &mut Vec<usize>) {
        let engine = self.engine;
        self.upkeep.woke = engine.server.host.uptime();
        engine.server.inboxes[self.index].take(self.upkeep.woke, ready);
    }

    /// For a simulation, which has no connections.
    #[inline(always)]
    pub(crate) fn keyspace(&mut self) -> &mut Keyspace<'e> {
        &mut self.db
    }

    #[inline]
    fn let_go(&mut self) {
        self.has_run = false;
        self.reply_meter.set(self.reply.capacity());
        self.engine.let_go(&mut self.db);
    }

    #[inline]
    fn set_timer(&self, connection: &mut Connection, due: Nanos) {
        if connection.timer != due {
            let old = std::mem::replace(&mut connection.timer, due);
            self.db.env.server.inboxes[self.index].set_timer(connection.session.client.token, old, due);
        }
    }
}
