//! Loading the data at startup: from the AOF if that is on and there, and otherwise from the snapshot.
//!
//! Any fault stops the start, and nothing is written before all is loaded. The one exception is a torn tail, which a
//! crash leaves in the AOF, and which holds nothing that was acknowledged.

mod snapshot;

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

pub use snapshot::Loader;

use crate::config::Config;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::host::{Disk, Nanos};
use crate::persistence::{Manifest, about, draft_path, if_present};
use crate::playback::{Buffer, Commands, Playback};
use crate::replication::Bookmark;
use crate::stats::Stat;

const REPORT_EVERY: Nanos = Nanos::from_secs(2);

struct Startup<'e> {
    playback: Playback<'e>,
    disk: &'e dyn Disk,
    reported: Nanos,
}

/// What a file turned out to hold.
#[derive(Default)]
struct Contents {
    bookmark: Option<Bookmark>,
    /// Where its whole transactions end, if more follows.
    torn_at: Option<u64>,
}

impl Engine {
    /// Loads the data, and lets clients at it. Workers may be running meanwhile.
    pub fn load(&self) -> io::Result<()> {
        let (config, mut playback) = (self.config(), Playback::new(self));
        if let Some(address) = &config.replicaof {
            playback.hold_all();
            self.follow(&mut playback.db, address.clone());
            playback.let_go();
        }
        if let Some(disk) = self.server.host.disk() {
            Startup { playback, disk, reported: self.server.host.uptime() }.run(&config)?;
        } else {
            playback.hold_all().declare_rules();
            playback.let_go();
        }
        self.files.has_started.store(true, Relaxed);
        self.server.set_gate(Gate::LOADING, false);
        self.server.settle_thread();
        Ok(())
    }

    /// Loads one file as at startup, and changes nothing on disk. Returns what is worth saying of it.
    pub fn check(&self, disk: &dyn Disk, path: &Path) -> io::Result<String> {
        let mut startup = Startup { playback: Playback::new(self), disk, reported: self.server.host.uptime() };
        let paths = match path.extension().is_some_and(|extension| extension == "manifest") {
            true => {
                let manifest = Manifest::read(disk, path)?.ok_or(ErrorKind::NotFound.into()).map_err(about(path))?;
                manifest.parts().map(|part| path.with_file_name(&part.name)).collect()
            }
            false => vec![path.to_owned()],
        };
        let torn = startup.load_all(&paths)?.1.map(|(path, offset)| {
            format!("; {} has a torn tail from offset {offset}, which a start would cut off", path.display())
        });
        let db = startup.playback.hold_all();
        let keys: usize = db.occupied().into_iter().map(|id| db.tally(id).keys).sum();
        Ok(format!("{keys} keys{}", torn.unwrap_or_default()))
    }
}

