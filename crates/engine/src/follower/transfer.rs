//! Receiving a primary's snapshot, and loading it in place of the data.
//!
//! A replica that has data keeps it, and serves it, until all of the snapshot is in a temporary file. One that has none,
//! or cannot make the file, loads as it receives. From the first key to the last, clients are told LOADING.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::take_line;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::host::File;
use crate::load::Loader;
use crate::persistence::write_all;
use crate::playback::{Buffer, Playback};
use crate::replication::Bookmark;

const MARK: usize = 40;

/// How the end of the snapshot is known.
enum Ending {
    Unannounced,
    After(u64),
    Mark(String),
    Reached,
}

/// A file with no name, so that nothing is left of it whatever happens.
struct Spool {
    writer: Arc<dyn File>,
    reader: Box<dyn Read + Send>,
    len: u64,
    buffer: Buffer,
}

pub struct Transfer {
    bookmark: Bookmark,
    ending: Ending,
    spool: Option<Spool>,
    loader: Option<Loader>,
    had_data: bool,
}

impl Spool {
    fn new(engine: &Engine) -> Option<Self> {
        let path = PathBuf::from(format!("temp-{}.rdb", engine.run_id));
        let disk = engine.server.host.disk()?;
        let open = || {
            let (writer, (reader, len)) = (disk.append(&path)?, disk.read(&path)?);
            disk.remove(&path).map(|()| Self { writer, reader, len, buffer: Buffer::default() })
        };
        open()
            .inspect_err(|error| {
                tracing::warn!("The snapshot is loaded as it comes, since no file can hold it: {error}")
            })
            .ok()
    }
}

impl Transfer {
    /// Every shard is held.
    pub fn new(Playback { engine, db, .. }: &Playback, bookmark: Bookmark) -> Self {
        let has_data = !db.occupied().is_empty() || engine.scripts.figures().libraries > 0;
        let had_data = has_data || db.env.gate.contains(Gate::PARTIAL);
        Self {
            bookmark,
            ending: Ending::Unannounced,
            spool: has_data.then(|| Spool::new(engine)).flatten(),
            loader: None,
            had_data,
        }
    }

    /// Whether the rest of the work needs nothing from the primary.
    pub fn has_arrived(&self) -> bool {
        matches!(self.ending, Ending::Reached)
    }

    /// Takes what has come, or loads some of what is in the file. Returns whether the data is whole.
    pub fn advance(&mut self, playback: &mut Playback, epoch: u64, buffer: &mut Buffer) -> io::Result<bool> {
        if let Some(mut spool) = self.spool.take_if(|_| matches!(self.ending, Ending::Reached)) {
            let is_last = spool.buffer.fill(&mut spool.reader)? == 0;
            let loaded = self.load(playback, epoch, spool.buffer.bytes(), is_last)?;
            playback.engine.files.progress.total.store(spool.len, Relaxed);
            spool.buffer.consume(loaded);
            self.spool = Some(spool);
            return if is_last { self.finish(playback, epoch) } else { Ok(false) };
        }
        let Some((len, trailer)) = self.available(buffer)? else { return Ok(false) };
        let bytes = &buffer.bytes()[..len];
        let taken = match &mut self.spool {
            Some(spool) => {
                spool.len += len as u64;
                write_all(&*spool.writer, bytes).map(|()| len)?
            }
            None => self.load(playback, epoch, bytes, trailer.is_some())?,
        };
        buffer.consume(trailer.map_or(taken, |trailer| len + trailer));
        match &mut self.ending {
            _ if trailer.is_some() => self.ending = Ending::Reached,
            Ending::After(left) => *left -= taken as u64,
            _ => {}
        }
        if self.has_arrived() && self.spool.is_none() { self.finish(playback, epoch) } else { Ok(false) }
    }

    /// How much of the buffer is snapshot, and if that is the last of it, the length of the mark that follows.
    fn available(&mut self, buffer: &mut Buffer) -> io::Result<Option<(usize, Option<usize>)>> {
        if let Ending::Unannounced = self.ending {
            let Some(line) = take_line(buffer)? else { return Ok(None) };
            let marked =
                line.strip_prefix("$EOF:").filter(|mark| mark.len() == MARK).map(|mark| Ending::Mark(mark.into()));
            let ending = marked.or_else(|| line.strip_prefix('$')?.parse().ok().map(Ending::After));
            self.ending =
                ending.ok_or_else(|| io::Error::other(format!("it sent this in place of a snapshot: {line}")))?;
        }
        let bytes = buffer.bytes();
        Ok(Some(match &self.ending {
            &Ending::After(left) if left <= bytes.len() as u64 => (left as usize, Some(0)),
            Ending::Mark(mark) => (bytes.len().saturating_sub(MARK), bytes.ends_with(mark.as_bytes()).then_some(MARK)),
            _ => (bytes.len(), None),
        }))
    }

    fn load(&mut self, playback: &mut Playback, epoch: u64, bytes: &[u8], is_last: bool) -> io::Result<usize> {
        let (engine, db) = (playback.engine, playback.hold_for(epoch)?);
        if self.loader.is_none() {
            engine.server.set_gate(Gate::LOADING | Gate::PARTIAL, true);
            engine.files.start_progress(0);
            engine.files.close_aof();
            let mut state = engine.replication.state.lock();
            engine.replication.end_history(&mut state);
            state.drop_replicas(&mut db.env);
            drop(state);
            clear(playback);
        }
        let loader = self.loader.get_or_insert_default();
        let loaded = if loader.is_done { Ok(0) } else { loader.load(playback, bytes, is_last) };
        engine.files.progress.done.store(loader.offset, Relaxed);
        playback.let_go();
        loaded.map_err(|fault| io::Error::other(format!("its snapshot cannot be loaded: {fault}")))
    }

    fn finish(&mut self, playback: &mut Playback, epoch: u64) -> io::Result<bool> {
        playback.hold_for(epoch)?;
        let Engine { replication, server, .. } = playback.engine;
        let loader = self.loader.take().unwrap_or_default();
        tracing::info!("The primary's snapshot is loaded: {} keys", loader.keys);
        replication.resume_history(Bookmark { db: loader.bookmark.db, ..self.bookmark.clone() });
        server.set_gate(Gate::LOADING | Gate::PARTIAL, false);
        server.call_steward();
        Ok(true)
    }

    /// Drops what was loaded. Clients go on being told LOADING, unless the replica had no data before.
    pub fn abandon(self, playback: &mut Playback) {
        let engine = playback.engine;
        playback.hold_all();
        if self.loader.is_some() && engine.server.gate().contains(Gate::PARTIAL) {
            clear(playback);
            engine.server.set_gate(Gate::LOADING | Gate::PARTIAL, self.had_data);
        }
    }
}

fn clear(playback: &mut Playback) {
    let databases = playback.db.occupied();
    playback.engine.flush(&mut playback.db, &databases);
    playback.db.set_rules(playback.db.config().key_rules.clone());
    playback.run(&["FUNCTION", "FLUSH"]).expect("it cannot fail");
}
