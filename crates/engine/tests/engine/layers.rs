//! The engine's modules form no cycle: each uses only those that `lib.rs` lists before it.

use std::fs;
use std::path::{Path, PathBuf};

struct Source {
    name: String,
    /// The place of its module in `lib.rs`.
    rank: usize,
    /// Without its comments.
    code: String,
}

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn first_word(text: &str) -> &str {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap()
}

/// The modules in order, and their files.
fn engine() -> (Vec<String>, Vec<Source>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let code = |path: &Path| {
        let text = fs::read_to_string(path).unwrap();
        text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect::<String>()
    };
    let modules: Vec<String> =
        code(&root.join("lib.rs")).split("mod ").skip(1).map(|it| first_word(it).into()).collect();
    let source = |path: PathBuf| {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        Some(Source { rank: modules.iter().position(|module| module == first_word(&name))?, code: code(&path), name })
    };
    let mut sources: Vec<_> = files(root.clone()).into_iter().filter_map(source).collect();
    sources.sort_by(|a, b| a.name.cmp(&b.name));
    (modules, sources)
}

#[test]
fn only_the_command_table_imports_from_above() {
    let (modules, sources) = engine();
    let mut upward = Vec::new();
    for Source { name, rank, code } in &sources {
        let named = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').map(str::trim).collect(),
            None => vec![rest],
        });
        let used = named.map(first_word).filter(|used| !used.ends_with("VERSION"));
        let is_above = |used: &&str| !modules[..=*rank].iter().any(|module| module == used);
        upward.extend(used.filter(is_above).map(|used| format!("{name} uses {used}")));
    }
    assert_eq!(upward, ["command/mod.rs uses context", "command/table.rs uses commands"]);
}

/// A method needs no import, so one that is added from above would be a way round the order.
#[test]
fn no_module_adds_public_methods_to_the_types_of_another() {
    let (sources, mut added) = (engine().1, Vec::new());
    for Source { name, rank, code } in &sources {
        for block in code.split("\nimpl").skip(1).map(|rest| rest.split("\n}").next().unwrap()) {
            // The last name in the heading is the type's, but for its parameters.
            let heading = block.split_once(" {").unwrap().0;
            let heading = heading.strip_suffix('>').map_or(heading, |heading| heading.rsplit_once('<').unwrap().0);
            let kind = first_word(heading.rsplit(' ').next().unwrap());
            let defines = |other: &Source| {
                ["struct ", "enum ", "type "]
                    .iter()
                    .any(|what| other.code.split(what).skip(1).any(|it| first_word(it) == kind))
            };
            let is_own = sources.iter().any(|other| other.rank == *rank && defines(other));
            let is_public = ["pub fn", "pub(crate) fn"].iter().any(|start| block.contains(start));
            added
                .extend((is_public && !is_own && !heading.contains(" for ")).then(|| format!("{name} adds to {kind}")));
        }
    }
    // Loading is a driver, which the host starts through the engine.
    assert_eq!(added, ["load/mod.rs adds to Engine"]);
}
