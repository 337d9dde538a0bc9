//! The memory accounts, and the lines that `maxmemory` draws through them.
//!
//! The promise is that resident memory stays within 1.05 × `maxmemory` + 12 MB:
//!
//! | part | bound |
//! |---|---|
//! | keys, tables, Lua and other allocations | `maxmemory` |
//! | client buffers | 3% + 4 MB, and any room that keys leave |
//! | all of those, with the heap's holes and free pages | 104.5% + 4 MB |
//! | code, stacks and the allocator's own waste | the rest |
//!
//! No account sees the last part, and it grows with the features in use. So it is measured, and what it takes beyond
//! its share comes off the line above it.

mod meter;

use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed};

use ebb_store::PagePool;

pub use meter::Meter;

use crate::config::{ClientMemory, Config, Order};
use crate::host::Host;

const MB: usize = 1 << 20;
/// From this size a request, reply or value is worth checking against the limit by itself.
pub const LARGE: usize = 64 * 1024;
/// The share of what no account sees. It is 2 MB short of the promise, for what changes between two measurements.
const UNSEEN_SHARE: usize = 6 * MB;
const UNLIMITED: usize = usize::MAX / 4;

/// A sum that workers add to in batches, so it may lag a little, or dip below zero.
#[derive(Default)]
pub struct Account(AtomicIsize);

impl Account {
    #[inline]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed).max(0) as usize
    }

    #[inline]
    pub fn add(&self, bytes: isize) {
        if bytes != 0 {
            self.0.fetch_add(bytes, Relaxed);
        }
    }
}

#[derive(Default)]
#[repr(align(128))]
pub struct Memory {
    /// Live keys and their tables.
    pub data: Account,
    pub buffers: Account,
    /// The part of `buffers` that workers keep for whichever client comes next.
    pub spare: Account,
    pub lua: Account,
    /// Every other allocation.
    pub overhead: Account,
    /// What measures the traffic. It is outside `maxmemory`, and inside the line on resident memory.
    pub measuring: Account,
    /// Resident bytes that no account sees, beyond their share.
    unseen: AtomicUsize,
    /// What writes are held to. It is `maxmemory`, except that it comes down gradually when that is lowered.
    ceiling: AtomicUsize,
    lowered: AtomicBool,
    /// With `maxmemory-clients` set, buffers count against the limit, as in Redis.
    charges_buffers: AtomicBool,
    peak: AtomicUsize,
    pub startup: AtomicUsize,
    pub pool: PagePool,
}

impl Memory {
    pub fn new(pool: PagePool, config: &Config) -> Self {
        let memory = Self { pool, ..Self::default() };
        memory.set_limit(config);
        memory
    }

    pub fn set_limit(&self, config: &Config) {
        self.charges_buffers.store(config.maxmemory_clients != ClientMemory::Auto, Relaxed);
        let is_gradual = config.maxmemory_policy.order != Order::None && self.charged() > limit(config);
        self.ceiling.store(if is_gradual { self.charged() } else { limit(config) }, Relaxed);
        self.lowered.store(is_gradual, Relaxed);
    }

    #[inline]
    pub fn ceiling(&self) -> usize {
        self.ceiling.load(Relaxed)
    }

    pub fn lower_ceiling(&self, to: usize) {
        self.ceiling.fetch_min(to, Relaxed);
    }

    pub fn take_lowered(&self) -> bool {
        self.lowered.load(Relaxed) && self.lowered.swap(false, Relaxed)
    }

    #[inline]
    pub fn is_lowering(&self, config: &Config) -> bool {
        self.ceiling.load(Relaxed) > limit(config)
    }

    /// `used_memory`.
    pub fn used(&self) -> usize {
        self.data.get() + self.held_buffers() + self.lua.get() + self.overhead.get()
    }

    /// The buffers that belong to some client.
    pub fn held_buffers(&self) -> usize {
        self.buffers.get().saturating_sub(self.spare.get())
    }

    /// What counts against `maxmemory`.
    #[inline]
    pub fn charged(&self) -> usize {
        let buffers = if self.charges_buffers.load(Relaxed) { self.held_buffers() } else { 0 };
        self.data.get() + self.lua.get() + self.overhead.get() + buffers
    }

    /// Notes the present use, and returns the highest so far.
    pub fn peak(&self) -> usize {
        self.peak.fetch_max(self.used(), Relaxed).max(self.used())
    }

    pub fn reset_peak(&self) {
        self.peak.store(0, Relaxed);
    }

    /// The bound on all client buffers together.
    #[inline]
    pub fn buffer_cap(&self, config: &Config) -> usize {
        let cap = match config.maxmemory_clients {
            ClientMemory::Auto if config.maxmemory == 0 => 0,
            ClientMemory::Auto => 4 * MB + config.maxmemory / 33 + config.maxmemory.saturating_sub(self.charged()),
            ClientMemory::Bytes(bytes) => bytes,
            ClientMemory::Percent(share) => (config.maxmemory as f64 * share / 100.0) as usize,
        };
        // A tiny bound would close the very client that comes to raise it.
        if cap == 0 { UNLIMITED } else { cap.max(128 * 1024) }
    }

    /// By how much resident memory is past its line. Buffers past their own bound are no reason to evict.
    pub fn resident_excess(&self, config: &Config) -> usize {
        let ceiling = self.ceiling.load(Relaxed);
        let buffers = self.buffers.get().min(self.buffer_cap(config));
        // Buffers can grow at any moment, so some room for them is always kept.
        let buffers = buffers.max(MB + ceiling / 64);
        (self.resident_but_buffers() + buffers + self.unseen.load(Relaxed))
            .saturating_sub(ceiling + ceiling / 22 + 4 * MB)
    }

    #[inline]
    fn resident_but_buffers(&self) -> usize {
        self.pool.resident() + self.lua.get() + self.overhead.get() + self.measuring.get()
    }

    /// Compares the accounts with what the system says. Call it once a tick. Returns whether the excess is so large
    /// that the allocator must be holding free pages.
    pub fn measure_unseen(&self, config: &Config, host: &dyn Host) -> bool {
        let resident = if config.maxmemory > 0 { host.resident_bytes() } else { 0 };
        let found = resident.saturating_sub(self.resident_but_buffers() + self.buffers.get() + UNSEEN_SHARE);
        // It rises in steps, so that one command's temporaries evict little, and falls slowly, since waste comes back.
        let known = self.unseen.load(Relaxed);
        let next = found.clamp(known.saturating_sub(8 * 1024), known + MB / 4);
        self.unseen.store(next.min(config.maxmemory / 4), Relaxed);
        found > UNSEEN_SHARE
    }

    #[inline]
    pub fn is_over_resident_line(&self, config: &Config) -> bool {
        config.maxmemory > 0 && self.resident_excess(config) > 0
    }

    /// Whether the heap's holes are worth compacting in a shard with `bytes` of keys.
    pub fn is_sparse(&self, bytes: usize, slack: usize) -> bool {
        let is_near_limit = self.pool.resident() > self.ceiling.load(Relaxed);
        slack > 128 * 1024 + bytes / if is_near_limit { 64 } else { 16 }
    }
}

#[inline]
pub fn limit(config: &Config) -> usize {
    if config.maxmemory == 0 { UNLIMITED } else { config.maxmemory.min(UNLIMITED) }
}
