//! The unusual states of the server.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::AtomicU32;

bitflags::bitflags! {
    /// One word, so that a command pays one load for all of them.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Gate: u32 {
        /// A script has run past its time.
        const BUSY = 1;
        /// CLIENT PAUSE may be in force.
        const PAUSED = 1 << 1;
        const MONITORED = 1 << 2;
        /// Some client tracks keys by prefix.
        const BROADCASTING = 1 << 3;
        /// DEBUG SET-ACTIVE-EXPIRE 0.
        const LAZY_EXPIRY_ONLY = 1 << 4;
        /// Effects go to the AOF.
        const APPENDING = 1 << 8;
        /// Effects go to replicas.
        const STREAMING = 1 << 9;
        const SNAPSHOTTING = 1 << 10;
        /// The disk is so far behind a snapshot that writes wait.
        const THROTTLED = 1 << 11;
        /// Writes wait for a shutdown or a failover.
        const DRAINING = 1 << 12;
        const LOADING = 1 << 13;
        /// Only some of the data is in memory, so it must not be saved.
        const PARTIAL = 1 << 14;
        /// The server is a replica.
        const FOLLOWING = 1 << 15;
        /// It is one, and is not in step with its primary.
        const STALE = 1 << 16;
        const SAVE_FAILED = 1 << 17;
        const AOF_FAILED = 1 << 18;
        /// `min-replicas-to-write` is not met.
        const FEW_REPLICAS = 1 << 19;
        /// Some key rule has a quota or a feed.
        const GUARDED = 1 << 20;
    }
}

impl Gate {
    pub const LOGGING: Self = Self::APPENDING.union(Self::STREAMING);
    /// While any of these holds, nothing expires or is evicted. Dead keys are only hidden.
    pub const KEEPS_KEYS: Self = Self::PAUSED.union(Self::DRAINING).union(Self::PARTIAL).union(Self::FOLLOWING);
    /// While any of these holds, a worker does not go looking for keys to remove.
    pub const KEEPS_KEYS_OR_BUSY: Self = Self::KEEPS_KEYS.union(Self::BUSY);
    /// While any of these holds, some commands wait or are refused.
    pub const OBSTRUCTS: Self = Self::KEEPS_KEYS_OR_BUSY
        .union(Self::THROTTLED)
        .union(Self::LOADING)
        .union(Self::SAVE_FAILED)
        .union(Self::AOF_FAILED)
        .union(Self::FEW_REPLICAS);
}

/// The states that hold, as all threads see them.
#[derive(Default)]
pub struct SharedGate(AtomicU32);

impl SharedGate {
    #[inline(always)]
    pub fn get(&self) -> Gate {
        Gate::from_bits_retain(self.0.load(Relaxed))
    }

    pub fn set(&self, state: Gate, on: bool) {
        if on {
            self.0.fetch_or(state.bits(), SeqCst);
        } else {
            self.0.fetch_and(!state.bits(), SeqCst);
        }
    }
}
