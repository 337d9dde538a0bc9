//! The server as a whole.

use ebb_resp::Reply;

use super::prelude::*;
use crate::context::Caller;
use crate::engine::Gate;
use crate::observers::Wait;

fn time(cx: &mut Context, _: &mut Args) -> Result {
    let micros = cx.db.env.time.unix_micros;
    cx.reply.array(2);
    cx.reply.bulk_int(micros / 1_000_000);
    cx.reply.bulk_int(micros % 1_000_000);
    Ok(())
}

fn role(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.array(3);
    cx.reply.bulk("master");
    cx.reply.int(0);
    cx.reply.array(0);
    Ok(())
}

/// Waits for replicas, of which there are none, so only a count of zero is ever reached.
fn wait_for_replicas(cx: &mut Context, args: &mut Args, replicas: i64, nothing: fn(&mut Reply)) -> Result {
    let timeout = args.timeout_millis(cx.db)?;
    if replicas > 0 {
        return cx.block(args, Wait { nothing, ..Wait::new(&[], Kind::String, timeout) });
    }
    nothing(cx.reply);
    Ok(())
}

fn wait(cx: &mut Context, args: &mut Args) -> Result {
    let replicas = args.int()?;
    wait_for_replicas(cx, args, replicas, |reply| reply.int(0))
}

fn waitaof(cx: &mut Context, args: &mut Args) -> Result {
    let (local, replicas) =
        (args.int_in(0..=1)?, args.int_or(0..=i64::MAX, "value is out of range, must be positive")?);
    if local == 1 {
        return Err(err!("WAITAOF cannot be used when numlocal is set but appendonly is disabled."));
    }
    wait_for_replicas(cx, args, replicas, |reply| reply.raw(b"*2\r\n:0\r\n:0\r\n"))
}

/// Clients look for this error to tell a lone server from a cluster.
fn no_cluster(cx: &mut Context, _: &mut Args) -> Result {
    if cx.caller == Caller::Script {
        return Err(err!("This Redis command is not allowed from script"));
    }
    Err(err!("This instance has cluster support disabled"))
}

fn lolwut(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.verbatim(b"txt", format!("Ebb {}, speaking Redis ver. {}\n", crate::VERSION, crate::REDIS_VERSION));
    Ok(())
}

fn monitor(cx: &mut Context, _: &mut Args) -> Result {
    if cx.caller != Caller::Client {
        return Err(err!("MONITOR isn't allowed for DENY BLOCKING client"));
    } else if !cx.session.is_monitor {
        cx.set_monitor(true);
        cx.reply.ok();
    }
    Ok(())
}

fn shutdown(cx: &mut Context, args: &mut Args) -> Result {
    let (mut no_save, count) = (false, args.remaining());
    while let Some(word) = args.word() {
        match &*word {
            b"nosave" => no_save = true,
            b"now" | b"force" => {}
            b"save" if count == 1 => {
                return Err(err!("Ebb keeps data in memory only, so it cannot save"));
            }
            b"abort" if count == 1 => return Err(err!("No shutdown in progress.")),
            _ => return Err(Error::SYNTAX),
        }
    }
    if cx.db.env.gate.contains(Gate::BUSY) && !no_save {
        return Err(cx.engine().scripts.busy_error());
    }
    tracing::info!("Client {} asked for a shutdown", cx.session.client.label());
    cx.session.is_closing = true;
    cx.engine().host.shut_down();
    Ok(())
}

pub fn family() -> Family {
    let (quick, admin) = (Flags::ANYTIME | Flags::FAST, Flags::ADMIN | Flags::NOSCRIPT | Flags::ANYTIME);
    let (waits, connection) = (Flags::BLOCKING | Flags::ALL_SHARDS, Categories::CONNECTION);
    let cluster = "Fails, as on any server that is not in a cluster.";
    let commands = vec![
        Command::new("WAIT numreplicas ms", 3, waits, wait)
            .acl(connection)
            .doc("Waits for replicas, of which there are none."),
        Command::new("WAITAOF numlocal numreplicas ms", 4, waits, waitaof)
            .acl(connection)
            .doc("The same, for their logs."),
        Command::new("CLUSTER subcommand", -2, Flags::empty(), no_cluster).doc(cluster),
        Command::new("READONLY", 1, quick, no_cluster).acl(connection).doc(cluster),
        Command::new("READWRITE", 1, quick, no_cluster).acl(connection).doc(cluster),
        Command::new("TIME", 1, quick, time).doc("Returns the server's clock."),
        Command::new("ROLE", 1, quick | Flags::NOSCRIPT, role)
            .acl(Categories::ADMIN | Categories::DANGEROUS)
            .doc("Says that the server is a primary."),
        Command::new("LOLWUT", -1, Flags::READONLY | Flags::FAST, lolwut).doc("Returns the version."),
        Command::new("MONITOR", 1, admin, monitor).doc("Streams every command that runs."),
        Command::new("SHUTDOWN [NOSAVE] [NOW] [FORCE]", -1, admin | Flags::NO_MULTI | Flags::ALLOW_BUSY, shutdown)
            .doc("Stops the server."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
