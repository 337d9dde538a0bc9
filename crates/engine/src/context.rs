//! What a handler works with.

use ebb_resp::Reply;

use crate::client::Session;
use crate::engine::Engine;
use crate::keyspace::Keyspace;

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
    pub db: &'a mut Keyspace<'e>,
    pub reply: &'a mut Reply,
    pub session: &'a mut Session,
    pub caller: Caller,
    /// Serves this worker's other clients once, for a script that has run past its time.
    pub pump: &'a mut dyn FnMut(),
}

impl<'e> Context<'_, 'e> {
    #[inline(always)]
    pub fn engine(&self) -> &'e Engine {
        self.db.env.engine
    }

    /// Puts the messages that have come so far ahead of the next reply.
    pub fn flush_messages(&mut self) {
        if self.caller == Caller::Client && self.session.client.has_mail() {
            self.session.client.take_mail().0.pieces().for_each(|piece| self.reply.raw(piece));
        }
    }
}
