//! KEYRULE and BLESS.

use crate::harness::{START_MILLIS, TestServer};

fn fill(db: &mut TestServer, prefix: &str, count: usize, options: &str) -> usize {
    let value = "x".repeat(100);
    let replies = db.run_all((0..count).map(|index| format!("SET {prefix}{index} {value} {options}")));
    replies.iter().filter(|reply| reply.to_string() == "OK").count()
}

fn count(db: &mut TestServer, pattern: &str) -> usize {
    db.run(&format!("KEYS {pattern}")).0.items().len()
}

/// The keys and bytes of the first rule.
fn usage(db: &mut TestServer) -> [usize; 2] {
    let list = db.run("KEYRULE LIST").0;
    [15, 17].map(|field| list.items()[0].items()[field].to_string().parse().unwrap())
}

#[test]
fn protected_and_blessed_keys_outlast_a_flood_under_every_policy() {
    for policy in
        ["allkeys-lru", "allkeys-random", "allkeys-adaptive", "volatile-lfu", "volatile-ttl", "volatile-adaptive"]
    {
        let mut db = TestServer::with(&format!("maxmemory 1mb, maxmemory-policy {policy}"));
        fill(&mut db, "lock:", 2000, "EX 10");
        fill(&mut db, "lock:weak:", 100, "EX 10");
        db.run("SET dear 1 EX 10").is("OK");
        db.run("BLESS SET dear NO-EVICT").is(1);
        db.run("KEYRULE SET lock: PROTECT").is("OK");
        db.run("KEYRULE SET lock:weak:").is("OK");
        assert_eq!(fill(&mut db, "cache:", 40_000, "EX 100"), 40_000, "{policy}");
        assert_eq!(count(&mut db, "lock:[0-9]*") + count(&mut db, "dear"), 2001, "{policy}");
        assert!(count(&mut db, "lock:weak:*") < 50, "{policy}");
        db.audit();
        db.advance_millis(10_001);
        assert_eq!(count(&mut db, "lock:*") + count(&mut db, "dear"), 0);
    }
}

#[test]
fn the_last_unprotected_keys_are_found_and_then_writes_are_refused() {
    let mut db = TestServer::with("maxmemory 2mb, maxmemory-policy allkeys-lru");
    db.run("KEYRULE SET lock: PROTECT").is("OK");
    fill(&mut db, "cache:", 5, "");
    let stored = fill(&mut db, "lock:", 30_000, "");
    assert!(stored < 30_000 && db.run("DBSIZE").int() as usize == stored);
    db.run("SET cache:more 1").fails("OOM");
    db.run("BLESS SET lock:1 NO-EVICT").fails("OOM");
    db.run("KEYRULE DEL lock:").is(1);
    db.run("SET cache:more 1").is("OK");
    db.audit();
}

#[test]
fn a_huge_write_that_only_protected_keys_could_make_room_for_evicts_nothing() {
    let mut db = TestServer::with("maxmemory 2mb, maxmemory-policy allkeys-lru");
    db.run("KEYRULE SET lock: PROTECT").is("OK");
    fill(&mut db, "lock:", 12_000, "");
    fill(&mut db, "cache:", 100, "");
    db.run(&format!("SET huge {}", "x".repeat(1 << 20))).fails("OOM");
    assert_eq!(db.info("evicted_keys"), 0);
}

#[test]
fn a_few_keys_are_brought_down_to_a_new_quota_at_once() {
    let mut db = TestServer::with("maxmemory-policy allkeys-lru");
    fill(&mut db, "q:", 100, "");
    db.run("KEYRULE SET q: QUOTA 1kb").is("OK");
    assert!((1..=9).contains(&count(&mut db, "q:*")));
}

