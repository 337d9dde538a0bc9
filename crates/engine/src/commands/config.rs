//! CONFIG.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::config::{Change, DIRECTIVES, Directive, Origin};
use crate::glob;

fn get(cx: &mut Context, args: &mut Args) -> Result {
    let mut found = BTreeMap::new();
    for pattern in args.rest() {
        let (name, pattern) = (String::from_utf8_lossy(pattern), pattern.to_ascii_lowercase());
        match Directive::find(&name) {
            Some(directive) => _ = found.insert(name, directive),
            None => {
                let matching = DIRECTIVES.iter().filter(|directive| glob::matches(&pattern, directive.name.as_bytes()));
                found.extend(matching.map(|directive| (directive.name.as_str().into(), directive)));
            }
        }
    }
    cx.reply.map(found.len());
    for (name, directive) in found {
        cx.reply.bulk(&*name);
        cx.reply.bulk(directive.get(cx.db.config()));
    }
    Ok(())
}

fn set(cx: &mut Context, args: &mut Args) -> Result {
    let failed = |name: &str, cause: &str| {
        err!("CONFIG SET failed (possibly related to argument '{name}') - {}", quoted(cause.as_bytes()))
    };
    let may_change_protected = cx.db.config().enable_protected_configs.admits(cx.session.client.peer.is_local);
    if args.remaining() % 2 == 1 {
        return Err(Error::SYNTAX);
    }
    let mut changes: Vec<(_, &Directive, _)> = Vec::new();
    while !args.is_empty() {
        let (name, value) = (excerpt(args.bytes()?), args.bytes()?);
        let directive = Directive::find(&name)
            .ok_or_else(|| err!("Unknown option or number of arguments for CONFIG SET - '{name}'"))?;
        let value = match directive.change {
            Change::Startup => Err("can't set immutable config"),
            Change::Protected if !may_change_protected => Err("can't set protected config"),
            _ if changes.iter().any(|(_, other, _)| other.name == directive.name) => Err("duplicate parameter"),
            _ => str::from_utf8(value).map_err(|_| "argument must be UTF-8"),
        };
        changes.push((name.clone(), directive, value.map_err(|cause| failed(&name, cause))?));
    }
    let engine = cx.engine;
    cx.db.env.settle_data();
    engine.server.reconfigure(|old| {
        let mut new = old.clone();
        for (name, directive, value) in &changes {
            directive.set(&mut new, &[value], Origin::Command).map_err(|cause| failed(name, &cause))?;
        }
        new.tls_version += u64::from(changes.iter().any(|(_, directive, _)| directive.name.starts_with("tls-")));
        if new.requirepass != old.requirepass {
            new.users.require_password(&new.requirepass);
        }
        engine.server.host.reconfigure(old, &new).map(|()| new).map_err(|cause| failed(&changes[0].0, &cause))
    })?;
    cx.db.env.reload_config();
    cx.db.env.has_chores = true;
    cx.reply.ok();
    Ok(())
}

fn rewrite(cx: &mut Context, _: &mut Args) -> Result {
    cx.server().host.rewrite_config(cx.db.config()).map_err(|cause| Error::quoting(&[b"ERR ", cause.as_bytes()]))?;
    cx.reply.ok();
    Ok(())
}

fn resetstat(cx: &mut Context, _: &mut Args) -> Result {
    let engine = cx.engine;
    cx.engine.insight.reset(cx.db);
    engine.server.stats.reset();
    engine.server.memory.reset_peak();
    engine.replication.state.lock().syncs = [0; 3];
    cx.with_scripting(|_, scripting| scripting.scripts.reset_stats());
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    let admin = Flags::ADMIN | Flags::NOSCRIPT | Flags::ANYTIME;
    let commands = vec![
        Command::sub("CONFIG GET pattern [pattern ...]", -3, admin, get).doc("Returns the settings that match."),
        Command::sub("CONFIG SET name value [name value ...]", -4, admin | Flags::SECRET, set)
            .doc("Changes settings, all or none."),
        Command::sub("CONFIG REWRITE", 2, admin, rewrite).doc("Writes changed settings to the config file."),
        Command::sub("CONFIG RESETSTAT", 2, admin | Flags::ALL_SHARDS, resetstat).doc("Zeroes the statistics."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
