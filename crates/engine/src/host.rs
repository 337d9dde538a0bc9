//! What the engine needs from the program around it. The binary gives the real thing, and tests a virtual one.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ebb_store::UnixMillis;

use crate::config::{Address, Config};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// Since the engine started. It never jumps, so it measures waits and idleness.
    pub uptime: Nanos,
    /// Since 1970. Deadlines are on this clock, wherever it goes.
    pub unix_micros: i64,
}

impl Time {
    #[inline]
    pub fn unix(self) -> UnixMillis {
        UnixMillis(self.unix_micros / 1000)
    }
}

/// A moment of uptime, or a stretch of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const NEVER: Self = Self(u64::MAX);

    pub const fn from_micros(micros: u64) -> Self {
        Self(micros.saturating_mul(1000))
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000_000))
    }

    pub fn micros(self) -> u64 {
        self.0 / 1000
    }

    pub fn millis(self) -> u64 {
        self.0 / 1_000_000
    }

    pub fn secs(self) -> u64 {
        self.0 / 1_000_000_000
    }
}

impl std::ops::Add for Nanos {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// Stops at zero, since two workers read the clock at different moments.
impl std::ops::Sub for Nanos {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<Nanos> for Duration {
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

/// Facts about the process that do not change, for INFO.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub id: u32,
    pub os: String,
    pub executable: String,
    pub config_file: String,
    pub system_memory: u64,
}

/// The other end of a connection.
pub struct Peer {
    pub address: Box<str>,
    pub local_address: Box<str>,
    pub fd: i32,
    /// On loopback or a Unix socket.
    pub is_local: bool,
    pub is_unix: bool,
    /// Whether it has hung up, though its worker has yet to notice.
    pub has_hung_up: Box<dyn Fn() -> bool + Send + Sync>,
}

/// A file that is open for adding to.
pub trait File: Send + Sync {
    /// Returns how much was written.
    fn write(&self, bytes: &[u8]) -> io::Result<usize>;

    fn sync(&self) -> io::Result<()>;

    /// Starts to write a part to disk, so that a later sync has less to do.
    fn write_back(&self, _part: Range<u64>) {}

    fn truncate(&self, len: u64) -> io::Result<()>;
}

/// Where data files are kept. Paths start from `dir`.
pub trait Disk: Send + Sync {
    /// Also returns the file's length.
    fn read(&self, path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)>;

    /// Creates the file and its folder if need be, for their owner alone.
    fn append(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    /// Returns once the new name, and all other names in its folder, would survive a power cut.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// The names in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    /// A path that leads to the same place after a change of `dir`.
    fn pin(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.to_owned())
    }

    /// It fails with `WouldBlock` if the path has a claim already.
    fn claim(&self, path: &Path) -> io::Result<Claim>;
}

/// Keeps other servers from a path until it is dropped.
pub type Claim = Box<dyn Send>;

/// A connection to another server.
pub trait Line: Read + Write + Send {
    fn peer(&self) -> io::Result<Peer>;
}

/// The defaults are those of a host that is only a clock.
pub trait Host: Send + Sync {
    fn uptime(&self) -> Nanos;

    fn unix_micros(&self) -> i64;

    /// Makes a worker's wait end.
    fn wake(&self, _worker: usize) {}

    /// The bytes that this thread has allocated, less those freed, since it last asked, if the host counts them.
    fn take_allocated(&self) -> Option<isize> {
        None
    }

    fn process(&self) -> Process {
        Process::default()
    }

    /// Zero if the host cannot tell. It must take only microseconds.
    fn resident_bytes(&self) -> usize {
        0
    }

    /// The process's time in the system, and in its own code.
    fn cpu_times(&self) -> [Duration; 2] {
        Default::default()
    }

    /// Carries out the host's part of a change of settings, or refuses the change.
    fn reconfigure(&self, _old: &Config, _new: &Config) -> Result<(), String> {
        Ok(())
    }

    /// Makes the config file say what the settings are.
    fn rewrite_config(&self, _config: &Config) -> Result<(), String> {
        Err("this host has no config file".into())
    }

    fn read_acl_file(&self, path: &str) -> Result<Vec<u8>, String> {
        Err(format!("cannot read {path}: this host has no files"))
    }

    /// Replaces the file in one step.
    fn write_acl_file(&self, path: &str, _text: &[u8]) -> Result<(), String> {
        Err(format!("cannot write {path}: this host has no files"))
    }

    /// Gives bytes that are fit for a password, which those that follow from the engine's seed are not.
    fn fill_random(&self, _bytes: &mut [u8]) -> Result<(), String> {
        Err("this host has no source of secrets".into())
    }

    fn shut_down(&self) {}

    /// With none, nothing is loaded or saved. With one, some thread must call [`crate::Engine::write_files`] after each
    /// [`crate::Engine::await_file_work`], and another must keep calling [`crate::Engine::sync_aof`].
    fn disk(&self) -> Option<&dyn Disk> {
        None
    }

    /// Connects within `timeout`, which then bounds each write. A read gives up after `patience`, with `WouldBlock`.
    fn dial(&self, _address: &Address, _timeout: Duration, _patience: Duration) -> io::Result<Box<dyn Line>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
