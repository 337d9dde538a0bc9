//! Sets.

use ebb_collections::{Members, Set, SetMut};
use ebb_resp::OwnedRequest;
use ebb_store::{Body, BodyMut, UnixMillis};

use super::algebra::Operation::{self, Difference, Intersection, Union};
use super::algebra::{self, Operands, Staged};
use super::members::{self, Collection};
use super::prelude::*;
use crate::command::Handler;

struct Sets;

impl Collection for Sets {
    const KIND: Kind = Kind::Set;
    const WITH_DETAILS: Option<&str> = None;
    type View<'a> = Set<'a>;

    fn view(body: Body<'_>, _: Option<UnixMillis>) -> Set<'_> {
        Set::new(body)
    }

    fn remove<'a>(body: BodyMut, names: impl Iterator<Item = &'a [u8]>, _: UnixMillis) -> usize {
        let mut set = SetMut::new(body);
        names.filter(|member| set.remove(member)).count()
    }
}

/// Replies how many of the members are new.
fn add(cx: &mut Context, args: &mut Args) -> Result {
    let mut entry = cx.db.write(args.key()?);
    let (mut set, mut added) = (SetMut::new(entry.collection_or_new(Kind::Set)?), 0);
    for member in args.rest() {
        added += usize::from(set.insert(member)?);
    }
    cx.reply.count(added);
    Ok(())
}

fn pop(cx: &mut Context, args: &mut Args) -> Result {
    let (key, count, rng) = (args.key()?, members::pop_count(args)?, &mut cx.db.rng());
    let (is_logging, mut popped) = (cx.db.env.effects.is_logging(), OwnedRequest::default());
    let mut entry = cx.db.write(key);
    let set = entry.collection(Kind::Set)?.map(SetMut::new);
    match (count, &set) {
        (Some(count), set) => cx.reply.set(set.as_ref().map_or(0, |set| set.view().len().min(count))),
        (None, None) => cx.reply.null(),
        (None, Some(_)) => {}
    }
    set.into_iter().for_each(|mut set| {
        set.pop(count.unwrap_or(1), rng, |member| {
            cx.reply.bulk(member);
            is_logging.then(|| popped.push(member));
        });
    });
    drop(entry);
    if !popped.as_request().is_empty() {
        cx.db.env.log(&[b"SREM", key.name], popped.as_request().iter());
    }
    Ok(())
}

/// Replies whether the source had the member.
fn move_member(cx: &mut Context, args: &mut Args) -> Result {
    let (source, destination, member) = (args.key()?, args.key()?, args.bytes()?);
    let Some(found) = cx.db.find(source, Look::Peek) else {
        cx.reply.flag(false);
        return Ok(());
    };
    let is_member = Set::new(cx.db.body(&found.of_kind(Kind::Set)?)).contains(member);
    cx.db.find(destination, Look::Peek).map(|found| found.of_kind(Kind::Set)).transpose()?;
    if is_member && source.name != destination.name {
        if let Some(body) = cx.db.write(source).event("srem").collection(Kind::Set)? {
            body.reserve(member.len())?;
            SetMut::new(body).remove(member);
        }
        SetMut::new(cx.db.write(destination).event("sadd").collection_or_new(Kind::Set)?).insert(member)?;
    }
    cx.reply.flag(is_member);
    Ok(())
}

fn contains_each(cx: &mut Context, args: &mut Args) -> Result {
    let set = Sets::read(cx.db, args.key()?)?;
    cx.reply.array(args.remaining());
    members::for_each_prefetched(set, args, |member| cx.reply.flag(set.is_some_and(|set| set.contains(member))));
    Ok(())
}

fn all(cx: &mut Context, args: &mut Args) -> Result {
    let set = Sets::read(cx.db, args.key()?)?;
    cx.reply.set(set.map_or(0, Set::len));
    set.into_iter().flat_map(Set::iter).for_each(|member| cx.reply.bulk(member));
    Ok(())
}

fn combine(cx: &mut Context, args: &mut Args, operation: Operation) -> Result {
    let keys = args.keys(args.remaining())?;
    let result = Operands::read(cx.db, &keys, Kind::Set)?.apply(cx.db, operation);
    cx.reply.set(result.len());
    result.iter().for_each(|scored| cx.reply.bulk(scored.member));
    Ok(())
}

