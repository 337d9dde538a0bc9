//! Real request traces, replayed as fast as the server goes, against the misses of an exact LRU.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ebb_resp::Token;
use lzma_rust2::XzReader;

use super::Group;
use super::data::{FOR_EVER, LRU, VALUE_LEN, fill, key, limit_to_used, seeded, set, set_limit, value};
use super::lab::{Lab, Product, greatest};
use super::report::{Table, Unit};
use crate::client::Client;
use crate::wire::refuse_errors;

pub const GROUP: Group =
    Group { name: "eviction", title: "allkeys-lru misses over exact LRU's", benchmarks: &[("lru-traces", lru_traces)] };

/// Cache sizes, in percent of a trace's distinct keys.
const SIZES: [usize; 4] = [1, 5, 10, 25];

/// Reads a key, and stores it if it was missing, with no round trip in between.
pub const READ_THROUGH: &[&[u8]] = &[b"NX", b"GET"];

pub struct Trace {
    pub name: String,
    /// Keys, numbered from 0 in order of first appearance.
    pub requests: Vec<usize>,
    pub distinct: usize,
}

impl Trace {
    fn read(path: &Path, name: &str, lab: &Lab) -> Result<Self> {
        let text = BufReader::new(XzReader::new(BufReader::new(File::open(path)?), true));
        let mut requests = Vec::new();
        for line in text.lines().take(if lab.quick { 25_000 } else { usize::MAX }) {
            requests.push(line?.split(',').next().unwrap_or_default().parse()?);
        }
        let distinct = requests.iter().max().context("it is empty")? + 1;
        Ok(Self { name: name.into(), requests, distinct })
    }

    pub fn read_all(folder: &Path, lab: &Lab) -> Result<Vec<Self>> {
        let mut traces = Vec::new();
        for entry in fs::read_dir(folder).with_context(|| folder.display().to_string())? {
            let entry = entry?;
            if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".txt.xz") {
                let trace = Self::read(&entry.path(), name, lab);
                traces.push(trace.with_context(|| format!("cannot read the trace {name}"))?);
            }
        }
        ensure!(!traces.is_empty(), "{} holds no .txt.xz file", folder.display());
        traces.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(traces)
    }

    fn exact_lru_misses(&self, capacity: usize) -> usize {
        // Every request is queued; one that is not its key's latest is passed over when it is oldest.
        let mut latest = vec![None; self.distinct];
        let mut queue = VecDeque::new();
        let mut misses = 0;
        for (time, &key) in self.requests.iter().enumerate() {
            queue.push_back((key, time));
            if latest[key].replace(time).is_some() {
                continue;
            }
            misses += 1;
            while misses > capacity
                && let Some((oldest, time)) = queue.pop_front()
            {
                if latest[oldest].take_if(|latest| *latest == time).is_some() {
                    break;
                }
            }
        }
        misses
    }

    /// The server's misses over those of an exact LRU that holds as many keys as it did on average.
    fn replay(&self, product: &Product, percent: usize) -> Result<f64> {
        let capacity = (self.distinct * percent / 100).max(10);
        let server = product.start_pinned(LRU)?;
        let mut client = server.connect()?;
        calibrate(&mut client, capacity, value_len(capacity))?;
        let (misses, held) = self.play(&mut client, capacity)?;
        let ratio = misses / self.exact_lru_misses(held) as f64;
        eprintln!("  {} {percent}%, {}: {held} keys, {ratio:.3}", self.name, product.name);
        Ok(ratio)
    }

    /// The misses of a server that is sized for `capacity` keys, and how many it held on average once it was full.
    pub fn play(&self, client: &mut Client, capacity: usize) -> Result<(f64, usize)> {
        client.window_bytes = 8 * 1024;
        let value = value(&mut seeded(), value_len(capacity));
        let (mut misses, mut sizes_when_full) = (0, Vec::new());
        client.stream(
            self.requests.iter().enumerate(),
            |out, (time, &index)| {
                set(out, &key(index), &value, READ_THROUGH);
                if time.is_multiple_of(101) {
                    out.push(&[b"DBSIZE"]);
                }
            },
            |token| {
                match token {
                    Token::NullBulk => misses += 1,
                    Token::Int(held) if held < misses => sizes_when_full.push(held as f64),
                    _ => {}
                }
                refuse_errors(token)
            },
        )?;
        ensure!(!sizes_when_full.is_empty(), "{} evicted nothing", self.name);
        let held = mean(&sizes_when_full).round() as usize;
        ensure!(
            (capacity / 2..capacity * 2).contains(&held),
            "{}: the cache held {held} keys, after being sized for {capacity}",
            self.name
        );
        Ok((misses as f64, held))
    }
}

