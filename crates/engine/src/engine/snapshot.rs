//! Starting a snapshot for all who want one, and seeing it through.

use ebb_rdb::{Version, Writer};
use ebb_store::DbId;

use super::Engine;
use crate::beacon::ShardId;
use crate::effects::extension;
use crate::gate::Gate;
use crate::keyspace::Keyspace;
use crate::persistence::Job;
use crate::shard::{Busy, Shard};
use crate::snapshot::Walk;
use crate::stats::Stat;

/// A flush of up to this many bytes first saves them. A larger one starts the snapshot again.
const MOST_SAVED_AT_ONCE: usize = 16 << 20;

impl Engine {
    /// Starts a snapshot if any is wanted and none is running. Every shard is held.
    pub(super) fn start_snapshot(&self, keys: &mut Keyspace) {
        let (files, now) = (&self.files, keys.env.time.uptime);
        if self.server.gate().intersects(Gate::SNAPSHOTTING | Gate::PARTIAL) {
            return;
        }
        let base = files.tasks.lock().rewrite.started;
        let base = base.and_then(|_| files.cut_aof(keys.config().appendonly));
        let save = files.tasks.lock().save.start(now).then(|| self.server.stats.total(Stat::Changes));
        let (databases, has_files) = (keys.occupied(), save.is_some() || base.is_some());
        let version = match databases.iter().any(|&db| keys.tally(db).with_member_deadline > 0) {
            false => Version::COMMON,
            true if !has_files && self.replication.is_valkey_next() => Version::VALKEY,
            true => Version::FIELD_DEADLINES,
        };
        let has_replicas = self.replication.start_full_syncs(&mut keys.env, version);
        if !has_files && !has_replicas {
            return;
        } else if has_files {
            files.push(Job::Begin { save, base });
        }
        let rules = keys.rule_set();
        for shard in keys.locks.iter_mut() {
            shard.walk = Some(Walk::new(self.snapshots.clone(), &mut shard.store, version, rules.clone()));
        }
        let header = self.header(keys, version, base.is_some(), &databases);
        self.snapshots.start(&mut keys.env, header, has_files, has_replicas);
    }

    fn header(&self, keys: &Keyspace, version: Version, is_base: bool, databases: &[DbId]) -> Vec<u8> {
        let mut header = Vec::new();
        let mut out = Writer::new(&mut header);
        out.header(version);
        out.aux("redis-ver", crate::REDIS_VERSION);
        out.aux("ebb-ver", crate::VERSION);
        out.aux("redis-bits", "64");
        out.aux("ctime", (keys.clock().0 / 1000).to_string());
        out.aux("used-mem", self.server.memory.used().to_string());
        out.aux("aof-base", if is_base { "1" } else { "0" });
        if let Some(bookmark) = self.replication.bookmark() {
            out.aux("repl-stream-db", bookmark.db.0.to_string());
            out.aux("repl-id", bookmark.id);
            out.aux("repl-offset", bookmark.offset.to_string());
        }
        keys.rules().iter().for_each(|rule| out.aux(extension::FIELD, extension::encode(&rule.command())));
        self.scripts.libraries(|code| out.library(code));
        for &db in databases {
            out.select(db.0);
            out.sizes(keys.tally(db).keys, keys.tally(db).volatile);
        }
        header
    }

    /// Does a step of a shard's walk, unless that is done or must rest. Returns whether it did.
    pub(crate) fn step_snapshot(&self, keys: &mut Keyspace, shard: ShardId) -> Result<bool, Busy> {
        if !self.server.gate().contains(Gate::SNAPSHOTTING) || self.snapshots.is_ahead() {
            return Ok(false);
        }
        let Shard { store, walk, .. } = keys.locks.only(shard)?;
        let is_walking = walk.is_some();
        walk.take_if(|walk| walk.step(&mut keys.env, store));
        Ok(is_walking)
    }

    /// Gets the snapshot in progress what it needs of databases that are about to be flushed.
    pub(super) fn save_before_flush(&self, keys: &mut Keyspace, flushed: &[DbId]) {
        let bytes = |shard: &Shard| {
            shard
                .walk
                .iter()
                .flat_map(|walk| walk.unfinished(flushed))
                .map(|db| shard.store.tally(db).bytes)
                .sum::<usize>()
        };
        let is_affordable = keys.locks.iter().map(bytes).sum::<usize>() <= MOST_SAVED_AT_ONCE;
        if !is_affordable {
            self.snapshots.abandon(&mut keys.env);
        }
        for Shard { store, walk, .. } in keys.locks.iter_mut() {
            walk.iter_mut().for_each(|walk| walk.skip(&mut keys.env, store, flushed, is_affordable));
        }
    }
}
