//! A worker's thread: waiting on sockets, and handing their bytes to the engine.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use ebb_engine::{Connection, Engine, Next, Readiness, Worker};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token, Waker};
use parking_lot::Mutex;
use slab::Slab;

use crate::host::System;
use crate::listeners::{self, Acceptor};
use crate::socket::{Arrival, Wire, peer_of};

const WAKE: Token = Token(usize::MAX);
/// Connections that go through each step of a turn together.
const GROUP: usize = 32;
/// Groups that are served before background work gets its turn.
const ROUND: usize = 2;

/// Not a channel, whose blocks one thread would allocate and another free, unbalancing the count that each keeps.
type Arrivals = Arc<Mutex<VecDeque<Arrival>>>;

/// How other threads reach a worker.
pub struct Door {
    arrivals: Arrivals,
    waker: Waker,
}

impl Door {
    pub fn wake(&self) {
        self.waker.wake().expect("a worker's poll stays open");
    }

    pub fn admit(&self, arrival: Arrival) {
        self.arrivals.lock().push_back(arrival);
        self.wake();
    }
}

struct Link {
    wire: Wire,
    connection: Connection,
    wants_to_write: bool,
}

impl Link {
    /// Asks for writability only when it is needed, since a Unix socket signals it after every read by the peer.
    #[inline]
    fn watch_for(&mut self, next: Next, token: usize, poll: &Poll) -> io::Result<()> {
        if next == Next::Again || self.wants_to_write == (next == Next::WaitToWrite) {
            return Ok(());
        }
        self.wants_to_write = next == Next::WaitToWrite;
        let interest = if self.wants_to_write { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        poll.registry().reregister(&mut SourceFd(&self.wire.socket.as_raw_fd()), Token(token), interest)
    }
}

/// The link is taken out during its turn, when a slow script may run this loop again inside it.
#[derive(Default)]
struct Slot {
    link: Option<Box<Link>>,
    readiness: Readiness,
    is_queued: bool,
}

/// A worker, with the buffers of one level of the loop.
struct Shift<'e> {
    engine: &'e Engine,
    index: usize,
    worker: Worker<'e>,
    events: Events,
    tokens: Vec<usize>,
}

impl<'e> Shift<'e> {
    fn new(engine: &'e Engine, index: usize) -> Self {
        Self {
            engine,
            index,
            worker: Worker::new(engine, index),
            events: Events::with_capacity(256),
            tokens: Vec::new(),
        }
    }
}

pub struct EventLoop {
    poll: Poll,
    arrivals: Arrivals,
    slots: Slab<Slot>,
    queue: VecDeque<usize>,
    acceptor: Option<Acceptor>,
}

impl EventLoop {
    pub fn new() -> io::Result<(Self, Door)> {
        let (poll, arrivals) = (Poll::new()?, Arrivals::default());
        let door = Door { arrivals: arrivals.clone(), waker: Waker::new(poll.registry(), WAKE)? };
        Ok((Self { poll, arrivals, slots: Slab::new(), queue: VecDeque::new(), acceptor: None }, door))
    }

    pub fn registry(&self) -> io::Result<Registry> {
        self.poll.registry().try_clone()
    }

    /// The first worker also accepts connections, which spares a lone one the cost of being handed each.
    pub fn run(mut self, engine: &Engine, index: usize, system: Arc<System>) {
        self.acceptor = (index == 0).then(|| Acceptor::new(system));
        let mut shift = Shift::new(engine, index);
        loop {
            let wait = shift.worker.background();
            // With every core doing background work, a client on this machine would wait out a whole time slice.
            if wait.is_zero() && self.queue.is_empty() {
                std::thread::yield_now();
            }
            self.round(&mut shift, wait);
        }
    }

