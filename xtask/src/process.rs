//! Child processes: started so that they cannot outlive this one, and measured from outside.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, killpg};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use tempfile::TempDir;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The hidden task through which children start. It does what would otherwise need `unsafe` code
/// between fork and exec.
#[derive(clap::Args)]
pub struct Launch {
    #[arg(long)]
    core: Vec<usize>,
    program: OsString,
    #[arg(last = true)]
    args: Vec<OsString>,
}

impl Launch {
    /// Returns only on failure.
    pub fn exec(self) -> anyhow::Error {
        // The kernel delivers this signal even when the parent aborts or is killed.
        let prepared = set_pdeathsig(Signal::SIGKILL).and_then(|()| pin(&self.core));
        let error = match prepared {
            Ok(()) => Command::new(&self.program).args(self.args).exec(),
            Err(errno) => errno.into(),
        };
        anyhow::Error::new(error).context(format!("cannot start {}", self.program.display()))
    }
}

pub fn allowed_cores() -> Result<Vec<usize>> {
    let set = sched_getaffinity(THIS_THREAD)?;
    Ok((0..CpuSet::count()).filter(|&core| set.is_set(core) == Ok(true)).collect())
}

/// Keeps this thread, and whatever it starts, on `cores`. An empty list changes nothing.
pub fn pin(cores: &[usize]) -> nix::Result<()> {
    if cores.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core))?;
    sched_setaffinity(THIS_THREAD, &set)
}

/// Runs a tool to its end, with its output on standard error so that reports stay clean.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("cannot run `{program}`; is it installed?"))?;
    ensure!(status.success(), "`{program}` failed: {status}");
    Ok(())
}

/// A child in a temporary folder of its own. It ends when dropped, or with the thread that started it.
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    const LOG: &str = "output.log";

    /// Starts the program of `command`, with its arguments and environment, on `cores`.
    pub fn spawn(command: &Command, cores: &[usize]) -> Result<Self> {
        let folder = TempDir::with_prefix("ebb-xtask-")?;
        let log = File::create(folder.path().join(Self::LOG))?;
        // Unlike the path that it points to, this link survives a rebuild during a long run.
        let child = Command::new("/proc/self/exe")
            .arg("launch")
            .args(cores.iter().map(|core| format!("--core={core}")))
            .arg(command.get_program())
            .arg("--")
            .args(command.get_args())
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(&folder)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok(Self { child, folder })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Waits for it to succeed, and returns what it printed.
    pub fn finish(mut self, limit: Duration) -> Result<String> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.exit_status()? {
                ensure!(status.success(), "{}\n{status}", self.output());
                return Ok(self.output());
            }
            ensure!(start.elapsed() < limit, "{}\nstill running after {limit:?}", self.output());
            sleep(Duration::from_millis(10));
        }
    }

    /// What it has printed so far.
    pub fn output(&self) -> String {
        let bytes = fs::read(self.folder.path().join(Self::LOG)).unwrap_or_default();
        String::from_utf8_lossy_owned(bytes)
    }

    /// User and system time of all its threads, ended ones too, from the scheduler's own count.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(self.pid())?.now()?.into())
    }

    pub fn rss_bytes(&self) -> Result<f64> {
        self.status_bytes("VmRSS:")
    }

    /// Its resident memory, and what any child that it has forked does not share with it.
    pub fn family_bytes(&self) -> Result<f64> {
        let mut bytes = self.status_bytes("RssAnon:")?;
        for child in fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid()))?.split_whitespace() {
            let rollup = fs::read_to_string(format!("/proc/{child}/smaps_rollup"))?;
            let private =
                rollup.lines().find_map(|line| line.strip_prefix("Private_Dirty:")).context("the child has ended")?;
            bytes += private.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0;
        }
        Ok(bytes)
    }

    pub fn peak_rss_bytes(&self) -> Result<f64> {
        self.status_bytes("VmHWM:")
    }

    fn status_bytes(&self, field: &str) -> Result<f64> {
        let path = Path::new("/proc").join(self.pid().to_string()).join("status");
        let status = fs::read_to_string(path)?;
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let line = line.with_context(|| format!("the process has ended:\n{}", self.output()))?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The whole group, so that its own children go too. This fails only if all have ended.
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
