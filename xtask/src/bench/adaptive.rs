//! The adaptive policy against LRU and LFU, and what it and key rules cost.

use std::fs;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::Group;
use super::data::{
    FOR_AN_HOUR, MB, VALUE_LEN, decimal, fill, key, limit_to_used, padded, seeded, set, set_limit, value,
};
use super::lab::{Lab, Product, greatest, quantile};
use super::load::{Length, Load, Tape};
use super::report::{Table, Unit};
use super::traces::{Trace, calibrate, mean, value_len};
use crate::client::Client;
use crate::wire::Requests;

pub const GROUP: Group = Group {
    name: "adaptive",
    title: "allkeys-adaptive and key rules",
    benchmarks: &[
        ("equal-keys", equal_keys),
        ("equal-rss", equal_rss),
        ("generated", generated),
        ("adaptive-rate", adaptive_rate),
        ("rules-cost", rules_cost),
    ],
};

const ADAPTIVE: &str = "--maxmemory-policy allkeys-adaptive";
const KEYS: usize = 1_000_000;

fn geometric_mean(values: &[f64]) -> f64 {
    mean(&values.iter().map(|value| value.ln()).collect::<Vec<_>>()).exp()
}

fn traces(lab: &Lab, table: &mut Table, name: &str) -> Result<Vec<Trace>> {
    lab.traces.is_none().then(|| table.note(format!("`{name}` was left out: it needs `--traces DIR`.")));
    lab.traces.as_ref().map_or(Ok(Vec::new()), |folder| Trace::read_all(folder, lab))
}

/// Against `reference-misses.tsv`, whose columns are the trace, the capacity, two others, and Redis's LRU and LFU misses.
fn equal_keys(lab: &Lab, table: &mut Table) -> Result<()> {
    let traces = traces(lab, table, "equal-keys")?;
    let Some(folder) = &lab.traces else { return Ok(()) };
    let reference = fs::read_to_string(folder.join("reference-misses.tsv")).context("reference-misses.tsv")?;
    for workers in [1, 4] {
        let (mut ratios, mut fullness) = (Vec::new(), Vec::new());
        for fields in reference.lines().map(|line| line.split('\t').collect::<Vec<_>>()) {
            let Some(trace) = traces.iter().find(|trace| trace.name == fields[0]) else { continue };
            let (capacity, start) =
                (fields[1].parse()?, || lab.products[0].start(&format!("{ADAPTIVE} --io-threads {workers}")));
            let play = |limit: usize| {
                // A server of its own, which has learnt nothing from an earlier run.
                let server = start()?;
                set_limit(&mut server.connect()?, limit)?;
                trace.play(&mut server.connect()?, capacity)
            };
            let limit = calibrate(&mut start()?.connect()?, capacity, value_len(capacity))?;
            let (mut misses, mut held) = play(limit)?;
            if held.abs_diff(capacity) * 100 > capacity {
                (misses, held) =
                    play(limit + capacity * (value_len(capacity) + 32) - held * (value_len(capacity) + 32))?;
            }
            ratios.push(misses / fields[4].parse::<f64>()?.min(fields[5].parse()?));
            fullness.push(held as f64 / capacity as f64);
            eprintln!("  {} {capacity}: {held} keys, {:.3}", trace.name, ratios[ratios.len() - 1]);
        }
        let name = format!("misses over the better of Redis's LRU and LFU at equal keys, --io-threads {workers}");
        table.add([
            lab.row(Unit::Ratio.of(name).at_most(0.90), [geometric_mean(&ratios)]),
            lab.row(Unit::Ratio.of("↳ worst case").at_most(1.02), [greatest(ratios)]),
            lab.row(Unit::Ratio.of("↳ keys held, over the reference's"), [geometric_mean(&fullness)]),
        ]);
    }
    Ok(())
}

fn read_through(out: &mut Requests, index: usize, bytes: &[u8], seconds: usize) {
    out.push(&[b"SET", &padded("key:", index, 20), bytes, b"NX", b"GET", b"EX", &decimal(seconds)]);
}

/// The limit at which a full cache has this RSS, or with none, the RSS of one that has just taken `keys`.
fn size_for(product: &Product, settings: &str, keys: usize, rss: Option<f64>) -> Result<f64> {
    let (mut limit, bytes) = (rss.map_or(0.0, |rss| rss * 0.85), value(&mut seeded(), VALUE_LEN));
    for _ in 0..2 {
        let server = product.start(&format!("{settings} --maxmemory {}", limit as usize))?;
        server
            .connect()?
            .load(0..keys * if rss.is_some() { 3 } else { 1 }, |out, index| read_through(out, index, &bytes, 3600))?;
        let Some(rss) = rss else { return server.process.rss_bytes() };
        limit *= rss / server.process.rss_bytes()?;
    }
    Ok(limit)
}

