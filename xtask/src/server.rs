//! A server on a free loopback port.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use crate::client::{self, Client};
use crate::process::Process;

pub struct Server {
    pub process: Process,
    pub port: u16,
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

impl Server {
    /// Starts a binary that takes `redis-server`'s arguments, with its defaults but for `settings`
    /// (words between spaces) and with no snapshots.
    pub fn start(binary: &Path, settings: &str, cores: &[usize]) -> Result<Self> {
        let mut command = Command::new(binary);
        command.args(["--save", ""]).args(settings.split_whitespace());
        Self::launch(command, cores)
    }

    /// Starts such a binary with the arguments that `command` has, and those for its address.
    pub fn launch(mut command: Command, cores: &[usize]) -> Result<Self> {
        let server = Self::listening(cores, |port| {
            command.args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
            command
        })?;
        // Callers go on to flush it, so it must not be a stranger that took the port first.
        let answering = server.connect()?.info("server", "process_id")?;
        ensure!(
            answering == server.process.pid().as_raw() as usize,
            "port {} is served by process {answering}, which was not started here",
            server.port
        );
        Ok(server)
    }

    /// Starts the command that is made for a free port, and waits until it accepts connections.
    pub fn listening(cores: &[usize], command: impl FnOnce(u16) -> Command) -> Result<Self> {
        let port = free_port()?;
        let command = command(port);
        let name = command.get_program().display();
        let mut process = Process::spawn(&command, cores)?;
        let give_up = Instant::now() + Duration::from_secs(20);
        while client::connect(port).is_err() {
            if let Some(status) = process.exit_status()? {
                bail!("{name} ended at its start ({status}):\n{}", process.output());
            }
            ensure!(Instant::now() < give_up, "{name} does not listen:\n{}", process.output());
            sleep(Duration::from_millis(5));
        }
        Ok(Self { process, port })
    }

    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.port)
    }

    /// Makes it a replica, and waits until it is in step.
    pub fn follow(&self, primary: &Server) -> Result<()> {
        primary.connect()?.run("CONFIG SET repl-diskless-sync-delay 0")?;
        self.connect()?.run(&format!("REPLICAOF 127.0.0.1 {}", primary.port))?;
        self.catch_up(primary)
    }

    pub fn catch_up(&self, primary: &Server) -> Result<()> {
        let (mut replica, mut source) = (self.connect()?, primary.connect()?);
        self.wait_until("the replica to catch up", || {
            let place = |client: &mut Client| -> Result<_> {
                Ok((
                    client.info_text("replication", "master_replid")?,
                    client.info("replication", "master_repl_offset")?,
                ))
            };
            Ok(replica.info_text("replication", "master_link_status")? == "up"
                && place(&mut replica)? == place(&mut source)?)
        })
    }

    /// If it never holds, the error has the end of this server's log.
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        let give_up = Instant::now() + Duration::from_secs(40);
        while !holds()? {
            ensure!(Instant::now() < give_up, "waited in vain for {what}{}", self.last_lines());
            sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    pub fn last_lines(&self) -> String {
        let log = self.process.output();
        log.lines().skip(log.lines().count().saturating_sub(8)).map(|line| format!("\n  log: {line}")).collect()
    }

    /// Waits until it has loaded its data, and no snapshot is being made.
    pub fn rest(&self) -> Result<()> {
        let mut client = self.connect()?;
        let fields = ["loading", "rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        self.wait_until("the files", || {
            Ok(fields.iter().map(|it| client.info("persistence", it)).sum::<Result<usize>>()? == 0)
        })
    }
}