impl Startup<'_> {
    fn run(mut self, config: &Config) -> io::Result<()> {
        let (engine, start, snapshot) = (self.playback.engine, self.reported, Path::new(&config.dbfilename));
        // A folder that cannot be written to is no reason not to serve. It shows when a save fails.
        if !config.save.points.is_empty()
            && let Err(error) = engine.files.snapshot_claim.take(self.disk, snapshot)
            && error.kind() == ErrorKind::WouldBlock
        {
            return Err(error);
        }
        let has_aof = config.appendonly && self.load_aof(config)?;
        if !has_aof && if_present(self.disk.read(snapshot)).map_err(about(snapshot))?.is_some() {
            engine.files.start_progress(self.len(snapshot)?);
            if let Some(bookmark) = self.load_file(snapshot, true)?.bookmark.filter(|it| it.id.len() == 40) {
                self.playback.hold_all();
                engine.replication.resume_history(bookmark);
            }
        }

        let db = self.playback.hold_all();
        let keys: usize = db.occupied().into_iter().map(|id| db.tally(id).keys).sum();
        engine.files.tasks.lock().changes_saved = engine.server.stats.total(Stat::Changes);
        engine.server.set_gate(Gate::PARTIAL, false);
        db.env.is_playback = false;
        db.refresh();
        db.declare_rules();
        for (shard, _) in engine.server.beacons() {
            db.locks.publish();
            while db.tend_census(shard).unwrap_or(false) {
                engine.let_go(db);
            }
            while db.expire_due(shard).unwrap_or(false) {
                engine.let_go(db);
            }
        }
        engine.let_go(db);
        let (expired, mut tasks) = (engine.server.stats.total(Stat::ExpiredKeys), engine.files.tasks.lock());
        (tasks.keys_loaded, tasks.keys_expired_at_load) = ((keys as u64).saturating_sub(expired), expired);
        if keys > 0 {
            let millis = (engine.server.host.uptime() - start).millis();
            tracing::info!("DB loaded in {millis} ms: {} keys, and {expired} that had expired", tasks.keys_loaded);
        }
        drop(tasks);
        engine.server.memory.set_limit(config);
        engine.server.stats.reset();
        if config.appendonly { self.complete_aof() } else { Ok(()) }
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        Ok(self.disk.read(path).map_err(about(path))?.1)
    }

    /// Returns whether there is one.
    fn load_aof(&mut self, config: &Config) -> io::Result<bool> {
        let (disk, path) = (self.disk, config.manifest_path());
        self.playback.engine.files.aof_claim.take(disk, &path)?;
        let manifest = Manifest::read(disk, &path)?;
        let exists = |path: &Path| if_present(disk.read(path)).map(|file| file.is_some()).map_err(about(path));
        let has_base = || {
            Ok::<_, io::Error>(
                disk.list(config.appenddirname.as_ref())?
                    .iter()
                    .any(|name| config.is_aof_part(name) && name.contains(".base.")),
            )
        };
        let paths: Vec<_> = match &manifest {
            Some(manifest) => manifest.parts().map(|part| config.aof_path(&part.name)).collect(),
            None if has_base()? && !exists(&draft_path(&path))? => {
                return Err(about(&path)(io::Error::other(
                    "it is missing, though the folder has the AOF's other files",
                )));
            }
            // The single file of Redis 6.
            None if exists(config.appendfilename.as_ref())? => vec![config.appendfilename.clone().into()],
            None => return Ok(false),
        };
        let (size, torn) = self.load_all(&paths)?;
        if let Some((path, offset)) = torn {
            let cause = format!("it ends in the middle of a command or transaction, which starts at offset {offset}");
            if !config.aof_load_truncated {
                return Err(about(&path)(io::Error::other(format!(
                    "{cause}; aof-load-truncated yes would cut that off"
                ))));
            }
            tracing::warn!("{} is cut short: {cause}", path.display());
            disk.append(&path)
                .and_then(|file| file.truncate(offset).and_then(|()| file.sync()))
                .map_err(about(&path))?;
        }
        // A killed server may have left some of it unsynced, and what is added now must not outlast that.
        for path in paths.iter().filter(|_| manifest.is_some()) {
            disk.append(path).and_then(|file| file.sync()).map_err(about(path))?;
        }
        if let Some(last) = paths.last().filter(|_| manifest.is_some_and(|manifest| !manifest.increments.is_empty())) {
            self.playback.engine.files.resume_aof(disk.append(last).map_err(about(last))?, size);
        }
        Ok(true)
    }

    /// Returns their size, and where the torn tail starts if there is one.
    fn load_all(&mut self, paths: &[PathBuf]) -> io::Result<(u64, Option<(PathBuf, u64)>)> {
        let sizes = paths.iter().map(|path| self.len(path)).collect::<io::Result<Vec<_>>>()?;
        let size = sizes.iter().sum();
        self.playback.engine.files.start_progress(size);
        for (index, path) in paths.iter().enumerate() {
            let Some(offset) =
                self.load_file(path, path.extension().is_some_and(|extension| extension == "rdb"))?.torn_at
            else {
                continue;
            };
            if sizes[index + 1..].iter().any(|&size| size > 0) {
                let cause = format!("at offset {offset}: a command is incomplete, though later files have more");
                return Err(about(path)(io::Error::other(cause)));
            }
            return Ok((size, Some((path.clone(), offset))));
        }
        Ok((size, None))
    }

    /// A file is a snapshot, commands, or the one and then the other.
    fn load_file(&mut self, path: &Path, is_snapshot: bool) -> io::Result<Contents> {
        let mut load = || {
            let (mut file, mut buffer, mut contents, mut offset) =
                (self.disk.read(path)?.0, Buffer::default(), Contents::default(), 0);
            let mut is_last = self.fill(&mut buffer, &mut file)?;
            if is_snapshot || ebb_rdb::file::has_header(buffer.bytes()) {
                let mut loader = Loader::default();
                loop {
                    self.playback.hold_all();
                    let loaded = loader.load(&mut self.playback, buffer.bytes(), is_last);
                    self.playback.let_go();
                    buffer.consume(loaded.map_err(io::Error::other)?);
                    if loader.is_done {
                        break;
                    }
                    is_last = self.fill(&mut buffer, &mut file)?;
                }
                (offset, contents.bookmark) = (loader.offset, Some(loader.bookmark));
            }
            if is_snapshot {
                return Ok(contents);
            }
            let mut commands = Commands::new(offset, Default::default());
            loop {
                commands.run(&mut self.playback, &mut buffer, || true, |_, _| ()).map_err(io::Error::other)?;
                if self.fill(&mut buffer, &mut file)? {
                    contents.torn_at = commands.torn_tail(&mut buffer).map_err(io::Error::other)?;
                    return Ok(contents);
                }
            }
        };
        load().map_err(about(path))
    }

    /// Returns whether the file has ended.
    fn fill(&mut self, buffer: &mut Buffer, file: &mut dyn Read) -> io::Result<bool> {
        let (engine, read) = (self.playback.engine, buffer.fill(file)? as u64);
        let (progress, now) = (&engine.files.progress, engine.server.host.uptime());
        let done = progress.done.fetch_add(read, Relaxed);
        if now >= self.reported + REPORT_EVERY {
            self.reported = now;
            tracing::info!("Loading: {}% done", 100 * done / progress.total.load(Relaxed).max(1));
        }
        Ok(read == 0)
    }

    /// Gives the AOF a base, if it has none, before any write is accepted.
    fn complete_aof(&mut self) -> io::Result<()> {
        let (engine, db) = (self.playback.engine, &mut self.playback.db);
        while !engine.files.aof.is_whole() {
            if let Some(fault) = engine.files.tasks.lock().rewrite.fault.clone() {
                return Err(io::Error::other(fault));
            }
            _ = engine.run_steward(db);
            engine.server.beacons().for_each(|(shard, _)| _ = engine.step_snapshot(db, shard));
            engine.let_go(db);
            while engine.write_files() {}
        }
        Ok(())
    }
}
