//! COMMAND, and each command's HELP: the command table, as clients read it.

use bitflags::Flags as Named;
use ebb_resp::Reply;

use super::prelude::*;
use crate::acl;
use crate::command::{Begin, Find, Names, TABLE, Unresolved};
use crate::glob;

pub fn help(cx: &mut Context, _: &mut Args) -> Result {
    let parent = TABLE.by_name(cx.db.env.command.name.trim_end_matches("|help").as_bytes()).ok_or(Error::SYNTAX)?;
    cx.reply.array(1 + 2 * parent.subcommands.len());
    cx.reply.status(format!("{} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:", parent.name.to_uppercase()));
    for command in TABLE.subcommands(parent) {
        cx.reply.status(&command.syntax[parent.name.len() + 1..]);
        cx.reply.status(format!("    {}", command.summary));
    }
    Ok(())
}

fn top_level(names: &Names) -> impl Iterator<Item = &'static Command> {
    TABLE.all().iter().filter(|command| names.has(command))
}

/// Writes a set of flags by their names. Redis writes those of two letters in capitals.
fn write_flags(reply: &mut Reply, prefix: &str, flags: impl Named) {
    reply.set(flags.iter_names().count());
    for (name, _) in flags.iter_names() {
        let letters = name.bytes().map(|letter| if name.len() == 2 { letter } else { letter.to_ascii_lowercase() });
        reply.status(prefix.bytes().chain(letters).collect::<smallvec::SmallVec<u8, 32>>());
    }
}

fn write_step(reply: &mut Reply, step: &str, kind: &str, word: Option<&str>, numbers: &[(&str, i64)]) {
    reply.bulk(step);
    reply.map(2);
    ["type", kind, "spec"].into_iter().for_each(|text| reply.bulk(text));
    reply.map(numbers.len() + word.iter().len());
    word.into_iter().flat_map(|word| ["keyword", word]).for_each(|text| reply.bulk(text));
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.int(number);
    }
}

fn write_key_spec(reply: &mut Reply, spec: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    write_flags(reply, "", spec.usage);
    match spec.begin {
        Begin::Parsed(_) => write_step(reply, "begin_search", "unknown", None, &[]),
        Begin::Index(index) | Begin::Unless(index, _) => {
            write_step(reply, "begin_search", "index", None, &[("index", index as i64)])
        }
        Begin::Keyword { word, from } => {
            write_step(reply, "begin_search", "keyword", Some(word), &[("startfrom", from as i64)])
        }
    }
    let (kind, numbers) = match spec.find {
        Find::Range { last, step, limit } => {
            ("range", [("lastkey", last as i64), ("keystep", step as i64), ("limit", limit as i64)])
        }
        Find::Counted { step } => ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)]),
    };
    write_step(reply, "find_keys", kind, None, &numbers);
}

/// The first key, the last and the step, of those keys that have fixed places.
fn key_range(command: &Command) -> [i64; 3] {
    let ranges = command.keys.iter().filter_map(|spec| match (spec.begin, spec.find) {
        (Begin::Index(first) | Begin::Unless(first, _), Find::Range { last, step, .. }) => {
            Some([first as i64, if last < 0 { last as i64 } else { first as i64 + last as i64 }, step as i64])
        }
        _ => None,
    });
    ranges.reduce(|[first, ..], [_, last, step]| [first, last, step]).unwrap_or_default()
}

fn write_info(reply: &mut Reply, command: &Command) {
    reply.array(10);
    reply.bulk(&command.name);
    reply.int(command.arity.into());
    write_flags(reply, "", command.flags & Flags::PUBLIC);
    key_range(command).into_iter().for_each(|number| reply.int(number));
    write_flags(reply, "@", command.categories);
    reply.set(0);
    reply.set(command.keys.len());
    command.keys.iter().for_each(|spec| write_key_spec(reply, spec));
    if command.subcommands.is_empty() {
        reply.set(0)
    } else {
        reply.array(command.subcommands.len())
    }
    TABLE.subcommands(command).for_each(|subcommand| write_info(reply, subcommand));
}

