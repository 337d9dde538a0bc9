//! From a config file and flags to the settings that the server starts with.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ebb_engine::config::{self, Config, Directive, Origin, Supervisor};

use crate::cli::Flag;
use crate::limits::{self, MemoryLimits};

const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILE_BYTES: u64 = 16 << 20;

pub struct Settings {
    pub config: Config,
    pub file: Option<ConfigFile>,
    /// Lines for the log, which cannot start until the settings are known.
    pub notes: Vec<String>,
}

pub struct ConfigFile {
    pub path: PathBuf,
    /// The directory that the server started in, which relative paths in the file refer to.
    base: PathBuf,
}

struct Loader {
    config: Config,
    limits: MemoryLimits,
    has_maxmemory: bool,
}

impl Settings {
    pub fn load(file: Option<&Path>, flags: &[Flag]) -> Result<Self> {
        let base = std::env::current_dir().context("the working directory")?;
        let mut loader = Loader::new(&base);
        let file = match file {
            Some(path) if path == Path::new("-") => {
                loader.read_text(&read_all(io::stdin())?, Path::new("standard input"), 0)?;
                None
            }
            Some(path) => {
                loader.read_file(path, 0)?;
                Some(ConfigFile { path: fs::canonicalize(path)?, base })
            }
            None => None,
        };
        for (name, words) in flags {
            loader.apply(name, words, 0).context("on the command line")?;
        }
        let (mut config, mut notes) = loader.finish();
        load_acl_file(&mut config)?;
        let allowed = limits::allow_clients(config.maxclients);
        if allowed < config.maxclients {
            notes.push(format!(
                "maxclients is {allowed}, not {}, because of the limit on open files",
                config.maxclients
            ));
            config.maxclients = allowed;
        }
        Ok(Self { config, file, notes })
    }
}

fn load_acl_file(config: &mut Config) -> Result<()> {
    if config.aclfile.is_empty() {
        return Ok(());
    }
    ensure!(config.declared_users.is_empty(), "aclfile: users are declared in the config too; keep them in one place");
    let path = Path::new(&config.dir).join(&config.aclfile);
    let text = read(&path).context("aclfile")?;
    config.load_users(&text).map_err(|error| anyhow!("{}, line {}: {error}", path.display(), error.number))
}

fn read_all(source: impl Read) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        bail!("the file may be up to 16 MB");
    }
    Ok(text)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::File::open(path)
        .map_err(Into::into)
        .and_then(read_all)
        .with_context(|| format!("cannot read {}", path.display()))
}

impl Loader {
    fn new(base: &Path) -> Self {
        let config = Config { dir: base.display().to_string(), ..Config::new() };
        Self { config, limits: MemoryLimits::find(), has_maxmemory: false }
    }

    fn read_file(&mut self, path: &Path, depth: usize) -> Result<()> {
        self.read_text(&read(path)?, path, depth)
    }

    fn read_text(&mut self, text: &[u8], path: &Path, depth: usize) -> Result<()> {
        let place = |number| format!("{}, line {number}", path.display());
        for line in config::lines(text) {
            let line = line.map_err(|error| anyhow!("{}: {error}", place(error.number)))?;
            let words: Vec<_> = line.words.iter().map(String::as_str).collect();
            self.apply(&line.name, &words, depth).with_context(|| place(line.number))?;
        }
        Ok(())
    }

    fn apply(&mut self, name: &str, words: &[&str], depth: usize) -> Result<()> {
        if name.eq_ignore_ascii_case("include") {
            return self.include(words, depth);
        }
        let old_dir = self.config.dir.clone();
        self.config
            .apply(name, words, Origin::Startup { memory: self.limits.available() })
            .map_err(anyhow::Error::msg)?;
        self.config.dir =
            Path::new(&old_dir).join(&self.config.dir).components().collect::<PathBuf>().display().to_string();
        self.has_maxmemory |= Directive::find(name).is_some_and(|directive| directive.name == "maxmemory");
        Ok(())
    }

    /// As in Redis, a relative path starts from `dir`, and a pattern may match nothing.
    fn include(&mut self, words: &[&str], depth: usize) -> Result<()> {
        let [path] = words else { bail!("include: it takes one path") };
        if depth == MAX_INCLUDE_DEPTH {
            bail!("include: files are nested {depth} deep; does one include itself?");
        } else if !path.contains(['*', '?', '[']) {
            return self.read_file(&Path::new(&self.config.dir).join(path), depth + 1);
        }
        let pattern = Path::new(&glob::Pattern::escape(&self.config.dir)).join(path);
        glob::glob(&pattern.to_string_lossy())?.try_for_each(|path| self.read_file(&path?, depth + 1))
    }

    /// Settles what depends on the machine.
    fn finish(self) -> (Config, Vec<String>) {
        let Self { mut config, limits, has_maxmemory } = self;
        let mut notes = Vec::new();
        if config.io_threads == 0 {
            config.io_threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(128));
        }
        if config.supervised == Supervisor::Auto {
            let has_systemd = std::env::var_os("NOTIFY_SOCKET").is_some();
            config.supervised = if has_systemd { Supervisor::Systemd } else { Supervisor::None };
        }
        match limits.fitting_maxmemory(config.io_threads * crate::WORKER_STACK) {
            Some((bytes, why)) if !has_maxmemory => {
                config.maxmemory = bytes;
                notes.push(format!("maxmemory is set to {bytes} bytes, to fit {why}"));
            }
            _ => {}
        }
        if !config.inert.is_empty() {
            let names: Vec<_> = config.inert.keys().map(String::as_str).collect();
            notes.push(format!("These directives have no effect in Ebb: {}", names.join(", ")));
        }
        (config, notes)
    }
}

impl ConfigFile {
    /// Replaces the file, in one step, with one that gives `config`.
    pub fn rewrite(&self, config: &Config) -> Result<()> {
        let text = read(&self.path)?;
        let text = config::rewrite(&text, &self.load(&text)?, config);
        // A user that an included file declares cannot be changed or deleted from this one.
        let users = self.load(&text).context("the new file would not load")?.users;
        ensure!(
            !config.aclfile.is_empty() || users.lines().eq(config.users.lines()),
            "an included file declares a user that was deleted"
        );
        replace(&self.path, &text)
    }

    fn load(&self, text: &[u8]) -> Result<Config> {
        let mut loader = Loader::new(&self.base);
        loader.read_text(text, &self.path, 0)?;
        Ok(loader.finish().0)
    }
}

/// Replaces a file in one step. It keeps its permissions; a new one is private to its owner.
pub fn replace(path: &Path, text: &[u8]) -> Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().context("the file has no directory")?)?;
    new.write_all(text)?;
    if let Ok(old) = fs::metadata(&path) {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    new.persist(&path)?;
    Ok(())
}
