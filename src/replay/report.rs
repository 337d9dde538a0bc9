//! The results, for people and for programs.

use std::fmt::Write;

use clap::ValueEnum;
use ebb_engine::replay::Outcome;
use ebb_engine::units::ByteSize;
use serde_json::json;

use super::Run;
use super::parse::Summary;

fn format_name(summary: &Summary) -> String {
    summary.format.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
}

/// What a reader should know before trusting the figures.
pub fn notes(summary: &Summary, runs: &[Run]) -> Vec<String> {
    let mut notes = Vec::new();
    if summary.is_cut_short {
        notes.push("the last line is cut short, and was left out".into());
    }
    if summary.unknown_commands > 0 {
        notes.push(format!("left out {} commands that Ebb does not have or accept", summary.unknown_commands));
    }
    if runs.iter().any(|run| run.config.maxmemory_policy.volatile && run.outcome.refused > 0) {
        notes.push(
            "a volatile policy refused writes, since it evicts only keys with a TTL; --ttl gives them one".into(),
        );
    }
    notes
}

pub fn table(summary: &Summary, runs: &[Run]) -> String {
    let header = ["memory", "policy", "miss ratio", "misses", "evicted", "expired", "refused", "keys held"];
    let mut by_size: Vec<_> = runs.iter().collect();
    by_size.sort_by_key(|run| (run.config.maxmemory, run.outcome.misses));
    let row = |run: &&Run| {
        let Outcome { misses, evicted, expired, refused, keys, .. } = run.outcome;
        let ratio = run.outcome.miss_ratio().map_or("-".into(), |ratio| format!("{ratio:.4}"));
        let counts = [misses, evicted, expired, refused, keys as u64].map(|count| count.to_string());
        [ByteSize(run.config.maxmemory).to_string(), run.policy.into(), ratio].into_iter().chain(counts).collect()
    };
    let rows: Vec<Vec<String>> = [header.map(String::from).into()].into_iter().chain(by_size.iter().map(row)).collect();
    let reads = runs[0].outcome.hits + runs[0].outcome.misses;
    let mut text = format!("{} requests, of which {reads} are reads ({})\n\n", summary.requests, format_name(summary));
    for row in &rows {
        for (column, cell) in row.iter().enumerate() {
            let width = rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
            _ = match column {
                0 => write!(text, "{cell:>width$}"),
                1 => write!(text, "  {cell:width$}"),
                _ => write!(text, "  {cell:>width$}"),
            };
        }
        text.push('\n');
    }
    text
}

pub fn json(summary: &Summary, runs: &[Run]) -> String {
    let result = |run: &Run| {
        let Outcome { hits, misses, evicted, expired, refused, keys, bytes } = run.outcome;
        json!({
            "policy": run.policy,
            "maxmemory": run.config.maxmemory,
            "miss_ratio": run.outcome.miss_ratio(),
            "hits": hits,
            "misses": misses,
            "evicted": evicted,
            "expired": expired,
            "refused": refused,
            "keys": keys,
            "used_memory": bytes,
            "seconds": run.busy.as_secs_f64(),
        })
    };
    let results: Vec<_> = runs.iter().map(result).collect();
    format!("{:#}\n", json!({ "format": format_name(summary), "requests": summary.requests, "results": results }))
}
