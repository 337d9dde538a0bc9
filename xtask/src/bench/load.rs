//! The load generator. Requests are encoded beforehand and replies only skimmed, so a batch costs
//! it one write, one read and a few nanoseconds a command.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Poll, Token};
use nix::time::ClockId;

use super::link::{Address, Link};
use crate::server::Server;
use crate::wire::Requests;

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

/// Who plays a tape.
pub struct Crowd<'a> {
    pub address: Address,
    pub connections: usize,
    /// What each connection sends first.
    pub greeting: Option<&'a Requests>,
    /// Whether each batch gets a new connection.
    pub reconnects: bool,
    pub audience: Option<Audience<'a>>,
}

/// Further connections, which take what the operations give.
#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// Each sends its request once, and gets a message for every operation.
    Subscribers(usize, &'a Requests),
    /// Each repeats its blocking request, and every operation answers one.
    Consumers(usize, &'a Requests),
}

impl Crowd<'_> {
    pub fn usual(port: u16) -> Self {
        Self { address: Address::Tcp(port), connections: 50, greeting: None, reconnects: false, audience: None }
    }
}

/// A server, and connections that play a tape to it in a loop.
pub struct Load<'a, S = Server> {
    pub server: S,
    tape: &'a Tape,
    crowd: Crowd<'a>,
    poll: Poll,
    events: Events,
    /// The players, then the audience.
    links: Vec<Link<'a>>,
    batches_sent: usize,
    /// Replies that the audience has yet to get.
    owed: usize,
}

impl<'a, S: Borrow<Server>> Load<'a, S> {
    pub fn new(server: S, tape: &'a Tape) -> Result<Self> {
        let crowd = Crowd::usual(server.borrow().port);
        Self::with(server, tape, crowd)
    }

    pub fn with(server: S, tape: &'a Tape, crowd: Crowd<'a>) -> Result<Self> {
        let (poll, events) = (Poll::new()?, Events::with_capacity(256));
        let mut load = Self { server, tape, crowd, poll, events, links: Vec::new(), batches_sent: 0, owed: 0 };
        for _ in 0..load.crowd.connections {
            load.join(load.crowd.greeting)?;
        }
        match load.crowd.audience {
            Some(Audience::Subscribers(count, request)) => {
                for _ in 0..count {
                    load.join(Some(request))?.unanswered = usize::MAX;
                }
            }
            Some(Audience::Consumers(count, request)) => {
                for _ in 0..count {
                    load.join(None)?;
                    load.links.last_mut().expect("it joined").send(request.bytes(), 1, load.poll.registry())?;
                }
            }
            None => {}
        }
        Ok(load)
    }

    fn join(&mut self, greeting: Option<&'a Requests>) -> Result<&mut Link<'a>> {
        let registry = self.poll.registry();
        let mut link = Link::open(&self.crowd.address, registry, Token(self.links.len()))?;
        if let Some(greeting) = greeting {
            link.send(greeting.bytes(), greeting.count(), registry)?;
        }
        while link.unanswered > 0 {
            link.advance(registry)?;
        }
        Ok(self.links.push_mut(link))
    }

    /// Plays on from where the last run stopped, and returns once every request is answered.
    pub fn run(&mut self, length: Length) -> Result<Sample> {
        let own_cpu = || ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from);
        let (first, start) = (self.batches_sent, Instant::now());
        let (server_start, own_start) = (self.server.borrow().process.cpu_time()?, own_cpu()?);
        let (last, time) = match length {
            Length::Time(time) => (usize::MAX, time),
            Length::WholeTape => (first + self.tape.batches(), Duration::MAX),
        };
        let (mut busy, mut idle) = (0, (0..self.crowd.connections).collect::<Vec<_>>());
        loop {
            let in_time = start.elapsed() < time;
            for index in idle.drain(..) {
                if in_time && self.batches_sent < last {
                    self.send_batch(index)?;
                    busy += 1;
                }
            }
            if busy + self.owed == 0 {
                break;
            }
            ensure!(self.collect(Duration::from_secs(60), &mut idle)?, "the server stopped replying");
            busy -= idle.len();
        }
        // The kernel brings a running thread's CPU time up to date only at each tick, so the server must fall asleep.
        std::thread::sleep(Duration::from_millis(1));
        Ok(Sample {
            operations: ((self.batches_sent - first) * self.tape.operations_per_batch) as f64,
            server_cpu: self.server.borrow().process.cpu_time()? - server_start,
            generator_cpu: own_cpu()? - own_start,
        })
    }

    /// Plays `rate` operations a second, and gives each batch's seconds from when it was due to its last reply.
    pub fn delays(&mut self, rate: f64, time: Duration) -> Result<Vec<f64>> {
        let (start, interval) = (Instant::now(), self.tape.operations_per_batch as f64 / rate);
        let (batches, players) = ((time.as_secs_f64() / interval) as usize, self.crowd.connections);
        let (mut idle, mut due) = ((0..players).collect::<VecDeque<_>>(), vec![0.0; players]);
        let (mut delays, mut done, mut sent) = (Vec::with_capacity(batches), Vec::new(), 0);
        while delays.len() < batches {
            ensure!(start.elapsed() < time + Duration::from_secs(60), "the server stopped replying");
            if sent < batches
                && start.elapsed().as_secs_f64() >= sent as f64 * interval
                && let Some(index) = idle.pop_front()
            {
                (due[index], sent) = (sent as f64 * interval, sent + 1);
                self.send_batch(index)?;
            }
            self.collect(Duration::ZERO, &mut done)?;
            delays.extend(done.iter().map(|&index| start.elapsed().as_secs_f64() - due[index]));
            idle.extend(done.drain(..));
        }
        Ok(delays)
    }

    /// Adds the players whose batches have been answered. Returns whether anything happened within `patience`.
    fn collect(&mut self, patience: Duration, done: &mut Vec<usize>) -> Result<bool> {
        self.poll.poll(&mut self.events, Some(patience))?;
        for Token(index) in self.events.iter().map(|event| event.token()) {
            let link = &mut self.links[index];
            let replies = link.advance(self.poll.registry())?;
            let is_answered = replies > 0 && link.unanswered == 0;
            if index < self.crowd.connections {
                done.extend(is_answered.then_some(index));
                continue;
            }
            self.owed -= replies;
            if is_answered && let Some(Audience::Consumers(_, request)) = self.crowd.audience {
                link.send(request.bytes(), 1, self.poll.registry())?;
            }
        }
        Ok(!self.events.is_empty())
    }

    fn send_batch(&mut self, index: usize) -> Result<()> {
        let (tape, registry) = (self.tape, self.poll.registry());
        if self.crowd.reconnects {
            self.links[index] = Link::open(&self.crowd.address, registry, Token(index))?;
        }
        self.links[index].send(tape.batch(self.batches_sent), tape.requests.count() / tape.batches(), registry)?;
        self.batches_sent += 1;
        self.owed += match self.crowd.audience {
            Some(Audience::Subscribers(count, _)) => count * tape.operations_per_batch,
            Some(Audience::Consumers(..)) => tape.operations_per_batch,
            None => 0,
        };
        Ok(())
    }
}
