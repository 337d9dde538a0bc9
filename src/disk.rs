//! Data files on the real file system.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ebb_engine::{Claim, Disk, File};

pub struct FileSystem;

struct DataFile(fs::File);

impl File for DataFile {
    fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0).write(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    /// Linux starts to write the pages, and keeps them cached, since they are not clean yet.
    #[cfg(target_os = "linux")]
    fn write_back(&self, part: std::ops::Range<u64>) {
        _ = rustix::fs::fadvise(
            &self.0,
            part.start,
            (part.end - part.start).try_into().ok(),
            rustix::fs::Advice::DontNeed,
        );
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }
}

fn sync_folder_of(path: &Path) -> io::Result<()> {
    fs::File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all()
}

fn open_private(path: &Path) -> io::Result<fs::File> {
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.exists()) {
        DirBuilder::new().mode(0o700).create(folder).and_then(|()| sync_folder_of(folder))?;
    }
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

impl Disk for FileSystem {
    fn read(&self, path: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
        let file = fs::File::open(path)?;
        let len = file.metadata()?.len();
        Ok((Box::new(file), len))
    }

    fn append(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(DataFile(open_private(path)?)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to).and_then(|()| sync_folder_of(to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().display().to_string())).collect()
    }

    fn pin(&self, path: &Path) -> io::Result<PathBuf> {
        std::path::absolute(path)
    }

    /// A lock on the file itself would be lost when a new one takes its name, so it is on a hidden file beside it.
    /// The system lets go of it when the process ends, however it does.
    fn claim(&self, path: &Path) -> io::Result<Claim> {
        let name = path.file_name().ok_or(ErrorKind::InvalidInput)?;
        let file = open_private(&path.with_file_name(format!(".{}.lock", name.display())))?;
        file.try_lock()?;
        Ok(Box::new(file))
    }
}
