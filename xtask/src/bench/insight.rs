//! How right MEMORY CURVE is, how fast `ebb replay` goes, and what measuring costs. Only Ebb has these.

use std::fmt::Write;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use ebb_resp::Frame;
use serde_json::Value;

use super::Group;
use super::data::{FOR_AN_HOUR, MB, VALUE_LEN, fill, key, lru_cache, seeded, set, value};
use super::lab::{Lab, greatest, quantile};
use super::load::{Length, Load, Tape};
use super::report::{Table, Unit};
use super::traces::{READ_THROUGH, Trace};
use crate::client::Client;
use crate::process::Process;

pub const GROUP: Group = Group {
    name: "insight",
    title: "Insight",
    benchmarks: &[("curve-error", curve_error), ("replay-rate", replay_rate), ("measuring-cost", measuring_cost)],
};

const POLICIES: [&str; 2] = ["allkeys-lru", "allkeys-lfu"];
/// The curve's target is for traces with this many keys.
const ENOUGH_KEYS: usize = 100_000;

fn zipf(keys: usize, requests: usize) -> Vec<usize> {
    let mut rng = seeded();
    (0..requests).map(|_| super::data::zipf(&mut rng, keys)).collect()
}

struct Workload {
    name: String,
    requests: Vec<usize>,
    /// A value has 64 bytes, doubled up to this many times according to its key.
    doublings: usize,
    limit: usize,
}

impl Workload {
    /// The miss ratio, and the curve's points.
    fn run(&self, lab: &Lab, policy: &str, limit: usize) -> Result<(f64, Frame)> {
        let server = lab.products[0].start(&format!("--maxmemory {limit} --maxmemory-policy {policy}"))?;
        let (mut client, bytes) = (server.connect()?, value(&mut seeded(), VALUE_LEN << self.doublings));
        let len = |index: usize| VALUE_LEN << (index.trailing_ones() as usize).min(self.doublings);
        client.load(&self.requests, |out, &index| set(out, &key(index), &bytes[..len(index)], READ_THROUGH))?;
        let misses = client.info("stats", "keyspace_misses")?;
        Ok((misses as f64 / self.requests.len() as f64, client.run("MEMORY CURVE")?))
    }

    /// The larger of the errors at half and at twice the memory.
    fn error(&self, lab: &Lab, policy: &str) -> Result<f64> {
        let (_, curve) = self.run(lab, policy, self.limit)?;
        let error = |limit: usize| {
            let point = curve.items().iter().find(|point| point.items()[0] == Frame::Int(limit as i64));
            let foretold: f64 = point.context("the curve lacks a size")?.items()[1].to_string().parse()?;
            let (actual, _) = self.run(lab, policy, limit)?;
            eprintln!("  {}, {policy}, {limit} bytes: foretold {foretold:.4}, actual {actual:.4}", self.name);
            anyhow::Ok((foretold - actual).abs())
        };
        Ok(error(self.limit / 2)?.max(error(self.limit * 2)?))
    }
}

fn curve_error(lab: &Lab, table: &mut Table) -> Result<()> {
    let made = |name: &str, keys, doublings, megabytes| Workload {
        name: name.into(),
        requests: zipf(keys, lab.scaled(2_000_000)),
        doublings,
        limit: megabytes * MB,
    };
    let mut workloads = vec![
        made("100k Zipf keys in 4 MB", ENOUGH_KEYS, 0, 4),
        made("100k Zipf keys of 64 B to 4 KB in 8 MB", ENOUGH_KEYS, 6, 8),
        made("1M Zipf keys in 16 MB", 1_000_000, 0, 16),
    ];
    let traces = lab.traces.as_ref().map(|folder| Trace::read_all(folder, lab)).transpose()?;
    for Trace { name, requests, .. } in traces.into_iter().flatten().filter(|trace| trace.distinct >= ENOUGH_KEYS) {
        workloads.push(Workload { name: format!("`{name}` in 2 MB"), requests, doublings: 0, limit: 2 * MB });
    }
    for workload in workloads {
        let errors = POLICIES.map(|policy| workload.error(lab, policy)).into_iter().collect::<Result<Vec<_>>>()?;
        table.add([
            lab.row(Unit::Ratio.of(format!("curve error, {}", workload.name)).at_most(0.02), [greatest(errors)])
        ]);
    }
    table.note("A curve's error is the worst against real runs at half and twice the memory, under LRU and LFU.");
    Ok(())
}

