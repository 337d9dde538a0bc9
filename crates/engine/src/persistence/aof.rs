//! Appending to the AOF.
//!
//! A worker writes out the log **before it sends any reply**, and under `appendfsync always` syncs it too. One write
//! serves all the connections of a group, and whatever other workers logged meanwhile.
//!
//! A failed write is tried again. After a failed sync the system may have dropped any unsynced page, so only a rewrite
//! makes the AOF whole again. Writes are refused until then.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::AcqRel, Ordering::Acquire};

use super::Files;
use super::scribe::write_some;
use crate::config::{Config, Fsync};
use crate::gate::Gate;
use crate::host::File;
use crate::sync::{Mutex, MutexGuard};

/// Some tens of microseconds.
const SPINS: usize = 2000;

#[derive(Default)]
pub(super) struct State {
    file: Option<Arc<dyn File>>,
    /// The file before it, until that is synced. A power cut must not leave a gap between the two.
    former: Option<Arc<dyn File>>,
    /// Taken from the log, and not yet in a file.
    unwritten: Vec<u8>,
    /// Whether the files in the manifest, with `unwritten`, hold all the data.
    pub is_whole: bool,
    /// Changes when a rewrite in progress can no longer make the AOF whole.
    pub generation: u64,
    /// The file for what follows the next snapshot.
    pub next: Option<Arc<dyn File>>,
    pub size: u64,
    /// The size at the start of the present rewrite, and after the last.
    pub size_at_cut: u64,
    pub base_size: u64,
}

#[derive(Default)]
pub struct Aof {
    written: AtomicU64,
    synced: AtomicU64,
    fault: Mutex<Option<String>>,
    pub(super) state: Mutex<State>,
}

impl Aof {
    /// How much of the log is as safe as `appendfsync` makes it.
    #[inline]
    pub fn secured(&self, config: &Config) -> u64 {
        if config.appendfsync == Fsync::Always { &self.synced } else { &self.written }.load(Acquire)
    }

    /// Whether a power cut would leave all before `position`.
    pub fn has_synced(&self, position: u64) -> bool {
        self.synced.load(Acquire) >= position && self.is_whole()
    }

    pub fn is_whole(&self) -> bool {
        self.state.lock().is_whole
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Its size now, and after the last rewrite.
    pub fn sizes(&self) -> (u64, u64) {
        let state = self.state.lock();
        (state.size, state.base_size)
    }

    pub(super) fn needs_rewrite(&self, config: &Config) -> bool {
        // A worker may be syncing, which is not worth waiting for with every shard held.
        let Some(state) = self.state.try_lock() else { return false };
        let growth = state.size.saturating_sub(state.base_size) * 100 / state.base_size.max(1);
        let is_large = state.size > config.auto_aof_rewrite_min_size as u64;
        !state.is_whole || is_large && (1..=growth).contains(&config.auto_aof_rewrite_percentage)
    }
}

impl Files {
    fn set_aof_fault(&self, fault: Option<String>) {
        let mut known = self.aof.fault.lock();
        match &fault {
            Some(cause) if known.is_none() => tracing::warn!("Writes are refused, since the AOF failed: {cause}"),
            None if known.is_some() => tracing::warn!("The AOF's fault is over, and writes are accepted again"),
            _ => {}
        }
        self.server.set_gate(Gate::AOF_FAILED, fault.is_some());
        *known = fault;
    }

    /// Returns the position that the files have reached, if that is the log's end.
    fn write_aof(&self, state: &mut State) -> Option<u64> {
        let aof = &self.aof;
        if let Some(former) = state.former.take() {
            self.note_sync(state, 0, former.sync()).then_some(())?;
        }
        let (file, end) = (state.file.as_ref()?, self.server.logs.aof.take(&mut state.unwritten));
        let (written, result) = write_some(&**file, &state.unwritten);
        state.unwritten.drain(..written);
        state.size += written as u64;
        result.map_err(|error| self.set_aof_fault(Some(error.to_string()))).ok()?;
        aof.written.fetch_max(end, AcqRel);
        Some(end)
    }

    /// Returns whether it worked.
    fn note_sync(&self, state: &mut State, end: u64, result: io::Result<()>) -> bool {
        match &result {
            Ok(()) => _ = self.aof.synced.fetch_max(end, AcqRel),
            Err(error) => {
                self.break_aof(state);
                self.set_aof_fault(Some(error.to_string()));
            }
        }
        result.is_ok()
    }

