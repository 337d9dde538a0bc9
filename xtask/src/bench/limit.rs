//! Whether `maxmemory` bounds the process, under the workloads that fragment a heap.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ebb_resp::{Frame, Token};
use fastrand::Rng;

use super::Group;
use super::data::{
    FOR_EVER, KEY_LEN, MB, count_held, decimal, fill, key, lru_cache, promised_rss, seeded, set, shuffled, value,
};
use super::lab::{Lab, greatest};
use super::probe::Probe;
use super::report::{Table, Unit};
use crate::client::Client;
use crate::wire::refuse_errors;

pub const GROUP: Group = Group {
    name: "limit",
    title: "Staying inside maxmemory",
    benchmarks: &[
        ("size-shift", |lab, table| GROWING.compare(lab, table)),
        ("size-shift-reverse", |lab, table| SHRINKING.compare(lab, table)),
        ("size-mix", |lab, table| MIXED.compare(lab, table)),
        ("lower-limit", lower_limit),
        ("churn", churn),
    ],
};

const LIMIT: usize = 256 * MB;

/// Phases of writes to new keys. The first writes as much payload as the limit, and every tenth of
/// its keys is hot: read again each time that a third of the limit has been written. Each later
/// phase writes half as much again, which is enough to push out all that is not hot.
struct SizeShift {
    name: &'static str,
    /// The sizes of the values in each phase.
    phases: &'static [RangeInclusive<usize>],
    payload_target: Option<f64>,
}

const GROWING: SizeShift = SizeShift {
    name: "values of 50 B, then 1,000 B, then 10 KB",
    phases: &[50..=50, 1000..=1000, 10_000..=10_000],
    payload_target: Some(0.8),
};
const SHRINKING: SizeShift = SizeShift {
    name: "values of 10 KB, then 1,000 B, then 50 B",
    phases: &[10_000..=10_000, 1000..=1000, 50..=50],
    payload_target: None,
};
const MIXED: SizeShift = SizeShift {
    name: "values of 10 B to 1 MB",
    phases: &[10..=MB, 10..=MB, 10..=MB, 10..=MB, 10..=MB],
    payload_target: None,
};

/// The size that is this `share` of the way through `sizes`, on a logarithmic scale.
fn log_scale(sizes: &RangeInclusive<usize>, share: f64) -> usize {
    let (least, most) = (*sizes.start() as f64, *sizes.end() as f64);
    (least * (most / least).powf(share)) as usize
}

impl SizeShift {
    const HOT_STEP: usize = 10;

    fn compare(&self, lab: &Lab, table: &mut Table) -> Result<()> {
        let limit = lab.scaled(LIMIT);
        let payload = Unit::Ratio.of("↳ payload at the end ÷ peak RSS");
        let measures = [
            Unit::Memory.of(format!("256 MB cache, {}: peak RSS", self.name)).at_most(promised_rss(limit)),
            Unit::Count.of("↳ writes refused").at_most(0.0),
            Unit::Share.of("↳ hot keys kept").at_least(0.95),
            match self.payload_target {
                Some(target) => payload.at_least(target),
                None => payload,
            },
        ];
        table.add(lab.compare(measures, |product| {
            let server = product.start(&lru_cache(limit))?;
            let mut client = server.connect()?;
            let (hot, refused) = self.write(&mut client, limit)?;
            let peak = server.process.peak_rss_bytes()?;
            let kept = count_held(&mut client, (0..hot).map(|index| index * Self::HOT_STEP))?;
            Ok([peak, refused as f64, kept / hot as f64, payload_held(&mut client)? / peak])
        })?);
        Ok(())
    }

    /// Returns the number of hot keys, and of refused writes.
    fn write(&self, client: &mut Client, limit: usize) -> Result<(usize, usize)> {
        let (mut size_rng, mut rng) = (seeded(), Rng::with_seed(1));
        let (mut keys, mut hot, mut refused) = (0_usize, 0, 0);
        let (mut next_hot, mut reads_due) = (0, 0.0);
        for (phase, sizes) in self.phases.iter().enumerate() {
            let mut bytes_left = if phase == 0 { limit } else { limit * 3 / 2 };
            let lens = std::iter::from_fn(|| {
                let len = log_scale(sizes, size_rng.f64());
                bytes_left = bytes_left.checked_sub(KEY_LEN + len)?;
                Some(len)
            });
            let write = |out: &mut _, len| {
                set(out, &key(keys), &value(&mut rng, len), FOR_EVER);
                hot += usize::from(phase == 0 && keys.is_multiple_of(Self::HOT_STEP));
                keys += 1;
                reads_due += (3 * hot * (KEY_LEN + len)) as f64 / limit as f64;
                while reads_due >= 1.0 {
                    // Downwards, so that a sweep ends even while hot keys are being added.
                    next_hot = if next_hot == 0 { hot - 1 } else { next_hot - 1 };
                    out.push(&[b"GET", &key(next_hot * Self::HOT_STEP)]);
                    reads_due -= 1.0;
                }
            };
            client.stream(lens, write, |token| count_refusal(token, &mut refused))?;
        }
        Ok((hot, refused))
    }
}

