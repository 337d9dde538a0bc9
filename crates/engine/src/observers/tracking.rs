//! Client-side caching: remembering who has read which keys, and telling them when those change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ebb_resp::Reply;

use super::Observers;
use crate::client::{Client, ClientId, Message, Names};
use crate::command::{Call, Flags};
use crate::context::Context;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::keyspace::{Env, Keyspace};
use crate::shard::ShardId;
use crate::sync::RwLock;

/// About what it costs to remember a key.
const BYTES_PER_KEY: usize = 128;

/// One client's CLIENT TRACKING options.
#[derive(Clone, Default)]
pub struct Tracking {
    pub redirect: Option<ClientId>,
    pub redirect_is_broken: bool,
    pub broadcast: bool,
    pub opt_in: bool,
    pub opt_out: bool,
    pub no_loop: bool,
    pub prefixes: Names,
}

#[derive(Default)]
pub struct Trackers {
    /// How many keys all shards remember.
    keys: AtomicUsize,
    clients: RwLock<BTreeMap<ClientId, Arc<Client>>>,
    prefixes: RwLock<BTreeMap<Box<[u8]>, BTreeSet<ClientId>>>,
}

impl Trackers {
    /// Clients, keys and prefixes.
    pub fn counts(&self) -> [usize; 3] {
        [self.clients.read().len(), self.keys.load(Relaxed), self.prefixes.read().len()]
    }
}

/// The keys that changed in this turn, for each client and prefix, so that they travel together.
#[derive(Default)]
pub struct Broadcasts(BTreeMap<(ClientId, Box<[u8]>), Names>);

impl Engine {
    pub(crate) fn set_tracking(&self, client: &Arc<Client>, tracking: Option<Tracking>) {
        let mut prefixes = self.trackers.prefixes.write();
        let old = std::mem::replace(&mut client.profile.lock().tracking, tracking.clone().map(Box::new));
        for prefix in old.iter().flat_map(|old| &old.prefixes) {
            if prefixes.get_mut(prefix).is_some_and(|clients| clients.remove(&client.id) && clients.is_empty()) {
                prefixes.remove(prefix);
            }
        }
        for prefix in tracking.iter().flat_map(|new| &new.prefixes) {
            prefixes.entry(prefix.clone()).or_default().insert(client.id);
        }
        self.set_gate(Gate::BROADCASTING, !prefixes.is_empty());
        drop(prefixes);
        let mut clients = self.trackers.clients.write();
        match tracking {
            Some(_) => clients.insert(client.id, client.clone()),
            None => clients.remove(&client.id),
        };
    }
}

impl Tracking {
    /// As clients are told it: -1 with no tracking, and 0 with no redirection.
    pub fn redirect_of(tracking: Option<&Self>) -> i64 {
        tracking.map_or(-1, |tracking| tracking.redirect.map_or(0, |id| id.0 as i64))
    }
}

impl Context<'_, '_> {
    /// Remembers the keys of a read for a client that caches them.
    pub fn track_keys(&mut self, &Call { command, request, .. }: &Call) {
        // A script's keys are tracked as it reads them.
        if command.is(Flags::NO_MANDATORY_KEYS) || !self.session.caches_this_command() {
            return;
        }
        let (engine, id) = (self.engine(), self.session.client.id);
        for (name, _) in command.keys_in(request) {
            let shard = self.db.locks.get_mut(engine.shard_of(engine.hasher.key(name).hash));
            match shard.observers.tracked.get_mut(name) {
                Some(readers) => _ = readers.binary_search(&id).map_err(|index| readers.insert(index, id)),
                None => {
                    shard.observers.tracked.insert(name.into(), vec![id]);
                    engine.trackers.keys.fetch_add(1, Relaxed);
                    self.db.env.has_chores = true;
                }
            }
        }
    }
}

