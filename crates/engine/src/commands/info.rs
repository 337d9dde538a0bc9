//! INFO, with Redis's sections and field names.

use std::fmt::Write;

use super::memory::{Usage, ratio};
use super::prelude::*;
use crate::client::Role;
use crate::command::TABLE;
use crate::config::{Directive, Supervisor};
use crate::host::Nanos;
use crate::pubsub::Topic;
use crate::stats::Stat;
use crate::text::Text;

pub struct Report {
    text: String,
}

impl Report {
    pub fn field(&mut self, name: &str, value: impl Text) {
        self.text.extend([name, ":"]);
        let start = self.text.len();
        value.add_to(&mut self.text);
        // A path may hold anything, and must not be able to add a field.
        if self.text.as_bytes()[start..].iter().any(|byte| matches!(byte, b'\r' | b'\n')) {
            let value = self.text.split_off(start);
            self.text += &value.replace(['\r', '\n'], " ");
        }
        self.text += "\r\n";
    }

    pub fn zeros(&mut self, names: &str) {
        names.split(' ').for_each(|name| self.field(name, 0));
    }

    fn size(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let power = (bytes | 1).ilog2() / 10;
        let (scaled, unit) = (bytes as f64 / 1024f64.powi(power as i32), char::from(b"BKMGTPE"[power as usize]));
        self.text += name;
        self.field("_human", format_args!("{scaled:.0$}{unit}", if power == 0 { 0 } else { 2 }));
    }
}

/// Each with whether INFO gives it unasked.
type Section = (&'static str, bool, fn(&mut Context, &mut Report));

const SECTIONS: &[Section] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory),
    ("Persistence", true, super::persistence::report),
    ("Stats", true, stats),
    ("Replication", true, super::replication::report),
    ("CPU", true, cpu),
    ("Modules", true, |_, _| ()),
    ("Commandstats", false, commandstats),
    ("Errorstats", true, errorstats),
    ("Latencystats", false, latencystats),
    ("Cluster", true, |_, report| report.zeros("cluster_enabled")),
    ("Keyspace", true, keyspace),
];

fn info(cx: &mut Context, args: &mut Args) -> Result {
    let words = args.rest();
    let asks = |name: &str| words.clone().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, usual) = (asks("all") || asks("everything"), words.len() == 0 || asks("default"));
    let mut report = Report { text: String::with_capacity(8192) };
    for (name, _, write) in SECTIONS.iter().filter(|&&(name, is_usual, _)| all || usual && is_usual || asks(name)) {
        let gap = if report.text.is_empty() { "" } else { "\r\n" };
        _ = write!(report.text, "{gap}# {name}\r\n");
        write(cx, &mut report);
    }
    cx.reply.verbatim(b"txt", report.text);
    Ok(())
}

fn server(cx: &mut Context, report: &mut Report) {
    let (engine, config, time, process) = (cx.engine, cx.db.config(), cx.db.env.time, cx.server().host.process());
    report.field("redis_version", crate::REDIS_VERSION);
    report.field("server_name", "ebb");
    report.field("ebb_version", crate::VERSION);
    report.field("redis_git_sha1", "00000000");
    report.zeros("redis_git_dirty redis_build_id");
    report.field("redis_mode", "standalone");
    report.field("os", process.os);
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
    report.field("process_id", process.id);
    report.field("process_supervised", if config.supervised == Supervisor::Systemd { "systemd" } else { "no" });
    report.field("run_id", &engine.run_id);
    report.field("tcp_port", if config.port == 0 { config.tls_port } else { config.port });
    report.field("server_time_usec", time.unix_micros);
    report.field("uptime_in_seconds", time.uptime.secs());
    report.field("uptime_in_days", time.uptime.secs() / 86_400);
    report.field("hz", config.hz);
    report.field("configured_hz", config.hz);
    report.field("executable", process.executable);
    report.field("config_file", process.config_file);
    report.field("io_threads_active", u8::from(engine.server.workers() > 1));
    report.field("ebb_workers", engine.server.workers());
    report.field("ebb_shards", engine.server.shards());
}

