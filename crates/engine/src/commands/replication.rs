//! Replication: choosing a primary, serving replicas, and waiting for them.

use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::Reply;
use std::sync::Arc;

use ebb_resp::number::parse_i64;

use super::info::Report;
use super::prelude::*;
use crate::client::Goal;
use crate::config::Address;
use crate::context::Caller;
use crate::effects::Position;
use crate::gate::Gate;
use crate::host::Nanos;
use crate::persistence::Files;
use crate::replication::{Failover, Handshake, Phase, Replica, Replication, Stage};

fn address(args: &mut Args, complaint: &str) -> Result<Address> {
    let (host, port) = (args.bytes()?, args.int_or(0..=65535, complaint)?);
    Address::new(host, port as u16).ok_or_else(|| err!("The host is neither a name nor an address"))
}

fn replicaof(cx: &mut Context, args: &mut Args) -> Result {
    let (engine, mut words) = (cx.engine, args.clone());
    let (link, is_failing_over) = {
        let state = engine.replication.state.lock();
        (state.link.clone(), state.failover.is_some())
    };
    // It is allowed after a full sync has failed, which only another primary, or none, may get the server out of.
    if cx.db.env.gate.contains(Gate::LOADING)
        && (!engine.files.has_started.load(Relaxed) || link.as_ref().is_some_and(|link| link.phase == Phase::Syncing))
    {
        cx.engine.check_state(&cx.db.env, Flags::STALE)?;
    } else if is_failing_over {
        return Err(err!("REPLICAOF not allowed while failing over."));
    }
    if words.flag("no") && words.flag("one") {
        link.inspect(|_| cx.engine.promote(cx.db));
    } else if cx.session.is_replica {
        return Err(err!("Command is not valid when client is a replica."));
    } else {
        let address = address(args, "Invalid master port")?;
        if link.is_some_and(|link| link.address == address) {
            cx.reply.status("OK Already connected to specified master");
            return Ok(());
        }
        cx.engine.follow(cx.db, address);
    }
    cx.reply.ok();
    Ok(())
}

fn replconf(cx: &mut Context, args: &mut Args) -> Result {
    if args.remaining() % 2 == 1 {
        return Err(Error::SYNTAX);
    }
    while let Some(option) = args.word() {
        let handshake = cx.session.handshake.get_or_insert_default();
        match &*option {
            b"listening-port" => handshake.port = args.int_in(0..=65535)? as u16,
            b"ip-address" => {
                let address = Address::new(args.bytes()?, 0);
                handshake.host =
                    Some(address.ok_or_else(|| err!("REPLCONF ip-address is neither a name nor an address"))?.host);
            }
            b"capa" => match args.word().as_deref() {
                Some(b"eof") => handshake.takes_mark = true,
                Some(b"psync2") => handshake.knows_branches = true,
                _ => {}
            },
            b"rdb-only" => handshake.wants_only_snapshot = args.int_in(0..=1)? == 1,
            b"version" => {
                handshake.is_valkey = args.bytes()?.split(|&byte| byte == b'.').next().and_then(parse_i64) >= Some(9)
            }
            // Snapshots are never compressed, and a checksum does no harm.
            b"rdb-no-compress" | b"rdb-no-checksum" => _ = args.optional(),
            b"ack" => {
                let offset = |args: &mut Args| args.int().ok().and_then(|offset| u64::try_from(offset).ok());
                let (applied, synced) = (offset(args), args.flag("fack").then(|| offset(args)).flatten());
                cx.engine.replication.hear(&mut cx.db.env, &cx.session.client, applied.unwrap_or(0), synced);
                return Ok(());
            }
            b"getack" => return Ok(()),
            _ => return Err(err!("Unrecognized REPLCONF option: {}", excerpt(option.raw))),
        }
    }
    cx.reply.ok();
    Ok(())
}