fn store(cx: &mut Context, args: &mut Args, operation: Operation) -> Result {
    let (destination, keys) = (args.key()?, args.keys(args.remaining())?);
    let result = Operands::read(cx.db, &keys, Kind::Set)?.apply(cx.db, operation);
    Staged::from_iter(result).store(cx, destination, Kind::Set)
}

fn count_common(cx: &mut Context, args: &mut Args) -> Result {
    let count = args.int_or(1..=i64::MAX, "numkeys should be greater than 0")? as usize;
    if count > args.remaining() {
        return Err(err!("Number of keys can't be greater than number of args"));
    }
    let (keys, limit) = (args.keys(count)?, algebra::limit(args)?);
    cx.reply.count(Operands::read(cx.db, &keys, Kind::Set)?.count_common(cx.db, limit));
    Ok(())
}

#[rustfmt::skip]
pub fn family() -> Family {
    use Flags as F;
    let combining = |syntax, handler: Handler| {
        Command::new(syntax, -2, F::READONLY, handler).keys(KeySpec::from(1, KeyUse::READ))
    };
    let storing = |syntax, handler: Handler| {
        Command::new(syntax, -3, F::GROW, handler).key(KeyUse::OVERWRITE).keys(KeySpec::from(2, KeyUse::READ))
    };
    let commands = vec![
        Command::new("SADD key member [member ...]", -3, F::GROW | F::FAST, add)
            .key(KeyUse::ADD).doc("Adds members to a set."),
        Command::new("SREM key member [member ...]", -3, F::WRITE | F::FAST, members::remove::<Sets>)
            .key(KeyUse::REMOVE).doc("Removes members from a set."),
        Command::new("SPOP key [count]", -2, F::WRITE | F::FAST, pop)
            .key(KeyUse::TAKE).doc("Removes and returns random members."),
        Command::new("SMOVE source destination member", 4, F::WRITE | F::FAST, move_member)
            .key(KeyUse::TAKE).keys(KeySpec::at(2, KeyUse::ADD)).doc("Moves a member from one set to another."),
        Command::new("SCARD key", 2, F::READONLY | F::FAST, members::len::<Sets>)
            .key(KeyUse::RO).doc("Returns the number of members."),
        Command::new("SISMEMBER key member", 3, F::READONLY | F::FAST, members::contains::<Sets>)
            .key(KeyUse::RO).doc("Tells whether a set has a member."),
        Command::new("SMISMEMBER key member [member ...]", -3, F::READONLY | F::FAST, contains_each)
            .key(KeyUse::READ).doc("Tells whether a set has each of several members."),
        Command::new("SMEMBERS key", 2, F::READONLY, all)
            .key(KeyUse::READ).doc("Returns all members."),
        Command::new("SRANDMEMBER key [count]", -2, F::READONLY, members::random::<Sets>)
            .key(KeyUse::READ).doc("Returns random members, which may repeat if the count is negative."),
        Command::new("SSCAN key cursor [MATCH pattern] [COUNT count]", -3, F::READONLY, members::scan::<Sets>)
            .key(KeyUse::READ).doc("Iterates over the members."),
        combining("SUNION key [key ...]", |cx, args| combine(cx, args, Union))
            .doc("Returns the members that are in any of the sets."),
        combining("SINTER key [key ...]", |cx, args| combine(cx, args, Intersection))
            .doc("Returns the members that are in all of the sets."),
        combining("SDIFF key [key ...]", |cx, args| combine(cx, args, Difference))
            .doc("Returns the members of the first set that are in none of the others."),
        storing("SUNIONSTORE destination key [key ...]", |cx, args| store(cx, args, Union))
            .doc("Stores the union of sets."),
        storing("SINTERSTORE destination key [key ...]", |cx, args| store(cx, args, Intersection))
            .doc("Stores the intersection of sets."),
        storing("SDIFFSTORE destination key [key ...]", |cx, args| store(cx, args, Difference))
            .doc("Stores the difference of sets."),
        Command::new("SINTERCARD numkeys key [key ...] [LIMIT limit]", -3, F::READONLY, count_common)
            .keys(KeySpec::counted(1, KeyUse::READ)).doc("Counts the members that are in all of the sets."),
    ];
    Family { group: "set", categories: Categories::SET, commands }
}
