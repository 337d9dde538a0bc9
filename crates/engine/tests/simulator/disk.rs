//! A disk that can fill up, fail a sync, stop in the middle of any operation, and lose what a power cut would.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebb_engine::{Disk, File};
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

#[derive(Default)]
struct Contents {
    bytes: Vec<u8>,
    synced: usize,
    /// A failed sync has dropped the pages from here on, whatever later syncs say.
    lost_from: Option<usize>,
}

#[derive(Default)]
pub struct State {
    files: Vec<Contents>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    /// The bytes that may yet be written.
    pub room: Option<usize>,
    pub fails_next_sync: bool,
    /// The changes that it makes before it stops for good.
    pub fuse: Option<usize>,
}

#[derive(Clone, Default)]
pub struct VirtualDisk(Arc<Mutex<State>>);

struct Handle {
    disk: VirtualDisk,
    file: usize,
    position: usize,
}

impl VirtualDisk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.fuse = state.fuse.map(|left| left.checked_sub(1).ok_or(ErrorKind::Other)).transpose()?;
        Ok(state)
    }

    /// Whether only the system's cache has some of a file.
    pub fn has_dropped_pages(&self) -> bool {
        let state = self.state();
        state.names.values().chain(state.durable_names.values()).any(|&file| state.files[file].lost_from.is_some())
    }

    /// Mends its faults. After a power cut, each file has what was synced and some of the rest, perhaps then zeros.
    pub fn restart(&self, has_lost_power: bool, rng: &mut Rng) {
        let state = &mut *self.state();
        (state.room, state.fails_next_sync, state.fuse) = Default::default();
        if has_lost_power {
            state.names = state.durable_names.clone();
            for Contents { bytes, synced, lost_from } in &mut state.files {
                let (len, safe) = (bytes.len(), lost_from.take().unwrap_or(*synced));
                bytes.truncate(rng.usize(safe..=len));
                if rng.u8(..4) == 0 {
                    bytes.resize(len, 0);
                }
                *synced = bytes.len();
            }
        }
    }
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Short reads, so that items and commands are split.
        let read = self.disk.state().files[self.file].bytes[self.position..].take(3001).read(buffer)?;
        self.position += read;
        Ok(read)
    }
}

impl File for Handle {
    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.disk.change()?;
        let len = Some(bytes.len().min(state.room.unwrap_or(usize::MAX)))
            .filter(|&len| len > 0)
            .ok_or(ErrorKind::StorageFull)?;
        state.room = state.room.map(|room| room - len);
        state.files[self.file].bytes.extend(&bytes[..len]);
        Ok(len)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.change()?;
        let (fails, file) = (std::mem::take(&mut state.fails_next_sync), &mut state.files[self.file]);
        if fails {
            file.lost_from.get_or_insert(file.synced);
            return Err(ErrorKind::Other.into());
        }
        file.synced = file.bytes.len();
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let file = &mut self.disk.change()?.files[self.file];
        file.bytes.truncate(len as usize);
        (file.synced, file.lost_from) =
            (file.synced.min(len as usize), file.lost_from.map(|from| from.min(len as usize)));
        Ok(())
    }
}

impl Disk for VirtualDisk {
    fn read(&self, path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
        let state = self.state();
        let file = *state.names.get(path).ok_or(ErrorKind::NotFound)?;
        Ok((Box::new(Handle { disk: self.clone(), file, position: 0 }), state.files[file].bytes.len() as u64))
    }

    fn append(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let state = &mut *self.change()?;
        let file = *state.names.entry(path.into()).or_insert_with(|| {
            state.files.push(Contents::default());
            state.files.len() - 1
        });
        Ok(Arc::new(Handle { disk: self.clone(), file, position: 0 }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let state = &mut *self.change()?;
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.into(), file);
        state.durable_names.retain(|path, _| path.parent() != to.parent());
        let synced = state.names.iter().filter(|(path, _)| path.parent() == to.parent());
        state.durable_names.extend(synced.map(|(path, &file)| (path.clone(), file)));
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change()?.names.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        Ok(self
            .state()
            .names
            .keys()
            .filter_map(|path| Some(path.strip_prefix(folder).ok()?.display().to_string()))
            .collect())
    }

    fn claim(&self, _: &Path) -> io::Result<ebb_engine::Claim> {
        Ok(Box::new(()))
    }
}
