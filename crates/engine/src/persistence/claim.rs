//! Keeping two servers from writing the same file.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::about;
use crate::host::{Claim, Disk};
use crate::sync::Mutex;

const TAKEN: &str =
    "another server is using it; give each server a dir of its own, or turn saving off with --save \"\"";

/// The place where one kind of file was last written.
#[derive(Default)]
pub struct Claimed(Mutex<Option<(PathBuf, Claim)>>);

impl Claimed {
    /// Claims a path in place of the last. Returns it in a form that a change of `dir` does not move.
    pub fn take(&self, disk: &dyn Disk, path: &Path) -> io::Result<PathBuf> {
        let explain = |error: io::Error| match error.kind() {
            kind @ ErrorKind::WouldBlock => io::Error::new(kind, TAKEN),
            _ => error,
        };
        let (mut last, path) = (self.0.lock(), disk.pin(path).map_err(about(path))?);
        if last.as_ref().is_none_or(|(last, _)| *last != path) {
            *last = Some((path.clone(), disk.claim(&path).map_err(explain).map_err(about(&path))?));
        }
        Ok(path)
    }
}
