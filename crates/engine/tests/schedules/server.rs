//! Running one story under many schedules, and the clients that tell it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_engine::config::{Config, Origin};
use ebb_engine::{Engine, Readiness};
use ebb_resp::Frame;
use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{MaxSteps, Runner};

use crate::event_loop::EventLoop;
use crate::host::{Event, Machine, Socket, WORKERS};

const SEED: u64 = 1;
/// The limit leaves four shards, so that keys often share one and often do not.
const SETTINGS: &[(&str, &str)] =
    &[("maxmemory", "64mb"), ("memory-insight", "no"), ("busy-reply-threshold", "1"), ("notify-keyspace-events", "Ex")];

/// Half of the schedules switch threads at random. The rest let one thread run far ahead, and switch a few times.
pub fn explore(story: fn(&Server)) {
    let count: usize = std::env::var("SCHEDULES").map_or(1000, |count| count.parse().expect("SCHEDULES is a number"));
    let mut config = shuttle::Config::new();
    (config.stack_size, config.max_steps, config.silence_warnings) = (4 << 20, MaxSteps::FailAfter(100_000), true);
    Runner::new(RandomScheduler::new_from_seed(SEED, count / 2), config.clone()).run(move || serve(story));
    Runner::new(PctScheduler::new_from_seed(SEED, 6, count / 2), config).run(move || serve(story));
}

fn serve(story: fn(&Server)) {
    let mut config = Config::new();
    for (name, value) in SETTINGS {
        config.apply(name, &[value], Origin::Startup { memory: 0 }).unwrap();
    }
    config.io_threads = WORKERS;
    let machine = Arc::new(Machine::default());
    let engine = Arc::new(Engine::new(config, thread_rng().r#gen(), machine.clone()));
    let spawn = |index| {
        let (engine, machine) = (engine.clone(), machine.clone());
        shuttle::thread::spawn(move || EventLoop::run(&engine, &machine, index))
    };
    let threads: Vec<_> = (0..WORKERS).map(spawn).collect();
    story(&Server { machine: &machine, next_token: Cell::new(0) });
    (0..WORKERS).for_each(|worker| machine.signal(worker, Event::Stop));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

pub struct Server<'a> {
    pub machine: &'a Machine,
    next_token: Cell<usize>,
}

impl Server<'_> {
    /// A client on each of these workers.
    pub fn connect<const N: usize>(&self, workers: [usize; N]) -> [Client<'_>; N] {
        workers.map(|worker| {
            let (token, socket) = (self.next_token.replace(self.next_token.get() + 1), Arc::<Socket>::default());
            self.machine.signal(worker, Event::Arrival(token, socket.clone()));
            Client { machine: self.machine, worker, token, socket }
        })
    }
}

pub struct Client<'a> {
    machine: &'a Machine,
    worker: usize,
    token: usize,
    socket: Arc<Socket>,
}

impl Client<'_> {
    /// Sends inline commands with `;` between, and does not wait, so they race whatever is sent next.
    pub fn send(&self, commands: &str) {
        self.socket.requests.lock().unwrap().extend(commands.replace(';', "\n").bytes().chain(*b"\n"));
        self.machine.signal(self.worker, Event::Socket(self.token, Readiness::Readable));
    }

    pub fn receive(&self) -> String {
        let mut replies = self.socket.replies.lock().unwrap();
        loop {
            let mut rest = &replies[..];
            if let Ok(frame) = Frame::read(&mut rest) {
                *replies = rest.to_vec();
                return frame.to_string();
            }
            replies = self.socket.has_replies.wait(replies).unwrap();
        }
    }

    pub fn run(&self, command: &str) -> String {
        self.send(command);
        self.receive()
    }

    /// Fails if anything comes ahead of the reply to a new command, as a second delivery would.
    pub fn has_no_more(&self) {
        assert_eq!(self.run("ECHO end"), "end");
    }

    /// Returns once the server's `INFO clients` has `line`.
    pub fn await_info(&self, line: &str) {
        while !self.run("INFO clients").contains(line) {
            shuttle::thread::yield_now();
        }
    }

    pub fn hang_up(self) {
        self.socket.is_hung_up.store(true, Relaxed);
        self.machine.signal(self.worker, Event::Socket(self.token, Readiness::HungUp));
    }
}