    fn round(&mut self, shift: &mut Shift, wait: Duration) {
        let wait = if self.queue.is_empty() { wait } else { Duration::ZERO };
        let wait = self.acceptor.as_ref().map_or(wait, |acceptor| wait.min(acceptor.patience()));
        if let Err(error) = self.poll.poll(&mut shift.events, Some(wait)) {
            assert_eq!(error.kind(), ErrorKind::Interrupted, "polling failed");
        }
        shift.tokens.clear();
        shift.worker.take_ready(&mut shift.tokens);
        for event in &shift.events {
            match event.token() {
                WAKE => self.take_arrivals(&mut shift.worker),
                Token(listeners::FIRST_TOKEN..) => self.acceptor.iter_mut().for_each(|it| it.signal(event.token())),
                Token(token) if event.is_read_closed() || event.is_error() => self.enqueue(token, Readiness::HungUp),
                Token(token) if event.is_readable() => self.enqueue(token, Readiness::Readable),
                Token(token) => self.enqueue(token, Readiness::Quiet),
            }
        }
        if let Some(mut acceptor) = self.acceptor.take_if(|acceptor| acceptor.has_work()) {
            acceptor.accept(|arrival| self.admit(arrival, &mut shift.worker));
            self.acceptor = Some(acceptor);
        }
        shift.tokens.iter().for_each(|&token| self.enqueue(token, Readiness::Quiet));
        for _ in 0..self.queue.len().div_ceil(GROUP).min(ROUND) {
            shift.tokens.clear();
            self.serve_group(shift);
        }
    }

    #[inline]
    fn enqueue(&mut self, token: usize, readiness: Readiness) {
        let Some(slot) = self.slots.get_mut(token) else { return };
        slot.readiness = slot.readiness.max(readiness);
        if !std::mem::replace(&mut slot.is_queued, true) {
            self.queue.push_back(token);
        }
    }

    fn serve_group(&mut self, Shift { engine, index, worker, tokens, .. }: &mut Shift) {
        while tokens.len() < GROUP
            && !worker.is_group_full()
            && let Some(token) = self.queue.pop_front()
        {
            let Some(slot) = self.slots.get_mut(token) else { continue };
            tokens.push(token);
            slot.is_queued = false;
            if let Some(link) = &mut slot.link {
                let readiness = link.wire.start_turn(std::mem::take(&mut slot.readiness), worker, &mut link.connection);
                worker.receive(&mut link.connection, readiness, &mut link.wire);
            }
        }
        for &token in &*tokens {
            if let Some(link) = self.slots.get_mut(token).and_then(|slot| slot.link.as_mut()) {
                worker.prepare(&mut link.connection);
            }
        }
        let mut inner = None;
        for &token in &*tokens {
            let Some(mut link) = self.slots.get_mut(token).and_then(|slot| slot.link.take()) else { continue };
            let mut is_nested = false;
            worker.run(&mut link.connection, &mut link.wire, &mut || {
                if !std::mem::replace(&mut is_nested, true) {
                    tokens.iter().for_each(|&token| self.enqueue(token, Readiness::Quiet));
                }
                self.round(inner.get_or_insert_with(|| Box::new(Shift::new(engine, *index))), Duration::ZERO);
            });
            self.slots[token].link = Some(link);
            // The inner loop may have met events for this connection while it was out of its slot.
            if is_nested {
                self.enqueue(token, Readiness::Quiet);
            }
        }
        for &token in &*tokens {
            let Some(link) = self.slots.get_mut(token).and_then(|slot| slot.link.as_mut()) else { continue };
            let next = worker.send(&mut link.connection, &mut link.wire);
            let next = link.wire.end_turn(next);
            if next == Next::Close || link.watch_for(next, token, &self.poll).is_err() {
                worker.disconnect(self.slots.remove(token).link.expect("it was just served").connection);
            } else if next == Next::Again {
                self.enqueue(token, Readiness::Quiet);
            }
        }
    }

    fn take_arrivals(&mut self, worker: &mut Worker) {
        let arrivals = self.arrivals.clone();
        std::iter::from_fn(|| arrivals.lock().pop_front()).for_each(|arrival| self.admit(arrival, worker));
    }

    fn admit(&mut self, arrival: Arrival, worker: &mut Worker) {
        if let Err(error) = self.add(arrival, worker) {
            tracing::debug!("A new connection was lost: {error}");
        }
    }

    fn add(&mut self, arrival: Arrival, worker: &mut Worker) -> io::Result<()> {
        let (token, mut wire) = (self.slots.vacant_key(), Wire::new(arrival)?);
        self.poll.registry().register(&mut SourceFd(&wire.socket.as_raw_fd()), Token(token), Interest::READABLE)?;
        match worker.connect(peer_of(&wire.socket)?, token) {
            Ok(connection) => {
                let link = Some(Box::new(Link { wire, connection, wants_to_write: false }));
                self.slots.insert(Slot { link, ..Slot::default() });
                Ok(())
            }
            Err(refusal) => wire.refuse(&refusal),
        }
    }
}
