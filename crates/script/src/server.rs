//! What a script may ask of the server.

use std::time::Duration;

use ebb_resp::{Reply, Request};

/// The server's side of one run.
pub trait Server {
    /// Runs a command, which has at least a name, and writes exactly one reply in the protocol set on `reply`.
    /// A refusal, such as for an unknown command, is an error reply like any other.
    fn call(&mut self, request: Request, reply: &mut Reply);

    /// Whether the script's user may run a command, for `redis.acl_check_cmd`.
    fn may_run(&mut self, request: Request) -> Permission;

    /// Whether to kill the script. Asked every few microseconds while one runs.
    fn interrupted(&mut self) -> bool;

    /// Time since any fixed moment. It must advance during a run: it drives `os.clock` and the load timeout.
    fn clock(&mut self) -> Duration;

    fn log(&mut self, level: LogLevel, message: &[u8]);

    /// Says where the effects of the rest of this run go. A run starts with everywhere.
    fn set_replication(&mut self, replication: Replication);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Allowed,
    Denied,
    UnknownCommand,
    WrongArity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replication {
    pub aof: bool,
    pub replicas: bool,
}
