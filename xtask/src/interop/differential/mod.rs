//! The differential test: the same random commands go to Ebb and to Redis, which must agree.

mod command;
mod compare;
pub mod copies;
mod generate;
mod grammar;
mod normal;
mod picks;
mod session;
mod shrink;
mod table;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use ebb_resp::Protocol;
use fastrand::Rng;

use super::{Tally, WORKERS};
use crate::install;
use crate::server::Server;
use command::{Command, Step};
use compare::Difference;
use generate::Templates;

const STEPS_PER_ROUND: usize = 120;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Differential test")]
pub struct Options {
    /// The same seed gives the same commands
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Sequences for each group, spread over both protocols and both numbers of workers
    #[arg(long, default_value_t = 60)]
    rounds: usize,
    /// Run only these groups, which are the files of interop/templates
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    pub only: Vec<String>,
}

fn start_redis() -> Result<Server> {
    // SORT must not depend on the user's locale, nor short timeouts wait for a slow tick.
    Server::start(&install::redis("redis-server")?, "--locale-collate C --hz 500", &[])
}

pub fn check_command_table(binary: &Path, tally: &mut Tally) -> Result<()> {
    let servers = (Server::start(binary, "", &[])?, start_redis()?);
    let (ebb, redis) = (&mut servers.0.connect()?, &mut servers.1.connect()?);
    let (names, samples) = (table::names(ebb)?, Templates::load()?.samples()?);
    let shared = &names & &table::names(redis)?;
    table::print_exemptions(&names);
    tally.check("every command has a template", || table::check_coverage(&names, &samples));
    tally.check("COMMAND INFO", || table::check_info(&shared, ebb, redis));
    tally.check("COMMAND GETKEYS", || table::check_keys(&shared, &samples, ebb, redis));
    Ok(())
}

pub fn run(binary: &Path, options: &Options, tally: &mut Tally) -> Result<()> {
    let templates = Templates::load()?;
    let groups = if options.only.is_empty() { &templates.groups } else { &options.only };
    for group in groups {
        let known = &templates.groups;
        ensure!(known.contains(group), "no group `{group}`; there are {}", known.join(", "));
    }
    let mut test = Test::new(binary, &templates, options)?;
    for group in groups {
        tally.check(&format!("differential: {group}"), || test.run_group(group));
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Setup {
    /// An index into [`WORKERS`].
    ebb: usize,
    protocol: Protocol,
}

struct Test<'a> {
    binary: &'a Path,
    templates: &'a Templates,
    options: &'a Options,
    ebbs: Vec<Server>,
    redis: Server,
    ebb_commands: BTreeSet<String>,
    /// Commands that have failed. They are left out from then on, so that other faults can show.
    reported: BTreeSet<String>,
}

impl<'a> Test<'a> {
    fn new(binary: &'a Path, templates: &'a Templates, options: &'a Options) -> Result<Self> {
        let ebbs = WORKERS.iter().map(|&workers| super::start_ebb(binary, workers));
        let ebbs = ebbs.collect::<Result<Vec<_>>>()?;
        let ebb_commands = table::names(&mut ebbs[0].connect()?)?;
        let (redis, reported) = (start_redis()?, BTreeSet::new());
        Ok(Self { binary, templates, options, ebbs, redis, ebb_commands, reported })
    }

    fn run_group(&mut self, group: &str) -> Result<()> {
        let Options { seed, rounds, .. } = *self.options;
        // The name is mixed in, so that a group has the same commands when it runs alone.
        let mix = |seed, byte| Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        let mut rng = Rng::with_seed(group.bytes().fold(seed, mix));
        let (mut reports, mut left_out) = (Vec::new(), BTreeSet::new());
        for round in 0..rounds {
            let protocol = [Protocol::Resp2, Protocol::Resp3][round % 2];
            let setup = Setup { ebb: round / 2 % WORKERS.len(), protocol };
            let mut steps = self.start(&mut rng)?;
            steps.extend(self.templates.sequence(group, STEPS_PER_ROUND, &mut rng)?);
            loop {
                steps.retain(|step| {
                    let mut names = step.iter().flat_map(|it| [Some(it.clone()), it.relayed()]);
                    let failed = names.find_map(|it| self.reported.get(&it?.name()));
                    left_out.extend(failed.cloned());
                    failed.is_none()
                });
                let Some(difference) = self.compare(setup, &steps)? else { break };
                let (suspect, report) = self.investigate(setup, &steps, difference)?;
                if !self.reported.insert(suspect) {
                    break;
                }
                reports.push(report);
            }
        }
        if !left_out.is_empty() {
            println!("left out of {group} after failing: {}", Vec::from_iter(left_out).join(", "));
        }
        let again = format!("cargo xtask interop --only {group} --seed {seed} --rounds {rounds}");
        ensure!(reports.is_empty(), "{}\nTo repeat: {again}", reports.join("\n"));
        Ok(())
    }

    /// Keys of each type that Ebb has. One that it lacks fails its own group, not all of them.
    fn start(&self, rng: &mut Rng) -> Result<Vec<Step>> {
        let commands = self.templates.step("start", rng)?.into_iter();
        let known = commands.filter(|command| self.ebb_commands.contains(&command.name()));
        Ok(known.map(|command| vec![command]).collect())
    }

    fn compare(&mut self, setup: Setup, steps: &[Step]) -> Result<Option<Difference>> {
        let ebb = &self.ebbs[setup.ebb];
        let mut found = match compare::first_difference(ebb, &self.redis, setup.protocol, steps) {
            Ok(found) => found,
            Err(error) => {
                self.redis = start_redis()?;
                bail!("{error:#}{}", self.restart_ebb(setup)?);
            }
        };
        if let Some(difference) = found.as_mut().filter(|difference| difference.is_fatal) {
            difference.description += &self.restart_ebb(setup)?;
        }
        Ok(found)
    }

    /// Returns the end of the old server's log.
    fn restart_ebb(&mut self, setup: Setup) -> Result<String> {
        let new = super::start_ebb(self.binary, WORKERS[setup.ebb])?;
        Ok(std::mem::replace(&mut self.ebbs[setup.ebb], new).last_lines())
    }

    /// Shrinks a failure. Returns the command to blame, and a report.
    fn investigate(&mut self, setup: Setup, steps: &[Step], mut difference: Difference) -> Result<(String, String)> {
        let mut steps = steps[..difference.steps].to_vec();
        shrink::shrink(&mut steps, |steps| Ok(self.compare(setup, steps)?.map(|found| difference = found).is_some()))?;
        let hello = (setup.protocol == Protocol::Resp3).then(|| Command::new(["HELLO", "3"]));
        let commands = hello.iter().chain(steps[..difference.steps].iter().flatten());
        let lines: Vec<_> = commands.chain(&difference.reads).map(Command::to_string).collect();
        let (name, workers) = (difference.suspect.to_uppercase(), WORKERS[setup.ebb]);
        let report =
            format!("--- {name}, with --io-threads {workers}\n{}\n--> {}\n", lines.join("\n"), difference.description);
        Ok((difference.suspect, report))
    }
}
