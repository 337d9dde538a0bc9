//! The real system, as the engine sees it.

use std::io;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use ebb_engine::config::{Address, Config};
use ebb_engine::{Disk, Host, Line, Nanos, Process};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::sys::utsname::uname;
use parking_lot::Mutex;

use crate::disk::FileSystem;
use crate::event_loop::Door;
use crate::limits::{self, MemoryLimits};
use crate::listeners::Listeners;
use crate::log;
use crate::settings::{self, ConfigFile};

pub struct System {
    pub doors: Vec<Door>,
    pub listeners: Listeners,
    started: Instant,
    file: Option<ConfigFile>,
    signals: signal_hook::iterator::Handle,
    process: Process,
    /// The last reading of resident memory, with its time. Taking one is a fifth of the cost of INFO.
    resident: Mutex<(Nanos, usize)>,
}

impl System {
    pub fn new(
        doors: Vec<Door>,
        listeners: Listeners,
        file: Option<ConfigFile>,
        signals: signal_hook::iterator::Handle,
    ) -> Self {
        let os = uname().map(|os| [os.sysname(), os.release(), os.machine()].join(" ".as_ref()).display().to_string());
        let process = Process {
            id: std::process::id(),
            os: os.unwrap_or_default(),
            executable: std::env::current_exe().unwrap_or_default().display().to_string(),
            config_file: file.as_ref().map_or_default(|file| file.path.display().to_string()),
            system_memory: MemoryLimits::find().machine,
        };
        Self { doors, listeners, started: Instant::now(), file, signals, process, resident: Mutex::default() }
    }
}

impl Host for System {
    fn uptime(&self) -> Nanos {
        Nanos(self.started.elapsed().as_nanos() as u64)
    }

    fn unix_micros(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros() as i64)
    }

    fn wake(&self, worker: usize) {
        self.doors[worker].wake();
    }

    fn take_allocated(&self) -> Option<isize> {
        Some(ebb_store::take_allocated())
    }

    fn process(&self) -> Process {
        self.process.clone()
    }

    fn resident_bytes(&self) -> usize {
        let (now, (read_at, bytes)) = (self.uptime(), &mut *self.resident.lock());
        if *bytes == 0 || now - *read_at >= Nanos::from_millis(1) {
            (*read_at, *bytes) = (now, memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem));
        }
        *bytes
    }

    fn cpu_times(&self) -> [Duration; 2] {
        let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds() as u64);
        let times = getrusage(UsageWho::RUSAGE_SELF).map(|usage| [usage.system_time(), usage.user_time()]);
        times.map_or_default(|times| times.map(duration))
    }

    fn reconfigure(&self, old: &Config, new: &Config) -> Result<(), String> {
        let allowed = limits::allow_clients(new.maxclients);
        if allowed < new.maxclients {
            return Err(format!(
                "The operating system is not able to handle the specified number of clients, try with {allowed}"
            ));
        }
        if new.dir != old.dir && old.appendonly {
            return Err("the AOF is there; turn appendonly off first".into());
        } else if new.dir != old.dir {
            std::env::set_current_dir(&new.dir).map_err(|error| error.to_string())?;
        }
        if let Err(error) = self.listeners.reconfigure(old, new) {
            _ = std::env::set_current_dir(&old.dir);
            return Err(format!("{error:#}"));
        }
        log::set_level(new.loglevel);
        Ok(())
    }

    fn rewrite_config(&self, config: &Config) -> Result<(), String> {
        let file = self.file.as_ref().ok_or("The server is running without a config file")?;
        file.rewrite(config).map_err(|error| format!("Rewriting config file: {error:#}"))
    }

    fn read_acl_file(&self, path: &str) -> Result<Vec<u8>, String> {
        settings::read(path.as_ref()).map_err(|error| format!("{error:#}"))
    }

    fn write_acl_file(&self, path: &str, text: &[u8]) -> Result<(), String> {
        settings::replace(path.as_ref(), text).map_err(|error| format!("cannot write {path}: {error:#}"))
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), String> {
        getrandom::fill(bytes).map_err(|error| format!("the system gave no random bytes: {error}"))
    }

    fn shut_down(&self) {
        self.signals.close();
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(&FileSystem)
    }

    fn dial(&self, address: &Address, timeout: Duration, patience: Duration) -> io::Result<Box<dyn Line>> {
        crate::dial::dial(address, self.listeners.client_tls(), timeout, patience)
    }
}
