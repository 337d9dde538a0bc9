//! Ebb following Ebb, over real sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::server::{Client, Server, eventually};

const DEBUG: &str = "--enable-debug-command yes --io-threads 2";

fn pair(settings: &str) -> (Server, Server) {
    let (primary, replica) = (Server::start(&format!("{DEBUG} {settings}")), Server::start(DEBUG));
    replica.follow(&primary);
    (primary, replica)
}

fn write_at_random(client: &mut Client, rng: &mut fastrand::Rng, count: usize) {
    let mut pipeline = redis::pipe();
    for _ in 0..count {
        let (key, number, padding) = (rng.u32(..20_000), rng.u32(1..80), "x".repeat(rng.usize(1..600)));
        let command = match rng.u8(..10) {
            0..4 => format!("SET s{key} {padding}"),
            4 => format!("SET s{key} {padding} PX {number}"),
            5 => format!("APPEND s{key} {number}"),
            6 => format!("HSETEX h{number} PX {number} FIELDS 1 f{} 1", key % 9),
            7 => format!("HINCRBY h{number} f{} 1", key % 9),
            8 => format!("SADD t{number} {key} {padding}"),
            _ => format!("SPOP t{number}"),
        };
        pipeline.add_command(redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).clone());
    }
    pipeline.exec(&mut client.0).unwrap();
}

#[test]
fn a_primary_a_chain_of_replicas_and_the_aof_agree_after_expiry_and_eviction() {
    let (primary, replica) = pair("--appendonly yes --maxmemory 4mb --maxmemory-policy allkeys-lru");
    let (mut client, mut rng, last) = (primary.connect(), fastrand::Rng::with_seed(1), Server::start(DEBUG));
    for round in 0..60 {
        write_at_random(&mut client, &mut rng, 1000);
        match round {
            20 => last.connect().run(&format!("REPLICAOF 127.0.0.1 {}", replica.port)),
            30 => _ = client.attempt::<()>("BGREWRITEAOF"),
            _ => {}
        }
    }
    client.run("CONFIG SET maxmemory 0");
    eventually(|| client.text("db0").contains("expires=0,") && client.text("db0").ends_with("subexpiry=0"));
    assert!(client.info("evicted_keys") > 0 && client.info("expired_keys") > 0 && client.info("expired_subkeys") > 0);
    replica.catch_up(&primary);
    last.catch_up(&primary);
    let digest = client.digest();
    assert_eq!((replica.connect().digest(), last.connect().digest()), (digest.clone(), digest.clone()));
    assert_eq!(replica.connect().info("evicted_keys") + replica.connect().info("expired_keys"), 0);
    assert_eq!(Server::start_in(primary.kill(), "", &format!("{DEBUG} --appendonly yes")).connect().digest(), digest);
}

#[test]
fn a_replica_hides_a_dead_key_and_removes_it_once_promoted() {
    let (primary, replica) = pair("");
    let (mut writer, mut reader) = (primary.connect(), replica.connect());
    ["DEBUG SET-ACTIVE-EXPIRE 0", "SET k v PX 30"].iter().for_each(|it| writer.run(it));
    assert_eq!(writer.get::<usize>("WAIT 1 0"), 1);
    eventually(|| !reader.get::<bool>("EXISTS k"));
    assert_eq!(reader.get::<usize>("DBSIZE"), 1);
    assert!(reader.error("SET k v").starts_with("READONLY"));
    reader.run("REPLICAOF NO ONE");
    eventually(|| reader.get::<usize>("DBSIZE") == 0);
}

#[test]
fn a_cut_link_a_restart_and_a_failover_need_no_full_sync() {
    let (primary, replica) = pair("");
    let mut client = primary.connect();
    ["SELECT 3", "SET a 1", "CLIENT KILL TYPE replica", "SET b 1"].iter().for_each(|it| client.run(it));
    replica.catch_up(&primary);
    replica.connect().run("SAVE");
    let folder = replica.kill();
    client.run("SET c 1");
    let replica = Server::start_in(folder, "", &format!("{DEBUG} --replicaof 127.0.0.1 {}", primary.port));
    replica.catch_up(&primary);
    assert_eq!(replica.connect().digest(), client.digest());

    client.run("FAILOVER");
    assert!(client.error("SET d 1").starts_with("READONLY"));
    replica.connect().run("SET e 1");
    primary.catch_up(&replica);
    assert_eq!(replica.connect().digest(), client.digest());
    assert_eq!((client.info("sync_full"), replica.connect().info("sync_full")), (1, 0));
}

