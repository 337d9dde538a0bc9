//! What a handler works with, and a command's way to it.

mod blocking;
mod describe;
mod dispatch;
mod lending;
mod rights;
mod session;
mod transaction;

use ebb_resp::Reply;
use ebb_script::Scripting;

pub use blocking::Wait;
pub use describe::describe;
pub use dispatch::{Postponed, do_chores};
pub use session::{ReplyMode, Session};

use crate::engine::Engine;
use crate::keyspace::Keyspace;
use crate::server::Server;

/// Who is running a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Client,
    Exec,
    Script,
    /// The writer of a key, on behalf of a client that waits for it.
    Waker,
    /// A primary, or the AOF.
    Playback,
}

/// The fields are borrowed apart, so a value read from `db` can be written straight to `reply`.
pub struct Context<'a, 'e> {
    pub engine: &'e Engine,
    pub db: &'a mut Keyspace<'e>,
    pub reply: &'a mut Reply,
    pub session: &'a mut Session,
    pub caller: Caller,
    /// Serves this worker's other clients once, for a script that has run past its time.
    pub pump: &'a mut dyn FnMut(),
}

impl<'e> Context<'_, 'e> {
    #[inline(always)]
    pub fn server(&self) -> &'e Server {
        self.db.env.server
    }

    /// Runs `action` with the Lua interpreters. Every shard must be held.
    pub fn with_scripting<T>(&mut self, action: impl FnOnce(&mut Self, &mut Scripting) -> T) -> T {
        let (engine, maxmemory) = (self.engine, self.db.config().maxmemory);
        engine.scripts.with(&engine.server.memory, maxmemory, |scripting| action(self, scripting))
    }

    pub fn set_monitor(&mut self, on: bool) {
        if std::mem::replace(&mut self.session.is_monitor, on) != on {
            self.engine.diagnostics.set_monitor(&self.db.env, &self.session.client, on);
        }
    }

    /// Puts the messages that have come so far ahead of the next reply.
    pub fn flush_messages(&mut self) {
        if self.caller == Caller::Client && self.session.client.has_mail() {
            self.session.client.take_mail().0.pieces().for_each(|piece| self.reply.raw(piece));
        }
    }
}