    /// Writes out the log and syncs it, with other writers waiting. Returns whether that worked.
    fn commit_aof(&self, state: &mut State) -> bool {
        self.write_aof(state).zip(state.file.clone()).is_some_and(|(end, file)| self.note_sync(state, end, file.sync()))
    }

    /// The same, while other writers go on.
    pub(super) fn sync_meanwhile(&self, state: &mut MutexGuard<State>) {
        let end = self.write_aof(state).filter(|&end| end > self.aof.synced.load(Acquire));
        let (Some((end, file)), generation) = (end.zip(state.file.clone()), state.generation) else { return };
        let result = MutexGuard::unlocked(state, || file.sync());
        if state.generation == generation {
            self.note_sync(state, end, result);
        }
    }

    /// Makes all that has been logged as safe as `appendfsync` says, unless the AOF has failed.
    #[inline]
    pub fn flush_aof(&self, config: &Config) {
        let (aof, end) = (&self.aof, self.server.logs.aof.end());
        let is_due = || aof.secured(config) < end && !self.server.gate().contains(Gate::AOF_FAILED);
        // Another worker's write ends sooner than a sleeping thread wakes, and may well include this one's effects.
        let mut spins = 0..if config.appendfsync == Fsync::Always { 0 } else { SPINS };
        let state = &mut loop {
            if !is_due() {
                return;
            } else if spins.next().is_none() {
                break aof.state.lock();
            } else if let Some(state) = aof.state.try_lock() {
                break state;
            }
            std::hint::spin_loop();
        };
        if is_due() && config.appendfsync == Fsync::Always {
            self.commit_aof(state);
        } else if is_due() {
            self.write_aof(state);
        }
    }

    /// Syncs the AOF, or tries to get over its fault.
    pub fn sync_aof(&self) {
        let mut state = self.aof.state.lock();
        if self.server.gate().contains(Gate::AOF_FAILED) {
            if state.is_whole && self.commit_aof(&mut state) {
                self.set_aof_fault(None);
            }
        } else if self.server.config().appendfsync != Fsync::Never {
            self.sync_meanwhile(&mut state);
        }
        drop(state);
        self.server.rouse_awaiting();
        self.server.settle_thread();
    }

    /// Returns whether all the data is now on disk.
    pub fn finish_aof(&self) -> bool {
        let state = &mut self.aof.state.lock();
        self.commit_aof(state) && state.is_whole
    }

    /// Goes on with an AOF that was loaded.
    pub fn resume_aof(&self, file: Arc<dyn File>, size: u64) {
        let mut state = self.aof.state.lock();
        (state.file, state.is_whole, state.size, state.base_size) = (Some(file), true, size, size);
        self.server.set_gate(Gate::APPENDING, true);
    }

    /// Sends effects to the prepared file from now on, if there is one, and returns the generation. Every shard is held.
    pub fn cut_aof(&self, is_on: bool) -> Option<u64> {
        let mut state = self.aof.state.lock();
        state.next.as_ref()?;
        if state.is_whole && self.write_aof(&mut state).is_none() {
            // The old file has a gap, so the new one must not follow it in the manifest.
            self.break_aof(&mut state);
            return None;
        } else if !state.is_whole {
            self.server.logs.aof.take(&mut state.unwritten);
            (state.unwritten, state.file, state.former) = Default::default();
        }
        self.server.logs.aof.forget_db();
        let next = state.next.take().filter(|_| is_on);
        state.former = std::mem::replace(&mut state.file, next);
        state.size_at_cut = state.size;
        self.server.set_gate(Gate::APPENDING, is_on);
        Some(state.generation)
    }

    /// Notes that the manifest names a new base of `size` bytes, and the file that is being appended to.
    pub(super) fn adopt_base(&self, state: &mut State, size: u64) {
        state.size = size + state.size - state.size_at_cut;
        (state.is_whole, state.base_size) = (state.file.is_some(), state.size);
    }

    /// Stops appending. The files stay as they are, whole up to here. Every shard is held.
    pub fn close_aof(&self) {
        let mut state = self.aof.state.lock();
        self.commit_aof(&mut state);
        self.server.set_gate(Gate::APPENDING, false);
        self.set_aof_fault(None);
        self.server.logs.aof.restart(self.server.logs.aof.end(), None);
        self.break_aof(&mut state);
    }

    /// Leaves the files as they are. Only a rewrite that starts from now on can make the AOF whole.
    fn break_aof(&self, state: &mut State) {
        (state.is_whole, state.generation) = (false, state.generation + 1);
        (state.unwritten, state.file, state.former) = Default::default();
        if state.next.take().is_some() {
            self.tasks.lock().rewrite.started = None;
        }
    }
}
