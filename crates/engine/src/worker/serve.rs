//! The second half of a connection's turn: run its commands, then one write.

use std::io::{self, ErrorKind, Write};

use ebb_resp::Reply;

use super::connection::BACKLOG;
use super::receive::PATIENCE;
use super::{Connection, Worker};
use crate::client::{Input, Output, ReplyMode};
use crate::command::Flags;
use crate::context::{Caller, Context};
use crate::dispatch::{Call, Postponed};
use crate::error::{Error, err};
use crate::host::Nanos;
use crate::memory::LARGE;
use crate::stats::Stat;

/// A turn ends after this many commands, or this long, so that one client cannot starve the rest.
const TURN_COMMANDS: usize = 512;
const TURN_TIME: Nanos = Nanos::from_micros(500);
/// The largest buffer that a worker keeps for the next turn.
const KEPT: usize = 4 << 20;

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

/// Why a connection's commands stopped running.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    NoInput,
    EndOfTurn,
    Backlog,
    Until(Nanos),
}

impl<'e> Worker<'e> {
    /// Runs commands and writes to a non-blocking sink. A script that runs past its time calls `pump` often, which
    /// should give the thread's other connections a turn with a worker of their own.
    #[inline]
    pub fn serve(&mut self, connection: &mut Connection, sink: &mut dyn Write, pump: &mut dyn FnMut()) -> Next {
        self.db.refresh();
        let session = &connection.session;
        let env = &mut self.db.env;
        (env.db, env.client, env.no_touch, self.reply.protocol) =
            (session.db, session.client.id, session.no_touch, session.protocol);

        // What is left from earlier turns goes first, since that decides whether more commands may run.
        let had_backlog = !connection.output.is_empty();
        let mut is_writable = !had_backlog || self.flush(connection, sink);
        let stop = self.run(connection, pump);
        (connection.session.db, connection.session.protocol) = (self.db.env.db, self.reply.protocol);
        self.db.env.send_broadcasts();
        self.take_mail(connection);
        self.recycle_input(connection, stop);
        connection.publish_status();
        self.let_go();

        let limit = self.db.config().output_limit(connection.session.is_subscriber());
        if (1..=connection.output.len() + self.reply.len()).contains(&limit.hard) {
            self.db.env.close_for_output(&connection.session.client);
        }
        if connection.session.client.is_closed() {
            self.reply.truncate(0);
            return Next::Close;
        }
        let was_backed_up = had_backlog || !connection.output.is_empty();
        if is_writable {
            is_writable = self.flush(connection, sink);
        }
        self.keep_reply(connection, 0);
        self.end_turn(connection, stop, is_writable, was_backed_up)
    }

    #[inline]
    fn run(&mut self, connection: &mut Connection, pump: &mut dyn FnMut()) -> Stop {
        connection.is_paused = false;
        self.take_mail(connection);
        if connection.session.waiter.is_some()
            && let Some(until) = self.check_wait(connection)
        {
            return Stop::Until(until);
        }
        let room = connection.reply_room();
        let Some(mut input) = connection.input.take() else { return Stop::NoInput };
        let (unread, unsent) = (input.len(), connection.output.len());
        let stop = self.run_commands(connection, &mut input, room, pump);
        if input.len() < unread {
            connection.is_thrifty = self.reply.len() + connection.output.len() - unsent < unread - input.len();
        }
        connection.input = Some(input);
        stop
    }