#[test]
fn a_quota_evicts_its_own_oldest_keys_and_takes_in_those_that_were_there() {
    let mut db = TestServer::with("maxmemory-policy allkeys-lru");
    fill(&mut db, "other:", 20_000, "");
    fill(&mut db, "q:", 3000, "");
    db.run("KEYRULE SET q: QUOTA 20kb").is("OK");
    let [_, bytes] = usage(&mut db);
    assert!((19_000..=20_480).contains(&bytes), "{bytes}");
    for index in 0..1000 {
        db.run(&format!("RPUSH q:list{index} {}", "y".repeat(1 + index % 300))).is(1);
        db.run("GET q:hot");
        db.run("SET q:hot 1 NX");
        assert!(usage(&mut db)[1] <= 20_480);
    }
    assert_eq!(
        (usage(&mut db)[0], count(&mut db, "other:*"), count(&mut db, "q:[0-9]*")),
        (count(&mut db, "q:*"), 20_000, 0)
    );
    assert!(db.run("MEMORY WHY q:list800").text().contains("evicted-by, quota"));
    db.run(&format!("SET q:huge {}", "x".repeat(30_000))).fails("OOM command not allowed when key rule \"q:\"");
    db.audit();
}

#[test]
fn a_quota_that_may_not_evict_refuses_growth_however_it_comes() {
    for (policy, option) in [("noeviction", ""), ("allkeys-lru", "PROTECT"), ("volatile-lru", "")] {
        let mut db = TestServer::with(&format!("maxmemory-policy {policy}"));
        db.run(&format!("KEYRULE SET q: QUOTA 5000 {option}")).is("OK");
        assert!((38..=45).contains(&fill(&mut db, "q:", 100, "")) && usage(&mut db)[1] <= 5000);
        assert_eq!(fill(&mut db, "q:", 10, ""), 10, "a value of the same size fits");
        db.run(&format!("SET outside {}", "x".repeat(500))).is("OK");
        for command in
            ["RENAME outside q:in", "COPY outside q:in", "EVAL \"return redis.call('rename', 'outside', 'q:in')\" 0"]
        {
            db.run(command).fails("OOM");
        }
        db.run("RENAME q:1 q:x").is("OK");
        db.run("DEL q:2 q:3 q:4 q:5 q:6 q:7").is(6);
        db.run("RENAME outside q:in").is("OK");
    }
}

#[test]
fn a_default_ttl_covers_keys_stored_without_one_until_they_are_persisted() {
    let mut db = TestServer::new();
    fill(&mut db, "c:old", 5000, "");
    db.run("KEYRULE SET c: DEFAULT-TTL 60").is("OK");
    db.run_all(
        [
            "SET c:set 1",
            "SADD c:sadd a",
            "SET c:own 1 EX 5",
            "SET moved 1",
            "RENAME moved c:moved",
            "SET c:kept 1",
            "PERSIST c:kept",
            "INCR c:kept",
        ]
        .map(String::from),
    );
    db.run("KEYRULE SET other: PROTECT").is("OK");
    for (key, ttl) in [("old4999", 60), ("set", 60), ("sadd", 60), ("own", 5), ("moved", 60), ("kept", -1)] {
        db.run(&format!("TTL c:{key}")).is(ttl);
    }
    db.advance_millis(60_001);
    db.run("KEYS *").is("[c:kept]");
    db.audit();
}

#[test]
fn a_sliding_key_lives_while_it_is_used_and_its_copies_never_die_first() {
    let mut db = TestServer::new();
    let replica = db.connect();
    db.run("KEYRULE SET s: SLIDING 16").is("OK");
    db.send(replica, "SYNC");
    db.take_bytes(replica);
    db.run("HSET s:1 user ann").is(1);
    let mut logged = Vec::new();
    for step in 1..=300 {
        db.advance_millis(100);
        db.run("HGET s:1 user").is("ann");
        db.run("PTTL s:1").is(16_000);
        let deadlines =
            db.replies(replica).into_iter().flat_map(|it| it.items().get(2)?.to_string().parse::<i64>().ok());
        logged.extend(deadlines);
        assert!(*logged.last().unwrap() >= START_MILLIS + step * 100 + 16_000);
    }
    assert_eq!(logged.len(), 31);
    db.advance_millis(15_000);
    db.run("EXISTS s:1").is(1);
    db.advance_millis(1001);
    db.run("DBSIZE").is(0);
}

