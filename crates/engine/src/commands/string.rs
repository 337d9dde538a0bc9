//! Strings: getting and setting them, whole or in part.

use std::ops::Range;

use ebb_store::{Key, UnixMillis};

use super::deadline::{TimeUnit, Ttl, TtlOption};
use super::prelude::*;
use crate::args::{Word, has_option};
use crate::keyspace::Entry;

/// IFEQ, IFNE, IFDEQ or IFDNE, with its operand.
#[derive(Clone, Copy)]
struct Comparison<'a> {
    equal: bool,
    by_digest: bool,
    operand: &'a [u8],
}

impl<'a> Comparison<'a> {
    fn named(word: &[u8], operand: &'a [u8]) -> Option<Self> {
        let (equal, by_digest) = match word {
            b"ifeq" => (true, false),
            b"ifne" => (false, false),
            b"ifdeq" => (true, true),
            b"ifdne" => (false, true),
            _ => return None,
        };
        Some(Self { equal, by_digest, operand })
    }

    fn holds(self, value: Option<&[u8]>) -> Result<bool> {
        let is_equal = match value {
            None => false,
            Some(value) if !self.by_digest => value == self.operand,
            Some(_) if self.operand.len() != 16 => {
                return Err(err!("must be exactly 16 hexadecimal characters"));
            }
            Some(value) => digest_of(value).as_bytes().eq_ignore_ascii_case(self.operand),
        };
        Ok(is_equal == self.equal)
    }
}

fn digest_of(value: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(value))
}

#[derive(Default)]
struct SetOptions<'a> {
    /// XX or NX.
    must_exist: Option<bool>,
    comparison: Option<Comparison<'a>>,
    get: bool,
    ttl: TtlOption<'a>,
}

impl<'a> SetOptions<'a> {
    /// GET and the comparisons make sense only for `one_key`.
    #[inline(always)]
    fn parse(args: &mut Args<'a>, one_key: bool) -> Result<Self> {
        let mut options = Self::default();
        while let Some(word) = args.word() {
            match &*word {
                b"nx" if options.must_exist != Some(true) => options.must_exist = Some(false),
                b"xx" if options.must_exist != Some(false) => options.must_exist = Some(true),
                b"get" if one_key => options.get = true,
                // As in Redis, NX or XX is refused before a comparison, and not after one.
                [b'i', b'f', ..] if one_key && options.must_exist.is_none() => {
                    let new = Comparison::named(&word, args.bytes()?).ok_or(Error::SYNTAX)?;
                    let old = options.comparison.replace(new);
                    if old.is_some_and(|old| (old.equal, old.by_digest) != (new.equal, new.by_digest)) {
                        return Err(Error::SYNTAX);
                    }
                }
                other => options.ttl.take(other, b"keepttl", args)?,
            }
        }
        Ok(options)
    }
}

#[inline(always)]
fn store(entry: &mut Entry, value: &[u8], ttl: Ttl<UnixMillis>) -> Result {
    match ttl {
        Ttl::Unstated => entry.set(value, None),
        // KEEPTTL.
        Ttl::Keyword => entry.set(value, entry.deadline()),
        Ttl::At(deadline) => entry.set_expiring(value, deadline),
    }
}

fn get(cx: &mut Context, args: &mut Args) -> Result {
    let found = cx.db.read(args.key()?, Kind::String)?;
    cx.reply_string(found);
    Ok(())
}

