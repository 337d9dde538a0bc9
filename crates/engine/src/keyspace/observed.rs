//! Adding observers to the shards of their keys, and taking them out again.

use std::sync::Arc;

use ebb_resp::Reply;
use ebb_store::Key;

use super::{Keyspace, Look};
use crate::beacon::ShardId;
use crate::client::{ClientId, Waiter};
use crate::command::{Call, Flags};
use crate::observers::Watch;
use crate::shard::Busy;

impl Keyspace<'_> {
    pub fn watch(&mut self, watch: &mut Watch, key: Key) {
        // A key that is already dead goes now, so that its removal does not count as a change.
        self.find(key, Look::Peek);
        let shard = self.env.server.shard_of(key.hash);
        watch.add(shard, &mut self.locks.get_mut(shard).observers, self.env.db, key.name);
    }

    /// Whether a watched key has changed, or passed its deadline unnoticed.
    pub fn has_changed(&mut self, watch: &Watch) -> bool {
        for (db, name) in watch.keys() {
            self.find_in(db, self.key(name), Look::Peek);
        }
        watch.is_broken()
    }

    /// Ends a watch: now if its shards are held, or else between commands.
    pub fn unwatch(&mut self, watch: Watch) {
        if !self.locks.held().covers(watch.shards) {
            return self.data.audience.abandoned.add(watch);
        }
        watch.keys().for_each(|(db, name)| self.shard_mut(self.key(name)).observers.remove_watch(db, name, &watch));
    }

    /// Remembers the keys of a read for a client that caches them.
    pub fn track_keys(&mut self, client: ClientId, &Call { command, request, .. }: &Call) {
        let trackers = &self.data.audience.trackers;
        for (name, _) in command.keys_in(request) {
            self.env.has_chores |= trackers.track(&mut self.shard_mut(self.key(name)).observers, name, client);
        }
    }

    /// Invalidates some keys early if too many are remembered.
    pub fn trim_tracking(&mut self) {
        let trackers = &self.data.audience.trackers;
        for _ in 0..1000 {
            if !trackers.is_overfull(self.config()) {
                return;
            }
            let Ok(shard) = self.locks.only(ShardId(self.env.rng.usize(..self.env.server.shards()))) else {
                break;
            };
            trackers.invalidate_any(&mut self.env, &mut shard.observers);
        }
        self.env.has_chores = true;
    }

    /// Takes every shard before a write that may wake a client, whose command may use any of them.
    #[inline(always)]
    pub fn widen_for_waiters(&mut self, call: &Call) -> Result<(), Busy> {
        let has_waiters = |shard| self.locks.get(shard).observers.has_waiters();
        if self.locks.held().any(has_waiters) && self.may_wake(call) { self.locks.acquire_all() } else { Ok(()) }
    }

    fn may_wake(&self, &Call { command, request, .. }: &Call) -> bool {
        command.is(Flags::RUNS_QUEUE)
            || command.keys_in(request).any(|(name, _)| self.shard(self.key(name)).observers.is_waited_for(name))
    }

    pub fn start_wait(&mut self, waiter: &Arc<Waiter>) {
        waiter.keys.iter().for_each(|name| self.shard_mut(self.key(name)).observers.add_waiter(name, waiter));
        waiter.client.profile.lock().waiter = Some(waiter.clone());
    }

    /// Ends a wait with nothing to give: a null, or `error`. Returns whether it was still on. Its shards must be held.
    pub fn give_up(&mut self, waiter: &Waiter, error: Option<&str>) -> bool {
        if waiter.client.profile.lock().waiter.as_ref().is_none_or(|current| current.ticket != waiter.ticket) {
            return false;
        }
        let stats = self.env.stats.command(waiter.command);
        stats.calls.add(1);
        if let Some(error) = error {
            stats.failed.add(1);
            self.env.server.stats.count_error(self.env.stats, error);
        }
        self.end_wait(waiter, |reply| match (error, &waiter.goal) {
            (Some(error), _) => reply.error(error),
            (None, Some(goal)) => goal.answer(reply),
            (None, None) => (waiter.nothing)(reply),
        });
        true
    }

    pub fn end_wait(&mut self, waiter: &Waiter, answer: impl FnOnce(&mut Reply)) {
        waiter.keys.iter().for_each(|name| self.shard_mut(self.key(name)).observers.remove_waiter(name, waiter));
        waiter.client.profile.lock().waiter = None;
        let mut reply = Reply::new(waiter.protocol);
        if !waiter.is_muted {
            answer(&mut reply);
        }
        self.env.resume(&waiter.client, reply.into_bytes());
    }
}
