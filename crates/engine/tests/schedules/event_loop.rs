//! A worker's thread: the loop that the engine asks of every host.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ebb_engine::{Connection, Engine, Nanos, Next, Peer, Readiness, Worker};

use crate::host::{Event, Machine, Socket};

pub struct EventLoop<'e> {
    engine: &'e Engine,
    machine: &'e Machine,
    index: usize,
    /// A link is out during its turn, when a slow script may run this loop again inside it.
    links: BTreeMap<usize, (Arc<Socket>, Connection)>,
    queue: BTreeMap<usize, Readiness>,
    is_stopped: bool,
}

impl<'e> EventLoop<'e> {
    pub fn run(engine: &'e Engine, machine: &'e Machine, index: usize) {
        let (links, queue, is_stopped) = Default::default();
        let (mut this, mut worker) =
            (Self { engine, machine, index, links, queue, is_stopped }, Worker::new(engine, index));
        while !this.is_stopped {
            let (from, wait) = (machine.now(), worker.background());
            this.round(&mut worker, from, wait);
        }
    }

    fn round(&mut self, worker: &mut Worker<'e>, from: Nanos, wait: Duration) {
        let events = self.machine.poll(self.index, from, if self.queue.is_empty() { wait } else { Duration::ZERO });
        let mut ready = Vec::new();
        worker.take_ready(&mut ready);
        ready.into_iter().for_each(|token| self.enqueue(token, Readiness::Quiet));
        for event in events {
            match event {
                Event::Wake => {}
                Event::Arrival(token, socket) => {
                    let connection = worker.connect(peer_of(socket.clone()), token).unwrap();
                    self.links.insert(token, (socket, connection));
                }
                Event::Socket(token, readiness) => self.enqueue(token, readiness),
                Event::Stop => self.is_stopped = true,
            }
        }
        for _ in 0..self.queue.len() {
            let Some((token, readiness)) = self.queue.pop_first() else { break };
            self.turn(worker, token, readiness);
        }
    }

    fn enqueue(&mut self, token: usize, readiness: Readiness) {
        let queued = self.queue.entry(token).or_default();
        *queued = readiness.max(*queued);
    }

    fn turn(&mut self, worker: &mut Worker<'e>, token: usize, readiness: Readiness) {
        let Some((socket, mut connection)) = self.links.remove(&token) else { return };
        worker.receive(&mut connection, readiness, &mut &*socket);
        worker.prepare(&mut connection);
        let (engine, index, mut inner) = (self.engine, self.index, None);
        worker.run(&mut connection, &mut &*socket, &mut || {
            self.round(inner.get_or_insert_with(|| Worker::new(engine, index)), Nanos(0), Duration::ZERO);
        });
        match worker.send(&mut connection, &mut &*socket) {
            Next::Close => return worker.disconnect(connection),
            // The inner loop may have met events for this connection while it was out.
            _ if inner.is_some() => self.enqueue(token, Readiness::Readable),
            Next::Again => self.enqueue(token, Readiness::Quiet),
            Next::Wait | Next::WaitToWrite => {}
        }
        self.links.insert(token, (socket, connection));
    }
}

fn peer_of(socket: Arc<Socket>) -> Peer {
    let (address, local_address) = ("client:1".into(), "server:1".into());
    let has_hung_up = Box::new(move || socket.is_hung_up.load(Relaxed));
    Peer { address, local_address, fd: 0, is_local: true, is_unix: false, has_hung_up }
}
