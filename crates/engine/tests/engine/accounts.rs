use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::harness::TestServer;

/// `K` and `J` are keys, `N` a number, and `V` a value of that length.
const FORMS: &[&str] = &[
    "SET K V",
    "SET K V PX N",
    "APPEND K V",
    "SETRANGE K N x",
    "INCR K",
    "DEL K J",
    "PEXPIRE K N",
    "PERSIST K",
    "RENAME K J",
    "COPY K J REPLACE",
    "MOVE K 1",
    "SWAPDB 0 1",
    "FLUSHDB",
    "MSET K V J V",
    "GETEX K PX N",
    "HSET K N V J V",
    "HPEXPIRE K N FIELDS 1 J",
    "SADD K V N",
    "SUNIONSTORE K J K",
    "ZADD K N V",
    "ZPOPMIN K",
    "RPUSH K V V",
    "LPOP K",
    "LMOVE K J LEFT RIGHT",
    "XADD K MAXLEN 3 * f V",
    "PFADD K N",
    "DEBUG POPULATE N K",
];

/// A form, two keys, a size, and milliseconds to wait.
type Step = (&'static str, i32, i32, usize, u64);

#[test]
fn after_any_commands_the_accounts_equal_a_recount() {
    let size = prop_oneof![1..100usize, 1..5000usize, 1..100_000usize];
    let steps = prop::collection::vec((prop::sample::select(FORMS), 0..12, 0..12, size, 0..30u64), 0..150);
    let policy = prop::sample::select(&["noeviction", "allkeys-lru", "volatile-ttl", "allkeys-lfu"]);
    let config = Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let check = |(steps, policy): (Vec<Step>, &str)| {
        let mut db = TestServer::with(&format!("maxmemory 1mb, maxmemory-policy {policy}"));
        for (form, key, other, size, millis) in steps {
            let words = form.split(' ').map(|word| match word {
                "K" => format!("key{key}"),
                "J" => format!("key{other}"),
                "N" => (size % 3000 + 1).to_string(),
                "V" => "v".repeat(size),
                word => word.into(),
            });
            db.run(&words.collect::<Vec<_>>().join(" "));
            db.advance_millis(millis);
        }
        db.audit();
        db.run("FLUSHALL").is("OK");
        db.run("DEBUG AUDIT").is("[0, 0]");
        Ok(())
    };
    TestRunner::new(config).run(&(steps, policy), check).unwrap();
}

#[test]
fn resident_memory_follows_deletions_with_no_limit_set() {
    let mut db = TestServer::new();
    db.run("DEBUG POPULATE 100000 key 200").is("OK");
    db.run_all((0..100_000).filter(|key| key % 10 != 0).map(|key| format!("DEL key:{key}")));
    (0..3).for_each(|_| db.advance_millis(100));
    assert!(db.info("allocator_resident") < db.info("used_memory") + (2 << 20));
    db.run("STRLEN key:99990").is(200);
    db.audit();
}

#[test]
fn resident_memory_stays_near_the_limit_when_sizes_shift() {
    let mut db = TestServer::with("maxmemory 32mb, maxmemory-policy allkeys-random");
    for size in [50, 1000, 10_000, 50] {
        for batch in 0..8 {
            db.run_all((0..(4 << 20) / size).map(|key| format!("SET {size}:{batch}:{key} {key:0size$}")));
            assert!(db.info("allocator_resident") < (32 << 20) * 105 / 100 + (7 << 20));
        }
    }
}
