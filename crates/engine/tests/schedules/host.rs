//! The clock, the sockets, and the poll that a worker sleeps in.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebb_engine::{Host, Nanos, Readiness};
use shuttle::sync::{Condvar, Mutex};

pub const WORKERS: usize = 3;
const START_MICROS: i64 = 1_798_761_600_000_000;
/// While time flows, a reading of the clock takes this long, and a sleep up to [`NAP`] ends by itself.
const READING: Nanos = Nanos::from_micros(50);
const NAP: Duration = Duration::from_millis(5);

pub enum Event {
    Wake,
    Arrival(usize, Arc<Socket>),
    Socket(usize, Readiness),
    Stop,
}

#[derive(Default)]
struct Poll {
    events: Mutex<Vec<Event>>,
    bell: Condvar,
}

#[derive(Default)]
pub struct Machine {
    uptime: AtomicU64,
    is_flowing: AtomicBool,
    polls: [Poll; WORKERS],
}

impl Machine {
    pub fn signal(&self, worker: usize, event: Event) {
        self.polls[worker].events.lock().unwrap().push(event);
        self.polls[worker].bell.notify_one();
    }

    pub fn now(&self) -> Nanos {
        Nanos(self.uptime.load(Relaxed))
    }

    /// Waits for events, or until `wait` has passed since `from`.
    pub fn poll(&self, worker: usize, from: Nanos, wait: Duration) -> Vec<Event> {
        let (poll, until) = (&self.polls[worker], from + Nanos(wait.as_nanos() as u64));
        if wait.is_zero() || self.is_flowing.load(Relaxed) && wait <= NAP {
            self.uptime.fetch_max(until.0, Relaxed);
            shuttle::thread::yield_now();
        }
        let sleeps = |events: &mut Vec<Event>| events.is_empty() && self.now() < until;
        std::mem::take(&mut poll.bell.wait_while(poll.events.lock().unwrap(), sleeps).unwrap())
    }

    pub fn advance(&self, millis: u64) {
        self.uptime.fetch_add(Nanos::from_millis(millis).0, Relaxed);
        for poll in &self.polls {
            drop(poll.events.lock());
            poll.bell.notify_one();
        }
    }

    /// For a script, which must run past its time and takes no lock while it does.
    pub fn let_time_flow(&self) {
        self.is_flowing.store(true, Relaxed);
        (0..WORKERS).for_each(|worker| self.wake(worker));
    }
}

impl Host for Machine {
    fn uptime(&self) -> Nanos {
        if self.is_flowing.load(Relaxed) {
            self.uptime.fetch_add(READING.0, Relaxed);
            shuttle::thread::yield_now();
        }
        self.now()
    }

    fn unix_micros(&self) -> i64 {
        START_MICROS + self.now().micros() as i64
    }

    fn wake(&self, worker: usize) {
        self.signal(worker, Event::Wake);
    }
}

/// The worker reads and writes it. The client reaches into its fields.
#[derive(Default)]
pub struct Socket {
    pub requests: Mutex<VecDeque<u8>>,
    pub replies: Mutex<Vec<u8>>,
    pub has_replies: Condvar,
    pub is_hung_up: AtomicBool,
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut requests = self.requests.lock().unwrap();
        if requests.is_empty() && !self.is_hung_up.load(Relaxed) {
            return Err(ErrorKind::WouldBlock.into());
        }
        // A short read would tell the worker that no more has come.
        requests.make_contiguous();
        requests.read(buffer)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.replies.lock().unwrap().extend(bytes);
        self.has_replies.notify_one();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
