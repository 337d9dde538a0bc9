//! `cargo xtask`: benchmarks and interoperability tests that run Ebb beside its peers, on Linux.
//!
//! Every server is a black box here: it is driven through its socket and measured through the kernel.

mod bench;
mod client;
mod install;
mod interop;
mod process;
mod server;
mod soak;
mod wire;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Task {
    /// Measure Ebb beside Redis and Valkey, and print Markdown tables
    Bench(bench::Options),
    /// Check Ebb against Redis's replies, and under real applications and tools
    Interop(interop::Options),
    /// Keep a full Ebb busy for a long time, with a replica and the AOF, and check it throughout
    Soak(soak::Options),
    #[command(hide = true)]
    Launch(process::Launch),
}

fn main() -> anyhow::Result<ExitCode> {
    match Task::parse() {
        Task::Bench(options) => bench::run(options),
        Task::Interop(options) => interop::run(&options),
        Task::Soak(options) => soak::run(&options),
        Task::Launch(launch) => Err(launch.exec()),
    }
}
