//! From Redis commands to requests.
//!
//! MONITOR shows no replies and no sizes. So each write runs in an engine with no limit, and what it leaves of its keys
//! is the request. That covers every command and type, with nothing written here for any one of them.

use std::io;

use ebb_resp::{OwnedRequest, Reply};
use ebb_store::{DbId, Kind};

use super::{Action, Batch, Simulation, Value};
use crate::command::{Categories, Flags, KeyUse, TABLE};
use crate::host::{Nanos, Peer};
use crate::keyspace::Look;
use crate::stats::Stat;
use crate::worker::{Connection, Next, Readiness, Worker};

pub struct Recorder<'s> {
    simulation: &'s Simulation,
    worker: Worker<'s>,
    connection: Connection,
    /// What a key that no command has written is taken to hold.
    unseen: Value,
    start_micros: Option<i64>,
    db: DbId,
    /// Commands that Ebb does not have, or whose arguments do not add up.
    pub unknown: u64,
}

impl<'s> Recorder<'s> {
    /// The simulation should have no limit and no password.
    pub fn new(simulation: &'s Simulation, unseen: Value) -> Self {
        let mut worker = Worker::new(&simulation.engine, 0);
        let (address, local_address, has_hung_up) = ("trace:0".into(), "replay:0".into(), Box::new(|| false));
        let peer = Peer { address, local_address, fd: -1, is_local: true, is_unix: false, has_hung_up };
        let connection = worker.connect(peer, 0).expect("the first local client is let in");
        Self { simulation, worker, connection, unseen, start_micros: None, db: DbId(0), unknown: 0 }
    }

    /// Adds what a command does to `batch`. `db` must be one of the simulation's.
    pub fn record(&mut self, unix_micros: i64, db: DbId, words: &[Vec<u8>], batch: &mut Batch) {
        let Simulation { engine, host } = self.simulation;
        let start = *self.start_micros.get_or_insert(unix_micros);
        let time = Nanos::from_micros((unix_micros - start).max(0) as u64);
        host.set_origin(start);
        if host.advance_to(time) {
            self.worker.background();
        }
        let mut request = OwnedRequest::with_capacity(0, words.len());
        words.iter().for_each(|word| request.push(word));
        let Ok(command) = TABLE.resolve(request.as_request()) else { return self.unknown += 1 };
        // A script's own commands follow it in the trace.
        if !command.is(Flags::READONLY | Flags::WRITE) || command.categories.contains(Categories::SCRIPTING) {
            return;
        }
        let keys: Vec<_> = command.keys_in(request.as_request()).collect();
        let before: Vec<_> = keys.iter().map(|&(name, _)| self.value_of(db, name)).collect();
        let lookups = || engine.server.stats.total(Stat::Hits) + engine.server.stats.total(Stat::Misses);
        let (earlier_lookups, occupied) = (lookups(), self.occupied());
        if command.is(Flags::WRITE) {
            self.run(db, words);
        }
        let mut push = |db, name: &[u8], action| batch.push(time.millis(), db, name, action);
        for (&(name, usage), before) in keys.iter().zip(before) {
            if usage.contains(KeyUse::RO) {
                push(db, name, Action::Read(before.or(usage.contains(KeyUse::ACCESS).then_some(self.unseen))));
                continue;
            }
            let after = self.value_of(db, name);
            if keys.len() == 1 && lookups() > earlier_lookups {
                push(db, name, Action::Read(None));
            }
            match after {
                Some(value) => push(db, name, Action::Write(value)),
                None if before.is_some() || usage.contains(KeyUse::DELETE) => push(db, name, Action::Delete),
                None => {}
            }
        }
        if keys.is_empty() && command.is(Flags::WRITE) {
            let left = self.occupied();
            let flushed = occupied.into_iter().chain([db]).filter(|db| !left.contains(db));
            flushed.for_each(|db| push(db, b"", Action::Flush));
        }
    }

    fn run(&mut self, db: DbId, words: &[Vec<u8>]) {
        let mut requests = Reply::default();
        if std::mem::replace(&mut self.db, db) != db {
            requests.bulks(["SELECT", &db.0.to_string()]);
        }
        // Inside a transaction, a blocking command does not wait.
        requests.bulks(["MULTI"]);
        requests.bulks(words);
        requests.bulks(["EXEC"]);
        let (mut unread, worker, connection) = (requests.as_bytes(), &mut self.worker, &mut self.connection);
        loop {
            worker.receive(connection, Readiness::Readable, &mut Unread(&mut unread));
            worker.prepare(connection);
            worker.run(connection, &mut io::sink(), &mut || ());
            match worker.send(connection, &mut io::sink()) {
                Next::Close => return,
                Next::Wait if unread.is_empty() => return,
                _ => {}
            }
        }
    }

    fn occupied(&mut self) -> Vec<DbId> {
        let keyspace = self.worker.keyspace();
        keyspace.locks.acquire_all().expect("no script is run");
        keyspace.occupied()
    }

    /// A string that would take as much room as the key's value.
    fn value_of(&mut self, db: DbId, name: &[u8]) -> Option<Value> {
        let keyspace = self.worker.keyspace();
        keyspace.locks.acquire_all().expect("no script is run");
        let found = keyspace.find_in(db, keyspace.key(name), Look::Peek)?;
        let (store, place) = (&keyspace.locks.get(found.shard).store, &found.place);
        let (root, footprint) = (store.value(place).len(), store.footprint(place));
        // A packed collection is its root. A larger one has nodes, and is rounded so that its size seldom changes.
        let has_nodes = place.kind() != Kind::String && footprint > (name.len() + root + 32) * 9 / 8;
        let bytes = if has_nodes { footprint.next_multiple_of(1 << (footprint.ilog2() - 5)) } else { root };
        let ttl_millis = place.deadline().map(|deadline| (deadline.0 - keyspace.now().0) as u64);
        Some(Value { bytes: bytes.min(keyspace.config().proto_max_bulk_len) as u32, ttl_millis })
    }
}

/// Bytes that end as a quiet socket does, not as a closed one.
struct Unread<'a, 'b>(&'a mut &'b [u8]);

impl io::Read for Unread<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}