#[test]
fn writes_wait_for_replicas_and_their_disks() {
    let primary = Server::start("--appendonly yes --min-replicas-to-write 1 --requirepass secret");
    let mut client = Client::open(&format!("redis://:secret@127.0.0.1:{}", primary.port)).unwrap();
    assert!(client.error("SET k v").starts_with("NOREPLICAS"));
    let _replica =
        Server::start(&format!("--appendonly yes --masterauth secret --replicaof 127.0.0.1 {}", primary.port));
    eventually(|| client.attempt::<()>("SET k v").is_ok());
    assert_eq!(client.get::<(u8, u8)>("WAITAOF 1 1 0"), (1, 1));
    assert_eq!(client.get::<u8>("WAIT 2 10"), 1);
}

#[test]
fn a_replica_that_stops_reading_is_dropped_and_no_key_is_evicted() {
    let primary = Server::start("--maxmemory 16mb --maxmemory-policy allkeys-lru");
    let (mut client, mut stalled) = (primary.connect(), TcpStream::connect(("127.0.0.1", primary.port)).unwrap());
    stalled.write_all(b"SYNC\r\n").unwrap();
    eventually(|| client.text("slave0").contains("online"));
    let value = "x".repeat(100_000);
    (0..400).for_each(|index| client.run(&format!("SET k{} {value}", index % 100)));
    eventually(|| client.info("connected_slaves") == 0);
    assert_eq!((client.info("evicted_keys"), client.get::<usize>("DBSIZE")), (0, 100));
}

/// Plays a primary up to its answer to PSYNC, and returns what the replica asked for.
fn greet(listener: &TcpListener) -> (TcpStream, String) {
    let (mut socket, _) = listener.accept().unwrap();
    let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
    loop {
        let count: usize = lines.next().unwrap()[1..].parse().unwrap();
        let words: Vec<_> = lines.by_ref().take(2 * count).skip(1).step_by(2).collect();
        match words[0].as_str() {
            "PSYNC" => return (socket, words[1..].join(" ")),
            name => socket.write_all(if name == "PING" { b"+PONG\r\n" } else { b"+OK\r\n" }).unwrap(),
        }
    }
}

#[test]
fn a_sync_that_fails_leaves_the_old_data_or_loading_and_an_unknown_command_breaks_the_link() {
    let (replica, listener) = (Server::start(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut client = replica.connect();
    ["SET new 1", "SAVE", "RENAME new old"].iter().for_each(|it| client.run(it));
    let snapshot = std::fs::read(replica.path("dump.rdb")).unwrap();
    client.run(&format!("REPLICAOF 127.0.0.1 {}", listener.local_addr().unwrap().port()));
    let sync = |bytes: &[u8], len: usize| {
        let (mut socket, asked) = greet(&listener);
        socket
            .write_all(&[format!("+FULLRESYNC {} 0\r\n\n${len}\r\n", "a".repeat(40)).as_bytes(), bytes].concat())
            .unwrap();
        (socket, asked)
    };

    drop(sync(&snapshot[..snapshot.len() - 5], snapshot.len()));
    eventually(|| client.info("master_sync_in_progress") == 0);
    assert_eq!(client.get::<Vec<String>>("KEYS *"), ["old"]);

    _ = sync(&snapshot[..snapshot.len() - 5], snapshot.len() - 5).0.read_to_end(&mut Vec::new());
    assert!(client.error("GET new").starts_with("LOADING"));
    assert_eq!(client.info("slave_priority"), 0);

    let stream =
        b"*2\r\n$4\r\nINCR\r\n$3\r\nnew\r\n*2\r\n$7\r\nNOVELTY\r\n$1\r\nk\r\n*2\r\n$4\r\nINCR\r\n$3\r\nnew\r\n";
    _ = sync(&[&snapshot[..], stream].concat(), snapshot.len()).0.read_to_end(&mut Vec::new());
    assert_eq!(client.get::<usize>("GET new"), 2);
    assert_eq!(greet(&listener).1, "? -1");
}
