//! One worker's part in the memory accounts.

use ebb_store::TABLE_BYTES_PER_KEY;

use super::Env;
use crate::beacon::Beacon;
use crate::config::{ClientMemory, Order};
use crate::error::{Error, Result};
use crate::memory::{LARGE, Meter, limit};

/// One worker's changes that the shared accounts do not have yet. It spares each command a contended atomic.
#[derive(Default)]
pub struct Ledger {
    grown: isize,
    /// How far `grown` may go before the limit must be checked.
    pub allowance: isize,
    /// Growth since resident memory was last checked.
    pub unchecked: usize,
    /// The heap's resident bytes at that check.
    pub resident: usize,
    /// Whether the last check found no room, and nothing to evict.
    pub is_full: bool,
}

impl Ledger {
    #[inline(always)]
    pub fn grow(&mut self, bytes: isize) {
        self.grown += bytes;
    }

    #[inline(always)]
    pub fn grown(&self) -> isize {
        self.grown
    }

    /// Makes the next command check the limit.
    pub fn recheck(&mut self) {
        self.allowance = isize::MIN;
    }
}

impl Env<'_> {
    /// Adds this worker's changes of keys to the accounts.
    #[inline]
    pub fn settle_data(&mut self) {
        let grown = std::mem::take(&mut self.ledger.grown);
        self.server.memory.data.add(grown);
        self.ledger.unchecked += grown.max(0) as usize;
        self.ledger.recheck();
    }

    /// Adds all of this worker's changes to the accounts. Call it between commands, when no temporaries are alive.
    #[inline]
    pub fn settle(&mut self) {
        self.settle_data();
        self.server.settle_thread();
    }

    /// Bytes below the ceiling, or if negative above it.
    #[inline]
    pub fn headroom(&self) -> isize {
        let memory = &self.server.memory;
        memory.ceiling() as isize - memory.charged() as isize - self.ledger.grown
    }

    /// Refuses a large growth that would not fit even if all that may be evicted were. As in Redis, a write that starts
    /// under the limit may end a little over it.
    #[inline]
    pub fn check_room(&self, bytes: usize) -> Result {
        if bytes < 4 * LARGE
            || self.is_playback
            || self.could_fit(bytes, self.config.maxmemory_policy.order != Order::None)
        {
            Ok(self.server.memory.pool.reserve(bytes)?)
        } else {
            Err(Error::OOM)
        }
    }

    pub fn could_fit(&self, bytes: usize, evicting: bool) -> bool {
        let memory = &self.server.memory;
        let volatile = self.config.maxmemory_policy.volatile;
        let of_shard = |(_, beacon): (_, &Beacon)| {
            beacon.evictable_bytes(volatile) + TABLE_BYTES_PER_KEY * beacon.evictable_keys(volatile)
        };
        let evictable =
            if evicting { self.server.beacons().map(of_shard).sum::<usize>().min(memory.data.get()) } else { 0 };
        // A size class may be a sixteenth larger than the value.
        let bytes = bytes + (bytes / 16).min(LARGE);
        (memory.charged() + bytes).saturating_add_signed(self.ledger.grown) <= limit(&self.config) + evictable
    }

    /// Whether buffers would pass a share of their bound with `bytes` more. Only the default bound makes clients wait.
    #[inline]
    pub fn buffers_exceed(&self, divisor: usize, bytes: usize) -> bool {
        let memory = &self.server.memory;
        self.config.maxmemory_clients == ClientMemory::Auto
            && (memory.buffers.get() + bytes).saturating_add_signed(Meter::unsettled())
                > memory.buffer_cap(&self.config) / divisor
    }

    /// The longest reply that one turn may build, and the most that a command may take for its working. No reply made
    /// of stored data comes near it.
    #[inline]
    pub fn reply_limit(&self) -> usize {
        let affordable = if self.config.maxmemory == 0 { usize::MAX } else { self.config.maxmemory.max(64 << 20) };
        self.config.proto_max_bulk_len.min(affordable) + 16 * self.server.memory.data.get()
    }

    /// Moves an allocation that is about to be counted against `maxmemory` to the account for measuring, or back.
    pub fn set_aside(&self, bytes: isize) {
        self.server.memory.overhead.add(-bytes);
        self.server.memory.measuring.add(bytes);
    }

    /// The limit, or with none the memory in use.
    pub fn scale(&self) -> usize {
        if self.config.maxmemory > 0 { self.config.maxmemory } else { self.server.memory.used() }
    }
}
