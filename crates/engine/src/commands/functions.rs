//! FUNCTION and FCALL: libraries of named Lua functions.

use ebb_resp::Reply;
use ebb_script::{LOAD_TIMEOUT, Library};

use super::dump::{dump_functions, restore_functions};
use super::prelude::*;
use super::scripting::{Bridge, key_count, kill, run, runner};
use crate::glob;

fn fcall(cx: &mut Context, args: &mut Args) -> Result {
    cx.announce_script(args);
    cx.with_scripting(|cx, scripting| {
        let program = scripting.functions.find(args.bytes()?).ok_or_else(|| err!("Function not found"))?;
        let keys = key_count(args.int_or(i64::MIN..=i64::MAX, "Bad number of keys provided")?, args)?;
        run(cx, args, program, keys)
    })
}

fn load(cx: &mut Context, args: &mut Args) -> Result {
    let mut replace = false;
    while args.remaining() > 1 {
        replace = args.flag("replace");
        if !replace {
            return Err(err!("Unknown option given: {}", excerpt(args.bytes()?)));
        }
    }
    cx.with_scripting(|cx, scripting| {
        let (mut bridge, reply) = Bridge::new(cx, args.request());
        reply.bulk(scripting.functions.load(&mut bridge, args.bytes()?, replace, Some(LOAD_TIMEOUT))?);
        drop(bridge);
        cx.db.env.note_change();
        Ok(())
    })
}

fn delete(cx: &mut Context, args: &mut Args) -> Result {
    let name = args.bytes()?;
    if !cx.with_scripting(|_, scripting| scripting.functions.delete(name)) {
        return Err(err!("Library not found"));
    }
    cx.db.env.note_change();
    cx.reply.ok();
    Ok(())
}

fn flush(cx: &mut Context, args: &mut Args) -> Result {
    if args.remaining() > 1 {
        return Err(args.bad_subcommand());
    } else if !(args.is_empty() || args.flag("async") || args.flag("sync")) {
        return Err(err!("FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    cx.with_scripting(|_, scripting| scripting.functions.flush());
    cx.db.env.note_change();
    cx.reply.ok();
    Ok(())
}

fn write_library(reply: &mut Reply, library: &Library, with_code: bool) {
    reply.map(3 + usize::from(with_code));
    ["library_name", &library.name, "engine", "LUA", "functions"].into_iter().for_each(|text| reply.bulk(text));
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        ["name", &function.name, "description"].into_iter().for_each(|text| reply.bulk(text));
        reply.bulk_or_null(function.description.as_ref());
        reply.bulk("flags");
        reply.set(function.flags.names().count());
        function.flags.names().for_each(|name| reply.status(name));
    }
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.code);
    }
}

fn list(cx: &mut Context, args: &mut Args) -> Result {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(word) = args.word() {
        match &*word {
            b"withcode" if !with_code => with_code = true,
            b"libraryname" if pattern.is_none() => {
                pattern = Some(
                    args.optional().ok_or_else(|| err!("library name argument was not given"))?.to_ascii_lowercase(),
                );
            }
            _ => return Err(err!("Unknown argument {}", excerpt(word.raw))),
        }
    }
    let matches = |library: &&Library| {
        pattern.as_ref().is_none_or(|pattern| glob::matches(pattern, library.name.to_lowercase().as_bytes()))
    };
    cx.with_scripting(|cx, scripting| {
        let libraries = scripting.functions.libraries().filter(matches);
        cx.reply.array(libraries.clone().count());
        libraries.for_each(|library| write_library(cx.reply, library, with_code));
    });
    Ok(())
}

fn stats(cx: &mut Context, _: &mut Args) -> Result {
    let (script, scripts) = (cx.overdue_script(), &cx.engine.scripts);
    cx.reply.map(2);
    cx.reply.bulk("running_script");
    match script {
        None => cx.reply.null(),
        Some(script) if !script.is_function => return Err(scripts.busy_error()),
        Some(script) => {
            let request = script.request.as_request();
            cx.reply.map(3);
            [b"name", request.get(1).unwrap_or_default(), b"command"].into_iter().for_each(|text| cx.reply.bulk(text));
            cx.reply.bulks(request.iter());
            cx.reply.bulk("duration_ms");
            cx.reply.int((cx.server().host.uptime() - script.started).millis() as i64);
        }
    }
    cx.reply.bulk("engines");
    cx.reply.map(1);
    cx.reply.bulk("LUA");
    cx.reply.map(2);
    cx.reply.bulk("libraries_count");
    cx.reply.count(scripts.figures().libraries);
    cx.reply.bulk("functions_count");
    cx.reply.count(scripts.figures().functions);
    Ok(())
}

pub fn family() -> Family {
    let (locking, busy) = (Flags::NOSCRIPT | Flags::ALL_SHARDS, Flags::NOSCRIPT | Flags::ALLOW_BUSY);
    let commands = vec![
        runner("FCALL function numkeys [key ...] [argument ...]", false, fcall).doc("Runs a function."),
        runner("FCALL_RO function numkeys [key ...] [argument ...]", true, fcall)
            .doc("Runs a function that may not write."),
        Command::sub("FUNCTION LOAD [REPLACE] code", -3, locking | Flags::GROW, load).doc("Loads a library."),
        Command::sub("FUNCTION DELETE library", 3, locking | Flags::WRITE, delete).doc("Deletes a library."),
        Command::sub("FUNCTION FLUSH [ASYNC | SYNC]", -2, locking | Flags::WRITE, flush).doc("Deletes all libraries."),
        Command::sub("FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]", -2, locking, list).doc("Describes libraries."),
        Command::sub("FUNCTION DUMP", 2, locking, dump_functions).doc("Returns all libraries as one payload."),
        Command::sub(
            "FUNCTION RESTORE payload [FLUSH | APPEND | REPLACE]",
            -3,
            locking | Flags::GROW,
            restore_functions,
        )
        .doc("Loads all the libraries of a payload, or none."),
        Command::sub("FUNCTION STATS", 2, busy, stats).doc("Describes the running function, and counts the rest."),
        Command::sub("FUNCTION KILL", 2, busy, |cx, _| kill(cx, true))
            .doc("Stops a slow function that has not written."),
    ];
    Family { group: "scripting", categories: Categories::SCRIPTING, commands }
}
