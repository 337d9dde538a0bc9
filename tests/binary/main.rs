//! Black-box tests of the `ebb` binary, through real sockets, with the `redis` crate as the client.

mod server;

mod access;
mod concurrency;
mod limits;
mod memory;
mod replay;
mod serving;
mod startup;
mod tls;
