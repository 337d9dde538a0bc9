//! Client-side caching: remembering who has read which keys, and telling them when those change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ebb_resp::Reply;

use super::Observers;
use crate::client::{Client, ClientId, Message, Names, Tracking};
use crate::config::Config;
use crate::env::Env;
use crate::gate::Gate;
use crate::sync::RwLock;

/// About what it costs to remember a key.
const BYTES_PER_KEY: usize = 128;

#[derive(Default)]
pub struct Trackers {
    /// How many keys all shards remember.
    keys: AtomicUsize,
    clients: RwLock<BTreeMap<ClientId, Arc<Client>>>,
    prefixes: RwLock<BTreeMap<Box<[u8]>, BTreeSet<ClientId>>>,
}

/// The keys that changed in this turn, for each client and prefix, so that they travel together.
#[derive(Default)]
pub struct Broadcasts(BTreeMap<(ClientId, Box<[u8]>), Names>);

impl Trackers {
    /// Clients, keys and prefixes.
    pub fn counts(&self) -> [usize; 3] {
        [self.clients.read().len(), self.keys.load(Relaxed), self.prefixes.read().len()]
    }

    pub fn set(&self, env: &Env, client: &Arc<Client>, tracking: Option<Tracking>) {
        let mut prefixes = self.prefixes.write();
        let old = std::mem::replace(&mut client.profile.lock().tracking, tracking.clone().map(Box::new));
        for prefix in old.iter().flat_map(|old| &old.prefixes) {
            if prefixes.get_mut(prefix).is_some_and(|clients| clients.remove(&client.id) && clients.is_empty()) {
                prefixes.remove(prefix);
            }
        }
        for prefix in tracking.iter().flat_map(|new| &new.prefixes) {
            prefixes.entry(prefix.clone()).or_default().insert(client.id);
        }
        env.server.set_gate(Gate::BROADCASTING, !prefixes.is_empty());
        drop(prefixes);
        let mut clients = self.clients.write();
        match tracking {
            Some(_) => clients.insert(client.id, client.clone()),
            None => clients.remove(&client.id),
        };
    }

    /// Remembers that a client has read a key. Returns whether that is one more key to remember.
    pub fn track(&self, observers: &mut Observers, name: &[u8], id: ClientId) -> bool {
        if let Some(readers) = observers.tracked.get_mut(name) {
            _ = readers.binary_search(&id).map_err(|index| readers.insert(index, id));
            return false;
        }
        observers.tracked.insert(name.into(), vec![id]);
        self.keys.fetch_add(1, Relaxed);
        true
    }

    pub(super) fn invalidate(
        &self,
        env: &mut Env,
        broadcasts: &mut Broadcasts,
        observers: &mut Observers,
        name: &[u8],
        by: ClientId,
    ) {
        if env.gate.contains(Gate::BROADCASTING) {
            let skips_own = |id| self.client(id).is_some_and(|client| client.has_tracking(|tracking| tracking.no_loop));
            for (prefix, clients) in self.prefixes.read().iter().filter(|(prefix, _)| name.starts_with(prefix)) {
                for &id in clients.iter().filter(|&&id| id != by || !skips_own(id)) {
                    broadcasts.0.entry((id, prefix.clone())).or_default().insert(name.into());
                }
            }
        }
        if let Some(readers) = observers.tracked.remove(name) {
            self.forget(env, name, readers, by);
        }
    }

    /// Tells every caching client to forget everything. It needs the observers of every shard.
    pub fn invalidate_all<'a>(&self, env: &mut Env, all: impl Iterator<Item = &'a mut Observers>) {
        all.for_each(|observers| observers.tracked.clear());
        self.keys.store(0, Relaxed);
        let clients: Vec<_> = self.clients.read().values().cloned().collect();
        clients.iter().for_each(|client| send_invalidation(env, client, &Reply::null));
    }

    /// Whether too many keys are remembered. Under a memory limit, they may take an eighth of it.
    pub fn is_overfull(&self, config: &Config) -> bool {
        let bounds = [config.tracking_table_max_keys, config.maxmemory.div_ceil(8 * BYTES_PER_KEY)];
        bounds.iter().any(|bound| (1..self.keys.load(Relaxed)).contains(bound))
    }

    /// Invalidates one of a shard's keys early.
    pub fn invalidate_any(&self, env: &mut Env, observers: &mut Observers) {
        if let Some((name, readers)) = observers.tracked.pop_first() {
            self.forget(env, &name, readers, ClientId::NONE);
        }
    }

    fn forget(&self, env: &mut Env, name: &[u8], readers: Vec<ClientId>, by: ClientId) {
        self.keys.fetch_sub(1, Relaxed);
        for id in readers {
            let wants = |tracking: &Tracking| !(tracking.broadcast || tracking.no_loop && id == by);
            if let Some(client) = self.client(id).filter(|client| client.has_tracking(wants)) {
                send_invalidation(env, &client, &|reply| reply.bulks([name]));
            }
        }
    }

    fn client(&self, id: ClientId) -> Option<Arc<Client>> {
        self.clients.read().get(&id).cloned()
    }

    #[inline]
    pub(super) fn send_broadcasts(&self, env: &mut Env, broadcasts: &mut Broadcasts) {
        while !broadcasts.0.is_empty()
            && let Some(((id, _), keys)) = broadcasts.0.pop_first()
        {
            if let Some(client) = self.client(id) {
                send_invalidation(env, &client, &|reply| reply.bulks(&keys));
            }
        }
    }
}

fn send_invalidation(env: &mut Env, client: &Arc<Client>, keys: &dyn Fn(&mut Reply)) {
    let redirect = client.profile.lock().tracking.as_ref().and_then(|tracking| tracking.redirect);
    let target = match redirect.map(|id| env.server.clients.get(id).ok_or(id)) {
        None => client.clone(),
        Some(Ok(target)) => target,
        Some(Err(id)) => return report_broken_redirect(env, client, id),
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
    env.deliver(&target, &mut message);
}

fn report_broken_redirect(env: &mut Env, client: &Client, id: ClientId) {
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
    env.deliver(client, &mut message);
}
