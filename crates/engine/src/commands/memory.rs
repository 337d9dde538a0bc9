//! MEMORY.

use std::sync::atomic::Ordering::Relaxed;

use ebb_store::{DbId, TABLE_BYTES_PER_KEY};

use super::explain::advise;
use super::keyspace::describe;
use super::prelude::*;

/// The figures that INFO and MEMORY share.
pub struct Usage {
    pub used: usize,
    pub peak: usize,
    pub startup: usize,
    /// Keys and values, without their tables.
    pub dataset: usize,
    pub buffers: usize,
    pub lua: usize,
    /// What is allocated, with the heap's holes, and with its free pages too.
    pub active: usize,
    pub resident: usize,
    pub rss: usize,
    pub keys: usize,
}

pub fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Usage {
    /// It needs every shard.
    pub fn of(cx: &mut Context) -> Self {
        cx.db.env.settle_data();
        let memory = &cx.server().memory;
        let tally: ebb_store::Tally = cx.db.occupied().into_iter().map(|db| cx.db.tally(db)).sum();
        let resident = memory.used() - memory.data.get() + memory.pool.resident();
        Self {
            used: memory.used(),
            peak: memory.peak(),
            startup: memory.startup.load(Relaxed),
            dataset: tally.bytes,
            buffers: memory.held_buffers(),
            lua: memory.lua.get(),
            active: resident.saturating_sub(memory.pool.dirty()),
            resident,
            rss: cx.server().host.resident_bytes(),
            keys: tally.keys,
        }
    }

    pub fn overhead(&self) -> usize {
        self.used.saturating_sub(self.dataset)
    }

    pub fn dataset_percentage(&self) -> f64 {
        100.0 * ratio(self.dataset, self.used.saturating_sub(self.startup).max(self.dataset))
    }

    /// Each step from what is used to what is resident, as a ratio and in bytes: holes, free pages, the rest, and all.
    pub fn steps(&self) -> [(f64, i64); 4] {
        [(self.active, self.used), (self.resident, self.active), (self.rss, self.resident), (self.rss, self.used)]
            .map(|(more, less)| (ratio(more, less), more as i64 - less as i64))
    }
}

fn usage(cx: &mut Context, args: &mut Args) -> Result {
    let key = args.key()?;
    // Sizes are known exactly, so there is nothing to sample.
    while !args.is_empty() {
        if !args.flag("samples") || args.int()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    describe(cx, key, |cx, found| {
        cx.reply.count(cx.db.locks.get(found.shard).store.footprint(&found.place) + TABLE_BYTES_PER_KEY);
        Ok(())
    })
}

fn stats(cx: &mut Context, _: &mut Args) -> Result {
    let usage = Usage::of(cx);
    let [holes, free, rest, all] = usage.steps();
    let counts = [
        ("peak.allocated", usage.peak),
        ("total.allocated", usage.used),
        ("startup.allocated", usage.startup),
        ("replication.backlog", 0),
        ("clients.slaves", 0),
        ("clients.normal", usage.buffers),
        ("aof.buffer", 0),
        ("script.VMs", usage.lua),
        ("overhead.total", usage.overhead()),
        ("keys.count", usage.keys),
        ("keys.bytes-per-key", usage.used.saturating_sub(usage.startup).checked_div(usage.keys).unwrap_or(0)),
        ("dataset.bytes", usage.dataset),
        ("allocator.allocated", usage.used),
        ("allocator.active", usage.active),
        ("allocator.resident", usage.resident),
    ];
    let percentages = [
        ("dataset.percentage", usage.dataset_percentage()),
        ("peak.percentage", 100.0 * ratio(usage.used, usage.peak)),
    ];
    let steps = [
        ("allocator-fragmentation.ratio", "allocator-fragmentation.bytes", holes),
        ("allocator-rss.ratio", "allocator-rss.bytes", free),
        ("rss-overhead.ratio", "rss-overhead.bytes", rest),
        ("fragmentation", "fragmentation.bytes", all),
    ];
    let databases = cx.db.occupied();
    cx.reply.map(counts.len() + databases.len() + percentages.len() + 2 * steps.len());
    for (name, count) in counts {
        cx.reply.bulk(name);
        cx.reply.count(count);
    }
    databases.into_iter().for_each(|db| write_tables(cx, db));
    for (name, percentage) in percentages {
        cx.reply.bulk(name);
        cx.reply.double(percentage);
    }
    for (ratio_name, bytes_name, (ratio, bytes)) in steps {
        cx.reply.bulk(ratio_name);
        cx.reply.double(ratio);
        cx.reply.bulk(bytes_name);
        cx.reply.int(bytes);
    }
    Ok(())
}

fn write_tables(cx: &mut Context, db: DbId) {
    cx.reply.bulk(format!("db.{}", db.0));
    cx.reply.map(2);
    cx.reply.bulk("overhead.hashtable.main");
    cx.reply.count(cx.db.locks.iter().map(|shard| shard.store.table_bytes(db)).sum());
    // Deadlines have no table of their own.
    cx.reply.bulk("overhead.hashtable.expires");
    cx.reply.int(0);
}

fn report(cx: &mut Context, _: &mut Args) -> Result {
    let usage = Usage::of(cx);
    let [(_, holes), (_, free), ..] = usage.steps();
    let Usage { keys, dataset, buffers, lua, rss, .. } = usage;
    let text = format!(
        "{keys} keys take {dataset} bytes, client buffers {buffers} and Lua {lua}.\n\
         The heap has {holes} bytes of holes and {free} of free pages, which it gives back by itself.\n\
         The process has {rss} bytes resident.\n"
    );
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn purge(cx: &mut Context, _: &mut Args) -> Result {
    while cx.server().memory.pool.release(usize::MAX) > 0 {}
    ebb_store::trim_malloc();
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    let commands = vec![
        Command::sub("MEMORY USAGE key [SAMPLES count]", -3, Flags::READONLY, usage)
            .keys(KeySpec::at(2, KeyUse::RO))
            .doc("Returns the bytes that a key takes."),
        Command::sub("MEMORY STATS", 2, Flags::ALL_SHARDS, stats).doc("Returns the memory accounts."),
        Command::sub("MEMORY DOCTOR", 2, Flags::ALL_SHARDS, advise).doc("The same as MEMORY ADVISE."),
        Command::sub("MEMORY MALLOC-STATS", 2, Flags::ALL_SHARDS, report).doc("Sums up the memory accounts in words."),
        Command::sub("MEMORY PURGE", 2, Flags::empty(), purge).doc("Gives free pages back to the system now."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
