//! The MEMORY subcommands that explain the cache: its sizing curve, its prefixes, and where a key went.

use ebb_resp::Reply;
use ebb_store::{TABLE_BYTES_PER_KEY, UnixMillis};

use super::prelude::*;
use crate::config::Order;
use crate::insight;
use crate::insight::units::{ByteSize, Millis};
use crate::keyspace::{Found, Keyspace};
use crate::sampler::{Cause, Fate};

fn curve(cx: &mut Context, _: &mut Args) -> Result {
    let points = cx.engine.insight.curve(cx.db).map_err(|why| err!("{why}"))?.points;
    cx.reply.array(points.len());
    for (bytes, miss_ratio) in points {
        cx.reply.array(2);
        cx.reply.count(bytes);
        write_share(cx.reply, miss_ratio);
    }
    Ok(())
}

/// No estimate is good to more places.
fn write_share(reply: &mut Reply, share: f64) {
    reply.double((share * 1e4).round() / 1e4);
}

pub fn advise(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.verbatim(b"txt", insight::advise(&cx.engine.insight, cx.db).join("\n") + "\n");
    Ok(())
}

fn prefixes(cx: &mut Context, args: &mut Args) -> Result {
    let (mut count, mut depth) = (20, 1);
    while !args.is_empty() {
        let option = if args.choice(&[("count", true), ("depth", false)])? { &mut count } else { &mut depth };
        *option = args.int_in(1..=i32::MAX.into())? as usize;
    }
    let mut prefixes = insight::prefixes(cx.db, depth);
    prefixes.truncate(count);
    cx.reply.array(prefixes.len());
    for (name, prefix) in prefixes {
        cx.reply.map(6);
        cx.reply.bulk("prefix");
        cx.reply.bulk(name);
        write_estimates(cx.reply, [("keys", prefix.held.keys), ("bytes", prefix.held.bytes)]);
        cx.reply.bulk("ttl-share");
        write_share(cx.reply, prefix.ttl_share());
        write_estimates(cx.reply, [("hits", prefix.hits), ("evictions", prefix.evictions)]);
    }
    Ok(())
}

fn write_estimates(reply: &mut Reply, estimates: [(&str, f64); 2]) {
    for (name, estimate) in estimates {
        reply.bulk(name);
        reply.int(estimate.round() as i64);
    }
}

fn expiries(cx: &mut Context, _: &mut Args) -> Result {
    let spans = insight::upcoming_expiries(cx.db);
    cx.reply.array(spans.len());
    for (seconds, amount) in spans {
        cx.reply.map(3);
        cx.reply.bulk("within-seconds");
        cx.reply.int(seconds.unwrap_or(-1));
        write_estimates(cx.reply, [("keys", amount.keys), ("bytes", amount.bytes)]);
    }
    Ok(())
}

