//! Operations per server CPU-second.

use std::collections::HashMap;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use sha1::{Digest, Sha1};

use super::Group;
use super::data::{
    Collection, FOR_AN_HOUR, LRU, VALUE_LEN, decimal, fill, key, limit_to_used, padded, seeded, set, value,
};
use super::lab::{Lab, quantile};
use super::load::{Length, Load, Sample, Tape};
use super::report::{Table, Unit};
use crate::client::Client;
use crate::install;
use crate::process::Process;
use crate::server::Server;
use crate::wire::Requests;

pub const GROUP: Group = Group {
    name: "throughput",
    title: "Operations per server CPU-second",
    benchmarks: &[
        ("get-set-1", |lab, table| get_set(lab, table, 1, 1.4)),
        ("get-set-16", |lab, table| get_set(lab, table, 16, 2.3)),
        ("get-set-64", |lab, table| get_set(lab, table, 64, 4.0)),
        ("set-evicting", set_evicting),
        ("set-aof", |lab, table| {
            set_logged(lab, table, "with the AOF", "--appendonly yes --auto-aof-rewrite-percentage 0")
        }),
        ("set-replica", |lab, table| set_logged(lab, table, "with one replica", "")),
        ("hset", hset),
        ("sadd", sadd),
        ("zadd", zadd),
        ("push-pop", push_pop),
        ("script", script),
        ("transaction", transaction),
        ("latency", latency),
        ("stock-tool", stock_tool),
    ],
};

const KEYS: usize = 1_000_000;
const COLLECTIONS: usize = 100_000;
const DEPTH: usize = 16;
const ROUNDS: usize = 5;
const ROUND_MILLIS: usize = 600;

struct Workload<'a> {
    name: &'a str,
    times_better_peer: f64,
    settings: &'a str,
    tape: Tape,
    prepare: &'a dyn Fn(&Server, &mut Client) -> Result<()>,
    round: &'a dyn Fn(&mut Load) -> Result<Sample>,
}

impl Workload<'_> {
    fn compare(self, lab: &Lab, table: &mut Table) -> Result<()> {
        let loads = lab.each(|product| {
            let server = product.start_pinned(self.settings)?;
            (self.prepare)(&server, &mut server.connect()?)?;
            let mut load = Load::new(server, &self.tape)?;
            load.run(Length::Time(lab.millis(300)))?;
            Ok((product.name, load))
        })?;
        let mut loads: HashMap<_, _> = loads.into_iter().collect();
        let measures = [
            Unit::Rate.of(self.name).times_better_peer(self.times_better_peer),
            Unit::Share.of("↳ load generator's CPU time over the server's"),
        ];
        table.add(lab.compare_medians(ROUNDS, measures, |product| {
            let sample = (self.round)(loads.get_mut(product.name).expect("each was started"))?;
            Ok([sample.rate(), sample.generator_share()])
        })?);
        Ok(())
    }
}

fn timed_round(lab: &Lab, load: &mut Load) -> Result<Sample> {
    load.run(Length::Time(lab.millis(ROUND_MILLIS)))
}

fn get_set_tape(keys: usize, depth: usize) -> Tape {
    let mut rng = seeded();
    Tape::new(4 * keys, depth, |out, _| {
        let key = key(rng.usize(..keys));
        match rng.usize(..10) {
            0 => set(out, &key, &value(&mut rng, VALUE_LEN), FOR_AN_HOUR),
            _ => out.push(&[b"GET", &key]),
        }
    })
}

fn get_set(lab: &Lab, table: &mut Table, depth: usize, times_better_peer: f64) -> Result<()> {
    let keys = lab.scaled(KEYS);
    Workload {
        name: &format!("90% GET, 10% SET EX, pipeline {depth}"),
        times_better_peer,
        settings: "",
        tape: get_set_tape(keys, depth),
        prepare: &|_, client| fill(client, 0..keys, VALUE_LEN, FOR_AN_HOUR),
        round: &|load| timed_round(lab, load),
    }
    .compare(lab, table)
}

