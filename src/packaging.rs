//! Makes `packaging/generated` from the command line and the table of directives. It is compiled only for tests, since
//! the generators would be resident code in the server. Run them with `UPDATE_DOCS=1` to rewrite the files.

use std::fs;
use std::path::Path;

use clap::{Arg, ArgAction, Command, CommandFactory, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use ebb_engine::config::{self, Config, Directive, Origin, POLICIES};

use crate::cli::{self, Cli};

const CONFIG_HEAD: &str = "\
# Ebb's settings. Each is shown with its default; to change one, remove the # before it. A comment needs a line of its
# own. `ebb check /etc/ebb/ebb.conf` checks this file, and `systemctl restart ebb` applies it.
#
# As it stands, Ebb serves this machine only, and saves snapshots. For a cache, set maxmemory, and set maxmemory-policy
# to allkeys-adaptive. To serve other machines, set bind and requirepass.
#
# The directives include, user, rename-command and key-rule have no default, and may be repeated. The manual in
# /usr/share/doc/ebb describes them.
";

/// Where the package departs from the defaults.
const PACKAGED: [(&str, &str); 1] = [("dir", "/var/lib/ebb")];

const MAN_TAIL: &str = "\
.SH FILES
.TP
/etc/ebb/ebb.conf
The settings of ebb.service.
.TP
/var/lib/ebb
Its snapshots and AOF.
.TP
/usr/share/doc/ebb
The manual.
";

/// Picks among the functions that complete the server and each tool.
const ZSH_CHOICE: &str = "
_ebb() {
    local tools=(TOOLS)
    if (( CURRENT > 2 && $tools[(Ie)$words[2]] )); then
        shift words
        (( CURRENT-- ))
        _ebb-$words[1]
    else
        (( CURRENT == 2 )) && compadd -a tools
        _ebb-server
    fi
}
_ebb
";

/// The words to offer for a directive: those of its help that it takes, if it is a choice among them.
fn choices(directive: &'static Directive) -> Vec<&'static str> {
    let takes = |word: &&str| directive.set(&mut Config::new(), &[word], Origin::Command).is_ok();
    let quoted = directive.help.split('`').skip(1).step_by(2);
    let policies = POLICIES.iter().map(|&(name, _)| name);
    let mut words: Vec<_> = quoted.chain(policies).chain(["yes", "no"]).filter(takes).collect();
    words.sort();
    words.dedup();
    if words.contains(&directive.default) && words.len() > 1 && !takes(&"any-word") { words } else { Vec::new() }
}

fn flag(directive: &'static Directive) -> Arg {
    Arg::new(&*directive.name).long(&*directive.name).value_name("VALUE").help_heading("Directives")
}

/// The server takes its directives as plain arguments, so clap has to be told that they are flags.
fn command(flags: impl Iterator<Item = Arg>) -> Command {
    let file = Arg::new("arguments").value_name("redis.conf").action(ArgAction::Set).value_hint(ValueHint::FilePath);
    let file = file.help("A config file, or - for standard input. Directives given as flags override it");
    Cli::command().mut_arg("arguments", |_| file).args(flags)
}

fn completions(shell: Shell) -> String {
    let flags = cli::settings().map(|directive| {
        let summary = directive.help.split(". ").next().unwrap().trim_end_matches('.').replace('`', "");
        match choices(directive) {
            choices if choices.is_empty() => flag(directive).help(summary),
            choices => flag(directive).help(summary).value_parser(choices),
        }
    });
    let mut command = command(flags);
    let tools: Vec<_> = command.get_subcommands().map(|tool| tool.get_name().to_owned()).collect();
    // For fish and zsh, clap takes a config file for a tool, and offers no directive after it.
    match shell {
        Shell::Fish => script(shell, &mut command, "ebb").replace(
            r#""__fish_ebb_needs_command" -l"#,
            &format!(r#""not __fish_seen_subcommand_from {}" -l"#, tools.join(" ")),
        ),
        Shell::Zsh => {
            let server = Command::new("server").version("").disable_version_flag(true).args(command.get_arguments());
            let parts = [server].into_iter().chain(command.get_subcommands().cloned()).map(|mut part| {
                let name = format!("ebb-{}", part.get_name());
                script(shell, &mut part, &name)
            });
            format!("#compdef ebb\n{}{}", parts.collect::<String>(), ZSH_CHOICE.replace("TOOLS", &tools.join(" ")))
        }
        _ => script(shell, &mut command, "ebb"),
    }
}

fn script(shell: Shell, command: &mut Command, name: &str) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, command, name, &mut script);
    String::from_utf8(script).unwrap()
}

fn man_pages() -> Vec<(String, Vec<u8>)> {
    let flags = cli::settings().map(|directive| {
        let default = Some(directive.default).filter(|default| !default.is_empty());
        flag(directive).help(directive.help.replace('`', "\"")).default_values(default)
    });
    let mut server = command(flags).after_long_help(cli::EXAMPLES).subcommand_help_heading("TOOLS");
    server.build();
    let pages = [&server].into_iter().chain(server.get_subcommands()).map(|command| {
        let (man, mut page) = (Man::new(command.clone().after_help(None).after_long_help(None)), Vec::new());
        let man = man.source("Ebb");
        man.render(&mut page).unwrap();
        if let Some(examples) = command.get_after_long_help().or(command.get_after_help()) {
            let lines = examples.to_string().replace("Examples:", ".SH EXAMPLES\n.nf").replace('-', "\\-");
            page.extend(format!("{}\n.fi\n", lines.replace("\n  ", "\n")).bytes());
        }
        page.extend(MAN_TAIL.bytes().filter(|_| command.has_subcommands()));
        (man.get_filename(), page)
    });
    pages.collect()
}

/// `mark` goes before each directive that is at its default.
fn config_file(mark: &str) -> String {
    let mut text = CONFIG_HEAD.to_owned();
    for Directive { name, help, default, .. } in cli::settings() {
        let line = match PACKAGED.iter().find(|(packaged, _)| packaged == name) {
            Some((_, value)) => format!("{name} {value}"),
            None if default.is_empty() => format!("{mark}{name} \"\""),
            None => format!("{mark}{name} {default}"),
        };
        let comment = textwrap::fill(help, textwrap::Options::new(120).initial_indent("# ").subsequent_indent("# "));
        text += &format!("\n{comment}\n{line}\n");
    }
    text
}

#[test]
fn the_generated_files_are_current() {
    let scripts = [("ebb.bash", Shell::Bash), ("_ebb", Shell::Zsh), ("ebb.fish", Shell::Fish)];
    let mut files = man_pages();
    files.extend(scripts.map(|(name, shell)| (name.into(), completions(shell).into())));
    files.push(("ebb.conf".into(), config_file("#").into()));
    for (name, current) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("packaging/generated").join(&name);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &current).unwrap();
        }
        assert!(fs::read(&path).unwrap() == current, "packaging/generated/{name} is out of date; set UPDATE_DOCS=1");
    }
}

#[test]
fn removing_the_mark_before_a_default_changes_nothing() {
    let load = |text: String| {
        let mut config = Config::new();
        for line in config::lines(text.as_bytes()).map(Result::unwrap) {
            let words: Vec<_> = line.words.iter().map(String::as_str).collect();
            config.apply(&line.name, &words, Origin::Startup { memory: 1 << 30 }).unwrap();
        }
        cli::settings().map(|directive| directive.get(&config)).collect::<Vec<_>>()
    };
    assert_eq!(load(config_file("")), load(config_file("#")));
}

#[test]
fn only_a_directive_with_a_fixed_set_of_words_offers_them() {
    let choices = |name| choices(Directive::find(name).unwrap());
    assert_eq!(choices("appendfsync"), ["always", "everysec", "no"]);
    assert_eq!(choices("maxmemory-policy").len(), POLICIES.len());
    assert!(choices("requirepass").is_empty() && choices("port").is_empty());
}
