//! The start of a connection's turn: reading and parsing.

use std::io::{ErrorKind, Read};

use ebb_resp::Limits;

use super::{Connection, Input, Worker};
use crate::budget::STALL;
use crate::command::Flags;
use crate::host::Nanos;
use crate::memory::LARGE;
use crate::stats::Stat;

/// What a socket has signalled since its last turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    #[default]
    Quiet,
    Readable,
    HungUp,
}

/// How long a client must have taken no replies before more of its pipeline is read than can be run.
pub const PATIENCE: Nanos = Nanos::from_millis(1);

/// The most reads in one turn.
const READS: usize = 4;
/// A group that has sent this much should run while its buffers are still in the processor's cache.
const GROUP_BYTES: usize = 192 * 1024;

impl Worker<'_> {
    /// Reads from a non-blocking source once, or a few times for a large request. A short read is taken to mean that it is drained.
    #[inline]
    pub fn receive(&mut self, connection: &mut Connection, readiness: Readiness, source: &mut dyn Read) {
        connection.is_readable |= readiness != Readiness::Quiet;
        connection.is_hung_up |= readiness == Readiness::HungUp;
        connection.awaits_room = false;
        self.received.get_or_insert(0);
        if !connection.is_readable || connection.is_at_end {
            return;
        }
        let mut input = connection.input.take().or_else(|| self.spare_inputs.pop()).unwrap_or_default();
        let is_wide = connection.is_wide && !self.db.env.buffers_exceed(4, 0);
        // The rest of a request that overran the buffer has usually come too. Taking it now keeps few half read.
        for _ in 0..READS {
            if input.make_room(is_wide).is_some_and(|size| !self.grow(connection, &mut input, size)) {
                break;
            }
            self.read(connection, &mut input, source);
            let limits = self.limits(connection.session.authenticated);
            if !connection.is_readable || input.parse(&self.db.env, limits) || input.error.is_some() {
                break;
            }
        }
        connection.input = Some(input);
    }

    /// Whether further connections are better left to the next group.
    #[inline]
    pub fn is_group_full(&self) -> bool {
        self.received >= Some(GROUP_BYTES)
    }

    #[inline]
    pub(super) fn limits(&self, authenticated: bool) -> Limits {
        Limits { max_bulk_len: self.db.config().proto_max_bulk_len, authenticated }
    }

    #[inline]
    fn read(&mut self, connection: &mut Connection, input: &mut Input, source: &mut dyn Read) {
        let stats = self.db.env.stats;
        match input.read_from(source) {
            Ok((0, _)) => (connection.is_at_end, connection.is_readable) = (true, false),
            Ok((bytes, is_full)) => {
                connection.is_readable = is_full || connection.is_hung_up;
                *self.received.get_or_insert(0) += bytes;
                connection.bytes_in += bytes as u64;
                connection.active = self.upkeep.woke;
                if connection.output.is_empty() {
                    connection.progress = self.upkeep.woke;
                }
                stats.add(Stat::Reads, 1);
                stats.add(Stat::InputBytes, bytes as u64);
                if input.len() > self.db.config().client_query_buffer_limit {
                    self.db.env.close_for_input(&connection.session.client);
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => connection.is_readable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => _ = self.db.env.close(&connection.session.client),
        }
    }

    /// Returns whether a full buffer was given more room.
    #[cold]
    fn grow(&mut self, connection: &mut Connection, input: &mut Input, size: usize) -> bool {
        self.db.refresh();
        let (env, more) = (&mut self.db.env, size - input.memory().min(size));
        let may_grow = if input.is_starved() {
            size < LARGE || !env.buffers_exceed(2, more) || connection.admit(&self.engine.admission, env)
        } else if connection.reply_room() == 0 {
            // Left unread, input costs nothing and slows the sender, which is best for a client that still takes replies.
            env.time.uptime - connection.progress >= if env.buffers_exceed(1, more) { STALL } else { PATIENCE }
        } else {
            return false;
        };
        connection.awaits_room = !may_grow;
        let has_grown = may_grow && size <= u32::MAX as usize && input.resize(size);
        if may_grow && !has_grown && env.close(&connection.session.client) {
            let client = connection.session.client.label();
            tracing::warn!("Closed client {client}: the system has no memory for its request");
        }
        has_grown
    }

    /// Parses a connection's next commands, and lines their keys up for prefetching.
    #[inline]
    pub fn prepare(&mut self, connection: &mut Connection) {
        if self.received.take().is_some() {
            // After the reads, so that the time is no earlier than any request.
            self.db.refresh();
            self.lookahead.clear();
        }
        let (engine, session) = (self.engine, &connection.session);
        if let Some(input) = &mut connection.input {
            input.parse(&self.db.env, self.limits(session.authenticated));
            connection.is_wide = session.authenticated && input.deserves_width();
            let hints = input.ready().iter().map(|parsed| engine.server.hint(session.db, parsed.hash?));
            connection.position = self.lookahead.extend(hints);
            if engine.server.shards() > 1 {
                self.lookahead.extend_shards(input.ready().iter().map(|parsed| {
                    Some(engine.data.shard_hint(session.db, parsed.hash?, parsed.command.ok()?.is(Flags::WRITE)))
                }));
            }
        }
    }
}
