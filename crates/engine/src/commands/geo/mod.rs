//! Geospatial indexes: sorted sets whose scores are geohashes.

mod area;
mod point;
mod query;
mod search;

use ebb_collections::{Scored, SortedSet};
use ebb_resp::Reply;
use smallvec::SmallVec;

use self::point::Point;
use self::query::Form;
use super::members::Collection;
use super::prelude::*;
use super::sorted_set::SortedSets;
use super::sorted_set::add::{self, Options};
use crate::command::{Begin, Handler};

fn read_point(args: &mut Args) -> Result<Point> {
    let (longitude, latitude) = (args.float()?, args.float()?);
    Point::new(longitude, latitude).ok_or_else(|| err!("invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
}

/// The meters in a unit.
fn read_unit(args: &mut Args) -> Result<f64> {
    args.choice(&[("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)])
        .map_err(|_| err!("unsupported unit provided. please use M, KM, FT, MI"))
}

fn position(set: SortedSet, member: &[u8]) -> Option<Point> {
    set.score(member).map(Point::from_score)
}

fn write_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// A string with four decimals, in both protocols.
fn write_distance(reply: &mut Reply, distance: f64) {
    let (mut digits, mut text) = (itoa::Buffer::new(), SmallVec::<u8, 32>::new());
    let scaled = (distance * 1e4).round_ties_even() as u64;
    text.extend(digits.format(scaled / 10_000).as_bytes());
    text.push(b'.');
    text.extend(&digits.format(10_000 + scaled % 10_000).as_bytes()[1..]);
    reply.bulk(text);
}

fn add(cx: &mut Context, args: &mut Args) -> Result {
    let (key, mut options) = (args.key()?, Options::default());
    while options.read_common(args) {}
    if args.is_empty() || !args.remaining().is_multiple_of(3) || options.nx && options.xx {
        return Err(Error::SYNTAX);
    }
    let mut members = Vec::with_capacity(args.remaining() / 3);
    while !args.is_empty() {
        members.push(Scored { score: read_point(args)?.score(), member: args.bytes()? });
    }
    add::apply(cx, key, options, &members)
}

/// GEOPOS and GEOHASH.
fn describe(cx: &mut Context, args: &mut Args, found: fn(&mut Reply, Point), missing: fn(&mut Reply)) -> Result {
    let set = SortedSets::read(cx.db, args.key()?)?;
    cx.reply.array(args.remaining());
    for member in args.rest() {
        match set.and_then(|set| position(set, member)) {
            Some(point) => found(cx.reply, point),
            None => missing(cx.reply),
        }
    }
    Ok(())
}

fn distance(cx: &mut Context, args: &mut Args) -> Result {
    let (key, from, to) = (args.key()?, args.bytes()?, args.bytes()?);
    args.at_most(1)?;
    let unit = if args.is_empty() { 1.0 } else { read_unit(args)? };
    let set = SortedSets::read(cx.db, key)?;
    match set.and_then(|set| position(set, from).zip(position(set, to))) {
        Some((from, to)) => write_distance(cx.reply, from.meters_to(to) / unit),
        None => cx.reply.null(),
    }
    Ok(())
}

#[rustfmt::skip]
pub fn family() -> Family {
    use Flags as F;
    let reading = |syntax, arity, handler: Handler| Command::new(syntax, arity, F::READONLY, handler).key(KeyUse::READ);
    // STORE may be repeated, and the last one counts, so the key specifications cannot say what to lock.
    let may_store = |syntax, words: usize, handler: Handler| {
        let after = |word| KeySpec { begin: Begin::Keyword { word, from: words }, ..KeySpec::at(0, KeyUse::OVERWRITE) };
        Command::new(syntax, -(words as i32), F::GROW | F::ALL_SHARDS | F::LOGS_STATE, handler)
            .key(KeyUse::READ).keys(after("STORE")).keys(after("STOREDIST")).event("georadiusstore")
    };
    let commands = vec![
        Command::new("GEOADD key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]", -5, F::GROW, add)
            .key(KeyUse::EDIT).doc("Adds members at positions, or moves them."),
        reading("GEOPOS key [member ...]", -2, |cx, args| describe(cx, args, write_point, Reply::null_array))
            .doc("Returns members' longitudes and latitudes."),
        reading("GEOHASH key [member ...]", -2,
            |cx, args| describe(cx, args, |reply, point| reply.bulk(point.text()), Reply::null))
            .doc("Returns members' positions as standard geohashes."),
        reading("GEODIST key member1 member2 [M | KM | FT | MI]", -4, distance)
            .doc("Returns the distance between two members."),
        reading("GEOSEARCH key <FROMMEMBER member | FROMLONLAT longitude latitude> \
            <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> \
            [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]", -7,
            |cx, args| search::search(cx, args, Form::Search, false))
            .doc("Returns the members in a circle or box."),
        Command::new("GEOSEARCHSTORE destination source <FROMMEMBER member | FROMLONLAT longitude latitude> \
            <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> \
            [ASC | DESC] [COUNT count [ANY]] [STOREDIST]", -8, F::GROW | F::LOGS_STATE,
            |cx, args| search::search(cx, args, Form::Search, true))
            .key(KeyUse::OVERWRITE).keys(KeySpec::at(2, KeyUse::READ)).doc("Stores the members in a circle or box."),
        may_store("GEORADIUS key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
            [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", 6,
            |cx, args| search::search(cx, args, Form::AroundPoint, true))
            .doc("Returns or stores the members near a position."),
        reading("GEORADIUS_RO key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
            [COUNT count [ANY]] [ASC | DESC]", -6,
            |cx, args| search::search(cx, args, Form::AroundPoint, false))
            .doc("Returns the members near a position."),
        may_store("GEORADIUSBYMEMBER key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
            [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", 5,
            |cx, args| search::search(cx, args, Form::AroundMember, true))
            .doc("Returns or stores the members near a member."),
        reading("GEORADIUSBYMEMBER_RO key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
            [COUNT count [ANY]] [ASC | DESC]", -5,
            |cx, args| search::search(cx, args, Form::AroundMember, false))
            .doc("Returns the members near a member."),
    ];
    Family { group: "geo", categories: Categories::GEO, commands }
}
