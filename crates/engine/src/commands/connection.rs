//! Greeting, authenticating and leaving.

use ebb_resp::Protocol;
use ebb_store::DbId;

use super::client::checked_name;
use super::keyspace::db_argument;
use super::prelude::*;
use crate::acl::DEFAULT_USER;
use crate::context::ReplyMode;

/// Undoes all that ties the client to shared state.
pub fn leave_all_modes(cx: &mut Context) {
    cx.discard();
    cx.unsubscribe_all();
    cx.set_monitor(false);
    cx.set_tracking(None);
}

impl Context<'_, '_> {
    fn set_protocol(&mut self, protocol: Protocol) {
        self.session.client.set_protocol(protocol);
        self.flush_messages();
        self.reply.protocol = protocol;
    }
}

fn ping(cx: &mut Context, args: &mut Args) -> Result {
    let message = args.optional();
    args.finish().map_err(|_| Error::Arity)?;
    match message {
        _ if cx.session.is_subscriber() && !cx.reply.is_resp3() => {
            cx.reply.bulks([b"pong", message.unwrap_or_default()])
        }
        Some(message) => cx.reply.bulk(message),
        None => cx.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

fn echo(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.bulk(args.bytes()?);
    Ok(())
}

fn select(cx: &mut Context, args: &mut Args) -> Result {
    cx.db.env.db = db_argument(cx.db, args)?;
    cx.reply.ok();
    Ok(())
}

fn auth(cx: &mut Context, args: &mut Args) -> Result {
    let (first, second) = (args.bytes()?, args.optional());
    args.finish()?;
    match second {
        Some(password) => cx.authenticate(first, password)?,
        None if cx.db.config().users.default_user().takes_any_password => {
            return Err(err!(
                "AUTH <password> called without any password configured for the default user. Are you sure your \
                 configuration is correct?"
            ));
        }
        None => cx.authenticate(DEFAULT_USER, first)?,
    }
    cx.reply.ok();
    Ok(())
}

fn hello(cx: &mut Context, args: &mut Args) -> Result {
    let version =
        |args: &mut Args| args.int_or(i64::MIN..=i64::MAX, "Protocol version is not an integer or out of range");
    let protocol = match if args.is_empty() { cx.reply.protocol as i64 } else { version(args)? } {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(Error::fixed("NOPROTO unsupported protocol version")),
    };
    let (mut login, mut name) = (None, None);
    while let Some(word) = args.word() {
        match &*word {
            b"auth" if args.remaining() >= 2 => login = Some((args.bytes()?, args.bytes()?)),
            b"setname" if !args.is_empty() => name = Some(checked_name(args.bytes()?, "Client names")?),
            _ => return Err(err!("Syntax error in HELLO option '{}'", excerpt(word.raw))),
        }
    }
    login.map_or(Ok(()), |(user, password)| cx.authenticate(user, password))?;
    if !cx.session.authenticated {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> \
             <pass> option can be used to authenticate the client and select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        cx.session.client.profile.lock().name = name;
    }
    cx.set_protocol(protocol);
    cx.reply.map(7);
    ["server", "redis", "version", crate::REDIS_VERSION, "proto"].into_iter().for_each(|word| cx.reply.bulk(word));
    cx.reply.int(protocol as i64);
    cx.reply.bulk("id");
    cx.reply.int(cx.session.client.id.0 as i64);
    let role = if cx.db.config().replicaof.is_some() { "replica" } else { "master" };
    ["mode", "standalone", "role", role, "modules"].into_iter().for_each(|word| cx.reply.bulk(word));
    cx.reply.array(0);
    Ok(())
}

fn reset(cx: &mut Context, _: &mut Args) -> Result {
    leave_all_modes(cx);
    cx.set_protocol(Protocol::Resp2);
    (cx.db.env.db, cx.db.env.no_touch, cx.session.no_touch) = (DbId(0), false, false);
    cx.session.reply_mode = ReplyMode::On;
    cx.session.log_out(&cx.db.config().users);
    let mut profile = cx.session.client.profile.lock();
    (profile.name, profile.no_evict) = Default::default();
    cx.reply.status("RESET");
    Ok(())
}

fn quit(cx: &mut Context, _: &mut Args) -> Result {
    cx.session.is_closing = true;
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    let quick = Flags::ANYTIME | Flags::FAST;
    let open = quick | Flags::NOSCRIPT | Flags::NO_AUTH | Flags::ALLOW_BUSY;
    let leave = open | Flags::NOT_QUEUED | Flags::SUBSCRIBER;
    let commands = vec![
        Command::new("PING [message]", -1, Flags::FAST | Flags::SUBSCRIBER, ping).doc("Returns PONG, or the message."),
        Command::new("ECHO message", 2, quick, echo).doc("Returns the message."),
        Command::new("SELECT db", 2, quick, select).doc("Changes the connection's database."),
        Command::new("AUTH [username] password", -2, open | Flags::SECRET, auth).doc("Authenticates the connection."),
        Command::new("HELLO [protover [AUTH username password] [SETNAME name]]", -1, open | Flags::SECRET, hello)
            .doc("Picks the protocol, and describes the server."),
        Command::new("RESET", 1, leave, reset).doc("Makes the connection as new."),
        Command::new("QUIT", -1, leave, quit).doc("Closes the connection."),
    ];
    Family { group: "connection", categories: Categories::CONNECTION, commands }
}
