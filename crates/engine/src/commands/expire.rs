//! Keys' deadlines.

use super::deadline::TimeUnit;
use super::prelude::*;

#[inline]
fn expire(cx: &mut Context, args: &mut Args, unit: TimeUnit) -> Result {
    let (key, amount) = (args.key()?, args.bytes()?);
    let (mut nx, mut xx, mut gt, mut lt) = (false, false, false, false);
    while let Some(word) = args.word() {
        match &*word {
            b"nx" => nx = true,
            b"xx" => xx = true,
            b"gt" => gt = true,
            b"lt" => lt = true,
            _ => return Err(err!("Unsupported option {}", excerpt(word.raw))),
        }
    }
    if nx && (xx || gt || lt) {
        return Err(err!("NX and XX, GT or LT options at the same time are not compatible"));
    } else if gt && lt {
        return Err(err!("GT and LT options at the same time are not compatible"));
    }
    let new = unit.deadline(crate::args::int(amount)?, cx.db.clock())?;
    let mut entry = cx.db.write(key);
    // Having no deadline counts as having an infinite one.
    let applies = match entry.deadline() {
        Some(old) => !(nx || gt && new <= old || lt && new >= old),
        None => entry.exists() && !xx && !gt,
    };
    if applies {
        entry.expire_at(new)?;
    }
    cx.reply.flag(applies);
    Ok(())
}

fn ttl(cx: &mut Context, args: &mut Args, unit: TimeUnit) -> Result {
    let deadline = cx.db.find(args.key()?, Look::Inspect).map(|found| found.place.deadline());
    cx.reply.int(deadline.map_or(-2, |deadline| deadline.map_or(-1, |deadline| unit.amount(deadline, cx.db.clock()))));
    Ok(())
}

fn persist(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.flag(cx.db.write(args.key()?).persist()?);
    Ok(())
}

pub fn family() -> Family {
    let set = |syntax, arity, handler| {
        Command::new(syntax, arity, Flags::WRITE | Flags::FAST, handler).key(KeyUse::EDIT).logs_state()
    };
    let get = |syntax, handler| Command::new(syntax, 2, Flags::READONLY | Flags::FAST, handler).key(KeyUse::READ);
    let commands = vec![
        set("EXPIRE key seconds [NX | XX | GT | LT]", -3, |cx, args| expire(cx, args, TimeUnit::EX))
            .doc("Sets a key's time to live."),
        set("PEXPIRE key ms [NX | XX | GT | LT]", -3, |cx, args| expire(cx, args, TimeUnit::PX))
            .doc("Sets a key's time to live, in milliseconds."),
        set("EXPIREAT key time [NX | XX | GT | LT]", -3, |cx, args| expire(cx, args, TimeUnit::EXAT))
            .doc("Sets a key's deadline, in Unix seconds."),
        set("PEXPIREAT key time [NX | XX | GT | LT]", -3, |cx, args| expire(cx, args, TimeUnit::PXAT))
            .doc("Sets a key's deadline, in Unix milliseconds."),
        set("PERSIST key", 2, persist).doc("Removes a key's deadline."),
        get("TTL key", |cx, args| ttl(cx, args, TimeUnit::EX)).doc("Returns a key's time to live."),
        get("PTTL key", |cx, args| ttl(cx, args, TimeUnit::PX)).doc("Returns a key's time to live, in milliseconds."),
        get("EXPIRETIME key", |cx, args| ttl(cx, args, TimeUnit::EXAT))
            .doc("Returns a key's deadline, in Unix seconds."),
        get("PEXPIRETIME key", |cx, args| ttl(cx, args, TimeUnit::PXAT))
            .doc("Returns a key's deadline, in Unix milliseconds."),
    ];
    Family { group: "generic", categories: Categories::KEYSPACE, commands }
}
