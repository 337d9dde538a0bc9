//! KEYRULE and BLESS.

use std::sync::Arc;

use ebb_resp::Reply;

use super::prelude::*;
use super::scan;
use crate::client::Goal;
use crate::config::{MOST_RULES, Rule};
use crate::effects::extension;
use crate::host::Nanos;
use crate::rules::Count;
use crate::server::Server;

/// Every shard has taken its keys in under the present rules. It has the reply to give then.
struct Counted(fn(&mut Reply), Arc<Server>);

impl Goal for Counted {
    fn is_reached(&self) -> bool {
        self.1.beacons().all(|(_, beacon)| !beacon.is_counting())
    }

    fn answer(&self, reply: &mut Reply) {
        (self.0)(reply);
    }
}

fn set(cx: &mut Context, args: &mut Args) -> Result {
    let (rule, rules) =
        (Rule::parse(args.rest()).map_err(|cause| Error::quoting(&[b"ERR ", cause.as_bytes()]))?, cx.db.rules());
    if rules.len() >= MOST_RULES && rules.iter().all(|other| other.prefix != rule.prefix) {
        return Err(err!("There may be up to {MOST_RULES} rules"));
    } else if !cx.db.env.is_playback && rule.feed.as_ref().is_some_and(|feed| !cx.db.can_feed(&feed.stream)) {
        return Err(Error::fixed("WRONGTYPE The FEED names a key that is not a stream"));
    } else if !cx.session.login.may_read_any_key(cx.db.env.command, args.request()) {
        // A feed shows the values of keys, and a quota or a deadline removes them.
        return Err(Error::fixed("NOPERM A key rule needs the right to read every key"));
    }
    cx.db.change_rule(&rule.prefix.clone(), Some(rule));
    cx.await_goal(args, Counted(Reply::ok, cx.engine.server.clone()), Nanos::NEVER)
}

fn delete(cx: &mut Context, args: &mut Args) -> Result {
    let prefix = args.bytes()?;
    if cx.db.rules().iter().all(|rule| *rule.prefix != *prefix) {
        cx.reply.int(0);
        return Ok(());
    }
    cx.db.change_rule(prefix, None);
    cx.await_goal(args, Counted(|reply| reply.int(1), cx.engine.server.clone()), Nanos::NEVER)
}

fn list(cx: &mut Context, _: &mut Args) -> Result {
    let (rules, reply) = (cx.db.rule_set(), &mut *cx.reply);
    let rules = rules.iter().flat_map(|rules| rules.iter());
    reply.array(rules.clone().count());
    for (class, active) in rules {
        let count: Count = cx.db.locks.iter().filter_map(|shard| Some(shard.census.as_ref()?.of_class(class))).sum();
        let (rule, feed) = (&active.rule, active.rule.feed.as_ref());
        reply.map(9);
        for (name, text) in [("prefix", Some(&rule.prefix)), ("feed", feed.map(|feed| &feed.stream))] {
            reply.bulk(name);
            reply.bulk_or_null(text);
        }
        for (name, number) in [
            ("feed-maxlen", feed.map_or(0, |feed| feed.max_len as i64)),
            ("protect", rule.protects.into()),
            ("quota", rule.quota.unwrap_or(0) as i64),
            ("default-ttl", rule.default_ttl.unwrap_or(0)),
            ("sliding", rule.sliding.unwrap_or(0)),
            ("keys", count.keys as i64),
            ("bytes", count.bytes as i64),
        ] {
            reply.bulk(name);
            reply.int(number);
        }
    }
    Ok(())
}

fn no_evict(args: &mut Args) -> Result {
    args.choice(&[("no-evict", ())])
}

fn bless(cx: &mut Context, args: &mut Args, is_on: bool) -> Result {
    let (key, ()) = (args.key()?, no_evict(args)?);
    if is_on {
        cx.db.start_census();
    }
    let changed = cx.db.write(key).bless(is_on)?;
    if changed {
        cx.db.env.log_extension(&extension::bless(key.name, is_on));
    }
    cx.reply.flag(changed);
    Ok(())
}

fn blessings(cx: &mut Context, args: &mut Args) -> Result {
    let is_blessed = cx.db.find(args.key()?, Look::Peek).ok_or(Error::NO_SUCH_KEY)?.place.is_blessed();
    cx.reply.bulks(is_blessed.then_some("NO-EVICT"));
    Ok(())
}

fn scan_blessed(cx: &mut Context, args: &mut Args) -> Result {
    let (mut cursor, (), mut wanted) = (scan::cursor(args)?, no_evict(args)?, 1024);
    while args.flag("count") {
        wanted = usize::try_from(args.int()?).ok().filter(|&count| count > 0).ok_or(Error::SYNTAX)?;
    }
    args.finish()?;
    scan::reply_page(cx.reply, |page| {
        let mut count = 0;
        // Blessed keys have no index of their own, so a page may pass over some thousands of others.
        for _ in 0..wanted.max(1024) {
            cursor = cx
                .db
                .scan(cursor, |name, place| count += place.is_blessed().then(|| page.bulk(name)).map_or(0, |()| 1));
            if cursor == 0 || count >= wanted {
                break;
            }
        }
        (cursor, count)
    });
    Ok(())
}

pub fn family() -> Family {
    let (admin, key) = (Flags::ADMIN | Flags::NOSCRIPT | Flags::ALL_SHARDS, |usage| KeySpec::at(2, usage));
    let commands = vec![
        Command::sub(
            "KEYRULE SET prefix [PROTECT] [QUOTA size] [DEFAULT-TTL seconds] [SLIDING seconds] [FEED stream maxlen]",
            -3,
            admin | Flags::WRITE,
            set,
        )
        .doc("Sets the rule for the keys that start with a prefix."),
        Command::sub("KEYRULE DEL prefix", 3, admin | Flags::WRITE, delete).doc("Deletes a rule."),
        Command::sub("KEYRULE LIST", 2, admin, list).doc("Returns each rule, with its keys and bytes."),
        Command::sub("BLESS SET key NO-EVICT", 4, Flags::GROW | Flags::FAST | Flags::ALL_SHARDS, |cx, args| {
            bless(cx, args, true)
        })
        .keys(key(KeyUse::RW))
        .acl(Categories::DANGEROUS)
        .event("bless")
        .doc("Keeps a key from being evicted."),
        Command::sub("BLESS CLEAR key NO-EVICT", 4, Flags::WRITE | Flags::FAST, |cx, args| bless(cx, args, false))
            .keys(key(KeyUse::RW))
            .acl(Categories::DANGEROUS)
            .event("unbless")
            .doc("Lets a key be evicted again."),
        Command::sub("BLESS GET key", 3, Flags::FAST, blessings)
            .keys(key(KeyUse::RO))
            .doc("Returns a key's protections."),
        Command::sub("BLESS SCAN cursor NO-EVICT [COUNT count]", -4, Flags::ALL_SHARDS, scan_blessed)
            .doc("Returns some of the blessed keys."),
    ];
    Family { group: "generic", categories: Categories::KEYSPACE, commands }
}
