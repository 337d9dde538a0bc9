//! Point-in-time snapshots, without a fork.
//!
//! A snapshot starts with every shard held, by making each key *unsaved*. Each shard's keeper then walks its table, and
//! writes out and marks the unsaved keys. A key that is about to change or go is written out first, and a new key starts
//! marked. So the snapshot has each key exactly once, as it was at the start, and the log from that moment follows it.
//!
//! One runs at a time, for all who want one. One that is abandoned still finishes marking.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ebb_rdb::file::{Checksum, Traits};
use ebb_rdb::{Value, Version, Writer};
use ebb_store::{DbId, Place, Store, UnixMillis};

use super::scribe::Job;
use crate::client::Block;
use crate::effects::extension;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::keyspace::{Env, Keyspace};
use crate::rules::RuleSet;
use crate::shard::{Busy, Shard, ShardId};
use crate::stats::Stat;
use crate::sync::Mutex;

/// A shard hands on its bytes when it has this many. Twice as many would be mapped afresh each time.
const CHUNK: usize = 56 * 1024;
/// The walk rests while a reader is this far behind.
const MOST_UNREAD: usize = 2 << 20;
/// A flush of up to this many bytes first saves them. A larger one starts the snapshot again.
const MOST_SAVED_AT_ONCE: usize = 16 << 20;

/// One shard's part.
pub struct Walk {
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
    pub fn swap(&mut self, a: DbId, b: DbId) {
        self.databases.iter_mut().for_each(|(db, _)| *db = db.swapped(a, b));
    }

