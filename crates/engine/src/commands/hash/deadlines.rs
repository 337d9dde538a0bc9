//! Fields' deadlines.

use ebb_collections::{Edit, Field, HashMut, Members};
use ebb_store::{Key, UnixMillis};
use smallvec::SmallVec;

use super::values::reply_and_edit;
use super::{Hashes, fields};
use crate::args::Word;
use crate::commands::deadline::TimeUnit;
use crate::commands::members::Collection;
use crate::commands::prelude::*;
use crate::effects::digits;
use crate::env::Env;
use crate::keyspace::Keyspace;

/// The latest deadline that Redis can hold.
const LATEST: i64 = (1 << 46) - 1;

const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

type Names<'a> = SmallVec<&'a [u8], 8>;

/// The times that a command goes by.
#[derive(Clone, Copy)]
struct Times {
    clock: UnixMillis,
    now: UnixMillis,
    latest: i64,
}

impl Times {
    /// A Valkey primary may send any deadline.
    fn of(db: &Keyspace) -> Self {
        Self { clock: db.clock(), now: db.now(), latest: if db.env.is_playback { i64::MAX } else { LATEST } }
    }

    fn read_deadline(self, args: &mut Args, unit: TimeUnit) -> Result<UnixMillis> {
        let time = args.int()?;
        if time < 0 {
            return Err(err!("invalid expire time, must be >= 0"));
        }
        Some(unit.deadline(time, self.clock)?).filter(|deadline| deadline.0 <= self.latest).ok_or(Error::ExpireTime)
    }
}

/// What a command does to the deadlines of the fields that it names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Keep,
    Persist,
    Expire(UnixMillis),
    /// The deadline has passed already.
    Delete,
}

impl Change {
    fn to(deadline: UnixMillis, now: UnixMillis) -> Self {
        if deadline > now { Self::Expire(deadline) } else { Self::Delete }
    }

    fn event(self) -> &'static str {
        match self {
            Self::Keep | Self::Persist => "hpersist",
            Self::Expire(_) => "hexpire",
            Self::Delete => "hdel",
        }
    }

    /// Logs that it was made to the fields `names`.
    fn log(self, env: &mut Env, key: Key, names: &[&[u8]]) {
        let (count, names) = (digits(names.len()), names.iter().copied());
        match self {
            _ if names.len() == 0 => env.effects.log_nothing(),
            Self::Keep | Self::Persist => env.log(&[b"HPERSIST", key.name, b"FIELDS", &count], names),
            Self::Expire(time) => env.log(&[b"HPEXPIREAT", key.name, &digits(time.0), b"FIELDS", &count], names),
            Self::Delete => env.log(&[b"HDEL", key.name], names),
        }
    }

    fn edit(self, field: Field) -> Edit {
        match self {
            Self::Persist if field.deadline.is_some() => Edit::Deadline(None),
            Self::Keep | Self::Persist => Edit::Keep,
            Self::Expire(deadline) => Edit::Deadline(Some(deadline)),
            Self::Delete => Edit::Remove,
        }
    }
}

/// The reply for what became of a field. `kept` is that for one left as it was.
fn code(edit: Option<Edit>, kept: i64) -> i64 {
    match edit {
        None => NO_FIELD,
        Some(Edit::Keep) => kept,
        Some(Edit::Deadline(_)) => CHANGED,
        Some(Edit::Remove) => DELETED,
    }
}

/// Reads EX, PX, EXAT or PXAT, or the option named `other`, into `change`. Returns whether `word` is one of them.
fn read_change(
    word: &Word,
    args: &mut Args,
    (other, meaning): (&str, Change),
    times: Times,
    change: &mut Option<Change>,
) -> Result<bool> {
    let unit = TimeUnit::named(word);
    if unit.is_none() && !word.eq_ignore_ascii_case(other.as_bytes()) {
        return Ok(false);
    } else if change.is_some() {
        return Err(err!("Only one of EX, PX, EXAT, PXAT or {other} arguments can be specified"));
    }
    *change = Some(match unit {
        None => meaning,
        Some(_) if args.is_empty() => return Err(err!("missing expire time")),
        Some(unit) => Change::to(times.read_deadline(args, unit)?, times.now),
    });
    Ok(true)
}

/// HEXPIRE and its kin.
pub fn expire(cx: &mut Context, args: &mut Args, unit: TimeUnit) -> Result {
    const CONDITIONS: [&[u8]; 4] = [b"nx", b"xx", b"gt", b"lt"];
    let (key, times, now, mut given) = (args.key()?, Times::of(cx.db), cx.db.now(), [false; 4]);
    let (mut entry, mut changed) = (cx.db.write(key), Names::new());
    entry.view(Kind::Hash)?;
    let deadline = times.read_deadline(args, unit)?;
    let names = fields::among_options(args, fields::TO_EXPIRE, &mut |word, _| {
        let condition = CONDITIONS.iter().position(|&condition| condition == &**word);
        Ok(condition.inspect(|&condition| given[condition] = true).is_some())
    })?;
    if given.iter().filter(|&&given| given).count() > 1 {
        return Err(err!("Multiple condition flags specified"));
    }
    let ([nx, xx, gt, lt], change) = (given, Change::to(deadline, now));
    let refuses = |old| match old {
        None => xx || gt,
        Some(old) => nx || gt && deadline <= old || lt && deadline >= old,
    };
    let mut hash = HashMut::at(entry.event(change.event()).collection_or_new(Kind::Hash)?, now);
    cx.reply.array(names.len());
    for name in names {
        let edit = hash.edit(name, |field| if refuses(field.deadline) { Edit::Keep } else { change.edit(field) })?;
        cx.reply.int(code(edit, REFUSED));
        changed.extend(edit.filter(|&edit| edit != Edit::Keep).map(|_| name));
    }
    drop(hash);
    drop(entry);
    change.log(&mut cx.db.env, key, &changed);
    Ok(())
}

