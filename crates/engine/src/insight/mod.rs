//! What the server can tell of its own traffic.

pub mod replay;
pub mod units;
mod virtual_host;
