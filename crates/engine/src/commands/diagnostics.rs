//! SLOWLOG and LATENCY.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::prelude::*;
use crate::command::TABLE;

fn slowlog_get(cx: &mut Context, args: &mut Args) -> Result {
    if args.remaining() > 1 {
        return Err(args.bad_subcommand());
    }
    let count =
        if args.is_empty() { 10 } else { args.int_or(-1..=i64::MAX, "count should be greater than or equal to -1")? };
    let log = cx.engine.diagnostics.slowlog.lock();
    let entries = log.entries.iter().take(count as usize);
    cx.reply.array(entries.len());
    for entry in entries {
        cx.reply.array(6);
        [entry.id, entry.unix_seconds, entry.duration.micros() as i64]
            .into_iter()
            .for_each(|number| cx.reply.int(number));
        cx.reply.bulks(&entry.words);
        cx.reply.bulk(&*entry.address);
        cx.reply.bulk(&*entry.name);
    }
    Ok(())
}

fn slowlog_len(cx: &mut Context, _: &mut Args) -> Result {
    cx.reply.count(cx.engine.diagnostics.slowlog.lock().entries.len());
    Ok(())
}

fn slowlog_reset(cx: &mut Context, _: &mut Args) -> Result {
    cx.engine.diagnostics.slowlog.lock().entries.clear();
    cx.reply.ok();
    Ok(())
}

fn latest(cx: &mut Context, _: &mut Args) -> Result {
    let events = cx.engine.diagnostics.latency.lock();
    cx.reply.array(events.len());
    for (name, event) in events.iter() {
        let (second, millis) = event.samples.back().copied().unwrap_or_default();
        cx.reply.array(4);
        cx.reply.bulk(name);
        [second, millis as i64, event.worst as i64].into_iter().for_each(|number| cx.reply.int(number));
    }
    Ok(())
}

fn samples(cx: &Context, name: &str) -> Vec<(i64, u64)> {
    cx.engine.diagnostics.latency.lock().get(name).map_or_default(|event| event.samples.clone().into())
}

fn history(cx: &mut Context, args: &mut Args) -> Result {
    let samples = samples(cx, &excerpt(args.bytes()?));
    cx.reply.array(samples.len());
    for (second, millis) in samples {
        cx.reply.array(2);
        cx.reply.int(second);
        cx.reply.int(millis as i64);
    }
    Ok(())
}

fn graph(cx: &mut Context, args: &mut Args) -> Result {
    let name = excerpt(args.bytes()?);
    let samples = samples(cx, &name);
    let durations = || samples.iter().map(|&(_, millis)| millis);
    let (high, low) =
        durations().max().zip(durations().min()).ok_or_else(|| err!("No samples available for event '{name}'"))?;
    let mut text = format!("{name} - high {high} ms, low {low} ms\n");
    for (second, millis) in &samples {
        let bar = "#".repeat((millis * 50).div_ceil(high) as usize);
        _ = writeln!(text, "{:>6} s ago {millis:>6} ms {bar}", cx.db.now().0 / 1000 - second);
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn doctor(cx: &mut Context, _: &mut Args) -> Result {
    let events = cx.engine.diagnostics.latency.lock();
    let mut text = String::from(match cx.db.config().latency_monitor_threshold {
        0 => "Latency monitoring is disabled. CONFIG SET latency-monitor-threshold <milliseconds> turns it on.\n",
        _ if events.is_empty() => "No latency spike was observed.\n",
        _ => "SLOWLOG GET names the slow commands.\n",
    });
    for (name, event) in events.iter() {
        _ = writeln!(text, "{name}: {} latency spikes, the worst of {} ms.", event.samples.len(), event.worst);
    }
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

fn reset(cx: &mut Context, args: &mut Args) -> Result {
    let (mut events, names) = (cx.engine.diagnostics.latency.lock(), args.rest());
    let before = events.len();
    events.retain(|event, _| names.len() > 0 && names.clone().all(|name| name != event.as_bytes()));
    cx.reply.count(before - events.len());
    Ok(())
}

fn histogram(cx: &mut Context, args: &mut Args) -> Result {
    let mut commands: Vec<_> = if args.is_empty() { TABLE.all().iter().collect() } else { Vec::new() };
    for command in args.rest().filter_map(|name| TABLE.by_name(name)) {
        commands.extend(TABLE.subcommands(command).chain([command]));
    }
    let durations = commands.into_iter().map(|command| (&command.name, cx.server().stats.durations(command)));
    let durations: BTreeMap<_, _> = durations.filter(|(_, bins)| !bins.is_empty()).collect();
    cx.reply.map(durations.len());
    for (name, bins) in durations {
        let (mut cumulative, mut total) = (BTreeMap::new(), 0);
        for (bound, calls) in bins {
            total += calls as i64;
            cumulative.insert(bound.0.div_ceil(1000).next_power_of_two() as i64, total);
        }
        cx.reply.bulk(name);
        cx.reply.map(2);
        cx.reply.bulk("calls");
        cx.reply.int(total);
        cx.reply.bulk("histogram_usec");
        cx.reply.map(cumulative.len());
        cumulative.into_iter().flat_map(<[_; 2]>::from).for_each(|number| cx.reply.int(number));
    }
    Ok(())
}

pub fn family() -> Family {
    let (slowlog, latency) = (Flags::ADMIN | Flags::ANYTIME, Flags::ADMIN | Flags::NOSCRIPT | Flags::ANYTIME);
    let commands = vec![
        Command::sub("SLOWLOG GET [count]", -2, slowlog, slowlog_get).doc("Returns the latest slow commands."),
        Command::sub("SLOWLOG LEN", 2, slowlog, slowlog_len).doc("Counts the slow log's entries."),
        Command::sub("SLOWLOG RESET", 2, slowlog, slowlog_reset).doc("Empties the slow log."),
        Command::sub("LATENCY LATEST", 2, latency, latest).doc("Returns each event's latest and worst spike."),
        Command::sub("LATENCY HISTORY event", 3, latency, history).doc("Returns an event's spikes."),
        Command::sub("LATENCY GRAPH event", 3, latency, graph).doc("Draws an event's spikes."),
        Command::sub("LATENCY DOCTOR", 2, latency, doctor).doc("Sums up the spikes in words."),
        Command::sub("LATENCY RESET [event ...]", -2, latency, reset).doc("Forgets spikes."),
        Command::sub("LATENCY HISTOGRAM [command ...]", -2, latency, histogram).doc("Returns commands' durations."),
    ];
    Family { group: "server", categories: Categories::empty(), commands }
}
