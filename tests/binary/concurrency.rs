//! Several workers, with clients racing on real threads.

use std::collections::BTreeSet;
use std::thread;

use crate::server::{Client, Server};

fn race<T: Send>(server: &Server, clients: usize, work: impl Fn(usize, Client) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..clients).map(|index| scope.spawn(move || work(index, server.connect()))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn transactions_and_scripts_are_atomic_across_shards() {
    const TRANSFER: &str = "redis.call('decr', ARGV[1]) redis.call('incr', ARGV[2])";
    let server = Server::start("--io-threads 4");
    server.connect().run("MSET 0 0 1 0 2 0 3 0 4 0 5 0 6 0 7 0");
    race(&server, 6, |index, mut client| {
        for step in 0..1500 {
            let (from, to) = (step % 8, (step * 3 + index) % 8);
            match index % 3 {
                0 => redis::pipe().atomic().decr(from, 1).incr(to, 1).exec(&mut client.0).unwrap(),
                1 => redis::cmd("EVAL").arg(TRANSFER).arg(0).arg(from).arg(to).exec(&mut client.0).unwrap(),
                _ => assert_eq!(client.get::<Vec<i64>>("MGET 0 1 2 3 4 5 6 7").iter().sum::<i64>(), 0),
            }
        }
    });
}

#[test]
fn watch_loses_no_update() {
    let server = Server::start("--io-threads 4");
    race(&server, 4, |_, mut client| {
        for _ in 0..300 {
            redis::transaction(&mut client.0, &["counter"], |connection, pipe| {
                let value: Option<i64> = redis::cmd("GET").arg("counter").query(connection)?;
                pipe.set("counter", value.unwrap_or(0) + 1).query::<Option<()>>(connection)
            })
            .unwrap();
        }
    });
    assert_eq!(server.connect().get::<i64>("GET counter"), 1200);
}

#[test]
fn each_element_reaches_one_blocked_client_despite_timeouts() {
    let server = Server::start("--io-threads 4");
    let taken = race(&server, 6, |index, mut client| {
        let mut taken = Vec::new();
        match index {
            0 => (0..2000).for_each(|job| client.run(&format!("RPUSH in {job}"))),
            1 => (0..2000).for_each(|_| client.run("BLMOVE in out LEFT RIGHT 0")),
            _ => {
                while client.get::<Option<i64>>("GET done") != Some(2000) {
                    if let Some((_, job)) = client.get::<Option<(String, i64)>>("BLPOP other out 0.001") {
                        taken.push(job);
                        client.run("INCR done");
                    }
                }
            }
        }
        taken
    });
    assert_eq!(taken.concat().into_iter().collect::<BTreeSet<_>>().len(), 2000);
}

#[test]
fn the_accounts_balance_after_racing_expiry_and_eviction() {
    let server =
        Server::start("--io-threads 4 --maxmemory 8mb --maxmemory-policy allkeys-lru --enable-debug-command yes");
    race(&server, 4, |index, mut client| {
        for batch in 0..100 {
            let mut pipe = redis::pipe();
            (0..300).for_each(|key| {
                _ = pipe.pset_ex((index + batch * key) % 20_000, "x".repeat(key * 5), 1 + key as u64 * 3)
            });
            pipe.exec(&mut client.0).unwrap();
        }
    });
    let mut client = server.connect();
    crate::server::eventually(|| client.get::<(usize, usize)>("DEBUG AUDIT") == (0, 0));
    assert!(client.info("evicted_keys") > 0 && client.info("expired_keys") > 0);
}

#[test]
fn a_long_string_is_never_read_half_written() {
    let server = Server::start("--io-threads 4");
    let value = |letter: usize| vec![b'a' + letter as u8; 300_000];
    redis::cmd("SET").arg("page").arg(value(0)).exec(&mut server.connect().0).unwrap();
    race(&server, 4, |index, mut client| {
        for turn in 0..300 {
            if index % 2 == 0 {
                redis::cmd("SET").arg("page").arg(value(turn % 26)).exec(&mut client.0).unwrap();
            } else {
                let page: Vec<u8> = client.get("GET page");
                assert!(page == value((page[0] - b'a').into()));
            }
        }
    });
}
