//! `ebb replay`: what miss ratio a trace would have, for each policy and size.
//!
//! ```text
//! source ─ lines ─▶ parse ─ batches of requests ─▶ a thread for each core, each with its share of the caches ─▶ report
//! ```

mod parse;
mod plot;
mod report;
mod source;

use std::io::Write;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, ensure};
use ebb_engine::config::{Config, Origin, POLICIES};
use ebb_engine::replay::{Batch, Outcome, Player, Simulation};

use crate::limits::MemoryLimits;
use parse::{Format, Summary};
use source::Source;

const EXAMPLES: &str = "Examples:
  ebb replay monitor.log --sizes 64mb,256mb,1gb
  ebb replay cluster12.zst --sizes 64mb,256mb --policies all --plot curve.svg
  xzcat keys.xz | ebb replay - --sizes 10mb --policies allkeys-lfu --set lfu-decay-time=0 --json";

/// Batches that a thread may fall behind the parser.
const BACKLOG: usize = 4;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The trace, plain or compressed with gzip, xz or zstd; or - for standard input
    trace: PathBuf,
    /// The values of maxmemory to try, such as 64mb,256mb
    #[arg(long, required = true, value_delimiter = ',', value_parser = size)]
    sizes: Vec<usize>,
    /// The values of maxmemory-policy to try, or all
    #[arg(long, value_delimiter = ',', default_value = "allkeys-lru,allkeys-lfu")]
    policies: Vec<String>,
    /// Draw miss ratio against memory in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    /// The kind of trace [default: told from its first line]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// The size of a value that the trace gives none for
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = clap::value_parser!(u32).range(..=1 << 29))]
    value_size: u32,
    /// The time to live of a value that the trace gives none for
    #[arg(long, value_name = "SECONDS")]
    ttl: Option<NonZeroU32>,
    /// Requests a second, for a trace that has no times
    #[arg(long, default_value = "10000")]
    rate: NonZeroU32,
    /// Another directive, such as maxmemory-samples=10; may be repeated
    #[arg(long, value_name = "DIRECTIVE=VALUE")]
    set: Vec<String>,
    /// What the policies' random choices follow from
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Caches to run at once [default: one for each core]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
}

/// One policy at one size.
struct Run {
    policy: &'static str,
    config: Config,
    outcome: Outcome,
    /// The time in the engine, without reading and parsing.
    busy: Duration,
}

fn startup() -> Origin {
    Origin::Startup { memory: MemoryLimits::find().available() }
}

fn size(word: &str) -> Result<usize> {
    let mut config = Config::new();
    config.apply("maxmemory", &[word.trim()], startup()).map_err(|_| anyhow!("write a size as 64mb or 2.5gb"))?;
    ensure!(config.maxmemory > 0, "a size must be more than 0");
    Ok(config.maxmemory)
}

impl Options {
    fn config(&self) -> Result<Config> {
        let mut config = Config::new();
        for setting in &self.set {
            let (name, value) = setting.split_once(['=', ' ']).context("--set takes DIRECTIVE=VALUE")?;
            let words: Vec<_> = value.split_whitespace().collect();
            config.apply(name, &words, startup()).map_err(|cause| anyhow!("--set: {cause}"))?;
        }
        Ok(config)
    }

