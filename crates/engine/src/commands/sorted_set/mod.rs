//! Sorted sets.

pub mod add;
mod combine;
mod interval;
mod pop;
mod range;

use ebb_collections::{Scored, SortedSet, SortedSetMut};
use ebb_resp::Reply;
use ebb_resp::number::DoubleText;
use ebb_store::{Body, BodyMut, UnixMillis};

use self::End::{Highest, Lowest};
use self::interval::By::{Lex, Rank, Score};
use super::algebra::Operation::{Difference, Intersection, Union};
use super::members::{self, Collection};
use super::prelude::*;
use crate::command::Handler;

/// The end of a sorted set that a command starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Lowest,
    Highest,
}

pub struct SortedSets;

impl Collection for SortedSets {
    const KIND: Kind = Kind::SortedSet;
    const WITH_DETAILS: Option<&str> = Some("withscores");
    type View<'a> = SortedSet<'a>;

    #[inline]
    fn view(body: Body<'_>, _: Option<UnixMillis>) -> SortedSet<'_> {
        SortedSet::new(body)
    }

    fn remove<'a>(body: BodyMut, names: impl Iterator<Item = &'a [u8]>, _: UnixMillis) -> usize {
        let mut set = SortedSetMut::new(body);
        names.filter(|member| set.remove(member)).count()
    }

    fn write_detail(reply: &mut Reply, scored: Scored) {
        reply.double(scored.score);
    }

    fn write_detail_as_text(reply: &mut Reply, scored: Scored) {
        reply.bulk(DoubleText::new(scored.score).as_bytes());
    }
}

