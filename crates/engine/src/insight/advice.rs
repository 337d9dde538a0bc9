//! MEMORY ADVISE: the measurements, as sentences.

use ebb_resp::words::quote;
use ebb_store::Tally;

use super::units::{ByteSize, Count, Percent};
use super::{Curve, Insight, prefixes};
use crate::config::Order;
use crate::keyspace::Keyspace;
use crate::stats::Stat;

/// A smaller difference in miss ratio may be the sample's own error.
const NOTICEABLE: f64 = 0.01;
/// Fewer keys than this are not worth a warning.
const MANY_KEYS: u64 = 1000;

/// One sentence or two to a line. It needs every shard.
pub fn advise(insight: &Insight, db: &mut Keyspace) -> Vec<String> {
    let tally: Tally = db.occupied().into_iter().map(|index| db.tally(index)).sum();
    let curve = insight.curve(db);
    let (used, limit, policy) =
        (ByteSize(db.env.server.memory.used()), db.config().maxmemory, db.config().maxmemory_policy);
    let mut lines = vec![match limit {
        0 => format!("Ebb uses {used} for {} keys, and has no limit.", Count(tally.keys as u64)),
        _ => format!(
            "Ebb uses {used} of {} for {} keys, under {}.",
            ByteSize(limit),
            Count(tally.keys as u64),
            policy.name()
        ),
    }];
    match curve {
        Ok(curve) => lines.extend(sizing(&curve, limit > 0).into_iter().chain(best_rival(&curve, policy.name()))),
        Err(why) => lines.push(format!("There is no advice on size or policy; {why}.")),
    }
    lines.extend(warnings(insight, db, &tally).into_iter().map(|warning| format!("Warning: {warning}")));
    lines
}

fn sizing(curve: &Curve, has_limit: bool) -> Vec<String> {
    let (smaller, [(_, now), larger @ ..]) = curve.points.split_at(curve.points.len() / 2) else { return Vec::new() };
    let at = |&(bytes, ratio): &(usize, f64)| format!("{} would miss {}", ByteSize(bytes), Percent(ratio));
    let mut lines = vec![format!("Of {} recent reads, {} missed.", Count(curve.reads as u64), Percent(*now))];
    let (twice, most) = (&larger[0], &larger[larger.len() - 1]);
    if has_limit {
        lines.push(match larger.iter().find(|(_, ratio)| ratio - most.1 < NOTICEABLE) {
            _ if now - most.1 < NOTICEABLE => format!("More memory would not help: even {}.", at(most)),
            Some(enough) if enough == twice => format!("With twice the memory, {}. More would not help.", at(twice)),
            enough => format!("With twice the memory, {}, and {}.", at(twice), at(enough.unwrap_or(most))),
        });
    }
    lines.push(match smaller.iter().find(|(_, ratio)| ratio - now < NOTICEABLE) {
        Some(least) => format!("Less memory would do nearly as well: {}.", at(least)),
        None => format!("With half the memory, {}.", at(&smaller[smaller.len() - 1])),
    });
    lines
}

fn best_rival(curve: &Curve, present: &str) -> Option<String> {
    let (now, mut rivals) = (curve.points[curve.points.len() / 2].1, curve.rivals.clone());
    rivals.sort_by(|a, b| a.1.total_cmp(&b.1));
    let each: Vec<_> =
        rivals.iter().map(|(policy, ratio)| format!("{} would miss {}", policy.name(), Percent(*ratio))).collect();
    let &(best, ratio) = rivals.first()?;
    let verdict = if now - ratio >= NOTICEABLE { format!("Try {}", best.name()) } else { format!("Keep {present}") };
    Some(format!("At this size, {}. {verdict}.", each.join(", and ")))
}

fn warnings(insight: &Insight, db: &mut Keyspace, tally: &Tally) -> Vec<String> {
    let (server, limit, policy) = (db.env.server, db.config().maxmemory, db.config().maxmemory_policy);
    let (mut warnings, with_ttl) = (Vec::new(), tally.volatile_bytes as f64 / tally.bytes.max(1) as f64);
    let fullness = server.memory.charged() as f64 / limit.max(1) as f64;
    if limit > 0 && policy.volatile && tally.keys > 0 && with_ttl < 0.5 {
        warnings.push(format!(
            "{} evicts only keys with a TTL, and those hold {} of the data. Once they are gone, writes are refused. Set \
             more TTLs, or use an allkeys policy.",
            policy.name(),
            Percent(with_ttl)
        ));
    } else if limit > 0 && policy.order == Order::None && fullness > 0.9 {
        warnings.push(format!(
            "memory is {} full, and noeviction refuses writes at the limit.",
            Percent(fullness.min(1.0))
        ));
    }
    if let Some(refused) = server.stats.errors().get("OOM") {
        warnings.push(format!("{} commands were refused for want of memory.", Count(*refused)));
    }
    for (name, prefix) in prefixes(db, 1).into_iter().take_while(|(_, it)| it.held.bytes >= tally.bytes as f64 / 20.0) {
        let growth = prefix.growth.min(prefix.held.keys);
        if prefix.keys_with_ttl == 0.0
            && prefix.evictions == 0.0
            && growth >= (prefix.held.keys / 10.0).max(MANY_KEYS as f64)
        {
            let subject =
                if name.is_empty() { "keys with no prefix".into() } else { format!("keys under {}", quote(&name)) };
            let (growth, bytes) = (Count(growth as u64), ByteSize(prefix.held.bytes as usize));
            warnings.push(format!("{subject} have no TTL and are growing: about {growth} more, and now {bytes}."));
        }
    }
    let removed = [("expired", Stat::ExpiredKeys), ("were evicted", Stat::EvictedKeys)];
    for ((verb, stat), unread) in removed.into_iter().zip(insight.causes(db).unread()) {
        let total = server.stats.total(stat);
        if total >= MANY_KEYS && unread > total / 4 * 3 {
            let (share, total) = (Percent(unread as f64 / total as f64), Count(total));
            warnings.push(format!(
                "of {total} keys that {verb}, {share} had never been read, and may not be worth storing."
            ));
        }
    }
    warnings
}
