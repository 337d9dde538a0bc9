use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use ebb_resp::Frame;

use crate::harness::TestServer;

const LIMIT: i64 = 2 << 20;

fn cache(policy: &str, workers: usize) -> TestServer {
    TestServer::with(&format!("maxmemory {LIMIT}, maxmemory-policy {policy}, io-threads {workers}"))
}

/// Writes 200-byte values, and returns how many were refused.
fn fill(db: &mut TestServer, prefix: &str, keys: Range<usize>, options: &str) -> usize {
    let replies = db.run_all(keys.map(|key| format!("SET {prefix}{key} {key:0200} {options}")));
    replies.iter().filter(|reply| matches!(reply, Frame::Error(_))).count()
}

fn present(db: &mut TestServer, prefix: &str) -> usize {
    db.run(&format!("KEYS {prefix}*")).0.items().len()
}

#[test]
fn noeviction_refuses_growth_but_serves_reads_and_deletes() {
    let mut db = cache("noeviction", 2);
    assert!(fill(&mut db, "k", 0..12_000, "") > 0);
    db.run("SET more v").fails("OOM");
    db.run("STRLEN k0").is(200);
    db.run("DEL k0 k1 k2").is(3);
    db.run("SET more v").is("OK");
    assert_eq!(db.info("evicted_keys"), 0);
}

#[test]
fn resident_memory_that_no_account_sees_takes_room_from_keys_while_it_lasts() {
    let mut db = TestServer::with("maxmemory 32mb, maxmemory-policy allkeys-lru");
    let mut keys = 0..;
    let mut megabytes_after = |resident_megabytes: usize, ticks| {
        db.set_resident(resident_megabytes << 20);
        (0..ticks).for_each(|_| db.advance_millis(100));
        db.run_all(keys.by_ref().take(4000).map(|key| format!("SETRANGE k{key} 10000 x")));
        db.info("used_memory") >> 20
    };
    assert!(megabytes_after(6, 100) >= 31);
    assert!(megabytes_after(1000, 1) >= 31, "one reading counts for little");
    assert!((24..29).contains(&megabytes_after(1000, 100)));
    assert!(megabytes_after(6, 1100) >= 31);
}

#[test]
fn every_evicting_policy_holds_the_limit_and_refuses_nothing() {
    for order in [
        "allkeys-lru",
        "allkeys-lrm",
        "allkeys-lfu",
        "allkeys-random",
        "volatile-lru",
        "volatile-lrm",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ] {
        let mut db = cache(order, 2);
        assert_eq!(fill(&mut db, "k", 0..20_000, "EX 1000"), 0, "{order}");
        let large = db.run_all((0..300).map(|key| format!("SET large{key} {key:010000} EX 2000")));
        assert!(large.iter().all(|reply| reply.to_string() == "OK"), "{order}");
        let charged = db.info("used_memory") - db.info("mem_not_counted_for_evict");
        assert!((LIMIT * 98 / 100..=LIMIT).contains(&charged), "{order}: {charged}");
        db.audit();
    }
}

#[test]
fn volatile_policies_take_every_key_with_a_deadline_and_no_other() {
    for order in ["lru", "lrm", "lfu", "random", "ttl"] {
        let mut db = cache(&format!("volatile-{order}"), 2);
        fill(&mut db, "temporary", 0..20, "EX 1000");
        let refused = fill(&mut db, "lasting", 0..12_000, "");
        assert_eq!((present(&mut db, "temporary"), present(&mut db, "lasting")), (0, 12_000 - refused), "{order}");
    }
}

#[test]
fn volatile_ttl_evicts_in_exact_order_of_deadline() {
    let (mut db, mut seconds) = (cache("volatile-ttl", 2), (1000..9000).collect::<Vec<_>>());
    fastrand::Rng::with_seed(2).shuffle(&mut seconds);
    db.run_all(seconds.iter().map(|seconds| format!("SET {seconds} {seconds:0200} EX {seconds}")));
    let evicted = db.events_during(|db| _ = fill(db, "lasting", 0..4000, ""));
    let evicted: Vec<usize> = evicted.iter().filter_map(|event| event.strip_prefix("evicted ")?.parse().ok()).collect();
    assert!(evicted.len() > 1000);
    assert_eq!(evicted, (1000..1000 + evicted.len()).collect::<Vec<_>>());
}

#[test]
fn dead_keys_go_before_live_ones_and_before_a_refusal() {
    for policy in ["allkeys-lru", "noeviction"] {
        let mut db = cache(policy, 2);
        db.run("DEBUG SET-ACTIVE-EXPIRE 0").is("OK");
        fill(&mut db, "live", 0..6000, "");
        db.run("SELECT 5").is("OK");
        fill(&mut db, "dead", 0..2500, "PX 10");
        db.run("SELECT 0").is("OK");
        db.advance_millis(11);
        assert_eq!(fill(&mut db, "new", 0..2400, ""), 0);
        assert_eq!(db.info("evicted_keys"), 0);
    }
}