fn set(cx: &mut Context, args: &mut Args) -> Result {
    let (key, value, options) = (args.key()?, args.bytes()?, SetOptions::parse(args, true)?);
    let ttl = options.ttl.check(cx.db.clock())?;
    let mut entry = cx.db.write(key);
    if options.get {
        entry.count_as_read();
        cx.reply.bulk_or_null(entry.string()?);
    }
    let applies = options.must_exist.is_none_or(|must_exist| must_exist == entry.exists())
        && options.comparison.map_or(Ok(true), |comparison| comparison.holds(entry.string()?))?;
    if applies {
        store(&mut entry, value, ttl)?;
    }
    match (options.get, applies) {
        (true, _) => {}
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    Ok(())
}

fn use_of_set(request: ebb_resp::Request) -> Option<KeyUse> {
    let compares = request.skip(3).iter().any(|word| Comparison::named(&Word::new(word), word).is_some());
    (!has_option(request, 3, "get")).then_some(if compares { KeyUse::EDIT } else { KeyUse::OVERWRITE })
}

fn setex(cx: &mut Context, args: &mut Args, unit: TimeUnit) -> Result {
    let (key, deadline) = (args.key()?, unit.positive_deadline(args.bytes()?, cx.db.clock())?);
    cx.db.write(key).set_expiring(args.bytes()?, deadline)?;
    cx.reply.ok();
    Ok(())
}

/// Replies with a string, and then changes its key.
fn get_and(cx: &mut Context, key: Key, change: impl FnOnce(&mut Entry) -> Result) -> Result {
    let mut entry = cx.db.write(key);
    entry.count_as_read();
    cx.reply.bulk_or_null(entry.string()?);
    change(&mut entry)
}

fn getset(cx: &mut Context, args: &mut Args) -> Result {
    get_and(cx, args.key()?, |entry| entry.set(args.bytes()?, None))
}

fn getdel(cx: &mut Context, args: &mut Args) -> Result {
    get_and(cx, args.key()?, |entry| {
        entry.delete();
        Ok(())
    })
}

fn getex(cx: &mut Context, args: &mut Args) -> Result {
    let (key, now, mut ttl) = (args.key()?, cx.db.clock(), TtlOption::default());
    while let Some(word) = args.word() {
        ttl.take(&word, b"persist", args)?;
    }
    get_and(cx, key, |entry| match if entry.exists() { ttl.check(now)? } else { Ttl::Unstated } {
        Ttl::Unstated => Ok(()),
        Ttl::Keyword => entry.persist().map(drop),
        Ttl::At(deadline) => entry.expire_at(deadline),
    })
}

fn mget(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.array(args.remaining());
    for keys in args.keys(args.remaining())?.chunks(32) {
        cx.db.prefetch(keys.iter());
        for &key in keys {
            let found = cx.db.read(key, Kind::String).unwrap_or(None);
            cx.reply_string(found);
        }
    }
    Ok(())
}

type Pairs<'a> = Vec<(Key<'a>, &'a [u8])>;

fn pairs<'a>(args: &mut Args<'a>, count: usize) -> Result<Pairs<'a>> {
    (0..count).map(|_| Ok((args.key()?, args.bytes()?))).collect()
}

/// Sets all or none. Returns which.
fn set_all(cx: &mut Context, pairs: Pairs, must_exist: Option<bool>, ttl: Ttl<UnixMillis>) -> Result<bool> {
    if must_exist.is_some_and(|wanted| pairs.iter().any(|&(key, _)| cx.db.find(key, Look::Peek).is_some() != wanted)) {
        return Ok(false);
    }
    cx.server().memory.pool.reserve(pairs.iter().map(|(key, value)| key.name.len() + value.len() + 32).sum())?;
    for pairs in pairs.chunks(32) {
        cx.db.prefetch(pairs.iter().map(|(key, _)| key));
        pairs.iter().try_for_each(|&(key, value)| store(&mut cx.db.write(key), value, ttl))?;
    }
    Ok(true)
}

fn mset(cx: &mut Context, args: &mut Args, must_exist: Option<bool>) -> Result {
    if args.remaining() % 2 == 1 {
        return Err(Error::Arity);
    }
    let is_set = set_all(cx, pairs(args, args.remaining() / 2)?, must_exist, Ttl::Unstated)?;
    if must_exist.is_some() {
        cx.reply.flag(is_set)
    } else {
        cx.reply.ok()
    }
    Ok(())
}