/// Small caches get large values, so that the keys held do not swing with the buffers.
pub fn value_len(capacity: usize) -> usize {
    (256 * 1024 / capacity).clamp(VALUE_LEN, 4096)
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Leaves the server empty, with a limit under which it holds about `capacity` keys, and returns that.
pub fn calibrate(client: &mut Client, capacity: usize, value_len: usize) -> Result<usize> {
    fill(client, 0..capacity, value_len, FOR_EVER)?;
    let mut limit = limit_to_used(client)?;
    for round in 1..=3 {
        fill(client, round * capacity..(round + 1) * capacity, value_len, FOR_EVER)?;
        let too_few = capacity as isize - client.int("DBSIZE")? as isize;
        limit = limit.saturating_add_signed(too_few * value_len as isize);
        set_limit(client, limit)?;
    }
    client.run("FLUSHALL SYNC").map(|_| limit)
}

fn check_that_a_hit_is_an_access(lab: &Lab) -> Result<()> {
    let mut servers = lab
        .each(|product| {
            let server = product.start(LRU)?;
            server.connect()?.run("SET key value")?;
            Ok(server)
        })?
        .into_iter();
    sleep(Duration::from_millis(2200));
    lab.each(|_| {
        let server = servers.next().expect("each was started");
        let mut client = server.connect()?;
        let before = client.int("OBJECT IDLETIME key")?;
        client.run("SET key value NX GET")?;
        ensure!(client.int("OBJECT IDLETIME key")? < before, "SET NX GET is not an access");
        Ok(())
    })
    .map(drop)
}

fn lru_traces(lab: &Lab, table: &mut Table) -> Result<()> {
    let Some(folder) = &lab.traces else {
        table.note("`lru-traces` was left out: it needs `--traces DIR`.");
        return Ok(());
    };
    let traces = Trace::read_all(folder, lab)?;
    check_that_a_hit_is_an_access(lab)?;
    let mut all = vec![Vec::new(); lab.products.len()];
    for trace in &traces {
        let ratios: Vec<Vec<f64>> =
            lab.each(|product| SIZES.iter().map(|&size| trace.replay(product, size)).collect())?;
        table.add([lab.row(Unit::Ratio.of(&trace.name), ratios.iter().map(|sizes| mean(sizes)))]);
        all.iter_mut().zip(ratios).for_each(|(all, ratios)| all.extend(ratios));
    }
    table.add([
        lab.row(Unit::Ratio.of("mean of all").at_most(1.02), all.iter().map(|all| mean(all))),
        lab.row(Unit::Ratio.of("worst trace and size"), all.into_iter().map(greatest)),
    ]);
    table.note("Each trace's row is the mean over caches of 1, 5, 10 and 25% of its keys.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_lru_evicts_the_key_unused_for_longest() {
        let trace = Trace { name: String::new(), requests: vec![0, 1, 0, 2, 0, 1, 2], distinct: 3 };
        assert_eq!([1, 2, 3].map(|capacity| trace.exact_lru_misses(capacity)), [7, 5, 3]);
    }
}
