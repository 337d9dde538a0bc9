//! What clients' buffers cost the data.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Group;
use super::data::{FOR_EVER, KEY_LEN, MB, fill, key, lru_cache, promised_rss, seeded, value};
use super::lab::Lab;
use super::report::{Table, Unit};
use crate::client::Client;
use crate::wire::Requests;

pub const GROUP: Group = Group {
    name: "clients",
    title: "Clients' buffers",
    benchmarks: &[
        ("stalled-client", stalled_client),
        ("stalled-subscriber", stalled_subscriber),
        ("idle-connections", idle_connections),
    ],
};

const LIMIT: usize = 256 * MB;
const VALUE_LEN: usize = 1000;

/// Fills a cache, lets `stall` pile up output for its second client, and counts the keys lost.
fn keys_lost(
    lab: &Lab,
    table: &mut Table,
    name: &str,
    stall: impl Fn(&mut Client, &mut Client, usize) -> Result<()>,
) -> Result<()> {
    let limit = lab.scaled(LIMIT);
    let measures = [
        Unit::Share.of(format!("keys that a full 256 MB cache loses to {name}")).at_most(0.01),
        Unit::Memory.of("↳ peak RSS").at_most(promised_rss(limit)),
    ];
    table.add(lab.compare(measures, |product| {
        let server = product.start(&lru_cache(limit))?;
        let (mut client, mut stalled) = (server.connect()?, server.connect()?);
        let keys = limit / (KEY_LEN + VALUE_LEN);
        fill(&mut client, 0..keys, VALUE_LEN, FOR_EVER)?;
        let before = client.int("DBSIZE")?;
        stall(&mut client, &mut stalled, keys)?;
        // A server may put off evicting until a write needs the room, or refuse that write.
        let start = Instant::now();
        while start.elapsed() < lab.millis(1000) {
            client.call(&["SET", "other", "value"])?;
            sleep(Duration::from_millis(1));
        }
        let lost = (before - client.int("DBSIZE")?).max(0);
        Ok([lost as f64 / before as f64, server.process.peak_rss_bytes()?])
    })?);
    Ok(())
}

/// Sends GETs and reads nothing.
fn ask_without_reading(stalled: &mut Client, keys: impl Iterator<Item = usize>) -> Result<()> {
    let mut requests = Requests::default();
    keys.for_each(|index| requests.push(&[b"GET", &key(index)]));
    stalled.set_timeout(Duration::from_millis(500))?;
    // To stop reading from this client, or to close it, are both fair answers.
    let _ = stalled.send(&requests);
    Ok(())
}

/// Both clients ask for about as many bytes as the limit: one in few requests, one in many.
fn stalled_client(lab: &Lab, table: &mut Table) -> Result<()> {
    let name = "a client that asks for 100 KB values and stops reading";
    keys_lost(lab, table, name, |client, stalled, keys| {
        fill(client, keys..keys + 1, 100 * VALUE_LEN, FOR_EVER)?;
        ask_without_reading(stalled, std::iter::repeat_n(keys, keys / 100))
    })?;
    let name = "a client that asks for every key and stops reading";
    keys_lost(lab, table, name, |_, stalled, keys| ask_without_reading(stalled, (0..keys).rev()))
}

fn stalled_subscriber(lab: &Lab, table: &mut Table) -> Result<()> {
    keys_lost(lab, table, "a subscriber that stops reading", |client, stalled, keys| {
        stalled.run("SUBSCRIBE news")?;
        let message = value(&mut seeded(), VALUE_LEN);
        client.load(0..keys, |out, _| out.push(&[b"PUBLISH", b"news", &message])).map(drop)
    })
}

fn idle_connections(lab: &Lab, table: &mut Table) -> Result<()> {
    let name = "RSS of 10,000 connections, idle for 3 s after one command each";
    table.add(lab.compare([Unit::Memory.of(name).at_most((10 * MB) as f64)], |product| {
        let server = product.start("--maxclients 10100")?;
        let empty = server.process.rss_bytes()?;
        let connect = |_| {
            let mut client = server.connect()?;
            client.run("GET key")?;
            Ok(client.into_socket())
        };
        let _sockets = (0..lab.scaled(10_000)).map(connect).collect::<Result<Vec<_>>>()?;
        sleep(lab.millis(3000));
        Ok([server.process.rss_bytes()? - empty])
    })?);
    Ok(())
}
