//! The engine's locks, and the atomics that its wake-ups rest on.
//!
//! The feature `model-check` swaps them for shuttle's, so that `tests/schedules` decides at each use which thread goes
//! on. Every lock must come from here, since those threads take turns on one real thread. Mere counts need not.

#[cfg(feature = "model-check")]
mod scheduled;

#[cfg(not(feature = "model-check"))]
pub use {
    parking_lot::{Condvar, Mutex, MutexGuard, RwLock},
    std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32},
};
#[cfg(feature = "model-check")]
pub use {
    scheduled::{Condvar, Mutex, MutexGuard, RwLock},
    shuttle::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32},
};
