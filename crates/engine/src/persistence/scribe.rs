//! The work on files that is too slow for a worker: writing snapshots, and changing the AOF's manifest.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::manifest::{Manifest, Part};
use super::{Files, about, if_present};
use crate::client::Block;
use crate::config::Config;
use crate::gate::Gate;
use crate::host::{Disk, File};
use crate::sync::{Condvar, Mutex};

/// With this much of a snapshot unwritten, writes wait, since each may add a key to it.
const MOST_QUEUED: usize = 16 << 20;

/// A draft goes to the disk in steps of this size.
const WRITE_BACK: u64 = 2 << 20;

pub enum Job {
    /// Make the AOF's next increment.
    Prepare,
    /// A snapshot starts. It may be a save with so many changes, and the AOF's base in some generation.
    Begin {
        save: Option<u64>,
        base: Option<u64>,
    },
    Write(Arc<Block>),
    End,
    /// It will not end, and another must be taken.
    Abandon,
}

/// A file that is not whole yet, under a name that nothing loads.
pub(super) struct Draft {
    file: Arc<dyn File>,
    path: PathBuf,
    size: u64,
}

#[derive(Default)]
struct Desk {
    save: Option<io::Result<Draft>>,
    /// Where the save goes, whatever the settings say by its end.
    destination: PathBuf,
    changes: u64,
    base: Option<io::Result<Draft>>,
    generation: u64,
    increment: Option<Part>,
}

#[derive(Default)]
pub struct Scribe {
    jobs: Mutex<VecDeque<Job>>,
    has_jobs: Condvar,
    queued: AtomicUsize,
    desk: Mutex<Desk>,
}

impl Files {
    pub fn push(&self, job: Job) {
        let mut jobs = self.scribe.jobs.lock();
        if let Job::Write(block) = &job
            && self.scribe.queued.fetch_add(block.bytes().len(), Relaxed) > MOST_QUEUED
        {
            self.server.set_gate(Gate::THROTTLED, true);
        }
        jobs.push_back(job);
        self.scribe.has_jobs.notify_one();
    }

    fn pop(&self) -> Option<Job> {
        let mut jobs = self.scribe.jobs.lock();
        let job = jobs.pop_front()?;
        if let Job::Write(block) = &job {
            self.scribe.queued.fetch_sub(block.bytes().len(), Relaxed);
        }
        if self.queued() < MOST_QUEUED && self.server.gate().contains(Gate::THROTTLED) {
            self.server.set_gate(Gate::THROTTLED, false);
        }
        Some(job)
    }

    /// The bytes of a snapshot that are yet to be written.
    pub fn queued(&self) -> usize {
        self.scribe.queued.load(Relaxed)
    }
}

/// Also returns how much was written, which may be some even on failure.
pub fn write_some(file: &dyn File, bytes: &[u8]) -> (usize, io::Result<()>) {
    let mut written = 0;
    while written < bytes.len() {
        match file.write(&bytes[written..]) {
            Ok(0) => return (written, Err(ErrorKind::WriteZero.into())),
            Ok(more) => written += more,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return (written, Err(error)),
        }
    }
    (written, Ok(()))
}

pub fn write_all(file: &dyn File, bytes: &[u8]) -> io::Result<()> {
    write_some(file, bytes).1
}

fn create(disk: &dyn Disk, path: &Path) -> io::Result<Arc<dyn File>> {
    if_present(disk.remove(path)).and_then(|_| disk.append(path)).map_err(about(path))
}

pub fn draft_path(path: &Path) -> PathBuf {
    path.with_file_name(format!("temp-{}", path.file_name().unwrap_or_default().display()))
}

impl Draft {
    fn new(disk: &dyn Disk, of: &Path) -> io::Result<Self> {
        let path = draft_path(of);
        Ok(Self { file: create(disk, &path)?, path, size: 0 })
    }

    fn of_manifest(disk: &dyn Disk, config: &Config, manifest: &Manifest) -> io::Result<Self> {
        Self::new(disk, &config.manifest_path())?.write(disk, manifest.text().as_bytes())?.sync(disk)
    }

    /// A draft that fails is removed at once, which matters on a full disk.
    fn attempt(self, disk: &dyn Disk, result: io::Result<()>) -> io::Result<Self> {
        result.map_err(about(&self.path)).inspect_err(|_| self.discard(disk))?;
        Ok(self)
    }

    fn discard(&self, disk: &dyn Disk) {
        _ = disk.remove(&self.path);
    }

    fn write(mut self, disk: &dyn Disk, bytes: &[u8]) -> io::Result<Self> {
        let (result, steps) = (write_all(&*self.file, bytes), self.size / WRITE_BACK);
        self.size += bytes.len() as u64;
        if self.size / WRITE_BACK > steps {
            self.file.write_back(steps * WRITE_BACK..self.size / WRITE_BACK * WRITE_BACK);
        }
        self.attempt(disk, result)
    }

    fn sync(self, disk: &dyn Disk) -> io::Result<Self> {
        let result = self.file.sync();
        self.attempt(disk, result)
    }

    /// Returns its size.
    fn name(self, disk: &dyn Disk, path: &Path) -> io::Result<u64> {
        let result = disk.rename(&self.path, path);
        Ok(self.attempt(disk, result)?.size)
    }
}

impl Files {
    /// Waits until [`Files::write`] has something to do.
    pub fn await_work(&self) {
        let scribe = &self.scribe;
        scribe.has_jobs.wait_while(&mut scribe.jobs.lock(), |jobs| jobs.is_empty());
    }

