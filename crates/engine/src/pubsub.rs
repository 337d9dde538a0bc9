//! Who subscribes to what, and publishing to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebb_resp::Reply;

use crate::client::{Client, ClientId, Message};
use crate::env::Env;
use crate::glob;

/// The three separate sets of names that can be subscribed to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];

    /// What `subscribe`, `unsubscribe` and `message` start with.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

type Subscribers = BTreeMap<ClientId, Arc<Client>>;

#[derive(Default)]
pub struct PubSub([BTreeMap<Box<[u8]>, Subscribers>; 3]);

impl PubSub {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeMap::is_empty)
    }

    pub fn names(&self, topic: Topic) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0[topic as usize].keys().map(|name| &**name)
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = (Topic, &[u8], &Client)> {
        let names = Topic::ALL.into_iter().flat_map(|topic| self.0[topic as usize].iter().map(move |it| (topic, it)));
        names.flat_map(|(topic, (name, clients))| clients.values().map(move |client| (topic, &**name, &**client)))
    }

    pub fn count(&self, topic: Topic, name: &[u8]) -> usize {
        self.0[topic as usize].get(name).map_or(0, BTreeMap::len)
    }

    pub fn add(&mut self, topic: Topic, name: &[u8], client: &Arc<Client>) {
        self.0[topic as usize].entry(name.into()).or_default().insert(client.id, client.clone());
    }

    pub fn remove(&mut self, topic: Topic, name: &[u8], client: ClientId) {
        let names = &mut self.0[topic as usize];
        if names.get_mut(name).is_some_and(|clients| clients.remove(&client).is_some() && clients.is_empty()) {
            names.remove(name);
        }
    }

    /// Returns how many subscriptions the message went to.
    pub fn publish(&self, env: &mut Env, topic: Topic, channel: &[u8], payload: &[u8]) -> usize {
        let mut send = |subscribers: &Subscribers, parts: &[&[u8]]| {
            let mut message = Message::new(|reply: &mut Reply| {
                reply.push(parts.len());
                parts.iter().for_each(|part| reply.bulk(part));
            });
            subscribers.values().for_each(|client| env.deliver(client, &mut message));
            subscribers.len()
        };
        let kind: &[u8] = if topic == Topic::Channel { b"message" } else { b"smessage" };
        let direct = self.0[topic as usize].get(channel).map_or(0, |clients| send(clients, &[kind, channel, payload]));
        let patterns = self.0[Topic::Pattern as usize].iter().take_while(|_| topic == Topic::Channel);
        let matching = patterns.filter(|(pattern, _)| glob::matches(pattern, channel));
        direct
            + matching.map(|(pattern, clients)| send(clients, &[b"pmessage", pattern, channel, payload])).sum::<usize>()
    }
}
