//! Clients, as any worker may see them. What only a client's own worker touches is in its session.

mod mail;
mod output;
mod registry;
mod waiter;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

pub use mail::{Mailbox, Message, Posted};
pub use output::{Block, Output};
pub use registry::Registry;
pub use waiter::{Goal, Waiter};

use crate::command::Command;
use crate::host::{Nanos, Peer};
use crate::sync::{AtomicBool, Mutex};

/// Keys, channels or prefixes.
pub type Names = std::collections::BTreeSet<Box<[u8]>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub u64);

impl ClientId {
    /// The server itself.
    pub const NONE: Self = Self(0);
}

/// The ends of a replication link.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Replica,
    Primary,
}

pub struct Client {
    pub id: ClientId,
    pub peer: Peer,
    pub created: Nanos,
    pub worker: usize,
    /// The host's name for the connection, within its worker.
    pub token: usize,
    role: OnceLock<Role>,
    closed: AtomicBool,
    has_mail: AtomicBool,
    mailbox: Mutex<mail::Mailbox>,
    pub status: Mutex<Status>,
    pub profile: Mutex<Profile>,
}

/// What a client's worker shows of it, as of its last turn.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub command: Option<&'static Command>,
    /// When it last sent or took any bytes.
    pub active: Nanos,
    /// When its buffers last moved towards empty.
    pub progress: Nanos,
    pub commands: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub input_len: usize,
    pub input_memory: usize,
    pub output_len: usize,
    pub queued_memory: usize,
    /// The part of its buffers that belongs to a single command or reply.
    pub in_flight: usize,
    pub db: u32,
    pub queued: Option<u32>,
    pub watched: u32,
    pub subscriptions: [u32; 3],
    pub watch_is_broken: bool,
    pub is_paused: bool,
    pub is_monitor: bool,
    pub no_touch: bool,
}

/// What changes rarely.
#[derive(Default)]
pub struct Profile {
    pub name: Box<str>,
    pub user: Option<Arc<[u8]>>,
    pub library: Box<str>,
    pub library_version: Box<str>,
    pub no_evict: bool,
    pub tracking: Option<Box<Tracking>>,
    pub waiter: Option<Arc<Waiter>>,
}

/// One client's CLIENT TRACKING options.
#[derive(Clone, Default)]
pub struct Tracking {
    pub redirect: Option<ClientId>,
    pub redirect_is_broken: bool,
    pub broadcast: bool,
    pub opt_in: bool,
    pub opt_out: bool,
    pub no_loop: bool,
    pub prefixes: Names,
}

impl Tracking {
    /// As clients are told it: -1 with no tracking, and 0 with no redirection.
    pub fn redirect_of(tracking: Option<&Self>) -> i64 {
        tracking.map_or(-1, |tracking| tracking.redirect.map_or(0, |id| id.0 as i64))
    }
}

impl Client {
    pub fn new(id: ClientId, peer: Peer, created: Nanos, worker: usize, token: usize) -> Self {
        let (closed, has_mail, mailbox, profile) = Default::default();
        let status = Mutex::new(Status { active: created, progress: created, ..Status::default() });
        Self { id, peer, created, worker, token, role: OnceLock::new(), closed, has_mail, mailbox, status, profile }
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Returns whether it was still open.
    pub fn mark_closed(&self) -> bool {
        !self.closed.swap(true, Relaxed)
    }

    /// The bytes of its buffers.
    pub fn memory(&self) -> usize {
        let status = *self.status.lock();
        status.input_memory + status.output_len + status.queued_memory + self.mail_len()
    }

    #[inline]
    pub fn role(&self) -> Option<Role> {
        self.role.get().copied()
    }

    pub fn set_role(&self, role: Role) {
        _ = self.role.set(role);
    }

    pub fn has_tracking(&self, test: impl Fn(&Tracking) -> bool) -> bool {
        self.profile.lock().tracking.as_deref().is_some_and(test)
    }

    pub fn is_blocked(&self) -> bool {
        self.profile.lock().waiter.is_some() || self.status.lock().is_paused
    }

    /// Names the client in a log line.
    pub fn label(&self) -> String {
        format!("id={} addr={} name={}", self.id.0, self.peer.address, self.profile.lock().name)
    }
}
