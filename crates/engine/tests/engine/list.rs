//! Lists, and waiting for them.

use crate::harness::TestServer;

#[test]
fn elements_come_off_either_end_and_the_last_takes_the_key() {
    let mut db = TestServer::new();
    db.run("LPUSHX l a").is(0);
    db.run("RPUSH l c d").is(2);
    db.run("LPUSH l b a").is(4);
    db.run("LPOP l").is("a");
    db.run("LPOP l 0").is("[]");
    db.run("LMPOP 2 none l RIGHT COUNT 2").is("[l, [d, c]]");
    assert_eq!(db.events("RPOP l 9"), ["rpop l", "del l"]);
    db.run("LPOP l").is_nil();
}

#[test]
fn indexes_count_from_either_end_and_never_overflow() {
    let mut db = TestServer::new();
    db.run("RPUSH l a b c");
    db.run("LINDEX l -3").is("a");
    db.run("LINDEX l -4").is_nil();
    db.run("LRANGE l -9223372036854775808 9223372036854775807").is("[a, b, c]");
    db.run("LRANGE l 0 -4").is("[]");
    db.run("LSET l 4294967297 x").fails("ERR index out of range");
    db.run("LSET none 0 x").fails("ERR no such key");
}

#[test]
fn searches_start_from_the_end_that_their_sign_picks() {
    let mut db = TestServer::new();
    db.run("RPUSH l a b a c a");
    db.run("LPOS l a RANK -2 COUNT 0").is("[2, 0]");
    db.run("LPOS l c MAXLEN 3").is_nil();
    db.run("LREM l -2 a").is(2);
    db.run("LINSERT l AFTER b x").is(4);
    db.run("LINSERT l BEFORE none x").is(-1);
    db.run("LRANGE l 0 -1").is("[a, b, x, c]");
}

#[test]
fn a_long_list_is_edited_in_the_middle_and_trimmed_back() {
    let mut db = TestServer::new();
    db.run_all((0..20_000).map(|number| format!("RPUSH l {number}")));
    db.run(&format!("LSET l 10000 {}", "x".repeat(100_000))).is("OK");
    db.run("LINSERT l BEFORE 10001 new").is(20_001);
    db.run("LRANGE l 10001 10002").is("[new, 10001]");
    db.audit();
    db.run("LTRIM l 15000 15001").is("OK");
    db.run("LRANGE l 0 -1").is("[14999, 15000]");
    assert!(db.run("MEMORY USAGE l").int() < 100);
}

#[test]
fn rotating_a_list_of_one_keeps_its_deadline() {
    let mut db = TestServer::new();
    db.run("RPUSH l a");
    db.run("EXPIRE l 100");
    assert_eq!(db.events("RPOPLPUSH l l"), ["lpush l", "rpop l"]);
    db.run("TTL l").is(100);
}

#[test]
fn a_move_to_the_wrong_type_loses_nothing() {
    let mut db = TestServer::new();
    db.run("RPUSH l a");
    db.run("SET s v");
    db.run("LMOVE l s LEFT LEFT").fails("WRONGTYPE");
    db.run("LLEN l").is(1);
}

#[test]
fn waiters_are_served_in_order_and_one_that_left_takes_nothing() {
    let mut db = TestServer::new();
    let [gone, first, second] = [(); 3].map(|()| db.connect());
    db.send(gone, "BLPOP q 0");
    db.send(first, "BLPOP other q 0");
    db.send(second, "BLMPOP 0 1 q LEFT COUNT 5");
    db.hang_up(gone);
    db.run("RPUSH q a b c").is(3);
    db.reply(first).is("[q, a]");
    db.reply(second).is("[q, [b, c]]");
}

#[test]
fn a_blocked_move_wakes_those_who_wait_for_its_destination() {
    let mut db = TestServer::new();
    let (mover, taker) = (db.connect(), db.connect());
    db.send(mover, "BLMOVE from to LEFT RIGHT 0");
    db.send(taker, "BRPOP to 0");
    db.run("LPUSH from job");
    db.reply(mover).is("job");
    db.reply(taker).is("[to, job]");
    db.run("EXISTS from to").is(0);
}

#[test]
fn a_wait_ends_on_time_and_never_starts_in_a_transaction() {
    let mut db = TestServer::new();
    let waiter = db.connect();
    db.send(waiter, "BLPOP q 0.5");
    db.advance_millis(499);
    assert!(db.replies(waiter).is_empty());
    db.advance_millis(1);
    db.reply(waiter).is_nil();
    db.run("BLPOP q 1e400").fails("ERR timeout is out of range");
    db.run("MULTI");
    db.run("BRPOPLPUSH q r 0");
    db.run("EXEC").is("[nil]");
}
