//! `cargo xtask interop`: evidence that what works with Redis works with Ebb.

mod differential;
mod fleet;
mod languages;
mod payloads;
mod tls;
mod tools;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use crate::install::{EbbOption, on_path};
use crate::process::Process;
use crate::server::{Server, free_port};
use languages::{LANGUAGES, Language};
use payloads::Peer;
use tools::TOOLS;

/// One worker takes no locks and several do, so everything is tried with both.
const WORKERS: [usize; 2] = [1, 4];

#[derive(clap::Args)]
pub struct Options {
    /// What to run [default: everything, or with --only the differential test]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(names()))]
    names: Vec<String>,
    #[command(flatten)]
    ebb: EbbOption,
    #[command(flatten)]
    differential: differential::Options,
}

fn names() -> impl Iterator<Item = &'static str> {
    let scenarios = LANGUAGES.iter().flat_map(|language| language.scenarios).copied();
    ["differential", "command-table", "payloads", "copies", "lint"]
        .into_iter()
        .chain(scenarios)
        .chain(TOOLS.map(|it| it.0))
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        let is_aimed = !self.differential.only.is_empty();
        self.names.iter().any(|wanted| wanted == name)
            || if is_aimed { name == "differential" } else { self.names.is_empty() }
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (ebb, mut tally) = (options.ebb.binary()?, Tally::default());
    if options.selects("differential") {
        tally.suite("differential", |tally| differential::run(&ebb, &options.differential, tally));
    }
    if options.selects("command-table") {
        tally.suite("command-table", |tally| differential::check_command_table(&ebb, tally));
    }
    if options.selects("payloads") {
        tally.check("payloads, with Redis", || payloads::check(&ebb, Peer::Redis));
        tally.check("payloads, with Valkey", || payloads::check(&ebb, Peer::Valkey));
    }
    if options.selects("copies") {
        tally.suite("copies", |tally| differential::copies::run(&ebb, &options.differential, tally));
    }
    for language in &LANGUAGES {
        tally.suite(language.name, |tally| run_language(language, &ebb, options, tally));
    }
    for (name, check) in TOOLS.into_iter().filter(|tool| options.selects(tool.0)) {
        tally.check_with_workers(name, |workers| check(&ebb, workers));
    }
    println!("{} passed, {} failed", tally.passed, tally.failed);
    Ok(if tally.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_language(language: &Language, ebb: &Path, options: &Options, tally: &mut Tally) -> Result<()> {
    let scenarios: Vec<_> = language.scenarios.iter().filter(|name| options.selects(name)).collect();
    if scenarios.is_empty() && !options.selects("lint") {
        return Ok(());
    }
    let toolchain = (language.install)()?;
    for (name, linter) in toolchain.linters.iter().filter(|_| options.selects("lint")) {
        tally.check(&format!("lint: {name}"), || output_of(linter).map(drop));
    }
    for name in scenarios {
        tally.check_with_workers(name, |workers| {
            let mut scenario = (toolchain.scenario)(name);
            let server =
                if *name == "dashboard" { start_site(ebb, workers, &mut scenario)? } else { start_ebb(ebb, workers)? };
            let secured = (*name == "tls").then(|| tls::Secured::open(&server)).transpose()?;
            if let Some(tls::Secured { port, folder }) = &secured {
                scenario.env("EBB_TLS_PORT", port.to_string()).env("EBB_CERTIFICATES", folder.path());
            }
            output_of(scenario.env("EBB_PORT", server.port.to_string())).map(drop)
        });
    }
    Ok(())
}

/// Runs a client or a linter, which must succeed.
fn output_of(command: &Command) -> Result<String> {
    Process::spawn(command, &[])?.finish(Duration::from_secs(90))
}

fn start_ebb(binary: &Path, workers: usize) -> Result<Server> {
    Server::start(binary, &format!("--io-threads {workers}"), &[])
}

/// Starts Ebb with an HTTP port, and tells `scenario` of that and of a browser.
fn start_site(binary: &Path, workers: usize, scenario: &mut Command) -> Result<Server> {
    let chromium = on_path("chromium").or_else(|| on_path("chromium-browser"));
    let (chromium, port) = (chromium.context("the dashboard's test needs `chromium` on the PATH")?, free_port()?);
    scenario.env("CHROMIUM", chromium).env("EBB_HTTP_PORT", port.to_string());
    Server::start(binary, &format!("--io-threads {workers} --http-port {port}"), &[])
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    fn check(&mut self, name: &str, check: impl FnOnce() -> Result<()>) {
        let start = Instant::now();
        match check() {
            Ok(()) => {
                self.passed += 1;
                println!("ok      {name} ({:.1?})", start.elapsed());
            }
            Err(error) => self.fail(name, &error),
        }
    }

    fn check_with_workers(&mut self, name: &str, check: impl Fn(usize) -> Result<()>) {
        for workers in WORKERS {
            self.check(&format!("{name}, --io-threads {workers}"), || check(workers));
        }
    }

    /// Runs checks that need something set up first. If that cannot be done, it is a failure.
    fn suite(&mut self, name: &str, suite: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = suite(self) {
            self.fail(name, &error);
        }
    }

    fn fail(&mut self, name: &str, error: &anyhow::Error) {
        self.failed += 1;
        println!("FAILED  {name}\n\n{error:#}\n");
    }
}
