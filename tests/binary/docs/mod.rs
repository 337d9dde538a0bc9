//! Runs the examples in the README and `docs/`. A page's blocks run in order, in one folder, by their kind:
//!
//! | kind | what must hold |
//! |---|---|
//! | `sh` | Each line succeeds. |
//! | `console` | Each `$ ` line prints what follows it. |
//! | `console numbers-vary` | The same, but one number is as good as another. |
//! | `conf` | A server starts from it. |
//! | `syntax` | Each line is in its command's `HELP`. |
//! | `diagram` | Nothing: it is a picture. |

mod redis_cli;
mod terminal;

use std::collections::BTreeSet;
use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use terminal::Terminal;

/// How the blocks and lines that do not run here start, and why they do not.
const NOT_RUN: &[(&str, &str)] = &[
    ("cargo test", "it is what runs this"),
    ("cargo install", "it makes a release build, and installs it for the user"),
    ("cargo xtask", "the benchmarks and the soak take half an hour each"),
    ("cargo run --release --example", "it makes a release build, and is a benchmark"),
    ("SEEDS=", "it is a longer run of a test that `cargo test` runs"),
    ("RUSTC_BOOTSTRAP=", "it is what `cargo test` runs, in a build of its own"),
    ("fuzz/run", "it makes a build of its own, and runs for minutes"),
    ("packaging/", ".ci/run runs it"),
    ("sudo ", "it changes the machine; packaging/test installs the package apart"),
    ("[Service]", "it needs a running systemd"),
    ("docker ", "it needs a Docker engine"),
    ("sentinel monitor", "`cargo xtask interop sentinel` runs it"),
    ("cache:", "`cargo xtask interop nutcracker` runs it"),
];

/// Each block's kind and text. An indented block has no kind.
fn blocks(page: &str) -> Vec<(String, String)> {
    let (mut events, mut blocks) = (Parser::new(page), Vec::new());
    while let Some(event) = events.next() {
        let kind = match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))) => kind.to_string(),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => String::new(),
            _ => continue,
        };
        let text = events.by_ref().map_while(|event| if let Event::Text(text) = event { Some(text) } else { None });
        blocks.push((kind, text.map(|text| text.to_string()).collect()));
    }
    blocks
}

fn without_numbers(text: &str) -> String {
    let mut letters: Vec<_> = text.chars().map(|letter| if letter.is_ascii_digit() { '#' } else { letter }).collect();
    letters.dedup_by(|a, b| *a == '#' && *b == '#');
    String::from_iter(letters).replace("#.#", "#")
}

/// Returns the entries of `NOT_RUN` that the page needed.
fn run_page(page: &str, terminal: &mut Terminal) -> BTreeSet<&'static str> {
    let mut excuses = BTreeSet::new();
    let mut runs = |text: &str| {
        let excuse = NOT_RUN.iter().map(|&(start, _why)| start).find(|start| text.starts_with(start));
        excuses.extend(excuse);
        excuse.is_none()
    };
    for (kind, text) in blocks(page) {
        match &*kind {
            "sh" => {
                for line in text.replace("\\\n", "").lines().filter(|line| runs(line)) {
                    terminal.run(line).unwrap_or_else(|output| panic!("`{line}` failed: {output}"));
                }
            }
            "console" | "console numbers-vary" => {
                let fixed = if kind == "console" { str::to_owned } else { without_numbers };
                for step in text.strip_prefix("$ ").expect("a transcript starts with a command").split("\n$ ") {
                    let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
                    let (Ok(output) | Err(output)) = terminal.run(line);
                    assert!(fixed(output.trim_end()) == fixed(expected.trim_end()), "`{line}` printed:\n{output}");
                }
            }
            _ if !runs(&text) => {}
            "diagram" => {}
            "conf" => terminal.start_from(&text),
            "syntax" => {
                for (command, form) in text.lines().map(|line| line.split_once(' ').unwrap()) {
                    let help: Vec<String> = terminal.server().connect().get(&format!("{command} HELP"));
                    assert!(help.iter().any(|line| line == form), "{command} has no form `{form}`");
                }
            }
            _ => panic!("nothing runs a block of the kind `{kind}`:\n{text}"),
        }
    }
    excuses
}

/// Advice needs traffic: here, a cache that is too small, with some keys far more popular than others.
fn use_as_cache(terminal: &mut Terminal) {
    terminal.start_from("maxmemory 8mb\nmaxmemory-policy allkeys-adaptive\n");
    let (mut client, mut random, value) = (terminal.server().connect(), fastrand::Rng::with_seed(1), [0_u8; 1000]);
    for _ in 0..200 {
        let keys: Vec<_> = (0..500).map(|_| format!("page:{}", (60_000.0 * random.f64().powi(3)) as u32)).collect();
        let found: Vec<Option<Vec<u8>>> = redis::cmd("MGET").arg(&keys).query(&mut client.0).unwrap();
        let missed = keys.iter().zip(found).filter(|(_, found)| found.is_none());
        let pairs: Vec<_> = missed.map(|(key, _)| (key, &value[..])).collect();
        redis::cmd("MSET").arg(pairs).exec(&mut client.0).unwrap();
    }
}

#[test]
fn every_example_in_the_docs_works() {
    let mut excuses = BTreeSet::new();
    for path in glob::glob("docs/*.md").unwrap().map(Result::unwrap).chain(["README.md".into()]) {
        println!("{}", path.display());
        let mut terminal = Terminal::new();
        if path.ends_with("insight.md") {
            use_as_cache(&mut terminal);
        }
        excuses.extend(run_page(&fs::read_to_string(path).unwrap(), &mut terminal));
    }
    assert_eq!(excuses, NOT_RUN.iter().map(|&(start, _why)| start).collect(), "an excuse is no longer needed");
}

#[test]
fn a_wrong_or_unknown_example_fails() {
    let works = |page| std::panic::catch_unwind(|| run_page(page, &mut Terminal::new())).is_ok();
    assert!(works("```console numbers-vary\n$ redis-cli INCR a\n(integer) 20\n```"));
    for page in [
        "```console\n$ redis-cli INCR a\n(integer) 20\n```",
        "```console numbers-vary\n$ redis-cli INCR a\nOK\n```",
        "```sh\nredis-cli INCR\n```",
        "```sh\nebb check missing.conf\n```",
        "```sh\ntrue\n```",
        "```syntax\nKEYRULE DEL\n```",
        "```\nPING\n```",
        "    redis-cli PING",
    ] {
        assert!(!works(page), "{page}");
    }
}
