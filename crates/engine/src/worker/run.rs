//! The middle of a connection's turn: running its commands.

use std::io::Write;

use super::connection::{BACKLOG, IN_LINE, Stop};
use super::receive::PATIENCE;
use super::send::KEPT;
use super::{Connection, Input, Worker};
use crate::client::Goal;
use crate::command::{Call, Flags};
use crate::context::{Caller, Context, Postponed};
use crate::error::{Error, err};
use crate::host::Nanos;
use crate::memory::LARGE;

/// A turn ends after this long, so that one client cannot starve the rest.
const TURN_TIME: Nanos = Nanos::from_micros(500);
/// How many commands run between readings of the clock, unless one may have been slow.
const CLOCK_EVERY: usize = 64;
/// Bounds on the input buffers kept for other turns. Large ones spare each large request its page faults.
const SPARE_INPUTS: usize = 64;
const SPARE_BYTES: usize = 64 << 20;

impl<'e> Worker<'e> {
    /// Runs a connection's commands. Only a backlog or large replies are written now. A script that runs past its time
    /// calls `pump` often, which should give the thread's other connections a turn with a worker of their own.
    #[inline]
    pub fn run(&mut self, connection: &mut Connection, sink: &mut dyn Write, pump: &mut dyn FnMut()) {
        // What is left from earlier turns goes first, since that decides whether more commands may run.
        connection.is_writable = true;
        connection.was_backed_up = !connection.output.is_empty();
        if connection.was_backed_up || connection.outbox.is_some() {
            self.flush(connection, sink);
        }
        let (session, env) = (&connection.session, &mut self.db.env);
        (env.db, env.client, env.no_touch, self.reply.protocol) =
            (session.db, session.client.id, session.no_touch, session.protocol);
        env.effects.position = session.position;
        self.has_run = true;
        if session.login.version != env.config_version && !self.context(connection, pump).follow_users() {
            self.db.env.close(&connection.session.client);
        }
        connection.stop = self.run_input(connection, pump);
        (connection.session.db, connection.session.protocol) = (self.db.env.db, self.reply.protocol);
        self.db.send_broadcasts();
        self.take_mail(connection);
        connection.session.position = self.db.env.effects.position;
        self.recycle_input(connection);
        connection.publish_status();
        self.put_replies_by(connection, sink);
    }

    #[inline]
    fn run_input(&mut self, connection: &mut Connection, pump: &mut dyn FnMut()) -> Stop {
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
            connection.is_thrifty = self.reply.whole_len() + connection.output.len() - unsent < unread - input.len();
        }
        connection.input = Some(input);
        stop
    }

    #[inline(never)]
    fn run_commands(
        &mut self,
        connection: &mut Connection,
        input: &mut Input,
        room: usize,
        pump: &mut dyn FnMut(),
    ) -> Stop {
        let end = self.db.env.time.uptime + TURN_TIME;
        let mut is_squeezed = self.db.env.buffers_exceed(2, 0) && !connection.is_admitted;
        if is_squeezed && connection.is_heavy {
            if !connection.admit(&self.engine.admission, &mut self.db.env) {
                return Stop::Until(self.db.env.time.uptime + IN_LINE);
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
                let limits = self.limits(connection.session.authenticated);
                if input.len() > 0 && input.parse(&self.db.env, limits) {
                    return Stop::EndOfTurn;
                } else if let Some(error) = input.error {
                    self.context(connection, pump).write_error(err!("Protocol error: {error}"), "");
                    connection.session.is_closing = true;
                }
                break;
            }
            if count % CLOCK_EVERY == CLOCK_EVERY - 1 {
                self.db.refresh();
            }
            if self.reply.whole_len() >= room {
                return Stop::Backlog;
            } else if self.db.env.time.uptime > end {
                return Stop::EndOfTurn;
            }

            // Prefetching takes a while, which another worker should not spend waiting.
            if self.lookahead.changes_shard(connection.position + count) {
                self.db.locks.release();
            }
            self.lookahead.reach(connection.position + count);
            let (parsed, request) = input.upcoming().next().expect("a command is ready");
            if parsed.command.is_ok_and(|command| command.likely_member.is_some()) {
                self.members.reach(&self.db, input);
            }
            let (mark, mut cx) = (self.reply.len(), self.context(connection, pump));
            match parsed.command {
                Ok(command) => {
                    // A read can be taken back and run later, if its reply turns out large while memory is short.
                    let is_tentative = is_squeezed && command.is(Flags::READONLY) && !cx.session.in_transaction;
                    if is_tentative {
                        cx.reply.set_limit(cx.reply.whole_len() + LARGE);
                    }
                    let outcome = cx.dispatch(&Call {
                        command,
                        request,
                        hash: if command.first_is_key { parsed.hash } else { None },
                    });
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
                // A copy of its own, or the usual path would build the request in memory too.
                Err(unresolved) => cx.refuse_unresolved(unresolved, request.skip(0)),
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
            if connection.session.client.output_limit(self.db.config(), connection.session.is_subscriber()).hard > 0 {
                self.db.env.close_for_output(&connection.session.client);
            }
            self.context(connection, pump).write_error(Error::TOO_LARGE, "");
            self.reply.set_limit(self.db.env.reply_limit());
        }
        // Confirmations of subscriptions are pushes, which CLIENT REPLY does not silence.
        let pushes =
            connection.last_command.is_some_and(|command| command.flags.contains(Flags::PUBSUB | Flags::SUBSCRIBER));
        if connection.session.is_muted() && !pushes {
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
            engine: self.engine,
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
        let is_reached = |goal: &dyn Goal| {
            self.engine.server.steward.add_awaiting(&waiter.client);
            goal.is_reached()
        };
        if waiter.until > self.db.env.time.uptime && !waiter.goal.as_deref().is_some_and(is_reached) {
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
            if mail.len() <= LARGE && self.reply.whole_len() < BACKLOG {
                self.reply.set_limit(usize::MAX);
                mail.pieces().for_each(|piece| self.reply.raw(piece));
                self.reply.set_limit(self.db.env.reply_limit());
            } else {
                self.keep_reply(connection, 0);
                connection.output.append(mail);
            }
            if connection.session.waiter.take_if(|_| ends_wait).is_some_and(|waiter| waiter.writes()) {
                // Another worker ran its command, at some point before this.
                self.db.env.effects.position = self.engine.server.logs.ends();
            }
        }
    }

    #[inline]
    fn recycle_input(&mut self, connection: &mut Connection) {
        if let Some(mut input) = connection.input.take_if(|input| input.len() == 0) {
            self.upkeep.needs_large_inputs |= input.was_large();
            let spare = || self.spare_inputs.iter().map(|spare| spare.memory()).sum::<usize>();
            let is_affordable = || input.memory() <= KEPT && spare() < SPARE_BYTES && !self.db.env.buffers_exceed(4, 0);
            if self.spare_inputs.len() < SPARE_INPUTS && (input.is_usual() || is_affordable()) {
                input.reset();
                self.spare_inputs.push(input);
            }
        } else if let Some(input) = &mut connection.input {
            // Thousands of clients may each be left with a few bytes.
            let is_idle = matches!(connection.stop, Stop::Until(_)) || !connection.session.authenticated;
            if is_idle && !connection.is_readable || self.db.env.buffers_exceed(2, 0) {
                input.trim();
            }
        }
    }
}