/// PSYNC, and with no arguments SYNC.
fn sync(cx: &mut Context, args: &mut Args) -> Result {
    let (replication, is_mute) = (&cx.engine.replication, args.is_empty());
    let has = if is_mute { None } else { Some((args.bytes()?, args.int()?)) };
    if cx.session.is_replica {
        return Ok(());
    } else if args.flag("failover") {
        if !cx.db.env.gate.contains(Gate::FOLLOWING) {
            return Err(err!("PSYNC FAILOVER can't be sent to a master."));
        } else if has.is_none_or(|(id, _)| !id.eq_ignore_ascii_case(replication.state.lock().id.as_bytes())) {
            return Err(err!("PSYNC FAILOVER replid must match my replid."));
        }
        cx.engine.promote(cx.db);
    }
    if replication.state.lock().failover.is_some() {
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while failing over"));
    } else if cx.server().gate().contains(Gate::STALE) {
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while not connected with my master"));
    }
    let handshake = Handshake { is_mute, ..*cx.session.handshake.take().unwrap_or_default() };
    let has = has.filter(|&(id, _)| id != b"?").map(|(id, next)| (id, (next as u64).wrapping_sub(1)));
    cx.session.is_replica = true;
    cx.engine.replication.add(&mut cx.db.env, &cx.session.client, handshake, has);
    Ok(())
}

fn role(cx: &mut Context, _: &mut Args) -> Result {
    let (replication, reply) = (&cx.engine.replication, &mut *cx.reply);
    let (state, offset) = (replication.state.lock(), replication.log().end() as i64);
    if let Some(link) = &state.link {
        reply.array(5);
        ["slave", &link.address.host].into_iter().for_each(|text| reply.bulk(text));
        reply.int(link.address.port.into());
        reply.bulk(["connect", "connecting", "sync", "connected"][link.phase as usize]);
        reply.int(if link.phase == Phase::Up { offset } else { -1 });
    } else {
        let online = state.replicas.iter().filter(|replica| replica.is_online());
        reply.array(3);
        reply.bulk("master");
        reply.int(offset);
        reply.array(online.clone().count());
        online.for_each(|it| reply.bulks([it.host(), &it.handshake.port.to_string(), &it.applied.to_string()]));
    }
    Ok(())
}

/// A client's writes are on so many replicas. For WAITAOF, they are on their disks, and perhaps this server's.
struct Copies {
    position: Position,
    replicas: i64,
    local: Option<i64>,
    replication: Arc<Replication>,
    files: Arc<Files>,
}

impl Copies {
    fn count(&self) -> [i64; 2] {
        let replicas = self.replication.count_at(self.position.stream, self.local.is_some());
        [(self.local.is_some() && self.files.aof.has_synced(self.position.aof)).into(), replicas as i64]
    }
}

impl Goal for Copies {
    fn is_reached(&self) -> bool {
        let [local, replicas] = self.count();
        local >= self.local.unwrap_or(0) && replicas >= self.replicas
    }

    fn answer(&self, reply: &mut Reply) {
        let [local, replicas] = self.count();
        if self.local.is_some() {
            reply.array(2);
            reply.int(local);
        }
        reply.int(replicas);
    }
}

fn await_copies(cx: &mut Context, args: &mut Args, replicas: i64, local: Option<i64>) -> Result {
    let (timeout, goal) = (
        args.timeout_millis(cx.db)?,
        Copies {
            position: cx.db.env.effects.position,
            replicas,
            local,
            replication: cx.engine.replication.clone(),
            files: cx.engine.files.clone(),
        },
    );
    if cx.db.env.gate.contains(Gate::FOLLOWING) {
        return Err(err!(
            "{} cannot be used with replica instances. Please also note that writes to replicas are just local and are \
             not propagated.",
            cx.db.env.command.name.to_uppercase()
        ));
    } else if local == Some(1) && !cx.db.config().appendonly {
        return Err(err!("WAITAOF cannot be used when numlocal is set but appendonly is disabled."));
    } else if cx.caller == Caller::Client && goal.count()[1] < replicas {
        cx.engine.replication.ask(&mut cx.db.env);
    }
    cx.await_goal(args, goal, timeout)
}

