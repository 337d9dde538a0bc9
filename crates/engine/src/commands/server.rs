//! The server as a whole.

use super::prelude::*;
use crate::context::Caller;
use crate::engine::Gate;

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

fn lolwut(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.verbatim(
        b"txt",
        format!("Ebb {}, speaking Redis ver. {}\n", crate::VERSION, crate::REDIS_VERSION),
    );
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
    let (quick, admin) =
        (Flags::ANYTIME | Flags::FAST, Flags::ADMIN | Flags::NOSCRIPT | Flags::ANYTIME);
    let commands = vec![
        Command::new("TIME", 1, quick, time).doc("Returns the server's clock."),
        Command::new("ROLE", 1, quick | Flags::NOSCRIPT, role)
            .acl(Categories::ADMIN | Categories::DANGEROUS)
            .doc("Says that the server is a primary."),
        Command::new("LOLWUT", -1, Flags::READONLY | Flags::FAST, lolwut)
            .doc("Returns the version."),
        Command::new("MONITOR", 1, admin, monitor).doc("Streams every command that runs."),
        Command::new(
            "SHUTDOWN [NOSAVE] [NOW] [FORCE]",
            -1,
            admin | Flags::NO_MULTI | Flags::ALLOW_BUSY,
            shutdown,
        )
        .doc("Stops the server."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