#[rustfmt::skip]
pub fn family() -> Family {
    use Flags as F;
    let reading = |syntax, arity, handler: Handler| Command::new(syntax, arity, F::READONLY, handler).key(KeyUse::READ);
    let quick_read = |syntax, arity, handler: Handler| {
        Command::new(syntax, arity, F::READONLY | F::FAST, handler).key(KeyUse::READ)
    };
    let trimming = |syntax, handler: Handler| Command::new(syntax, 4, F::WRITE, handler).key(KeyUse::REMOVE);
    let popping = |syntax, handler: Handler| Command::new(syntax, -2, F::WRITE | F::FAST, handler).key(KeyUse::TAKE);
    let waiting = |syntax, handler: Handler| {
        Command::new(syntax, -3, F::WRITE | F::BLOCKING | F::FAST, handler).keys(KeySpec::range(1, -2, 1, KeyUse::TAKE))
    };
    let combining = |syntax, handler: Handler| {
        Command::new(syntax, -3, F::READONLY, handler).keys(KeySpec::counted(1, KeyUse::READ))
    };
    let storing = |syntax, handler: Handler| {
        Command::new(syntax, -4, F::GROW, handler).key(KeyUse::OVERWRITE).keys(KeySpec::counted(2, KeyUse::READ))
    };
    let commands = vec![
        Command::new("ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", -4, F::GROW | F::FAST,
            |cx, args| add::add(cx, args, false))
            .key(KeyUse::EDIT).doc("Adds members, or changes their scores."),
        Command::new("ZINCRBY key increment member", 4, F::GROW | F::FAST, |cx, args| add::add(cx, args, true))
            .key(KeyUse::MODIFY).doc("Adds to a member's score."),
        Command::new("ZREM key member [member ...]", -3, F::WRITE | F::FAST, members::remove::<SortedSets>)
            .key(KeyUse::REMOVE).doc("Removes members."),
        Command::new("ZCARD key", 2, F::READONLY | F::FAST, members::len::<SortedSets>)
            .key(KeyUse::RO).doc("Returns the number of members."),
        quick_read("ZSCORE key member", 3, members::get::<SortedSets>)
            .doc("Returns a member's score."),
        quick_read("ZMSCORE key member [member ...]", -3, members::get_many::<SortedSets>)
            .doc("Returns the scores of several members."),
        quick_read("ZRANK key member [WITHSCORE]", -3, |cx, args| range::rank(cx, args, Lowest))
            .doc("Returns a member's rank, from the lowest score."),
        quick_read("ZREVRANK key member [WITHSCORE]", -3, |cx, args| range::rank(cx, args, Highest))
            .doc("Returns a member's rank, from the highest score."),
        reading("ZRANDMEMBER key [count [WITHSCORES]]", -2, members::random::<SortedSets>)
            .doc("Returns random members, which may repeat if the count is negative."),
        reading("ZSCAN key cursor [MATCH pattern] [COUNT count]", -3, members::scan::<SortedSets>)
            .doc("Iterates over the members and their scores."),

        reading("ZRANGE key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", -4,
            |cx, args| range::read(cx, args, None))
            .doc("Returns a range of members by rank, score or name."),
        reading("ZREVRANGE key start stop [WITHSCORES]", -4, |cx, args| range::read(cx, args, Some((Rank, Highest))))
            .doc("Returns a range of members by rank, highest first."),
        reading("ZRANGEBYSCORE key min max [WITHSCORES] [LIMIT offset count]", -4,
            |cx, args| range::read(cx, args, Some((Score, Lowest))))
            .doc("Returns a range of members by score."),
        reading("ZREVRANGEBYSCORE key max min [WITHSCORES] [LIMIT offset count]", -4,
            |cx, args| range::read(cx, args, Some((Score, Highest))))
            .doc("Returns a range of members by score, highest first."),
        reading("ZRANGEBYLEX key min max [LIMIT offset count]", -4,
            |cx, args| range::read(cx, args, Some((Lex, Lowest))))
            .doc("Returns a range of members by name, where all scores are equal."),
        reading("ZREVRANGEBYLEX key max min [LIMIT offset count]", -4,
            |cx, args| range::read(cx, args, Some((Lex, Highest))))
            .doc("Returns a range of members by name, last first, where all scores are equal."),
        Command::new("ZRANGESTORE dst src min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]", -5, F::GROW, range::store)
            .key(KeyUse::OVERWRITE).keys(KeySpec::at(2, KeyUse::READ)).logs_state().doc("Stores a range of members."),
        quick_read("ZCOUNT key min max", 4, |cx, args| range::count(cx, args, Score))
            .doc("Counts the members in a range of scores."),
        quick_read("ZLEXCOUNT key min max", 4, |cx, args| range::count(cx, args, Lex))
            .doc("Counts the members in a range of names, where all scores are equal."),
        trimming("ZREMRANGEBYRANK key start stop", |cx, args| range::remove(cx, args, Rank))
            .doc("Removes a range of members by rank."),
        trimming("ZREMRANGEBYSCORE key min max", |cx, args| range::remove(cx, args, Score))
            .doc("Removes a range of members by score."),
        trimming("ZREMRANGEBYLEX key min max", |cx, args| range::remove(cx, args, Lex))
            .doc("Removes a range of members by name, where all scores are equal."),

        popping("ZPOPMIN key [count]", |cx, args| pop::pop(cx, args, Lowest))
            .doc("Removes and returns the members with the lowest scores."),
        popping("ZPOPMAX key [count]", |cx, args| pop::pop(cx, args, Highest))
            .doc("Removes and returns the members with the highest scores."),
        waiting("BZPOPMIN key [key ...] timeout", |cx, args| pop::wait(cx, args, Lowest))
            .doc("Pops the lowest member of the first sorted set that exists, or waits for one."),
        waiting("BZPOPMAX key [key ...] timeout", |cx, args| pop::wait(cx, args, Highest))
            .doc("Pops the highest member of the first sorted set that exists, or waits for one."),
        Command::new("ZMPOP numkeys key [key ...] <MIN | MAX> [COUNT count]", -4, F::WRITE,
            |cx, args| pop::many(cx, args, false))
            .keys(KeySpec::counted(1, KeyUse::TAKE)).doc("Pops members of the first sorted set that exists."),
        Command::new("BZMPOP timeout numkeys key [key ...] <MIN | MAX> [COUNT count]", -5, F::WRITE | F::BLOCKING,
            |cx, args| pop::many(cx, args, true))
            .keys(KeySpec::counted(2, KeyUse::TAKE)).doc("Pops members of the first sorted set that exists, or waits for one."),

        combining("ZUNION numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] \
            [WITHSCORES]", |cx, args| combine::read(cx, args, Union))
            .doc("Returns the members that are in any of the sets."),
        combining("ZINTER numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] \
            [WITHSCORES]", |cx, args| combine::read(cx, args, Intersection))
            .doc("Returns the members that are in all of the sets."),
        combining("ZDIFF numkeys key [key ...] [WITHSCORES]", |cx, args| combine::read(cx, args, Difference))
            .doc("Returns the members of the first set that are in none of the others."),
        combining("ZINTERCARD numkeys key [key ...] [LIMIT limit]", combine::count_common)
            .doc("Counts the members that are in all of the sets."),
        storing("ZUNIONSTORE destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
            [AGGREGATE <SUM | MIN | MAX | COUNT>]", |cx, args| combine::store(cx, args, Union))
            .doc("Stores the union of sorted sets."),
        storing("ZINTERSTORE destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
            [AGGREGATE <SUM | MIN | MAX | COUNT>]", |cx, args| combine::store(cx, args, Intersection))
            .doc("Stores the intersection of sorted sets."),
        storing("ZDIFFSTORE destination numkeys key [key ...]", |cx, args| combine::store(cx, args, Difference))
            .doc("Stores the difference of sorted sets."),
    ];
    Family { group: "sorted-set", categories: Categories::SORTEDSET, commands }
}
