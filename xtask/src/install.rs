//! Finds the programs under test, and builds or installs those that are missing.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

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

fn build_ebb() -> Result<PathBuf> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let cargo = env::var_os("CARGO").unwrap_or("cargo".into());
    let build = ["build", "--release", "--bin", "ebb"];
    process::run(Command::new(cargo).args(build).current_dir(workspace))?;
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

pub fn valkey() -> Result<PathBuf> {
    conda("valkey", "valkey-server=9.1", "valkey-server")
}
