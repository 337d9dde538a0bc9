use crate::harness::{Client, TestServer};

fn caching(db: &mut TestServer, options: &str) -> Client {
    let client = db.connect();
    db.run_on(client, "HELLO 3");
    db.run_on(client, &format!("CLIENT TRACKING ON {options}")).is("OK");
    client
}

fn notices(db: &mut TestServer, client: Client) -> Vec<String> {
    db.replies(client).iter().map(|push| push.items()[1].to_string()).collect()
}

#[test]
fn a_read_key_is_invalidated_once_by_a_write_expiry_or_eviction() {
    let changes: [fn(&mut TestServer); 3] = [
        |db| _ = db.run_all(["SET k a", "SET k b"].map(String::from)),
        |db| db.advance_millis(101),
        |db| db.run("CONFIG SET maxmemory-policy allkeys-lru maxmemory 1").is("OK"),
    ];
    for change in changes {
        let mut db = TestServer::new();
        let client = caching(&mut db, "");
        db.run("SET k v PX 100").is("OK");
        db.run_on(client, "GET k").is("v");
        change(&mut db);
        assert_eq!(notices(&mut db, client), ["[k]"]);
    }
}

#[test]
fn a_blocked_command_is_answered_before_the_invalidations_that_it_causes() {
    let mut db = TestServer::new();
    let client = caching(&mut db, "");
    db.run_on(client, "LLEN to").is(0);
    db.send(client, "BLMOVE from to LEFT LEFT 0");
    db.run("RPUSH from job").is(1);
    db.reply(client).is("job");
    assert_eq!(notices(&mut db, client), ["[to]"]);
}

#[test]
fn optin_tracks_only_what_was_asked_for() {
    let mut db = TestServer::new();
    let client = caching(&mut db, "OPTIN");
    ["GET a", "CLIENT CACHING YES", "GET b", "GET c"].into_iter().for_each(|command| _ = db.run_on(client, command));
    db.run("MSET a 1 b 2 c 3").is("OK");
    assert_eq!(notices(&mut db, client), ["[b]"]);
}

#[test]
fn broadcasts_come_together_by_prefix_and_noloop_skips_ones_own() {
    let mut db = TestServer::new();
    let client = caching(&mut db, "BCAST PREFIX user: NOLOOP");
    db.run_on(client, "SET user:0 v").is("OK");
    db.run("MSET user:1 a job:1 b user:2 c").is("OK");
    db.run("FLUSHALL").is("OK");
    assert_eq!(notices(&mut db, client), ["[user:1, user:2]", "nil"]);
}

#[test]
fn resp2_clients_are_told_through_another_connection() {
    let mut db = TestServer::new();
    let listener = db.connect();
    db.run_on(listener, "SUBSCRIBE __redis__:invalidate");
    db.run_all(
        ["CLIENT TRACKING ON REDIRECT 2", "EVAL \"return redis.call('get', 'k')\" 0", "SET k v"].map(String::from),
    );
    db.reply(listener).is("[message, __redis__:invalidate, [k]]");
}

#[test]
fn keys_past_the_bound_are_invalidated_early() {
    let mut db = TestServer::with("tracking-table-max-keys 2");
    let client = caching(&mut db, "");
    db.run_on(client, "MGET a b c d e");
    assert_eq!((notices(&mut db, client).len(), db.info("tracking_total_keys")), (3, 2));
}
