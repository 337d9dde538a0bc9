//! The end of a connection's turn: one write, and what the host should do next.

use std::io::{self, ErrorKind, Write};

use ebb_resp::Reply;

use super::connection::{BACKLOG, IN_LINE, Stop};
use super::receive::PATIENCE;
use super::{Connection, Worker};
use crate::engine::Engine;
use crate::env::Env;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::memory::LARGE;
use crate::stats::Stat;

/// The most replies that wait for the rest of their group. Writes that come together wake a client's thread only once.
const OUTBOX: usize = 16 * 1024;
/// The largest buffer that a worker keeps for the next turn.
pub const KEPT: usize = 4 << 20;

/// What the host should do with a connection after its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Wait until its socket is readable, or [`Worker::take_ready`] names it.
    Wait,
    /// The same, or until its socket is writable.
    WaitToWrite,
    /// Give it another turn, after the others.
    Again,
    Close,
}

impl Worker<'_> {
    /// Ends a turn. Call it for every connection that [`Worker::run`] was called for.
    #[inline]
    pub fn send(&mut self, connection: &mut Connection, sink: &mut dyn Write) -> Next {
        self.flush_outbox(connection, sink);
        self.end_turn(connection)
    }

    /// Takes the replies of a turn out of the worker's buffer.
    #[inline]
    pub(super) fn put_replies_by(&mut self, connection: &mut Connection, sink: &mut dyn Write) {
        let limit = connection.session.client.output_limit(self.db.config(), connection.session.is_subscriber());
        if (1..=connection.output.len() + self.reply.whole_len()).contains(&limit.hard) {
            self.db.env.close_for_output(&connection.session.client);
        }
        if connection.session.client.is_closed() {
            self.reply.truncate(0);
        } else if !connection.output.is_empty() || self.reply.len() > OUTBOX || self.reply.lent_len() > 0 {
            connection.was_backed_up = true;
            self.flush(connection, sink);
        } else if !self.reply.is_empty() {
            connection.outbox.insert(self.spare_outboxes.pop().unwrap_or_default()).extend(self.reply.as_bytes());
            self.reply.truncate(0);
        }
    }

    /// Moves the replies that were not sent to the connection.
    #[inline]
    pub(super) fn keep_reply(&mut self, connection: &mut Connection, sent: usize) {
        if self.reply.lent_len() > 0 {
            // A loan ends with its turn, or a change to the value would copy it for every slow client.
            let unsent = self.reply.end_loans(sent);
            if !unsent.is_empty() {
                connection.output.adopt(unsent, 0);
            }
        } else if self.reply.len() - sent > 4 * BACKLOG {
            connection.output.adopt(self.reply.replace(Vec::new()), sent);
        } else if self.reply.len() > sent {
            connection.output.push(&self.reply.as_bytes()[sent..]);
        }
        self.reply.truncate(0);
    }

    #[inline]
    fn flush_outbox(&mut self, connection: &mut Connection, sink: &mut dyn Write) {
        // No lock is held over a system call, and a client that has its reply finds the accounts up to date.
        if self.has_run {
            self.let_go();
        }
        if let Some(mut outbox) = connection.outbox.take() {
            let bytes = outbox.bytes();
            let sent = write(self.engine, &mut self.db.env, connection, bytes.len(), || sink.write(bytes));
            connection.output.push(&outbox.bytes()[sent..]);
            outbox.clear();
            self.spare_outboxes.push(outbox);
        }
    }

    /// Writes what the socket will take of all that is unsent, and leaves the rest with the connection.
    pub(super) fn flush(&mut self, connection: &mut Connection, sink: &mut dyn Write) {
        self.flush_outbox(connection, sink);
        let is_direct = connection.output.is_empty() && connection.is_writable && !self.reply.is_empty();
        let (reply, env) = (&self.reply, &mut self.db.env);
        let offer = || match reply.lent_len() {
            0 => sink.write(reply.as_bytes()),
            _ => reply.with_pieces(|pieces| sink.write_vectored(pieces)),
        };
        let sent = if is_direct { write(self.engine, env, connection, reply.whole_len(), offer) } else { 0 };
        self.keep_reply(connection, sent);
        if connection.is_writable
            && !connection.output.is_empty()
            && may_answer(self.engine, &mut self.db.env, connection)
        {
            let result = connection.output.write_to(sink);
            note_write(&mut self.db.env, connection, result);
        }
        self.db.refresh();
    }

    #[inline]
    fn end_turn(&mut self, connection: &mut Connection) -> Next {
        let Connection { stop, is_writable, was_backed_up, .. } = *connection;
        let now = self.db.env.time.uptime;
        let mut timer = if let Stop::Until(until) = stop { until } else { Nanos::NEVER };
        if connection.awaits_room {
            timer = timer.min(now + if connection.is_in_line { IN_LINE } else { PATIENCE });
        }
        if was_backed_up
            || !connection.output.is_empty()
            || connection.is_in_line
            || self.reply.capacity() > 2 * BACKLOG
        {
            timer = timer.min(self.mind_buffers(connection));
        }
        self.set_timer(connection, timer);

        let is_waiting = matches!(stop, Stop::Until(_));
        let is_done = connection.session.is_closing || connection.is_at_end && stop == Stop::NoInput;
        // A blocked client that has hung up must not be given an element.
        let has_left = connection.session.waiter.is_some() && (connection.is_at_end || connection.is_hung_up);
        let can_run = stop == Stop::EndOfTurn || stop == Stop::Backlog && connection.reply_room() > 0;
        let can_read = connection.is_readable && !connection.awaits_room && !is_waiting && !is_done;
        if has_left || is_done && connection.output.is_empty() || connection.session.client.is_closed() {
            Next::Close
        } else if can_run || can_read || is_writable && !connection.output.is_empty() {
            Next::Again
        } else if connection.output.is_empty() {
            Next::Wait
        } else {
            Next::WaitToWrite
        }
    }

    /// Keeps the accounts of a connection with large buffers. Returns when its soft limit runs out.
    #[cold]
    fn mind_buffers(&mut self, connection: &mut Connection) -> Nanos {
        let env = &mut self.db.env;
        if self.reply.capacity() > KEPT || self.reply.capacity() > 2 * BACKLOG && env.buffers_exceed(4, 0) {
            self.reply = Reply::default();
        }
        // One request or reply a turn: a client with another goes to the back.
        let is_arriving = connection.input.as_ref().is_some_and(|input| input.is_starved() && input.len() >= LARGE / 4);
        let is_draining = connection.is_admitted && connection.output.len() >= LARGE;
        if connection.is_in_line && (is_arriving || is_draining || connection.is_heavy) {
            connection.admit(&self.engine.admission, env);
        } else {
            connection.leave_line(&self.engine.admission, env);
        }
        let (now, limit) =
            (env.time.uptime, connection.session.client.output_limit(&env.config, connection.session.is_subscriber()));
        let is_over = (1..=connection.output.len()).contains(&limit.soft);
        connection.over_soft_limit = if is_over { connection.over_soft_limit.min(now) } else { Nanos::NEVER };
        let end = connection.over_soft_limit + Nanos::from_secs(limit.soft_seconds);
        // Nothing is held for a stranger that has filled its socket with errors.
        if end <= now || !connection.session.login.is_known && !connection.output.is_empty() {
            env.close_for_output(&connection.session.client);
        }
        connection.publish_status();
        self.let_go();
        end
    }
}