fn msetex(cx: &mut Context, args: &mut Args) -> Result {
    let count = args.int_or(1..=i32::MAX.into(), "invalid numkeys value")? as usize;
    let pairs = pairs(args, count).map_err(|_| err!("wrong number of key-value pairs"))?;
    let options = SetOptions::parse(args, false)?;
    let is_set = set_all(cx, pairs, options.must_exist, options.ttl.check(cx.db.clock())?)?;
    cx.reply.flag(is_set);
    Ok(())
}

fn delex(cx: &mut Context, args: &mut Args) -> Result {
    let key = args.key()?;
    if !matches!(args.remaining(), 0 | 2) {
        return Err(Error::Arity);
    }
    let mut entry = cx.db.write(key);
    let mut applies = true;
    if let Some(word) = args.word().filter(|_| entry.exists()) {
        let value = entry.string().map_err(|_| err!("Key should be of string type if conditions are specified"))?;
        let comparison = Comparison::named(&word, args.bytes()?);
        applies = comparison.ok_or_else(|| err!("Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"))?.holds(value)?;
    }
    cx.reply.flag(applies && entry.delete());
    Ok(())
}

fn delifeq(cx: &mut Context, args: &mut Args) -> Result {
    let mut entry = cx.db.write(args.key()?);
    cx.reply.flag(entry.string()? == Some(args.bytes()?) && entry.delete());
    Ok(())
}

fn digest(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.bulk_or_null(cx.db.string(args.key()?)?.map(digest_of));
    Ok(())
}

fn strlen(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.count(cx.db.string(args.key()?)?.map_or(0, <[u8]>::len));
    Ok(())
}

fn append(cx: &mut Context, args: &mut Args) -> Result {
    let (mut entry, suffix) = (cx.db.write(args.key()?), args.bytes()?);
    let len = entry.string()?.map_or(0, <[u8]>::len);
    entry.string_mut(len + suffix.len())?[len..].copy_from_slice(suffix);
    cx.reply.count(len + suffix.len());
    Ok(())
}

fn setrange(cx: &mut Context, args: &mut Args) -> Result {
    let key = args.key()?;
    let offset = usize::try_from(args.int()?).map_err(|_| err!("offset is out of range"))?;
    let (mut entry, part) = (cx.db.write(key), args.bytes()?);
    if !part.is_empty() {
        entry.string_mut(offset + part.len())?[offset..][..part.len()].copy_from_slice(part);
    }
    cx.reply.count(entry.string()?.map_or(0, <[u8]>::len));
    Ok(())
}

/// The part of `len` units from `start` to `end` inclusive, where negative ones count from the end.
pub fn clamp_range(start: i64, end: i64, len: usize) -> Range<usize> {
    let absolute = |index: i64| if index < 0 { (index + len as i64).max(0) } else { index } as usize;
    let end = if start < 0 && end < start { 0 } else { absolute(end).saturating_add(1).min(len) };
    absolute(start).min(end)..end
}

fn getrange(cx: &mut Context, args: &mut Args) -> Result {
    let (key, start, end) = (args.key()?, args.int()?, args.int()?);
    let value = cx.db.string(key)?.unwrap_or_default();
    cx.reply.bulk(&value[clamp_range(start, end, value.len())]);
    Ok(())
}