/// The clock stands still throughout, which is where a one-second LRU evicts at random.
#[test]
fn lru_misses_about_as_often_as_exact_lru() {
    for workers in [1, 2] {
        let (mut db, mut rng) = (cache("allkeys-lru", workers), fastrand::Rng::with_seed(3));
        let trace: Vec<_> = (0..120_000).map(|step| step / 20 + (rng.f64().powi(3) * 40_000.0) as usize).collect();
        let replies = db.run_all(trace.iter().map(|key| format!("SET {key:06} {key:0200} GET")));
        let misses = replies.iter().filter(|reply| **reply == Frame::NullBulk).count();
        let (capacity, mut last_use, mut by_age, mut exact) =
            (db.run("DBSIZE").int() as usize, HashMap::new(), BTreeMap::new(), 0);
        for (step, key) in trace.iter().enumerate() {
            exact += usize::from(last_use.insert(key, step).and_then(|last| by_age.remove(&last)).is_none());
            by_age.insert(step, key);
            if by_age.len() > capacity {
                last_use.remove(by_age.pop_first().unwrap().1);
            }
        }
        assert!(misses * 100 <= exact * 102, "{misses} against {exact}");
    }
}

#[test]
fn a_key_idle_for_200_days_or_a_billion_ticks_is_still_the_oldest() {
    let mut db = cache("allkeys-lru", 2);
    fill(&mut db, "ancient", 0..2000, "");
    db.advance(Duration::from_secs(200 * 86_400));
    (0..8).for_each(|_| db.run("DEBUG SKIP-TICKS 134217728").is("OK"));
    db.run("OBJECT IDLETIME ancient0").is(200 * 86_400);
    fill(&mut db, "new", 0..8000, "");
    assert!(present(&mut db, "new") >= 7990 && present(&mut db, "ancient") < 1500);
}

#[test]
fn lru_finds_a_few_large_cold_keys_among_many_small_hot_ones() {
    let mut db = cache("allkeys-lru", 1);
    db.run("DEBUG POPULATE 10000 hot").is("OK");
    for round in 0..30 {
        db.run_all((0..10_000).map(|key| format!("GET hot:{key}")));
        db.run_all((0..50).map(|key| format!("SET cold:{round}:{key} {key:010000}")));
    }
    assert!(present(&mut db, "hot") >= 9900);
}

#[test]
fn lrm_ignores_reads_and_lru_does_not() {
    for (policy, idle) in [("allkeys-lrm", 10), ("allkeys-lru", 0), ("noeviction", 0)] {
        let mut db = cache(policy, 2);
        db.run("SET k v").is("OK");
        db.advance_millis(10_000);
        db.run("GET k").is("v");
        db.run("OBJECT IDLETIME k").is(idle);
        db.run("APPEND k w").is(2);
        db.run("OBJECT IDLETIME k").is(0);
    }
}

#[test]
fn looking_at_a_key_is_not_using_it() {
    let mut db = cache("allkeys-lru", 2);
    db.run("SET k v").is("OK");
    db.advance_millis(10_000);
    db.run_all(
        ["EXISTS k", "TYPE k", "TTL k", "OBJECT ENCODING k", "SCAN 0", "CLIENT NO-TOUCH ON", "GET k"].map(String::from),
    );
    db.run("OBJECT IDLETIME k").is(10);
    db.run("TOUCH k").is(1);
    db.run("OBJECT IDLETIME k").is(0);
}

/// The table is the one in Redis's documentation, whose figures are single runs.
#[test]
fn the_lfu_counter_follows_the_published_table() {
    for (factor, hits, published) in [
        (0, 100, 104),
        (0, 1000, 255),
        (1, 100, 18),
        (1, 1000, 49),
        (10, 100, 10),
        (10, 1000, 18),
        (10, 100_000, 142),
        (100, 100, 8),
        (100, 1000, 11),
        (100, 100_000, 49),
    ] {
        let mut db = TestServer::with(&format!("maxmemory-policy allkeys-lfu, lfu-log-factor {factor}"));
        let counts = (0..10).map(|key| {
            db.run(&format!("SET {key} v"));
            db.run_all((0..(hits - 1) / 99).map(|_| format!("TOUCH{}", format!(" {key}").repeat(99))));
            db.run(&format!("OBJECT FREQ {key}")).int()
        });
        let mean = counts.sum::<i64>() as f64 / 10.0;
        assert!(
            (mean - published as f64).abs() <= 2.0 + published as f64 / 20.0,
            "factor {factor}, {hits} hits: {mean}"
        );
    }
}