fn wait(cx: &mut Context, args: &mut Args) -> Result {
    let replicas = args.int()?;
    await_copies(cx, args, replicas, None)
}

fn waitaof(cx: &mut Context, args: &mut Args) -> Result {
    let (local, replicas) =
        (args.int_in(0..=1)?, args.int_or(0..=i64::MAX, "value is out of range, must be positive")?);
    await_copies(cx, args, replicas, Some(local))
}

fn failover(cx: &mut Context, args: &mut Args) -> Result {
    if args.remaining() == 1 && args.flag("abort") {
        return cx
            .engine
            .abort_failover(cx.db, "a client asked")
            .then(|| cx.reply.ok())
            .ok_or_else(|| err!("No failover in progress."));
    }
    let mut failover = Failover { target: None, until: Nanos::NEVER, is_forced: false, is_switching: false };
    while let Some(word) = args.word() {
        match (&*word, args.remaining()) {
            (b"timeout", 1..) if failover.until == Nanos::NEVER => match args.int()? {
                millis @ 1.. => failover.until = cx.db.env.time.uptime + Nanos::from_millis(millis as u64),
                _ => return Err(err!("FAILOVER timeout must be greater than 0")),
            },
            (b"to", 2..) if failover.target.is_none() => {
                failover.target = Some(address(args, "value is not an integer or out of range")?)
            }
            (b"force", _) if !failover.is_forced => failover.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut state = cx.engine.replication.state.lock();
    let target =
        failover.target.as_ref().map(|target| state.replicas.iter().find(|it| it.address().as_ref() == Some(target)));
    let fault = match target.map(|replica| replica.map(Replica::is_online)) {
        _ if state.failover.is_some() => "already in progress.",
        _ if state.link.is_some() => "is not valid when server is a replica.",
        _ if state.replicas.is_empty() => "requires connected replicas.",
        _ if failover.is_forced && (failover.until == Nanos::NEVER || target.is_none()) => {
            "with force option requires both a timeout and target HOST and IP."
        }
        Some(None) => "target HOST and PORT is not a replica.",
        Some(Some(false)) => "target replica is not online.",
        _ => "",
    };
    if !fault.is_empty() {
        return Err(err!("FAILOVER {fault}"));
    }
    state.failover = Some(failover);
    drop(state);
    cx.engine.replication.ask(&mut cx.db.env);
    cx.db.env.call_steward();
    cx.reply.ok();
    Ok(())
}

/// The section of INFO.
pub fn report(cx: &mut Context, report: &mut Report) {
    let (replication, config, now) = (&cx.engine.replication, cx.db.config(), cx.db.env.time.uptime);
    let (state, offset) = (replication.state.lock(), replication.log().end());
    let ago = |time: Option<Nanos>| time.map_or(-1, |time| (now - time).secs() as i64);
    report.field("role", if state.link.is_some() { "slave" } else { "master" });
    if let Some(link) = &state.link {
        let is_up = link.phase == Phase::Up;
        report.field("master_host", &link.address.host);
        report.field("master_port", link.address.port);
        report.field("master_link_status", if is_up { "up" } else { "down" });
        report.field("master_last_io_seconds_ago", ago(is_up.then_some(link.heard)));
        report.field("master_sync_in_progress", u8::from(link.phase == Phase::Syncing));
        report.field("slave_read_repl_offset", offset);
        report.field("slave_repl_offset", offset);
        if link.phase == Phase::Syncing {
            report.field("master_sync_read_bytes", link.received);
            report.field("master_sync_last_io_seconds_ago", ago(Some(link.heard)));
        }
        if !is_up {
            report.field("master_link_down_since_seconds", ago(link.down_since));
        }
        // Sentinel must not promote a replica whose data is gone.
        report
            .field("slave_priority", if cx.db.env.gate.contains(Gate::PARTIAL) { 0 } else { config.replica_priority });
        report.field("slave_read_only", u8::from(config.replica_read_only));
        report.field("replica_announced", u8::from(config.replica_announced));
    }
    let replicas = state.replicas.iter().filter(|replica| !replica.client.is_closed());
    report.field("connected_slaves", replicas.clone().count());
    if config.min_replicas_to_write > 0 && config.min_replicas_max_lag > 0 {
        report.field("min_slaves_good_slaves", state.in_touch(config, now));
    }
    for (index, replica) in replicas.enumerate() {
        let stage = match replica.stage {
            Stage::AwaitsSnapshot => "wait_bgsave",
            Stage::Receives | Stage::Loads => "send_bulk",
            Stage::Online => "online",
        };
        let (host, port, lag) = (replica.host(), replica.handshake.port, ago(Some(replica.heard)));
        report.field(
            &format!("slave{index}"),
            format_args!("ip={host},port={port},state={stage},offset={},lag={lag}", replica.applied),
        );
    }
    report.field(
        "master_failover_state",
        match &state.failover {
            None => "no-failover",
            Some(failover) if failover.is_switching => "failover-in-progress",
            Some(_) => "waiting-for-sync",
        },
    );
    let (former, backlog) = (state.former.as_ref(), state.backlog.as_ref().map(|backlog| backlog.len() as u64));
    report.field("master_replid", &state.id);
    report.field("master_replid2", former.map_or("0".repeat(40), |(id, _)| id.clone()));
    report.field("master_repl_offset", offset);
    report.field("second_repl_offset", former.map_or(-1, |&(_, end)| end as i64 + 1));
    report.field("repl_backlog_active", u8::from(backlog.is_some()));
    report.field("repl_backlog_size", config.repl_backlog_size);
    report.field("repl_backlog_first_byte_offset", backlog.map_or(0, |len| state.offset - len + 1));
    report.field("repl_backlog_histlen", backlog.unwrap_or(0));
}

pub fn family() -> Family {
    let admin = Flags::ADMIN | Flags::NOSCRIPT;
    let (locking, waits) = (admin | Flags::ALL_SHARDS, Flags::BLOCKING | Flags::ALL_SHARDS);
    let changes_role = locking | Flags::STALE | Flags::NO_ASYNC_LOADING | Flags::MINDS_LOADING;
    let syncs = locking | Flags::NO_MULTI | Flags::NO_ASYNC_LOADING;
    let commands = vec![
        Command::new("REPLICAOF <host port | NO ONE>", 3, changes_role, replicaof)
            .doc("Follows a primary, or becomes one."),
        Command::new("SLAVEOF <host port | NO ONE>", 3, changes_role, replicaof).doc("The old name of REPLICAOF."),
        Command::new("FAILOVER [TO host port [FORCE]] [ABORT] [TIMEOUT ms]", -1, locking | Flags::STALE, failover)
            .doc("Changes places with a replica, losing no write."),
        Command::new("ROLE", 1, Flags::ANYTIME | Flags::FAST | Flags::NOSCRIPT, role)
            .acl(Categories::ADMIN | Categories::DANGEROUS)
            .doc("Says whether the server is a primary or a replica, and how far it is."),
        Command::new("WAIT numreplicas ms", 3, waits, wait)
            .acl(Categories::CONNECTION)
            .doc("Waits until replicas have this client's writes."),
        Command::new("WAITAOF numlocal numreplicas ms", 4, waits, waitaof)
            .acl(Categories::CONNECTION)
            .doc("Waits until this client's writes are synced to AOFs."),
        Command::new("PSYNC id offset", -3, syncs, sync).doc("Asks for the replication stream, as replicas do."),
        Command::new("SYNC", 1, syncs, sync).doc("Asks for a snapshot, and then the stream."),
        Command::new("REPLCONF [option value ...]", -1, admin | Flags::ANYTIME | Flags::ALLOW_BUSY, replconf)
            .doc("Tells a primary about its replica."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