fn clients(cx: &mut Context, report: &mut Report) {
    let [mut connected, mut blocked, mut timed, mut subscribers, mut input, mut output] = [0; 6];
    let mut watching = usize::from(cx.session.watch.is_some());
    for client in cx.server().clients.all() {
        let (status, is_other) = (*client.status.lock(), client.id != cx.session.client.id);
        let until = client.profile.lock().waiter.as_ref().map(|waiter| waiter.until);
        connected += usize::from(client.role() != Some(Role::Replica));
        blocked += usize::from(until.is_some()) + usize::from(is_other && status.is_paused);
        timed += usize::from(until.is_some_and(|until| until != Nanos::NEVER));
        subscribers += usize::from(client.is_subscriber());
        watching += usize::from(is_other && status.watched > 0);
        (input, output) = (input.max(status.input_memory), output.max(status.output_len));
    }
    let queues = || cx.db.locks.iter().flat_map(|shard| shard.observers.waited_keys());
    report.field("connected_clients", connected);
    report.zeros("cluster_connections");
    report.field("maxclients", cx.db.config().maxclients);
    report.field("client_recent_max_input_buffer", input);
    report.field("client_recent_max_output_buffer", output);
    report.field("blocked_clients", blocked);
    report.field("tracking_clients", cx.engine.data.audience.trackers.counts()[0]);
    report.field("pubsub_clients", subscribers);
    report.field("watching_clients", watching);
    report.field("clients_in_timeout_table", timed);
    report.field("total_watched_keys", cx.db.locks.iter().map(|shard| shard.observers.watched_keys()).sum::<usize>());
    report.field("total_blocking_keys", queues().count());
    report.field(
        "total_blocking_keys_on_nokey",
        queues().filter(|queue| queue.values().any(|waiter| waiter.minds_loss)).count(),
    );
}

fn memory(cx: &mut Context, report: &mut Report) {
    let (usage, scripts) = (Usage::of(cx), cx.engine.scripts.figures());
    let (memory, config) = (&cx.server().memory, cx.db.config());
    let setting = |name| Directive::find(name).map_or_default(|directive| directive.get(config));
    report.size("used_memory", usage.used);
    report.size("used_memory_rss", usage.rss);
    report.size("used_memory_peak", usage.peak);
    report.field("used_memory_peak_perc", format_args!("{:.2}%", 100.0 * ratio(usage.used, usage.peak)));
    report.field("used_memory_overhead", usage.overhead());
    report.field("used_memory_startup", usage.startup);
    report.field("used_memory_dataset", usage.dataset);
    report.field("used_memory_dataset_perc", format_args!("{:.2}%", usage.dataset_percentage()));
    report.field("allocator_allocated", usage.used);
    report.field("allocator_active", usage.active);
    report.field("allocator_resident", usage.resident);
    report.size("total_system_memory", cx.server().host.process().system_memory as usize);
    report.size("used_memory_lua", scripts.script_bytes);
    report.field("used_memory_vm_eval", scripts.script_bytes);
    report.field("number_of_cached_scripts", scripts.scripts);
    report.field("number_of_functions", scripts.functions);
    report.field("number_of_libraries", scripts.libraries);
    report.field("used_memory_vm_functions", scripts.function_bytes);
    report.size("used_memory_vm_total", scripts.script_bytes + scripts.function_bytes);
    report.size("maxmemory", config.maxmemory);
    report.field("maxmemory_policy", setting("maxmemory-policy"));
    for (name, (ratio, bytes)) in
        ["allocator_frag", "allocator_rss", "rss_overhead", "mem_fragmentation"].iter().zip(usage.steps())
    {
        report.field(&format!("{name}_ratio"), format_args!("{ratio:.2}"));
        report.field(&format!("{name}_bytes"), bytes);
    }
    report.field("mem_not_counted_for_evict", usage.used.saturating_sub(memory.charged()));
    let replication = cx.engine.replication.state.lock();
    let backlog = replication.backlog.as_ref().map_or(0, |backlog| backlog.capacity());
    let replicas = replication.replicas.iter().map(|replica| replica.memory()).max().unwrap_or(0);
    report.field("mem_replication_backlog", backlog);
    report.field("mem_total_replication_buffers", backlog + replicas);
    report.field("mem_clients_slaves", replicas);
    report.field("mem_clients_normal", usage.buffers.saturating_sub(replicas));
    report.zeros("mem_cluster_links mem_aof_buffer");
    report.field("mem_insight", cx.engine.insight.bytes(&cx.db.env));
    report.field("mem_allocator", "ebb");
    let is_compacting =
        cx.server().beacons().any(|(_, beacon)| memory.is_sparse(beacon.bytes.get(), beacon.slack.get()));
    report.field("active_defrag_running", u8::from(is_compacting));
    report.zeros("lazyfree_pending_objects lazyfreed_objects");
}

