//! Keys of any type, and whole databases.

use ebb_resp::number::parse_i64;
use ebb_store::{DbId, Key};

use super::prelude::*;
use super::scan::{self, ScanOptions};
use crate::config::Order;
use crate::glob;
use crate::keyspace::{Found, Keyspace};

const SAME: Error = Error::fixed("ERR source and destination objects are the same");

pub fn db_argument(db: &Keyspace, args: &mut Args) -> Result<DbId> {
    db.db_id(args.int_in(i32::MIN.into()..=i32::MAX.into())?)
}

/// Replies with the number of keys that pass `test`.
#[inline]
fn count_keys(cx: &mut Context, args: &mut Args, test: impl Fn(&mut Keyspace, Key) -> bool) -> Result {
    let mut count = usize::from(test(cx.db, args.key()?));
    for keys in args.keys(args.remaining())?.chunks(32) {
        cx.db.prefetch(keys.iter());
        count += keys.iter().filter(|&&key| test(cx.db, key)).count();
    }
    cx.reply.count(count);
    Ok(())
}

fn del(cx: &mut Context, args: &mut Args) -> Result {
    count_keys(cx, args, |db, key| db.write(key).delete())
}

fn exists(cx: &mut Context, args: &mut Args) -> Result {
    count_keys(cx, args, |db, key| db.find(key, Look::Inspect).is_some())
}

fn touch(cx: &mut Context, args: &mut Args) -> Result {
    let no_touch = std::mem::take(&mut cx.db.env.no_touch);
    let result = count_keys(cx, args, |db, key| db.find(key, Look::Read).is_some());
    cx.db.env.no_touch = no_touch;
    result
}

fn key_type(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.status(cx.db.find(args.key()?, Look::Inspect).map_or("none", |found| found.place.kind().name()));
    Ok(())
}

fn rename(cx: &mut Context, args: &mut Args, replace: bool) -> Result {
    let (from, to) = (args.key()?, args.key()?);
    cx.db.find(from, Look::Peek).ok_or(Error::NO_SUCH_KEY)?;
    let applies = from.name != to.name && (replace || cx.db.find(to, Look::Peek).is_none());
    if applies {
        let value = cx.db.write(from).event("rename_from").take()?;
        cx.db.write(to).event("rename_to").put(value, false)?;
    }
    if replace {
        cx.reply.ok()
    } else {
        cx.reply.flag(applies)
    }
    Ok(())
}

fn move_key(cx: &mut Context, args: &mut Args) -> Result {
    let (key, db) = (args.key()?, db_argument(cx.db, args)?);
    if db == cx.db.env.db {
        return Err(SAME);
    }
    let applies = cx.db.find(key, Look::Peek).is_some() && cx.db.find_in(db, key, Look::Peek).is_none();
    if applies {
        let value = cx.db.write(key).event("move_from").take()?;
        cx.db.write_in(db, key).event("move_to").put(value, false)?;
    }
    cx.reply.flag(applies);
    Ok(())
}

