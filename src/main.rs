//! The `ebb` binary: everything that touches the system. The engine does the rest.
//!
//! ```text
//! main thread   waits for a signal or SHUTDOWN
//! workers       each polls its own connections, runs their commands, and does background work between;
//!               the first also accepts connections, and deals them out in turn
//! follower      loads the data at startup, and then follows a primary whenever there is one
//! scribe        writes snapshots to disk
//! syncer        syncs the AOF once a second
//! pager         moves full stretches of the heap to huge pages
//! ```

mod check;
mod cli;
mod dial;
mod disk;
mod event_loop;
mod host;
mod http;
mod limits;
mod listeners;
mod log;
#[cfg(test)]
mod packaging;
mod replay;
mod settings;
mod socket;
mod tls;

use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use clap::Parser;
use ebb_engine::config::{Config, Supervisor};
use ebb_engine::{Engine, Follower};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::event_loop::EventLoop;
use crate::host::System;
use crate::listeners::{Listeners, Sockets};
use crate::settings::{ConfigFile, Settings};

#[global_allocator]
static ALLOCATOR: ebb_store::CountingAllocator = ebb_store::CountingAllocator;

/// Room for a script's deepest nesting. Only the part that is used is resident.
const WORKER_STACK: usize = 4 << 20;

const SMALL_STACK: usize = 256 << 10;
/// Clients wait this long for a load, and only then are told LOADING.
const QUICK_LOAD: Duration = Duration::from_millis(250);

/// About 10,000 small commands a second.
const BUSY_BYTES_PER_MILLI: u64 = 400;

fn main() -> ExitCode {
    ebb_store::tune_malloc();
    let cli = cli::Cli::parse();
    match cli.tool.as_ref().map_or_else(|| run(&cli), cli::Tool::run) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ebb: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &cli::Cli) -> Result<()> {
    let (file, flags) = cli.split()?;
    let Settings { config, file, notes } = Settings::load(file, &flags)?;
    std::env::set_current_dir(&config.dir).with_context(|| format!("dir: cannot use {}", config.dir))?;
    log::start(&config)?;
    let sockets = listeners::bind(&config)?;
    if config.daemonize && config.supervised != Supervisor::Systemd {
        detach()?;
    }
    let signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
    tracing::info!("Ebb {} is starting, with process id {}", ebb_engine::VERSION, std::process::id());
    notes.iter().for_each(|note| tracing::info!("{note}"));
    if !config.pidfile.is_empty()
        && let Err(error) = fs::write(&config.pidfile, format!("{}\n", std::process::id()))
    {
        tracing::warn!("Cannot write the pidfile {}: {error}", config.pidfile);
    }

    // A daemon has no standard error, so the log must have the cause.
    let outcome = serve(&config, file, sockets, signals).inspect_err(|error| tracing::error!("{error:#}"));
    notify(&config, sd_notify::NotifyState::Stopping);
    for path in [&config.pidfile, &config.unixsocket].into_iter().filter(|path| !path.is_empty()) {
        _ = fs::remove_file(path);
    }
    tracing::info!("Ebb has stopped");
    outcome
}

/// Starts the threads, and returns when it is time to stop.
fn serve(config: &Config, file: Option<ConfigFile>, sockets: Sockets, mut signals: Signals) -> Result<()> {
    let (loops, doors): (Vec<_>, Vec<_>) =
        (0..config.io_threads).map(|_| EventLoop::new()).collect::<Result<_, _>>()?;
    let listeners = Listeners::new(sockets, loops[0].registry()?);
    let system = Arc::new(System::new(doors, listeners, file, signals.handle()));
    let seed = getrandom::u64().map_err(|error| anyhow::anyhow!("the system gave no random seed: {error}"))?;
    let engine = Arc::new(Engine::new(config.clone(), seed, system.clone()));
    http::start(&engine, &system)?;
    for (index, event_loop) in loops.into_iter().enumerate() {
        let system = system.clone();
        spawn(&format!("worker-{index}"), WORKER_STACK, &engine, move |engine| event_loop.run(engine, index, system))?;
    }
    spawn("pager", SMALL_STACK, &engine, use_huge_pages)?;
    spawn("scribe", SMALL_STACK, &engine, write_files)?;
    spawn("syncer", SMALL_STACK, &engine, sync_aof)?;
    let ((loading, loaded), (failure, failed), handle) = (mpsc::channel::<()>(), mpsc::channel(), signals.handle());
    spawn("follower", WORKER_STACK, &engine, move |engine| match engine.load() {
        Ok(()) => {
            drop(loading);
            tracing::info!("Ready to accept connections (workers: {})", engine.config().io_threads);
            notify(&engine.config(), sd_notify::NotifyState::Ready);
            follow(engine);
        }
        Err(error) => {
            _ = failure.send(error);
            handle.close();
        }
    })?;
    _ = loaded.recv_timeout(QUICK_LOAD);
    system.listeners.open()?;

    // The others are ignored: the log file is opened afresh for each line, and a file that is too large gives an error.
    for signal in signals.forever().filter(|signal| [SIGTERM, SIGINT].contains(signal)) {
        let config = engine.config();
        tracing::info!("A signal asked for a shutdown");
        engine.shut_down(if signal == SIGINT { config.shutdown_on_sigint } else { config.shutdown_on_sigterm });
    }
    failed.try_recv().map_or(Ok(()), |error| Err(error).context("cannot load the data"))
}

fn spawn(name: &str, stack: usize, engine: &Arc<Engine>, work: impl FnOnce(&Engine) + Send + 'static) -> Result<()> {
    let engine = engine.clone();
    thread::Builder::new().name(name.into()).stack_size(stack).spawn(move || work(&engine))?;
    Ok(())
}

fn write_files(engine: &Engine) {
    loop {
        engine.await_file_work();
        engine.write_files();
    }
}

fn sync_aof(engine: &Engine) {
    loop {
        let start = Instant::now();
        engine.sync_aof();
        thread::sleep(Duration::from_secs(1).saturating_sub(start.elapsed()));
    }
}

fn follow(engine: &Engine) {
    let mut follower = Follower::new(engine);
    loop {
        let rest = follower.step();
        follower.rest(rest);
    }
}

/// The kernel may take milliseconds to find a huge page, so this has a thread of its own, and rests between. A quiet
/// server has nothing to gain, and is left alone.
fn use_huge_pages(engine: &Engine) {
    let (mut input, mut rest) = (0, Duration::ZERO);
    loop {
        thread::sleep(rest);
        let before = std::mem::replace(&mut input, engine.input_bytes());
        let arrived = input.saturating_sub(before);
        let start = Instant::now();
        let has_worked = arrived > rest.as_millis() as u64 * BUSY_BYTES_PER_MILLI && engine.use_huge_page();
        rest =
            if has_worked { (start.elapsed() * 4).max(Duration::from_millis(1)) } else { Duration::from_millis(200) };
    }
}

/// Goes on in the background. It must come before any thread is started.
fn detach() -> Result<()> {
    if let fork::Fork::Parent(_) = fork::daemon(true, false).context("daemonize")? {
        std::process::exit(0);
    }
    Ok(())
}

fn notify(config: &Config, state: sd_notify::NotifyState) {
    if config.supervised == Supervisor::Systemd
        && let Err(error) = sd_notify::notify(&[state])
    {
        tracing::warn!("Cannot reach systemd: {error}");
    }
}