fn replay_rate(lab: &Lab, table: &mut Table) -> Result<()> {
    let (trace, requests) = (tempfile::NamedTempFile::new()?, zipf(1_000_000, lab.scaled(10_000_000)));
    let mut text = String::new();
    requests.iter().try_for_each(|index| writeln!(text, "key:{index:012},{VALUE_LEN}"))?;
    fs::write(&trace, text)?;
    let mut command = lab.products[0].command();
    command.arg("replay").arg(trace.path());
    command.args("--sizes 16mb,64mb --policies all --ttl 3600 --threads 1 --json".split(' '));
    let output = Process::spawn(&command, &lab.cores)?.finish(Duration::from_secs(600))?;
    let report: Value = serde_json::from_str(&output).with_context(|| output.clone())?;
    let results = report["results"].as_array().context("there are no results")?;
    for sizes in results.chunk_by(|a, b| a["policy"] == b["policy"]) {
        let seconds = greatest(sizes.iter().filter_map(|result| result["seconds"].as_f64()));
        let name = format!("replay, requests a second, {}", sizes[0]["policy"].as_str().unwrap_or_default());
        table.add([lab.row(Unit::Rate.of(name).at_least(5e6), [requests.len() as f64 / seconds])]);
    }
    table.note(
        "A replay rate is the lower of those at 16 MB and 64 MB, on one core, for 1M Zipf keys, without parsing.",
    );
    Ok(())
}

fn measuring_cost(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(1_000_000), seeded());
    let bytes = value(&mut rng, VALUE_LEN);
    let mixed = Tape::new(4 * keys, 64, |out, _| match (rng.usize(..10), key(rng.usize(..keys))) {
        (0, key) => set(out, &key, &bytes, FOR_AN_HOUR),
        (_, key) => out.push(&[b"GET", &key]),
    });
    let load = |client: &mut Client| fill(client, 0..keys, VALUE_LEN, FOR_AN_HOUR);
    cost(lab, table, "90% GET of 1M keys, pipeline 64", 256 * MB, &mixed, load)?;
    let requests = zipf(ENOUGH_KEYS, 2 * keys);
    for depth in [1, 16] {
        let tape = Tape::new(requests.len(), depth, |out, at| set(out, &key(requests[at]), &bytes, READ_THROUGH));
        cost(lab, table, &format!("100k Zipf keys through 4 MB, pipeline {depth}"), 4 * MB, &tape, |_| Ok(()))?;
    }
    table.note("Throughput lost is against `memory-insight no`: the median of 15 pairs of rounds.");
    Ok(())
}

fn cost(
    lab: &Lab,
    table: &mut Table,
    name: &str,
    limit: usize,
    tape: &Tape,
    prepare: impl Fn(&mut Client) -> Result<()>,
) -> Result<()> {
    let start = |setting| {
        let server = lab.products[0].start_pinned(&format!("{} --memory-insight {setting}", lru_cache(limit)))?;
        prepare(&mut server.connect()?)?;
        let mut load = Load::new(server, tape)?;
        load.run(Length::Time(lab.millis(3000)))?;
        anyhow::Ok(load)
    };
    let (mut on, mut off, mut losses, mut memory) = (start("yes")?, start("no")?, Vec::new(), 0);
    for _ in 0..lab.rounds(15) {
        let round = Length::Time(lab.millis(400));
        losses.push(1.0 - on.run(round)?.rate() / off.run(round)?.rate());
        memory = memory.max(on.server.connect()?.info("memory", "mem_insight")?);
    }
    table.add([
        lab.row(Unit::Share.of(format!("throughput lost, {name}")).at_most(0.03), [quantile(losses, 0.5)]),
        lab.row(Unit::Memory.of("↳ memory for measuring").at_most((limit / 100 + MB) as f64), [memory as f64]),
    ]);
    Ok(())
}
