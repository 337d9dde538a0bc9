//! Lists.

use ebb_collections::{End, List, ListMut};
use ebb_resp::Reply;
use ebb_store::Key;

use super::members::pop_count;
use super::prelude::*;
use super::sequence::{ManyPop, index_range};
use crate::context::Wait;
use crate::keyspace::{Entry, Keyspace};

const ENDS: &[(&str, End)] = &[("left", End::Head), ("right", End::Tail)];

#[inline]
fn read<'a>(db: &'a mut Keyspace, key: Key) -> Result<Option<List<'a>>> {
    Ok(db.collection(key, Kind::List)?.map(List::new))
}

#[inline]
fn edit<'a>(entry: &'a mut Entry) -> Result<Option<ListMut<'a>>> {
    Ok(entry.collection(Kind::List)?.map(ListMut::new))
}

/// A number whose sign picks the end to start from.
fn directed(args: &mut Args) -> Result<(End, usize)> {
    let number = args.int_in(-i64::MAX..=i64::MAX)?;
    Ok((if number < 0 { End::Tail } else { End::Head }, number.unsigned_abs() as usize))
}

/// Zero stands for no limit.
fn limit(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

/// The place in a list that an index names, if there is one.
fn position(index: i64, list: List) -> Option<usize> {
    let len = list.len() as i64;
    (-len..len).contains(&index).then(|| index.rem_euclid(len) as usize)
}

/// Returns the new length.
#[inline]
fn push_all<'v>(entry: &mut Entry, end: End, values: impl Iterator<Item = &'v [u8]> + Clone) -> Result<usize> {
    entry.event(if end == End::Head { "lpush" } else { "rpush" });
    let mut list = ListMut::new(entry.collection_or_new(Kind::List)?);
    list.push(end, values)?;
    Ok(list.view().len())
}

/// LPUSH and RPUSH, and without `creates` LPUSHX and RPUSHX.
fn push(cx: &mut Context, args: &mut Args, end: End, creates: bool) -> Result {
    let mut entry = cx.db.write(args.key()?);
    let applies = creates || entry.exists();
    cx.reply.count(if applies { push_all(&mut entry, end, args.rest())? } else { 0 });
    Ok(())
}

/// Pops from the first of `keys` that exists, if any does. `introduce` is given its name and the number of elements,
/// which then follow in the reply.
#[inline]
fn pop_first(
    cx: &mut Context,
    keys: &[Key],
    (from, count): (End, usize),
    introduce: impl FnOnce(&mut Reply, &[u8], usize),
) -> Result<bool> {
    let plain = if from == End::Head { "lpop" } else { "rpop" };
    for &key in keys {
        let mut entry = cx.db.write(key);
        let Some(mut list) = edit(entry.event(plain))? else { continue };
        let values = list.view().iter(from).take(count);
        introduce(cx.reply, key.name, values.len());
        values.for_each(|value| cx.reply.bulk(value));
        list.pop(from, count);
        drop(list);
        drop(entry);
        cx.db.env.log_pop(plain, key.name, count);
        return Ok(true);
    }
    Ok(false)
}

/// LPOP and RPOP.
fn pop(cx: &mut Context, args: &mut Args, from: End) -> Result {
    let key = args.key()?;
    args.at_most(1).map_err(|_| Error::Arity)?;
    let count = pop_count(args)?;
    let popped = pop_first(cx, &[key], (from, count.unwrap_or(1)), |reply, _, len| {
        if count.is_some() {
            reply.array(len);
        }
    })?;
    match count {
        _ if popped => {}
        Some(_) => cx.reply.null_array(),
        None => cx.reply.null(),
    }
    Ok(())
}

/// BLPOP and BRPOP.
fn pop_or_wait(cx: &mut Context, args: &mut Args, from: End) -> Result {
    let (keys, timeout) = (args.keys(args.remaining() - 1)?, args.timeout_seconds(cx.db)?);
    let popped = pop_first(cx, &keys, (from, 1), |reply, name, _| {
        reply.array(2);
        reply.bulk(name);
    })?;
    if popped { Ok(()) } else { cx.block(args, Wait::new(&keys, Kind::List, timeout)) }
}

/// LMPOP and BLMPOP.
fn pop_many(cx: &mut Context, args: &mut Args, blocks: bool) -> Result {
    let pop = ManyPop::parse(cx, args, ENDS, blocks)?;
    let popped = pop_first(cx, &pop.keys, (pop.from, pop.count), |reply, name, len| {
        reply.array(2);
        reply.bulk(name);
        reply.array(len);
    })?;
    if popped { Ok(()) } else { pop.miss(cx, args, Kind::List) }
}

