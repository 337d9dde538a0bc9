//! The reference tables in the docs, as Markdown, from the tables that the server runs on.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::command::TABLE;
use crate::config::{Change, DIRECTIVES, Effect};

fn code(text: &str) -> String {
    format!("`{}`", if text.is_empty() { "\"\"".into() } else { text.replace('|', "\\|") })
}

pub fn commands() -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for command in TABLE.all().iter().filter(|command| !command.summary.is_empty() && !command.name.ends_with("|help"))
    {
        groups.entry(command.group).or_default().push(command);
    }
    let mut text = String::new();
    for (group, mut commands) in groups {
        commands.sort_by_key(|command| &command.name);
        _ = write!(text, "\n## {group}\n\n| command | what it does |\n|---|---|\n");
        commands.iter().for_each(|command| _ = writeln!(text, "| {} | {} |", code(command.syntax), command.summary));
    }
    text
}

pub fn directives() -> String {
    let mut settings =
        String::from("\n### Settings\n\n| directive | default | CONFIG SET | meaning |\n|---|---|---|---|\n");
    let mut refused = String::from("\n### Refused\n\n| directive | the one value allowed | why |\n|---|---|---|\n");
    let mut inert = Vec::new();
    for directive in DIRECTIVES.iter() {
        let (name, default, help) = (code(&directive.name), code(directive.default), directive.help);
        let live = match directive.change {
            Change::Live => "yes",
            Change::Startup => "no",
            Change::Protected => "protected",
        };
        match directive.effect {
            Effect::Setting { .. } => _ = writeln!(settings, "| {name} | {default} | {live} | {help} |"),
            Effect::Refused => _ = writeln!(refused, "| {name} | {default} | {help}. |"),
            Effect::Inert => inert.push(name),
        }
    }
    format!("{settings}{refused}\n### Accepted, with no effect\n\n{}.\n", inert.join(", "))
}