    /// Does a step of the work on files, which may take long. Returns whether there was one.
    pub fn write(&self) -> bool {
        let (desk, config) = (&mut *self.scribe.desk.lock(), self.server.config());
        let Some((job, disk)) = self.pop().zip(self.server.host.disk()) else { return false };
        let is_routine = matches!(job, Job::Write(_));
        match job {
            Job::Prepare => match self.prepare_increment(disk, &config) {
                Ok(increment) => desk.increment = Some(increment),
                Err(error) => self.end_rewrite(Err(error)),
            },
            Job::Begin { save, base } => {
                (desk.changes, desk.generation) = (save.unwrap_or(0), base.unwrap_or(0));
                desk.save = save.map(|_| {
                    desk.destination = self.snapshot_claim.take(disk, config.dbfilename.as_ref())?;
                    Draft::new(disk, &desk.destination)
                });
                desk.base = base.map(|_| Draft::new(disk, &config.aof_path(&config.appendfilename)));
            }
            Job::Write(block) => {
                for slot in [&mut desk.save, &mut desk.base] {
                    *slot = slot.take().map(|draft| draft?.write(disk, block.bytes()));
                }
            }
            Job::End => {
                if let Some(draft) = desk.save.take() {
                    self.end_save(
                        draft.and_then(|draft| draft.sync(disk)?.name(disk, &desk.destination)),
                        desk.changes,
                    );
                }
                if let Some(draft) = desk.base.take()
                    && let Some(increment) = desk.increment.take()
                {
                    self.end_rewrite(
                        draft.and_then(|draft| self.install_base(disk, draft, increment, desk.generation)),
                    );
                }
            }
            Job::Abandon => {
                let drafts = [desk.save.take(), desk.base.take()];
                drafts.iter().flatten().flatten().for_each(|draft| draft.discard(disk));
                let tasks = &mut *self.tasks.lock();
                for (task, _) in
                    [&mut tasks.save, &mut tasks.rewrite].into_iter().zip(&drafts).filter(|(_, draft)| draft.is_some())
                {
                    (task.is_wanted, task.started) = (true, None);
                }
            }
        }
        if !is_routine {
            self.server.call_steward();
            self.server.rouse_awaiting();
        }
        self.server.settle_thread();
        true
    }

    fn end_save(&self, result: io::Result<u64>, changes: u64) {
        let (mut tasks, now) = (self.tasks.lock(), self.server.host.uptime());
        match &result {
            Ok(size) => {
                (tasks.saved_at, tasks.changes_saved) = ((now, self.server.host.unix_micros() / 1_000_000), changes);
                tracing::info!("DB saved on disk ({size} bytes)");
            }
            Err(error) => tracing::warn!("Cannot save a snapshot: {error}"),
        }
        self.server.set_gate(Gate::SAVE_FAILED, result.is_err());
        tasks.save.end(now, result.err().map(|error| error.to_string()));
    }

    fn end_rewrite(&self, result: io::Result<()>) {
        match &result {
            Ok(()) => tracing::info!("The AOF is rewritten"),
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                return self.tasks.lock().rewrite.started = None;
            }
            Err(error) => tracing::warn!("Cannot rewrite the AOF: {error}"),
        }
        self.tasks.lock().rewrite.end(self.server.host.uptime(), result.err().map(|error| error.to_string()));
    }

    /// The increment goes in the manifest while it is still empty, so that turning to it takes no time. It does not if
    /// the files before it are not whole.
    fn prepare_increment(&self, disk: &dyn Disk, config: &Config) -> io::Result<Part> {
        let (path, state) = (config.manifest_path(), &self.aof.state);
        let (is_whole, generation) = {
            let state = state.lock();
            (state.is_whole, state.generation)
        };
        self.aof_claim.take(disk, &path)?;
        let mut manifest = Manifest::read(disk, &path)?.unwrap_or_default();
        let increment = manifest.next_increment(config);
        let file = create(disk, &config.aof_path(&increment.name))?;
        if is_whole && manifest.parts().next().is_some() {
            manifest.increments.push(increment.clone());
            Draft::of_manifest(disk, config, &manifest)?.name(disk, &path)?;
        }
        let mut state = state.lock();
        // So that little is left to sync when a worker turns to the new file.
        self.sync_meanwhile(&mut state);
        if state.generation != generation {
            return Err(ErrorKind::Interrupted.into());
        }
        state.next = Some(file);
        Ok(increment)
    }

    fn install_base(&self, disk: &dyn Disk, draft: Draft, increment: Part, generation: u64) -> io::Result<()> {
        let (config, draft) = (self.server.config(), draft.sync(disk)?);
        let current = || Some(self.aof.state.lock()).filter(|state| state.generation == generation);
        if current().is_none() {
            draft.discard(disk);
            return Err(ErrorKind::Interrupted.into());
        }
        let old = Manifest::read(disk, &config.manifest_path())?.unwrap_or_default();
        let base = old.next_base(&config);
        let (path, new) = (config.aof_path(&base.name), Manifest { base: Some(base), increments: vec![increment] });
        // The manifest's draft comes first, to show that a base with no manifest is only unfinished.
        let manifest = Draft::of_manifest(disk, &config, &new).inspect_err(|_| draft.discard(disk))?;
        let size = draft.name(disk, &path)?;
        manifest.name(disk, &config.manifest_path())?;
        if let Some(mut state) = current() {
            self.adopt_base(&mut state, size);
        }
        let found = disk.list(config.appenddirname.as_ref()).unwrap_or_default();
        for name in found.iter().filter(|name| config.is_aof_part(name)).chain(old.parts().map(|part| &part.name)) {
            if new.parts().all(|part| part.name != *name) {
                _ = disk.remove(&config.aof_path(name));
            }
        }
        Ok(())
    }
}
