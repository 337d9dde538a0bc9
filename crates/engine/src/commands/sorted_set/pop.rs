//! Taking members from either end.

use ebb_collections::{Members, Scored, SortedSetMut, Walk};
use ebb_resp::Reply;
use ebb_store::Key;

use super::interval::window;
use super::{End, SortedSets};
use crate::commands::members::{pop_count, write_members};
use crate::commands::prelude::*;
use crate::commands::sequence::ManyPop;
use crate::context::Wait;

/// Pops from the first of `keys` that exists, if any does. `answer` is given its name and the members.
fn pop_first(
    cx: &mut Context,
    keys: &[Key],
    (from, count): (End, usize),
    answer: impl FnOnce(&mut Reply, &[u8], Walk),
) -> Result<bool> {
    let plain = if from == End::Lowest { "zpopmin" } else { "zpopmax" };
    for &key in keys {
        let mut entry = cx.db.write(key);
        let Some(mut set) = entry.event(plain).collection(Kind::SortedSet)?.map(SortedSetMut::new) else { continue };
        let ranks = window(0..set.view().len(), from, 0, count);
        answer(cx.reply, key.name, set.view().range(ranks.clone(), from == End::Highest));
        set.remove_range(ranks);
        drop(set);
        drop(entry);
        cx.db.env.log_pop(plain, key.name, count);
        return Ok(true);
    }
    Ok(false)
}

fn write_flat(reply: &mut Reply, scored: Scored) {
    reply.bulk(scored.member);
    reply.double(scored.score);
}

fn write_pair(reply: &mut Reply, scored: Scored) {
    reply.array(2);
    write_flat(reply, scored);
}

/// ZPOPMIN and ZPOPMAX.
pub fn pop(cx: &mut Context, args: &mut Args, from: End) -> Result {
    let (key, count) = (args.key()?, pop_count(args)?);
    let popped = pop_first(cx, &[key], (from, count.unwrap_or(1)), |reply, _, members| match count {
        Some(_) => write_members::<SortedSets>(reply, members, true),
        None => members.for_each(|scored| write_pair(reply, scored)),
    })?;
    if !popped {
        cx.reply.array(0);
    }
    Ok(())
}

/// BZPOPMIN and BZPOPMAX.
pub fn wait(cx: &mut Context, args: &mut Args, from: End) -> Result {
    let (keys, timeout) = (args.keys(args.remaining() - 1)?, args.timeout_seconds(cx.db)?);
    let popped = pop_first(cx, &keys, (from, 1), |reply, name, members| {
        reply.array(3);
        reply.bulk(name);
        members.for_each(|scored| write_flat(reply, scored));
    })?;
    if popped { Ok(()) } else { cx.block(args, Wait::new(&keys, Kind::SortedSet, timeout)) }
}

/// ZMPOP and BZMPOP.
pub fn many(cx: &mut Context, args: &mut Args, blocks: bool) -> Result {
    let pop = ManyPop::parse(cx, args, &[("min", End::Lowest), ("max", End::Highest)], blocks)?;
    let popped = pop_first(cx, &pop.keys, (pop.from, pop.count), |reply, name, members| {
        reply.array(2);
        reply.bulk(name);
        reply.array(members.len());
        members.for_each(|scored| write_pair(reply, scored));
    })?;
    if popped { Ok(()) } else { pop.miss(cx, args, Kind::SortedSet) }
}
