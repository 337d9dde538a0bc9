//! MULTI, EXEC and WATCH. EXEC holds the shards of all its commands and watched keys, and time stands still in it.

use super::prelude::*;
use crate::context::Caller;
use crate::observers::Watch;

/// How many keys a client may watch while memory is full. A transaction that frees some may need a few.
const MAX_WATCHED_WHEN_FULL: usize = 1000;

fn multi(cx: &mut Context, _: &mut Args) -> Result {
    if std::mem::replace(&mut cx.session.in_transaction, true) {
        return Err(err!("MULTI calls can not be nested"));
    }
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut Context, _: &mut Args) -> Result {
    if !cx.session.in_transaction {
        return Err(err!("EXEC without MULTI"));
    }
    let queue = cx.session.transaction.take().unwrap_or_default();
    let has_changed = cx.session.watch.as_ref().is_some_and(|watch| cx.db.has_changed(watch));
    cx.discard();
    if queue.is_doomed {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    } else if has_changed {
        cx.reply.null_array();
    } else {
        cx.reply.array(queue.calls().len());
        let exec = cx.db.env.command;
        cx.nested(Caller::Exec, |cx| queue.calls().for_each(|call| cx.call_if_allowed(&call, exec)));
    }
    cx.session.transaction = queue.recycle();
    Ok(())
}

fn discard(cx: &mut Context, _: &mut Args) -> Result {
    if !cx.session.in_transaction {
        return Err(err!("DISCARD without MULTI"));
    }
    cx.discard();
    cx.reply.ok();
    Ok(())
}

fn watch(cx: &mut Context, args: &mut Args) -> Result {
    if cx.session.in_transaction {
        return Err(err!("WATCH inside MULTI is not allowed"));
    }
    let count = cx.session.watch.as_ref().map_or(0, |watch| watch.len()) + args.remaining();
    if cx.db.env.ledger.is_full && count > MAX_WATCHED_WHEN_FULL {
        return Err(Error::OOM);
    }
    let clients = &cx.server().clients;
    let watch = cx.session.watch.get_or_insert_with(|| Box::new(Watch::new(clients.ticket())));
    while !args.is_empty() {
        cx.db.watch(watch, args.key()?);
    }
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context, _: &mut Args) -> Result {
    cx.unwatch();
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    let quick = Flags::NOSCRIPT | Flags::ANYTIME | Flags::FAST | Flags::ALLOW_BUSY;
    let run =
        Flags::NOSCRIPT | Flags::ANYTIME | Flags::SKIP_SLOWLOG | Flags::NOT_QUEUED | Flags::RUNS_QUEUE | Flags::QUICK;
    let commands = vec![
        Command::new("MULTI", 1, quick | Flags::NOT_QUEUED, multi).doc("Starts to queue commands."),
        Command::new("EXEC", 1, run, exec).doc("Runs the queued commands as one step."),
        Command::new("DISCARD", 1, quick | Flags::NOT_QUEUED, discard).doc("Drops the queued commands."),
        Command::new("WATCH key [key ...]", -2, quick | Flags::NOT_QUEUED, watch)
            .keys(KeySpec::from(1, KeyUse::RO))
            .doc("Makes the next EXEC fail if these keys change."),
        Command::new("UNWATCH", 1, quick, unwatch).doc("Forgets the watched keys."),
    ];
    Family { group: "transactions", categories: Categories::TRANSACTION, commands }
}
