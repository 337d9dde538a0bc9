//! The end of a sequence of effects: what has been added and not yet taken away to a file or to replicas.

use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};

use ebb_resp::Reply;
use ebb_store::DbId;

use super::{Batch, digits};
use crate::sync::Mutex;

/// The largest buffer that is kept for the next effects.
const KEPT: usize = 256 * 1024;

/// A point in both logs, in bytes from their starts.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub aof: u64,
    pub stream: u64,
}

#[derive(Default)]
struct Tail {
    bytes: Reply,
    /// The database that a reader has selected by the end, if that is known.
    db: Option<DbId>,
}

#[derive(Default)]
#[repr(align(128))]
pub struct Log {
    tail: Mutex<Tail>,
    end: AtomicU64,
}

#[derive(Default)]
pub struct Logs {
    pub aof: Log,
    /// For replicas.
    pub stream: Log,
}

impl Logs {
    pub fn ends(&self) -> Position {
        Position { aof: self.aof.end(), stream: self.stream.end() }
    }
}

pub(super) fn select(commands: &mut Reply, db: DbId) {
    commands.bulks([b"SELECT", &digits(db.0)[..]]);
}

fn clear(buffer: &mut Reply) {
    assert!(!buffer.overflowed(), "the system has no memory for the log");
    buffer.truncate(0);
    if buffer.capacity() > KEPT {
        *buffer = Reply::default();
    }
}

impl Log {
    #[inline]
    pub fn end(&self) -> u64 {
        self.end.load(Acquire)
    }

    /// Starts to take the lock's cache line from whichever core added to the log last.
    #[inline]
    pub(super) fn prefetch(&self) {
        ebb_store::prefetch_to_write(std::ptr::from_ref(self).addr());
    }

    pub fn db(&self) -> Option<DbId> {
        self.tail.lock().db
    }

    /// Returns the new end.
    #[inline]
    fn add(&self, write: impl FnOnce(&mut Tail)) -> u64 {
        let mut tail = self.tail.lock();
        let before = tail.bytes.len();
        write(&mut tail);
        let end = self.end() + (tail.bytes.len() - before) as u64;
        self.end.store(end, Release);
        end
    }

    /// Empties `batch` into the log, and returns the new end.
    pub(super) fn append(&self, batch: &mut Batch) -> u64 {
        let (is_transaction, (first, last)) = (std::mem::take(&mut batch.count) > 1, batch.databases);
        let end = self.add(|Tail { bytes, db }| {
            if is_transaction {
                bytes.bulks(["MULTI"]);
            }
            if db.replace(last) != Some(first) {
                select(bytes, first);
            }
            bytes.raw(batch.commands.as_bytes());
            if is_transaction {
                bytes.bulks(["EXEC"]);
            }
        });
        clear(&mut batch.commands);
        end
    }

    /// Adds a command that concerns no database.
    pub fn say(&self, words: &[&str]) {
        self.add(|tail| tail.bytes.bulks(words));
    }

    /// Adds another server's commands as they came, which leave `db` selected.
    pub fn relay(&self, bytes: &[u8], db: DbId) {
        self.add(|tail| {
            tail.bytes.raw(bytes);
            tail.db = Some(db);
        });
    }

    /// Makes the log readable from here on by one who has not seen its start.
    pub fn forget_db(&self) {
        self.tail.lock().db = None;
    }

    /// Goes on from another point, as after a snapshot was loaded.
    pub fn restart(&self, end: u64, db: Option<DbId>) {
        *self.tail.lock() = Tail { bytes: Reply::default(), db };
        self.end.store(end, Release);
    }

    /// Moves the bytes to the end of `buffer`, and returns the position after them.
    pub fn take(&self, buffer: &mut Vec<u8>) -> u64 {
        let mut tail = self.tail.lock();
        assert!(!tail.bytes.overflowed(), "the system has no memory for the log");
        if buffer.is_empty() {
            buffer.shrink_to(KEPT);
            *buffer = tail.bytes.replace(std::mem::take(buffer));
        } else {
            buffer.extend_from_slice(tail.bytes.as_bytes());
            clear(&mut tail.bytes);
        }
        self.end()
    }
}
