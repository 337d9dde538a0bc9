//! Ranks, and ranges of members.

use ebb_collections::{Members, SortedSet, SortedSetMut, Walk};

use super::interval::{By, Interval, window};
use super::{End, SortedSets};
use crate::commands::algebra::Staged;
use crate::commands::members::{Collection, write_members};
use crate::commands::prelude::*;
use crate::effects::digits;

/// The arguments of ZRANGE after its key.
struct Query<'a> {
    interval: Interval<'a>,
    from: End,
    offset: usize,
    count: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// The older commands have a `fixed` syntax and direction, in place of options.
    fn parse(args: &mut Args<'a>, fixed: Option<(By, End)>, is_stored: bool) -> Result<Self> {
        let (start, stop) = (args.bytes()?, args.bytes()?);
        let ((mut by, mut from), mut with_scores, mut limit) = (fixed.unzip(), false, (0, -1));
        while let Some(word) = args.word() {
            match &*word {
                b"withscores" if !is_stored => with_scores = true,
                b"limit" if args.remaining() >= 2 => limit = (args.int()?, args.int()?),
                b"rev" if from.is_none() => from = Some(End::Highest),
                b"byscore" if by.is_none() => by = Some(By::Score),
                b"bylex" if by.is_none() => by = Some(By::Lex),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Lowest));
        let (offset, count) = match (by, limit) {
            (By::Rank, (_, -1)) => (0, -1),
            (By::Rank, _) => {
                return Err(err!("syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"));
            }
            (By::Lex, _) if with_scores => {
                return Err(err!("syntax error, WITHSCORES not supported in combination with BYLEX"));
            }
            _ => limit,
        };
        // A negative offset skips everything, and a negative count takes everything.
        let [offset, count] = [offset, count].map(|n| usize::try_from(n).unwrap_or(usize::MAX));
        Ok(Self { interval: Interval::parse(by, from, start, stop)?, from, offset, count, with_scores })
    }

    fn walk<'s>(&self, set: SortedSet<'s>) -> Walk<'s> {
        let ranks = window(self.interval.ranks(set), self.from, self.offset, self.count);
        set.range(ranks, self.from == End::Highest)
    }
}

pub fn read(cx: &mut Context, args: &mut Args, fixed: Option<(By, End)>) -> Result {
    let (key, query) = (args.key()?, Query::parse(args, fixed, false)?);
    match SortedSets::read(cx.db, key)? {
        Some(set) => write_members::<SortedSets>(cx.reply, query.walk(set), query.with_scores),
        None => cx.reply.array(0),
    }
    Ok(())
}

pub fn store(cx: &mut Context, args: &mut Args) -> Result {
    let (destination, source, query) = (args.key()?, args.key()?, Query::parse(args, None, true)?);
    let members = SortedSets::read(cx.db, source)?.into_iter().flat_map(|set| query.walk(set));
    Staged::from_iter(members).store(cx, destination, Kind::SortedSet)
}

fn interval<'a>(args: &mut Args<'a>, by: By) -> Result<Interval<'a>> {
    Interval::parse(by, End::Lowest, args.bytes()?, args.bytes()?)
}

pub fn count(cx: &mut Context, args: &mut Args, by: By) -> Result {
    let (key, interval) = (args.key()?, interval(args, by)?);
    cx.reply.count(SortedSets::read(cx.db, key)?.map_or(0, |set| interval.ranks(set).len()));
    Ok(())
}

pub fn remove(cx: &mut Context, args: &mut Args, by: By) -> Result {
    let (key, interval) = (args.key()?, interval(args, by)?);
    let ranks = cx.db.write(key).collection(Kind::SortedSet)?.map(SortedSetMut::new).map_or(0..0, |mut set| {
        let ranks = interval.ranks(set.view());
        set.remove_range(ranks.clone());
        ranks
    });
    // Over unequal scores, servers differ on what a range of names holds.
    if matches!(by, By::Lex) && !ranks.is_empty() {
        cx.db
            .env
            .log(&[b"ZREMRANGEBYRANK", key.name, &digits(ranks.start), &digits(ranks.end - 1)], std::iter::empty());
    }
    cx.reply.count(ranks.len());
    Ok(())
}

pub fn rank(cx: &mut Context, args: &mut Args, from: End) -> Result {
    let (key, member) = (args.key()?, args.bytes()?);
    if args.remaining() > 1 {
        return Err(Error::Arity);
    }
    let with_score = args.flag("withscore");
    args.finish()?;
    let found = SortedSets::read(cx.db, key)?.and_then(|set| {
        let (rank, score) = set.rank(member)?;
        Some((if from == End::Lowest { rank } else { set.len() - 1 - rank }, score))
    });
    match found {
        Some((rank, score)) if with_score => {
            cx.reply.array(2);
            cx.reply.count(rank);
            cx.reply.double(score);
        }
        Some((rank, _)) => cx.reply.count(rank),
        None if with_score => cx.reply.null_array(),
        None => cx.reply.null(),
    }
    Ok(())
}
