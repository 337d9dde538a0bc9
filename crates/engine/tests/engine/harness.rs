//! The real engine, with virtual time and sockets.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ebb_engine::config::{Config, Origin};
use ebb_engine::{Connection, Engine, Host, Nanos, Next, Peer, Readiness, Worker};
use ebb_resp::{Frame, Reply, words};

/// The wall clock at the start: 2027-01-01.
pub const START_MILLIS: i64 = 1_798_761_600_000;

#[derive(Default)]
struct VirtualHost {
    nanos: AtomicU64,
    skew_micros: AtomicI64,
    resident: AtomicUsize,
}

impl Host for VirtualHost {
    fn uptime(&self) -> Nanos {
        Nanos(self.nanos.load(Relaxed))
    }

    fn unix_micros(&self) -> i64 {
        START_MILLIS * 1000 + self.uptime().micros() as i64 + self.skew_micros.load(Relaxed)
    }

    fn resident_bytes(&self) -> usize {
        self.resident.load(Relaxed)
    }
}

#[derive(Default)]
struct Socket {
    sent: VecDeque<u8>,
    received: Vec<u8>,
    is_stalled: bool,
    has_hung_up: bool,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.sent.make_contiguous();
        if self.sent.is_empty() && !self.has_hung_up {
            Err(ErrorKind::WouldBlock.into())
        } else {
            self.sent.read(buffer)
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_stalled { Err(ErrorKind::WouldBlock.into()) } else { self.received.write(bytes) }
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice]) -> io::Result<usize> {
        pieces.iter().map(|piece| self.write(piece)).sum()
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Client(usize);

/// Commands are written as in `redis-cli`, with its quoting.
pub struct TestServer {
    host: Arc<VirtualHost>,
    workers: Vec<Worker<'static>>,
    links: Vec<(Socket, Option<Connection>)>,
    /// The shortest wait that a worker last asked for.
    pub wait: Duration,
}

impl TestServer {
    /// Two workers, and so several shards.
    pub fn new() -> Self {
        Self::with("")
    }

    /// `settings` are directives with commas between.
    pub fn with(settings: &str) -> Self {
        let mut config = Config::new();
        for directive in format!("io-threads 2, enable-debug-command yes, {settings}").split(',') {
            if let [name, words @ ..] = &directive.split_whitespace().collect::<Vec<_>>()[..] {
                config.apply(name, words, Origin::Startup { memory: 1 << 30 }).unwrap();
            }
        }
        let (host, workers) = (Arc::new(VirtualHost::default()), config.io_threads);
        let engine = &*Box::leak(Box::new(Engine::new(config, 7, host.clone())));
        let workers = (0..workers).map(|index| Worker::new(engine, index)).collect();
        let mut server = Self { host, workers, links: Vec::new(), wait: Duration::ZERO };
        server.connect();
        server
    }

    pub fn connect(&mut self) -> Client {
        self.connect_from(true)
    }

    pub fn connect_from(&mut self, is_local: bool) -> Client {
        let (token, count) = (self.links.len(), self.workers.len());
        let (address, local_address) = (format!("client:{token}").into(), "server:6379".into());
        let peer = Peer { address, local_address, fd: 0, is_local, is_unix: false, has_hung_up: Box::new(|| false) };
        self.links.push(match self.workers[token % count].connect(peer, token) {
            Ok(connection) => (Socket::default(), Some(connection)),
            Err(received) => (Socket { received, ..Socket::default() }, None),
        });
        Client(token)
    }

    /// Runs a command on the first connection.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> Answer {
        self.run_on(Client(0), command)
    }

    #[track_caller]
    pub fn run_on(&mut self, client: Client, command: &str) -> Answer {
        self.send(client, command);
        self.reply(client)
    }

    /// Runs commands as one pipeline on the first connection.
    pub fn run_all(&mut self, commands: impl IntoIterator<Item = String>) -> Vec<Frame> {
        self.send_bytes(Client(0), &commands.into_iter().flat_map(|command| encode(&command)).collect::<Vec<_>>());
        self.replies(Client(0))
    }

    /// Sends a command without reading its reply.
    pub fn send(&mut self, client: Client, command: &str) {
        self.send_bytes(client, &encode(command));
    }

    pub fn send_bytes(&mut self, Client(token): Client, bytes: &[u8]) {
        self.links[token].0.sent.extend(bytes);
        self.turn(token, Readiness::Readable);
        self.settle();
    }

    /// The next reply or push that a client has been sent.
    #[track_caller]
    pub fn reply(&mut self, Client(token): Client) -> Answer {
        let received = &mut self.links[token].0.received;
        let mut rest = &received[..];
        let frame = Frame::read(&mut rest).expect("a reply has come");
        received.drain(..received.len() - rest.len());
        Answer(frame)
    }

    /// All that a client has been sent and has not read.
    pub fn take_bytes(&mut self, Client(token): Client) -> Vec<u8> {
        std::mem::take(&mut self.links[token].0.received)
    }

    /// The same, as replies.
    pub fn replies(&mut self, client: Client) -> Vec<Frame> {
        let received = self.take_bytes(client);
        let mut rest = &received[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| Frame::read(&mut rest).unwrap())).collect()
    }

    /// The keyspace events of a command, each as `event key`.
    pub fn events(&mut self, command: &str) -> Vec<String> {
        self.events_during(|db| _ = db.run(command))
    }

    pub fn events_during(&mut self, action: impl FnOnce(&mut Self)) -> Vec<String> {
        let listener = self.connect();
        self.run("CONFIG SET notify-keyspace-events EA").is("OK");
        self.run_on(listener, "PSUBSCRIBE __keyevent@*");
        action(self);
        let event =
            |frame: &Frame| format!("{} {}", frame.items()[2], frame.items()[3]).split_once(':').unwrap().1.to_owned();
        let events = self.replies(listener).iter().map(event).collect();
        self.hang_up(listener);
        events
    }

    /// Stops or resumes a client's reading.
    pub fn stall(&mut self, Client(token): Client, is_stalled: bool) {
        self.links[token].0.is_stalled = is_stalled;
        self.turn(token, Readiness::Quiet);
        self.settle();
    }

    pub fn hang_up(&mut self, Client(token): Client) {
        self.links[token].0.has_hung_up = true;
        self.turn(token, Readiness::HungUp);
        self.settle();
    }

    /// The bytes that a client has sent and the server has not read.
    pub fn unread(&self, Client(token): Client) -> usize {
        self.links[token].0.sent.len()
    }

    pub fn is_closed(&self, Client(token): Client) -> bool {
        self.links[token].1.is_none()
    }

    /// Moves both clocks on, and lets the server do what has fallen due.
    pub fn advance(&mut self, time: Duration) {
        self.host.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        self.settle();
    }

    pub fn advance_millis(&mut self, millis: u64) {
        self.advance(Duration::from_millis(millis));
    }

    /// Moves only the wall clock.
    pub fn jump(&mut self, millis: i64) {
        self.host.skew_micros.fetch_add(millis * 1000, Relaxed);
        self.settle();
    }

    /// What the system is to say of the process's resident memory.
    pub fn set_resident(&mut self, bytes: usize) {
        self.host.resident.store(bytes, Relaxed);
    }

    /// A number from INFO.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> i64 {
        let text = self.run("INFO everything").text();
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("INFO has no number {field}"))
    }

    /// Checks that the memory accounts equal a recount.
    #[track_caller]
    pub fn audit(&mut self) {
        let Answer(frame) = self.run("DEBUG AUDIT");
        assert_eq!(frame.items()[0], frame.items()[1]);
    }

    fn turn(&mut self, token: usize, mut readiness: Readiness) {
        let count = self.workers.len();
        let (worker, (socket, link)) = (&mut self.workers[token % count], &mut self.links[token]);
        while let Some(connection) = link {
            worker.receive(connection, std::mem::take(&mut readiness), socket);
            worker.prepare(connection);
            worker.run(connection, socket, &mut || ());
            match worker.send(connection, socket) {
                Next::Again => {}
                Next::Close => worker.disconnect(link.take().unwrap()),
                Next::Wait | Next::WaitToWrite => break,
            }
        }
    }

    /// Runs the workers until all would sleep.
    fn settle(&mut self) {
        loop {
            let mut tokens = Vec::new();
            self.workers.iter_mut().for_each(|worker| worker.take_ready(&mut tokens));
            tokens.iter().for_each(|&token| self.turn(token, Readiness::Quiet));
            // Twice, since the last worker may give the first something to do.
            self.workers.iter_mut().for_each(|worker| _ = worker.background());
            self.wait = self.workers.iter_mut().map(Worker::background).min().unwrap();
            if !self.wait.is_zero() {
                return;
            }
        }
    }
}

pub fn encode(command: &str) -> Vec<u8> {
    let mut request = Reply::default();
    request.bulks(words::split(command.as_bytes()).unwrap());
    request.into_bytes()
}

/// A reply, compared in its short form: `OK`, `-ERR no`, `3`, `nil`, `[a, b]`, `{k: v}`.
pub struct Answer(pub Frame);

impl Answer {
    pub fn text(&self) -> String {
        self.0.to_string()
    }

    #[track_caller]
    pub fn is(&self, expected: impl ToString) {
        assert_eq!(self.text(), expected.to_string());
    }

    #[track_caller]
    pub fn is_nil(&self) {
        self.is("nil");
    }

    /// Checks that it is an error which starts with `start`.
    #[track_caller]
    pub fn fails(&self, start: &str) {
        std::assert_matches!(&self.0, Frame::Error(text) if text.starts_with(start.as_bytes()));
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        self.text().parse().unwrap()
    }

    /// The items, for a reply whose order is not defined.
    pub fn sorted(&self) -> Vec<String> {
        let mut items: Vec<_> = self.0.items().iter().map(Frame::to_string).collect();
        items.sort();
        items
    }
}
