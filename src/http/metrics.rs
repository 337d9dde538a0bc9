//! `/metrics`: INFO and MEMORY CURVE, for Prometheus. No label holds anything that a client chose.

use std::collections::BTreeMap;
use std::fmt;

use ebb_resp::Frame;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use super::Refusal;
use super::client::Client;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Each with its field of INFO.
const PLAIN: &[(&str, MetricType, &str, &str)] = &[
    ("uptime_seconds", Gauge, "uptime_in_seconds", "Time since the start."),
    ("memory_used_bytes", Gauge, "used_memory", "Keys, tables, buffers and Lua."),
    ("memory_rss_bytes", Gauge, "used_memory_rss", "Resident memory of the process."),
    ("memory_max_bytes", Gauge, "maxmemory", "The limit, or 0 for none."),
    ("memory_dataset_bytes", Gauge, "used_memory_dataset", "Keys and values."),
    ("memory_clients_bytes", Gauge, "mem_clients_normal", "Client buffers."),
    ("memory_insight_bytes", Gauge, "mem_insight", "What measures the traffic."),
    ("connected_clients", Gauge, "connected_clients", "Open connections."),
    ("blocked_clients", Gauge, "blocked_clients", "Clients that wait for a key or a pause."),
    ("connected_replicas", Gauge, "connected_slaves", "Replicas that follow this server."),
    ("loading", Gauge, "loading", "1 while data is being loaded."),
    ("unsaved_changes", Gauge, "rdb_changes_since_last_save", "Changes since the last snapshot."),
    ("last_save_timestamp_seconds", Gauge, "rdb_last_save_time", "When the last snapshot was taken."),
    ("insight_sample_ratio", Gauge, "insight_sample_rate", "The share of keys that estimates come from."),
    ("connections_received", Counter, "total_connections_received", "Connections that were let in."),
    ("connections_rejected", Counter, "rejected_connections", "Connections that were turned away."),
    ("commands_processed", Counter, "total_commands_processed", "Commands that ran."),
    ("error_replies", Counter, "total_error_replies", "Errors sent to clients."),
    ("net_input_bytes", Counter, "total_net_input_bytes", "Bytes read from clients."),
    ("net_output_bytes", Counter, "total_net_output_bytes", "Bytes written to clients."),
    ("cpu_user_seconds", Counter, "used_cpu_user", "CPU time in the program."),
    ("cpu_system_seconds", Counter, "used_cpu_sys", "CPU time in the kernel."),
    ("keyspace_hits", Counter, "keyspace_hits", "Reads that found their key."),
    ("keyspace_misses", Counter, "keyspace_misses", "Reads that did not."),
    ("expired_keys", Counter, "expired_keys", "Keys that expired."),
    ("expired_unread_keys", Counter, "expired_unread_keys", "Keys that expired unread, estimated."),
    ("evicted_keys", Counter, "evicted_keys", "Keys that were evicted."),
    ("evicted_unread_keys", Counter, "evicted_unread_keys", "Keys that were evicted unread, estimated."),
    ("evicted_clients", Counter, "evicted_clients", "Clients that were closed for their buffers."),
];

/// Each from the fields of INFO that start with a prefix, and one part of their values if they have several.
const LABELLED: &[(&str, MetricType, &str, &str, &str, &str)] = &[
    ("misses_by_cause", Counter, "cause", "keyspace_misses_", "", "Misses by what became of the key, estimated."),
    ("db_keys", Gauge, "db", "db", "keys", "Keys in each database."),
    ("db_keys_expiring", Gauge, "db", "db", "expires", "Keys with a TTL in each database."),
    ("commands", Counter, "command", "cmdstat_", "calls", "Calls of each command."),
];

#[derive(Debug)]
struct Reading {
    info: BTreeMap<String, String>,
    /// Bytes and miss ratio. Empty until there is enough traffic, or if the user may not ask.
    curve: Vec<(f64, f64)>,
}

pub fn text(client: &mut Client) -> Result<String, Refusal> {
    let info = client.info("default commandstats")?;
    let point = |pair: &Frame| {
        Some((pair.items().first()?.to_string().parse().ok()?, pair.items().get(1)?.to_string().parse().ok()?))
    };
    let curve =
        client.run(&[b"MEMORY", b"CURVE"]).map_or(Vec::new(), |it| it.items().iter().filter_map(point).collect());
    let (mut registry, mut page) = (Registry::with_prefix("ebb"), String::new());
    registry.register_collector(Box::new(Reading { info, curve }));
    text::encode(&mut page, &registry).expect("writing to a string does not fail");
    Ok(page)
}

/// The parts of a value such as `keys=1,expires=0`.
fn parts(value: &str) -> impl Iterator<Item = (&str, &str)> {
    value.split(',').map(|part| part.split_once('=').unwrap_or(("", part)))
}

fn write(mut encoder: MetricEncoder, kind: MetricType, value: &str) -> fmt::Result {
    match (kind, value.parse::<i64>(), value.parse::<f64>().unwrap_or(f64::NAN)) {
        (Counter, Ok(whole), _) => encoder.encode_counter::<NoLabelSet, _, f64>(&(whole as u64), None),
        (Counter, _, number) => encoder.encode_counter::<NoLabelSet, _, f64>(&number, None),
        (_, Ok(whole), _) => encoder.encode_gauge(&whole),
        (_, _, number) => encoder.encode_gauge(&number),
    }
}

impl Collector for Reading {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for &(name, kind, field, help) in PLAIN {
            if let Some(value) = self.info.get(field) {
                write(encoder.encode_descriptor(name, help, None, kind)?, kind, value)?;
            }
        }
        for &(name, kind, label, prefix, part, help) in LABELLED {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (field, value) in &self.info {
                if let Some((member, (_, value))) = field.strip_prefix(prefix).zip(parts(value).find(|it| it.0 == part))
                {
                    write(family.encode_family(&[(label, member)])?, kind, value)?;
                }
            }
        }
        let help = "The miss ratio that recent traffic would have with this multiple of the memory.";
        let mut family = encoder.encode_descriptor("curve_miss_ratio", help, None, Gauge)?;
        for (bytes, ratio) in &self.curve {
            let multiple = (bytes / self.curve[self.curve.len() / 2].0).log2().round().exp2();
            family.encode_family(&[("memory", multiple.to_string())])?.encode_gauge(ratio)?;
        }
        self.encode_lag(&mut encoder)
    }
}

impl Reading {
    fn encode_lag(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let field = |name| self.info.get(name).map_or("", String::as_str);
        let seconds = |millis: &str| millis.parse().map_or(0.0, |millis: f64| millis / 1000.0);
        let buckets =
            parts(field("expired_lag_ms_histogram")).map(|(most, keys)| (seconds(most), keys.parse().unwrap_or(0)));
        let buckets: Vec<_> = buckets.collect();
        let (sum, count) = (seconds(field("expired_lag_ms_total")), buckets.iter().map(|bucket| bucket.1).sum());
        let help = "Time from the deadline of a key to its removal.";
        let mut histogram = encoder.encode_descriptor("expiry_lag_seconds", help, None, Histogram)?;
        histogram.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
    }
}