#[test]
fn a_feed_gets_one_entry_for_each_removal_and_serves_consumer_groups() {
    let mut db = TestServer::new();
    let consumer = db.connect();
    db.run("KEYRULE SET cart: FEED gone 3").is("OK");
    db.run("XGROUP CREATE gone g $ MKSTREAM").is("OK");
    db.send(consumer, "XREADGROUP GROUP g c BLOCK 0 STREAMS gone >");
    db.run_all(
        ["SELECT 2", "SET cart:1 apples PX 5", "SET cart:2 deleted PX 5", "DEL cart:2", "SELECT 0"].map(String::from),
    );
    db.advance_millis(6);
    db.reply(consumer).is(format!(
        "[[gone, [[{}-0, [event, expired, db, 2, key, cart:1, type, string, value, apples]]]]]",
        START_MILLIS + 6
    ));

    db.run_all(
        [
            "DEBUG SET-ACTIVE-EXPIRE 0",
            "SETRANGE cart:big 70000 x",
            "SADD cart:set a",
            "PEXPIRE cart:big 1",
            "PEXPIRE cart:set 1",
        ]
        .map(String::from),
    );
    let payload = db.run("DUMP cart:set").0;
    db.advance_millis(2);
    db.run("MSET cart:big new cart:set new").is("OK");
    let entries = db.run("XRANGE gone - +").0;
    assert!(entries.items()[1].to_string().ends_with("key, cart:big, type, string, omitted, 70001]]"));
    assert_eq!(entries.items()[2].items()[1].items()[9], payload);

    db.run("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1").is("OK");
    db.run("KEYS *").is("[gone]");
    db.run("XLEN gone").is(3);
    assert!(db.run("XREVRANGE gone + - COUNT 1").text().contains("event, evicted"));
    db.audit();
}

#[test]
fn a_bad_rule_is_refused_and_changes_nothing() {
    let mut db = TestServer::new();
    db.run("SET text 1").is("OK");
    db.run("KEYRULE SET a: FEED text 5").fails("WRONGTYPE");
    for rule in [
        "a: FEED a:log 5",
        "a: FEED log",
        "a: QUOTA 0",
        "a: QUOTA lots",
        "a: SLIDING -1",
        "a: PROTECT protect",
        "a: KEEP",
    ] {
        db.run(&format!("KEYRULE SET {rule}")).fails("ERR");
    }
    db.run("KEYRULE LIST").is("[]");
    db.run("KEYRULE DEL a:").is(0);
    db.run("KEYRULE SET a: feed log 5 quota 1.5kb").is("OK");
    db.run("SET log text").fails("ERR The key is the stream of a FEED");
    db.run("KEYRULE LIST").is("[[prefix, a:, feed, log, feed-maxlen, 5, protect, 0, quota, 1536, default-ttl, 0, sliding, 0, keys, 0, bytes, 0]]");
    db.run("ACL SETUSER narrow on nopass ~a:* +@all").is("OK");
    db.run("AUTH narrow any").is("OK");
    db.run("KEYRULE SET b: FEED a:leak 5").fails("NOPERM");
}

#[test]
fn a_blessing_stays_through_overwrites_and_follows_a_rename_but_not_a_copy() {
    let mut db = TestServer::new();
    db.run("BLESS SET k NO-EVICT").fails("ERR no such key");
    db.run("SET k 1").is("OK");
    assert_eq!(db.events("BLESS SET k NO-EVICT"), ["bless k"]);
    db.run("BLESS SET k NO-EVICT").is(0);
    db.run_all(
        ["SET k longer-than-before EX 9", "RENAME k moved", "COPY moved copy", "COPY copy moved REPLACE"]
            .map(String::from),
    );
    db.run("BLESS GET moved").is("[NO-EVICT]");
    db.run("BLESS GET copy").is("[]");
    db.run("BLESS SCAN 0 NO-EVICT").is("[0, [moved]]");
    assert_eq!(db.info("blessed_keys"), 1);
    assert_eq!(db.events("BLESS CLEAR moved NO-EVICT"), ["unbless moved"]);
    db.run("BLESS CLEAR moved NO-EVICT").is(0);
}
