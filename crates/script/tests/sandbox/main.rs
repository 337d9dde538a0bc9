//! The sandbox, driven as a server drives it. Expected replies are those of Redis 8.8.

mod cache;
mod functions;
mod isolation;
mod libraries;
mod limits;
mod mock;
mod replies;
