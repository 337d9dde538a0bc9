//! The command line, which is `redis-server`'s: a config file, then directives as flags. Or it names a tool.

use std::path::Path;

use anyhow::{Result, bail};
use clap::{ArgAction, Parser, Subcommand};
use ebb_engine::config::{DIRECTIVES, Directive, Effect};

use crate::{check, replay};

pub const EXAMPLES: &str = "Examples:
  ebb --maxmemory 100mb --maxmemory-policy allkeys-lru
  ebb /etc/redis/redis.conf --port 7000
  ebb --port 0 --unixsocket /tmp/ebb.sock";

/// An in-memory data store that stands in for Redis, expires keys on time, and stays inside its memory limit.
#[derive(Parser)]
#[command(
    name = "ebb",
    display_name = if is_named_redis() { "Redis server" } else { "ebb" },
    version = version(),
    disable_version_flag = true,
    override_usage = "ebb [redis.conf] [--DIRECTIVE VALUE]...\n       ebb TOOL [OPTIONS]",
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true,
    subcommand_help_heading = "Tools",
    after_help = format!("{EXAMPLES}\n\nebb --help lists the directives."),
    after_long_help = format!("{EXAMPLES}\n\nDirectives:\n{}", directives()),
)]
pub struct Cli {
    /// A config file, or - for standard input; then directives, which override the file
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
    /// Print version
    #[arg(short = 'v', short_alias = 'V', long, action = ArgAction::Version)]
    version: (),
    #[command(subcommand)]
    pub tool: Option<Tool>,
}

/// What the binary does other than serve.
#[derive(Subcommand)]
pub enum Tool {
    /// Run a trace through the engine in virtual time, to compare policies and sizes
    Replay(replay::Options),
    /// Say whether config files, snapshots and AOFs would load, and if not, why
    Check(check::Options),
}

impl Tool {
    pub fn run(&self) -> Result<()> {
        match self {
            Self::Replay(options) => replay::run(options),
            Self::Check(options) => check::run(options),
        }
    }
}

/// Whether it was run through a link called `redis-server`.
fn is_named_redis() -> bool {
    std::env::args_os().next().is_some_and(|path| Path::new(&path).ends_with("redis-server"))
}

/// A harness that runs `redis-server --version` takes the first number for Redis's.
fn version() -> &'static str {
    let (ebb, redis) = (ebb_engine::VERSION, ebb_engine::REDIS_VERSION);
    if is_named_redis() { format!("v={redis} (ebb {ebb})") } else { format!("{ebb} (Redis server v={redis})") }.leak()
}

/// The directives that have an effect.
pub fn settings() -> impl Iterator<Item = &'static Directive> {
    DIRECTIVES.iter().filter(|directive| matches!(directive.effect, Effect::Setting { .. }))
}

fn directives() -> String {
    settings()
        .map(|setting| format!("  --{} [default: {:?}]\n          {}\n", setting.name, setting.default, setting.help))
        .collect()
}

/// A directive's name and words.
pub type Flag<'a> = (&'a str, Vec<&'a str>);

impl Cli {
    pub fn split(&self) -> Result<(Option<&Path>, Vec<Flag<'_>>)> {
        let (mut file, mut flags) = (None, Vec::<Flag>::new());
        for argument in &self.arguments {
            // A value may start with dashes, as a password may. Only `--save` means something without one.
            let wants_value = flags.last().is_some_and(|(name, words)| words.is_empty() && *name != "save");
            match (argument.strip_prefix("--").filter(|_| !wants_value), flags.last_mut()) {
                (Some(flag), _) => flags
                    .push(flag.split_once(['=', ' ']).map_or((flag, Vec::new()), |(name, value)| (name, vec![value]))),
                (None, Some((_, words))) => words.push(argument),
                (None, None) if file.is_none() && (argument == "-" || !argument.starts_with('-')) => {
                    file = Some(Path::new(argument))
                }
                (None, None) => bail!("unexpected argument '{argument}': a directive is written as --name value"),
            }
        }
        Ok((file, flags))
    }
}
