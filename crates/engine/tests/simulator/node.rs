//! One server: the real engine, each of whose threads is a step that the simulator may take.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebb_engine::config::{Address, Config, Origin};
use ebb_engine::{Connection, Disk, Engine, Follower, Host, Line, Nanos, Next, Readiness, Worker};
use ebb_resp::{Frame, FrameError, Reply};
use parking_lot::Mutex;

use crate::disk::VirtualDisk;
use crate::net::{self, End};

/// For each port, the connections that wait to be accepted, if its server is up.
pub type Network = Arc<Mutex<Vec<Option<Vec<End>>>>>;

/// What outlasts a crash.
pub struct Machine {
    pub disk: VirtualDisk,
    pub unix_millis: AtomicI64,
    pub uptime: AtomicU64,
    pub network: Network,
}

impl Host for Machine {
    /// Each reading takes time, so that background work is cut into many slices.
    fn uptime(&self) -> Nanos {
        Nanos(self.uptime.fetch_add(150_000, Relaxed))
    }

    fn unix_micros(&self) -> i64 {
        self.unix_millis.load(Relaxed) * 1000
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(&self.disk)
    }

    fn dial(&self, address: &Address, _: Duration, _: Duration) -> io::Result<Box<dyn Line>> {
        let [near, far] = net::wire(self.uptime.load(Relaxed));
        self.network.lock()[usize::from(address.port) - 1].as_mut().ok_or(ErrorKind::ConnectionRefused)?.push(far);
        Ok(Box::new(near))
    }
}

struct Threads<'e> {
    workers: Vec<Worker<'e>>,
    follower: Follower<'e>,
}

self_cell::self_cell!(
    struct Running {
        owner: Box<Engine>,
        #[not_covariant]
        dependent: Threads,
    }
);

pub struct Node {
    index: usize,
    machine: Arc<Machine>,
    /// By token, with whether each wants another turn.
    links: Vec<Option<(End, Connection, bool)>>,
    client: Option<(End, usize)>,
    running: Running,
}

impl Node {
    /// `settings` are directives with commas between.
    pub fn start(index: usize, machine: &Arc<Machine>, settings: &str, seed: u64) -> Self {
        let mut config = Config::new();
        for directive in settings.split(',') {
            let words: Vec<_> = directive.split_whitespace().collect();
            config.apply(words[0], &words[1..], Origin::Startup { memory: 0 }).unwrap();
        }
        machine.uptime.store(0, Relaxed);
        let (workers, engine) = (config.io_threads, Box::new(Engine::new(config, seed, machine.clone())));
        engine.load().expect("whatever a crash leaves must load");
        let running = Running::new(engine, |engine| Threads {
            workers: (0..workers).map(|index| Worker::new(engine, index)).collect(),
            follower: Follower::new(engine),
        });
        machine.network.lock()[index] = Some(Vec::new());
        Self { index, machine: machine.clone(), links: Vec::new(), client: None, running }
    }

    pub fn engine(&self) -> &Engine {
        self.running.borrow_owner()
    }

    fn accept(&mut self, end: End) -> usize {
        let token = self.links.len();
        let connection = self.running.with_dependent_mut(|_, Threads { workers, .. }| {
            let count = workers.len();
            workers[token % count].connect(net::peer(), token).unwrap()
        });
        self.links.push(Some((end, connection, false)));
        token
    }

    fn turn(&mut self, token: usize) {
        let Some(link @ Some(_)) = self.links.get_mut(token) else { return };
        self.running.with_dependent_mut(|_, Threads { workers, .. }| {
            let (count, (end, connection, is_eager)) = (workers.len(), link.as_mut().unwrap());
            let worker = &mut workers[token % count];
            worker.receive(connection, if end.has_news() { Readiness::Readable } else { Readiness::Quiet }, end);
            worker.prepare(connection);
            worker.run(connection, end, &mut || ());
            match worker.send(connection, end) {
                Next::Close => worker.disconnect(link.take().unwrap().1),
                next => *is_eager = next != Next::Wait,
            }
        });
    }

    /// One round of a worker's loop.
    pub fn work(&mut self, worker: usize) {
        let arrivals = std::mem::take(self.machine.network.lock()[self.index].as_mut().unwrap());
        arrivals.into_iter().for_each(|end| _ = self.accept(end));
        let (mut ready, count) = (Vec::new(), self.running.with_dependent(|_, threads| threads.workers.len()));
        self.running.with_dependent_mut(|_, threads| threads.workers[worker % count].take_ready(&mut ready));
        let is_ready =
            |&token: &usize| self.links[token].as_ref().is_some_and(|(end, _, is_eager)| *is_eager || end.has_news());
        ready.extend((worker % count..self.links.len()).step_by(count).filter(is_ready));
        ready.into_iter().for_each(|token| self.turn(token));
        self.running.with_dependent_mut(|_, threads| threads.workers[worker % count].background());
    }

    pub fn follow(&mut self) {
        self.running.with_dependent_mut(|_, threads| threads.follower.step());
    }

    pub fn cut_links(&mut self) {
        self.links.iter().flatten().for_each(|(end, ..)| end.cut());
        self.client = None;
    }

    /// Words are parted by spaces.
    pub fn send(&mut self, commands: &[impl AsRef<str>]) {
        if self.client.is_none() {
            let [near, far] = net::wire(self.links.len() as u64);
            self.client = Some((near, self.accept(far)));
        }
        let mut requests = Reply::default();
        commands.iter().for_each(|command| requests.bulks(command.as_ref().split(' ').collect::<Vec<_>>()));
        _ = self.client.as_mut().unwrap().0.write_all(requests.as_bytes());
    }

    /// Gives the client a turn, and adds what it gets to `received`. Returns whether it is still connected.
    pub fn receive(&mut self, received: &mut Vec<u8>) -> bool {
        let Some(token) = self.client.as_ref().map(|client| client.1) else { return false };
        self.turn(token);
        // It reads to the end only of a wire that is cut.
        self.client.take_if(|(end, _)| end.read_to_end(received).is_ok()).is_none()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.machine.network.lock()[self.index] = None;
    }
}

/// Nothing until there are so many.
pub fn replies(mut bytes: &[u8], count: usize) -> Option<Vec<Frame>> {
    let frames: Result<Vec<_>, _> = (0..count).map(|_| Frame::read(&mut bytes)).collect();
    frames.inspect_err(|error| assert_eq!(*error, FrameError::Incomplete)).ok()
}
