use crate::harness::{TestServer, encode};

#[test]
fn set_obeys_its_conditions() {
    let mut db = TestServer::new();
    db.run("SET k a XX").is_nil();
    db.run("SET k a NX").is("OK");
    db.run("SET k b NX GET").is("a");
    db.run("SET k b IFEQ z").is_nil();
    db.run("SET k b IFEQ a").is("OK");
    db.run("SET k c IFNE b").is_nil();
    let digest = db.run("DIGEST k").text();
    db.run(&format!("SET k c IFDEQ {digest} GET")).is("b");
    db.run("SET k d NX XX").fails("ERR syntax");
    db.run("DELIFEQ k b").is(0);
    db.run("DELEX k IFEQ c").is(1);
}

#[test]
fn only_keepttl_and_edits_keep_a_deadline() {
    let mut db = TestServer::new();
    db.run("SET k 1 EX 100").is("OK");
    for edit in ["SET k 2 KEEPTTL", "INCR k", "APPEND k 0", "SETRANGE k 0 4", "INCRBYFLOAT k 0.5"] {
        db.run(edit);
        db.run("TTL k").is(100);
    }
    db.run("GETSET k v").is("40.5");
    db.run("TTL k").is(-1);
}

#[test]
fn several_keys_are_set_all_or_none() {
    let mut db = TestServer::new();
    db.run("MSET a 1 b 2").is("OK");
    db.run("MSETNX b 3 c 4").is(0);
    db.run("MSETEX 2 a 5 c 6 XX EX 9").is(0);
    db.run("MGET a b c").is("[1, 2, nil]");
    db.run("MSETEX 2 a 5 c 6 EX 9").is(1);
    db.run("TTL c").is(9);
}

#[test]
fn counters_refuse_to_overflow_and_increx_saturates() {
    let mut db = TestServer::new();
    db.run("SET n 9223372036854775806").is("OK");
    db.run("INCRBY n 2").fails("ERR increment or decrement would overflow");
    db.run("INCREX n BYINT 2").is("[9223372036854775806, 0]");
    db.run("INCREX n BYINT 2 SATURATE").is("[9223372036854775807, 1]");
    db.run("INCREX x BYFLOAT 1 SATURATE LBOUND inf UBOUND inf").fails("ERR applied increment would be Infinity");
    db.run("INCREX hits UBOUND 1 EX 60 ENX").is("[1, 1]");
    db.advance_millis(10_000);
    db.run("INCREX hits EX 60 ENX").is("[2, 1]");
    db.run("TTL hits").is(50);
}

#[test]
fn ranges_pad_and_clamp() {
    let mut db = TestServer::new();
    db.run("SETRANGE k 2 ab").is(4);
    db.run("GET k").is("\0\0ab");
    db.run("GETRANGE k -2 100").is("ab");
    db.run("GETRANGE k -1 -2").is("");
    db.run("SETRANGE k 536870912 x").fails("ERR string exceeds");
    db.run("SETRANGE other 9223372036854775807 x").fails("ERR string exceeds");
    db.run("EXISTS other").is(0);
}

#[test]
fn lcs_gives_the_text_and_its_runs() {
    let mut db = TestServer::new();
    db.run("MSET a lowtide b slowside").is("OK");
    db.run("LCS a b").is("lowide");
    db.run("LCS a b IDX WITHMATCHLEN").is("[matches, [[[4, 6], [5, 7], 3], [[0, 2], [1, 3], 3]], len, 6]");
}

#[test]
fn each_change_has_its_events() {
    let mut db = TestServer::new();
    assert_eq!(db.events("SET k 1 EX 9"), ["set k", "expire k"]);
    assert_eq!(db.events("SET k 1 NX"), [""; 0]);
    assert_eq!(db.events("DECR k"), ["incrby k"]);
    assert_eq!(db.events("GETEX k PERSIST"), ["persist k"]);
    assert_eq!(db.events("RENAME k j"), ["rename_from k", "rename_to j"]);
    assert_eq!(db.events("SET j 1 PXAT 1"), ["del j"]);
}

#[test]
fn a_long_string_is_answered_as_it_was_when_read() {
    let [old, new] = ["a", "b"].map(|letter| letter.repeat(50_000));
    let changes = [&format!("SET k {new}"), "SETRANGE k 7 changed", "APPEND k more", "EXPIRE k 9", "DEL k", "FLUSHALL"];
    for (change, is_stalled) in changes.iter().flat_map(|change| [(change, false), (change, true)]) {
        let mut db = TestServer::new();
        let reader = db.connect();
        db.run(&format!("SET k {old}")).is("OK");
        db.stall(reader, is_stalled);
        let commands = ["GET k", "CLIENT REPLY SKIP", "GET k", "MGET k none k", change, &format!("SET other {new}")];
        db.send_bytes(reader, &commands.map(encode).concat());
        db.stall(reader, false);
        let bulk = format!("$50000\r\n{old}\r\n");
        let replies = db.take_bytes(reader);
        let rest = replies.strip_prefix(format!("{bulk}*3\r\n{bulk}$-1\r\n{bulk}").as_bytes());
        assert!(rest.is_some_and(|rest| rest.len() < 20 && rest.ends_with(b"+OK\r\n")), "{change:.20}");
    }
}
