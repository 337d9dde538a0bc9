//! The commands that a client queues between MULTI and EXEC.

use ebb_resp::OwnedRequest;

use super::Context;
use crate::beacon::ShardSet;
use crate::command::{Call, Command, Flags};
use crate::error::{Error, Result};
use crate::memory::Meter;

#[derive(Default)]
pub struct Transaction {
    arguments: OwnedRequest,
    /// Each with its number of arguments.
    commands: Vec<(&'static Command, usize)>,
    flags: Flags,
    shards: ShardSet,
    /// The bytes of the commands that need memory.
    growth: usize,
    pub is_doomed: bool,
    meter: Meter,
}

impl Transaction {
    pub fn push(&mut self, &Call { command, request, .. }: &Call, shards: ShardSet) {
        request.iter().for_each(|argument| self.arguments.push(argument));
        self.commands.push((command, request.len()));
        self.flags |= command.flags;
        self.shards |= shards;
        self.growth += if command.is(Flags::DENYOOM) { request.extent() } else { 0 };
        self.meter.set(self.arguments.allocated_bytes() + self.commands.capacity() * size_of::<(usize, usize)>());
    }

    pub fn calls(&self) -> impl ExactSizeIterator<Item = Call<'_>> {
        let mut rest = self.arguments.as_request();
        self.commands.iter().map(move |&(command, len)| {
            let request = rest.take(len);
            rest = rest.skip(len);
            Call { command, request, hash: None }
        })
    }

    /// Those of all the commands together, and the bytes that they store.
    pub fn needs(&self) -> (Flags, ShardSet, usize) {
        (self.flags, self.shards, self.growth)
    }

    /// The bytes of the queued arguments.
    pub fn size(&self) -> usize {
        self.arguments.as_request().extent()
    }

    pub fn memory(&self) -> usize {
        self.meter.get()
    }

    /// Empties it for another use, if it is small enough to keep.
    pub fn recycle(mut self: Box<Self>) -> Option<Box<Self>> {
        self.arguments.clear();
        self.commands.clear();
        (self.flags, self.shards, self.growth, self.is_doomed) = Default::default();
        (self.memory() <= 512).then_some(self)
    }
}

impl Context<'_, '_> {
    /// Queues a command that will need `shards`.
    pub fn enqueue(&mut self, call: &Call, shards: ShardSet) -> Result {
        let (env, queue) = (&mut self.db.env, self.session.transaction.get_or_insert_default());
        let size = queue.size() + call.request.extent();
        if size > env.config.client_query_buffer_limit {
            env.close_for_input(&self.session.client);
        } else if env.config.maxmemory > 0 && size > env.config.maxmemory.max(1 << 20) {
            return Err(Error::OOM);
        } else if !queue.is_doomed {
            queue.push(call, shards);
        }
        self.reply.raw(b"+QUEUED\r\n");
        Ok(())
    }

    pub fn discard(&mut self) {
        self.session.in_transaction = false;
        self.session.transaction = self.session.transaction.take().and_then(|queue| queue.recycle());
        self.unwatch();
    }

    pub fn unwatch(&mut self) {
        if let Some(watch) = self.session.watch.take() {
            self.db.unwatch(*watch);
        }
    }
}