/// Every server gets the same rate, which is about half of what the peers can take.
fn latency(lab: &Lab, table: &mut Table) -> Result<()> {
    let keys = lab.scaled(KEYS);
    for (depth, rate) in [(1, 40_000), (DEPTH, 350_000)] {
        let tape = get_set_tape(keys, depth);
        let loads = lab.each(|product| {
            let server = product.start_pinned("")?;
            fill(&mut server.connect()?, 0..keys, VALUE_LEN, FOR_AN_HOUR)?;
            Ok((product.name, Load::new(server, &tape)?))
        })?;
        let mut loads: HashMap<_, _> = loads.into_iter().collect();
        let name = format!("p99.9 delay at {}k operations a second, pipeline {depth}", rate / 1000);
        let measures = [Unit::Time.of(name).times_better_peer(1.0), Unit::Time.of("↳ median")];
        table.add(lab.compare_medians(ROUNDS, measures, |product| {
            let delays = loads.get_mut(product.name).expect("each was started").delays(rate.into(), lab.millis(800))?;
            Ok([0.999, 0.5].map(|share| quantile(delays.iter().copied(), share)))
        })?);
    }
    Ok(())
}

/// The headline rows again, with a load generator that is not ours.
fn stock_tool(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, tool) = (lab.scaled(KEYS), install::redis("redis-benchmark")?);
    let servers = lab.each(|product| {
        let server = product.start_pinned("")?;
        fill(&mut server.connect()?, 0..keys, VALUE_LEN, &[])?;
        Ok((product.name, server))
    })?;
    let servers: HashMap<_, _> = servers.into_iter().collect();
    for (depth, requests) in [(1, 40_000), (DEPTH, 400_000), (64, 800_000)] {
        let measure = Unit::Rate.of(format!("`redis-benchmark -t set,get`, pipeline {depth}"));
        table.add(lab.compare_medians(3, [measure], |product| {
            let (server, requests, mut command) = (&servers[product.name], lab.scaled(requests), Command::new(&tool));
            let options = format!(
                "-h 127.0.0.1 -p {} -t set,get -q -r {keys} -d {VALUE_LEN} -P {depth} -n {requests}",
                server.port
            );
            let before = server.process.cpu_time()?;
            Process::spawn(command.args(options.split(' ')), &[])?.finish(Duration::from_secs(60))?;
            Ok([2.0 * requests as f64 / (server.process.cpu_time()? - before).as_secs_f64()])
        })?);
    }
    Ok(())
}

/// The tape has four times the keys that the cache holds, so each is long gone when it comes again.
fn set_evicting(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(KEYS), seeded());
    Workload {
        name: "SET EX into a full allkeys-lru cache, pipeline 16",
        times_better_peer: 3.0,
        settings: LRU,
        tape: Tape::new(4 * keys, DEPTH, |out, index| {
            set(out, &key(keys + index), &value(&mut rng, VALUE_LEN), FOR_AN_HOUR);
        }),
        prepare: &|_, client| {
            fill(client, 0..keys, VALUE_LEN, FOR_AN_HOUR)?;
            limit_to_used(client).map(drop)
        },
        round: &|load| {
            let mut client = load.server.connect()?;
            let before = client.info("stats", "evicted_keys")?;
            let sample = timed_round(lab, load)?;
            let evicted = client.info("stats", "evicted_keys")? - before;
            let writes = sample.operations;
            ensure!(evicted as f64 > writes / 2.0, "{writes} writes evicted only {evicted} keys");
            Ok(sample)
        },
    }
    .compare(lab, table)
}

/// With no `settings`, the log goes to a replica.
fn set_logged(lab: &Lab, table: &mut Table, name: &str, settings: &str) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(KEYS), seeded());
    Workload {
        name: &format!("SET {name}, pipeline 16"),
        times_better_peer: 2.0,
        settings,
        tape: Tape::new(2 * keys, DEPTH, |out, _| set(out, &key(rng.usize(..keys)), &value(&mut rng, VALUE_LEN), &[])),
        prepare: &|server, client| {
            if settings.is_empty() {
                super::durability::attach_sink(server)?;
            }
            fill(client, 0..keys, VALUE_LEN, &[])
        },
        round: &|load| timed_round(lab, load),
    }
    .compare(lab, table)
}