fn write_docs(reply: &mut Reply, commands: &[&Command]) {
    reply.map(commands.len());
    for command in commands {
        if reply.overflowed() {
            break;
        }
        reply.bulk(&command.name);
        let usage = command.syntax.splitn(command.words + 1, ' ').nth(command.words);
        reply.map(2 + usage.iter().len() + usize::from(!command.subcommands.is_empty()));
        ["summary", command.summary, "group", command.group].into_iter().for_each(|text| reply.bulk(text));
        if let Some(usage) = usage {
            // One argument that displays as the whole syntax, which is what redis-cli needs for its hints.
            reply.bulk("arguments");
            reply.array(1);
            reply.map(3);
            ["name", "arguments", "type", "string", "display_text", usage]
                .into_iter()
                .for_each(|text| reply.bulk(text));
        }
        if !command.subcommands.is_empty() {
            reply.bulk("subcommands");
            write_docs(reply, &TABLE.subcommands(command).collect::<Vec<_>>());
        }
    }
}

/// The commands that the arguments name, or with none, all.
fn named(cx: &Context, args: &mut Args) -> Vec<Option<&'static Command>> {
    let names = &cx.db.config().command_names;
    if args.is_empty() {
        top_level(names).map(Some).collect()
    } else {
        args.rest().map(|name| names.command(name)).collect()
    }
}

fn info(cx: &mut Context, args: &mut Args) -> Result {
    let commands = named(cx, args);
    cx.reply.array(commands.len());
    for command in commands {
        match command {
            _ if cx.reply.overflowed() => break,
            Some(command) => write_info(cx.reply, command),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

fn docs(cx: &mut Context, args: &mut Args) -> Result {
    let commands: Vec<_> = named(cx, args).into_iter().flatten().collect();
    write_docs(cx.reply, &commands);
    Ok(())
}

fn count(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.count(top_level(&cx.db.config().command_names).count());
    Ok(())
}

fn list(cx: &mut Context, args: &mut Args) -> Result {
    let with_subcommands = |command| std::iter::once(command).chain(TABLE.subcommands(command));
    let mut commands: Vec<_> = top_level(&cx.db.config().command_names).flat_map(with_subcommands).collect();
    if args.flag("filterby") {
        let (filter, operand) = (args.word().ok_or(Error::SYNTAX)?, args.bytes()?);
        match &*filter {
            b"module" => commands.clear(),
            b"aclcat" => {
                let category = acl::category(operand);
                commands.retain(|command| category.is_some_and(|category| command.categories.contains(category)));
            }
            b"pattern" => {
                let pattern = operand.to_ascii_lowercase();
                commands.retain(|command| glob::matches(&pattern, command.name.as_bytes()));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    args.finish()?;
    cx.reply.bulks(commands.iter().map(|command| &command.name));
    Ok(())
}

fn getkeys(cx: &mut Context, args: &mut Args, with_flags: bool) -> Result {
    let request = args.request().skip(2);
    let resolved = cx.db.config().command_names.resolve(request);
    let command = resolved.map_or_else(Unresolved::command, Some).ok_or_else(|| err!("Invalid command specified"))?;
    let keys: Vec<_> = command.keys_in(request).collect();
    if command.keys.iter().all(|spec| spec.usage == KeyUse::NOT_KEY) {
        return Err(err!("The command has no key arguments"));
    } else if resolved.is_err() {
        return Err(err!("Invalid number of arguments specified for command"));
    } else if keys.is_empty() && !command.is(Flags::NO_MANDATORY_KEYS) {
        return Err(err!("Invalid arguments specified for command"));
    }
    cx.reply.array(keys.len());
    for (name, usage) in keys {
        if with_flags {
            cx.reply.array(2);
            cx.reply.bulk(name);
            write_flags(cx.reply, "", usage);
        } else {
            cx.reply.bulk(name);
        }
    }
    Ok(())
}

pub fn family() -> Family {
    let any = Flags::ANYTIME;
    let commands = vec![
        Command::new("COMMAND", -1, any, info).doc("Describes every command."),
        Command::sub("COMMAND INFO [command ...]", -2, any, info).doc("Describes commands."),
        Command::sub("COMMAND DOCS [command ...]", -2, any, docs).doc("Returns commands' summaries and syntax."),
        Command::sub("COMMAND COUNT", 2, any, count).doc("Counts the commands."),
        Command::sub("COMMAND LIST [FILTERBY MODULE name | ACLCAT category | PATTERN pattern]", -2, any, list)
            .doc("Lists commands' names."),
        Command::sub("COMMAND GETKEYS command [argument ...]", -3, any, |cx, args| getkeys(cx, args, false))
            .doc("Picks out a command's keys."),
        Command::sub("COMMAND GETKEYSANDFLAGS command [argument ...]", -3, any, |cx, args| getkeys(cx, args, true))
            .doc("Picks out a command's keys, with the use of each."),
    ];
    Family { group: "server", categories: Categories::CONNECTION, commands }
}
