//! Installs the libraries, linters and type checkers for the scenarios in `interop/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{install, process};

pub struct Language {
    pub name: &'static str,
    pub scenarios: &'static [&'static str],
    pub install: fn() -> Result<Toolchain>,
}

pub struct Toolchain {
    pub linters: Vec<(&'static str, Command)>,
    /// The command that runs a scenario against the port in `EBB_PORT`.
    pub scenario: Box<dyn Fn(&str) -> Command>,
}

pub const LANGUAGES: [Language; 3] = [
    Language { name: "python", scenarios: &["django", "rq", "limits", "redis-py", "tls"], install: python },
    Language { name: "node", scenarios: &["bullmq", "ioredis", "dashboard"], install: node },
    Language { name: "ruby", scenarios: &["sidekiq"], install: ruby },
];

/// A program with some options, given as words between spaces, and then a path.
fn command(program: impl AsRef<Path>, options: &str, path: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.args(options.split_whitespace()).arg(path.as_ref());
    command
}

fn python() -> Result<Toolchain> {
    let (source, venv) = (install::source("interop/python"), install::cache("python")?);
    if !venv.join("bin/pip").is_file() {
        process::run(&mut command("python3", "-m venv", &venv))?;
    }
    let python = venv.join("bin/python");
    let pip = "-m pip install --quiet --disable-pip-version-check --no-compile --requirement";
    process::run(&mut command(&python, pip, source.join("requirements.txt")))?;
    let mut mypy = command(&python, "-m mypy --strict", &source);
    mypy.env("MYPY_CACHE_DIR", venv.join("mypy-cache"));
    Ok(Toolchain {
        linters: vec![
            ("ruff check", command(&python, "-m ruff check --no-cache", &source)),
            ("ruff format", command(&python, "-m ruff format --check --no-cache", &source)),
            ("mypy", mypy),
        ],
        scenario: Box::new(move |name| {
            let module = format!("test_{}", name.replace('-', "_"));
            let mut test = command(&python, "-m unittest", module);
            test.env("PYTHONPATH", &source).env("PYTHONPYCACHEPREFIX", venv.join("bytecode"));
            test
        }),
    })
}

/// Node looks for packages beside the source, so the source is copied to where they are installed. The
/// dashboard's own scripts and styles go with it, to be checked by the same tools.
fn node() -> Result<Toolchain> {
    let folder = install::cache("node")?;
    fs::create_dir_all(&folder)?;
    let mut biome = command(folder.join("node_modules/.bin/biome"), "ci --config-path", &folder);
    let (scenarios, page) = (install::source("interop/node"), install::source("src/http/assets"));
    for file in fs::read_dir(scenarios)?.chain(fs::read_dir(page)?) {
        let file = file?;
        if file.file_type()?.is_dir() {
            continue;
        }
        let copy = folder.join(file.file_name());
        fs::copy(file.path(), &copy)?;
        biome.arg(copy);
    }
    let npm = "install --loglevel=error --no-audit --no-fund --ignore-scripts --prefix";
    process::run(&mut command("npm", npm, &folder))?;
    let tsc = |project| command(folder.join("node_modules/.bin/tsc"), "--project", folder.join(project));
    Ok(Toolchain {
        linters: vec![
            ("biome", biome),
            ("tsc", tsc("tsconfig.json")),
            ("tsc, the dashboard", tsc("tsconfig.page.json")),
        ],
        scenario: Box::new(move |name| command("node", "", folder.join(format!("{name}.ts")))),
    })
}

/// Sidekiq, RuboCop and what they need, all in plain Ruby.
const GEMS: [&str; 14] = [
    "ruby-sidekiq",
    "ruby-connection-pool",
    "ruby-rack",
    "ruby-redis",
    "rubocop",
    "ruby-ast",
    "ruby-parallel",
    "ruby-progressbar",
    "ruby-rainbow",
    "ruby-regexp-parser",
    "ruby-rubocop-ast",
    "ruby-unicode-display-width",
    "ruby-whitequark-parser",
    "ruby-webrick",
];

fn ruby() -> Result<Toolchain> {
    let (source, ruby, root) = (install::source("interop/ruby"), install::ruby()?, install::debian(&GEMS)?);
    // This library looks for its table where Debian installs it, and otherwise beside its own source.
    let data = root.join("usr/lib/ruby/data");
    if !data.exists() {
        std::os::unix::fs::symlink(root.join("usr/share/ruby-unicode-display-width"), data)?;
    }
    let (rbs, rubocop) = (ruby.with_file_name("rbs"), root.join("usr/bin/rubocop"));
    let with_gems = move |options: &str, script: PathBuf| {
        let mut command = command(&ruby, options, script);
        // The colon keeps the gems that come with Ruby.
        let gems = format!("{}/usr/share/rubygems-integration/all:", root.display());
        command.env("GEM_PATH", gems).env("RUBYLIB", root.join("usr/lib/ruby/vendor_ruby"));
        command
    };
    let (mut rubocop, mut rbs) = (with_gems("", rubocop), with_gems("", rbs));
    rubocop.args(["--cache", "false"]).arg(&source);
    rbs.arg("-I").arg(&source).args(["validate", "--silent"]);
    Ok(Toolchain {
        linters: vec![("rubocop", rubocop), ("rbs", rbs)],
        // RBS checks each call against the signatures as the scenario runs.
        scenario: Box::new(move |name| {
            let mut test = with_gems("-r rbs/test/setup", source.join(format!("{name}_test.rb")));
            test.env("RBS_TEST_TARGET", "Jobs::*").env("RBS_TEST_LOGLEVEL", "error");
            test.env("RBS_TEST_OPT", format!("-I '{}'", source.display()));
            test
        }),
    })
}
