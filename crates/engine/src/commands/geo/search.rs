//! Finding the members in an area.

use ebb_collections::{Scored, SortedSet};
use ebb_resp::Reply;

use super::area::Area;
use super::point::Point;
use super::query::{Form, Order, Query};
use super::{write_distance, write_point};
use crate::commands::algebra::Staged;
use crate::commands::members::Collection;
use crate::commands::prelude::*;
use crate::commands::sorted_set::SortedSets;

struct Hit<'a> {
    scored: Scored<'a>,
    /// In the client's unit.
    distance: f64,
}

pub fn search(cx: &mut Context, args: &mut Args, form: Form, may_store: bool) -> Result {
    let destination = (form == Form::Search && may_store).then(|| args.key()).transpose()?;
    let set = SortedSets::read(cx.db, args.key()?)?;
    let query = Query::parse(args, set, form, may_store, destination)?;
    let hits = set.and_then(|set| find(set, &query)).unwrap_or_default();
    let Some(destination) = query.destination else {
        cx.reply.array(hits.len());
        hits.iter().for_each(|hit| write_hit(cx.reply, hit, &query));
        return Ok(());
    };
    let stored = hits.into_iter().map(|Hit { scored, distance }| match query.stores_distance {
        true => Scored { score: distance, ..scored },
        false => scored,
    });
    Staged::from_iter(stored).store(cx, destination, Kind::SortedSet)
}

fn find<'a>(set: SortedSet<'a>, query: &Query) -> Option<Vec<Hit<'a>>> {
    let (shape, unit) = query.shape?;
    let (area, count) = (Area { centre: query.centre?, shape }, query.count.unwrap_or(usize::MAX));
    let mut hits: Vec<_> = (area.cells().into_iter())
        .flat_map(|cell| set.starting_at(cell.start).take_while(move |scored| scored.score < cell.end))
        .filter_map(|scored| Some(Hit { scored, distance: area.distance(Point::from_score(scored.score))? / unit }))
        .take(if query.any { count } else { usize::MAX })
        .collect();
    // A count asks for the nearest members, unless any will do.
    match query.order.or((query.count.is_some() && !query.any).then_some(Order::Nearest)) {
        Some(Order::Nearest) => hits.sort_by(|a, b| a.distance.total_cmp(&b.distance)),
        Some(Order::Farthest) => hits.sort_by(|a, b| b.distance.total_cmp(&a.distance)),
        None => {}
    }
    hits.truncate(count);
    Some(hits)
}

fn write_hit(reply: &mut Reply, hit: &Hit, query: &Query) {
    if query.details() > 0 {
        reply.array(1 + query.details());
    }
    reply.bulk(hit.scored.member);
    if query.with_distance {
        write_distance(reply, hit.distance);
    }
    if query.with_hash {
        reply.int(hit.scored.score as i64);
    }
    if query.with_point {
        write_point(reply, Point::from_score(hit.scored.score));
    }
}