pub fn persist(cx: &mut Context, args: &mut Args) -> Result {
    let now = cx.db.now();
    let mut entry = cx.db.write(args.key()?);
    let mut hash = HashMut::at(entry.collection_or_new(Kind::Hash)?, now);
    let names = fields::last(args)?;
    cx.reply.array(names.len());
    for name in names {
        cx.reply.int(code(hash.edit(name, |field| Change::Persist.edit(field))?, NO_DEADLINE));
    }
    Ok(())
}

/// HTTL and its kin. Seconds are rounded up.
pub fn report(cx: &mut Context, args: &mut Args, unit: TimeUnit) -> Result {
    let now = cx.db.now();
    let (hash, names) = (Hashes::read(cx.db, args.key()?)?, fields::last(args)?);
    cx.reply.array(names.len());
    for name in names {
        cx.reply.int(match hash.and_then(|hash| hash.get(name)).map(|field| field.deadline) {
            None => NO_FIELD,
            Some(None) => NO_DEADLINE,
            Some(Some(deadline)) => unit.amount_rounded_up(deadline, now),
        });
    }
    Ok(())
}

/// HGETEX.
pub fn get(cx: &mut Context, args: &mut Args) -> Result {
    let (key, times, now, mut change) = (args.key()?, Times::of(cx.db), cx.db.now(), None);
    let (mut entry, mut changed) = (cx.db.write(key), Names::new());
    entry.view(Kind::Hash)?;
    let names = fields::among_options(args, fields::TO_GET, &mut |word, args| {
        read_change(word, args, ("PERSIST", Change::Persist), times, &mut change)
    })?;
    let change = change.unwrap_or(Change::Keep);
    let mut hash = HashMut::at(entry.event(change.event()).collection_or_new(Kind::Hash)?, now);
    cx.reply.array(names.len());
    for name in names {
        if reply_and_edit(cx.reply, &mut hash, name, |field| change.edit(field))? {
            changed.push(name);
        }
    }
    drop(hash);
    drop(entry);
    change.log(&mut cx.db.env, key, &changed);
    Ok(())
}

/// HSETEX: sets all of the fields, or none if FNX or FXX fails for any. Replies which.
pub fn set(cx: &mut Context, args: &mut Args) -> Result {
    let (key, now, mut change, mut must_exist) = (args.key()?, cx.db.now(), None, None);
    let words = fields::among_options(args, fields::TO_SET, &mut |word, args| match &**word {
        b"fnx" | b"fxx" => match must_exist.replace(&**word == b"fxx") {
            Some(_) => Err(err!("Only one of FXX or FNX arguments can be specified")),
            None => Ok(true),
        },
        _ => read_change(word, args, ("KEEPTTL", Change::Keep), Times::of(cx.db), &mut change),
    })?;
    let (names, values) = (words.clone().step_by(2), words.clone().skip(1).step_by(2));
    let change = change.unwrap_or(Change::Persist);
    let mut entry = cx.db.write(key);
    let mut hash = HashMut::at(entry.collection_or_new(Kind::Hash)?, now);
    if must_exist.is_some_and(|must| names.clone().any(|name| hash.view().contains(name) != must)) {
        cx.reply.flag(false);
        return Ok(());
    }
    for (name, value) in names.clone().zip(values) {
        let deadline = match change {
            Change::Keep => hash.view().get(name).and_then(|field| field.deadline),
            Change::Expire(deadline) => Some(deadline),
            Change::Persist | Change::Delete => None,
        };
        hash.insert(Field { name, value, deadline })?;
        if change == Change::Delete {
            hash.remove(name);
        }
    }
    drop(hash);
    if let Change::Expire(_) | Change::Delete = change {
        entry.also(change.event());
    }
    drop(entry);
    let (env, count) = (&mut cx.db.env, digits(names.len()));
    match change {
        Change::Keep => env.log(&[b"HSETEX", key.name, b"KEEPTTL", b"FIELDS", &count], words),
        Change::Persist => env.log(&[b"HSET", key.name], words),
        Change::Expire(time) => env.log(&[b"HSETEX", key.name, b"PXAT", &digits(time.0), b"FIELDS", &count], words),
        Change::Delete => env.log(&[b"HDEL", key.name], names),
    }
    cx.reply.flag(true);
    Ok(())
}
