//! The locks and wake-ups, with real workers on threads whose every step shuttle orders.
//!
//! The clock stands still unless a test moves it, and never reaches a worker's next tick. So nothing makes up for a lost
//! wake-up: all threads come to sleep, which shuttle reports as a deadlock.
//!
//! `SCHEDULES=100000 cargo test -p ebb-engine --features model-check --test schedules` tries more.

mod event_loop;
mod host;
mod locks;
mod server;
mod wakes;
