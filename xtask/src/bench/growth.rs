//! What changes when there is ten times the data, and what growing to it costs other clients.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Group;
use super::data::{Collection, FOR_AN_HOUR, KEY_LEN, VALUE_LEN, fill, key, seeded, set, value};
use super::lab::Lab;
use super::load::{Length, Load, Tape};
use super::report::{Table, Unit};
use crate::client::Client;
use crate::wire::Requests;

pub const GROUP: Group = Group {
    name: "growth",
    title: "Ten times the size",
    benchmarks: &[("tenfold", tenfold), ("growth-stalls", stalls)],
};

fn tenfold(lab: &Lab, table: &mut Table) -> Result<()> {
    let sizes = [1_000_000, 10_000_000].map(|keys| lab.scaled(keys));
    let tapes = sizes.map(|keys| {
        let mut rng = seeded();
        Tape::new(lab.scaled(4_000_000), 16, |out, index| match (index % 10, key(rng.usize(..keys))) {
            (0, key) => set(out, &key, &value(&mut rng, VALUE_LEN), FOR_AN_HOUR),
            (_, key) => out.push(&[b"GET", &key]),
        })
    });
    let measures = [
        Unit::Ratio.of("time for a GET or SET among 10M keys, over that among 1M, pipeline 16"),
        Unit::Bytes.of("bytes beyond the payload, at 1M keys"),
        Unit::Bytes.of("↳ at 10M"),
    ];
    table.add(lab.compare(measures, |product| {
        let mut sides = Vec::new();
        for (keys, tape) in sizes.into_iter().zip(&tapes) {
            let server = product.start_pinned("")?;
            let empty = server.process.rss_bytes()?;
            fill(&mut server.connect()?, 0..keys, VALUE_LEN, FOR_AN_HOUR)?;
            let overhead = (server.process.rss_bytes()? - empty) / keys as f64 - (KEY_LEN + VALUE_LEN) as f64;
            let mut load = Load::new(server, tape)?;
            load.run(Length::Time(lab.millis(1000)))?;
            sides.push((load, overhead));
        }
        let mut rate = |side: usize| anyhow::Ok(sides[side].0.run(Length::Time(lab.millis(300)))?.rate());
        let ratios = (0..lab.rounds(5)).map(|_| Ok(rate(0)? / rate(1)?)).collect::<Result<Vec<_>>>()?;
        Ok([super::lab::quantile(ratios, 0.5), sides[0].1, sides[1].1])
    })?);
    Ok(())
}

/// The longest wait for any one step, of a hundred writes. Nothing else runs, so that is the longest stall.
///
/// The client spins while it waits, so a gap in its own running is a pause of the machine. The first figure leaves
/// those out, and the second does not.
fn longest_step(client: &mut Client, steps: usize, mut write: impl FnMut(&mut Requests, usize)) -> Result<[f64; 2]> {
    const PAUSE: Duration = Duration::from_micros(500);
    let (mut requests, mut longest) = (Requests::default(), [Duration::ZERO; 2]);
    client.stop_waiting()?;
    for step in 0..steps {
        requests.clear();
        write(&mut requests, step);
        let (start, mut paused, mut unanswered) = (Instant::now(), Duration::ZERO, requests.count());
        let mut now = start;
        client.send(&requests)?;
        while unanswered > 0 {
            unanswered -= usize::from(client.try_receive()?.is_some());
            let before = std::mem::replace(&mut now, Instant::now());
            paused += Some(now - before).filter(|&gap| gap > PAUSE).unwrap_or_default();
            ensure!(now - start < Duration::from_secs(60), "the server did not reply in time");
        }
        longest = [longest[0].max(now - start - paused), longest[1].max(now - start)];
    }
    Ok(longest.map(|time| time.as_secs_f64()))
}

fn stalls(lab: &Lab, table: &mut Table) -> Result<()> {
    const STEP: usize = 100;
    let kinds = [Collection::Hash, Collection::List, Collection::Set, Collection::SortedSet];
    for kind in std::iter::once(None).chain(kinds.map(Some)) {
        let (name, size) = match kind {
            None => ("the table grows to 10M keys".into(), 10_000_000),
            Some(kind) => (format!("a {} grows to 3M elements", kind.name()), 3_000_000),
        };
        let measures = [
            Unit::Time.of(format!("longest stall while {name}")).at_most(2e-3),
            Unit::Time.of("↳ with the machine's own pauses"),
        ];
        table.add(lab.compare(measures, |product| {
            let (server, mut rng) = (product.start_pinned("")?, seeded());
            longest_step(&mut server.connect()?, lab.scaled(size) / STEP, |out, step| {
                let indexes = step * STEP..(step + 1) * STEP;
                match kind {
                    Some(kind) => kind.add(out, &mut rng, &key(0), indexes),
                    None => indexes.for_each(|index| set(out, &key(index), &value(&mut rng, 16), FOR_AN_HOUR)),
                }
            })
        })?);
    }
    Ok(())
}