enum Fact {
    Text(&'static str),
    Number(i64),
}

/// What MEMORY WHY says: a word, a sentence, and the same in fields.
struct Story {
    state: &'static str,
    summary: String,
    facts: Vec<(&'static str, Fact)>,
}

fn why(cx: &mut Context, args: &mut Args) -> Result {
    let key = args.key()?;
    let Story { state, summary, facts } = match cx.db.find(key, Look::Peek) {
        Some(found) => story_of_live(cx.db, &found),
        None => {
            let shard = cx.db.shard(key);
            story_of_absent(cx.db, shard.probe.fate(&shard.store, cx.db.env.db, key))
        }
    };
    let rules = cx.db.rule_set();
    cx.reply.map(3 + facts.len());
    ["state", state, "summary", &summary].into_iter().for_each(|word| cx.reply.bulk(word));
    for (name, fact) in facts {
        cx.reply.bulk(name);
        match fact {
            Fact::Text(text) => cx.reply.bulk(text),
            Fact::Number(number) => cx.reply.int(number),
        }
    }
    cx.reply.bulk("rule");
    cx.reply.bulk_or_null(rules.as_ref().and_then(|rules| rules.rule_of(key.name)).map(|rule| &rule.prefix));
    Ok(())
}

fn seconds(count: u64) -> String {
    if count < 2 {
        format!("under {}", ["a second", "2 seconds"][count as usize])
    } else {
        Millis(count * 1000).to_string()
    }
}

fn story_of_live(db: &Keyspace, Found { shard, place }: &Found) -> Story {
    let bytes = db.locks.get(*shard).store.footprint(place) + TABLE_BYTES_PER_KEY;
    let (idle, ttl) = (db.env.stamper.idle_seconds(place.stamp()), place.deadline().map(|it| it.0 - db.now().0));
    let policy = db.config().maxmemory_policy;
    let (store, census) = (&db.locks.get(*shard).store, db.locks.get(*shard).census.as_ref());
    let class = census.map(|census| (census, census.rules.class_of(store.key(place))));
    let is_protected = class.is_some_and(|(census, class)| census.is_protected(class, place));
    let has_quota = class.is_some_and(|(census, class)| census.rules.get(class).rule.quota.is_some());
    let is_evictable = (db.config().maxmemory > 0 || has_quota)
        && !is_protected
        && policy.order != Order::None
        && (!policy.volatile || ttl.is_some());
    let summary = format!(
        "It takes {}, has been idle for {}, and {}. {}",
        ByteSize(bytes),
        seconds(idle.into()),
        ttl.map_or("has no TTL".into(), |ttl| format!("expires in {}", Millis(ttl as u64))),
        if is_evictable { format!("It may be evicted by {}.", policy.name()) } else { "It cannot be evicted.".into() },
    );
    let facts = vec![
        ("bytes", Fact::Number(bytes as i64)),
        ("idle-seconds", Fact::Number(idle.into())),
        ("deadline", Fact::Number(place.deadline().map_or(-1, |deadline| deadline.0))),
        ("ttl-ms", Fact::Number(ttl.unwrap_or(-1))),
        ("evictable", Fact::Number(is_evictable.into())),
    ];
    Story { state: "live", summary, facts }
}

fn story_of_absent(db: &Keyspace, Fate { departure, since }: Fate) -> Story {
    let age = |at: UnixMillis| (db.now().0 - at.0).max(0) as u64;
    let reach = if db.config().memory_insight { since.map_or(db.env.time.uptime.millis(), age) } else { 0 };
    let mut story = match departure {
        None => {
            let summary = match db.config().memory_insight {
                true => format!(
                    "Nothing is known of it. The history reaches back {}, and never past a flush of the database.",
                    Millis(reach)
                ),
                false => "No history is kept, since memory-insight is off.".into(),
            };
            Story { state: "unknown", summary, facts: Vec::new() }
        }
        Some(departure) => {
            let ago = Millis(age(departure.at()));
            let idle = u64::from(db.env.stamper.idle_seconds(departure.stamp)).saturating_sub((ago.0 + 500) / 1000);
            let mut facts = vec![("at", Fact::Number(departure.at().0)), ("ago-ms", Fact::Number(ago.0 as i64))];
            let mut after_idling = |what: String| {
                facts.push(("idle-seconds", Fact::Number(idle as i64)));
                format!("It {what} {ago} ago, when it had been idle for {}.", seconds(idle))
            };
            let (state, summary) = match departure.cause {
                Cause::Expired => ("expired", after_idling("expired".into())),
                Cause::Evicted(policy) => {
                    let summary = after_idling(format!("was evicted by {}", policy.name()));
                    facts.push(("evicted-by", Fact::Text(policy.name())));
                    ("evicted", summary)
                }
                Cause::OverQuota => {
                    let summary = after_idling("was evicted to keep its rule's quota".into());
                    facts.push(("evicted-by", Fact::Text("quota")));
                    ("evicted", summary)
                }
                Cause::Deleted | Cause::Flushed => ("deleted", format!("A command removed it {ago} ago.")),
            };
            Story { state, summary, facts }
        }
    };
    story.facts.push(("history-ms", Fact::Number(reach as i64)));
    story
}

pub fn family() -> Family {
    let commands = vec![
        Command::sub("MEMORY CURVE", 2, Flags::empty(), curve).doc("Returns the miss ratio at other memory sizes."),
        Command::sub("MEMORY ADVISE", 2, Flags::ALL_SHARDS, advise).doc("Advises on size, policy and TTLs, in words."),
        Command::sub("MEMORY WHY key", 3, Flags::READONLY, why)
            .keys(KeySpec::at(2, KeyUse::RO))
            .doc("Says how a key stands, or when and why it went."),
        Command::sub("MEMORY PREFIXES [COUNT count] [DEPTH depth]", -2, Flags::ALL_SHARDS, prefixes)
            .acl(Categories::KEYSPACE)
            .doc("Estimates the keys, bytes, TTLs, hits and evictions of the largest prefixes."),
        Command::sub("MEMORY EXPIRIES", 2, Flags::ALL_SHARDS, expiries).doc("Estimates how much expires how soon."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
