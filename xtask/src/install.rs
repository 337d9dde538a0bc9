//! Finds the programs under test, and builds or installs those that are missing.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::process;

#[derive(clap::Args)]
pub struct EbbOption {
    /// Use this server binary as Ebb, instead of running `cargo build --release`
    #[arg(long, value_name = "PATH")]
    ebb: Option<PathBuf>,
}

impl EbbOption {
    pub fn binary(&self) -> Result<PathBuf> {
        let path = match &self.ebb {
            Some(path) => path.clone(),
            None => build_ebb()?,
        };
        anyhow::ensure!(path.is_file(), "there is no server binary at {}", path.display());
        Ok(std::path::absolute(path)?)
    }
}

/// A file or folder of this repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn build_ebb() -> Result<PathBuf> {
    let cargo = env::var_os("CARGO").unwrap_or("cargo".into());
    let build = ["build", "--release", "--bin", "ebb"];
    process::run(Command::new(cargo).args(build).current_dir(source("")))?;
    // This program is `<target>/<profile>/xtask`, wherever Cargo was told to put `<target>`.
    let this = env::current_exe()?;
    Ok(this.ancestors().nth(2).context("no target folder")?.join("release/ebb"))
}

/// The place of one installed thing, in the user's cache folder.
pub fn cache(name: &str) -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let root = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(root.context("set HOME or XDG_CACHE_HOME")?.join("ebb-peers").join(name))
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// A program of a conda-forge package. Each has its own prefix, since the peers' files clash.
fn conda(prefix: &str, package: &str, program: &str) -> Result<PathBuf> {
    let prefix = cache(prefix)?;
    let path = prefix.join("bin").join(program);
    if !path.is_file() {
        let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", package];
        process::run(Command::new("micromamba").args(create).arg("--prefix").arg(&prefix))
            .with_context(|| format!("cannot install {package} in {}", prefix.display()))?;
    }
    Ok(path)
}

pub fn redis(program: &str) -> Result<PathBuf> {
    conda("redis", "redis-server=8.8", program)
}

pub fn ruby() -> Result<PathBuf> {
    conda("ruby", "ruby=3.1", "ruby")
}

/// Unpacks Debian's `packages` under one root, which it returns. This needs no privileges, runs none
/// of their scripts, and leaves the system's own packages alone.
pub fn debian(packages: &[&str]) -> Result<PathBuf> {
    let (root, state) = (cache("debian/root")?, cache("debian/apt")?);
    let apt = |folder: &Path| {
        let mut apt = Command::new("apt-get");
        apt.current_dir(folder).args(["-qq", "-o", "APT::Sandbox::User=root"]);
        for option in ["Dir::State::Lists", "Dir::Cache"] {
            apt.arg("-o").arg(format!("{option}={}", state.display()));
        }
        apt
    };
    let is_missing = |package: &&&str| !root.join("usr/share/doc").join(package).exists();
    let missing: Vec<_> = packages.iter().filter(is_missing).collect();
    if !missing.is_empty() {
        let downloads = tempfile::tempdir()?;
        fs::create_dir_all(state.join("partial"))?;
        process::run(apt(downloads.path()).arg("update"))?;
        process::run(apt(downloads.path()).arg("download").args(missing))?;
        for file in fs::read_dir(&downloads)? {
            process::run(Command::new("dpkg-deb").arg("--extract").arg(file?.path()).arg(&root))?;
        }
    }
    Ok(root)
}

pub fn valkey() -> Result<PathBuf> {
    conda("valkey", "valkey-server=9.1", "valkey-server")
}
