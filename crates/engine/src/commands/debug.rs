//! DEBUG, for tests. It is off unless `enable-debug-command` allows it.

use std::hash::Hash;
use std::time::Duration;

use ebb_collections::{End, List, Members, Set, SortedSet, Stream, StreamId};
use ebb_store::Body;

use super::prelude::*;
use crate::gate::Gate;
use crate::keyspace::Keyspace;

const HELP: &[&str] = &[
    "AUDIT: recounts every key, and stops the server unless the accounts agree.",
    "DIGEST: returns a hash of all keys, values and deadlines, whatever their order in memory.",
    "POPULATE count [prefix [size]]: adds keys.",
    "SET-ACTIVE-EXPIRE 0|1: turns active expiry off or on.",
    "SKIP-TICKS count: moves the LRU clock on.",
    "SLEEP seconds: holds every shard.",
];

fn debug(cx: &mut Context, args: &mut Args) -> Result {
    if !cx.db.config().enable_debug_command.admits(cx.session.client.peer.is_local) {
        return Err(err!(
            "DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it from a \
             local connection, otherwise you need to set this option in the configuration file, and then restart the \
             server."
        ));
    }
    match (&*args.word().ok_or(Error::Arity)?, args.remaining()) {
        (b"help", 0) => {
            cx.reply.array(HELP.len());
            HELP.iter().for_each(|line| cx.reply.status(line));
            return Ok(());
        }
        (b"audit", 0) => return audit(cx),
        (b"digest", 0) => {
            let digest = digest(cx.db);
            cx.reply.status(format!("{digest:040x}"));
            return Ok(());
        }
        (b"populate", 1..=3) => populate(cx, args)?,
        (b"set-active-expire", 1) => cx.server().set_gate(Gate::LAZY_EXPIRY_ONLY, args.int()? == 0),
        (b"skip-ticks", 1) => cx.db.env.stamper.skip_ticks(args.int_in(0..=1 << 27)? as u64),
        (b"sleep", 1) => std::thread::sleep(Duration::try_from_secs_f64(args.float()?).map_err(|_| Error::NOT_FLOAT)?),
        _ => return Err(args.bad_subcommand()),
    }
    cx.reply.ok();
    Ok(())
}

/// Replies with the bytes of data in the accounts, and by a recount.
fn audit(cx: &mut Context) -> Result {
    let hasher = &cx.server().hasher;
    for shard in cx.db.locks.iter_mut() {
        // Only what tidying changes is accounted here, so that a change that was missed shows.
        while shard.store.tidy() {
            shard.account(&mut cx.db.env.ledger);
        }
        shard.store.audit();
        shard.census.as_ref().inspect(|census| census.audit(&shard.store, |name| hasher.key(name).hash.position()));
    }
    cx.db.env.settle_data();
    cx.reply.array(2);
    cx.reply.count(cx.server().memory.data.get());
    cx.reply.count(cx.db.locks.iter().map(|shard| shard.store.used()).sum());
    Ok(())
}

/// It covers keys that are dead and not yet removed, so that a replica's does not depend on its clock.
fn digest(db: &Keyspace) -> u128 {
    let mut sum = 0u128;
    for store in db.locks.iter().map(|shard| &shard.store) {
        for &id in store.occupied() {
            store.for_each(id, |place| {
                let key = (
                    id.0,
                    store.key(&place),
                    place.kind() as u8,
                    place.is_blessed(),
                    place.deadline().map(|time| time.0),
                );
                sum = sum.wrapping_add(hash_of((key, digest_of_value(place.kind(), store.body(&place)))));
            });
        }
    }
    sum
}

fn hash_of(parts: impl Hash) -> u128 {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    parts.hash(&mut hasher);
    hasher.digest128()
}

fn unordered(parts: impl Iterator<Item: Hash>) -> u128 {
    parts.map(hash_of).fold(0, u128::wrapping_add)
}

fn digest_of_value(kind: Kind, body: Body) -> u128 {
    match kind {
        Kind::String => hash_of(body.root()),
        Kind::List => unordered(List::new(body).iter(End::Head).enumerate()),
        Kind::Set => unordered(Set::new(body).iter()),
        Kind::SortedSet => unordered(SortedSet::new(body).iter().map(|it| (it.member, it.score.to_bits()))),
        Kind::Hash => unordered(
            ebb_collections::Hash::new(body).iter().map(|it| (it.name, it.value, it.deadline.map(|time| time.0))),
        ),
        Kind::Stream => {
            let (stream, all) = (Stream::new(body), || StreamId::ZERO..=StreamId::MAX);
            let entries = stream.range(all()).map(|entry| (entry.id.to_string(), entry.fields().collect::<Vec<_>>()));
            let groups = stream.groups().map(|group| {
                let pending = group.pending(stream, None, all());
                let pending =
                    pending.map(|it| (it.id.to_string(), it.consumer.name(stream), it.delivered_at.0, it.deliveries));
                let consumers = unordered(group.consumers(stream).map(|consumer| consumer.name(stream)));
                (
                    group.name(stream),
                    group.last_delivered(stream).to_string(),
                    group.entries_read(stream),
                    consumers,
                    unordered(pending),
                )
            });
            hash_of((
                stream.history().last_id.to_string(),
                stream.history().added,
                unordered(entries),
                unordered(groups),
            ))
        }
    }
}

fn populate(cx: &mut Context, args: &mut Args) -> Result {
    let (count, prefix) = (args.int_in(0..=i64::MAX)?, args.optional().unwrap_or(b"key"));
    let size = (!args.is_empty()).then(|| args.int_in(0..=cx.db.config().proto_max_bulk_len as i64)).transpose()?;
    cx.db.env.may_remove().ok_or_else(|| err!("The server takes no writes now"))?;
    for index in 0..count {
        let (name, mut value) =
            ([prefix, format!(":{index}").as_bytes()].concat(), format!("value:{index}").into_bytes());
        value.resize(size.map_or(value.len(), |size| size as usize), 0);
        let mut entry = cx.db.write(cx.db.key(&name));
        if !entry.exists() {
            entry.event("").set(&value, None)?;
        }
    }
    Ok(())
}

pub fn family() -> Family {
    let flags = Flags::ADMIN | Flags::NOSCRIPT | Flags::ANYTIME | Flags::ALL_SHARDS;
    let debug = Command::new("DEBUG subcommand [argument ...]", -2, flags, debug)
        .logs_state()
        .doc("Helps with tests: see DEBUG HELP.");
    Family { group: "server", categories: Categories::empty(), commands: vec![debug] }
}