fn stats(cx: &mut Context, report: &mut Report) {
    let (engine, stats) = (cx.engine, &cx.server().stats);
    let [commands, input, output] = stats.rates();
    report.field("total_commands_processed", stats.commands_processed());
    report.field("instantaneous_ops_per_sec", commands.round());
    report.field("instantaneous_input_kbps", format_args!("{:.2}", input / 1024.0));
    report.field("instantaneous_output_kbps", format_args!("{:.2}", output / 1024.0));
    for (name, stat) in [
        ("total_connections_received", Stat::Connections),
        ("total_net_input_bytes", Stat::InputBytes),
        ("total_net_output_bytes", Stat::OutputBytes),
        ("rejected_connections", Stat::RejectedConnections),
        ("expired_subkeys", Stat::ExpiredFields),
        ("expired_keys", Stat::ExpiredKeys),
        ("expired_keys_active", Stat::ExpiredKeysActive),
        ("expired_time_cap_reached_count", Stat::ExpireTimeCapReached),
        ("evicted_keys", Stat::EvictedKeys),
        ("evicted_clients", Stat::EvictedClients),
        ("keyspace_hits", Stat::Hits),
        ("keyspace_misses", Stat::Misses),
        ("active_defrag_hits", Stat::CompactedSpans),
        ("total_error_replies", Stat::ErrorReplies),
        ("total_reads_processed", Stat::Reads),
        ("total_writes_processed", Stat::Writes),
        ("client_query_buffer_limit_disconnections", Stat::QueryLimitDisconnections),
        ("client_output_buffer_limit_disconnections", Stat::OutputLimitDisconnections),
        ("eventloop_cycles", Stat::Cycles),
        ("acl_access_denied_auth", Stat::AuthFailures),
        ("acl_access_denied_cmd", Stat::DeniedCommands),
        ("acl_access_denied_key", Stat::DeniedKeys),
        ("acl_access_denied_channel", Stat::DeniedChannels),
        ("acl_access_denied_tls_cert", Stat::DeniedCertificates),
    ] {
        report.field(name, stats.total(stat));
    }
    insight(cx, report);
    report.field("expire_cycle_cpu_milliseconds", Nanos(stats.total(Stat::ExpireNanos)).millis());
    report.field("blessed_keys", cx.db.blessed_keys());
    report.field("evicted_scripts", engine.scripts.figures().evictions);
    for (name, topic) in ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"].into_iter().zip(Topic::ALL) {
        report.field(name, engine.data.audience.pubsub.read().names(topic).len());
    }
    let [_, keys, prefixes] = engine.data.audience.trackers.counts();
    report.field("tracking_total_keys", keys);
    report
        .field("tracking_total_items", cx.db.locks.iter().map(|shard| shard.observers.tracked_items()).sum::<usize>());
    report.field("tracking_total_prefixes", prefixes);
    let syncs = engine.replication.state.lock().syncs;
    ["sync_full", "sync_partial_ok", "sync_partial_err"]
        .into_iter()
        .zip(syncs)
        .for_each(|(name, count)| report.field(name, count));
    report.zeros("latest_fork_usec total_forks");
}

