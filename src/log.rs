//! The log: to standard output, or to a file that is opened for each line, so that rotating it needs no signal.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use anyhow::{Context, Result};
use ebb_engine::config::{Config, LogLevel};
use tracing::Level;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

static LEVEL: AtomicU8 = AtomicU8::new(0);

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as u8, Relaxed);
}

fn is_shown(level: Level) -> bool {
    let level = match level {
        Level::TRACE => LogLevel::Debug,
        Level::DEBUG => LogLevel::Verbose,
        Level::INFO => LogLevel::Notice,
        _ => LogLevel::Warning,
    };
    level as u8 >= LEVEL.load(Relaxed)
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

pub fn start(config: &Config) -> Result<()> {
    set_level(config.loglevel);
    let path = (!config.logfile.is_empty()).then(|| Path::new(&config.dir).join(&config.logfile));
    path.as_deref().map(open).transpose().with_context(|| format!("logfile: cannot open {}", config.logfile))?;
    let writer = move || -> Box<dyn Write> {
        match path.as_deref().map(open) {
            Some(Ok(file)) => Box::new(file),
            _ => Box::new(io::stdout()),
        }
    };
    let lines = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false).with_writer(writer);
    tracing_subscriber::registry()
        .with(lines.with_filter(dynamic_filter_fn(|event, _| is_shown(*event.level()))))
        .init();

    // A worker that dies may leave a shard half changed, so the whole process must stop.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("Ebb has met a bug, and stops: {panic}\n{}", std::backtrace::Backtrace::capture());
        std::process::abort();
    }));
    Ok(())
}
