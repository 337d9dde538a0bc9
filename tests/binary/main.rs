//! Black-box tests of the `ebb` binary, through real sockets, with the `redis` crate as the client.

mod server;

mod access;
mod concurrency;
mod crashes;
mod docs;
mod http;
mod limits;
mod linearizability;
mod memory;
mod persistence;
mod replay;
mod replication;
mod rules;
mod serving;
mod startup;
mod tls;
