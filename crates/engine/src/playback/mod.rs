//! Taking in what another server, or an earlier run of this one, has done.
//!
//! Nothing expires, is evicted or is refused in a playback: whoever made the changes has logged those things too.

mod buffer;
mod commands;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::{OwnedRequest, Reply};

pub use buffer::Buffer;
pub use commands::Commands;

use crate::client::{Client, ClientId};
use crate::command::{Call, TABLE};
use crate::config::Rule;
use crate::context::{Caller, Context, Session};
use crate::effects::extension;
use crate::engine::Engine;
use crate::host::{Nanos, Peer};
use crate::keyspace::Keyspace;

/// The token of a client that no worker serves.
pub const NO_TOKEN: usize = usize::MAX;

/// A worker with no connections. There is one at a time.
pub struct Playback<'e> {
    pub engine: &'e Engine,
    pub db: Keyspace<'e>,
    pub session: Session,
    reply: Reply,
}

impl<'e> Playback<'e> {
    pub fn new(engine: &'e Engine) -> Self {
        let mut db = Keyspace::new(&engine.data, engine.server.workers());
        db.env.is_playback = true;
        let (address, local_address, has_hung_up) = ("loader".into(), "".into(), Box::new(|| false));
        let peer = Peer { address, local_address, fd: -1, is_local: true, is_unix: false, has_hung_up };
        let client = Client::new(ClientId::NONE, peer, Nanos(0), 0, NO_TOKEN);
        Self { engine, db, session: Session::new(Arc::new(client), true), reply: Reply::default() }
    }

    /// Waits out any script.
    pub fn hold_all(&mut self) -> &mut Keyspace<'e> {
        while self.db.locks.acquire_all().is_err() {
            std::thread::sleep(Nanos::from_millis(1).into());
        }
        self.db.refresh();
        &mut self.db
    }

    /// Lets in any worker that waits for a shard.
    pub fn let_go(&mut self) {
        self.db.locks.release_fairly();
        self.engine.let_go(&mut self.db);
    }

    /// Runs a command with every shard held. The error is its reply.
    fn call(&mut self, call: &Call) -> Result<(), String> {
        let Self { engine, db, session, reply } = self;
        reply.truncate(0);
        Context { engine, db, reply, session, caller: Caller::Playback, pump: &mut || () }.call(call);
        match reply.as_bytes() {
            [b'-', error @ ..] => Err(error.trim_ascii().escape_ascii().to_string()),
            _ => Ok(()),
        }
    }

    /// Runs a command of the server's own, with every shard held.
    pub fn run(&mut self, words: &[impl AsRef<[u8]>]) -> Result<(), String> {
        let request = OwnedRequest::from_iter(words);
        let command = TABLE.resolve(request.as_request()).map_err(|_| "it is of a later version of Ebb")?;
        self.call(&Call { command, request: request.as_request(), hash: None })
    }

    /// Runs one of Ebb's own commands, if the message is one.
    pub fn run_extension(&mut self, message: &[u8]) -> Result<(), String> {
        let Some(words) = extension::decode(message) else { return Ok(()) };
        match &words.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
            // A rule belongs to a config file only on the server that has that file.
            [b"KEYRULE", b"DECLARE", rule @ ..] => {
                let is_declared = !self.engine.files.has_started.load(Relaxed);
                let rule = Rule { is_declared, ..Rule::parse(rule.iter().copied())? };
                self.db.change_rule(&rule.prefix.clone(), Some(rule));
                Ok(())
            }
            [b"KEYRULE" | b"BLESS", ..] => self.run(&words),
            _ => Err("it is of a later version of Ebb".into()),
        }
    }

    pub fn load_library(&mut self, code: &[u8]) -> Result<(), String> {
        self.run(&[&b"FUNCTION"[..], b"LOAD", code])
            .map_err(|error| format!("a function library does not load: {error}"))
    }
}
