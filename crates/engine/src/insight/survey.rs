//! What the keys are like, from a few thousand of them.
//!
//! Neighbours in the table have nothing in common but their hash, so a run of buckets is a fair sample.

use std::collections::BTreeMap;

use ebb_store::{Place, TABLE_BYTES_PER_KEY, UnixMillis};

use crate::keyspace::Keyspace;
use crate::sampler::{NAME_LEN, Use};
use crate::stats::Stat;

/// With no more keys than this, all are seen.
const SAMPLE: usize = 4096;
/// The ends of the spans that upcoming expiries are counted in, in seconds.
const HORIZONS: [i64; 8] = [1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400];

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub keys: f64,
    pub bytes: f64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.keys += other.keys;
        self.bytes += other.bytes;
    }
}

/// The last three are since the statistics were reset.
#[derive(Default)]
pub struct Prefix {
    pub held: Amount,
    pub keys_with_ttl: f64,
    pub hits: f64,
    pub evictions: f64,
    /// Keys created, less those that left.
    pub growth: f64,
}

impl Prefix {
    pub fn ttl_share(&self) -> f64 {
        if self.held.keys > 0.0 { self.keys_with_ttl / self.held.keys } else { 0.0 }
    }
}

/// A name up to its `depth`th separator, or its last if it has fewer. Other marks separate only where it has no colon.
fn prefix_of(name: &[u8], depth: usize) -> &[u8] {
    let name = &name[..name.len().min(NAME_LEN)];
    let marks: &[u8] = if name.contains(&b':') { b":" } else { b"/|._-" };
    // A leading mark, as in a path or Django's `:1:`, ends nothing.
    let ends = (1..name.len()).filter(|&index| marks.contains(&name[index]));
    &name[..ends.take(depth).last().map_or(0, |index| index + 1)]
}

/// Visits live keys of every database, each with what it stands for. It needs every shard.
fn survey(keyspace: &mut Keyspace, mut visit: impl FnMut(&[u8], Option<UnixMillis>, Amount)) {
    let total: usize = keyspace.occupied().into_iter().map(|db| keyspace.tally(db).keys).sum();
    let mut places = Vec::<Place>::new();
    for store in keyspace.locks.iter_mut().map(|shard| &mut shard.store) {
        for db in store.occupied().to_vec() {
            let (keys, mut cursor) = (store.tally(db).keys, store.random_cursor(db, &mut keyspace.env.rng));
            store.sample(db, &mut cursor, false, (keys * SAMPLE).div_ceil(total), |place, _| places.push(place));
            let keys = keys as f64 / places.len() as f64;
            for place in places.drain(..).filter(|place| !place.is_expired(keyspace.env.now)) {
                let bytes = keys * (store.footprint(&place) + TABLE_BYTES_PER_KEY) as f64;
                visit(store.key(&place), place.deadline(), Amount { keys, bytes });
            }
        }
    }
}

/// The largest first.
pub fn prefixes(keyspace: &mut Keyspace, depth: usize) -> Vec<(Vec<u8>, Prefix)> {
    let mut prefixes = BTreeMap::<Vec<u8>, Prefix>::new();
    let mut count = |name: &[u8], add: &dyn Fn(&mut Prefix)| match prefixes.get_mut(prefix_of(name, depth)) {
        Some(prefix) => add(prefix),
        None => add(prefixes.entry(prefix_of(name, depth).into()).or_default()),
    };
    survey(keyspace, |name, deadline, amount| {
        count(name, &|prefix| {
            prefix.held += amount;
            prefix.keys_with_ttl += deadline.map_or(0.0, |_| amount.keys);
        });
    });
    keyspace.data.sampler.reservoirs.visit(|kind, name, uses| {
        count(name, &|prefix| match kind {
            Use::Hit => prefix.hits += uses,
            Use::Eviction => (prefix.evictions, prefix.growth) = (prefix.evictions + uses, prefix.growth - uses),
            Use::Creation => prefix.growth += uses,
            Use::Deletion => prefix.growth -= uses,
        });
    });
    // The totals are known exactly.
    let scale = |stat, of: fn(&Prefix) -> f64| {
        keyspace.env.server.stats.total(stat) as f64 / prefixes.values().map(of).sum::<f64>().max(1.0)
    };
    let (hits, evictions) = (scale(Stat::Hits, |it| it.hits), scale(Stat::EvictedKeys, |it| it.evictions));
    let mut prefixes: Vec<_> = prefixes.into_iter().collect();
    prefixes.iter_mut().for_each(|(_, it)| (it.hits, it.evictions) = (it.hits * hits, it.evictions * evictions));
    prefixes.retain(|(_, it)| it.held.keys + it.hits + it.evictions > 0.0);
    prefixes.sort_by(|(_, a), (_, b)| b.held.bytes.total_cmp(&a.held.bytes));
    prefixes
}

/// What expires within so many seconds and no sooner span; and last, with none, what expires later still.
pub fn upcoming_expiries(keyspace: &mut Keyspace) -> Vec<(Option<i64>, Amount)> {
    let ends = HORIZONS.into_iter().map(Some).chain([None]);
    let (mut spans, now): (Vec<_>, _) = (ends.map(|end| (end, Amount::default())).collect(), keyspace.now());
    survey(keyspace, |_, deadline, amount| {
        if let Some(deadline) = deadline {
            spans[HORIZONS.partition_point(|seconds| seconds * 1000 < deadline.0 - now.0)].1 += amount;
        }
    });
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_at_a_separator() {
        for (name, depth, prefix) in [
            ("user:1:cart", 1, "user:"),
            ("user:1:cart", 5, "user:1:"),
            ("rate-limit:10.0.0.1", 2, "rate-limit:"),
            (":1:views", 1, ":1:"),
            ("/img/a.png", 1, "/img/"),
            ("session_9", 1, "session_"),
            ("plain", 1, ""),
            ("", 1, ""),
        ] {
            assert_eq!(prefix_of(name.as_bytes(), depth), prefix.as_bytes(), "{name}");
        }
    }
}
