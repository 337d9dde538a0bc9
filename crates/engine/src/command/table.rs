//! The one table of commands, and the way from a request to its entry.

use std::sync::LazyLock;

use ebb_resp::Request;

use super::{Begin, Categories, Command, Find, Flags, Names};
use crate::commands;
use crate::error::{Error, err, excerpt};

pub static TABLE: LazyLock<Table> = LazyLock::new(Table::new);

pub struct Table {
    commands: Vec<Command>,
    pub(super) names: Names,
}

/// Why a request names no command that it can run.
#[derive(Clone, Copy)]
pub enum Unresolved {
    Unknown,
    UnknownSubcommand(&'static Command),
    Arity(&'static Command),
}

impl Unresolved {
    pub fn command(self) -> Option<&'static Command> {
        if let Self::Arity(command) = self { Some(command) } else { None }
    }

    pub fn error(self, request: Request) -> Error {
        let word = |index| excerpt(request.get(index).unwrap_or_default());
        match self {
            Self::Arity(_) => Error::Arity,
            Self::UnknownSubcommand(parent) => {
                let (name, advice) =
                    (request.get(1).unwrap_or_default(), format!("'. Try {} HELP.", parent.name.to_uppercase()));
                Error::quoting(&[b"ERR unknown subcommand '", &name[..name.len().min(128)], advice.as_bytes()])
            }
            Self::Unknown if request.len() == 1 => err!("unknown command '{}'", word(0)),
            Self::Unknown => {
                let mut shown = String::new();
                for argument in request.skip(1).iter() {
                    let Some(room @ 1..) = 128usize.checked_sub(shown.chars().count()) else {
                        break;
                    };
                    shown += &format!("'{}' ", excerpt(&argument[..argument.len().min(room)]));
                }
                err!("unknown command '{}', with args beginning with: {shown}", word(0))
            }
        }
    }
}

impl Table {
    fn new() -> Self {
        let mut table = Self { commands: Vec::new(), names: Names::empty() };
        for family in commands::families() {
            for mut command in family.commands {
                command.group = family.group;
                if command.categories.is_empty() {
                    command.categories = family.categories;
                }
                table.add(command);
            }
        }
        table
    }

    fn add(&mut self, mut command: Command) {
        let parent = command.name.split_once('|').map(|(parent, _)| self.container(parent, &command));
        command.id = self.commands.len();
        derive(&mut command);
        if let Some(parent) = parent {
            self.commands[parent].subcommands.push(command.id);
        } else {
            assert!(self.find(command.name.as_bytes()).is_none(), "{} is defined twice", command.name);
        }
        self.names.push(if parent.is_some() { b"" } else { command.name.as_bytes() });
        self.commands.push(command);
    }

    /// The command that `member` is a subcommand of. The first member brings it, and its HELP, into being.
    fn container(&mut self, name: &str, member: &Command) -> usize {
        let group = member.group;
        if self.find(name.as_bytes()).is_none() {
            let syntax = &member.syntax[..name.len()];
            self.add(Command { group, ..Command::new(syntax, -2, Flags::empty(), |_, _| Err(Error::Arity)) });
        }
        let parent = self.find(name.as_bytes()).expect("it was just added");
        let id = parent.id;
        if parent.subcommands.is_empty() && !member.name.ends_with("|help") {
            let categories = member.categories
                & (Categories::KEYSPACE | Categories::CONNECTION | Categories::SCRIPTING | Categories::STREAM);
            let syntax = format!("{} HELP", name.to_uppercase()).leak();
            let help = Command::sub(syntax, 2, Flags::ANYTIME, commands::help).doc("Lists the subcommands.");
            self.add(Command { group, categories, ..help });
        }
        id
    }

    /// Commands and subcommands, by identifier.
    pub fn all(&self) -> &[Command] {
        &self.commands
    }

    fn find(&self, name: &[u8]) -> Option<&Command> {
        self.names.find(name).map(|id| &self.commands[id])
    }

    pub fn subcommands(&self, parent: &Command) -> impl ExactSizeIterator<Item = &Command> {
        parent.subcommands.iter().map(|&id| &self.commands[id])
    }

    pub(super) fn subcommand(&self, parent: &Command, name: &[u8]) -> Option<&Command> {
        self.subcommands(parent).find(|sub| sub.name.as_bytes()[parent.name.len() + 1..].eq_ignore_ascii_case(name))
    }

    /// By its own full name, such as `get` or `config|get`, whatever clients know it as.
    pub fn by_name(&self, name: &[u8]) -> Option<&'static Command> {
        self.names.command(name)
    }

    /// By commands' own names. A client's request goes through the names in the settings.
    #[inline]
    pub fn resolve(&self, request: Request) -> Result<&'static Command, Unresolved> {
        self.names.resolve(request)
    }
}

/// Fills in what follows from a command's flags and keys.
fn derive(command: &mut Command) {
    let is_script = command.categories.contains(Categories::SCRIPTING);
    for (applies, categories) in [
        (command.is(Flags::WRITE), Categories::WRITE),
        (command.is(Flags::READONLY) && !is_script, Categories::READ),
        (command.is(Flags::ADMIN), Categories::ADMIN | Categories::DANGEROUS),
        (command.is(Flags::PUBSUB), Categories::PUBSUB),
        (command.is(Flags::BLOCKING), Categories::BLOCKING),
        (command.is(Flags::FAST), Categories::FAST),
        (!command.is(Flags::FAST), Categories::SLOW),
    ] {
        command.categories |= if applies { categories } else { Categories::empty() };
    }
    let is_fixed = |spec: &super::KeySpec| matches!((spec.begin, spec.find), (Begin::Index(_), Find::Range { .. }));
    if !command.keys.iter().all(is_fixed) {
        command.flags |= Flags::MOVABLEKEYS;
    }
    if let Some(first) = command.keys.first().filter(|first| first.usage != super::KeyUse::NOT_KEY) {
        command.first_is_key = matches!(first.begin, Begin::Index(1)) && is_fixed(first);
        if let Begin::Index(index) = first.begin {
            command.likely_key = Some(index + usize::from(!is_fixed(first)));
        }
        command.has_one_key =
            command.first_is_key && command.keys.len() == 1 && matches!(first.find, Find::Range { last: 0, .. });
    }
    if command.first_is_key {
        let words = || command.syntax.split(' ');
        let member = words().position(|word| matches!(word, "member" | "[member" | "field"));
        let follows_options = |index| words().take(index).any(|word| word.starts_with('[') || word == "|");
        command.likely_member = member.map(|index| if follows_options(index) { usize::MAX } else { index });
    }
}
