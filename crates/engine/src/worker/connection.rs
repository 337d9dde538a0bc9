//! A connection's buffers, and where it stands between turns.

use super::Input;
use crate::budget::Admission;
use crate::client::{Block, Output, Status};
use crate::command::Command;
use crate::context::Session;
use crate::env::Env;
use crate::host::Nanos;
use crate::memory::LARGE;

/// How often a client in line looks whether the one ahead has stopped.
pub const IN_LINE: Nanos = Nanos::from_millis(100);
/// With this much unsent, a client's commands are held back.
pub const BACKLOG: usize = 256 * 1024;

/// Why a connection's commands stopped running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    NoInput,
    EndOfTurn,
    Backlog,
    Until(Nanos),
}

pub struct Connection {
    pub(super) session: Session,
    pub(super) input: Option<Box<Input>>,
    pub(super) output: Output,
    /// The replies of this turn, while they wait for the rest of the group. Nothing is then in `output`.
    pub(super) outbox: Option<Block>,
    /// Where its ready commands start in the worker's lookahead.
    pub(super) position: usize,
    pub(super) stop: Stop,
    /// The socket has taken all that it was offered in this turn.
    pub(super) is_writable: bool,
    /// Its status may show unsent replies.
    pub(super) was_backed_up: bool,
    pub(super) last_command: Option<&'static Command>,
    pub(super) commands: u64,
    pub(super) bytes_in: u64,
    pub(super) bytes_out: u64,
    pub(super) active: Nanos,
    pub(super) progress: Nanos,
    pub(super) timer: Nanos,
    /// Since when the unsent bytes have been over the soft limit.
    pub(super) over_soft_limit: Nanos,
    /// The socket may have more to read.
    pub(super) is_readable: bool,
    /// The peer has closed its end, so only an empty read shows that the socket is drained.
    pub(super) is_hung_up: bool,
    pub(super) is_at_end: bool,
    /// It has something to read, and may not grow its buffer yet.
    pub(super) awaits_room: bool,
    /// Its next reply is large, and must wait for its turn at that.
    pub(super) is_heavy: bool,
    pub(super) is_in_line: bool,
    pub(super) is_admitted: bool,
    /// Its last commands were longer than their replies, so running more frees memory.
    pub(super) is_thrifty: bool,
    pub(super) is_paused: bool,
    /// It sends long pipelines of long commands.
    pub(super) is_wide: bool,
}

impl Connection {
    pub(super) fn new(session: Session) -> Self {
        Self {
            input: None,
            output: Output::default(),
            outbox: None,
            position: 0,
            stop: Stop::NoInput,
            is_writable: true,
            was_backed_up: false,
            last_command: None,
            commands: 0,
            bytes_in: 0,
            bytes_out: 0,
            active: session.client.created,
            progress: session.client.created,
            timer: Nanos::NEVER,
            over_soft_limit: Nanos::NEVER,
            is_readable: false,
            is_hung_up: false,
            is_at_end: false,
            awaits_room: false,
            is_heavy: false,
            is_in_line: false,
            is_admitted: false,
            is_thrifty: false,
            is_paused: false,
            is_wide: false,
            session,
        }
    }

    #[inline]
    pub(super) fn input_len(&self) -> usize {
        self.input.as_ref().map_or(0, |input| input.len())
    }

    /// How many bytes of replies this turn may add.
    ///
    /// A client that writes a whole pipeline before it reads must be read from, or both sides wait for ever. Its
    /// commands then wait as input or as replies, whichever seems smaller.
    #[inline]
    pub(super) fn reply_room(&self) -> usize {
        match BACKLOG.checked_sub(self.output.len()) {
            Some(room @ 1..) => room,
            _ if self.is_thrifty || self.input_len() > 4 * self.output.len() => 4096,
            _ => 0,
        }
    }

    /// Asks for the turn at being large. Waiting for it does not count as having stopped.
    pub(super) fn admit(&mut self, admission: &Admission, env: &mut Env) -> bool {
        if !std::mem::replace(&mut self.is_in_line, true) {
            admission.join_line(env, &self.session.client);
        }
        if !self.is_admitted && self.output.len() < LARGE {
            self.progress = env.time.uptime;
        }
        self.is_admitted = admission.has_turn(env, self.session.client.id, self.progress);
        self.is_admitted
    }

    pub(super) fn leave_line(&mut self, admission: &Admission, env: &mut Env) {
        if std::mem::take(&mut self.is_in_line) {
            self.is_admitted = false;
            admission.leave_line(env, self.session.client.id);
        }
    }

    #[inline]
    pub(super) fn publish_status(&self) {
        let session = &self.session;
        let input = self.input.as_ref().filter(|input| input.len() > 0);
        let queued_memory =
            session.transaction.as_ref().filter(|_| session.in_transaction).map_or(0, |queue| queue.memory());
        let arriving = input.filter(|input| input.is_starved()).map_or(0, |input| input.memory());
        *session.client.status.lock() = Status {
            command: self.last_command,
            active: self.active,
            progress: self.progress,
            commands: self.commands,
            bytes_in: self.bytes_in,
            bytes_out: self.bytes_out,
            input_len: self.input_len(),
            input_memory: input.map_or(0, |input| input.memory()),
            output_len: self.output.len(),
            queued_memory,
            in_flight: arriving + queued_memory + if self.output.is_empty() { 0 } else { self.output.largest_piece() },
            is_paused: self.is_paused,
            ..session.status(Status::default())
        };
    }
}
