use std::time::Duration;

use ebb_resp::Frame;

use crate::harness::{START_MILLIS, TestServer};

#[test]
fn a_key_lives_through_its_last_millisecond_and_then_goes_unread() {
    let mut db = TestServer::new();
    db.run("SET k v PX 50").is("OK");
    assert_eq!(db.wait, Duration::from_millis(51));
    db.advance_millis(50);
    db.run("PTTL k").is(0);
    assert_eq!(db.events_during(|db| db.advance_millis(1)), ["expired k"]);
    db.run("DBSIZE").is(0);
}

#[test]
fn no_command_sees_a_dead_key() {
    for (command, reply) in [
        ("GET k", "nil"),
        ("EXISTS k", "0"),
        ("TYPE k", "none"),
        ("TTL k", "-2"),
        ("KEYS *", "[]"),
        ("SCAN 0", "[0, []]"),
        ("RANDOMKEY", "nil"),
        ("DEL k", "0"),
        ("PERSIST k", "0"),
        ("EXPIRE k 10", "0"),
        ("INCR k", "1"),
        ("SETNX k v", "1"),
        ("COPY k j", "0"),
        ("MOVE k 1", "0"),
        ("RENAME k j", "-ERR no such key"),
        ("MEMORY USAGE k", "nil"),
    ] {
        let mut db = TestServer::new();
        db.run("DEBUG SET-ACTIVE-EXPIRE 0").is("OK");
        db.run("SET k 5 PX 10").is("OK");
        db.advance_millis(11);
        db.run(command).is(reply);
        assert_eq!(db.info("expired_keys"), 1, "{command}");
    }
}

#[test]
fn conditions_treat_no_deadline_as_an_infinite_one() {
    let mut db = TestServer::new();
    db.run("SET k v").is("OK");
    for (options, applied) in
        [("50 XX", 0), ("50 GT", 0), ("50 LT", 1), ("60 NX", 0), ("50 GT", 0), ("60 GT", 1), ("70 LT", 0)]
    {
        db.run(&format!("EXPIRE k {options}")).is(applied);
    }
    db.run("PEXPIRETIME k").is(START_MILLIS + 60_000);
    assert_eq!(db.events("EXPIRE k -1"), ["del k"]);
}

#[test]
fn deadlines_span_64_bits_and_overflow_is_refused() {
    let mut db = TestServer::new();
    db.run("SET k v PXAT 9223372036854775807").is("OK");
    for command in ["EXPIRE k 9223372036854776", "PEXPIRE k 9223372036854775807", "EXPIREAT k -9223372036854776"] {
        db.run(command).fails("ERR invalid expire time");
    }
    db.run("PEXPIRETIME k").is(i64::MAX);
    db.run("EXPIRETIME k").is(9_223_372_036_854_776_i64);
}

#[test]
fn every_key_goes_exactly_at_its_deadline_over_200_days() {
    let (mut db, mut rng) = (TestServer::new(), fastrand::Rng::with_seed(1));
    let days: Vec<_> = (0..5000).map(|_| rng.u64(1..=200)).collect();
    db.run_all(days.iter().enumerate().map(|(key, _)| format!("SET {key} v EX {}", rng.u64(1..=200) * 86_400)));
    db.run_all(days.iter().enumerate().map(|(key, day)| format!("EXPIRE {key} {}", day * 86_400)));
    db.advance_millis(1);
    for today in 1..=200 {
        db.advance_millis(86_400_000 - 1);
        db.run("DBSIZE").is(days.iter().filter(|&&day| day >= today).count());
        db.advance_millis(1);
        db.run("DBSIZE").is(days.iter().filter(|&&day| day > today).count());
    }
    db.audit();
}

#[test]
fn deadlines_follow_the_wall_clock_and_move_with_their_keys() {
    let mut db = TestServer::new();
    db.run_all(["SET a v EX 100", "RENAME a b", "COPY b c DB 2", "MOVE b 1", "SWAPDB 1 3"].map(String::from));
    db.jump(-1_000_000);
    db.advance_millis(1_000_000);
    assert_eq!(db.info("expired_keys"), 0);
    db.jump(100_001);
    assert_eq!(db.info("expired_keys"), 2);
}

#[test]
fn a_wall_clock_that_jumps_far_either_way_neither_spins_nor_ends_a_wait() {
    const CENTURY: i64 = 100 * 365 * 86_400_000;
    for settings in ["maxmemory-policy allkeys-lfu", "maxmemory-policy volatile-ttl, active-expire-strategy sampled"] {
        let mut db = TestServer::with(&format!("maxmemory 16mb, timeout 100, {settings}"));
        let (waiter, idle) = (db.connect(), db.connect());
        db.send(waiter, "BLPOP nothing 10");
        db.run("XGROUP CREATE log readers 0 MKSTREAM").is("OK");
        for jump in [-START_MILLIS, CENTURY, -CENTURY / 3, 15 * CENTURY, -15 * CENTURY, 1, -1] {
            db.run_all(["SET k v PX 1000", "HSETEX h PX 1000 FIELDS 1 f v"].map(String::from));
            db.jump(jump);
            db.advance_millis(100);
            assert!(db.wait.as_millis() >= 50, "{jump}");
            db.run("EXISTS k h").is(if jump > 1000 { 0 } else { 2 });
            let commands = ["XADD log * a b", "XREADGROUP GROUP readers a STREAMS log >", "XPENDING log readers - + 9"];
            let replies = db.run_all(commands.into_iter().chain(["TTL k", "INFO", "TIME"]).map(String::from));
            assert!(!replies.iter().any(|reply| matches!(reply, Frame::Error(_))), "{replies:?}");
            db.audit();
        }
        assert!(db.replies(waiter).is_empty() && !db.is_closed(idle));
        db.advance_millis(9400);
        db.reply(waiter).is_nil();
    }
}

#[test]
fn the_sampled_cycle_repeats_only_while_many_are_dead() {
    let mut db = TestServer::with("active-expire-strategy sampled");
    db.run_all((0..2000).map(|key| format!("SET short:{key} v PX 10")));
    db.advance_millis(50);
    db.run("DBSIZE").is(2000);
    db.advance_millis(50);
    db.run("DBSIZE").is(0);

    db.run_all((0..2000).map(|key| format!("SET {key} v PX {}", if key % 20 == 0 { 10 } else { 1_000_000 })));
    db.advance_millis(100);
    assert!(db.run("DBSIZE").int() > 1980);
    db.run("CONFIG SET active-expire-strategy deadline").is("OK");
    db.run("DBSIZE").is(1900);
}

#[test]
fn nothing_expires_during_a_pause_yet_dead_keys_are_hidden() {
    let mut db = TestServer::new();
    db.run("SET k v PX 10").is("OK");
    db.run("CLIENT PAUSE 1000 WRITE").is("OK");
    db.advance_millis(500);
    db.run("GET k").is_nil();
    db.run("RANDOMKEY").is_nil();
    assert_eq!(db.info("expired_keys"), 0);
    db.advance_millis(500);
    assert_eq!(db.info("expired_keys"), 1);
}
