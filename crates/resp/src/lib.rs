//! RESP2 and RESP3: parsing requests, writing replies, reading replies back, and numbers as Redis spells them.
//!
//! This crate works on byte slices. It knows no command, key or socket.

mod frame;
pub mod number;
mod reply;
mod request;
pub mod words;

pub use frame::{Frame, FrameError, Token};
pub use reply::{Lent, Pending, Protocol, Reply};
pub use request::{Limits, OwnedRequest, Parser, ProtocolError, Request, Span};
