use std::collections::BTreeSet;

use crate::harness::TestServer;

#[test]
fn a_small_set_of_integers_is_in_numeric_order() {
    let mut db = TestServer::new();
    db.run("SADD s 10 -3 9 9").is(3);
    db.run("SMEMBERS s").is("[-3, 9, 10]");
    db.run("SMISMEMBER s 9 09").is("[1, 0]");
    db.run("SREM s 9 8").is(1);
    db.run("SCARD s").is(2);
}

#[test]
fn a_write_without_effect_does_not_abort_exec() {
    let mut db = TestServer::new();
    db.run("SADD s a").is(1);
    db.run("WATCH s missing").is("OK");
    for idle in ["SADD s a", "SREM s b", "SPOP s 0", "SMOVE s s a", "SINTERSTORE missing s other"] {
        assert!(db.events(idle).is_empty(), "{idle}");
    }
    db.run("MULTI").is("OK");
    db.run("EXEC").is("[]");
}

#[test]
fn smove_checks_both_types_before_it_takes_anything() {
    let mut db = TestServer::new();
    db.run("SADD from a").is(1);
    db.run("SET text x").is("OK");
    db.run("SMOVE from text a").fails("WRONGTYPE");
    db.run("SMOVE missing text a").is(0);
    assert_eq!(db.events("SMOVE from to a"), ["srem from", "del from", "sadd to"]);
}

#[test]
fn sets_combine_and_may_be_stored_over_a_source() {
    let mut db = TestServer::new();
    db.run("SADD a 1 2 3 4 x").is(5);
    db.run("SADD b 3 4 5").is(3);
    db.run("SADD c x").is(1);
    assert_eq!(db.run("SUNION b c missing").sorted(), ["3", "4", "5", "x"]);
    assert_eq!(db.run("SDIFF a b c").sorted(), ["1", "2"]);
    db.run("SINTERCARD 2 a b LIMIT 1").is(1);
    db.run("EXPIRE a 100").is(1);
    db.run("SINTERSTORE a a b").is(2);
    db.run("TTL a").is(-1);
    assert_eq!(db.events("SDIFFSTORE a a b"), ["del a"]);
    db.run("SET text x").is("OK");
    db.run("SINTER missing text").fails("WRONGTYPE");
}

#[test]
fn scanning_and_popping_each_reach_every_member_once() {
    let mut db = TestServer::new();
    db.run_all((0..2000).map(|member| format!("SADD s m{member}")));
    let all = db.run("SMEMBERS s").sorted();
    let (mut scanned, mut cursor) = (Vec::new(), "0".to_owned());
    while scanned.is_empty() || cursor != "0" {
        let page = db.run(&format!("SSCAN s {cursor}")).0;
        assert!(page.items()[1].items().len() < 100);
        cursor = page.items()[0].to_string();
        scanned.extend(page.items()[1].items().iter().map(ToString::to_string));
    }
    let mut popped: Vec<_> = (0..7).flat_map(|_| db.run("SPOP s 300").sorted()).collect();
    scanned.sort();
    popped.sort();
    assert_eq!((all.len(), &scanned, &popped), (2000, &all, &all));
    db.run("SPOP s").is_nil();
    db.audit();
}

#[test]
fn a_negative_count_repeats_members_and_an_absurd_one_is_refused() {
    let mut db = TestServer::new();
    db.run("SADD s a b c").is(3);
    assert_eq!(db.run("SRANDMEMBER s 9").sorted(), ["a", "b", "c"]);
    let drawn = db.run("SRANDMEMBER s -100").sorted();
    assert_eq!((drawn.len(), BTreeSet::from_iter(drawn).len()), (100, 3));
    db.run("SRANDMEMBER s -9223372036854775807").fails("");
    db.run("SCARD s").is(3);
}
