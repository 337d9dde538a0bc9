//! What commands, expiry and eviction did, written as commands that do the same anywhere at any time.
//!
//! A command that changed something is logged as it was sent, unless it has said more exactly what it did. All that
//! one command, EXEC or script did goes to the [`Log`]s in one piece **before its shards are unlocked**, so each log is
//! a valid order of all changes. With no AOF and no replica, nothing is logged.

pub mod extension;
mod log;
mod state;

use ebb_resp::{OwnedRequest, Reply};
use ebb_store::DbId;

pub use log::{Log, Logs, Position};

use crate::gate::{Gate, SharedGate};

/// Commands that go to one log together.
#[derive(Default)]
struct Batch {
    commands: Reply,
    count: usize,
    /// The databases of the first and last commands.
    databases: (DbId, DbId),
}

impl Batch {
    #[inline(never)]
    fn push<'a>(&mut self, db: DbId, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]>) {
        if self.count == 0 {
            self.databases.0 = db;
        } else if self.databases.1 != db {
            log::select(&mut self.commands, db);
        }
        self.commands.array(head.len() + rest.len());
        head.iter().for_each(|word| self.commands.bulk(word));
        rest.for_each(|word| self.commands.bulk(word));
        (self.count, self.databases.1) = (self.count + 1, db);
    }
}

/// One worker's effects that are not in the logs yet.
pub struct Effects<'e> {
    logs: &'e Logs,
    gate: &'e SharedGate,
    aof: Batch,
    stream: Batch,
    /// Whether a command is running, so that effects wait for its end.
    is_gathering: bool,
    /// Whether the running command has changed anything, and whether it has logged that itself.
    pub has_changed: bool,
    is_told: bool,
    /// What must be logged after the running command.
    afterwards: Vec<(DbId, OwnedRequest)>,
    /// Whether any of them is the client's own doing.
    is_clients: bool,
    /// The logs that the running script keeps its effects from.
    pub withheld: Gate,
    /// Where the present client's last effects end.
    pub position: Position,
    /// Whether replicas have yet to be given what this worker has logged.
    pub has_streamed: bool,
}

/// A number as an argument.
pub fn digits(number: impl itoa::Integer) -> smallvec::SmallVec<u8, 24> {
    itoa::Buffer::new().format(number).as_bytes().into()
}

impl<'e> Effects<'e> {
    pub fn new(logs: &'e Logs, gate: &'e SharedGate) -> Self {
        Self {
            logs,
            gate,
            aof: Batch::default(),
            stream: Batch::default(),
            is_gathering: false,
            has_changed: false,
            is_told: false,
            afterwards: Vec::new(),
            is_clients: false,
            withheld: Gate::empty(),
            position: Position::default(),
            has_streamed: false,
        }
    }

    /// The logs are turned on with every shard held, so this is exact for whoever holds one.
    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.gate.get().intersects(Gate::LOGGING)
    }

    /// Says what the running command did, in place of the command itself. It may be called any number of times.
    #[inline]
    pub fn log<'a>(&mut self, db: DbId, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        (self.is_told, self.is_clients) = (true, true);
        self.log_to(Gate::LOGGING - self.withheld, db, head, rest);
    }

    /// Logs a change that the server makes to what the running command has done.
    pub fn log_afterwards(&mut self, db: DbId, words: [&[u8]; 3]) {
        if self.is_gathering {
            self.afterwards.push((db, words.into_iter().collect()));
        } else {
            self.log_own(db, &words, std::iter::empty());
        }
    }

    /// Keeps the running command itself out of the logs.
    #[inline]
    pub fn log_nothing(&mut self) {
        self.is_told = true;
    }

    /// Logs a change that the server made, whatever command is running.
    #[inline]
    pub fn log_own<'a>(&mut self, db: DbId, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        self.log_to(Gate::LOGGING, db, head, rest);
    }

    /// Logs a message, which is for replicas alone.
    pub fn log_message<'a>(&mut self, db: DbId, name: &[u8], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        self.is_clients = true;
        self.log_to(Gate::STREAMING - self.withheld, db, &[name], rest);
    }

    #[inline]
    fn log_to<'a>(
        &mut self,
        logs: Gate,
        db: DbId,
        head: &[&[u8]],
        rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) {
        let logs = logs & self.gate.get();
        if logs.contains(Gate::APPENDING) {
            self.logs.aof.prefetch();
            self.aof.push(db, head, rest.clone());
        }
        if logs.contains(Gate::STREAMING) {
            self.logs.stream.prefetch();
            self.stream.push(db, head, rest);
        }
        if !logs.is_empty() && !self.is_gathering {
            self.commit();
        }
    }

    /// Comes before a command's handler. Returns what to give [`Effects::end`].
    pub fn start_call(&mut self) -> bool {
        (self.has_changed, self.is_told) = (false, false);
        self.gather()
    }

    /// Whether the running command has said what it did.
    pub fn is_told(&self) -> bool {
        self.is_told
    }

    /// Makes effects wait, to be logged as one transaction. Returns what to give [`Effects::end`].
    #[inline]
    pub fn gather(&mut self) -> bool {
        std::mem::replace(&mut self.is_gathering, true)
    }

    #[inline]
    pub fn end(&mut self, was_gathering: bool) {
        if !self.afterwards.is_empty() {
            for (db, words) in std::mem::take(&mut self.afterwards) {
                self.log_own(db, &[], words.as_request().iter());
            }
        }
        self.is_gathering = was_gathering;
        if !was_gathering {
            self.commit();
        }
    }

    #[inline(never)]
    pub fn commit(&mut self) {
        let mut end = self.position;
        if self.aof.count > 0 {
            end.aof = self.logs.aof.append(&mut self.aof);
        }
        if self.stream.count > 0 {
            (end.stream, self.has_streamed) = (self.logs.stream.append(&mut self.stream), true);
        }
        if std::mem::take(&mut self.is_clients) {
            self.position = end;
        }
    }
}