/// A client whose write the AOF has failed to take must not hear that it succeeded, so it is closed.
#[inline]
fn may_answer(engine: &Engine, env: &mut Env, connection: &Connection) -> bool {
    let position = connection.session.position.aof;
    let is_lost = env.server.gate().contains(Gate::AOF_FAILED) && position > engine.files.aof.secured(&env.config);
    if is_lost {
        env.close(&connection.session.client);
    }
    !is_lost
}

/// Returns how much the sink took of the `len` bytes that `offer` writes.
#[inline]
fn write(
    engine: &Engine,
    env: &mut Env,
    connection: &mut Connection,
    len: usize,
    offer: impl FnOnce() -> io::Result<usize>,
) -> usize {
    if !may_answer(engine, env, connection) {
        return 0;
    }
    note_write(env, connection, offer().map(|sent| (sent, sent == len)))
}

/// `result` has how much was sent, which is returned, and whether that was all that was offered.
#[inline]
fn note_write(env: &mut Env, connection: &mut Connection, result: io::Result<(usize, bool)>) -> usize {
    let (sent, may_take_more) = result.unwrap_or_else(|error| {
        if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
            env.close(&connection.session.client);
        }
        (0, error.kind() == ErrorKind::Interrupted)
    });
    connection.is_writable = may_take_more;
    if sent > 0 {
        (connection.active, connection.progress) = (env.time.uptime, env.time.uptime);
        connection.bytes_out += sent as u64;
        env.stats.add(Stat::Writes, 1);
        env.stats.add(Stat::OutputBytes, sent as u64);
    }
    sent
}