fn count_refusal(token: Token, refused: &mut usize) -> Result<()> {
    match token {
        Token::Error(text) if text.starts_with(b"OOM") => *refused += 1,
        _ => refuse_errors(token)?,
    }
    Ok(())
}

/// The bytes of all keys and values.
fn payload_held(client: &mut Client) -> Result<f64> {
    let (mut cursor, mut keys) = (String::from("0"), Vec::new());
    loop {
        let reply = client.run(&format!("SCAN {cursor} COUNT 500"))?;
        let [next, found] = reply.items() else { bail!("SCAN got {reply:?}") };
        keys.extend(found.items().iter().map(Frame::to_string));
        cursor = next.to_string();
        if cursor == "0" {
            break;
        }
    }
    keys.sort_unstable();
    keys.dedup();
    let values = client.load(&keys, |out, key| out.push(&[b"STRLEN", key.as_bytes()]))?;
    Ok(values as f64 + (keys.len() * KEY_LEN) as f64)
}

fn lower_limit(lab: &Lab, table: &mut Table) -> Result<()> {
    const VALUE_LEN: usize = 200;
    let (high, low) = (lab.scaled(500 * MB), lab.scaled(100 * MB));
    let measures = [
        Unit::Time.of("limit lowered from 500 MB to 100 MB: time until RSS is inside").at_most(1.2),
        Unit::Time.of("↳ longest stall").at_most(0.005),
        Unit::Memory.of("↳ RSS 1 s after that, or after 6 s").at_most(promised_rss(low)),
    ];
    table.add(lab.compare(measures, |product| {
        let server = product.start_pinned(&lru_cache(high))?;
        let (mut client, keys) = (server.connect()?, high / (KEY_LEN + VALUE_LEN));
        fill(&mut client, 0..keys, VALUE_LEN, FOR_EVER)?;
        // Otherwise the survivors would be the last keys written, already side by side in memory.
        let recent = shuffled(&mut seeded(), keys).into_iter().take(keys / 4);
        client.load(recent, |out, index| out.push(&[b"TOUCH", &key(index)]))?;

        let mut probe = Probe::new(client)?;
        let start = Instant::now();
        probe.run(&format!("CONFIG SET maxmemory {low}"))?;
        let inside = probe.until(start, lab.millis(5000), |_| Ok(server.process.rss_bytes()? <= promised_rss(low)))?;
        probe.during(lab.millis(1000))?;
        Ok([inside, probe.longest_delay(), server.process.rss_bytes()?])
    })?);
    Ok(())
}

/// Sizes and TTLs swing in waves that repeat every fifth of the run, so fifths can be compared.
/// The first is left out: the cache is still filling.
fn churn(lab: &Lab, table: &mut Table) -> Result<()> {
    let (limit, keys) = (lab.scaled(LIMIT), lab.scaled(4_000_000));
    let fifth = Duration::from_secs(if lab.quick { 1 } else { 120 });
    let measures = [
        Unit::Share.of("10 minutes of drifting sizes and TTLs: rise in RSS from minutes 3-4 to 9-10").at_most(0.01),
        Unit::Memory.of("↳ peak RSS, with a 256 MB limit").at_most(promised_rss(limit)),
        Unit::Count.of("↳ writes refused").at_most(0.0),
    ];
    table.add(lab.compare(measures, |product| {
        let server = product.start(&lru_cache(limit))?;
        let (mut client, mut rng, mut refused) = (server.connect()?, seeded(), 0);
        let (start, mut peaks) = (Instant::now(), [0.0; 5]);
        loop {
            let fifths = start.elapsed().div_duration_f64(fifth);
            let Some(peak) = peaks.get_mut(fifths as usize) else { break };
            let wave = |cycles: f64| (1.0 - (fifths * cycles * TAU).cos()) / 2.0;
            let len = log_scale(&(20..=8000), wave(2.0));
            let ttl_millis = log_scale(&(200..=60_000), wave(3.0));
            let write = |out: &mut _, _| {
                let key = key(rng.usize(..keys));
                let (len, ttl) = (rng.usize(len / 2..len * 2), rng.usize(1..ttl_millis * 2));
                match rng.usize(..10) {
                    0..7 => set(out, &key, &value(&mut rng, len), &[b"PX", &decimal(ttl)]),
                    7..9 => out.push(&[b"GET", &key]),
                    _ => out.push(&[b"DEL", &key]),
                }
            };
            client.stream(0..10_000, write, |token| count_refusal(token, &mut refused))?;
            *peak = greatest([*peak, server.process.rss_bytes()?]);
        }
        Ok([peaks[4] / peaks[1] - 1.0, server.process.peak_rss_bytes()?, refused as f64])
    })?);
    Ok(())
}
