//! Saving the data, and stopping the server.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::Reply;

use super::info::Report;
use super::prelude::*;
use crate::client::Goal;
use crate::config::Manner;
use crate::context::Caller;
use crate::engine::Stopping;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::persistence::{Files, Task};
use crate::stats::Stat;

/// More saves than this have ended.
struct Saved(u64, Arc<Files>);

impl Goal for Saved {
    fn is_reached(&self) -> bool {
        self.1.tasks.lock().save.ended > self.0
    }

    fn answer(&self, reply: &mut Reply) {
        let save = self.1.tasks.lock().save.clone();
        match save.fault {
            _ if save.ended <= self.0 => reply.error("ERR the save is still in progress"),
            Some(fault) => reply.error(format!("ERR {fault}")),
            None => reply.ok(),
        }
    }
}

/// A shutdown that works is never answered.
struct NotStopping(Arc<Stopping>);

impl Goal for NotStopping {
    fn is_reached(&self) -> bool {
        !self.0.is_on()
    }

    fn answer(&self, reply: &mut Reply) {
        reply.error("ERR Errors trying to SHUTDOWN. Check logs.");
    }
}

/// Calls the steward, which starts the snapshots that are wanted. Returns whether one will have to wait.
fn ask_for_snapshot(cx: &mut Context) -> Result<bool> {
    cx.server().host.disk().ok_or_else(|| err!("This server has no disk"))?;
    cx.db.env.call_steward();
    Ok(cx.caller != Caller::Client || cx.db.env.gate.contains(Gate::SNAPSHOTTING))
}

/// Returns how many saves have ended, and whether this one must wait.
fn want_save(cx: &mut Context) -> Result<(u64, bool)> {
    let (is_deferred, save) = (ask_for_snapshot(cx)?, &mut cx.engine.files.tasks.lock().save);
    if save.started.is_some() {
        return Err(err!("Background save already in progress"));
    }
    save.is_wanted = true;
    Ok((save.ended, is_deferred))
}

fn save(cx: &mut Context, args: &mut Args) -> Result {
    let (ended, _) = want_save(cx)?;
    cx.await_goal(args, Saved(ended, cx.engine.files.clone()), Nanos::NEVER)
}

fn bgsave(cx: &mut Context, args: &mut Args) -> Result {
    args.flag("schedule");
    args.finish()?;
    let (_, is_deferred) = want_save(cx)?;
    cx.reply.status(if is_deferred { "Background saving scheduled" } else { "Background saving started" });
    Ok(())
}

fn bgrewriteaof(cx: &mut Context, _: &mut Args) -> Result {
    let (is_deferred, rewrite) = (ask_for_snapshot(cx)?, &mut cx.engine.files.tasks.lock().rewrite);
    if rewrite.started.is_some() {
        return Err(err!("Background append only file rewriting already in progress"));
    }
    rewrite.is_wanted = true;
    cx.reply
        .status(format!("Background append only file rewriting {}", if is_deferred { "scheduled" } else { "started" }));
    Ok(())
}

fn lastsave(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.int(cx.engine.files.tasks.lock().saved_at.1);
    Ok(())
}

fn shutdown(cx: &mut Context, args: &mut Args) -> Result {
    let engine = cx.engine;
    if args.flag("abort") {
        args.finish()?;
        cx.db.env.call_steward();
        return engine.cancel_shutdown().then(|| cx.reply.ok()).ok_or_else(|| err!("No shutdown in progress."));
    }
    let manner = Manner::from_words(args.rest()).ok_or(Error::SYNTAX)?;
    let is_busy = cx.db.env.gate.contains(Gate::BUSY) || cx.db.locks.acquire_all().is_err();
    if is_busy && !manner.contains(Manner::NOSAVE) {
        return Err(engine.scripts.busy_error());
    }
    tracing::info!("Client {} asked for a shutdown", cx.session.client.label());
    engine.shut_down(manner);
    if is_busy || !engine.stopping.is_on() {
        cx.session.is_closing = true;
        return Ok(());
    }
    cx.db.env.call_steward();
    cx.await_goal(args, NotStopping(engine.stopping.clone()), Nanos::NEVER)
}