    #[inline]
    fn run_commands(
        &mut self,
        connection: &mut Connection,
        input: &mut Input,
        room: usize,
        pump: &mut dyn FnMut(),
    ) -> Stop {
        let (engine, end) = (self.db.env.engine, self.db.env.time.uptime + TURN_TIME);
        let mut is_squeezed = self.db.env.buffers_exceed(2, 0) && !connection.is_admitted;
        if is_squeezed && connection.is_heavy {
            if !connection.admit(&self.db.env) {
                return Stop::Until(self.db.env.time.uptime + PATIENCE);
            }
            is_squeezed = false;
        }
        connection.is_heavy = false;
        let limit = self.db.env.reply_limit();
        self.reply.set_limit(limit);

        for count in 0.. {
            if connection.session.is_closing || connection.session.client.is_closed() {
                break;
            }
            if input.is_starved() {
                if input.len() == 0
                    || !input.parse(engine, self.db.env.db, self.limits(connection.session.authenticated))
                {
                    if let Some(error) = input.error {
                        self.context(connection, pump).write_error(err!("Protocol error: {error}"), "");
                        connection.session.is_closing = true;
                    }
                    break;
                }
                input.warm(engine, self.db.env.db);
                self.db.refresh();
            }
            if self.reply.len() >= room {
                return Stop::Backlog;
            } else if count >= TURN_COMMANDS || self.db.env.time.uptime > end {
                return Stop::EndOfTurn;
            }

            let (parsed, request) = input.peek().expect("a command is ready");
            let (mark, mut cx) = (self.reply.len(), self.context(connection, pump));
            match parsed.command {
                Ok(command) => {
                    // A read can be taken back and run later, if its reply turns out large while memory is short.
                    let is_tentative = is_squeezed && command.is(Flags::READONLY) && !cx.session.in_transaction();
                    if is_tentative {
                        cx.reply.set_limit(mark + LARGE);
                    }
                    let outcome =
                        cx.dispatch(Call { command, request, hash: parsed.hash.filter(|_| command.first_is_key) });
                    connection.last_command = Some(command);
                    if is_tentative {
                        self.reply.set_limit(limit);
                        if self.reply.overflowed() {
                            self.reply.truncate(mark);
                            connection.is_heavy = true;
                            return Stop::EndOfTurn;
                        }
                    }
                    if let Err(Postponed(until)) = outcome {
                        connection.is_paused = true;
                        return Stop::Until(until);
                    }
                }
                Err(unresolved) => cx.refuse_unresolved(unresolved, request),
            }
            input.advance();
            connection.commands += 1;

            let session = &connection.session;
            if self.reply.overflowed() | session.is_muted() | (session.caching > 0) | session.client.has_mail() {
                self.after_command(connection, mark, pump);
            }
            if let Some(waiter) = &connection.session.waiter {
                return Stop::Until(waiter.until);
            }
        }
        Stop::NoInput
    }

    #[cold]
    fn after_command(&mut self, connection: &mut Connection, mark: usize, pump: &mut dyn FnMut()) {
        if self.reply.overflowed() {
            self.reply.truncate(mark);
            self.reply.set_limit(usize::MAX);
            if self.db.config().output_limit(connection.session.is_subscriber()).hard > 0 {
                self.db.env.close_for_output(&connection.session.client);
            }
            self.context(connection, pump).write_error(Error::TOO_LARGE, "");
            self.reply.set_limit(self.db.env.reply_limit());
        }
        // Confirmations of subscriptions are pushes, which CLIENT REPLY does not silence.
        let pushes =
            connection.last_command.is_some_and(|command| command.flags.contains(Flags::PUBSUB | Flags::SUBSCRIBER));
        if connection.session.reply_mode != ReplyMode::On && !pushes {
            self.reply.truncate(mark);
        }
        connection.session.end_command();
        self.take_mail(connection);
    }

