//! The server as a whole.

use super::prelude::*;
use crate::context::Caller;

fn time(cx: &mut Context, _: &mut Args) -> Result {
    let micros = cx.db.env.time.unix_micros;
    cx.reply.array(2);
    cx.reply.bulk_int(micros / 1_000_000);
    cx.reply.bulk_int(micros % 1_000_000);
    Ok(())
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

pub fn family() -> Family {
    let (quick, admin) = (Flags::ANYTIME | Flags::FAST, Flags::ADMIN | Flags::NOSCRIPT | Flags::ANYTIME);
    let connection = Categories::CONNECTION;
    let cluster = "Fails, as on any server that is not in a cluster.";
    let commands = vec![
        Command::new("CLUSTER subcommand", -2, Flags::empty(), no_cluster).doc(cluster),
        Command::new("READONLY", 1, quick, no_cluster).acl(connection).doc(cluster),
        Command::new("READWRITE", 1, quick, no_cluster).acl(connection).doc(cluster),
        Command::new("TIME", 1, quick, time).doc("Returns the server's clock."),
        Command::new("LOLWUT", -1, Flags::READONLY | Flags::FAST, lolwut).doc("Returns the version."),
        Command::new("MONITOR", 1, admin, monitor).doc("Streams every command that runs."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
