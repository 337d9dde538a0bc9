//! The engine's modules lie in layers, and imports point down.

use std::fs;
use std::path::{Path, PathBuf};

const BASE: &[&str] = &["args", "error", "gate", "glob", "long_double", "sync", "text", "weighted"];
const DRIVERS: &[&str] = &["follower", "load", "playback", "replay", "worker"];

fn layer(module: &str) -> u8 {
    match module {
        _ if BASE.contains(&module) => 0,
        "commands" => 2,
        _ if DRIVERS.contains(&module) || ["lib", "Connection", "Follower", "Worker"].contains(&module) => 3,
        _ => 1,
    }
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn only_the_command_table_imports_from_a_higher_layer() {
    let (root, mut upward) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for path in sources(root.clone()) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let own = layer(name.split(['/', '.']).next().unwrap());
        for rest in fs::read_to_string(&path).unwrap().split("crate::").skip(1) {
            let used = rest.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap();
            upward.extend((layer(used) > own).then(|| format!("{name} uses {used}")));
        }
    }
    assert_eq!(upward, ["command/table.rs uses commands"]);
}
