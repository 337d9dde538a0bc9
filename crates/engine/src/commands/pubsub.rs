//! Publishing and subscribing.

use super::prelude::*;
use crate::beacon::{ShardId, ShardSet};
use crate::command::Channels;
use crate::gate::Gate;
use crate::glob;
use crate::pubsub::Topic;

impl Context<'_, '_> {
    fn set_subscribed(&mut self, topic: Topic, name: &[u8], on: bool) {
        let (client, all) = (&self.session.client, self.session.subscriptions.get_or_insert_default());
        let (names, mut pubsub) = (&mut all[topic as usize], self.engine.data.audience.pubsub.write());
        if on && names.insert(name.into()) {
            pubsub.add(topic, name, client);
        } else if !on && names.remove(name) {
            pubsub.remove(topic, name, client.id);
        }
        self.session.subscriptions.take_if(|all| all.iter().all(|names| names.is_empty()));
        client.set_subscriber(self.session.subscriptions.is_some());
    }

    fn subscribed(&self, topic: Topic) -> Vec<Box<[u8]>> {
        self.session.subscriptions.iter().flat_map(|all| &all[topic as usize]).cloned().collect()
    }

    pub(super) fn unsubscribe_all(&mut self) {
        for topic in Topic::ALL {
            self.subscribed(topic).iter().for_each(|name| self.set_subscribed(topic, name, false));
        }
    }

    fn confirm(&mut self, topic: Topic, action: &str, name: Option<&[u8]>) {
        let counted =
            Topic::ALL.into_iter().filter(|&other| (other == Topic::ShardChannel) == (topic == Topic::ShardChannel));
        self.reply.push(3);
        self.reply.bulk([topic.prefix(), action].concat());
        self.reply.bulk_or_null(name);
        self.reply.count(counted.map(|topic| self.session.subscription_count(topic)).sum());
    }
}

fn subscribe(cx: &mut Context, args: &mut Args, topic: Topic) -> Result {
    for name in args.rest() {
        cx.set_subscribed(topic, name, true);
        cx.confirm(topic, "subscribe", Some(name));
    }
    Ok(())
}

fn unsubscribe(cx: &mut Context, args: &mut Args, topic: Topic) -> Result {
    let names = if args.is_empty() { cx.subscribed(topic) } else { args.rest().map(Box::from).collect() };
    for name in &names {
        cx.set_subscribed(topic, name, false);
        // No message may follow the reply that says its subscription has ended.
        cx.flush_messages();
        cx.confirm(topic, "unsubscribe", Some(name));
    }
    if names.is_empty() {
        cx.confirm(topic, "unsubscribe", None);
    }
    Ok(())
}

fn publish(cx: &mut Context, args: &mut Args, topic: Topic) -> Result {
    cx.reply.count(cx.db.data.audience.pubsub.read().publish(&mut cx.db.env, topic, args.bytes()?, args.bytes()?));
    // Whoever logs holds a shard, so that the server's role stands still.
    if cx.db.env.gate.contains(Gate::STREAMING) && cx.db.locks.held() == ShardSet::EMPTY {
        _ = cx.db.locks.only(ShardId(0));
    }
    cx.db.env.log_message(args.request());
    Ok(())
}

fn channels(cx: &mut Context, args: &mut Args, topic: Topic) -> Result {
    let pattern = args.optional();
    args.finish().map_err(|_| args.bad_subcommand())?;
    let pubsub = cx.engine.data.audience.pubsub.read();
    let names = pubsub.names(topic).filter(|name| pattern.is_none_or(|pattern| glob::matches(pattern, name)));
    cx.reply.bulks(names.collect::<Vec<_>>());
    Ok(())
}

fn numsub(cx: &mut Context, args: &mut Args, topic: Topic) -> Result {
    cx.reply.array(2 * args.remaining());
    for name in args.rest() {
        cx.reply.bulk(name);
        cx.reply.count(cx.engine.data.audience.pubsub.read().count(topic, name));
    }
    Ok(())
}

fn numpat(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.count(cx.engine.data.audience.pubsub.read().names(Topic::Pattern).len());
    Ok(())
}

pub fn family() -> Family {
    use Topic::{Channel, Pattern, ShardChannel};
    let query = Flags::PUBSUB | Flags::ANYTIME;
    let (leave, send) = (query | Flags::NOSCRIPT | Flags::SUBSCRIBER, query | Flags::FAST | Flags::MAY_REPLICATE);
    let (join, named) = (leave | Flags::DENYOOM, KeySpec::from(1, KeyUse::NOT_KEY));
    let commands = vec![
        Command::new("SUBSCRIBE channel [channel ...]", -2, join, |cx, args| subscribe(cx, args, Channel))
            .channels(Channels::All)
            .doc("Listens to channels."),
        Command::new("PSUBSCRIBE pattern [pattern ...]", -2, join, |cx, args| subscribe(cx, args, Pattern))
            .channels(Channels::Patterns)
            .doc("Listens to the channels that match."),
        Command::new("SSUBSCRIBE channel [channel ...]", -2, join, |cx, args| subscribe(cx, args, ShardChannel))
            .channels(Channels::All)
            .keys(named)
            .doc("Listens to shard channels."),
        Command::new("UNSUBSCRIBE [channel ...]", -1, leave, |cx, args| unsubscribe(cx, args, Channel))
            .doc("Stops listening to channels."),
        Command::new("PUNSUBSCRIBE [pattern ...]", -1, leave, |cx, args| unsubscribe(cx, args, Pattern))
            .doc("Stops listening to patterns."),
        Command::new("SUNSUBSCRIBE [channel ...]", -1, leave, |cx, args| unsubscribe(cx, args, ShardChannel))
            .keys(named)
            .doc("Stops listening to shard channels."),
        Command::new("PUBLISH channel message", 3, send, |cx, args| publish(cx, args, Channel))
            .channels(Channels::First)
            .doc("Sends a message to a channel."),
        Command::new("SPUBLISH channel message", 3, send, |cx, args| publish(cx, args, ShardChannel))
            .channels(Channels::First)
            .key(KeyUse::NOT_KEY)
            .doc("Sends a message to a shard channel."),
        Command::sub("PUBSUB CHANNELS [pattern]", -2, query, |cx, args| channels(cx, args, Channel))
            .doc("Lists the channels that have listeners."),
        Command::sub("PUBSUB SHARDCHANNELS [pattern]", -2, query, |cx, args| channels(cx, args, ShardChannel))
            .doc("Lists the shard channels that have listeners."),
        Command::sub("PUBSUB NUMSUB [channel ...]", -2, query, |cx, args| numsub(cx, args, Channel))
            .doc("Counts each channel's listeners."),
        Command::sub("PUBSUB SHARDNUMSUB [channel ...]", -2, query, |cx, args| numsub(cx, args, ShardChannel))
            .doc("Counts each shard channel's listeners."),
        Command::sub("PUBSUB NUMPAT", 2, query, numpat).doc("Counts the patterns that have listeners."),
    ];
    Family { group: "pubsub", categories: Categories::empty(), commands }
}
