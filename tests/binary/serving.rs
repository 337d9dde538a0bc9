use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use redis::TypedCommands;

use crate::server::{Client, PATIENCE, Server, eventually};

#[test]
fn a_client_library_works_in_both_protocols() {
    let server = Server::start("--requirepass secret");
    for protocol in ["resp2", "resp3"] {
        let Client(mut connection) =
            Client::open(&format!("redis://:secret@127.0.0.1:{}/2?protocol={protocol}", server.port)).unwrap();
        let value = protocol.repeat(3 << 20);
        connection.set_ex("key", &value, 100).unwrap();
        assert!(connection.get("key").unwrap() == Some(value));
    }
}

#[test]
fn the_timer_expires_a_key_that_nobody_reads() {
    let server = Server::start("--notify-keyspace-events Ex --io-threads 2");
    let mut listener = server.connect();
    let mut events = listener.0.as_pubsub();
    events.subscribe("__keyevent@0__:expired").unwrap();
    server.connect().run("SET key value PX 30");
    assert_eq!(events.get_message().unwrap().get_payload_bytes(), b"key");
}

#[test]
fn a_client_that_writes_everything_first_and_half_closes_gets_every_reply() {
    let server = Server::start("");
    server.connect().run(&format!("SET key {}", "x".repeat(95)));
    let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(&b"*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n".repeat(1_000_000)).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    let mut replies = Vec::new();
    assert_eq!(socket.read_to_end(&mut replies).unwrap(), 102 * 1_000_000);
}

#[test]
fn a_slow_script_makes_others_busy_until_it_is_killed() {
    for workers in [1, 2] {
        let server = Server::start(&format!("--busy-reply-threshold 20 --io-threads {workers}"));
        let (mut runner, mut other) = (server.connect(), server.connect());
        let script = thread::spawn(move || runner.attempt::<()>("EVAL while\ttrue\tdo\tend 0"));
        eventually(|| other.attempt::<()>("GET key").is_err_and(|error| error.code() == Some("BUSY")));
        other.run("SCRIPT KILL");
        assert!(script.join().unwrap().unwrap_err().to_string().contains("killed"));
        other.run("GET key");
    }
}

#[test]
fn a_blocked_client_that_has_gone_takes_no_element() {
    let server = Server::start("--io-threads 2");
    let mut client = server.connect();
    for _ in 0..50 {
        let mut socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        socket.write_all(b"BLPOP queue 0\r\n").unwrap();
        eventually(|| client.info("blocked_clients") == 1);
        // Not only dropped, since a process that another test is starting may hold a copy for a moment.
        socket.shutdown(std::net::Shutdown::Both).unwrap();
        client.run("RPUSH queue job");
        assert_eq!(client.get::<String>("LPOP queue"), "job");
    }
}
