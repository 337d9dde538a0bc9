//! `ebb check`: whether a server would start from some files.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ebb_engine::config::Config;
use ebb_engine::{Engine, VirtualHost};

use crate::disk::FileSystem;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    /// Config files, snapshots (.rdb), AOFs (.aof) or AOF manifests (.manifest). Data files are loaded into memory
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

fn check(path: &Path) -> Result<String> {
    if path.extension().is_none_or(|extension| ["rdb", "aof", "manifest"].iter().all(|known| extension != *known)) {
        let Settings { notes, .. } = Settings::load(Some(path), &[])?;
        return Ok(["the settings are valid".into()].into_iter().chain(notes).collect::<Vec<_>>().join("\n  "));
    }
    let config = Config { io_threads: 1, databases: 1024, memory_insight: false, ..Config::new() };
    Ok(Engine::new(config, 0, VirtualHost::new(true)).check(&FileSystem, path)?)
}

pub fn run(options: &Options) -> Result<()> {
    let mut bad = 0;
    for path in &options.files {
        match check(path) {
            Ok(findings) => println!("{}: {findings}", path.display()),
            Err(error) => {
                bad += 1;
                eprintln!("{error:#}");
            }
        }
    }
    ensure!(bad == 0, "{bad} of {} files would stop a start", options.files.len());
    Ok(())
}
