//! Replication, by Redis's PSYNC2.
//!
//! A *history* is a stream of commands with an identifier. A server's data is a history up to some offset. A replica
//! that asks for the rest of a history gets it from the backlog if it can, and otherwise gets a snapshot first. A
//! replica passes its primary's stream on byte for byte, so all in a chain have the same offsets.
//!
//! The role changes only with every shard held, and whoever adds to the stream holds one.

mod primary;
mod role;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ebb_store::DbId;

pub use primary::{Handshake, Replica, Stage};
pub use role::{Failover, Link, Phase};

use crate::effects::Log;
use crate::server::Server;
use crate::sync::{Condvar, Mutex};

/// A point in a history, and the database that is selected there.
#[derive(Clone, Default)]
pub struct Bookmark {
    pub id: String,
    pub offset: u64,
    pub db: DbId,
}

#[derive(Default)]
pub struct State {
    pub id: String,
    /// The history that this one goes on from, and the offset at which they part.
    pub former: Option<(String, u64)>,
    /// The stream's last bytes. Without it, no history is kept.
    pub backlog: Option<VecDeque<u8>>,
    /// Where they end.
    pub offset: u64,
    pub replicas: Vec<Replica>,
    pub link: Option<Link>,
    pub failover: Option<Failover>,
    /// Full syncs, partial ones, and partial ones that were refused.
    pub syncs: [u64; 3],
    times: primary::Times,
    /// The offset at which replicas were last asked how far they are.
    asked_at: u64,
    spare: Vec<u8>,
}

pub struct Replication {
    server: Arc<Server>,
    pub state: Mutex<State>,
    /// Changes with each primary that the server is told to follow, or to leave.
    pub epoch: AtomicU64,
    pub has_new_role: Condvar,
    seed: u64,
    ids_made: AtomicU64,
}

impl Replication {
    pub fn new(server: Arc<Server>, seed: u64) -> Self {
        let (state, has_new_role) = (Mutex::default(), Condvar::default());
        let replication = Self { server, state, epoch: 0.into(), has_new_role, seed, ids_made: 0.into() };
        replication.state.lock().id = replication.new_id();
        replication
    }

    #[inline]
    pub fn log(&self) -> &Log {
        &self.server.logs.stream
    }

    /// Whether the server follows the same primary as in `epoch`.
    pub fn is_in(&self, epoch: u64) -> bool {
        self.epoch.load(Relaxed) == epoch
    }

    /// 40 hexadecimal digits, which do not give away the seed.
    fn new_id(&self) -> String {
        let numbers = [self.seed, self.ids_made.fetch_add(1, Relaxed)].map(u64::to_le_bytes);
        ebb_script::Sha::of(numbers.as_flattened()).as_ref().escape_ascii().to_string()
    }

    /// Where the data is, if a history is kept. Every shard is held.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let state = self.state.lock();
        let (offset, db) = (self.log().end(), self.log().db().unwrap_or_default());
        state.backlog.is_some().then(|| Bookmark { id: state.id.clone(), offset, db })
    }

    /// Starts a history that goes on from the present one.
    pub fn branch(&self, state: &mut State, id: String) {
        let former = std::mem::replace(&mut state.id, id);
        state.former = state.backlog.is_some().then(|| (former, self.log().end()));
    }

    /// Forgets the history, as when the data no longer follows it.
    pub fn end_history(&self, state: &mut State) {
        (state.id, state.former, state.backlog) = (self.new_id(), None, None);
    }
}
