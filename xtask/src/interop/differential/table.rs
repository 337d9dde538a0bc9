//! Checks of Ebb's command table: that the templates cover it, and that it says what Redis's does.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use ebb_resp::Frame;

use super::command::Command;
use super::compare::contrast;
use super::normal::items_mut;
use crate::client::Client;

/// Commands that have no template, with their subcommands, and why.
const NOT_COMPARED: &[(&str, &str)] = &[
    ("delifeq", "it is Valkey's; Redis has no such command"),
    ("memory|curve memory|advise memory|why memory|prefixes memory|expiries", "only Ebb has them"),
    ("keyrule bless", "Redis 8.8 has no such commands"),
    ("quit shutdown", "they end the connection or the server"),
    ("monitor", "its lines hold times and addresses"),
    ("debug pfdebug pfselftest script|debug", "they show one server's internals"),
    ("cluster asking readonly readwrite module", "Ebb has no cluster mode and no modules"),
    (
        "save bgsave bgrewriteaof lastsave dump restore restore-asking migrate function|dump \
         function|restore",
        "they depend on files, the clock or one server's encodings",
    ),
    ("replicaof slaveof sync psync replconf role failover", "they need a second server"),
];

/// Commands, and subcommands as `command|subcommand`.
pub fn names(client: &mut Client) -> Result<BTreeSet<String>> {
    let list = client.run("COMMAND LIST")?;
    Ok(list.items().iter().map(|name| name.to_string().to_lowercase()).collect())
}

pub fn print_exemptions(names: &BTreeSet<String>) {
    for &(exempt, reason) in NOT_COMPARED {
        let exempt: Vec<_> = exempt.split(' ').filter(|&name| names.contains(name)).collect();
        if !exempt.is_empty() {
            println!("not compared: {} ({reason})", exempt.join(", "));
        }
    }
}

pub fn check_coverage(names: &BTreeSet<String>, samples: &[Command]) -> Result<()> {
    let both_names = |it: &Command| [it.name(), format!("{}|{}", it.name(), it.word(1))];
    let covered: BTreeSet<_> = samples.iter().flat_map(both_names).collect();
    let is_exempt = |name: &str| {
        let mut exempt = NOT_COMPARED.iter().flat_map(|entry| entry.0.split(' '));
        exempt.any(|exempt| name == exempt || name.split('|').next() == Some(exempt))
    };
    let missing: Vec<_> = names.iter().filter(|&name| !covered.contains(name) && !is_exempt(name)).collect();
    ensure!(missing.is_empty(), "no form in interop/templates, and no reason why: {missing:?}");
    Ok(())
}

/// Arity, flags, first key, last key, step and ACL categories.
pub fn check_info(shared: &BTreeSet<String>, ebb: &mut Client, redis: &mut Client) -> Result<()> {
    let questions = shared.iter().map(|name| (name.clone(), Command::new(["COMMAND", "INFO", name])));
    check_answers(questions, ebb, redis, |mut reply| {
        let Some(info) = items_mut(&mut reply).first_mut() else { return reply };
        items_mut(info).iter_mut().for_each(|field| items_mut(field).sort());
        Frame::Array(info.items().iter().take(7).cloned().collect())
    })
}

/// Each key, with the flags that decide which ACL rights it needs.
pub fn check_keys(shared: &BTreeSet<String>, samples: &[Command], ebb: &mut Client, redis: &mut Client) -> Result<()> {
    let prefix = Command::new(["COMMAND", "GETKEYSANDFLAGS"]).words;
    let samples = samples.iter().filter(|it| it.words.len() < 30 && shared.contains(&it.name()));
    let questions = samples.map(|it| (it.name(), Command::new(prefix.iter().chain(&it.words))));
    check_answers(questions, ebb, redis, |mut reply| {
        for flags in items_mut(&mut reply).iter_mut().filter_map(|key| items_mut(key).get_mut(1)) {
            let has = |names: &[&str]| flags.items().iter().any(|flag| names.contains(&&*flag.to_string()));
            *flags = Frame::Array([has(&["access"]), has(&["insert", "update", "delete"])].map(Frame::Boolean).into());
        }
        reply
    })
}

/// Fails with the first differing answer about each command.
fn check_answers(
    questions: impl Iterator<Item = (String, Command)>,
    ebb: &mut Client,
    redis: &mut Client,
    essence: fn(Frame) -> Frame,
) -> Result<()> {
    let mut differences = BTreeMap::new();
    for (name, question) in questions {
        let ebb = essence(ebb.call(&question.words)?);
        let redis = essence(redis.call(&question.words)?);
        if ebb != redis {
            let describe = || format!("{question}\n{}", contrast(&ebb, &redis));
            differences.entry(name).or_insert_with(describe);
        }
    }
    let differences: Vec<_> = differences.into_values().collect();
    ensure!(differences.is_empty(), "{}", differences.join("\n"));
    Ok(())
}