    #[inline]
    fn save(&mut self, env: &Env, store: &mut Store, place: &mut Place) {
        store.mark_saved(place);
        if !env.engine.snapshots.has_readers.load(Relaxed) {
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
            env.emit(&mut env.engine.snapshots.running.lock(), std::mem::take(&mut self.chunk));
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

#[derive(Default)]
pub struct Snapshots {
    running: Mutex<Running>,
    has_readers: AtomicBool,
}

impl Engine {
    fn is_snapshot_ahead(&self) -> bool {
        self.files.scribe.queued() > MOST_UNREAD || self.replication.unread_snapshot() > MOST_UNREAD
    }
}

impl Env<'_> {
    /// Comes before any change to a key.
    #[inline(always)]
    pub fn save_if_unsaved(&mut self, shard: &mut Shard, place: Place) -> Place {
        if shard.store.is_unsaved(&place) { self.save_early(shard, place) } else { place }
    }

    #[cold]
    fn save_early(&mut self, shard: &mut Shard, mut place: Place) -> Place {
        let walk = shard.walk.as_mut().expect("keys are unsaved only during a walk");
        walk.save(self, &mut shard.store, &mut place);
        walk.hand_on(self, CHUNK);
        place
    }

    fn emit(&mut self, running: &mut Running, bytes: Vec<u8>) {
        running.checksum.add(&bytes);
        let block = Block::new(bytes);
        running.has_replicas = running.has_replicas && self.send_snapshot(&block);
        if running.has_files {
            self.engine.files.scribe.push(self.engine, Job::Write(Arc::clone(&block)));
        }
        self.engine.snapshots.has_readers.store(running.has_files || running.has_replicas, Relaxed);
    }

    fn finish_walk(&mut self) {
        let engine = self.engine;
        let running = &mut *engine.snapshots.running.lock();
        running.shards_left -= 1;
        if running.shards_left > 0 {
            return;
        }
        let end = std::mem::take(&mut running.checksum).seal();
        self.emit(running, end);
        if std::mem::take(&mut running.has_files) {
            engine.files.scribe.push(engine, Job::End);
        }
        if std::mem::take(&mut running.has_replicas) {
            self.end_snapshot();
        }
        engine.set_gate(Gate::SNAPSHOTTING, false);
        engine.call_steward();
    }

    /// Gives up the snapshot in progress, if there is one. Files get another, and replicas ask again.
    pub fn abandon_snapshot(&mut self) {
        let engine = self.engine;
        let running = &mut *engine.snapshots.running.lock();
        if std::mem::take(&mut running.has_files) {
            engine.files.scribe.push(engine, Job::Abandon);
        }
        if std::mem::take(&mut running.has_replicas) {
            self.drop_syncing_replicas();
        }
        engine.snapshots.has_readers.store(false, Relaxed);
    }
}

impl Keyspace<'_> {
    /// Starts a snapshot if any is wanted and none is running. Every shard is held.
    pub fn start_snapshot(&mut self) {
        let (engine, now) = (self.env.engine, self.env.time.uptime);
        if engine.gate().intersects(Gate::SNAPSHOTTING | Gate::PARTIAL) {
            return;
        }
        let base = engine.files.tasks.lock().rewrite.started;
        let base = base.and_then(|_| engine.cut_aof(self.config().appendonly));
        let save = engine.files.tasks.lock().save.start(now).then(|| engine.stats.total(Stat::Changes));
        let (databases, has_files) = (self.occupied(), save.is_some() || base.is_some());
        let version = match databases.iter().any(|&db| self.tally(db).with_member_deadline > 0) {
            false => Version::COMMON,
            true if !has_files && engine.replication.is_valkey_next() => Version::VALKEY,
            true => Version::FIELD_DEADLINES,
        };
        let has_replicas = self.env.start_full_syncs(version);
        if !has_files && !has_replicas {
            return;
        } else if has_files {
            engine.files.scribe.push(engine, Job::Begin { save, base });
        }
        let rules = self.rule_set();
        for shard in self.locks.iter_mut() {
            shard.store.start_snapshot();
            let databases = shard.store.occupied().iter().map(|&db| (db, db)).collect();
            shard.walk = Some(Walk {
                databases,
                position: 0,
                version,
                rules: rules.clone(),
                chunk: Vec::new(),
                selected: None,
                found: Vec::new(),
            });
        }
        let (header, running) =
            (self.header(version, base.is_some(), &databases), &mut *engine.snapshots.running.lock());
        *running = Running { checksum: Checksum::default(), shards_left: engine.shards.len(), has_files, has_replicas };
        self.env.emit(running, header);
        engine.set_gate(Gate::SNAPSHOTTING, true);
        (0..engine.inboxes.len()).for_each(|worker| engine.host.wake(worker));
    }

    fn header(&self, version: Version, is_base: bool, databases: &[DbId]) -> Vec<u8> {
        let (engine, mut header) = (self.env.engine, Vec::new());
        let mut out = Writer::new(&mut header);
        out.header(version);
        out.aux("redis-ver", crate::REDIS_VERSION);
        out.aux("ebb-ver", crate::VERSION);
        out.aux("redis-bits", "64");
        out.aux("ctime", (self.clock().0 / 1000).to_string());
        out.aux("used-mem", engine.memory.used().to_string());
        out.aux("aof-base", if is_base { "1" } else { "0" });
        if let Some(bookmark) = engine.replication.bookmark() {
            out.aux("repl-stream-db", bookmark.db.0.to_string());
            out.aux("repl-id", bookmark.id);
            out.aux("repl-offset", bookmark.offset.to_string());
        }
        self.rules().iter().for_each(|rule| out.aux(extension::FIELD, extension::encode(&rule.command())));
        engine.scripts.libraries(|code| out.library(code));
        for &db in databases {
            out.select(db.0);
            out.sizes(self.tally(db).keys, self.tally(db).volatile);
        }
        header
    }

    /// Does a step of a shard's walk, unless that is done or must rest. Returns whether it did.
    pub fn step_snapshot(&mut self, shard: ShardId) -> Result<bool, Busy> {
        let engine = self.env.engine;
        if !engine.gate().contains(Gate::SNAPSHOTTING) || engine.is_snapshot_ahead() {
            return Ok(false);
        }
        let (shard, env) = (self.locks.only(shard)?, &mut self.env);
        let Some(walk) = &mut shard.walk else { return Ok(false) };
        for _ in 0..64 {
            let Some(&(db, _)) = walk.databases.last() else {
                walk.hand_on(env, 1);
                shard.walk = None;
                env.finish_walk();
                break;
            };
            let next = walk.save_from(env, &mut shard.store, db, walk.position);
            walk.position = next.unwrap_or(0);
            walk.databases.pop_if(|_| next.is_none());
            if walk.chunk.len() >= CHUNK {
                walk.hand_on(env, CHUNK);
                break;
            }
        }
        Ok(true)
    }

    /// Gets the snapshot in progress what it needs of databases that are about to be flushed.
    pub fn save_before_flush(&mut self, flushed: &[DbId]) {
        let doomed = |walk: &Walk| -> Vec<DbId> {
            walk.databases.iter().map(|&(db, _)| db).filter(|db| flushed.contains(db)).collect()
        };
        let bytes =
            |shard: &Shard| shard.walk.iter().flat_map(doomed).map(|db| shard.store.tally(db).bytes).sum::<usize>();
        let is_affordable = self.locks.iter().map(bytes).sum::<usize>() <= MOST_SAVED_AT_ONCE;
        if !is_affordable {
            self.env.abandon_snapshot();
        }
        for Shard { store, walk, .. } in self.locks.iter_mut() {
            let Some(walk) = walk else { continue };
            for db in doomed(walk).into_iter().filter(|_| is_affordable) {
                let mut position = Some(0);
                while let Some(from) = position {
                    position = walk.save_from(&self.env, store, db, from);
                    walk.hand_on(&mut self.env, CHUNK);
                }
            }
            if walk.databases.last().is_some_and(|(db, _)| flushed.contains(db)) {
                walk.position = 0;
            }
            walk.databases.retain(|(db, _)| !flushed.contains(db));
        }
    }
}
