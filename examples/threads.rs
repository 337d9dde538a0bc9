//! How the engine scales over threads, with no sockets in the way: `cargo run --release --example threads`.

#[path = "../src/disk.rs"]
mod disk;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use ebb_engine::config::{Config, Origin};
use ebb_engine::{Connection, Disk, Engine, Host, Nanos, Next, Peer, Readiness, Worker};
use ebb_resp::Reply;

const KEYS: usize = 1_000_000;
/// Commands in one turn, as from four connections at pipeline 16.
const BATCH: usize = 64;
const VALUE: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(250);

struct Clock(Instant);

impl Host for Clock {
    fn uptime(&self) -> Nanos {
        Nanos(self.0.elapsed().as_nanos() as u64)
    }

    fn unix_micros(&self) -> i64 {
        UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as i64)
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(&disk::FileSystem)
    }
}

/// Batches of requests for the keys that `pick` gives, of which `writes` in ten are SETs.
fn tape(batches: usize, writes: usize, mut pick: impl FnMut() -> usize) -> Vec<Vec<u8>> {
    let batch = |first| {
        let mut requests = Reply::default();
        for index in first..first + BATCH {
            let key = format!("key:{:012}", pick());
            match index % 10 < writes {
                true => requests.bulks(["SET", &key, VALUE, "EX", "3600"]),
                false => requests.bulks(["GET", &key]),
            }
        }
        requests.as_bytes().to_vec()
    };
    (0..batches * BATCH).step_by(BATCH).map(batch).collect()
}

/// Plays batches on one worker, and returns how many commands that was.
fn play<'a>(engine: &Engine, index: usize, batches: impl Iterator<Item = &'a Vec<u8>>) -> usize {
    let (mut worker, mut replies, mut ready) = (Worker::new(engine, index), Vec::new(), Vec::new());
    let (address, local_address, has_hung_up) = ("client:1".into(), "server:1".into(), Box::new(|| false));
    let peer = Peer { address, local_address, fd: 0, is_local: true, is_unix: false, has_hung_up };
    let mut connection: Connection = worker.connect(peer, 0).expect("there is room for a client");
    let played = batches.map(|batch| {
        let (mut source, mut readiness) = (&batch[..], Readiness::Readable);
        worker.take_ready(&mut ready);
        replies.clear();
        loop {
            worker.receive(&mut connection, std::mem::take(&mut readiness), &mut source);
            worker.prepare(&mut connection);
            worker.run(&mut connection, &mut replies, &mut || ());
            if worker.send(&mut connection, &mut replies) != Next::Again {
                break;
            }
        }
        std::assert_matches!(replies.first(), Some(b'+' | b'$'), "{}", replies.escape_ascii());
        worker.background();
        BATCH
    });
    let commands = played.sum();
    worker.disconnect(connection);
    commands
}

/// An engine with a million keys. `settings` are directives between commas.
fn start(workers: usize, settings: &str, name: &str) -> Engine {
    let mut config = Config::new();
    let usual = format!("io-threads {workers}, appenddirname {name}, dbfilename {name}.rdb, save ");
    for setting in [&usual, "auto-aof-rewrite-percentage 0", settings].iter().flat_map(|text| text.split(", ")) {
        if let Some((name, value)) = setting.split_once(' ') {
            config.apply(name, &[value], Origin::Startup { memory: u64::MAX }).expect("the setting is valid");
        }
    }
    let engine = Engine::new(config, 1, Arc::new(Clock(Instant::now())));
    engine.load().expect("the folder is empty");
    let mut keys = 0..KEYS;
    play(&engine, 0, tape(KEYS / BATCH, 10, || keys.next().unwrap_or(0)).iter());
    while engine.use_huge_page() {}
    engine
}

/// Commands a second by the wall clock, with a thread for each of some workers of some engines.
fn rate(workers: &[(&Engine, usize)], tapes: &[Vec<Vec<u8>>]) -> f64 {
    let (ready, is_over) = (&Barrier::new(workers.len() + 1), &AtomicBool::new(false));
    let rate = thread::scope(|scope| {
        let spawn = |index: usize| {
            let batches = tapes[index].iter().cycle().take_while(|_| !is_over.load(Relaxed));
            scope.spawn(move || (ready.wait(), play(workers[index].0, workers[index].1, batches)).1)
        };
        let threads: Vec<_> = (0..workers.len()).map(spawn).collect();
        ready.wait();
        let start = Instant::now();
        thread::sleep(ROUND);
        is_over.store(true, Relaxed);
        let commands: usize = threads.into_iter().map(|thread| thread.join().expect("the worker ran")).sum();
        commands as f64 / start.elapsed().as_secs_f64()
    });
    workers.iter().for_each(|(engine, _)| engine.sync_aof());
    rate
}

/// The nanoseconds that one thread takes to see another's write. It depends on which cores they are given.
fn handover() -> f64 {
    const TURNS: usize = 100_000;
    let (turn, start) = (&AtomicUsize::new(0), Instant::now());
    let take_turns = |first| {
        for own in (first..TURNS).step_by(2) {
            while turn.load(Relaxed) != own {}
            turn.store(own + 1, Relaxed);
        }
    };
    thread::scope(|scope| (scope.spawn(|| take_turns(1)), take_turns(0)).1);
    start.elapsed().as_nanos() as f64 / TURNS as f64
}

/// An argument picks the rows whose names contain it.
fn main() -> io::Result<()> {
    println!("| commands a second | 1 worker | 2 workers | 8 workers | 2 separate engines | handover |");
    println!("|---|---|---|---|---|---|");
    let rows = [
        ("90% GET, 1M uniform keys", KEYS, 1, ""),
        ("SET, 1M uniform keys", KEYS, 10, ""),
        ("SET into a full 25 MB allkeys-lru cache", 100 * KEYS, 10, "maxmemory 25mb, maxmemory-policy allkeys-lru"),
        ("90% GET, one key", 1, 1, ""),
        ("SET with the AOF, 1M uniform keys", KEYS, 10, "appendonly yes"),
    ];
    let wanted = std::env::args().nth(1).unwrap_or_default();
    for (name, keys, writes, settings) in rows.into_iter().filter(|row| row.0.contains(&wanted)) {
        let folder = tempfile::tempdir()?;
        std::env::set_current_dir(&folder)?;
        let mut rng = fastrand::Rng::with_seed(1);
        let tapes: Vec<_> = (0..8).map(|_| tape(KEYS / BATCH, writes, || rng.usize(..keys))).collect();
        let [one, two, eight, other] =
            [(1, "a"), (2, "b"), (8, "c"), (1, "d")].map(|(n, name)| start(n, settings, name));
        let all = |engine, workers| (0..workers).map(|index| (engine, index)).collect::<Vec<(&Engine, _)>>();
        // Engines that share nothing show what the machine allows.
        let columns = [all(&one, 1), all(&two, 2), all(&eight, 8), vec![(&one, 0), (&other, 0)]];
        let round = |_| {
            let [one, two, eight, apart] = columns.each_ref().map(|workers| rate(workers, &tapes));
            [one / 1e6, two / one, eight / one, apart / one, handover()]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [one, two, eight, apart, handover] = std::array::from_fn(|column| {
            let mut figures: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
            figures.sort_by(f64::total_cmp);
            figures[ROUNDS / 2]
        });
        println!("| {name} | {one:.2}M | {two:.2}x | {eight:.2}x | {apart:.2}x | {handover:.0} ns |");
    }
    Ok(())
}