    /// By policy, then by size.
    fn runs(&self, base: &Config) -> Result<Vec<Run>> {
        let (mut sizes, mut runs) = (self.sizes.clone(), Vec::<Run>::new());
        sizes.sort_unstable();
        sizes.dedup();
        for wanted in self.policies.iter().map(|name| name.trim().to_lowercase()) {
            let mut named = POLICIES.iter().filter(|(name, _)| wanted == "all" || wanted == *name).peekable();
            let known = POLICIES.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            ensure!(
                named.peek().is_some(),
                "there is no policy '{}'; choose all, or from: {known}",
                wanted.escape_debug()
            );
            for &(policy, maxmemory_policy) in named {
                if runs.iter().all(|run| run.policy != policy) {
                    runs.extend(sizes.iter().map(|&maxmemory| {
                        let config = Config { maxmemory, maxmemory_policy, ..base.clone() };
                        Run { policy, config, outcome: Outcome::default(), busy: Duration::ZERO }
                    }));
                }
            }
        }
        Ok(runs)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let config = options.config()?;
    let (mut runs, mut summary) = (options.runs(&config)?, Summary::default());
    let passes = passes(&mut runs, MemoryLimits::find().available() as usize / 2);
    let count = passes.len();
    for (index, pass) in passes.into_iter().enumerate() {
        let label = if count == 1 { String::new() } else { format!("pass {} of {count}", index + 1) };
        let mut source = Source::open(&options.trace, label)?;
        ensure!(
            count == 1 || source.can_be_read_again,
            "these caches do not fit in memory together, so the trace must be read {count} times: give it as a file"
        );
        summary = run_pass(pass, options, |deliver| parse::read(&mut source, options, &config, deliver))
            .with_context(|| source.name.clone())?;
    }
    report::notes(&summary, &runs).iter().for_each(|note| eprintln!("ebb: {note}"));
    let text = if options.json { report::json(&summary, &runs) } else { report::table(&summary, &runs) };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    let Some(path) = &options.plot else { return Ok(()) };
    fs::write(path, plot::svg(&runs)?).with_context(|| format!("cannot write {}", path.display()))
}

/// Groups of runs whose caches fit in `memory` together.
fn passes(runs: &mut [Run], memory: usize) -> Vec<&mut [Run]> {
    let mut taken = 0;
    let fits = move |earlier: &Run, next: &Run| {
        taken = earlier.config.maxmemory.saturating_add(taken);
        let fits = taken.saturating_add(next.config.maxmemory) <= memory;
        taken = if fits { taken } else { 0 };
        fits
    };
    runs.chunk_by_mut(fits).collect()
}

fn run_pass(
    runs: &mut [Run],
    options: &Options,
    read: impl FnOnce(&mut dyn FnMut(Batch)) -> Result<Summary>,
) -> Result<Summary> {
    let threads = options.threads.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let per_thread = runs.len().div_ceil(threads);
    thread::scope(|scope| {
        let start = |share| {
            let (sender, batches) = mpsc::sync_channel(BACKLOG);
            scope.spawn(move || play(share, options.seed, batches));
            sender
        };
        let senders: Vec<_> = runs.chunks_mut(per_thread).map(start).collect();
        read(&mut |batch| {
            let batch = Arc::new(batch);
            // A thread stops listening only by panicking, which the scope passes on.
            senders.iter().for_each(|sender| _ = sender.send(batch.clone()));
        })
    })
}

fn play(runs: &mut [Run], seed: u64, batches: mpsc::Receiver<Arc<Batch>>) {
    let simulations: Vec<_> = runs.iter().map(|run| Simulation::new(run.config.clone(), seed)).collect();
    let mut players: Vec<_> = simulations.iter().map(Player::new).collect();
    for batch in batches {
        for (player, run) in players.iter_mut().zip(&mut *runs) {
            let start = Instant::now();
            player.play(&batch);
            run.busy += start.elapsed();
        }
    }
    players.into_iter().zip(runs).for_each(|(player, run)| run.outcome = player.finish());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_holds_what_fits_and_at_least_one_cache() {
        let run = |maxmemory| {
            let config = Config { maxmemory, ..Config::default() };
            Run { policy: "", config, outcome: Outcome::default(), busy: Duration::ZERO }
        };
        let mut runs = [4, 6, 1, 20, 5, 5, 5].map(run);
        assert_eq!(passes(&mut runs, 10).iter().map(|pass| pass.len()).collect::<Vec<_>>(), [2, 1, 1, 2, 1]);
    }
}
