//! Reading and writing fields' values.

use ebb_collections::{Edit, Field, Hash, HashMut, Members};
use ebb_resp::Reply;
use ebb_resp::number::parse_i64;
use ebb_store::{Key, UnixMillis};

use super::{Hashes, fields};
use crate::commands::members::Collection;
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;
use crate::long_double;

/// `answer` is given the number of fields that are new.
#[inline(always)]
pub fn set(cx: &mut Context, args: &mut Args, answer: fn(&mut Reply, usize)) -> Result {
    let (key, now) = (args.key()?, cx.db.now());
    if !args.remaining().is_multiple_of(2) {
        return Err(Error::Arity);
    }
    let mut entry = cx.db.write(key);
    let (mut hash, mut added) = (HashMut::at(entry.collection_or_new(Kind::Hash)?, now), 0);
    while let Some(name) = args.optional() {
        added += usize::from(hash.insert(Field { name, value: args.bytes()?, deadline: None })?);
    }
    answer(cx.reply, added);
    Ok(())
}

pub fn set_if_new(cx: &mut Context, args: &mut Args) -> Result {
    let (key, name, value, now) = (args.key()?, args.bytes()?, args.bytes()?, cx.db.now());
    let mut entry = cx.db.write(key);
    let mut hash = HashMut::at(entry.collection_or_new(Kind::Hash)?, now);
    cx.reply.flag(!hash.view().contains(name) && hash.insert(Field { name, value, deadline: None })?);
    Ok(())
}

/// Gives a field the value that `next` makes of its old one, or of 0. The deadline stays, and is returned too.
fn increment<T: AsRef<[u8]>>(
    db: &mut Keyspace,
    key: Key,
    name: &[u8],
    next: impl FnOnce(&[u8]) -> Result<T>,
) -> Result<(T, Option<UnixMillis>)> {
    let now = db.now();
    let mut entry = db.write(key);
    let mut hash = HashMut::at(entry.collection_or_new(Kind::Hash)?, now);
    let old = hash.view().get(name).unwrap_or(Field { name, value: b"0", deadline: None });
    let (value, deadline) = (next(old.value)?, old.deadline);
    hash.insert(Field { name, value: value.as_ref(), deadline })?;
    Ok((value, deadline))
}

pub fn add_integer(cx: &mut Context, args: &mut Args) -> Result {
    let (key, name, step) = (args.key()?, args.bytes()?, args.int()?);
    let (mut sum, digits) = (0, &mut itoa::Buffer::new());
    increment(cx.db, key, name, |old| {
        let old = parse_i64(old).ok_or_else(|| err!("hash value is not an integer"))?;
        sum = old.checked_add(step).ok_or(Error::OVERFLOW)?;
        Ok(itoa::Buffer::format(digits, sum))
    })?;
    cx.reply.int(sum);
    Ok(())
}

pub fn add_float(cx: &mut Context, args: &mut Args) -> Result {
    let (key, name) = (args.key()?, args.bytes()?);
    let step = long_double::parse(args.bytes()?).ok_or(Error::NOT_FLOAT)?;
    if !rustc_apfloat::Float::is_finite(step) {
        return Err(err!("value is NaN or Infinity"));
    }
    let (sum, deadline) = increment(cx.db, key, name, |old| {
        let old = long_double::parse(old).ok_or_else(|| err!("hash value is not a float"))?;
        let sum = long_double::add(old, step).map(long_double::format);
        sum.ok_or_else(|| err!("increment would produce NaN or Infinity"))
    })?;
    let field = [name, sum.as_bytes()].into_iter();
    match deadline {
        Some(_) => cx.db.env.log(&[b"HSETEX", key.name, b"KEEPTTL", b"FIELDS", b"1"], field),
        None => cx.db.env.log(&[b"HSET", key.name], field),
    }
    cx.reply.bulk(sum);
    Ok(())
}

/// Replies with a field's value, or null, and then edits the field. Returns whether that changed it.
pub fn reply_and_edit(
    reply: &mut Reply,
    hash: &mut HashMut,
    name: &[u8],
    decide: impl FnOnce(Field) -> Edit,
) -> Result<bool> {
    let edit = hash.edit(name, |field| {
        reply.bulk(field.value);
        decide(field)
    })?;
    if edit.is_none() {
        reply.null();
    }
    Ok(edit.is_some_and(|edit| edit != Edit::Keep))
}

/// HGETDEL.
pub fn take(cx: &mut Context, args: &mut Args) -> Result {
    let now = cx.db.now();
    let mut entry = cx.db.write(args.key()?);
    let mut hash = HashMut::at(entry.collection_or_new(Kind::Hash)?, now);
    let names = fields::last(args)?;
    cx.reply.array(names.len());
    for name in names {
        reply_and_edit(cx.reply, &mut hash, name, |_| Edit::Remove)?;
    }
    Ok(())
}

/// As in Redis, it counts fields that have expired and are yet to be reclaimed.
pub fn len(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.count(Hashes::read(cx.db, args.key()?)?.map_or(0, Hash::stored_len));
    Ok(())
}

pub fn value_len(cx: &mut Context, args: &mut Args) -> Result {
    let (hash, name) = (Hashes::read(cx.db, args.key()?)?, args.bytes()?);
    cx.reply.count(hash.and_then(|hash| hash.get(name)).map_or(0, |field| field.value.len()));
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Name,
    Value,
    Both,
}

pub fn all(cx: &mut Context, args: &mut Args, part: Part) -> Result {
    let hash = Hashes::read(cx.db, args.key()?)?;
    let header = if part == Part::Both { Reply::map } else { Reply::array };
    header(cx.reply, hash.map_or(0, Hash::len));
    hash.into_iter().flat_map(Hash::iter).for_each(|field| {
        if part != Part::Value {
            cx.reply.bulk(field.name);
        }
        if part != Part::Name {
            cx.reply.bulk(field.value);
        }
    });
    Ok(())
}