    #[inline(always)]
    pub(super) fn context<'a>(
        &'a mut self,
        connection: &'a mut Connection,
        pump: &'a mut dyn FnMut(),
    ) -> Context<'a, 'e> {
        Context {
            db: &mut self.db,
            reply: &mut self.reply,
            session: &mut connection.session,
            caller: Caller::Client,
            pump,
        }
    }

    /// Ends a wait that has timed out. Returns when to look again, if it goes on.
    fn check_wait(&mut self, connection: &mut Connection) -> Option<Nanos> {
        let waiter = connection.session.waiter.clone()?;
        if waiter.until > self.db.env.time.uptime {
            return Some(waiter.until);
        } else if self.db.locks.acquire(waiter.shards).is_ok() {
            self.db.give_up(&waiter, None);
            self.take_mail(connection);
        }
        connection.session.waiter.as_ref().map(|_| self.db.env.time.uptime + PATIENCE)
    }

    #[inline]
    fn take_mail(&mut self, connection: &mut Connection) {
        if connection.session.client.has_mail() {
            let (mail, ends_wait) = connection.session.client.take_mail();
            if connection.output.is_empty() {
                connection.progress = self.db.env.time.uptime;
            }
            if mail.len() <= LARGE && self.reply.len() < BACKLOG {
                self.reply.set_limit(usize::MAX);
                mail.pieces().for_each(|piece| self.reply.raw(piece));
                self.reply.set_limit(self.db.env.reply_limit());
            } else {
                self.keep_reply(connection, 0);
                connection.output.append(mail);
            }
            connection.session.waiter.take_if(|_| ends_wait);
        }
    }

    #[inline]
    fn recycle_input(&mut self, connection: &mut Connection, stop: Stop) {
        if let Some(mut input) = connection.input.take_if(|input| input.len() == 0) {
            let keeps_large =
                || self.spare_inputs.iter().all(|spare| spare.is_usual()) && !self.db.env.buffers_exceed(4, 0);
            if input.is_usual() && self.spare_inputs.len() < 16 || input.memory() <= KEPT && keeps_large() {
                input.reset();
                self.spare_inputs.push(input);
            }
        } else if let Some(input) = &mut connection.input
            && !connection.is_readable
        {
            // Thousands of clients may each wait with a few bytes. A large request on its way keeps its room.
            if matches!(stop, Stop::Until(_))
                || !connection.session.authenticated
                || input.len() < 256 && !input.is_usual()
            {
                input.trim();
            }
        }
    }

    /// Moves the replies that were not sent to the connection.
    #[inline]
    fn keep_reply(&mut self, connection: &mut Connection, sent: usize) {
        if self.reply.len() - sent > 4 * BACKLOG {
            connection.output.adopt(self.reply.replace(Vec::new()), sent);
        } else if self.reply.len() > sent {
            connection.output.push(&self.reply.as_bytes()[sent..]);
        }
        self.reply.truncate(0);
    }

    /// Returns whether the sink may take more.
    #[inline]
    fn flush(&mut self, connection: &mut Connection, sink: &mut dyn Write) -> bool {
        let result = if connection.output.is_empty() {
            if self.reply.is_empty() {
                return true;
            }
            let (len, written) = (self.reply.len(), sink.write(self.reply.as_bytes()));
            self.keep_reply(connection, *written.as_ref().unwrap_or(&0));
            written.map(|written| (written, written == len))
        } else {
            self.keep_reply(connection, 0);
            Output::write_to(&mut connection.output, sink)
        };
        self.wrote(connection, result)
    }

    #[inline]
    fn wrote(&mut self, connection: &mut Connection, result: io::Result<(usize, bool)>) -> bool {
        let env = &mut self.db.env;
        match result {
            Ok((bytes, took_all)) => {
                (connection.active, connection.progress) = (env.time.uptime, env.time.uptime);
                connection.bytes_out += bytes as u64;
                env.stats.add(Stat::Writes, 1);
                env.stats.add(Stat::OutputBytes, bytes as u64);
                took_all
            }
            Err(error) => {
                if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) {
                    env.close(&connection.session.client);
                }
                error.kind() == ErrorKind::Interrupted
            }
        }
    }

    #[inline]
    fn end_turn(&mut self, connection: &mut Connection, stop: Stop, is_writable: bool, was_backed_up: bool) -> Next {
        let now = self.db.env.time.uptime;
        let mut timer = if let Stop::Until(until) = stop { until } else { Nanos::NEVER };
        if connection.awaits_room {
            timer = timer.min(now + PATIENCE);
        }
        if was_backed_up
            || !connection.output.is_empty()
            || connection.is_admitted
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
        if connection.is_admitted {
            let is_large =
                connection.output.len() >= LARGE || connection.input.as_ref().is_some_and(|input| !input.is_usual());
            if !(is_large && connection.admit(env)) {
                env.end_admission(connection.session.client.id);
                connection.is_admitted = false;
            }
        }
        let (now, limit) = (env.time.uptime, env.config.output_limit(connection.session.is_subscriber()));
        let is_over = (1..=connection.output.len()).contains(&limit.soft);
        connection.over_soft_limit = if is_over { connection.over_soft_limit.min(now) } else { Nanos::NEVER };
        let end = connection.over_soft_limit + Nanos::from_secs(limit.soft_seconds);
        if end <= now {
            env.close_for_output(&connection.session.client);
        }
        connection.publish_status();
        self.let_go();
        end
    }
}
