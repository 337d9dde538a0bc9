//! SORT.

use crate::harness::TestServer;

#[test]
fn elements_sort_as_numbers_unless_alpha() {
    let mut db = TestServer::new();
    db.run("RPUSH l 10 9 1.0 1 -2");
    db.run("SORT l").is("[-2, 1, 1.0, 9, 10]");
    db.run("SORT_RO l ALPHA DESC LIMIT 1 2").is("[10, 1.0]");
    db.run("SORT l LIMIT 9223372036854775807 9223372036854775807").is("[]");
    db.run("RPUSH l nan");
    db.run("SORT l").fails("ERR One or more scores");
}

#[test]
fn patterns_reach_strings_and_fields_in_any_shard() {
    let mut db = TestServer::new();
    db.run("SADD s a b c");
    db.run("MSET w:a 3 w:b -1");
    db.run("HSET h:a name Ann");
    db.run("SORT s BY w:* GET # GET h:*->name").is("[b, nil, c, nil, a, Ann]");
    db.run("HPEXPIRE h:a 5 FIELDS 1 name");
    db.advance_millis(6);
    db.run("SORT s ALPHA LIMIT 0 1 GET h:*->name").is("[nil]");
}

#[test]
fn a_constant_by_keeps_the_order_but_a_stored_set_is_sorted() {
    let mut db = TestServer::new();
    db.run("ZADD z 1 c 2 a 3 b");
    db.run("SORT z BY nosort DESC LIMIT 0 2").is("[b, a]");
    db.run("SADD s c a b");
    db.run("SORT s BY nosort STORE out").is(3);
    db.run("LRANGE out 0 -1").is("[a, b, c]");
}

#[test]
fn a_stored_result_wakes_waiters_and_an_empty_one_deletes() {
    let mut db = TestServer::new();
    let waiter = db.connect();
    db.run("RPUSH l 2 1");
    db.send(waiter, "BLPOP out 0");
    assert_eq!(db.events("SORT l STORE out"), ["sortstore out", "lpop out"]);
    db.reply(waiter).is("[out, 1]");
    assert_eq!(db.events("SORT none STORE out"), ["del out"]);
    db.run("SORT_RO l STORE out").fails("ERR syntax error");
}

#[test]
fn the_destination_is_told_from_a_pattern_called_store() {
    let mut db = TestServer::new();
    db.run("COMMAND GETKEYS SORT l STORE first GET store STORE last").is("[l, last]");
}
