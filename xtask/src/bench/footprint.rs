//! Resident bytes for each key or member beyond its payload, net of the empty server's.
//!
//! Tables grow in steps, so one count can flatter a server. Each is measured at several as it fills.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;

use anyhow::{Context, Result, ensure};

use super::Group;
use super::data::{Collection, FOR_AN_HOUR, FOR_EVER, KEY_LEN, key, padded, seeded, set, value};
use super::lab::{Lab, greatest};
use super::report::{Measure, Table, Unit};
use crate::server::Server;
use crate::{client, install};

pub const GROUP: Group = Group {
    name: "footprint",
    title: "Resident bytes beyond the payload",
    benchmarks: &[
        ("bytes-ttl-16-16", |lab, table| Strings::new(16, 16, true).compare(lab, table, 25.0)),
        ("bytes-ttl-20-64", |lab, table| Strings::new(20, 64, true).compare(lab, table, 25.0)),
        ("bytes-ttl-44-273", |lab, table| Strings::new(44, 273, true).compare(lab, table, 35.0)),
        ("bytes-16-16", |lab, table| Strings::new(16, 16, false).compare(lab, table, 20.0)),
        ("bytes-20-64", |lab, table| Strings::new(20, 64, false).compare(lab, table, 20.0)),
        ("bytes-hash", |lab, table| small_collections(lab, table, Collection::Hash)),
        ("bytes-zset", |lab, table| small_collections(lab, table, Collection::SortedSet)),
        ("bytes-big-zset", big_sorted_set),
    ],
};

/// The counts to stop and measure at, and the one that is always shown.
struct Counts {
    all: &'static [usize],
    usual: usize,
}

const STRINGS: Counts = Counts { all: &[300_000, 700_000, 1_000_000, 1_500_000, 3_000_000], usual: 1_000_000 };
const COLLECTIONS: Counts = Counts { all: &[100_000, 140_000, 200_000], usual: 200_000 };
const MEMBERS: Counts = Counts { all: &[300_000, 700_000, 1_000_000], usual: 1_000_000 };

impl Counts {
    fn measures(&self, name: &str, target: f64) -> [Measure; 2] {
        let show = |count: usize| match count {
            ..1_000_000 => format!("{}k", count / 1000),
            _ => format!("{}M", count as f64 / 1e6),
        };
        let all = self.all.iter().map(|&count| show(count)).collect::<Vec<_>>().join(", ");
        [format!("{name}, at {}", show(self.usual)), format!("↳ worst of {all}")]
            .map(|name| Unit::Bytes.of(name).at_most(target))
    }

    /// The overhead of an item at the usual count, and at the worst.
    fn overheads(
        &self,
        lab: &Lab,
        server: &Server,
        payload: usize,
        mut add: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<[f64; 2]> {
        let settled_rss = || {
            sleep(lab.millis(200));
            server.process.rss_bytes()
        };
        let empty = settled_rss()?;
        let (mut held, mut usual, mut worst) = (0, f64::NAN, f64::MIN);
        for &count in self.all {
            add(held..lab.scaled(count))?;
            held = lab.scaled(count);
            let overhead = (settled_rss()? - empty) / held as f64 - payload as f64;
            worst = greatest([worst, overhead]);
            if count == self.usual {
                usual = overhead;
            }
        }
        Ok([usual, worst])
    }
}

struct Strings {
    key_len: usize,
    value_len: usize,
    ttl: bool,
}

impl Strings {
    fn new(key_len: usize, value_len: usize, ttl: bool) -> Self {
        Self { key_len, value_len, ttl }
    }

    fn compare(&self, lab: &Lab, table: &mut Table, target: f64) -> Result<()> {
        let Self { key_len, value_len, ttl } = *self;
        let (with, options) = if ttl { ("with", FOR_AN_HOUR) } else { ("without", FOR_EVER) };
        let name = format!("a {key_len} B key and {value_len} B value {with} a TTL");
        let mut rows = lab.compare(STRINGS.measures(&name, target), |product| {
            let (server, mut rng) = (product.start("")?, seeded());
            STRINGS.overheads(lab, &server, key_len + value_len, |keys| {
                let mut client = server.connect()?;
                client.load(keys.clone(), |out, index| {
                    set(out, &padded("key:", index, key_len), &value(&mut rng, value_len), options);
                })?;
                ensure!(client.int("DBSIZE")? == keys.end as i64, "keys were lost");
                Ok(())
            })
        })?;
        // An item in memcached is as large without a TTL as with one.
        if ttl && lab.has_peers() {
            match install::on_path("memcached") {
                Some(binary) => {
                    let overheads = self.in_memcached(lab, &binary).context("memcached")?;
                    for (row, overhead) in rows.iter_mut().zip(overheads) {
                        row.values.push(("memcached", overhead));
                    }
                }
                None => table.note("memcached was left out: it is not on PATH."),
            }
        }
        table.add(rows);
        Ok(())
    }

    fn in_memcached(&self, lab: &Lab, binary: &Path) -> Result<[f64; 2]> {
        let server = Server::listening(&lab.cores, |port| {
            let mut command = Command::new(binary);
            // It needs a user when started by root, and ignores the option otherwise.
            command.args(["-l", "127.0.0.1", "-p", &port.to_string(), "-m", "4096", "-u", "root"]);
            command
        })?;
        let mut rng = seeded();
        STRINGS.overheads(lab, &server, self.key_len + self.value_len, |keys| {
            let socket = client::connect(server.port)?;
            let mut out = BufWriter::with_capacity(64 * 1024, &socket);
            let header = format!(" 0 3600 {} noreply\r\n", self.value_len);
            for index in keys.clone() {
                let (key, value) = (padded("key:", index, self.key_len), value(&mut rng, self.value_len));
                out.write_all(&[b"set ", &key[..], header.as_bytes(), &value, b"\r\n"].concat())?;
            }
            out.write_all(b"stats\r\nquit\r\n")?;
            out.flush()?;
            let stats = BufReader::new(&socket).lines().collect::<Result<Vec<_>, _>>()?;
            ensure!(stats.contains(&format!("STAT curr_items {}", keys.end)), "keys were lost");
            Ok(())
        })
    }
}

const PAYLOAD_NOTE: &str = "In collections, a key, member or value is 16 B, a field name 8 B, \
    and a score is a random double that counts as 8 B of payload.";

fn small_collections(lab: &Lab, table: &mut Table, kind: Collection) -> Result<()> {
    const ELEMENTS: usize = 10;
    let name = format!("a {} of {ELEMENTS} elements", kind.name());
    table.add(lab.compare(COLLECTIONS.measures(&name, 60.0), |product| {
        let (server, mut rng) = (product.start("")?, seeded());
        COLLECTIONS.overheads(lab, &server, KEY_LEN + ELEMENTS * kind.element_payload(), |keys| {
            let added = server.connect()?.load(keys.clone(), |out, index| {
                kind.add(out, &mut rng, &key(index), 0..ELEMENTS);
            })?;
            ensure!(added as usize == keys.len() * ELEMENTS, "elements were lost");
            Ok(())
        })
    })?);
    table.note(PAYLOAD_NOTE);
    Ok(())
}

fn big_sorted_set(lab: &Lab, table: &mut Table) -> Result<()> {
    let kind = Collection::SortedSet;
    table.add(lab.compare(MEMBERS.measures("a member of one sorted set", 29.0), |product| {
        let server = product.start("")?;
        MEMBERS.overheads(lab, &server, kind.element_payload(), |members| kind.grow(&mut server.connect()?, members))
    })?);
    table.note(PAYLOAD_NOTE);
    Ok(())
}
