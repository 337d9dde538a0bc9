use crate::harness::TestServer;

#[test]
fn exec_runs_on_past_a_failing_command_but_not_a_refused_one() {
    let mut db = TestServer::new();
    db.run_all(["MULTI", "SET a x", "INCR a", "SET b y"].map(String::from));
    db.run("EXEC").is("[OK, -ERR value is not an integer or out of range, OK]");
    db.run_all(["MULTI", "DEL a", "INCR"].map(String::from));
    db.run("EXEC").fails("EXECABORT");
    db.run("MGET a b").is("[x, y]");
}

#[test]
fn any_change_to_a_watched_key_aborts_exec_and_nothing_else_does() {
    for (change, aborts) in [
        ("SET k w", true),
        ("EXPIRE k 5", true),
        ("RENAME k j", true),
        ("FLUSHALL", true),
        ("SWAPDB 0 1", true),
        ("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1", true),
        ("SET k w NX", false),
        ("PERSIST k", false),
        ("SET j w", false),
    ] {
        let mut db = TestServer::new();
        let other = db.connect();
        db.run_all(["SET k v", "WATCH k", "MULTI", "PING"].map(String::from));
        db.run_on(other, change);
        db.run("EXEC").is(if aborts { "nil" } else { "[PONG]" });
        assert_eq!(db.info("total_watched_keys"), 0);
    }
}

#[test]
fn a_watched_key_that_expires_aborts_exec_unless_it_was_dead_already() {
    for (before, after, reply) in [(0, 101, "nil"), (101, 0, "[OK]")] {
        let mut db = TestServer::new();
        db.run_all(["DEBUG SET-ACTIVE-EXPIRE 0", "SET lease held PX 100"].map(String::from));
        db.advance_millis(before);
        db.run("WATCH lease").is("OK");
        db.advance_millis(after);
        db.run_all(["MULTI", "SET lease mine"].map(String::from));
        db.run("EXEC").is(reply);
    }
}

#[test]
fn exec_is_refused_whole_when_memory_is_full() {
    let mut db = TestServer::new();
    let other = db.connect();
    db.run_all(["SET a 1", "MULTI", "DEL a", "SET b 2"].map(String::from));
    db.run_on(other, "CONFIG SET maxmemory 1").is("OK");
    db.run("EXEC").fails("EXECABORT Transaction discarded because of: OOM");
    db.run("GET a").is(1);
}

#[test]
fn a_client_that_leaves_stops_watching() {
    let mut db = TestServer::new();
    let other = db.connect();
    db.run_on(other, "WATCH a b c").is("OK");
    db.hang_up(other);
    assert_eq!(db.info("total_watched_keys"), 0);
}
