//! `cargo xtask soak`: a long run at the memory limit, for faults that only time brings out.

mod batch;
mod crowd;
mod pair;
mod traffic;
mod value;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::crowd::Crowd;
use self::pair::{MB, Pair};
use self::traffic::Traffic;
use crate::bench::promised_rss;
use crate::client::Client;
use crate::install::EbbOption;

const WRITERS: u64 = 3;
/// Between a client's rounds. It leaves most of a core free.
const REST: Duration = Duration::from_millis(25);
/// The run has this many periods, and each ends with a sample of memory and one of the pair's chores.
const PERIODS: u32 = 60;
/// How far resident memory may rise from the second third of the run to the last, as a share of the limit.
const MOST_CREEP: f64 = 0.02;

#[derive(clap::Args)]
pub struct Options {
    /// How long the load lasts
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    minutes: u64,
    /// The primary's maxmemory, in MB
    #[arg(long, default_value_t = 128)]
    megabytes: u32,
    #[command(flatten)]
    ebb: EbbOption,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut pair = Pair::start(options.ebb.binary()?, options.megabytes)?;
    let idle = pair.holdings()?;
    let period = Duration::from_secs(options.minutes * 60) / PERIODS;
    let samples = under_load(pair.primary.port, |is_over| watch(&mut pair, period, is_over))?;

    pair.check_activity()?;
    pair.check_return_to(&idle)?;
    let peak_bytes = pair.primary.process.peak_rss_bytes()?;
    sleep(traffic::LONGEST_SHORT_TTL + Duration::from_secs(1));
    pair.check_copies()?;
    pair.check_restart()?;
    check_memory(&samples, peak_bytes, f64::from(options.megabytes) * MB)?;
    println!("The soak passed.");
    Ok(ExitCode::SUCCESS)
}

/// Runs `watch` beside the clients. The first of them to fail ends the rest.
fn under_load<T>(port: u16, watch: impl FnOnce(&AtomicBool) -> Result<T>) -> Result<T> {
    let is_over = &AtomicBool::new(false);
    let repeat = |round: &mut dyn FnMut() -> Result<()>| {
        while !is_over.load(Relaxed) {
            round().inspect_err(|_| is_over.store(true, Relaxed))?;
            sleep(REST);
        }
        anyhow::Ok(())
    };
    let mut crowd = Crowd::new(port)?;
    let writers = (0..WRITERS).map(|id| Ok((Traffic::new(id), Client::connect(port)?)));
    let writers = writers.collect::<Result<Vec<_>>>()?;
    thread::scope(|scope| {
        let mut clients = vec![scope.spawn(move || repeat(&mut || crowd.round()))];
        for (mut traffic, mut client) in writers {
            clients.push(scope.spawn(move || repeat(&mut || traffic.round(&mut client))));
        }
        let watched = watch(is_over);
        is_over.store(true, Relaxed);
        clients.into_iter().try_for_each(|client| client.join().expect("a client panicked")).and(watched)
    })
}

/// Returns the primary's resident bytes at the end of each period.
fn watch(pair: &mut Pair, period: Duration, is_over: &AtomicBool) -> Result<Vec<f64>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    for index in 1..=PERIODS {
        while start.elapsed() < period * index {
            ensure!(!is_over.load(Relaxed), "a client failed");
            sleep(Duration::from_millis(100));
        }
        samples.push(pair.sample(start.elapsed())?);
        pair.chore(index)?;
    }
    Ok(samples)
}

fn check_memory(samples: &[f64], peak_bytes: f64, limit_bytes: f64) -> Result<()> {
    let promised = promised_rss(limit_bytes as usize);
    println!("peak resident: {:.1} MB, of {:.1} MB promised", peak_bytes / MB, promised / MB);
    // The first third is left for the cache to fill.
    let third = samples.len() / 3;
    let mean = |part: &[f64]| part.iter().sum::<f64>() / part.len() as f64;
    let (middle, last) = (mean(&samples[third..2 * third]), mean(&samples[2 * third..]));
    println!("mean resident: {:.1} MB in the second third, {:.1} MB in the last", middle / MB, last / MB);
    ensure!(peak_bytes <= promised, "resident memory has passed its bound");
    ensure!(last - middle <= MOST_CREEP * limit_bytes, "resident memory creeps");
    Ok(())
}
