//! The host of an engine that runs in virtual time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use crate::host::{Host, Nanos};

/// The start of 2027. Deadlines take fewer bytes near the present, so the year matters.
const ORIGIN_MICROS: i64 = 1_798_761_600_000_000;

pub struct VirtualHost {
    elapsed: AtomicU64,
    /// If not, only the wall clock moves.
    has_uptime: bool,
    origin_micros: AtomicI64,
}

impl VirtualHost {
    pub fn new(has_uptime: bool) -> Arc<Self> {
        Arc::new(Self { elapsed: 0.into(), has_uptime, origin_micros: ORIGIN_MICROS.into() })
    }

    /// Sets what the wall clock showed at the start.
    pub fn set_origin(&self, unix_micros: i64) {
        self.origin_micros.store(unix_micros, Relaxed);
    }

    /// Moves the clocks on, never back. Returns whether they moved.
    #[inline]
    pub fn advance_to(&self, elapsed: Nanos) -> bool {
        let is_later = elapsed.0 > self.elapsed.load(Relaxed);
        if is_later {
            self.elapsed.store(elapsed.0, Relaxed);
        }
        is_later
    }
}

impl Host for VirtualHost {
    #[inline]
    fn uptime(&self) -> Nanos {
        Nanos(if self.has_uptime { self.elapsed.load(Relaxed) } else { 0 })
    }

    fn unix_micros(&self) -> i64 {
        self.origin_micros.load(Relaxed) + Nanos(self.elapsed.load(Relaxed)).micros() as i64
    }
}
