//! MIGRATE. As in Redis, its keys are locked for the whole exchange, so that each is in one place or the other.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use ebb_rdb::{Value, payload};
use ebb_resp::{Reply, Request};
use ebb_store::Key;

use super::prelude::*;
use crate::args::Word;
use crate::command::Begin;
use crate::config::Address;
use crate::effects::digits;

/// Commands that are sent before their answers are read, so that neither side's buffers fill.
const WINDOW: usize = 256;

/// The index of the argument after KEYS, which may also be a password. Without KEYS, there is none.
fn first_listed(request: Request) -> Option<usize> {
    let mut index = 6;
    loop {
        index += match &*Word::new(request.get(index)?) {
            b"keys" => return Some(index + 1),
            b"auth" => 2,
            b"auth2" => 3,
            _ => 1,
        };
    }
}

fn migrate(cx: &mut Context, args: &mut Args) -> Result {
    let (host, port, mut keys, db, timeout) =
        (args.bytes()?, args.bytes()?, vec![args.key()?], args.bytes()?, args.bytes()?);
    let (mut is_copy, mut replaces, mut login) = (false, false, Vec::new());
    while let Some(word) = args.word() {
        match &*word {
            b"copy" => is_copy = true,
            b"replace" => replaces = true,
            b"auth" => login = vec![&b"AUTH"[..], args.bytes()?],
            b"auth2" => login = vec![&b"AUTH"[..], args.bytes()?, args.bytes()?],
            b"keys" if keys[0].name.is_empty() => keys = args.keys(args.remaining())?,
            b"keys" => {
                return Err(err!("When using MIGRATE KEYS option, the key argument must be set to the empty string"));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let (timeout, _) = (crate::args::int(timeout)?, crate::args::int(db)?);
    let timeout = Duration::from_millis(if timeout > 0 { timeout as u64 } else { 1000 });
    keys.retain(|&key| cx.db.find(key, Look::Read).is_some());
    if keys.is_empty() {
        cx.reply.status("NOKEY");
        return Ok(());
    }
    let address = crate::args::int(port).ok().and_then(|port| Address::new(host, port.try_into().ok()?));
    let line = address.and_then(|address| cx.server().host.dial(&address, timeout, timeout).ok());
    let mut line = BufReader::new(line.ok_or(Error::fixed("IOERR error or timeout connecting to the client"))?);

    let mut refusal = None;
    // Says of each of `count` commands whether it succeeded.
    let mut exchange = |commands: Reply, count: usize| -> Result<Vec<bool>> {
        let failed =
            |verb| move |_: io::Error| Error::Reply(format!("IOERR error or timeout {verb} to target instance").into());
        line.get_mut()
            .write_all(commands.as_bytes())
            .and_then(|()| line.get_mut().flush())
            .map_err(failed("writing"))?;
        let mut answer = || {
            let mut text = Vec::new();
            line.by_ref().take(4096).read_until(b'\n', &mut text)?;
            match text.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)? {
                [b'+', ..] => return Ok(true),
                [b'-', error @ ..] | error => refusal.get_or_insert_with(|| quoted(error)),
            };
            Ok(false)
        };
        (0..count).map(|_| answer().map_err(failed("reading"))).collect()
    };
    let mut commands = Reply::default();
    let opening = [login, vec![b"SELECT", db]].into_iter().filter(|words| !words.is_empty());
    let count = opening.map(|words| commands.bulks(words)).count();
    let is_open = !exchange(commands, count)?.contains(&false);
    for keys in keys.chunks(WINDOW).filter(|_| is_open) {
        let mut commands = Reply::default();
        let sent: Vec<_> =
            keys.iter().filter(|&&key| add_restore(cx, key, replaces, &mut commands).is_some()).collect();
        for (&key, _) in sent.iter().zip(exchange(commands, sent.len())?).filter(|&(_, is_there)| is_there && !is_copy)
        {
            cx.db.write(*key).delete();
        }
    }
    refusal.map_or(Ok(()), |refusal| Err(err!("Target instance replied with error: {refusal}")))?;
    cx.reply.ok();
    Ok(())
}

fn add_restore(cx: &mut Context, key: Key, replaces: bool, commands: &mut Reply) -> Option<()> {
    let (found, now) = (cx.db.find(key, Look::Peek)?, cx.db.now());
    let payload = payload::of(Value::new(found.place.kind(), cx.db.body(&found), now)?);
    let ttl = digits(found.place.deadline().map_or(0, |deadline| (deadline.0 - now.0).max(1)));
    commands.bulks(&[b"RESTORE", key.name, &ttl, &payload, b"REPLACE"][..4 + usize::from(replaces)]);
    Some(())
}

pub fn family() -> Family {
    let single = KeySpec { begin: Begin::Unless(3, first_listed), ..KeySpec::at(0, KeyUse::TAKE) };
    let listed = KeySpec { begin: Begin::Parsed(first_listed), ..KeySpec::from(0, KeyUse::TAKE) };
    let migrate = Command::new(
        "MIGRATE host port key db ms [COPY] [REPLACE] [AUTH password | AUTH2 user password] [KEYS key [key ...]]",
        -6,
        Flags::WRITE | Flags::SECRET | Flags::LOGS_STATE,
        migrate,
    );
    let migrate = migrate.keys(single).keys(listed).acl(Categories::KEYSPACE | Categories::DANGEROUS);
    Family {
        group: "generic",
        categories: Categories::KEYSPACE,
        commands: vec![migrate.doc("Moves keys to another server. With KEYS, `key` is empty.")],
    }
}
