//! The load generator. Requests are encoded beforehand and replies only skimmed, so a batch costs
//! it one write, one read and a few nanoseconds a command.

use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use nix::time::ClockId;

use crate::client;
use crate::server::Server;
use crate::wire::{Inbox, Requests, refuse_errors};

const CONNECTIONS: usize = 50;

/// Operations, encoded and cut into the batches that a connection has in flight at once.
pub struct Tape {
    requests: Requests,
    /// Where each batch starts, and then where the last one ends.
    bounds: Vec<usize>,
    operations_per_batch: usize,
}

impl Tape {
    /// `write` adds the commands of one operation: always the same number of them.
    pub fn new(operations: usize, operations_per_batch: usize, mut write: impl FnMut(&mut Requests, usize)) -> Self {
        let mut requests = Requests::default();
        let mut bounds = vec![0];
        for index in 0..operations - operations % operations_per_batch {
            write(&mut requests, index);
            if (index + 1).is_multiple_of(operations_per_batch) {
                bounds.push(requests.bytes().len());
            }
        }
        Self { requests, bounds, operations_per_batch }
    }

    fn batches(&self) -> usize {
        self.bounds.len() - 1
    }

    fn batch(&self, number: usize) -> &[u8] {
        let index = number % self.batches();
        &self.requests.bytes()[self.bounds[index]..self.bounds[index + 1]]
    }
}

#[derive(Clone, Copy)]
pub enum Length {
    Time(Duration),
    WholeTape,
}

pub struct Sample {
    pub operations: f64,
    server_cpu: Duration,
    generator_cpu: Duration,
}

impl Sample {
    /// Operations per server CPU-second.
    pub fn rate(&self) -> f64 {
        self.operations / self.server_cpu.as_secs_f64()
    }

    /// The generator's CPU time over the server's.
    pub fn generator_share(&self) -> f64 {
        self.generator_cpu.div_duration_f64(self.server_cpu)
    }
}

struct Connection {
    socket: TcpStream,
    inbox: Inbox,
    unanswered: usize,
}

impl Connection {
    /// Reads what has arrived, and tells whether that ended the batch.
    fn finish_batch(&mut self) -> Result<bool> {
        let mut more = self.unanswered > 0;
        while more {
            more = match self.inbox.fill(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                read => read?,
            };
            self.unanswered -= self.inbox.skim(refuse_errors)?;
            if self.unanswered == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A server, and connections that play a tape to it in a loop.
pub struct Load<'a> {
    pub server: Server,
    tape: &'a Tape,
    poll: Poll,
    connections: Vec<Connection>,
    batches_sent: usize,
}

impl<'a> Load<'a> {
    pub fn new(server: Server, tape: &'a Tape) -> Result<Self> {
        let poll = Poll::new()?;
        let connect = |index| {
            let socket = client::connect(server.port)?;
            socket.set_nonblocking(true)?;
            let mut socket = TcpStream::from_std(socket);
            poll.registry().register(&mut socket, Token(index), Interest::READABLE)?;
            Ok(Connection { socket, inbox: Inbox::default(), unanswered: 0 })
        };
        let connections = (0..CONNECTIONS).map(connect).collect::<Result<_>>()?;
        Ok(Self { server, tape, poll, connections, batches_sent: 0 })
    }

    /// Plays on from where the last run stopped, and returns once every request is answered.
    pub fn run(&mut self, length: Length) -> Result<Sample> {
        let own_cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
        let (first, start) = (self.batches_sent, Instant::now());
        let (server_start, own_start) = (self.server.process.cpu_time()?, own_cpu()?);
        let (last, time) = match length {
            Length::Time(time) => (usize::MAX, time),
            Length::WholeTape => (first + self.tape.batches(), Duration::MAX),
        };
        let mut events = Events::with_capacity(CONNECTIONS);
        let mut busy = CONNECTIONS;
        (0..CONNECTIONS).try_for_each(|index| self.send_batch(index))?;
        while busy > 0 {
            self.poll.poll(&mut events, Some(Duration::from_secs(60)))?;
            ensure!(!events.is_empty(), "the server stopped replying");
            let in_time = start.elapsed() < time;
            for Token(index) in events.iter().map(|event| event.token()) {
                if !self.connections[index].finish_batch()? {
                    continue;
                }
                if in_time && self.batches_sent < last {
                    self.send_batch(index)?;
                } else {
                    busy -= 1;
                }
            }
        }
        Ok(Sample {
            operations: ((self.batches_sent - first) * self.tape.operations_per_batch) as f64,
            server_cpu: self.server.process.cpu_time()? - server_start,
            generator_cpu: own_cpu()? - own_start,
        })
    }

    fn send_batch(&mut self, index: usize) -> Result<()> {
        let connection = &mut self.connections[index];
        // The socket's buffer is empty and a batch is small, so this does not block.
        connection.socket.write_all(self.tape.batch(self.batches_sent))?;
        connection.unanswered = self.tape.requests.count() / self.tape.batches();
        self.batches_sent += 1;
        Ok(())
    }
}
