//! SIGKILL under write load, during saves and rewrites too.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::server::{Client, Server, folder};

const WRITERS: usize = 3;
const FAR: u64 = 4_000_000_000_000;

/// Each transaction takes one from a counter, adds one to another, and gives a key a deadline that shows the count.
fn write_until_killed(mut client: Client, writer: usize, mut acknowledged: u64) -> u64 {
    for _ in 0..100_000 {
        let (mut transaction, next) = (redis::pipe(), acknowledged + 1);
        transaction.atomic().decr(format!("from{writer}"), 1).incr(format!("to{writer}"), 1);
        transaction.cmd("SET").arg(format!("timed{writer}")).arg(next).arg("PXAT").arg(FAR + next);
        if transaction.exec(&mut client.0).is_err() {
            break;
        }
        acknowledged = next;
    }
    acknowledged
}

fn survive(kills: usize, appendfsync: &str) {
    let settings = format!("--appendonly yes --appendfsync {appendfsync} --io-threads 2 --enable-debug-command yes");
    let (mut folder, mut acknowledged) = (Arc::new(folder(&[])), [0; WRITERS]);
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..=kills {
        let server = Server::start_in(folder, "", &settings);
        let mut client = server.connect();
        if round == 0 {
            client.run("DEBUG POPULATE 20000 ballast 40");
        }
        assert!(client.get::<usize>("DBSIZE") >= 20_000);
        for (writer, acknowledged) in acknowledged.iter_mut().enumerate() {
            let [from, to, timed] = ["from", "to", "timed"]
                .map(|name| client.get::<Option<i64>>(&format!("GET {name}{writer}")).unwrap_or(0));
            assert_eq!((-from, timed), (to, to), "half a transaction, in round {round}");
            assert!(
                (*acknowledged..=*acknowledged + 1).contains(&(to as u64)),
                "{to} of {acknowledged}, in round {round}"
            );
            assert_eq!(
                client.get::<i64>(&format!("PEXPIRETIME timed{writer}")),
                if to == 0 { -2 } else { FAR as i64 + to }
            );
            *acknowledged = to as u64;
        }
        let writers: [_; WRITERS] = std::array::from_fn(|writer| {
            let (client, from) = (server.connect(), acknowledged[writer]);
            thread::spawn(move || write_until_killed(client, writer, from))
        });
        thread::sleep(Duration::from_micros(rng.u64(..10_000)));
        client.run(["BGREWRITEAOF", "BGSAVE", "BGREWRITEAOF", "PING"][round % 4]);
        thread::sleep(Duration::from_micros(rng.u64(..40_000)));
        folder = server.kill();
        acknowledged = writers.map(|writer| writer.join().unwrap());
    }
    assert!(acknowledged.iter().all(|&count| count > 0));
}

#[test]
fn no_acknowledged_write_is_lost_in_200_kills() {
    survive(200, "always");
}

#[test]
fn everysec_loses_nothing_either_while_the_machine_stays_up() {
    survive(20, "everysec");
}
