//! How a worker learns that one of its connections needs a turn, other than from its socket.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use ebb_store::UnixMillis;

use crate::host::Nanos;
use crate::sync::{AtomicBool, AtomicI64, Mutex};

const AWAKE: i64 = i64::MIN;
/// A deadline that no worker may sleep through.
pub const AT_ONCE: UnixMillis = UnixMillis(i64::MIN);

/// A worker says that it will sleep and then looks for work; others add work and then look whether it sleeps. With
/// sequential consistency one of the two sees the other, so no wake-up is lost and a busy worker costs no system call.
#[repr(align(128))]
pub struct Inbox {
    tokens: Mutex<Vec<usize>>,
    has_tokens: AtomicBool,
    /// The latest deadline that the worker will sleep through, or `AWAKE`.
    asleep_until: AtomicI64,
    timers: Mutex<BTreeSet<(Nanos, usize)>>,
    first_timer: AtomicU64,
}

impl Default for Inbox {
    fn default() -> Self {
        let (tokens, has_tokens, timers) = Default::default();
        Self { tokens, has_tokens, asleep_until: AWAKE.into(), timers, first_timer: Nanos::NEVER.0.into() }
    }
}

impl Inbox {
    /// Moves a connection's timer. [`Nanos::NEVER`] is none.
    pub fn set_timer(&self, token: usize, old: Nanos, new: Nanos) {
        let mut timers = self.timers.lock();
        timers.remove(&(old, token));
        if new != Nanos::NEVER {
            timers.insert((new, token));
        }
        self.first_timer.store(timers.first().map_or(Nanos::NEVER, |&(first, _)| first).0, Relaxed);
    }

    pub fn first_timer(&self) -> Nanos {
        Nanos(self.first_timer.load(Relaxed))
    }

    /// Marks the worker awake, and gives the connections that were roused or whose timers are due.
    pub fn take(&self, now: Nanos, ready: &mut Vec<usize>) {
        self.asleep_until.store(AWAKE, Relaxed);
        if self.has_tokens.load(Relaxed) && self.has_tokens.swap(false, SeqCst) {
            ready.append(&mut self.tokens.lock());
        }
        while self.first_timer() <= now {
            let (due, token) = *self.timers.lock().first().expect("only this worker moves its timers");
            self.set_timer(token, due, Nanos::NEVER);
            ready.push(token);
        }
    }

    pub fn push(&self, token: usize) {
        self.tokens.lock().push(token);
        self.has_tokens.store(true, SeqCst);
    }

    /// Returns whether the worker may sleep.
    pub fn announce_sleep(&self, until: UnixMillis) -> bool {
        self.asleep_until.store(until.0, SeqCst);
        !self.has_tokens.load(SeqCst)
    }

    /// Returns whether the worker would sleep through `deadline`, in which case the caller must wake it.
    pub fn claim_wake(&self, deadline: UnixMillis) -> bool {
        self.asleep_until.load(SeqCst) > deadline.0 && self.asleep_until.swap(AWAKE, SeqCst) != AWAKE
    }
}