/// Ten writes to each collection on average, of one of 20 elements. A round starts with no keys,
/// since a second pass would add nothing.
fn growing(
    lab: &Lab,
    table: &mut Table,
    command: &str,
    write: fn(&mut Requests, &mut Rng, &[u8], &[u8]),
) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(COLLECTIONS), seeded());
    Workload {
        name: &format!("{command}, pipeline 16"),
        times_better_peer: 2.0,
        settings: "",
        tape: Tape::new(10 * keys, DEPTH, |out, _| {
            let key = key(rng.usize(..keys));
            let element = padded("member:", rng.usize(..20), Collection::MEMBER_LEN);
            write(out, &mut rng, &key, &element);
        }),
        prepare: &|_, _| Ok(()),
        round: &|load| {
            load.server.connect()?.run("FLUSHALL SYNC")?;
            sleep(lab.millis(50));
            load.run(Length::WholeTape)
        },
    }
    .compare(lab, table)
}

fn hset(lab: &Lab, table: &mut Table) -> Result<()> {
    growing(lab, table, "HSET", |out, rng, key, field| {
        out.push(&[b"HSET", key, field, &value(rng, VALUE_LEN)]);
    })
}

fn sadd(lab: &Lab, table: &mut Table) -> Result<()> {
    growing(lab, table, "SADD", |out, _, key, member| out.push(&[b"SADD", key, member]))
}

fn zadd(lab: &Lab, table: &mut Table) -> Result<()> {
    growing(lab, table, "ZADD", |out, rng, key, member| {
        out.push(&[b"ZADD", key, &decimal(rng.u32(..)), member]);
    })
}

/// Queues of about ten elements. Every push has its pop half a tape later, so they stay that long.
fn push_pop(lab: &Lab, table: &mut Table) -> Result<()> {
    let (lists, mut rng) = (lab.scaled(COLLECTIONS), seeded());
    let order: Vec<usize> = (0..8 * lists).map(|_| rng.usize(..lists)).collect();
    let push = |out: &mut Requests, rng: &mut Rng, list| {
        out.push(&[b"RPUSH", &key(list), &value(rng, VALUE_LEN)]);
    };
    Workload {
        name: "RPUSH and LPOP, pipeline 16",
        times_better_peer: 2.0,
        settings: "",
        tape: Tape::new(2 * order.len(), DEPTH, |out, index| match index % 2 {
            0 => push(out, &mut rng, order[index / 2]),
            _ => out.push(&[b"LPOP", &key(order[(index + order.len()) / 2 % order.len()])]),
        }),
        prepare: &|_, client| {
            let mut rng = seeded();
            client.load(0..10 * lists, |out, index| push(out, &mut rng, index / 10)).map(drop)
        },
        round: &|load| timed_round(lab, load),
    }
    .compare(lab, table)
}

const RATE_LIMITER: &str = "\
local used = redis.call('INCR', KEYS[1])
if used == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
return {used <= tonumber(ARGV[1]) and 1 or 0, redis.call('PTTL', KEYS[1])}";

/// Makes the counters beforehand, so that a faster server is not given an easier mix of new and old.
fn fill_counters(client: &mut Client, keys: usize) -> Result<()> {
    client.load(0..keys, |out, index| set(out, &key(index), b"0", FOR_AN_HOUR)).map(drop)
}

fn script(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(KEYS), seeded());
    let sha: String = Sha1::digest(RATE_LIMITER).iter().map(|byte| format!("{byte:02x}")).collect();
    Workload {
        name: "a rate-limiter script by EVALSHA, pipeline 16",
        times_better_peer: 1.5,
        settings: "",
        tape: Tape::new(2 * keys, DEPTH, |out, _| {
            let key = key(rng.usize(..keys));
            out.push(&[b"EVALSHA", sha.as_bytes(), b"1", &key, b"100", b"3600000"]);
        }),
        prepare: &|_, client| {
            client.load([RATE_LIMITER], |out, body| {
                out.push(&[b"SCRIPT", b"LOAD", body.as_bytes()]);
            })?;
            fill_counters(client, keys)
        },
        round: &|load| timed_round(lab, load),
    }
    .compare(lab, table)
}

fn transaction(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(KEYS), seeded());
    Workload {
        name: "MULTI, INCR, EXPIRE, EXEC as one operation, pipeline 16 commands",
        times_better_peer: 2.0,
        settings: "",
        tape: Tape::new(2 * keys, DEPTH / 4, |out, _| {
            let key = key(rng.usize(..keys));
            out.push(&[b"MULTI"]);
            out.push(&[b"INCR", &key]);
            out.push(&[b"EXPIRE", &key, b"3600"]);
            out.push(&[b"EXEC"]);
        }),
        prepare: &|_, client| fill_counters(client, keys),
        round: &|load| timed_round(lab, load),
    }
    .compare(lab, table)
}
