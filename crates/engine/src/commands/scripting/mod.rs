//! EVAL and SCRIPT. A script holds every shard, so it may use keys that it did not declare.

mod run;

use std::sync::atomic::Ordering::Relaxed;

use ebb_script::Scripting;

pub use run::{Bridge, run};

use super::prelude::*;
use crate::context::Caller;
use crate::scripts::{HAS_WRITTEN, KILLED, Overdue};

impl From<ebb_script::Error> for Error {
    fn from(error: ebb_script::Error) -> Self {
        Self::quoting(&[error.as_ref()])
    }
}

/// Checks `numkeys` against the arguments that follow it.
pub fn key_count(count: i64, args: &Args) -> Result<usize> {
    match usize::try_from(count) {
        Ok(count) if count > args.remaining() => Err(err!("Number of keys can't be greater than number of args")),
        Ok(count) => Ok(count),
        Err(_) => Err(err!("Number of keys can't be negative")),
    }
}

fn eval(cx: &mut Context, args: &mut Args, by_sha: bool) -> Result {
    const NO_SCRIPT: Error = Error::fixed("NOSCRIPT No matching script. Please use EVAL.");
    cx.announce_script(args);
    let script = args.bytes()?;
    if by_sha && script.len() != 40 {
        return Err(NO_SCRIPT);
    }
    let keys = key_count(args.int()?, args)?;
    cx.with_scripting(|cx, Scripting { scripts, .. }| {
        let program = if by_sha { scripts.find(script).ok_or(NO_SCRIPT)? } else { scripts.prepare(script)? };
        run(cx, args, program, keys)
    })
}

fn load(cx: &mut Context, args: &mut Args) -> Result {
    let text = args.bytes()?;
    let sha = cx.with_scripting(|_, scripting| scripting.scripts.load(text))?;
    cx.reply.bulk(sha);
    Ok(())
}

fn exists(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.array(args.remaining());
    cx.with_scripting(|cx, scripting| args.rest().for_each(|sha| cx.reply.flag(scripting.scripts.contains(sha))));
    Ok(())
}

fn flush(cx: &mut Context, args: &mut Args) -> Result {
    _ = args.flag("async") || args.flag("sync");
    args.finish().map_err(|_| err!("SCRIPT FLUSH only support SYNC|ASYNC option"))?;
    cx.with_scripting(|_, scripting| scripting.scripts.flush());
    cx.reply.ok();
    Ok(())
}

impl Context<'_, '_> {
    /// The script that has run past its time, after waiting to see whether one that is running now does.
    pub(super) fn overdue_script(&mut self) -> Option<std::sync::Arc<Overdue>> {
        let is_busy = self.server().gate().contains(crate::gate::Gate::BUSY);
        if !is_busy && self.caller == Caller::Client {
            _ = self.db.locks.acquire_all();
        }
        self.engine.scripts.overdue.lock().clone()
    }
}

pub fn kill(cx: &mut Context, is_function: bool) -> Result {
    let script = cx.overdue_script().ok_or(Error::fixed("NOTBUSY No scripts in execution right now."))?;
    if script.is_function != is_function && script.fate.load(Relaxed) != HAS_WRITTEN {
        return Err(cx.engine.scripts.busy_error());
    } else if !script.seal(KILLED) {
        return Err(Error::fixed(
            "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the \
             script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
        ));
    }
    cx.reply.ok();
    Ok(())
}

fn debug(cx: &mut Context, args: &mut Args) -> Result {
    if args.choice(&[("no", false), ("yes", true), ("sync", true)]).map_err(|_| err!("Use SCRIPT DEBUG YES/SYNC/NO"))? {
        return Err(err!("Ebb has no Lua debugger"));
    }
    cx.reply.ok();
    Ok(())
}

/// The row of a command that runs a script.
pub fn runner(syntax: &'static str, is_read_only: bool, handler: crate::command::Handler) -> Command {
    let flags = Flags::NOSCRIPT | Flags::STALE | Flags::SKIP_MONITOR | Flags::NO_MANDATORY_KEYS | Flags::ALL_SHARDS;
    let (effect, usage) =
        if is_read_only { (Flags::READONLY, KeyUse::READ) } else { (Flags::MAY_REPLICATE, KeyUse::MODIFY) };
    Command::new(syntax, -3, flags | effect, handler).keys(KeySpec::counted(2, usage))
}

pub fn family() -> Family {
    let cache = Flags::NOSCRIPT | Flags::ALL_SHARDS;
    let commands = vec![
        runner("EVAL script numkeys [key ...] [argument ...]", false, |cx, args| eval(cx, args, false))
            .doc("Runs a Lua script."),
        runner("EVALSHA sha1 numkeys [key ...] [argument ...]", false, |cx, args| eval(cx, args, true))
            .doc("Runs a cached script."),
        runner("EVAL_RO script numkeys [key ...] [argument ...]", true, |cx, args| eval(cx, args, false))
            .doc("Runs a script that may not write."),
        runner("EVALSHA_RO sha1 numkeys [key ...] [argument ...]", true, |cx, args| eval(cx, args, true))
            .doc("Runs a cached script that may not write."),
        Command::sub("SCRIPT LOAD script", 3, cache | Flags::STALE, load).doc("Caches a script."),
        Command::sub("SCRIPT EXISTS sha1 [sha1 ...]", -3, cache, exists).doc("Says which scripts are cached."),
        Command::sub("SCRIPT FLUSH [ASYNC | SYNC]", -2, cache, flush).doc("Empties the script cache."),
        Command::sub("SCRIPT KILL", 2, Flags::NOSCRIPT | Flags::ALLOW_BUSY, |cx, _| kill(cx, false))
            .doc("Stops a slow script that has not written."),
        Command::sub("SCRIPT DEBUG NO", 3, Flags::NOSCRIPT, debug).doc("Does nothing: there is no debugger."),
    ];
    Family { group: "scripting", categories: Categories::SCRIPTING, commands }
}
