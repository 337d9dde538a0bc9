use std::collections::BTreeMap;
use std::time::Duration;

use ebb_resp::Frame;

use crate::harness::{START_MILLIS, TestServer};

fn fields(frame: &Frame) -> BTreeMap<String, String> {
    frame.items().chunks(2).map(|pair| (pair[0].to_string(), pair[1].to_string())).collect()
}

/// Some fields of MEMORY WHY, with spaces between.
fn why(db: &mut TestServer, key: &str, names: &str) -> String {
    let fields = fields(&db.run(&format!("MEMORY WHY {key}")).0);
    names.split(' ').map(|name| fields[name].as_str()).collect::<Vec<_>>().join(" ")
}

fn fill(db: &mut TestServer, prefix: &str, keys: usize, options: &str) {
    db.run_all((0..keys).map(|key| format!("SET {prefix}{key} {key:0200} {options}")));
}

fn curve(db: &mut TestServer) -> Vec<(usize, f64)> {
    let point =
        |pair: &Frame| (pair.items()[0].to_string().parse().unwrap(), pair.items()[1].to_string().parse().unwrap());
    db.run("MEMORY CURVE").0.items().iter().map(point).collect()
}

/// An application that stores what it misses. It reads 100 keys every 10 ms, and `store` gives a key's length and options.
fn read_through(
    db: &mut TestServer,
    keys: impl Iterator<Item = usize>,
    store: impl Fn(usize) -> (usize, &'static str),
) -> f64 {
    let (keys, mut misses): (Vec<_>, _) = (keys.collect(), 0);
    for batch in keys.chunks(100) {
        let replies = db.run_all(batch.iter().map(|key| format!("GETRANGE k:{key} 0 0")));
        let missed = batch.iter().zip(replies).filter(|(_, reply)| reply.to_string().is_empty());
        let refill = |(&key, _): (&usize, _)| format!("SET k:{key} {} {}", "v".repeat(store(key).0), store(key).1);
        misses += db.run_all(missed.map(refill)).len();
        db.advance_millis(10);
    }
    misses as f64 / keys.len() as f64
}

fn skewed(keys: f64, count: usize) -> impl Iterator<Item = usize> {
    let mut rng = fastrand::Rng::with_seed(9);
    (0..count).map(move |_| (keys * rng.f64().powi(5)) as usize)
}

#[test]
fn why_follows_a_key_through_its_life() {
    let mut db = TestServer::new();
    db.run("SET lease held PX 10000").is("OK");
    db.advance(Duration::from_secs(4));
    assert_eq!(why(&mut db, "lease", "state idle-seconds ttl-ms evictable"), "live 4 6000 0");
    assert_eq!(why(&mut db, "lease", "bytes"), db.run("MEMORY USAGE lease").text());
    db.advance(Duration::from_secs(66));
    assert_eq!(why(&mut db, "lease", "state at history-ms"), format!("expired {} 70000", START_MILLIS + 10_000));
    assert_eq!(why(&mut db, "lease", "summary"), "It expired 60 seconds ago, when it had been idle for 10 seconds.");
    db.run("SET lease again").is("OK");
    db.run("DEL lease").is(1);
    assert_eq!(why(&mut db, "lease", "state"), "deleted");
    db.run("SELECT 1").is("OK");
    assert_eq!(why(&mut db, "lease", "state"), "unknown");
    assert_eq!(db.info("keyspace_hits") + db.info("keyspace_misses"), 1);
}

#[test]
fn why_names_the_policy_that_evicted_and_says_how_far_back_it_knows() {
    let mut db = TestServer::with("maxmemory 1mb, maxmemory-policy allkeys-lru");
    db.run("SET old v").is("OK");
    db.advance(Duration::from_secs(30));
    fill(&mut db, "a", 6000, "");
    db.advance(Duration::from_secs(5));
    db.run("CONFIG SET maxmemory-policy allkeys-random").is("OK");
    db.advance_millis(1);
    assert_eq!(why(&mut db, "old", "state evicted-by idle-seconds ago-ms"), "evicted allkeys-lru 30 5001");
    fill(&mut db, "b", 20_000, "");
    db.advance(Duration::from_secs(1));
    assert_eq!(why(&mut db, "old", "state history-ms"), "unknown 1000");
}

#[test]
fn a_flush_ends_the_history_of_its_database() {
    let mut db = TestServer::new();
    db.run("SET key v PX 1").is("OK");
    db.advance_millis(5);
    db.run("SET key v").is("OK");
    db.run("FLUSHDB").is("OK");
    db.advance_millis(7);
    assert_eq!(why(&mut db, "key", "state history-ms"), "unknown 7");
}

#[test]
fn info_counts_causes_exactly_while_keys_are_few() {
    let mut db = TestServer::new();
    for command in ["SET read v PX 10", "SET unread v PX 10", "GET read", "SET deleted v", "DEL deleted"] {
        db.run(command);
    }
    db.advance_millis(13);
    db.run("MGET read read unread deleted never");
    let names = ["expired", "evicted", "deleted", "other"].map(|cause| format!("keyspace_misses_{cause}"));
    assert_eq!(names.clone().map(|name| db.info(&name)), [3, 0, 1, 1]);
    assert_eq!((db.info("expired_unread_keys"), db.info("expired_lag_ms_total")), (1, 6));
    assert!(db.run("INFO stats").text().contains("expired_lag_ms_histogram:1=0,2=0,4=2,8=0,"));
    db.run("CONFIG RESETSTAT").is("OK");
    db.run("GET read").is_nil();
    assert_eq!(names.map(|name| db.info(&name)), [1, 0, 0, 0]);
}

#[test]
fn info_estimates_causes_when_keys_are_many() {
    let mut db = TestServer::with("maxmemory 4mb, maxmemory-policy allkeys-lru");
    read_through(&mut db, (0..90_000).map(|step| step % 30_000), |_| (200, ""));
    assert!(db.info("keyspace_misses") > 89_000);
    assert!(db.info("keyspace_misses_evicted").abs_diff(60_000) < 5000);
    assert!(db.info("evicted_unread_keys") > db.info("evicted_keys") * 9 / 10);
    assert!(db.info("mem_insight") < (1 << 20) + (4 << 20) / 100);
}

#[test]
fn prefixes_are_exact_for_few_keys_and_close_for_many() {
    for (scale, tolerance) in [(1, 0.0), (400, 0.05)] {
        let mut db = TestServer::new();
        fill(&mut db, "app:user:", 100 * scale, "");
        fill(&mut db, "app:cart:", 100 * scale, "EX 100");
        db.run_all((0..50 * scale).map(|key| format!("SET job_{key} v")));
        db.run_all((0..100 * scale).map(|step| format!("GET {}", if step % 4 == 0 { "job_0" } else { "app:user:1" })));
        let rows: Vec<_> = db.run("MEMORY PREFIXES").0.items().iter().map(fields).collect();
        assert_eq!(rows.iter().map(|row| &row["prefix"]).collect::<Vec<_>>(), ["app:", "job_"]);
        let bytes = db.run("MEMORY USAGE app:user:1").int() as usize;
        for (field, expected) in [("keys", 200 * scale), ("hits", 75 * scale), ("bytes", 200 * scale * bytes)] {
            let error = (rows[0][field].parse::<f64>().unwrap() / expected as f64 - 1.0).abs();
            assert!(error <= if field == "bytes" { 0.06 } else { tolerance }, "{field}: {rows:?}");
        }
        assert!((rows[0]["ttl-share"].parse::<f64>().unwrap() - 0.5).abs() <= tolerance);
        assert_eq!(db.run("MEMORY PREFIXES depth 2").0.items().len(), 3);
        assert_eq!(db.run("MEMORY PREFIXES DEPTH 2 COUNT 1").0.items().len(), 1);
        db.run("MEMORY PREFIXES COUNT 0").fails("ERR");
        db.run("MEMORY PREFIXES WIDTH 1").fails("ERR syntax");
    }
}

#[test]
fn a_prefix_that_was_wholly_evicted_is_still_listed() {
    let mut db = TestServer::with("maxmemory 1mb, maxmemory-policy volatile-lru");
    fill(&mut db, "cache:", 300, "EX 100");
    fill(&mut db, "data:", 6000, "");
    let row = fields(&db.run("MEMORY PREFIXES").0.items()[1]);
    assert_eq!(["prefix", "keys", "evictions"].map(|name| &row[name]), ["cache:", "0", "300"]);
}

#[test]
fn expiries_are_counted_by_how_soon_they_come() {
    let mut db = TestServer::new();
    [("a", 3, "EX 5"), ("b", 4, "EX 60"), ("c", 5, "EX 9999999"), ("d", 6, "")]
        .into_iter()
        .for_each(|(prefix, keys, options)| fill(&mut db, prefix, keys, options));
    let spans =
        db.run("MEMORY EXPIRIES").0.items().iter().map(fields).filter(|span| span["keys"] != "0").collect::<Vec<_>>();
    let spans: Vec<_> = spans.iter().map(|span| format!("{} {}", span["within-seconds"], span["keys"])).collect();
    assert_eq!(spans, ["10 3", "60 4", "-1 5"]);
}

#[test]
fn the_curve_foretells_real_runs_at_half_and_twice_the_memory() {
    type Store = fn(usize) -> (usize, &'static str);
    let workloads: [(&str, Store); 4] = [
        ("allkeys-lru", |key| (30 << (key % 5), "")),
        ("allkeys-lfu", |_| (150, "")),
        ("volatile-lru", |key| (150, if key % 2 == 0 { "PX 700" } else { "PX 6000" })),
        ("noeviction", |_| (150, "")),
    ];
    for (policy, store) in workloads {
        let run = |megabytes: usize| {
            let mut db = TestServer::with(&format!("maxmemory {megabytes}mb, maxmemory-policy {policy}"));
            (read_through(&mut db, skewed(100_000.0, 150_000), store), db)
        };
        let (actual, mut db) = run(2);
        let curve = curve(&mut db);
        assert_eq!(curve.iter().map(|point| point.0 >> 18).collect::<Vec<_>>(), [1, 2, 4, 8, 16, 32, 64]);
        assert!((curve[3].1 - actual).abs() < 0.002);
        let (half, twice) = (run(1).0, run(4).0);
        assert!(
            (curve[2].1 - half).abs() < 0.02 && (curve[4].1 - twice).abs() < 0.02,
            "{policy}: {half} {twice} {curve:?}"
        );
    }
}

#[test]
fn with_no_limit_the_curve_is_around_used_memory() {
    let mut db = TestServer::new();
    fill(&mut db, "k:", 2000, "");
    read_through(&mut db, (0..8000).map(|step| step % 2000), |_| (200, ""));
    let curve = curve(&mut db);
    assert!((curve[3].0 as i64 - db.info("used_memory")).abs() < 50_000);
    assert!((0.4..0.8).contains(&curve[2].1) && curve[3..].iter().all(|point| point.1 == 0.0), "{curve:?}");
}

#[test]
fn the_curve_needs_data_starts_afresh_and_follows_recent_traffic() {
    let mut db = TestServer::with("maxmemory 1mb, maxmemory-policy allkeys-lru");
    db.run("MEMORY CURVE").fails("ERR not enough data yet");
    read_through(&mut db, 0..100_000, |_| (10, ""));
    assert_eq!(curve(&mut db)[6].1, 1.0);
    db.advance(Duration::from_secs(86_400));
    assert_eq!(curve(&mut db)[6].1, 1.0);
    read_through(&mut db, (0..600_000).map(|step| step % 1000), |_| (10, ""));
    db.advance(Duration::from_secs(3600));
    assert!(curve(&mut db)[3].1 < 0.2);
    db.run("CONFIG RESETSTAT").is("OK");
    db.run("MEMORY CURVE").fails("ERR not enough data yet");
}

#[test]
fn advice_weighs_more_memory_and_another_policy() {
    let mut db = TestServer::with("maxmemory 1mb, maxmemory-policy allkeys-lru");
    assert!(db.run("MEMORY ADVISE").text().contains("not enough data yet"));
    // A loop over hot keys, with a scan between that pushes them out of an LRU cache.
    let trace = (0..120_000).map(|step| if step % 8000 < 3000 { step % 8000 % 1500 } else { 10_000 + step });
    read_through(&mut db, trace, |_| (200, ""));
    let advice = db.run("MEMORY ADVISE").text();
    assert!(
        advice.contains("With twice the memory, 2 MB would miss 6") && advice.contains(". Try allkeys-"),
        "{advice}"
    );
    assert!(advice.contains("had never been read"), "{advice}");
    assert_eq!(db.run("MEMORY DOCTOR").text().lines().nth(2), advice.lines().nth(2));
}

#[test]
fn advice_warns_of_few_ttls_and_of_a_growing_prefix() {
    let mut db = TestServer::with("maxmemory 8mb, maxmemory-policy volatile-lru");
    fill(&mut db, "steady:", 3000, "");
    db.run("CONFIG RESETSTAT").is("OK");
    fill(&mut db, "session:", 3000, "EX 100");
    fill(&mut db, "log:", 5000, "");
    let advice = db.run("MEMORY ADVISE").text();
    assert!(advice.contains("Warning: volatile-lru evicts only keys with a TTL, and those hold 2"), "{advice}");
    assert!(advice.contains("keys under \"log:\" have no TTL and are growing"), "{advice}");
    assert!(!advice.contains("steady:") && !advice.contains("session:"), "{advice}");
}

#[test]
fn one_huge_command_thins_the_sample_and_a_flush_restores_it() {
    let mut db = TestServer::new();
    db.run("DEBUG POPULATE 100000").is("OK");
    assert!(db.run("INFO stats").text().contains("insight_sample_rate:0.00"));
    db.run("FLUSHALL").is("OK");
    assert!(db.run("INFO stats").text().contains("insight_sample_rate:1.0"));
}

#[test]
fn with_measuring_off_it_says_so_and_takes_no_memory() {
    let mut db = TestServer::with("maxmemory 1mb, maxmemory-policy allkeys-lru, memory-insight no");
    read_through(&mut db, 0..10_000, |_| (200, ""));
    db.run("MEMORY CURVE").fails("ERR nothing is measured");
    assert_eq!(why(&mut db, "k:0", "state history-ms"), "unknown 0");
    assert_eq!(db.info("mem_insight"), 0);
}
