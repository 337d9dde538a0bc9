//! What commands, expiry and eviction did, written as commands that do the same anywhere at any time.
//!
//! A command that changed something is logged as it was sent, unless it has said more exactly what it did. All that
//! one command, EXEC or script did goes to the [`Log`]s in one piece **before its shards are unlocked**, so each log is
//! a valid order of all changes. With no AOF and no replica, nothing is logged.

pub mod extension;
mod log;
mod state;

use ebb_resp::{OwnedRequest, Reply, Request};
use ebb_store::DbId;

pub use log::{Log, Position};

use crate::command::{Call, Flags};
use crate::gate::Gate;
use crate::keyspace::{Env, Keyspace};
use crate::stats::Stat;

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
#[derive(Default)]
pub struct Effects {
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
pub fn digits(number: impl itoa::Integer) -> smallvec::SmallVec<[u8; 24]> {
    itoa::Buffer::new().format(number).as_bytes().into()
}

impl Env<'_> {
    /// The logs are turned on with every shard held, so this is exact for whoever holds one.
    #[inline(always)]
    pub fn is_logging(&self) -> bool {
        self.engine.gate().intersects(Gate::LOGGING)
    }

    /// Says what the running command did, in place of the command itself. It may be called any number of times.
    #[inline]
    pub fn log<'a>(&mut self, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        self.log_in(self.db, head, rest);
    }

    #[inline]
    fn log_in<'a>(&mut self, db: DbId, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        (self.effects.is_told, self.effects.is_clients) = (true, true);
        self.log_to(Gate::LOGGING - self.effects.withheld, db, head, rest);
    }

    /// Logs a change that the server makes to what the running command has done.
    pub fn log_afterwards(&mut self, db: DbId, words: [&[u8]; 3]) {
        if self.effects.is_gathering {
            self.effects.afterwards.push((db, words.into_iter().collect()));
        } else {
            self.log_own(db, &words, std::iter::empty());
        }
    }

    /// Logs a pop that may wait, or has a choice of keys, as the plain `command`. A move is left to log itself.
    pub fn log_pop(&mut self, command: &str, name: &[u8], count: usize) {
        if self.is_logging()
            && self.command.is(Flags::BLOCKING | Flags::MOVABLEKEYS)
            && !self.command.is(Flags::DENYOOM)
        {
            self.log(&[command.as_bytes(), name], (count > 1).then_some(&digits(count)[..]).into_iter());
        }
    }

    /// Counts a change that is to no key.
    pub fn note_change(&mut self) {
        self.effects.has_changed = true;
        self.stats.add(Stat::Changes, 1);
    }

    /// Keeps the running command itself out of the logs.
    #[inline]
    pub fn log_nothing(&mut self) {
        self.effects.is_told = true;
    }

    /// Logs a change that the server made, whatever command is running.
    #[inline]
    pub fn log_own<'a>(&mut self, db: DbId, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        self.log_to(Gate::LOGGING, db, head, rest);
    }

    /// Logs a message, which is for replicas alone.
    pub fn log_message(&mut self, request: Request) {
        self.effects.is_clients = true;
        let name = self.command.name_to_log(request);
        self.log_to(Gate::STREAMING - self.effects.withheld, self.db, &[name], request.skip(1).iter());
    }

    #[inline]
    fn log_to<'a>(
        &mut self,
        logs: Gate,
        db: DbId,
        head: &[&[u8]],
        rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) {
        let logs = logs & self.engine.gate();
        if logs.contains(Gate::APPENDING) {
            self.engine.files.aof.log.prefetch();
            self.effects.aof.push(db, head, rest.clone());
        }
        if logs.contains(Gate::STREAMING) {
            self.engine.replication.log.prefetch();
            self.effects.stream.push(db, head, rest);
        }
        if !logs.is_empty() && !self.effects.is_gathering {
            self.commit_effects();
        }
    }

    /// Makes effects wait, to be logged as one transaction. Returns what to give [`Env::end_effects`].
    #[inline]
    pub fn gather_effects(&mut self) -> bool {
        std::mem::replace(&mut self.effects.is_gathering, true)
    }

    #[inline]
    pub fn end_effects(&mut self, was_gathering: bool) {
        self.log_sequels();
        self.effects.is_gathering = was_gathering;
        if !was_gathering {
            self.commit_effects();
        }
    }

    #[inline]
    fn log_sequels(&mut self) {
        if !self.effects.afterwards.is_empty() {
            for (db, words) in std::mem::take(&mut self.effects.afterwards) {
                self.log_own(db, &[], words.as_request().iter());
            }
        }
    }

    #[inline(never)]
    pub fn commit_effects(&mut self) {
        let (mut end, effects) = (self.effects.position, &mut self.effects);
        if effects.aof.count > 0 {
            end.aof = self.engine.files.aof.log.append(&mut effects.aof);
        }
        if effects.stream.count > 0 {
            (end.stream, effects.has_streamed) = (self.engine.replication.log.append(&mut effects.stream), true);
        }
        if std::mem::take(&mut effects.is_clients) {
            effects.position = end;
        }
    }
}

impl Keyspace<'_> {
    /// Comes before a command's handler. Returns what to give [`Env::end_effects`].
    pub fn start_call(&mut self) -> bool {
        (self.env.effects.has_changed, self.env.effects.is_told) = (false, false);
        self.env.gather_effects()
    }

    /// Logs the command that has just run, unless it changed nothing or has logged itself.
    pub fn log_call(&mut self, &Call { command, request, .. }: &Call, has_failed: bool) {
        let (has_changed, is_told) = (std::mem::take(&mut self.env.effects.has_changed), self.env.effects.is_told);
        if has_changed && has_failed {
            // The system ran out of memory part of the way through, which a replica would not.
            command.keys_in(request).for_each(|(name, _)| self.log_whole_key(name));
        } else if has_changed && !is_told {
            self.env.log(&[command.name_to_log(request)], request.skip(1).iter());
        }
    }
}