impl Env<'_> {
    pub fn invalidate(&mut self, observers: &mut Observers, name: &[u8], by: ClientId) {
        if self.gate.contains(Gate::BROADCASTING) {
            let prefixes = self.engine.trackers.prefixes.read();
            for (prefix, clients) in prefixes.iter().filter(|(prefix, _)| name.starts_with(prefix)) {
                let skips_own =
                    |id| self.tracker(id).is_some_and(|client| client.has_tracking(|tracking| tracking.no_loop));
                for id in clients.iter().copied().filter(|&id| id != by || !skips_own(id)).collect::<Vec<_>>() {
                    self.broadcasts.0.entry((id, prefix.clone())).or_default().insert(name.into());
                }
            }
        }
        if let Some(readers) = observers.tracked.remove(name) {
            self.forget(name, readers, by);
        }
    }

    fn forget(&mut self, name: &[u8], readers: Vec<ClientId>, by: ClientId) {
        self.engine.trackers.keys.fetch_sub(1, Relaxed);
        for id in readers {
            let wants = |tracking: &Tracking| !(tracking.broadcast || tracking.no_loop && id == by);
            if let Some(client) = self.tracker(id).filter(|client| client.has_tracking(wants)) {
                self.send_invalidation(&client, &|reply| reply.bulks([name]));
            }
        }
    }

    fn tracker(&self, id: ClientId) -> Option<Arc<Client>> {
        self.engine.trackers.clients.read().get(&id).cloned()
    }

    #[inline]
    pub fn send_broadcasts(&mut self) {
        while !self.broadcasts.0.is_empty()
            && let Some(((id, _), keys)) = self.broadcasts.0.pop_first()
        {
            if let Some(client) = self.tracker(id) {
                self.send_invalidation(&client, &|reply| reply.bulks(&keys));
            }
        }
    }

    fn send_invalidation(&mut self, client: &Arc<Client>, keys: &dyn Fn(&mut Reply)) {
        let redirect = client.profile.lock().tracking.as_ref().and_then(|tracking| tracking.redirect);
        let target = match redirect.map(|id| self.engine.clients.get(id).ok_or(id)) {
            None => client.clone(),
            Some(Ok(target)) => target,
            Some(Err(id)) => return self.report_broken_redirect(client, id),
        };
        let as_message = redirect.is_some() && target.is_subscriber();
        let mut message = Message::new(|reply: &mut Reply| {
            if reply.is_resp3() {
                reply.push(2);
                reply.bulk("invalidate");
                keys(reply);
            } else if as_message {
                reply.array(3);
                reply.bulk("message");
                reply.bulk("__redis__:invalidate");
                keys(reply);
            }
        });
        self.deliver(&target, &mut message);
    }

    fn report_broken_redirect(&mut self, client: &Client, id: ClientId) {
        if let Some(tracking) = &mut client.profile.lock().tracking {
            tracking.redirect_is_broken = true;
        }
        let mut message = Message::new(|reply: &mut Reply| {
            if reply.is_resp3() {
                reply.push(2);
                reply.bulk("tracking-redir-broken");
                reply.int(id.0 as i64);
            }
        });
        self.deliver(client, &mut message);
    }
}

impl Keyspace<'_> {
    /// Tells every caching client to forget everything. It needs every shard.
    pub fn invalidate_all(&mut self) {
        let trackers = &self.env.engine.trackers;
        self.locks.iter_mut().for_each(|shard| shard.observers.tracked.clear());
        trackers.keys.store(0, Relaxed);
        let clients: Vec<_> = trackers.clients.read().values().cloned().collect();
        clients.iter().for_each(|client| self.env.send_invalidation(client, &Reply::null));
    }

    /// Invalidates some keys early if too many are remembered. Under a memory limit, they may take an eighth of it.
    pub fn trim_tracking(&mut self) {
        let (engine, config) = (self.env.engine, self.config());
        let bounds = [config.tracking_table_max_keys, config.maxmemory.div_ceil(8 * BYTES_PER_KEY)];
        let Some(most) = bounds.into_iter().filter(|&bound| bound > 0).min() else { return };
        for _ in 0..1000 {
            if engine.trackers.keys.load(Relaxed) <= most {
                return;
            }
            let Ok(shard) = self.locks.only(ShardId(self.env.rng.usize(..engine.shards.len()))) else {
                break;
            };
            if let Some((name, readers)) = shard.observers.tracked.pop_first() {
                self.env.forget(&name, readers, ClientId::NONE);
            }
        }
        self.env.has_chores = true;
    }
}
