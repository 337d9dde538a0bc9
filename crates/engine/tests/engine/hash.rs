use crate::harness::{START_MILLIS, TestServer};

/// Gives `h` the fields `0` to `count - 1`.
fn fill(db: &mut TestServer, count: usize, options: &str) {
    db.run_all((0..count).map(|field| format!("HSETEX h {options} FIELDS 1 {field} v")));
}

#[test]
fn a_small_hash_keeps_its_fields_in_order() {
    let mut db = TestServer::new();
    db.run("HSET h b 1 a 2 c 3").is(3);
    db.run("HSET h a two d 4").is(1);
    db.run("HSETNX h a no").is(0);
    db.run("HDEL h c z").is(1);
    db.run("HGETALL h").is("[b, 1, a, two, d, 4]");
    db.run("HMGET h a z").is("[two, nil]");
    db.run("HSTRLEN h a").is(3);
    db.run("HSET h a 1 b").fails("ERR wrong number of arguments for 'hset'");
    db.run("HELLO 3");
    db.run("HGETALL h").is("{b: 1, a: two, d: 4}");
    db.run("HRANDFIELD h 5 WITHVALUES").is("[[b, 1], [a, two], [d, 4]]");
}

#[test]
fn a_hash_exists_only_while_it_has_a_field() {
    let mut db = TestServer::new();
    db.run("HSETEX h FXX FIELDS 1 a 1").is(0);
    db.run("HEXPIRE h 10 FIELDS 1 a").is("[-2]");
    db.run("HGETDEL h FIELDS 2 a").fails("ERR The `numfields` parameter");
    db.run("EXISTS h").is(0);
    assert_eq!(db.events("HMSET h a 1 b 2"), ["hset h"]);
    db.run("HGETDEL h FIELDS 2 a a").is("[1, nil]");
    assert_eq!(db.events("HDEL h b"), ["hdel h", "del h"]);
    db.audit();
}

#[test]
fn increments_keep_a_deadline_and_hset_removes_it() {
    let mut db = TestServer::new();
    db.run("HSETEX h EX 100 FIELDS 2 n 9223372036854775806 x 0.1").is(1);
    db.run("HINCRBY h n 1").is(i64::MAX);
    db.run("HINCRBY h n 1").fails("ERR increment or decrement would overflow");
    db.run("HINCRBYFLOAT h x 0.2").is("0.3");
    db.run("HINCRBY h x 1").fails("ERR hash value is not an integer");
    db.run("HSETEX h KEEPTTL FIELDS 1 x 5").is(1);
    db.run("HTTL h FIELDS 2 n x").is("[100, 100]");
    db.run("HSET h x 1").is(0);
    db.run("HTTL h FIELDS 3 n x z").is("[100, -1, -2]");
}

#[test]
fn hexpire_obeys_its_conditions() {
    let mut db = TestServer::new();
    db.run("HSET h a 1 b 2 c 3").is(3);
    db.run("HPEXPIRE h 1500 FIELDS 1 a NX").is("[1]");
    db.run("HEXPIRE h 9 NX FIELDS 1 a").is("[0]");
    db.run("HEXPIRETIME h FIELDS 1 a").is(format!("[{}]", START_MILLIS / 1000 + 2));
    db.run("HEXPIRE h 9 GT FIELDS 3 a b z").is("[1, 0, -2]");
    db.run("HEXPIRE h 20 LT FIELDS 2 a b").is("[0, 1]");
    db.run("HEXPIRE h 0 XX FIELDS 2 b c").is("[2, 0]");
    db.run("HPERSIST h FIELDS 3 a b c").is("[1, -2, -1]");
    db.run("HEXPIRE h 9 NX XX FIELDS 1 a").fails("ERR Multiple condition flags");
    db.run("HPEXPIREAT h 70368744177664 FIELDS 1 a").fails("ERR invalid expire time");
}

