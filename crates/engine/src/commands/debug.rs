//! DEBUG, for tests. It is off unless `enable-debug-command` allows it.

use std::time::Duration;

use super::prelude::*;
use crate::engine::Gate;

const HELP: &[&str] = &[
    "AUDIT: recounts every key, and stops the server unless the accounts agree.",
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
        (b"populate", 1..=3) => populate(cx, args)?,
        (b"set-active-expire", 1) => cx.engine().set_gate(Gate::LAZY_EXPIRY_ONLY, args.int()? == 0),
        (b"skip-ticks", 1) => cx.db.env.stamper.skip_ticks(args.int_in(0..=1 << 27)? as u64),
        (b"sleep", 1) => std::thread::sleep(Duration::try_from_secs_f64(args.float()?).map_err(|_| Error::NOT_FLOAT)?),
        _ => return Err(args.bad_subcommand()),
    }
    cx.reply.ok();
    Ok(())
}

/// Replies with the bytes of data in the accounts, and by a recount.
fn audit(cx: &mut Context) -> Result {
    for shard in cx.db.locks.iter_mut() {
        // Only what tidying changes is accounted here, so that a change that was missed shows.
        while shard.store.tidy() {
            cx.db.env.ledger.grow(shard.account());
        }
        shard.store.audit();
    }
    cx.db.env.settle_data();
    cx.reply.array(2);
    cx.reply.count(cx.engine().memory.data.get());
    cx.reply.count(cx.db.locks.iter().map(|shard| shard.store.used()).sum());
    Ok(())
}

fn populate(cx: &mut Context, args: &mut Args) -> Result {
    let (count, prefix) = (args.int_in(0..=i64::MAX)?, args.optional().unwrap_or(b"key"));
    let size = (!args.is_empty()).then(|| args.int_in(0..=cx.db.config().proto_max_bulk_len as i64)).transpose()?;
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
    let debug =
        Command::new("DEBUG subcommand [argument ...]", -2, flags, debug).doc("Helps with tests: see DEBUG HELP.");
    Family { group: "server", categories: Categories::empty(), commands: vec![debug] }
}
