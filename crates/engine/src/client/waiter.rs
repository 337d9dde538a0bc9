//! A command that waits.

use std::sync::Arc;

use ebb_resp::{OwnedRequest, Protocol, Reply};
use ebb_store::{DbId, Kind};

use super::Client;
use crate::beacon::ShardSet;
use crate::command::{Command, Flags};
use crate::host::Nanos;

/// Something other than a key to wait for. The steward rouses those who wait, and they look for themselves.
pub trait Goal: Send + Sync {
    fn is_reached(&self) -> bool;

    /// The reply, whether or not it is reached.
    fn answer(&self, reply: &mut Reply);
}

/// All that another worker needs to run the command again, or to end its wait. It never changes.
pub struct Waiter {
    pub ticket: u64,
    pub client: Arc<Client>,
    pub command: &'static Command,
    pub request: OwnedRequest,
    pub db: DbId,
    pub keys: Vec<Box<[u8]>>,
    pub kind: Kind,
    pub protocol: Protocol,
    pub no_touch: bool,
    pub is_muted: bool,
    pub nothing: fn(&mut Reply),
    pub goal: Option<Box<dyn Goal>>,
    pub minds_loss: bool,
    pub shards: ShardSet,
    pub until: Nanos,
}

impl Waiter {
    pub fn writes(&self) -> bool {
        self.command.is(Flags::WRITE)
    }

    /// Whether it waits for keys or replicas, not for files.
    pub fn needs_primary(&self) -> bool {
        self.command.is(Flags::BLOCKING)
    }
}