/// LMOVE and BLMOVE, and with their `ends` fixed RPOPLPUSH and BRPOPLPUSH.
fn lmove(cx: &mut Context, args: &mut Args, ends: Option<(End, End)>, blocks: bool) -> Result {
    let (source, destination) = (args.key()?, args.key()?);
    let (from, to) = match ends {
        Some(ends) => ends,
        None => (args.choice(ENDS)?, args.choice(ENDS)?),
    };
    let timeout = blocks.then(|| args.timeout_seconds(cx.db)).transpose()?;
    let found = cx.db.find(source, Look::Peek).map(|found| found.of_kind(Kind::List)).transpose()?;
    let value = found.and_then(|found| List::new(cx.db.body(&found)).iter(from).next());
    match (value.map(<[u8]>::to_vec), timeout) {
        // The push comes first: it may fail, and a list that is rotated must not pass through being empty.
        (Some(value), _) => {
            push_all(cx.db.write(destination).uncounted(), to, std::iter::once(&value[..]))?;
            pop_first(cx, &[source], (from, 1), |_, _, _| ())?;
            let [from, to] = [from, to].map(|end| if end == End::Head { &b"LEFT"[..] } else { b"RIGHT" });
            cx.db.env.log(&[b"LMOVE", source.name, destination.name], [from, to].into_iter());
        }
        (None, Some(timeout)) if cx.can_block() => {
            return cx.block(args, Wait::new(&[source], Kind::List, timeout));
        }
        (None, _) => cx.reply.null(),
    }
    Ok(())
}

fn llen(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.count(read(cx.db, args.key()?)?.map_or(0, List::len));
    Ok(())
}

fn lindex(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.bulk_or_null(match read(cx.db, args.key()?)? {
        Some(list) => position(args.int()?, list).and_then(|index| list.get(index)),
        None => None,
    });
    Ok(())
}

fn lrange(cx: &mut Context, args: &mut Args) -> Result {
    let (key, start, stop) = (args.key()?, args.int()?, args.int()?);
    match read(cx.db, key)? {
        Some(list) => {
            let range = index_range(start, stop, list.len());
            cx.reply.bulks(list.iter_at(End::Head, range.start).take(range.len()));
        }
        None => cx.reply.array(0),
    }
    Ok(())
}