#[test]
fn the_lfu_counter_decays_by_idle_time_even_across_the_wrap() {
    let mut db = TestServer::with("maxmemory-policy allkeys-lfu, lfu-log-factor 0, lfu-decay-time 2");
    db.advance(Duration::from_secs(((1 << 22) - 3) * 60));
    db.run_all(std::iter::once("SET k v".into()).chain((0..20).map(|_| "GET k".into())));
    db.run("OBJECT FREQ k").is(25);
    db.advance(Duration::from_secs(7 * 60));
    db.run("OBJECT FREQ k").is(22);
    db.run("GET k").is("v");
    db.advance(Duration::from_secs(60));
    db.run("OBJECT FREQ k").is(23);
    db.run("CONFIG SET lfu-decay-time 0").is("OK");
    db.advance(Duration::from_secs(86_400));
    db.run("OBJECT FREQ k").is(23);
}

#[test]
fn lfu_keeps_hot_keys_through_a_scan() {
    let mut db = cache("allkeys-lfu", 2);
    (0..3).for_each(|_| _ = fill(&mut db, "hot", 0..1000, ""));
    fill(&mut db, "scan", 0..40_000, "");
    assert_eq!(present(&mut db, "hot"), 1000);
}

#[test]
fn a_change_of_policy_keeps_what_is_known_of_each_key() {
    let mut db = cache("allkeys-lru", 2);
    db.run("SET k v").is("OK");
    db.advance_millis(120_000);
    db.run("CONFIG SET maxmemory-policy allkeys-lfu").is("OK");
    db.run("OBJECT FREQ k").is(3);
    db.run("GET k").is("v");
    db.advance_millis(180_000);
    db.run("CONFIG SET maxmemory-policy allkeys-lru").is("OK");
    db.run("OBJECT IDLETIME k").is(180);
}

#[test]
fn a_value_that_can_never_fit_costs_no_key() {
    for (policy, size) in [("allkeys-lru", 3 << 20), ("volatile-lru", 3 << 19), ("noeviction", 1 << 20)] {
        let mut db = cache(policy, 2);
        fill(&mut db, "lasting", 0..4000, "");
        fill(&mut db, "temporary", 0..4000, "EX 100");
        db.run(&format!("SET huge {}", "x".repeat(size))).fails("OOM");
        db.run(&format!("SETRANGE huge {size} x")).fails("OOM");
        db.run("DBSIZE").is(8000);
    }
}

#[test]
fn a_large_value_may_be_replaced_when_memory_is_nearly_full() {
    let mut db = cache("noeviction", 2);
    (0..2).for_each(|_| db.run(&format!("SET large {}", "x".repeat(3 << 19))).is("OK"));
}

#[test]
fn lowering_the_limit_evicts_down_to_it() {
    let mut db = cache("allkeys-lru", 2);
    fill(&mut db, "k", 0..8000, "");
    db.run("CONFIG SET maxmemory 500kb").is("OK");
    assert!((480_000..=512_000).contains(&(db.info("used_memory") - db.info("mem_not_counted_for_evict"))));
    db.run("STRLEN k7999").is(200);
}

/// Reads each key, stores it on a miss, and returns the share of hits.
fn hit_ratio(db: &mut TestServer, keys: impl Iterator<Item = (String, usize)>) -> f64 {
    db.run("CONFIG RESETSTAT").is("OK");
    let keys: Vec<_> = keys.collect();
    for keys in keys.chunks(50) {
        let replies = db.run_all(keys.iter().map(|(key, _)| format!("GET {key}")));
        let missed = keys.iter().zip(replies).filter(|(_, reply)| reply.to_string() == "nil");
        db.run_all(missed.map(|((key, len), _)| format!("SET {key} {}", "x".repeat(*len))));
    }
    db.info("keyspace_hits") as f64 / keys.len() as f64
}

#[test]
fn the_adaptive_policy_resists_scans_follows_a_shift_holds_part_of_a_loop_and_weighs_size() {
    let (mut db, mut rng) =
        (TestServer::with("maxmemory 500kb, maxmemory-policy allkeys-adaptive"), fastrand::Rng::with_seed(1));
    for hot in ["first", "second"] {
        let mut mixed = |start| -> Vec<_> {
            let key = |index: usize| {
                if index.is_multiple_of(4) { format!("{hot}{}", rng.u32(..2000)) } else { format!("{hot}scan{index}") }
            };
            (start..start + 60_000).map(key).map(|key| (key, 100)).collect()
        };
        hit_ratio(&mut db, mixed(0).into_iter());
        assert!(hit_ratio(&mut db, mixed(60_000).into_iter()) > 0.23, "{hot}");
    }
    let laps = |laps: usize| (0..6000 * laps).map(|index| (format!("loop{}", index % 6000), 100));
    hit_ratio(&mut db, laps(15));
    assert!(hit_ratio(&mut db, laps(5)) > 0.4);

    let mut sized = || -> Vec<_> {
        (0..40_000).map(|_| rng.usize(..4000)).map(|key| (format!("sized{key}"), [2000, 20][key % 2])).collect()
    };
    hit_ratio(&mut db, sized().into_iter());
    assert!(hit_ratio(&mut db, sized().into_iter()) > 0.48);
    db.audit();
}
