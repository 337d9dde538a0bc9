use std::collections::BTreeSet;

use crate::harness::TestServer;

#[test]
fn scan_returns_every_lasting_key_while_the_table_grows_and_shrinks() {
    let mut db = TestServer::new();
    db.run("DEBUG POPULATE 3000 lasting").is("OK");
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for step in 0.. {
        let page = db.run(&format!("SCAN {cursor} COUNT 200 MATCH lasting*")).0;
        seen.extend(page.items()[1].items().iter().map(ToString::to_string));
        cursor = page.items()[0].to_string();
        if cursor == "0" {
            break;
        } else if step % 6 == 0 {
            db.run("DEBUG POPULATE 10000 passing").is("OK");
        } else if step % 6 == 3 {
            db.run(&(0..10_000).fold("DEL".to_owned(), |command, key| command + &format!(" passing:{key}"))).is(10_000);
        }
    }
    assert_eq!(seen.len(), 3000);
}

#[test]
fn keys_move_between_names_and_databases_with_their_deadlines() {
    let mut db = TestServer::new();
    db.run_all(["SET a 1 EX 50", "SET b 2"].map(String::from));
    db.run("RENAMENX a b").is(0);
    db.run("COPY a b").is(0);
    db.run("RENAME a b").is("OK");
    db.run("COPY b c DB 1").is(1);
    db.run("MOVE b 1").is(1);
    db.run("DBSIZE").is(0);
    db.run("SWAPDB 0 1").is("OK");
    assert_eq!(db.run("KEYS *").sorted(), ["b", "c"]);
    db.run("TTL c").is(50);
}

#[test]
fn flushdb_empties_one_database_and_frees_its_memory() {
    let mut db = TestServer::new();
    db.run_all(["SET kept v", "SELECT 1", "DEBUG POPULATE 5000", "FLUSHDB"].map(String::from));
    db.run("RANDOMKEY").is_nil();
    db.run("SELECT 0").is("OK");
    db.run("RANDOMKEY").is("kept");
    db.audit();
}

#[test]
fn the_command_table_finds_keys() {
    let mut db = TestServer::new();
    db.run("COMMAND GETKEYS MSETEX 2 a 1 b 2 EX 5").is("[a, b]");
    db.run("COMMAND GETKEYS EVAL script 1 a b").is("[a]");
    db.run("COMMAND GETKEYSANDFLAGS SET k v").is("[[k, [OW, update]]]");
    db.run("COMMAND GETKEYSANDFLAGS SET k v GET").is("[[k, [RW, access, update]]]");
    db.run("COMMAND GETKEYS PING").fails("ERR The command has no key");
}
