use crate::harness::{TestServer, encode};

fn full_cache(settings: &str) -> (TestServer, i64) {
    let mut db = TestServer::with(&format!("maxmemory 8mb, maxmemory-policy allkeys-lru, {settings}"));
    db.run("DEBUG POPULATE 9000 key 1000").is("OK");
    db.run(&format!("SET large {}", "x".repeat(100_000))).is("OK");
    let keys = db.run("DBSIZE").int();
    (db, keys)
}

#[test]
fn a_client_that_stops_reading_is_held_back_and_costs_no_key() {
    let (mut db, keys) = full_cache("");
    let slow = db.connect();
    db.stall(slow, true);
    db.send_bytes(slow, &encode("GET large").repeat(2000));
    (0..50).for_each(|_| db.advance_millis(100));
    assert!(db.info("mem_clients_normal") < 1 << 20);
    db.run("DBSIZE").is(keys);
    db.stall(slow, false);
    assert_eq!(db.replies(slow).len(), 2000);
}

#[test]
fn a_whole_pipeline_is_read_before_its_replies_are() {
    let mut db = TestServer::new();
    let writer = db.connect();
    db.stall(writer, true);
    db.send_bytes(writer, &encode("INCRBY counter 1000000").repeat(200_000));
    db.run("GET counter").is(200_000_000_000_i64);
    db.run(&format!("SET value {}", "x".repeat(1000))).is("OK");
    db.send_bytes(writer, &encode("GET value").repeat(50_000));
    (0..100).for_each(|_| db.advance_millis(1));
    assert_eq!(db.unread(writer), 0);
    db.stall(writer, false);
    assert_eq!(db.replies(writer).len(), 250_000);
}

#[test]
fn a_pipeline_that_cannot_fit_is_closed_not_deadlocked() {
    let (mut db, keys) = full_cache("");
    let writer = db.connect();
    db.stall(writer, true);
    db.send_bytes(writer, &encode("GET large").repeat(500_000));
    (0..200).for_each(|_| db.advance_millis(20));
    assert!(db.is_closed(writer));
    assert_eq!(db.info("evicted_clients"), 1);
    db.run("DBSIZE").is(keys);
}

#[test]
fn the_worst_subscriber_is_closed_unless_it_is_exempt() {
    for (no_evict, is_closed) in [("OFF", true), ("ON", false)] {
        let (mut db, keys) = full_cache("");
        let (stalled, reading) = (db.connect(), db.connect());
        db.run_on(stalled, &format!("CLIENT NO-EVICT {no_evict}")).is("OK");
        [stalled, reading].into_iter().for_each(|client| _ = db.run_on(client, "SUBSCRIBE news"));
        db.stall(stalled, true);
        for _ in 0..100 {
            db.run_all((0..100).map(|_| format!("PUBLISH news {:01000}", 0)));
            db.advance_millis(1);
            assert_eq!(db.replies(reading).len(), 100);
        }
        assert_eq!(db.is_closed(stalled), is_closed);
        db.run("DBSIZE").is(keys);
    }
}

#[test]
fn large_replies_take_turns_when_memory_is_short() {
    let (mut db, _) = full_cache("");
    db.run("SETRANGE large 2000000 x").is(2_000_001);
    let clients: Vec<_> = (0..20).map(|_| db.connect()).collect();
    for &client in &clients {
        db.stall(client, true);
        db.send(client, "GET large");
    }
    assert!(db.info("mem_clients_normal") < 8 << 20);
    for &client in &clients {
        db.stall(client, false);
        db.advance_millis(1);
    }
    assert!(clients.iter().all(|&client| db.replies(client).len() == 1));
}

#[test]
fn large_requests_wait_their_turn_and_none_is_closed_for_waiting() {
    let (mut db, _) = full_cache("");
    let (clients, request) =
        ((0..12).map(|_| db.connect()).collect::<Vec<_>>(), encode(&format!("SET k {}", "x".repeat(2 << 20))));
    for piece in request.chunks(100_000) {
        clients.iter().for_each(|&client| db.send_bytes(client, piece));
        db.advance_millis(200);
        assert!(db.info("mem_clients_normal") < 6 << 20);
    }
    clients.iter().for_each(|&client| db.reply(client).is("OK"));
}

#[test]
fn output_limits_close_at_once_or_after_their_time() {
    let mut db = TestServer::with("client-output-buffer-limit pubsub 100000 10000 5");
    let (soft, hard) = (db.connect(), db.connect());
    for (client, channel, size) in [(soft, "a", 20_000), (hard, "b", 200_000)] {
        db.run_on(client, &format!("SUBSCRIBE {channel}"));
        db.stall(client, true);
        db.run(&format!("PUBLISH {channel} {}", "x".repeat(size))).is(1);
    }
    db.advance_millis(4999);
    assert!(db.is_closed(hard) && !db.is_closed(soft));
    db.advance_millis(1);
    assert!(db.is_closed(soft));
}

#[test]
fn the_query_limit_covers_arguments_and_transactions() {
    let mut db = TestServer::with("client-query-buffer-limit 1mb");
    let (one, many) = (db.connect(), db.connect());
    db.send(one, &format!("SET k {}", "x".repeat(1_200_000)));
    db.send(many, "MULTI");
    db.send_bytes(many, &encode(&format!("SET k {:01000}", 0)).repeat(1200));
    assert!(db.is_closed(one) && db.is_closed(many));
    db.run("EXISTS k").is(0);
}

#[test]
fn a_declared_length_allocates_nothing_until_its_bytes_come() {
    let mut db = TestServer::new();
    let client = db.connect();
    db.send_bytes(client, b"*2000000000\r\n$500000000\r\nx");
    assert!(db.info("mem_clients_normal") < 200_000);
}
