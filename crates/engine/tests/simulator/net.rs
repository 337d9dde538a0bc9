//! Connections with small buffers, which deliver in pieces of any size and can be cut.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use ebb_engine::{Line, Peer};
use fastrand::Rng;
use parking_lot::Mutex;

const BUFFER: usize = 20_000;

struct Wire {
    /// Towards each end.
    queues: [VecDeque<u8>; 2],
    is_cut: bool,
    rng: Rng,
}

/// Dropping an end cuts the wire.
pub struct End {
    wire: Arc<Mutex<Wire>>,
    side: usize,
}

pub fn wire(seed: u64) -> [End; 2] {
    let wire = Arc::new(Mutex::new(Wire { queues: Default::default(), is_cut: false, rng: Rng::with_seed(seed) }));
    [0, 1].map(|side| End { wire: wire.clone(), side })
}

pub fn peer() -> Peer {
    let (address, local_address) = ("node:1".into(), "node:2".into());
    Peer { address, local_address, fd: 0, is_local: true, is_unix: false, has_hung_up: Box::new(|| false) }
}

impl End {
    pub fn cut(&self) {
        self.wire.lock().is_cut = true;
    }

    pub fn has_news(&self) -> bool {
        let wire = self.wire.lock();
        wire.is_cut || !wire.queues[self.side].is_empty()
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.cut();
    }
}

impl Read for End {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Wire { queues, is_cut, rng } = &mut *self.wire.lock();
        if queues[self.side].is_empty() && !*is_cut {
            return Err(ErrorKind::WouldBlock.into());
        }
        let most = if rng.u8(..4) == 0 { rng.usize(1..200) } else { usize::MAX }.min(buffer.len());
        queues[self.side].read(&mut buffer[..most])
    }
}

impl Write for End {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Wire { queues, is_cut, .. } = &mut *self.wire.lock();
        match BUFFER - queues[1 - self.side].len() {
            _ if *is_cut => Err(ErrorKind::BrokenPipe.into()),
            0 => Err(ErrorKind::WouldBlock.into()),
            room => queues[1 - self.side].write(&bytes[..bytes.len().min(room)]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Line for End {
    fn peer(&self) -> io::Result<Peer> {
        Ok(peer())
    }
}