/// Each trace is interleaved with copies of itself, until a quarter of its keys is what the first peer holds.
fn equal_rss(lab: &Lab, table: &mut Table) -> Result<()> {
    let (traces, keys, bytes) =
        (traces(lab, table, "equal-rss")?, lab.scaled(KEYS / 2), value(&mut seeded(), VALUE_LEN));
    let Some(peer) = lab.products.get(1).filter(|_| !traces.is_empty()) else { return Ok(()) };
    let rss = size_for(peer, "", keys, None)?;
    let mut entrants = vec![(&lab.products[0], ADAPTIVE.to_owned())];
    for peer in &lab.products[1..] {
        entrants.extend(["lru", "lfu"].map(|order| (peer, format!("--maxmemory-policy allkeys-{order}"))));
    }
    for (product, settings) in &mut entrants {
        *settings += &format!(" --maxmemory {}", size_for(product, settings, keys, Some(rss))? as usize);
    }
    let (mut ratios, mut sizes) = (Vec::new(), Vec::new());
    for trace in &traces {
        let copies = keys.div_ceil(trace.distinct / 4);
        let play = |(product, settings): &(&Product, String)| -> Result<[f64; 2]> {
            let server = product.start(settings)?;
            let requests = trace.requests.iter().flat_map(|&index| (0..copies).map(move |copy| index * copies + copy));
            server.connect()?.load(requests, |out, index| read_through(out, index, &bytes, 3600))?;
            Ok([server.connect()?.info("stats", "keyspace_misses")? as f64, server.process.rss_bytes()?])
        };
        let outcomes = entrants.iter().map(play).collect::<Result<Vec<_>>>()?;
        let best = outcomes[1..].iter().min_by(|a, b| a[0].total_cmp(&b[0])).expect("there is a peer");
        ratios.push(outcomes[0][0] / best[0]);
        sizes.push(outcomes[0][1] / best[1]);
        table.add([lab.row(Unit::Ratio.of(format!("↳ {}", trace.name)), ratios.last().copied())]);
    }
    let name = format!("misses over the best of the peers' LRU and LFU, at an RSS of {}", Unit::Memory.show(rss));
    table.add([
        lab.row(Unit::Ratio.of(name).at_most(0.78), [geometric_mean(&ratios)]),
        lab.row(Unit::Ratio.of("↳ RSS over that peer's"), [geometric_mean(&sizes)]),
    ]);
    Ok(())
}

/// 10M keys of skewed popularity, with values of 16 B to 2 KB, times to live of 2 s to an hour, and 3% deletes.
fn generated(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, bytes) = (lab.scaled(10 * KEYS), value(&mut seeded(), 2048));
    let misses = |order: &str| {
        let server = lab.products[0]
            .start(&format!("--maxmemory {} --maxmemory-policy allkeys-{order}", lab.scaled(128 * MB)))?;
        let (mut client, mut rng) = (server.connect()?, seeded());
        client.load(0..keys, |out, _| {
            let index = (rng.f64().powi(7) * keys as f64) as usize;
            let mut traits = Rng::with_seed(index as u64);
            match rng.u8(..100) {
                0..3 => out.push(&[b"DEL", &padded("key:", index, 20)]),
                _ => read_through(out, index, &bytes[..16 << traits.usize(..8)], [2, 10, 3600][traits.usize(..3)]),
            }
        })?;
        client.info("stats", "keyspace_misses").map(|misses| misses as f64)
    };
    let ratio = misses("adaptive")? / misses("lru")?.min(misses("lfu")?);
    table.add([lab.row(Unit::Ratio.of("misses over the better of Ebb's LRU and LFU, on 10M generated keys"), [ratio])]);
    Ok(())
}

/// Ebb's rate with the second settings, over that with the first.
fn relative_rate(
    lab: &Lab,
    tape: &Tape,
    settings: [&str; 2],
    prepare: impl Fn(&mut Client) -> Result<()>,
) -> Result<f64> {
    let start = |settings| {
        let server = lab.products[0].start_pinned(settings)?;
        prepare(&mut server.connect()?)?;
        let mut load = Load::new(server, tape)?;
        load.run(Length::Time(lab.millis(1000))).map(|_| load)
    };
    let mut loads = [start(settings[0])?, start(settings[1])?];
    let mut rate = |index: usize| loads[index].run(Length::Time(lab.millis(300))).map(|sample| sample.rate());
    Ok(quantile((0..lab.rounds(15)).map(|_| Ok(rate(1)? / rate(0)?)).collect::<Result<Vec<_>>>()?, 0.5))
}

fn adaptive_rate(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(KEYS), seeded());
    let tape =
        Tape::new(8 * keys, 16, |out, index| set(out, &key(keys + index), &value(&mut rng, VALUE_LEN), FOR_AN_HOUR));
    let prepare = |client: &mut Client| {
        fill(client, 0..keys, VALUE_LEN, FOR_AN_HOUR).and_then(|()| limit_to_used(client)).map(drop)
    };
    let ratio = relative_rate(lab, &tape, ["--maxmemory-policy allkeys-lru", ADAPTIVE], prepare)?;
    table
        .add([lab.row(Unit::Share.of("SET into a full cache, of the rate under allkeys-lru").at_least(0.85), [ratio])]);
    Ok(())
}

/// Every key is under one of the rules, which are of each kind but SLIDING in turn.
fn rules_cost(lab: &Lab, table: &mut Table) -> Result<()> {
    let (keys, mut rng) = (lab.scaled(KEYS), seeded());
    let name = |index: usize| padded(&format!("app{}:", index % 100), index, 16);
    let tape = Tape::new(4 * keys, 16, |out, _| match (name(rng.usize(..keys)), rng.usize(..10)) {
        (key, 0) => set(out, &key, &value(&mut rng, VALUE_LEN), FOR_AN_HOUR),
        (key, _) => out.push(&[b"GET", &key]),
    });
    let kinds = ["PROTECT", "QUOTA 1gb", "DEFAULT-TTL 3600", "FEED gone 1000"];
    let rules: String =
        (0..100).map(|index| format!(" --key-rule app{index}: {}", kinds[index % kinds.len()])).collect();
    let prepare = |client: &mut Client| {
        client.load(0..keys, |out, index| set(out, &name(index), &[b'x'; VALUE_LEN], FOR_AN_HOUR)).map(drop)
    };
    let ratio = relative_rate(lab, &tape, ["", &rules], prepare)?;
    table
        .add([lab
            .row(Unit::Share.of("throughput lost to 100 rules, 90% GET at pipeline 16").at_most(0.05), [1.0 - ratio])]);
    Ok(())
}
