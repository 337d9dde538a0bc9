//! Point-in-time snapshots, without a fork.
//!
//! A snapshot starts with every shard held, by making each key *unsaved*. Each shard's keeper then walks its table, and
//! writes out and marks the unsaved keys. A key that is about to change or go is written out first, and a new key starts
//! marked. So the snapshot has each key exactly once, as it was at the start, and the log from that moment follows it.
//!
//! One runs at a time, for all who want one. One that is abandoned still finishes marking. The steward starts it in
//! `engine/snapshot.rs`, `worker/background.rs` steps the walks, and `persistence/scribe.rs` writes the files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebb_rdb::file::{Checksum, Traits};
use ebb_rdb::{Value, Version, Writer};
use ebb_store::{DbId, Place, Store, UnixMillis};

use crate::client::Block;
use crate::effects::extension;
use crate::env::Env;
use crate::gate::Gate;
use crate::persistence::{Files, Job};
use crate::replication::Replication;
use crate::rules::RuleSet;
use crate::sync::Mutex;

/// A shard hands on its bytes when it has this many. Twice as many would be mapped afresh each time.
const CHUNK: usize = 56 * 1024;
/// The walk rests while a reader is this far behind.
const MOST_UNREAD: usize = 2 << 20;

/// One shard's part.
pub struct Walk {
    owner: Arc<Snapshots>,
    /// Those that may have unsaved keys, each with the number that it had at the start. The last is being walked.
    databases: Vec<(DbId, DbId)>,
    position: u32,
    version: Version,
    rules: Option<Arc<RuleSet>>,
    chunk: Vec<u8>,
    /// The database that the chunk has selected.
    selected: Option<DbId>,
    found: Vec<Place>,
}

impl Walk {
    /// Makes every key of a store unsaved.
    pub fn new(owner: Arc<Snapshots>, store: &mut Store, version: Version, rules: Option<Arc<RuleSet>>) -> Self {
        store.start_snapshot();
        let databases = store.occupied().iter().map(|&db| (db, db)).collect();
        Self { owner, databases, position: 0, version, rules, chunk: Vec::new(), selected: None, found: Vec::new() }
    }

    /// Goes on for a few buckets. Returns whether it has ended.
    pub fn step(&mut self, env: &mut Env, store: &mut Store) -> bool {
        for _ in 0..64 {
            let Some(&(db, _)) = self.databases.last() else {
                self.hand_on(env, 1);
                self.owner.finish_walk(env);
                return true;
            };
            let next = self.save_from(env, store, db, self.position);
            self.position = next.unwrap_or(0);
            self.databases.pop_if(|_| next.is_none());
            if self.chunk.len() >= CHUNK {
                self.hand_on(env, CHUNK);
                break;
            }
        }
        false
    }

    /// Saves a key that is about to change or go.
    #[cold]
    pub fn save_early(&mut self, env: &mut Env, store: &mut Store, mut place: Place) -> Place {
        self.save(env, store, &mut place);
        self.hand_on(env, CHUNK);
        place
    }

    /// Those of some databases that it has not finished.
    pub fn unfinished(&self, among: &[DbId]) -> Vec<DbId> {
        self.databases.iter().map(|&(db, _)| db).filter(|db| among.contains(db)).collect()
    }

    /// Is done with databases that are about to be flushed, and with `saves` first saves what is left of them.
    pub fn skip(&mut self, env: &mut Env, store: &mut Store, flushed: &[DbId], saves: bool) {
        for db in self.unfinished(flushed).into_iter().filter(|_| saves) {
            let mut position = Some(0);
            while let Some(from) = position {
                position = self.save_from(env, store, db, from);
                self.hand_on(env, CHUNK);
            }
        }
        if self.databases.last().is_some_and(|(db, _)| flushed.contains(db)) {
            self.position = 0;
        }
        self.databases.retain(|(db, _)| !flushed.contains(db));
    }

    pub fn swap(&mut self, a: DbId, b: DbId) {
        self.databases.iter_mut().for_each(|(db, _)| *db = db.swapped(a, b));
    }

