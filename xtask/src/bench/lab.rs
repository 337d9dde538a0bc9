//! What every benchmark is given: the servers to compare, the cores, and how large to make things.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::Options;
use super::report::{Measure, Row};
use crate::server::Server;
use crate::{install, process};

pub const EBB: &str = "Ebb";

pub struct Product {
    pub name: &'static str,
    binary: PathBuf,
    cores: Vec<usize>,
}

impl Product {
    /// For what it does other than serve.
    pub fn command(&self) -> Command {
        Command::new(&self.binary)
    }

    /// For memory: on every core, so with as many workers as the server takes by default.
    pub fn start(&self, settings: &str) -> Result<Server> {
        Server::start(&self.binary, settings, &self.cores)
    }

    /// For rates and delays: on one core, which this process stays off.
    pub fn start_pinned(&self, settings: &str) -> Result<Server> {
        Server::start(&self.binary, settings, &self.cores[..1])
    }
}

pub struct Lab {
    /// Ebb, then its peers.
    pub products: Vec<Product>,
    pub cores: Vec<usize>,
    pub traces: Option<PathBuf>,
    pub quick: bool,
    pub rows: Vec<String>,
}

impl Lab {
    pub fn new(options: &Options) -> Result<Self> {
        let mut binaries = vec![(EBB, options.ebb.binary()?)];
        if !options.only_ebb {
            binaries.push(("Redis", install::redis("redis-server")?));
            binaries.push(("Valkey", install::valkey()?));
        }
        let cores = process::allowed_cores()?;
        let [_, .., own_core] = cores[..] else {
            bail!("benchmarks need two cores: one for the server, one for the load");
        };
        process::pin(&[own_core])?;
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
        let product = |(name, binary)| Product { name, binary, cores: cores.clone() };
        let products = binaries.into_iter().map(product).collect();
        Ok(Self { products, cores, traces: options.traces.clone(), quick: options.quick, rows: options.rows.clone() })
    }

    /// The hardware and the versions, which belong with any figure.
    pub fn describe(&self) -> Result<String> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let mut text = format!(
            "- Machine: {} cores, {}, Linux {}",
            self.cores.len(),
            model.map_or(std::env::consts::ARCH, |(_, model)| model),
            fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        );
        for product in &self.products {
            let output = Command::new(&product.binary).arg("--version").output()?;
            let version = String::from_utf8_lossy(&output.stdout);
            let version = version.split(" sha=").next().unwrap_or_default().trim();
            text += &format!("\n- {}: `{version}`", product.name);
        }
        if self.quick {
            text += "\n- **Run with `--quick`: a tenth of the sizes named below. Not a measurement.**";
        }
        Ok(text)
    }

    pub fn has_peers(&self) -> bool {
        self.products.len() > 1
    }

    /// A number of keys or bytes, cut down in a quick run.
    pub fn scaled(&self, amount: usize) -> usize {
        if self.quick { amount / 10 } else { amount }
    }

    /// A time, cut down in a quick run.
    pub fn millis(&self, millis: usize) -> Duration {
        Duration::from_millis(self.scaled(millis) as u64)
    }

    pub fn rounds(&self, rounds: usize) -> usize {
        if self.quick { 1 } else { rounds }
    }

    /// Runs `each` for every product in turn, naming the one that fails.
    pub fn each<T>(&self, mut each: impl FnMut(&Product) -> Result<T>) -> Result<Vec<T>> {
        self.products.iter().map(|product| each(product).context(product.name)).collect()
    }

    /// One row from one value for each product.
    pub fn row(&self, measure: Measure, values: impl IntoIterator<Item = f64>) -> Row {
        Row { measure, values: self.products.iter().map(|p| p.name).zip(values).collect() }
    }

    /// Takes the `measures` of every product once.
    pub fn compare<const N: usize>(
        &self,
        measures: [Measure; N],
        measure: impl FnMut(&Product) -> Result<[f64; N]>,
    ) -> Result<Vec<Row>> {
        self.compare_medians(1, measures, measure)
    }

    /// Takes the products in turn, `rounds` times, so that a noisy moment hurts none in particular.
    pub fn compare_medians<const N: usize>(
        &self,
        rounds: usize,
        measures: [Measure; N],
        mut measure: impl FnMut(&Product) -> Result<[f64; N]>,
    ) -> Result<Vec<Row>> {
        let rounds = (0..self.rounds(rounds)).map(|_| self.each(&mut measure));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let row = |(index, measure): (usize, Measure)| {
            let median = |product: usize| quantile(rounds.iter().map(|r| r[product][index]), 0.5);
            self.row(measure, (0..self.products.len()).map(median))
        };
        Ok(measures.into_iter().enumerate().map(row).collect())
    }
}

/// The smallest of `values` that at least this `share` of them do not exceed.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub fn greatest(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 1.0)
}