fn lpos(cx: &mut Context, args: &mut Args) -> Result {
    let (key, wanted) = (args.key()?, args.bytes()?);
    let (mut from, mut rank, mut count, mut compared) = (End::Head, 1, None, 0);
    while let Some(word) = args.word() {
        match &*word {
            b"rank" => (from, rank) = directed(args)?,
            b"count" => count = Some(args.int_or(0..=i64::MAX, "COUNT can't be negative")?),
            b"maxlen" => compared = args.int_or(0..=i64::MAX, "MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
        if rank == 0 {
            return Err(err!(
                "RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to \
                 start from the end of the list"
            ));
        }
    }
    let matches = read(cx.db, key)?.into_iter().flat_map(|list| {
        let index = move |steps| if from == End::Head { steps } else { list.len() - 1 - steps };
        let values = list.iter(from).take(limit(compared as usize)).enumerate();
        values.filter(|&(_, value)| value == wanted).map(move |(steps, _)| index(steps))
    });
    let indexes: Vec<_> = matches.skip(rank - 1).take(count.map_or(1, |count| limit(count as usize))).collect();
    if count.is_some() {
        cx.reply.array(indexes.len());
    } else if indexes.is_empty() {
        cx.reply.null();
    }
    indexes.into_iter().for_each(|index| cx.reply.count(index));
    Ok(())
}

fn lset(cx: &mut Context, args: &mut Args) -> Result {
    let mut entry = cx.db.write(args.key()?);
    let mut list = edit(&mut entry)?.ok_or(Error::NO_SUCH_KEY)?;
    let index = position(args.int()?, list.view()).ok_or_else(|| err!("index out of range"))?;
    list.set(index, args.bytes()?)?;
    cx.reply.ok();
    Ok(())
}

fn linsert(cx: &mut Context, args: &mut Args) -> Result {
    let (key, offset) = (args.key()?, args.choice(&[("before", 0), ("after", 1)])?);
    let (mut entry, pivot) = (cx.db.write(key), args.bytes()?);
    let Some(mut list) = edit(&mut entry)? else {
        cx.reply.int(0);
        return Ok(());
    };
    match list.view().iter(End::Head).position(|value| value == pivot) {
        Some(index) => {
            list.insert(index + offset, args.bytes()?)?;
            cx.reply.count(list.view().len());
        }
        None => cx.reply.int(-1),
    }
    Ok(())
}

fn lrem(cx: &mut Context, args: &mut Args) -> Result {
    let (key, (from, count), value) = (args.key()?, directed(args)?, args.bytes()?);
    let mut entry = cx.db.write(key);
    cx.reply.count(edit(&mut entry)?.map_or(0, |mut list| list.remove(from, limit(count), value)));
    Ok(())
}

fn ltrim(cx: &mut Context, args: &mut Args) -> Result {
    let (key, start, stop) = (args.key()?, args.int()?, args.int()?);
    let mut entry = cx.db.write(key);
    if let Some(mut list) = edit(&mut entry)? {
        list.trim(index_range(start, stop, list.view().len()));
    }
    entry.mark_changed();
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    const ROTATE: Option<(End, End)> = Some((End::Tail, End::Head));
    let (add, take) = (Flags::GROW | Flags::FAST, Flags::WRITE | Flags::FAST);
    let (wait, wait_to_move) = (Flags::WRITE | Flags::BLOCKING, Flags::GROW | Flags::BLOCKING);
    let (sources, destination) = (KeySpec::range(1, -2, 1, KeyUse::TAKE), KeySpec::at(2, KeyUse::ADD));
    let commands = vec![
        Command::new("LPUSH key element [element ...]", -3, add, |cx, args| push(cx, args, End::Head, true))
            .key(KeyUse::ADD)
            .doc("Adds elements at the head of a list."),
        Command::new("RPUSH key element [element ...]", -3, add, |cx, args| push(cx, args, End::Tail, true))
            .key(KeyUse::ADD)
            .doc("Adds elements at the tail of a list."),
        Command::new("LPUSHX key element [element ...]", -3, add, |cx, args| push(cx, args, End::Head, false))
            .key(KeyUse::ADD)
            .doc("Adds elements at the head of a list that exists."),
        Command::new("RPUSHX key element [element ...]", -3, add, |cx, args| push(cx, args, End::Tail, false))
            .key(KeyUse::ADD)
            .doc("Adds elements at the tail of a list that exists."),
        Command::new("LPOP key [count]", -2, take, |cx, args| pop(cx, args, End::Head))
            .key(KeyUse::TAKE)
            .doc("Takes elements from the head of a list."),
        Command::new("RPOP key [count]", -2, take, |cx, args| pop(cx, args, End::Tail))
            .key(KeyUse::TAKE)
            .doc("Takes elements from the tail of a list."),
        Command::new("BLPOP key [key ...] timeout", -3, wait, |cx, args| pop_or_wait(cx, args, End::Head))
            .keys(sources)
            .doc("Takes the head of the first list that exists, or waits for one."),
        Command::new("BRPOP key [key ...] timeout", -3, wait, |cx, args| pop_or_wait(cx, args, End::Tail))
            .keys(sources)
            .doc("Takes the tail of the first list that exists, or waits for one."),
        Command::new("LMPOP numkeys key [key ...] LEFT | RIGHT [COUNT count]", -4, Flags::WRITE, |cx, args| {
            pop_many(cx, args, false)
        })
        .keys(KeySpec::counted(1, KeyUse::TAKE))
        .doc("Takes elements from the first list that exists."),
        Command::new("BLMPOP timeout numkeys key [key ...] LEFT | RIGHT [COUNT count]", -5, wait, |cx, args| {
            pop_many(cx, args, true)
        })
        .keys(KeySpec::counted(2, KeyUse::TAKE))
        .doc("Takes elements from the first list that exists, or waits for one."),
        Command::new("LMOVE source destination LEFT | RIGHT LEFT | RIGHT", 5, Flags::GROW, |cx, args| {
            lmove(cx, args, None, false)
        })
        .key(KeyUse::TAKE)
        .keys(destination)
        .doc("Moves an element from one list to another."),
        Command::new("BLMOVE source destination LEFT | RIGHT LEFT | RIGHT timeout", 6, wait_to_move, |cx, args| {
            lmove(cx, args, None, true)
        })
        .key(KeyUse::TAKE)
        .keys(destination)
        .doc("Moves an element from one list to another, or waits for one."),
        Command::new("RPOPLPUSH source destination", 3, Flags::GROW, |cx, args| lmove(cx, args, ROTATE, false))
            .key(KeyUse::TAKE)
            .keys(destination)
            .doc("Moves the tail of one list to the head of another."),
        Command::new("BRPOPLPUSH source destination timeout", 4, wait_to_move, |cx, args| {
            lmove(cx, args, ROTATE, true)
        })
        .key(KeyUse::TAKE)
        .keys(destination)
        .doc("Moves the tail of one list to the head of another, or waits for one."),
        Command::new("LLEN key", 2, Flags::READONLY | Flags::FAST, llen)
            .key(KeyUse::RO)
            .doc("Returns a list's length."),
        Command::new("LINDEX key index", 3, Flags::READONLY, lindex)
            .key(KeyUse::READ)
            .doc("Returns the element at an index."),
        Command::new("LRANGE key start stop", 4, Flags::READONLY, lrange)
            .key(KeyUse::READ)
            .doc("Returns part of a list."),
        Command::new("LPOS key element [RANK rank] [COUNT count] [MAXLEN length]", -3, Flags::READONLY, lpos)
            .key(KeyUse::READ)
            .doc("Returns the indexes of an element."),
        Command::new("LSET key index element", 4, Flags::GROW, lset)
            .key(KeyUse::EDIT)
            .doc("Replaces the element at an index."),
        Command::new("LINSERT key BEFORE | AFTER pivot element", 5, Flags::GROW, linsert)
            .key(KeyUse::ADD)
            .doc("Adds an element beside another."),
        Command::new("LREM key count element", 4, Flags::WRITE, lrem)
            .key(KeyUse::REMOVE)
            .doc("Removes elements that equal one."),
        Command::new("LTRIM key start stop", 4, Flags::WRITE, ltrim)
            .key(KeyUse::REMOVE)
            .doc("Keeps only part of a list."),
    ];
    Family { group: "list", categories: Categories::LIST, commands }
}
