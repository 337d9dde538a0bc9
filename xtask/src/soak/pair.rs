//! The primary and its replica: what is done to them, and what is checked from outside.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::crowd::QUEUE;
use crate::client::Client;
use crate::server::Server;

pub const MB: f64 = 1024.0 * 1024.0;

/// Counts that show that the soak did what it is for.
const ACTIVITY: &[&str] = &[
    "total_commands_processed",
    "total_connections_received",
    "evicted_keys",
    "expired_keys",
    "expired_subkeys",
    "active_defrag_hits",
    "aof_rewrites",
    "rdb_saves",
    "sync_full",
    "sync_partial_ok",
];
/// Counts of what clients hold.
const HOLDINGS: &[&str] = &[
    "connected_clients",
    "blocked_clients",
    "tracking_clients",
    "pubsub_clients",
    "total_watched_keys",
    "total_blocking_keys",
    "pubsub_channels",
    "pubsub_patterns",
    "tracking_total_prefixes",
];

type Holdings = Vec<(&'static str, usize)>;

pub struct Pair {
    pub primary: Server,
    replica: Server,
    admin: Client,
    ebb: PathBuf,
    /// The settings that a restart needs too.
    durable: String,
    _folder: TempDir,
}

impl Pair {
    pub fn start(ebb: PathBuf, megabytes: u32) -> Result<Self> {
        let folder = TempDir::with_prefix("ebb-soak-")?;
        let durable = format!("--enable-debug-command yes --appendonly yes --dir {}", folder.path().display());
        let cache = format!("--maxmemory {megabytes}mb --maxmemory-policy allkeys-adaptive --key-rule {QUEUE} protect");
        let primary = Server::start(&ebb, &format!("{durable} {cache} --io-threads 4 --repl-backlog-size 8mb"), &[])?;
        let replica = Server::start(&ebb, "--enable-debug-command yes --io-threads 2", &[])?;
        primary.rest()?;
        replica.follow(&primary)?;
        let mut admin = primary.connect()?;
        // The first save takes the snapshot's lock file for good, which would look like a leak.
        admin.run("SAVE")?;
        Ok(Self { primary, replica, admin, ebb, durable, _folder: folder })
    }

    /// Prints a line of progress, and returns the resident bytes.
    pub fn sample(&mut self, elapsed: Duration) -> Result<f64> {
        let (resident, peak) = (self.primary.process.rss_bytes()?, self.primary.process.peak_rss_bytes()?);
        println!(
            "{:5} s: {:7} keys, used {:.1} MB, resident {:.1} MB, peak {:.1} MB, replica {:.1} MB",
            elapsed.as_secs(),
            self.admin.int("DBSIZE")?,
            self.admin.info("memory", "used_memory")? as f64 / MB,
            resident / MB,
            peak / MB,
            self.replica.process.rss_bytes()? / MB,
        );
        Ok(resident)
    }

    pub fn chore(&mut self, index: u32) -> Result<()> {
        match index % 10 {
            1 | 6 => self.snapshot("BGSAVE"),
            2 | 7 => self.admin.run("CLIENT KILL TYPE replica").map(drop),
            3 => self.snapshot("BGREWRITEAOF"),
            4 => {
                // A full sync would hide whatever the replica has got wrong so far.
                self.check_copies()?;
                let mut replica = self.replica.connect()?;
                replica.run("REPLICAOF NO ONE")?;
                replica.run("SET stray write")?;
                replica.run(&format!("REPLICAOF 127.0.0.1 {}", self.primary.port)).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn snapshot(&mut self, command: &str) -> Result<()> {
        // The AOF is also rewritten as it grows, and that may be under way.
        self.primary.wait_until(command, || Ok(self.admin.run(command).is_ok()))
    }

    /// With writes paused, the replica holds what the primary holds, and the accounts of each equal a recount.
    pub fn check_copies(&mut self) -> Result<()> {
        self.admin.run("CLIENT PAUSE 50000 WRITE")?;
        self.replica.catch_up(&self.primary)?;
        let (original, copy) = (audited_digest(&self.primary)?, audited_digest(&self.replica)?);
        ensure!(original == copy, "the primary has {original}, and the replica {copy}");
        self.admin.run("CLIENT UNPAUSE").map(drop)
    }

    pub fn check_activity(&mut self) -> Result<()> {
        for field in ACTIVITY {
            let count = self.admin.info("everything", field)?;
            println!("{field}: {count}");
            ensure!(count > 0, "the soak was too short to test this");
        }
        for field in ["rdb_last_bgsave_status", "aof_last_bgrewrite_status", "aof_last_write_status"] {
            ensure!(self.admin.info_text("persistence", field)? == "ok", "{field}{}", self.primary.last_lines());
        }
        let (primary, replica) = (self.primary.process.cpu_time()?, self.replica.process.cpu_time()?);
        println!("CPU time: primary {primary:.0?}, replica {replica:.0?}");
        Ok(())
    }

    pub fn holdings(&mut self) -> Result<Holdings> {
        // Time for the server to notice connections that have just closed.
        std::thread::sleep(Duration::from_secs(1));
        let open = |server: &Server| fs::read_dir(format!("/proc/{}/fd", server.process.pid())).map(Iterator::count);
        let mut all = vec![("descriptors", open(&self.primary)?), ("the replica's descriptors", open(&self.replica)?)];
        for &field in HOLDINGS {
            all.push((field, self.admin.info("everything", field)?));
        }
        Ok(all)
    }

    pub fn check_return_to(&mut self, before: &Holdings) -> Result<()> {
        self.primary.rest()?;
        self.replica.catch_up(&self.primary)?;
        let after = self.holdings()?;
        ensure!(after == *before, "there were {before:?}, and there are {after:?}");
        println!("as at the start: {after:?}");
        Ok(())
    }

    /// Kills the primary, and starts another from its AOF.
    pub fn check_restart(mut self) -> Result<()> {
        self.admin.run("CONFIG SET maxmemory 0")?;
        let before = audited_digest(&self.primary)?;
        drop((self.primary, self.replica));
        let restarted = Server::start(&self.ebb, &self.durable, &[])?;
        restarted.rest()?;
        let after = audited_digest(&restarted)?;
        ensure!(before == after, "the primary had {before}, and its AOF has {after}");
        println!("the replica and the AOF have what the primary has: {after}");
        Ok(())
    }
}

fn audited_digest(server: &Server) -> Result<String> {
    let mut client = server.connect()?;
    let audit = client.run("DEBUG AUDIT").with_context(|| format!("the audit failed{}", server.last_lines()))?;
    ensure!(matches!(audit.items(), [accounts, recount] if accounts == recount), "accounts and recount are {audit}");
    Ok(format!("{} keys with digest {}", client.int("DBSIZE")?, client.run("DEBUG DIGEST")?))
}