pub fn family() -> Family {
    let (read, write) = (Flags::READONLY | Flags::FAST, Flags::WRITE | Flags::FAST | Flags::LOGS_STATE);
    let replace = Flags::GROW | Flags::QUICK | Flags::REPLACES | Flags::LOGS_STATE;
    let (insert, pairs) = (KeyUse::OW | KeyUse::INSERT, |usage| KeySpec::range(1, -1, 2, usage));
    let counted_pairs =
        KeySpec { find: crate::command::Find::Counted { step: 2 }, ..KeySpec::at(1, KeyUse::OVERWRITE) };
    let commands = vec![
        Command::new("GET key", 2, read, get).key(KeyUse::READ).doc("Returns a string."),
        Command::new(
            "SET key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] [EX seconds | PX ms | EXAT time | PXAT time | KEEPTTL]",
            -3, replace, set,
        ).key(KeyUse::MODIFY)
            .narrowed(use_of_set)
            .doc("Sets a key to a string, whatever it held."),
        Command::new("SETNX key value", 3, Flags::GROW | Flags::FAST, |cx, args| mset(cx, args, Some(false)))
            .key(insert).event("set").doc("Sets a key that does not exist."),
        Command::new("SETEX key seconds value", 4, replace, |cx, args| setex(cx, args, TimeUnit::EX))
            .key(KeyUse::OVERWRITE).event("set").doc("Sets a key and its time to live."),
        Command::new("PSETEX key ms value", 4, replace, |cx, args| setex(cx, args, TimeUnit::PX))
            .key(KeyUse::OVERWRITE).event("set").doc("Sets a key and its time to live, in milliseconds."),
        Command::new("GETSET key value", 3, replace | Flags::FAST, getset)
            .key(KeyUse::MODIFY).event("set").doc("Sets a key, and returns its old string."),
        Command::new("GETDEL key", 2, write, getdel).key(KeyUse::TAKE).doc("Returns a string, and deletes its key."),
        Command::new("GETEX key [EX seconds | PX ms | EXAT time | PXAT time | PERSIST]", -2, write, getex)
            .key(KeyUse::MODIFY).doc("Returns a string, and changes its deadline."),
        Command::new("MGET key [key ...]", -2, read, mget).keys(KeySpec::from(1, KeyUse::READ)).doc("Returns several strings."),
        Command::new("MSET key value [key value ...]", -3, Flags::GROW | Flags::QUICK, |cx, args| mset(cx, args, None))
            .keys(pairs(KeyUse::OVERWRITE)).event("set").doc("Sets several keys at once."),
        Command::new("MSETNX key value [key value ...]", -3, Flags::GROW, |cx, args| mset(cx, args, Some(false)))
            .keys(pairs(insert)).event("set").doc("Sets several keys, if none exists."),
        Command::new(
            "MSETEX numkeys key value [key value ...] [NX | XX] [EX seconds | PX ms | EXAT time | PXAT time | KEEPTTL]",
            -4, Flags::GROW | Flags::EXPIRE_EVENT_FIRST, msetex,
        ).logs_state().keys(counted_pairs).event("set").doc("Sets several keys with one deadline."),
        Command::new("DELEX key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]", -2, write, delex)
            .key(KeyUse::REMOVE)
            .narrowed(|request| (request.len() < 4).then_some(KeyUse::RM | KeyUse::DELETE))
            .doc("Deletes a key, if its string passes a test."),
        Command::new("DELIFEQ key value", 3, write, delifeq).key(KeyUse::REMOVE).doc("Deletes a key that holds this string."),
        Command::new("DIGEST key", 2, read, digest).key(KeyUse::READ).doc("Returns a string's XXH3 hash."),
        Command::new("STRLEN key", 2, read, strlen).key(KeyUse::RO).doc("Returns a string's length."),
        Command::new("APPEND key value", 3, Flags::GROW | Flags::FAST, append).key(KeyUse::ADD).doc("Adds to the end of a string."),
        Command::new("SETRANGE key offset value", 4, Flags::GROW, setrange).key(KeyUse::EDIT).doc("Overwrites part of a string."),
        Command::new("GETRANGE key start end", 4, Flags::READONLY, getrange).key(KeyUse::READ).doc("Returns part of a string."),
        Command::new("SUBSTR key start end", 4, Flags::READONLY, getrange).key(KeyUse::READ).doc("The old name of GETRANGE."),
    ];
    Family { group: "string", categories: Categories::STRING, commands }
}