#[test]
fn hgetex_and_hsetex_announce_what_they_did() {
    let mut db = TestServer::new();
    assert_eq!(db.events("HSETEX h FNX PX 50 FIELDS 2 a 1 b 2"), ["hset h", "hexpire h"]);
    assert!(db.events("HSETEX h FNX FIELDS 2 a 1 c 3").is_empty());
    assert!(db.events("HGETEX h FIELDS 1 a").is_empty());
    assert_eq!(db.events("HGETEX h PERSIST FIELDS 1 a"), ["hpersist h"]);
    db.run("HGETEX h EXAT 1 FIELDS 2 a a").is("[1, nil]");
    assert_eq!(db.events("HSETEX h PXAT 1 FIELDS 1 b 3"), ["hset h", "hdel h", "del h"]);
}

#[test]
fn fields_are_reclaimed_on_time_though_nobody_reads_them() {
    for count in [3, 5000] {
        let mut db = TestServer::new();
        fill(&mut db, count, "PX 100");
        db.run("HSETEX h PX 200 FIELDS 1 last v").is(1);
        db.advance_millis(100);
        assert_eq!(db.info("expired_subkeys"), 0);
        db.advance_millis(1);
        assert_eq!(db.info("expired_subkeys"), count as i64);
        assert_eq!(db.events_during(|db| db.advance_millis(100)), ["hexpired h", "del h"]);
        db.run("DBSIZE").is(0);
        db.audit();
    }
}

#[test]
fn expired_fields_that_await_reclaiming_do_not_show() {
    let mut db = TestServer::with("active-expire-strategy sampled, hz 1");
    fill(&mut db, 20_000, "PX 100");
    db.run("HSET h stays 1").is(1);
    db.advance_millis(101);
    db.run("HGETALL h").is("[stays, 1]");
    db.run("HRANDFIELD h").is("stays");
    db.run("HRANDFIELD h -2").is("[stays, stays]");
    db.run("HSCAN h 0 COUNT 100000 NOVALUES").is("[0, [stays]]");
    db.run("HMGET h 1 2 3").is("[nil, nil, nil]");
    db.run("HDEL h 1 2 3").is(0);
    db.run("HSET h 4 v 5 v 6 v").is(3);
    db.run("HINCRBY h 7 1").is(1);
    assert!(db.info("expired_subkeys") < 10_000);
}

#[test]
fn only_a_field_that_really_expires_aborts_exec() {
    for (count, wait, reply) in [(1, 150, "[]"), (1000, 150, "[]"), (1000, 250, "nil")] {
        let mut db = TestServer::new();
        fill(&mut db, count, "");
        db.run("HPEXPIRE h 100 FIELDS 1 0").is("[1]");
        db.run("HPEXPIRE h 200 FIELDS 1 0").is("[1]");
        db.run("WATCH h").is("OK");
        db.advance_millis(wait);
        db.run("MULTI").is("OK");
        db.run("EXEC").is(reply);
    }
}

#[test]
fn deadlines_follow_a_hash_that_is_renamed_or_copied() {
    let mut db = TestServer::new();
    fill(&mut db, 1000, "PX 100");
    db.run("COPY h twin").is(1);
    db.run("RENAME h moved").is("OK");
    db.advance_millis(101);
    db.run("DBSIZE").is(0);
}

#[test]
fn a_pipeline_over_large_values_of_every_kind_gives_each_command_its_own_reply() {
    let mut db = TestServer::new();
    let adds = ["HSET h # v#", "SADD s #", "ZADD z # #", "RPUSH l ########", "XADD x * f #"];
    db.run_all((0..2000).flat_map(|index| adds.map(|add| add.replace('#', &index.to_string()))));
    let reads = ["HGET h #", "SISMEMBER s #", "ZSCORE z #", "ZSCORE h #", "HGET l #", "SISMEMBER x #", "HGET none #"];
    let commands: Vec<_> =
        (1900..2100).flat_map(|index| reads.map(|read| read.replace('#', &index.to_string()))).collect();
    let alone: Vec<_> = commands.iter().flat_map(|command| db.run_all([command.clone()])).collect();
    assert_eq!(alone[0].to_string(), "v1900");
    assert_eq!(db.run_all(commands), alone);
}
