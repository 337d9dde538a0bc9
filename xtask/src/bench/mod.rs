//! `cargo xtask bench`: one named benchmark for each claim that Ebb makes, run beside its peers.

mod adaptive;
#[cfg(test)]
mod chart;
mod clients;
mod data;
mod durability;
mod expiry;
mod footprint;
mod growth;
mod insight;
mod lab;
mod limit;
mod link;
mod load;
mod matrix;
mod probe;
mod reclaim;
mod report;
mod throughput;
mod traces;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::install::EbbOption;
pub use data::promised_rss;
use lab::Lab;
use report::Table;

#[derive(clap::Args)]
pub struct Options {
    /// Benchmarks, or groups of them [default: all but churn and equal-rss]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(names()))]
    names: Vec<String>,
    /// Use a tenth of the data and little time: a check that the benchmarks run, not a measurement
    #[arg(long)]
    quick: bool,
    /// Leave the peers out
    #[arg(long)]
    only_ebb: bool,
    /// A folder of cache traces: `NAME.txt.xz`, each line starting with a key's number
    #[arg(long, value_name = "DIR")]
    traces: Option<PathBuf>,
    /// Only the rows of the matrix whose family or name contains this
    #[arg(long, value_name = "TEXT")]
    rows: Vec<String>,
    #[command(flatten)]
    ebb: EbbOption,
}

type Benchmark = (&'static str, fn(&Lab, &mut Table) -> Result<()>);

/// Benchmarks that share a table.
struct Group {
    name: &'static str,
    title: &'static str,
    benchmarks: &'static [Benchmark],
}

const GROUPS: [Group; 12] = [
    throughput::GROUP,
    matrix::GROUP,
    growth::GROUP,
    footprint::GROUP,
    expiry::GROUP,
    traces::GROUP,
    adaptive::GROUP,
    durability::GROUP,
    limit::GROUP,
    reclaim::GROUP,
    clients::GROUP,
    insight::GROUP,
];

/// Too long to run unless asked for by name.
const ONLY_WHEN_NAMED: [&str; 2] = ["churn", "equal-rss"];

fn names() -> impl Iterator<Item = &'static str> {
    GROUPS
        .iter()
        .flat_map(|group| std::iter::once(group.name).chain(group.benchmarks.iter().map(|benchmark| benchmark.0)))
}

impl Options {
    fn selects(&self, group: &Group, benchmark: &str) -> bool {
        let named = |wanted: &str| self.names.iter().any(|name| name == wanted);
        named(benchmark) || !ONLY_WHEN_NAMED.contains(&benchmark) && (self.names.is_empty() || named(group.name))
    }
}

/// Fails if a benchmark cannot run. A missed target is a result, and shows in its table.
pub fn run(options: Options) -> Result<ExitCode> {
    let lab = Lab::new(&options)?;
    println!("{}", lab.describe()?);
    let mut exit = ExitCode::SUCCESS;
    for group in &GROUPS {
        let mut table = Table::default();
        for (name, benchmark) in group.benchmarks {
            if !options.selects(group, name) {
                continue;
            }
            eprintln!("running {name}");
            let start = Instant::now();
            if let Err(error) = benchmark(&lab, &mut table) {
                table.note(format!("**`{name}` failed**: {error:#}"));
                exit = ExitCode::FAILURE;
            }
            eprintln!("  took {:.1?}", start.elapsed());
        }
        if !table.is_empty() {
            print!("\n## {}\n{table}", group.title);
        }
    }
    Ok(exit)
}