fn copy(cx: &mut Context, args: &mut Args) -> Result {
    let (from, to, mut db, mut replace) = (args.key()?, args.key()?, cx.db.env.db, false);
    while let Some(word) = args.word() {
        match &*word {
            b"replace" => replace = true,
            b"db" => db = db_argument(cx.db, args)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if db == cx.db.env.db && from.name == to.name {
        return Err(SAME);
    }
    let source = cx.db.find(from, Look::Read).filter(|_| replace || cx.db.find_in(db, to, Look::Peek).is_none());
    if let Some(Found { shard, place }) = source {
        let store = &cx.db.locks.get(shard).store;
        cx.db.env.check_room(store.footprint(&place))?;
        let value = store.copy_out(&place)?;
        cx.db.write_in(db, to).event("copy_to").put(value, true)?;
    }
    cx.reply.flag(source.is_some());
    Ok(())
}

fn keys(cx: &mut Context, args: &mut Args) -> Result {
    let (pattern, array, mut count, mut cursor) = (args.bytes()?, cx.reply.begin(), 0, 0);
    loop {
        cursor = cx.db.scan(cursor, |name, _| {
            if pattern == b"*" || glob::matches(pattern, name) {
                cx.reply.bulk(name);
                count += 1;
            }
        });
        if cursor == 0 {
            cx.reply.end(array, ebb_resp::Reply::array, count);
            return Ok(());
        }
    }
}

fn scan(cx: &mut Context, args: &mut Args) -> Result {
    let (mut cursor, options) = (scan::cursor(args)?, ScanOptions::parse(args, None)?);
    scan::reply_page(cx.reply, |page| {
        let (mut seen, mut count) = (0, 0);
        for _ in 0..options.count.saturating_mul(10) {
            cursor = cx.db.scan(cursor, |name, place| {
                seen += 1;
                let is_type = |wanted: &[u8]| wanted.eq_ignore_ascii_case(place.kind().name().as_bytes());
                if options.type_name.is_none_or(is_type) && options.matches(name) {
                    page.bulk(name);
                    count += 1;
                }
            });
            if cursor == 0 || seen >= options.count {
                break;
            }
        }
        (cursor, count)
    });
    Ok(())
}

fn randomkey(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.bulk_or_null(cx.db.random_key());
    Ok(())
}

fn dbsize(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.count(cx.db.tally(cx.db.env.db).keys);
    Ok(())
}

fn flush(cx: &mut Context, args: &mut Args, databases: &[DbId]) -> Result {
    // Either way the keys go at once, and their memory soon after.
    _ = args.flag("async") || args.flag("sync");
    args.finish()?;
    cx.engine.flush(cx.db, databases);
    cx.reply.ok();
    Ok(())
}

fn swapdb(cx: &mut Context, args: &mut Args) -> Result {
    let range = i32::MIN.into()..=i32::MAX.into();
    let (a, b) =
        (args.int_or(range.clone(), "invalid first DB index")?, args.int_or(range, "invalid second DB index")?);
    cx.engine.swap(cx.db, cx.db.db_id(a)?, cx.db.db_id(b)?);
    cx.reply.ok();
    Ok(())
}

/// Replies with a fact about a key, or null.
pub fn describe(cx: &mut Context, key: Key, fact: impl FnOnce(&mut Context, Found) -> Result) -> Result {
    match cx.db.find(key, Look::Inspect) {
        Some(found) => return fact(cx, found),
        None => cx.reply.null(),
    }
    Ok(())
}

/// Redis's name for the nearest of its own encodings.
fn encoding(cx: &mut Context, found: Found) -> Result {
    let body = cx.db.body(&found);
    cx.reply.bulk(match found.place.kind() {
        Kind::String if parse_i64(body.root()).is_some() => "int",
        Kind::String if body.root().len() <= 44 => "embstr",
        Kind::String => "raw",
        Kind::Stream => "stream",
        Kind::Set if ebb_collections::Set::new(body).is_integers() => "intset",
        _ if !body.has_nodes() => "listpack",
        Kind::List => "quicklist",
        Kind::SortedSet => "skiplist",
        Kind::Hash | Kind::Set => "hashtable",
    });
    Ok(())
}

fn refcount(cx: &mut Context, _: Found) -> Result {
    cx.reply.int(1);
    Ok(())
}

fn usage(cx: &mut Context, found: Found, wants_frequency: bool) -> Result {
    const NOTE: &str =
        "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";
    let (stamper, stamp) = (&cx.db.env.stamper, found.place.stamp());
    cx.reply.int(match (wants_frequency, cx.db.config().maxmemory_policy.order == Order::Lfu) {
        (true, true) => stamper.frequency(stamp).into(),
        (false, false) => stamper.idle_seconds(stamp).into(),
        (true, false) => {
            return Err(err!("An LFU maxmemory policy is not selected, access frequency not tracked. {NOTE}"));
        }
        (false, true) => {
            return Err(err!("An LFU maxmemory policy is selected, idle time not tracked. {NOTE}"));
        }
    });
    Ok(())
}

pub fn family() -> Family {
    let (read, write, all) = (Flags::READONLY | Flags::FAST, Flags::WRITE | Flags::FAST, Flags::ALL_SHARDS);
    let (removed, dangerous) =
        (KeySpec::from(1, KeyUse::RM | KeyUse::DELETE), Categories::KEYSPACE | Categories::DANGEROUS);
    let object = |syntax, handler| Command::sub(syntax, 3, Flags::READONLY, handler).keys(KeySpec::at(2, KeyUse::RO));
    let commands = vec![
        Command::new("DEL key [key ...]", -2, Flags::WRITE | Flags::QUICK, del).keys(removed).doc("Deletes keys."),
        Command::new("UNLINK key [key ...]", -2, write, del)
            .keys(removed)
            .doc("The same as DEL, which never stalls either."),
        Command::new("EXISTS key [key ...]", -2, read, exists)
            .keys(KeySpec::from(1, KeyUse::RO))
            .doc("Counts the keys that exist."),
        Command::new("TOUCH key [key ...]", -2, read, touch)
            .keys(KeySpec::from(1, KeyUse::RO))
            .doc("Marks keys as used, and counts them."),
        Command::new("TYPE key", 2, read, key_type).key(KeyUse::RO).doc("Returns the type of a key's value."),
        Command::new("RENAME key newkey", 3, Flags::WRITE, |cx, args| rename(cx, args, true))
            .key(KeyUse::TAKE)
            .keys(KeySpec::at(2, KeyUse::OVERWRITE))
            .doc("Renames a key, over any other."),
        Command::new("RENAMENX key newkey", 3, write, |cx, args| rename(cx, args, false))
            .key(KeyUse::TAKE)
            .keys(KeySpec::at(2, KeyUse::OW | KeyUse::INSERT))
            .doc("Renames a key, if the new name is free."),
        Command::new("MOVE key db", 3, write, move_key).key(KeyUse::MODIFY).doc("Moves a key to another database."),
        Command::new("COPY source destination [DB db] [REPLACE]", -3, Flags::GROW, copy)
            .key(KeyUse::READ)
            .keys(KeySpec::at(2, KeyUse::OVERWRITE))
            .doc("Copies a value and its deadline."),
        Command::new("KEYS pattern", 2, Flags::READONLY | all, keys).acl(dangerous).doc("Returns all keys that match."),
        Command::new("SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]", -2, Flags::READONLY | all, scan)
            .doc("Returns some keys, and a cursor to go on from."),
        Command::new("RANDOMKEY", 1, Flags::READONLY | all, randomkey).doc("Returns any key."),
        Command::new("DBSIZE", 1, read | all, dbsize).doc("Counts the keys of this database."),
        Command::new("FLUSHDB [ASYNC | SYNC]", -1, Flags::WRITE | all, |cx, args| flush(cx, args, &[cx.db.env.db]))
            .acl(dangerous)
            .doc("Empties this database."),
        Command::new("FLUSHALL [ASYNC | SYNC]", -1, Flags::WRITE | all, |cx, args| flush(cx, args, &cx.db.occupied()))
            .acl(dangerous)
            .doc("Empties every database."),
        Command::new("SWAPDB db1 db2", 3, write | all, swapdb).acl(dangerous).doc("Exchanges two databases."),
        object("OBJECT ENCODING key", |cx, args| describe(cx, args.key()?, encoding))
            .doc("Names the nearest of Redis's encodings."),
        object("OBJECT REFCOUNT key", |cx, args| describe(cx, args.key()?, refcount))
            .doc("Returns 1: values are never shared."),
        object("OBJECT IDLETIME key", |cx, args| describe(cx, args.key()?, |cx, found| usage(cx, found, false)))
            .doc("Returns the seconds since a key was used."),
        object("OBJECT FREQ key", |cx, args| describe(cx, args.key()?, |cx, found| usage(cx, found, true)))
            .doc("Returns a key's LFU counter."),
    ];
    Family { group: "generic", categories: Categories::KEYSPACE, commands }
}
