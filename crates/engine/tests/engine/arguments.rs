//! Every command, with arguments drawn from its own syntax and from the edges of each type.

use fastrand::Rng;

use crate::harness::TestServer;

const EDGES: &str = "0 1 2 3 -1 -2 10 64 0.5 -0 1e300 inf -inf nan 2147483648 4294967295 9223372036854775807 \
    -9223372036854775808 18446744073709551615 '' '\\x00' '\\xff' * $ > + - ( (1 [a 0-0 1-1 5-* \
    18446744073709551615-18446744073709551615 i64 u63 u1 #1 km a b g";
const KEYS: [&str; 9] = ["string", "number", "list", "set", "hash", "zset", "stream", "hll", "none"];
const SETUP: [&str; 12] = [
    "FLUSHALL",
    "SET string text",
    "SET number 10 EX 100",
    "RPUSH list a b 1 2",
    "SADD set a b 1",
    "HSET hash a 1 b text",
    "HEXPIRE hash 100 FIELDS 1 a",
    "ZADD zset 1 a 2 b inf c",
    "XADD stream 1-1 a b",
    "XGROUP CREATE stream g 0",
    "XREADGROUP GROUP g a STREAMS stream >",
    "PFADD hll a b",
];
/// These act on the server or on other connections by design.
const SPARED: [&str; 10] = [
    "SHUTDOWN",
    "REPLICAOF",
    "SLAVEOF",
    "SYNC",
    "PSYNC",
    "DEBUG",
    "CONFIG SET",
    "CLIENT PAUSE",
    "CLIENT KILL",
    "PFSELFTEST",
];

/// Follows the syntax loosely: its keywords stay, and everything else becomes a key or an edge.
fn improvise(syntax: &str, rng: &mut Rng) -> String {
    let edges: Vec<_> = EDGES.split(' ').collect();
    let (mut words, mut skipping) = (Vec::new(), false);
    for (index, word) in syntax.split(' ').enumerate() {
        skipping = if word.starts_with('[') || word == "\\|" { rng.bool() } else { skipping };
        let name = word.trim_matches(['[', ']']);
        match name {
            _ if skipping || ["...", "\\|"].contains(&name) || index > 1 && rng.u8(..40) == 0 => {}
            _ if name == name.to_uppercase() => words.push(name),
            _ if name.starts_with("num") && rng.u8(..4) > 0 => words.push("1"),
            "group" if rng.bool() => words.push("g"),
            "key" | "source" | "destination" | "newkey" => words.push(KEYS[rng.usize(..KEYS.len())]),
            _ if rng.bool() => words.push(edges[rng.usize(..6)]),
            _ => words.push(edges[rng.usize(..edges.len())]),
        }
        skipping &= !word.ends_with(']');
    }
    words.join(" ")
}

#[test]
fn no_arguments_crash_the_server_or_unbalance_its_accounts() {
    let rounds = std::env::var("EBB_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    let (mut db, mut rng) = (TestServer::with("maxmemory 8mb, proto-max-bulk-len 1mb"), Rng::with_seed(1));
    let reference = ebb_engine::reference::commands();
    let syntaxes = reference.lines().filter_map(|line| line.split('`').nth(1));
    for syntax in syntaxes.filter(|syntax| !SPARED.iter().any(|spared| syntax.starts_with(spared))) {
        for _ in 0..rounds {
            db.run_all(SETUP.map(String::from));
            let client = db.connect();
            for command in (0..10).map(|_| improvise(syntax, &mut rng)) {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| db.send(client, &command)));
                assert!(outcome.is_ok(), "{command}");
            }
            db.replies(client);
            db.hang_up(client);
            db.advance_millis(3);
            db.audit();
        }
    }
}
