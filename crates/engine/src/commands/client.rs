//! CLIENT: looking at connections, and steering them.

use std::sync::Arc;

use super::prelude::*;
use crate::client::{Client, ClientId, Role};
use crate::context::{ReplyMode, describe};
use crate::host::Nanos;

/// The slow log and ACL LOG keep a copy of a client's name with each entry.
const MAX_NAME_LEN: usize = 4096;

/// A name that is safe to show in CLIENT LIST and the log.
pub fn checked_name(name: &[u8], what: &str) -> Result<Box<str>> {
    if name.len() > MAX_NAME_LEN {
        return Err(err!("{what} cannot be longer than {MAX_NAME_LEN} bytes."));
    }
    let name = str::from_utf8(name).ok().filter(|name| name.bytes().all(|byte| byte.is_ascii_graphic()));
    name.map(Box::from).ok_or_else(|| err!("{what} cannot contain spaces, newlines or special characters."))
}

fn reply_described(cx: &mut Context, clients: Vec<Arc<Client>>) -> Result {
    let mut text = String::new();
    for client in clients {
        describe(cx, &client, &mut text);
        if text.len() > cx.db.env.reply_limit() {
            return Err(Error::TOO_LARGE);
        }
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn keep_type(clients: &mut Vec<Arc<Client>>, args: &mut Args) -> Result {
    let word = args.word().ok_or(Error::SYNTAX)?;
    match &*word {
        b"normal" | b"pubsub" => {
            clients.retain(|client| client.role().is_none() && client.is_subscriber() == (&*word == b"pubsub"))
        }
        b"master" | b"primary" => clients.retain(|client| client.role() == Some(Role::Primary)),
        b"replica" | b"slave" => clients.retain(|client| client.role() == Some(Role::Replica)),
        _ => return Err(err!("Unknown client type '{}'", excerpt(word.raw))),
    }
    Ok(())
}

fn list(cx: &mut Context, args: &mut Args) -> Result {
    let mut clients = cx.server().clients.all();
    if args.remaining() == 2 && args.flag("type") {
        keep_type(&mut clients, args)?;
    } else if args.remaining() >= 2 && args.flag("id") {
        clients.clear();
        while !args.is_empty() {
            clients.extend(
                cx.server().clients.get(ClientId(args.int_or(i64::MIN..=i64::MAX, "Invalid client ID")? as u64)),
            );
        }
    }
    args.finish()?;
    reply_described(cx, clients)
}

fn kill(cx: &mut Context, args: &mut Args) -> Result {
    let (mut clients, is_old_form) = (cx.server().clients.all(), args.remaining() == 1);
    let mut skips_self = !is_old_form;
    let at = |address: &[u8], of: fn(&Client) -> &str, clients: &mut Vec<Arc<Client>>| {
        clients.retain(|client| of(client).as_bytes() == address);
    };
    if is_old_form {
        at(args.bytes()?, |client| &client.peer.address, &mut clients);
    }
    while let Some(word) = args.word() {
        match &*word {
            _ if args.is_empty() => return Err(Error::SYNTAX),
            b"id" => {
                let id = ClientId(args.int_or(1..=i64::MAX, "client-id should be greater than 0")? as u64);
                clients.retain(|client| client.id == id);
            }
            b"maxage" => match args.int_or(i64::MIN..=i64::MAX, "maxage is not an integer or out of range")? {
                age @ 1.. => clients.retain(|client| (cx.db.env.time.uptime - client.created).secs() >= age as u64),
                _ => return Err(err!("maxage should be greater than 0")),
            },
            b"type" => keep_type(&mut clients, args)?,
            b"addr" => at(args.bytes()?, |client| &client.peer.address, &mut clients),
            b"laddr" => at(args.bytes()?, |client| &client.peer.local_address, &mut clients),
            b"user" => match args.bytes()? {
                user if cx.db.config().users.get(user).is_some() => {
                    clients.retain(|client| client.profile.lock().user.as_deref() == Some(user));
                }
                user => return Err(err!("No such user '{}'", excerpt(user))),
            },
            b"skipme" => skips_self = args.choice(&[("yes", true), ("no", false)])?,
            _ => return Err(Error::SYNTAX),
        }
    }
    clients.retain(|client| !skips_self || client.id != cx.session.client.id);
    for client in &clients {
        if client.id == cx.session.client.id {
            cx.session.is_closing = true;
        } else {
            cx.db.env.close(client);
        }
    }
    match clients.len() {
        0 if is_old_form => return Err(err!("No such client")),
        _ if is_old_form => cx.reply.ok(),
        count => cx.reply.count(count),
    }
    Ok(())
}

fn id(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.int(cx.session.client.id.0 as i64);
    Ok(())
}

fn getname(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.bulk_or_null(Some(cx.session.client.profile.lock().name.as_bytes()).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(cx: &mut Context, args: &mut Args) -> Result {
    cx.session.client.profile.lock().name = checked_name(args.bytes()?, "Client names")?;
    cx.reply.ok();
    Ok(())
}

fn setinfo(cx: &mut Context, args: &mut Args) -> Result {
    let (word, profile) = (args.word().ok_or(Error::SYNTAX)?, &mut *cx.session.client.profile.lock());
    let field = match &*word {
        b"lib-name" => &mut profile.library,
        b"lib-ver" => &mut profile.library_version,
        _ => return Err(err!("Unrecognized option '{}'", excerpt(word.raw))),
    };
    *field = checked_name(args.bytes()?, &excerpt(word.raw))?;
    cx.reply.ok();
    Ok(())
}

pub fn on_or_off(args: &mut Args) -> Result<bool> {
    args.choice(&[("on", true), ("off", false)])
}

fn no_evict(cx: &mut Context, args: &mut Args) -> Result {
    cx.session.client.profile.lock().no_evict = on_or_off(args)?;
    cx.reply.ok();
    Ok(())
}

fn no_touch(cx: &mut Context, args: &mut Args) -> Result {
    cx.session.no_touch = on_or_off(args)?;
    cx.db.env.no_touch = cx.session.no_touch;
    cx.reply.ok();
    Ok(())
}

fn reply(cx: &mut Context, args: &mut Args) -> Result {
    let skip = if cx.session.reply_mode == ReplyMode::Off { ReplyMode::Off } else { ReplyMode::SkipNext };
    cx.session.reply_mode = args.choice(&[("on", ReplyMode::On), ("off", ReplyMode::Off), ("skip", skip)])?;
    cx.reply.ok();
    Ok(())
}

fn pause(cx: &mut Context, args: &mut Args) -> Result {
    let mut timeout = args.clone();
    args.bytes()?;
    let all = match args.remaining() {
        0 => true,
        1 => args
            .choice(&[("all", true), ("write", false)])
            .map_err(|_| err!("CLIENT PAUSE mode must be WRITE or ALL"))?,
        _ => return Err(args.bad_subcommand()),
    };
    let timeout = timeout.timeout_millis(cx.db)?;
    if timeout != Nanos::NEVER {
        cx.engine.pause.start(&cx.db.env, cx.db.env.time.uptime + timeout, all);
    }
    cx.reply.ok();
    Ok(())
}

fn unpause(cx: &mut Context, _: &mut Args) -> Result {
    cx.engine.pause.end(&mut cx.db.env);
    cx.reply.ok();
    Ok(())
}

fn unblock(cx: &mut Context, args: &mut Args) -> Result {
    let mut id = args.clone();
    args.bytes()?;
    let reasons = [("timeout", None), ("error", Some("UNBLOCKED client unblocked via CLIENT UNBLOCK"))];
    let error = match args.remaining() {
        0 => None,
        1 => args.choice(&reasons).map_err(|_| err!("CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?,
        _ => return Err(args.bad_subcommand()),
    };
    let waiter =
        cx.server().clients.get(ClientId(id.int()? as u64)).and_then(|client| client.profile.lock().waiter.clone());
    cx.reply.flag(waiter.is_some_and(|waiter| cx.db.give_up(&waiter, error)));
    Ok(())
}

pub fn family() -> Family {
    let own = Flags::NOSCRIPT | Flags::ANYTIME;
    let (admin, locking) = (own | Flags::ADMIN, own | Flags::ADMIN | Flags::ALL_SHARDS);
    let commands = vec![
        Command::sub("CLIENT ID", 2, own, id).doc("Returns this connection's identifier."),
        Command::sub("CLIENT INFO", 2, own, |cx, _| reply_described(cx, vec![cx.session.client.clone()])).doc("Describes this connection."),
        Command::sub("CLIENT LIST [TYPE type | ID id [id ...]]", -2, admin, list).doc("Describes connections."),
        Command::sub("CLIENT KILL addr | [ID id] [TYPE type] [USER user] [ADDR addr] [LADDR addr] [SKIPME yes|no] [MAXAGE seconds]", -3, admin, kill)
            .doc("Closes connections."),
        Command::sub("CLIENT GETNAME", 2, own, getname).doc("Returns this connection's name."),
        Command::sub("CLIENT SETNAME name", 3, own, setname).doc("Names this connection."),
        Command::sub("CLIENT SETINFO LIB-NAME | LIB-VER value", 4, own, setinfo).doc("Records the client library."),
        Command::sub("CLIENT NO-EVICT ON | OFF", 3, admin, no_evict).doc("Exempts this connection from maxmemory-clients."),
        Command::sub("CLIENT NO-TOUCH ON | OFF", 3, own, no_touch).doc("Stops this connection's reads from counting as use."),
        Command::sub("CLIENT REPLY ON | OFF | SKIP", 3, own, reply).doc("Turns replies on or off."),
        Command::sub("CLIENT PAUSE ms [WRITE | ALL]", -3, locking, pause).doc("Holds clients' commands for a time."),
        Command::sub("CLIENT UNPAUSE", 2, admin, unpause).doc("Ends a pause."),
        Command::sub("CLIENT UNBLOCK id [TIMEOUT | ERROR]", -3, locking, unblock).doc("Ends a client's blocking command."),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}
