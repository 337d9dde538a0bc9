//! DUMP payloads of every type, in its small and large encodings, go both ways between Ebb and a peer.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ebb_resp::Frame;

use super::start_ebb;
use crate::client::Client;
use crate::install;
use crate::server::Server;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Redis,
    Valkey,
}

/// Commands that add a member `{m}`, which is the `{i}`th; commands to finish with; and those that show the value.
type Sample = (&'static str, &'static [&'static str], &'static [&'static str]);

const FIELD_DEADLINES: &str = "HPEXPIREAT k 4000000000000 FIELDS 2 f1 f3";
const SAMPLES: [Sample; 9] = [
    ("SET k {i}", &[], &["GET k"]),
    ("APPEND k {m}", &[], &["GET k"]),
    ("RPUSH k {m}", &[], &["LRANGE k 0 -1"]),
    ("SADD k -{i}000", &[], &["SORT k"]),
    ("SADD k {m}", &[], &["SORT k ALPHA"]),
    ("ZADD k {i}.5 {m}", &["ZADD k -inf low 7 whole"], &["ZRANGE k 0 -1 WITHSCORES"]),
    ("HSET k f{i} {m}", &[], &["HLEN k", "HMGET k f1 f2 f3 f4 f999"]),
    (
        "HSET k f{i} {m}",
        &[FIELD_DEADLINES, "HPEXPIREAT k 4000000000777 FIELDS 1 f4"],
        &["HLEN k", "HMGET k f1 f2 f3 f4 f999", "HPEXPIRETIME k FIELDS 4 f1 f2 f3 f4"],
    ),
    (
        "XADD k {i}-{i} name {m}",
        &[
            "XADD k 9000000000000-0 other 1 names 2",
            "XGROUP CREATE k busy 0",
            "XGROUP CREATE k idle $ ENTRIESREAD 2",
            "XGROUP CREATECONSUMER k busy spare",
            "XREADGROUP GROUP busy ann COUNT 3 STREAMS k >",
            "XCLAIM k busy bob 0 3-3 RETRYCOUNT 9",
            "XDEL k 2-2",
        ],
        &["XRANGE k - +", "XREVRANGE k + -", "XINFO GROUPS k", "XPENDING k busy"],
    ),
];

fn member(index: usize) -> String {
    match index % 4 {
        0 => format!("-{}", index.pow(index as u32 % 5 + 1)),
        _ if index.is_multiple_of(333) => format!("{index:x>9000}"),
        _ => format!("{index:m>width$}", width = index % 90),
    }
}

pub fn check(ebb: &Path, peer: Peer) -> Result<()> {
    let binary = match peer {
        Peer::Redis => install::redis("redis-server")?,
        Peer::Valkey => install::valkey()?,
    };
    let servers = (start_ebb(ebb, 2)?, Server::start(&binary, "--sanitize-dump-payload yes", &[])?);
    let (ours, theirs) = (&mut servers.0.connect()?, &mut servers.1.connect()?);
    for (sample @ (add, finish, _), count) in SAMPLES.iter().flat_map(|it| [(it, 4), (it, 1000)]) {
        let context = |way| format!("{count} times `{add}`, {way} the peer");
        carry_value(sample, count, theirs, ours).with_context(|| context("from"))?;
        // Valkey reads no payload of Redis's that has deadlines on fields.
        if !(peer == Peer::Valkey && finish.contains(&FIELD_DEADLINES)) {
            carry_value(sample, count, ours, theirs).with_context(|| context("to"))?;
        }
    }
    carry_library(theirs, ours).context("a library, from the peer")?;
    carry_library(ours, theirs).context("a library, to the peer")
}

fn carry_value(sample: &Sample, count: usize, from: &mut Client, to: &mut Client) -> Result<()> {
    let &(add, finish, show) = sample;
    from.run("DEL k")?;
    from.load(1..=count, |out, index| {
        let line = add.replace("{i}", &index.to_string()).replace("{m}", &member(index));
        out.push(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    })?;
    finish.iter().try_for_each(|line| from.run(line).map(drop))?;
    restore(to, "RESTORE k 0", from.run("DUMP k")?)?;
    show.iter().try_for_each(|line| compare(line, from, to))
}

fn carry_library(from: &mut Client, to: &mut Client) -> Result<()> {
    const CODE: &str = "#!lua name=shelf\nredis.register_function('seven', function() return 7 end)";
    to.run("FUNCTION FLUSH")?;
    from.call(&["FUNCTION", "LOAD", "REPLACE", CODE])?;
    restore(to, "FUNCTION RESTORE", from.run("FUNCTION DUMP")?)?;
    compare("FCALL seven 0", from, to)
}

fn restore(client: &mut Client, command: &str, payload: Frame) -> Result<()> {
    let Frame::Bulk(payload) = payload else { bail!("the dump is {payload}") };
    let words = command.split(' ').map(str::as_bytes).chain([&payload[..], b"REPLACE"]);
    let reply = client.call(&words.collect::<Vec<_>>())?;
    ensure!(reply.to_string() == "OK", "`{command}` got {reply}");
    Ok(())
}

fn compare(line: &str, from: &mut Client, to: &mut Client) -> Result<()> {
    let (before, after) = (from.run(line)?, to.run(line)?);
    ensure!(before == after, "`{line}` gave {before}\nand after the move {after}");
    Ok(())
}
