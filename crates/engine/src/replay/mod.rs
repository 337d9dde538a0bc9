//! Running a trace through the engine in virtual time.
//!
//! Every kind of trace becomes [`Request`]s, which say what happened to a key and hold no value. So a trace is parsed
//! once, however many caches it goes through.

mod player;
mod recorder;

use std::sync::Arc;

use ebb_store::DbId;

pub use player::{Outcome, Player};
pub use recorder::Recorder;

use crate::config::Config;
use crate::engine::Engine;
use crate::host::Nanos;
use crate::insight::VirtualHost;

/// An engine with one worker, on a clock of its own.
pub struct Simulation {
    engine: Engine,
    host: Arc<VirtualHost>,
}

impl Simulation {
    pub fn new(config: Config, seed: u64) -> Self {
        let host = VirtualHost::new(true);
        let config = Config { io_threads: 1, memory_insight: false, ..config };
        Self { engine: Engine::new(config, seed, host.clone()), host }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub bytes: u32,
    pub ttl_millis: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// After a miss, the application stores the value, if there is one.
    Read(Option<Value>),
    Write(Value),
    /// A write only if the key is absent.
    Add(Value),
    /// A write only if the key is present.
    Replace(Value),
    /// Adds bytes to a value that is present. Its deadline stays.
    Append(u32),
    Delete,
    /// Empties the database.
    Flush,
}

#[derive(Clone, Copy)]
struct Request {
    at: Nanos,
    db: DbId,
    /// Where its key ends in the batch's names.
    end: usize,
    action: Action,
}

#[derive(Default)]
pub struct Batch {
    names: Vec<u8>,
    requests: Vec<Request>,
}

impl Batch {
    /// `millis` count from the start of the trace.
    #[inline]
    pub fn push(&mut self, millis: u64, db: DbId, key: &[u8], action: Action) {
        self.names.extend_from_slice(key);
        self.requests.push(Request { at: Nanos::from_millis(millis), db, end: self.names.len(), action });
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }
}