    #[inline]
    fn save(&mut self, env: &Env, store: &mut Store, place: &mut Place) {
        store.mark_saved(place);
        if !self.owner.has_readers.load(Relaxed) {
            return;
        }
        let db = self.databases.iter().rfind(|(db, _)| *db == place.db).expect("an unsaved key is yet to be walked").1;
        if self.chunk.is_empty() {
            self.chunk.reserve(CHUNK + CHUNK / 8);
        }
        let mut out = Writer::new(&mut self.chunk);
        if self.selected.replace(db) != Some(db) {
            out.select(db.0);
        }
        // What is dead is kept too, since its removal comes in the log.
        let value = Value::new(place.kind(), store.body(place), UnixMillis(0)).expect("no stored value is empty");
        let name = store.key(place);
        let deadline =
            place.deadline().map(|time| self.rules.as_ref().map_or(time, |rules| rules.saved_deadline(name, time)));
        out.key(name, Traits { deadline, usage: env.stamper.usage(place.stamp()) }, value.for_version(self.version));
        if place.is_blessed() {
            out.aux(extension::FIELD, extension::encode(&extension::bless(name, true)));
        }
    }

    /// Saves the unsaved keys of a few buckets, and returns the position to go on from.
    fn save_from(&mut self, env: &Env, store: &mut Store, db: DbId, position: u32) -> Option<u32> {
        let mut found = std::mem::take(&mut self.found);
        let next = store.scan(db, position, |place| found.extend(store.is_unsaved(&place).then_some(place)));
        found.iter().for_each(|place| store.prefetch_value(place));
        found.drain(..).for_each(|mut place| self.save(env, store, &mut place));
        self.found = found;
        next
    }

    fn hand_on(&mut self, env: &mut Env, least: usize) {
        if self.chunk.len() >= least {
            self.selected = None;
            self.owner.emit(env, &mut self.owner.running.lock(), std::mem::take(&mut self.chunk));
        }
    }
}

#[derive(Default)]
struct Running {
    checksum: Checksum,
    shards_left: usize,
    has_files: bool,
    has_replicas: bool,
}

pub struct Snapshots {
    files: Arc<Files>,
    replication: Arc<Replication>,
    running: Mutex<Running>,
    has_readers: AtomicBool,
}

impl Snapshots {
    pub fn new(files: Arc<Files>, replication: Arc<Replication>) -> Self {
        Self { files, replication, running: Mutex::default(), has_readers: false.into() }
    }

    /// Whether the walks must rest for a reader.
    pub fn is_ahead(&self) -> bool {
        self.files.queued() > MOST_UNREAD || self.replication.unread_snapshot() > MOST_UNREAD
    }

    /// Starts one, for which every shard has been given a [`Walk`].
    pub fn start(&self, env: &mut Env, header: Vec<u8>, has_files: bool, has_replicas: bool) {
        let running = &mut *self.running.lock();
        *running = Running { checksum: Checksum::default(), shards_left: env.server.shards(), has_files, has_replicas };
        self.emit(env, running, header);
        env.server.set_gate(Gate::SNAPSHOTTING, true);
        env.server.wake_all();
    }

    fn emit(&self, env: &mut Env, running: &mut Running, bytes: Vec<u8>) {
        running.checksum.add(&bytes);
        let block = Block::new(bytes);
        running.has_replicas = running.has_replicas && self.replication.send_snapshot(env, &block);
        if running.has_files {
            self.files.push(Job::Write(Arc::clone(&block)));
        }
        self.has_readers.store(running.has_files || running.has_replicas, Relaxed);
    }

    fn finish_walk(&self, env: &mut Env) {
        let running = &mut *self.running.lock();
        running.shards_left -= 1;
        if running.shards_left > 0 {
            return;
        }
        let end = std::mem::take(&mut running.checksum).seal();
        self.emit(env, running, end);
        if std::mem::take(&mut running.has_files) {
            self.files.push(Job::End);
        }
        if std::mem::take(&mut running.has_replicas) {
            self.replication.end_snapshot(env);
        }
        env.server.set_gate(Gate::SNAPSHOTTING, false);
        env.server.call_steward();
    }

    /// Gives up the snapshot in progress, if there is one. Files get another, and replicas ask again.
    pub fn abandon(&self, env: &mut Env) {
        let running = &mut *self.running.lock();
        if std::mem::take(&mut running.has_files) {
            self.files.push(Job::Abandon);
        }
        if std::mem::take(&mut running.has_replicas) {
            self.replication.drop_syncing(env);
        }
        self.has_readers.store(false, Relaxed);
    }
}