fn insight(cx: &mut Context, report: &mut Report) {
    let (engine, causes) = (cx.engine, cx.engine.insight.causes(cx.db));
    let ([expired, evicted, deleted], [expired_unread, evicted_unread]) = (causes.misses(), causes.unread());
    report.field("keyspace_misses_expired", expired);
    report.field("keyspace_misses_evicted", evicted);
    report.field("keyspace_misses_deleted", deleted);
    report.field(
        "keyspace_misses_other",
        engine.server.stats.total(Stat::Misses).saturating_sub(expired + evicted + deleted),
    );
    report.field("expired_unread_keys", expired_unread);
    report.field("evicted_unread_keys", evicted_unread);
    report.field("insight_sample_rate", format_args!("{:.6}", engine.data.sampler.queue.rate().share()));
    let bound = |most: Option<u64>| most.map_or("inf".into(), |most| most.to_string());
    let lags: Vec<_> =
        engine.server.stats.expiry_lags().map(|(most, keys)| format!("{}={keys}", bound(most))).collect();
    report.field("expired_lag_ms_histogram", lags.join(","));
    report.field("expired_lag_ms_total", engine.server.stats.total(Stat::ExpireLagMillis));
}

fn cpu(cx: &mut Context, report: &mut Report) {
    for (name, time) in ["sys", "user"].into_iter().zip(cx.server().host.cpu_times()) {
        report.field(&format!("used_cpu_{name}"), format_args!("{}.{:06}", time.as_secs(), time.subsec_micros()));
        report.field(&format!("used_cpu_{name}_children"), "0.000000");
    }
}

fn commandstats(cx: &mut Context, report: &mut Report) {
    let stats = &cx.server().stats;
    for command in TABLE.all() {
        let (calls, micros) = (stats.of(command, |stats| &stats.calls), stats.of(command, |stats| &stats.nanos) / 1000);
        let (rejected, failed) = (stats.of(command, |stats| &stats.rejected), stats.of(command, |stats| &stats.failed));
        if calls + rejected + failed > 0 {
            let each = ratio(micros as usize, calls as usize);
            report.field(
                &format!("cmdstat_{}", command.name),
                format_args!("calls={calls},usec={micros},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"),
            );
        }
    }
}

fn errorstats(cx: &mut Context, report: &mut Report) {
    for (code, count) in cx.server().stats.errors() {
        report.field(&format!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn latencystats(cx: &mut Context, report: &mut Report) {
    let config = cx.db.config();
    for command in TABLE.all().iter().filter(|_| config.latency_tracking) {
        let bins = cx.server().stats.durations(command);
        let total: u64 = bins.iter().map(|&(_, calls)| calls).sum();
        let percentiles = config.latency_tracking_info_percentiles.iter().filter_map(|percentile| {
            let mut rank = (total as f64 * percentile / 100.0).ceil() as i64;
            let (bound, _) = bins.iter().find(|&&(_, calls)| {
                rank -= calls as i64;
                rank <= 0
            })?;
            Some(format!("p{percentile}={:.3}", bound.0 as f64 / 1000.0))
        });
        if total > 0 {
            report.field(
                &format!("latency_percentiles_usec_{}", command.name),
                percentiles.collect::<Vec<_>>().join(","),
            );
        }
    }
}

fn keyspace(cx: &mut Context, report: &mut Report) {
    for db in cx.db.occupied() {
        let ebb_store::Tally { keys, volatile, deadline_sum, with_member_deadline, .. } = cx.db.tally(db);
        let ttl =
            deadline_sum.checked_div(volatile as i128).map_or(0, |mean| (mean - i128::from(cx.db.now().0)).max(0));
        report.field(
            &format!("db{}", db.0),
            format_args!("keys={keys},expires={volatile},avg_ttl={ttl},subexpiry={with_member_deadline}"),
        );
    }
}

pub fn family() -> Family {
    let info =
        Command::new("INFO [section ...]", -1, Flags::ANYTIME | Flags::ALL_SHARDS, info).doc("Reports on the server.");
    Family { group: "server", categories: Categories::DANGEROUS, commands: vec![info] }
}
