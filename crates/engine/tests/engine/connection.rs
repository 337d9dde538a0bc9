use crate::harness::{TestServer, encode};

#[test]
fn requests_may_be_inline_empty_or_cut_anywhere() {
    let bytes = [b"SET k 'a b'\r\n\r\n*0\r\n", &encode("APPEND k c")[..], b"GET k\n"].concat();
    for piece in 1..bytes.len() {
        let mut db = TestServer::with("io-threads 1");
        let client = db.connect();
        bytes.chunks(piece).for_each(|piece| db.send_bytes(client, piece));
        assert_eq!(format!("{:?}", db.replies(client)), r#"[+OK, :4, "a bc"]"#);
    }
}

#[test]
fn a_malformed_request_closes_its_connection_alone_after_earlier_replies() {
    let mut db = TestServer::new();
    let client = db.connect();
    db.send_bytes(client, b"SET k v\r\n*1\r\n$999999999999\r\nDEL k\r\n");
    assert_eq!(format!("{:?}", db.replies(client)), "[+OK, -ERR Protocol error: invalid bulk length]");
    assert!(db.is_closed(client));
    db.run("GET k").is("v");
}

#[test]
fn an_http_request_is_dropped_before_its_body_runs() {
    let mut db = TestServer::new();
    let client = db.connect();
    db.send_bytes(client, b"POST / HTTP/1.1\r\nHost: x\r\n\r\nSET k v\r\n");
    assert!(db.is_closed(client));
    db.run("EXISTS k").is(0);
}

#[test]
fn a_password_guards_everything_and_is_never_shown() {
    let mut db = TestServer::with("requirepass secret, slowlog-log-slower-than 0");
    db.run("GET k").fails("NOAUTH");
    db.run("AUTH wrong").fails("WRONGPASS");
    let replies = db.run_all(["AUTH secret".into(), format!("SET k {}", "x".repeat(50_000))]);
    assert_eq!(format!("{replies:?}"), "[+OK, +OK]");
    let monitor = db.connect();
    db.run_on(monitor, "HELLO 2 AUTH default secret");
    db.run_on(monitor, "MONITOR").is("OK");
    db.run_all(["AUTH default secret", "CONFIG SET requirepass secret"].map(String::from));
    let shown = format!("{:?} {}", db.replies(monitor), db.run("SLOWLOG GET").text());
    assert!(shown.contains("(redacted)") && !shown.contains("secret"), "{shown}");
    db.run("RESET").is("RESET");
    db.run("GET k").fails("NOAUTH");
}

#[test]
fn strangers_need_a_password_or_protected_mode_off() {
    let mut db = TestServer::new();
    let stranger = db.connect_from(false);
    db.reply(stranger).fails("DENIED");
    db.run("CONFIG SET protected-mode no").is("OK");
    let stranger = db.connect_from(false);
    db.run_on(stranger, "PING").is("PONG");
}

#[test]
fn hello_names_redis_and_switches_protocol() {
    let mut db = TestServer::new();
    db.run("HELLO 3")
        .is("{server: redis, version: 7.4.0, proto: 3, id: 1, mode: standalone, role: master, modules: []}");
    assert_eq!(format!("{:?}", db.run("GET k").0), "_");
}

#[test]
fn maxclients_and_timeout_close_connections() {
    let mut db = TestServer::with("maxclients 3, timeout 2");
    let (idle, subscriber, extra) = (db.connect(), db.connect(), db.connect());
    db.reply(extra).fails("ERR max number of clients");
    db.run_on(subscriber, "SUBSCRIBE a");
    for _ in 0..30 {
        db.advance_millis(100);
        db.run("PING").is("PONG");
    }
    assert!(db.is_closed(idle) && !db.is_closed(subscriber));
}

#[test]
fn clients_can_be_listed_killed_and_silenced() {
    let mut db = TestServer::new();
    let other = db.connect();
    for command in
        ["CLIENT REPLY SKIP", "CLIENT SETNAME job", "SELECT 3", "CLIENT REPLY OFF", "PING", "CLIENT REPLY ON"]
    {
        db.send(other, command);
    }
    assert_eq!(db.replies(other).len(), 2);
    assert!(db.run("CLIENT LIST ID 2").text().contains("name=job age=0 idle=0 flags=N db=3"));
    db.run("CLIENT KILL TYPE normal").is(1);
    assert!(db.is_closed(other));
}

#[test]
fn a_pause_holds_writes_until_it_ends() {
    let mut db = TestServer::new();
    let writer = db.connect();
    for end in [|db: &mut TestServer| db.run("CLIENT UNPAUSE").is("OK"), |db: &mut TestServer| db.advance_millis(500)] {
        db.run("CLIENT PAUSE 500 WRITE").is("OK");
        db.run_on(writer, "EVAL '#!lua flags=no-writes\nreturn 1' 0").is(1);
        db.send(writer, "INCR n");
        assert_eq!((db.replies(writer).len(), db.info("blocked_clients")), (0, 1));
        end(&mut db);
        assert_eq!(db.replies(writer).len(), 1);
    }
}

#[test]
fn calls_and_errors_are_counted() {
    let mut db = TestServer::new();
    db.run_all(["SET k v", "INCR k", "INCR", "GET k", "GET none"].map(String::from));
    let info = db.run("INFO everything").text();
    for line in [
        "cmdstat_incr:calls=1,usec=0,usec_per_call=0.00,rejected_calls=1,failed_calls=1",
        "errorstat_ERR:count=2",
        "keyspace_hits:1",
        "keyspace_misses:1",
    ] {
        assert!(info.lines().any(|shown| shown == line), "{line}");
    }
    db.run("CONFIG RESETSTAT").is("OK");
    assert_eq!(db.info("total_error_replies"), 0);
}