/// The section of INFO.
pub fn report(cx: &mut Context, report: &mut Report) {
    let (engine, env) = (cx.engine, &cx.db.env);
    let (files, tasks, now) = (&engine.files, engine.files.tasks.lock().clone(), env.time.uptime);
    let status = |is_ok: bool| if is_ok { "ok" } else { "err" };
    let times = |report: &mut Report, name: &str, task: &Task| {
        let [last, current] = [task.last.map(|(_, took)| took), task.started.map(|started| now - started)];
        report.field(&name.replace('*', "last"), last.map_or(-1, |time| time.secs() as i64));
        report.field(&name.replace('*', "current"), current.map_or(-1, |time| time.secs() as i64));
    };
    report.field("loading", u8::from(env.gate.contains(Gate::LOADING)));
    report.zeros("async_loading current_cow_size");
    report.field("rdb_changes_since_last_save", engine.server.stats.total(Stat::Changes) - tasks.changes_saved);
    report.field("rdb_bgsave_in_progress", u8::from(tasks.save.is_pending()));
    report.field("rdb_last_save_time", tasks.saved_at.1);
    report.field("rdb_last_bgsave_status", status(tasks.save.fault.is_none()));
    times(report, "rdb_*_bgsave_time_sec", &tasks.save);
    report.field("rdb_saves", tasks.save.ended);
    report.field("rdb_last_load_keys_expired", tasks.keys_expired_at_load);
    report.field("rdb_last_load_keys_loaded", tasks.keys_loaded);
    report.field("aof_enabled", u8::from(env.config.appendonly));
    report.field("aof_rewrite_in_progress", u8::from(tasks.rewrite.started.is_some()));
    let lacks_base = env.config.appendonly && !files.aof.is_whole() && tasks.rewrite.started.is_none();
    report.field("aof_rewrite_scheduled", u8::from(tasks.rewrite.is_wanted || lacks_base));
    times(report, "aof_*_rewrite_time_sec", &tasks.rewrite);
    report.field("aof_last_bgrewrite_status", status(tasks.rewrite.fault.is_none()));
    report.field("aof_rewrites", tasks.rewrite.ended);
    report.field("aof_last_write_status", status(files.aof.fault().is_none()));
    if env.config.appendonly {
        let (size, base_size) = files.aof.sizes();
        report.field("aof_current_size", size);
        report.field("aof_base_size", base_size);
        report.field("aof_pending_rewrite", u8::from(tasks.rewrite.is_wanted));
        report.zeros("aof_buffer_length aof_pending_bio_fsync aof_delayed_fsync");
    }
    if env.gate.contains(Gate::LOADING) {
        let progress = &files.progress;
        let [started, done, total] =
            [&progress.started_micros, &progress.done, &progress.total].map(|it| it.load(Relaxed));
        let elapsed = (env.time.unix_micros as u64).saturating_sub(started) as f64 / 1e6;
        report.field("loading_start_time", started / 1_000_000);
        report.field("loading_total_bytes", total);
        report.field("loading_loaded_bytes", done);
        report
            .field("loading_loaded_perc", format_args!("{:.2}", 100.0 * done.min(total) as f64 / total.max(1) as f64));
        report.field("loading_eta_seconds", (elapsed * total.saturating_sub(done) as f64 / done.max(1) as f64).ceil());
    }
}

pub fn family() -> Family {
    let admin = Flags::ADMIN | Flags::NOSCRIPT;
    let locking = admin | Flags::ALL_SHARDS | Flags::NO_ASYNC_LOADING;
    let commands = vec![
        Command::new("SAVE", 1, locking | Flags::NO_MULTI, save)
            .doc("Saves a snapshot, and answers when it is on disk. Only this client waits."),
        Command::new("BGSAVE [SCHEDULE]", -1, locking, bgsave).doc("Starts to save a snapshot."),
        Command::new("BGREWRITEAOF", 1, locking, bgrewriteaof).doc("Starts to rewrite the AOF."),
        Command::new("LASTSAVE", 1, Flags::ANYTIME | Flags::FAST, lastsave)
            .acl(Categories::ADMIN | Categories::DANGEROUS)
            .doc("Returns the Unix time of the last good save."),
        Command::new(
            "SHUTDOWN [NOSAVE | SAVE] [NOW] [FORCE] [ABORT]",
            -1,
            admin | Flags::ANYTIME | Flags::NO_MULTI | Flags::ALLOW_BUSY,
            shutdown,
        )
        .doc("Lets replicas catch up, saves, and stops the server."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
