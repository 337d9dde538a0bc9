//! Giving memory back, and what that costs other clients.

use std::thread::sleep;

use anyhow::{Result, ensure};

use super::Group;
use super::data::{Collection, FOR_EVER, VALUE_LEN, count_held, fill, key, seeded, set, shuffled, value};
use super::lab::{Lab, Product};
use super::load::{Length, Load, Tape};
use super::probe::Probe;
use super::report::{Table, Unit};

pub const GROUP: Group = Group {
    name: "reclaim",
    title: "Giving memory back",
    benchmarks: &[("delete-most", delete_most), ("compaction-rate", compaction_rate), ("big-delete", big_delete)],
};

fn delete_most(lab: &Lab, table: &mut Table) -> Result<()> {
    let keys = lab.scaled(2_000_000);
    let name = "RSS still held 5 s after a random 90% of 2M keys are deleted, with no limit set";
    table.add(lab.compare([Unit::Share.of(name).at_most(0.15)], |product| {
        let server = product.start("")?;
        let mut client = server.connect()?;
        let empty = server.process.rss_bytes()?;
        fill(&mut client, 0..keys, VALUE_LEN, FOR_EVER)?;
        let full = server.process.rss_bytes()?;
        let doomed = shuffled(&mut seeded(), keys).into_iter().skip(keys / 10);
        client.load(doomed, |out, index| out.push(&[b"DEL", &key(index)]))?;
        sleep(lab.millis(5000));
        Ok([(server.process.rss_bytes()? - empty) / (full - empty)])
    })?);
    Ok(())
}

/// Half GETs and half SETs, which overwrite every key in random order with one size and then the
/// other. When the sizes differ, each pass drains all pages of a size evenly: a server that keeps
/// its memory tight has to compact throughout.
struct Overwrites {
    keys: usize,
    last_len: usize,
    tape: Tape,
}

impl Overwrites {
    fn new(keys: usize, lens: [usize; 2]) -> Self {
        let mut rng = seeded();
        let orders = [shuffled(&mut rng, keys), shuffled(&mut rng, keys)];
        let tape = Tape::new(4 * keys, 16, |out, index| {
            let (pass, step) = (index / 2 / keys, index / 2 % keys);
            match index % 2 {
                0 => set(out, &key(orders[pass][step]), &value(&mut rng, lens[pass]), FOR_EVER),
                _ => out.push(&[b"GET", &key(rng.usize(..keys))]),
            }
        });
        Self { keys, last_len: lens[1], tape }
    }

    /// The rate, and the peak RSS over that at the start.
    fn run(&self, product: &Product) -> Result<[f64; 2]> {
        let server = product.start_pinned("")?;
        fill(&mut server.connect()?, 0..self.keys, self.last_len, FOR_EVER)?;
        let before = server.process.rss_bytes()?;
        let mut load = Load::new(server, &self.tape)?;
        let rate = load.run(Length::WholeTape)?.rate();
        Ok([rate, load.server.process.peak_rss_bytes()? / before])
    }
}

fn compaction_rate(lab: &Lab, table: &mut Table) -> Result<()> {
    let keys = lab.scaled(400_000);
    let (steady, shifting) = (Overwrites::new(keys, [96, 96]), Overwrites::new(keys, [80, 112]));
    let measures = [
        Unit::Share
            .of("rate while overwrites change size and leave holes, over the rate when they do not")
            .at_least(0.7),
        Unit::Ratio.of("↳ peak RSS meanwhile over RSS before: near 1 only with compaction"),
    ];
    table.add(lab.compare_medians(3, measures, |product| {
        let ([without, _], [with, growth]) = (steady.run(product)?, shifting.run(product)?);
        Ok([with / without, growth])
    })?);
    Ok(())
}

fn big_delete(lab: &Lab, table: &mut Table) -> Result<()> {
    let big = String::from_utf8(key(0))?;
    let evict = format!("EXPIRE {big} 3600; CONFIG SET maxmemory {}", lab.scaled(50_000_000));
    let cases = [
        (Collection::SortedSet, "deleted", format!("DEL {big}")),
        (Collection::Hash, "overwritten", format!("SET {big} small; DEL {big}")),
        (Collection::List, "expired", format!("PEXPIRE {big} 10")),
        (Collection::Set, "evicted", evict),
    ];
    for (kind, how, commands) in cases {
        let name = format!("longest stall while a {} of 3M elements is {how}", kind.name());
        table.add(lab.compare([Unit::Time.of(name).at_most(0.004)], |product| {
            let server = product.start_pinned("--maxmemory-policy volatile-lru")?;
            let mut client = server.connect()?;
            kind.grow(&mut client, 0..lab.scaled(3_000_000))?;
            let mut probe = Probe::new(server.connect()?)?;
            commands.split("; ").try_for_each(|command| probe.run(command))?;
            probe.during(lab.millis(1500))?;
            ensure!(count_held(&mut client, [0])? == 0.0, "the key was not {how}");
            Ok([probe.longest_delay()])
        })?);
    }
    Ok(())
}
