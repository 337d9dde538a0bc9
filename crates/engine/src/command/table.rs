//! The one table of commands, and the way from a request to its entry.

use std::sync::LazyLock;

use ebb_resp::Request;

use super::{Begin, Categories, Command, Find, Flags};
use crate::commands;
use crate::error::{Error, err, excerpt};

pub static TABLE: LazyLock<Table> = LazyLock::new(Table::new);

const SLOTS: usize = 1024;

pub struct Table {
    commands: Vec<Command>,
    /// Open addressing, from a folded name to an index in `commands`. Zero is an empty slot.
    slots: Box<[(u64, usize); SLOTS]>,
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

/// A name's length and last seven bytes, with letters in lower case. For a short name of letters it is exact.
#[inline(always)]
fn fold(name: &[u8]) -> u64 {
    name.iter().fold(0, |folded, &byte| folded << 8 | u64::from(byte | 0x20)) << 8 | name.len() as u64 & 0xff
}

#[inline(always)]
fn first_slot(folded: u64) -> usize {
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize
}

impl Table {
    fn new() -> Self {
        let mut table = Self { commands: Vec::new(), slots: Box::new([(0, 0); SLOTS]) };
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
            let folded = fold(command.name.as_bytes());
            let slot =
                (first_slot(folded)..).find(|slot| self.slots[slot % SLOTS].0 == 0).expect("the range is endless");
            self.slots[slot % SLOTS] = (folded, command.id);
        }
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

    #[inline]
    fn find(&self, name: &[u8]) -> Option<&Command> {
        let folded = fold(name.get(..name.len().min(32))?);
        let mut slot = first_slot(folded);
        loop {
            let (found, id) = self.slots[slot % SLOTS];
            if found == 0 {
                return None;
            }
            let command = &self.commands[id];
            if found == folded && (name.len() < 7 || command.name.as_bytes().eq_ignore_ascii_case(name)) {
                return Some(command);
            }
            slot += 1;
        }
    }

    pub fn subcommands(&self, parent: &Command) -> impl ExactSizeIterator<Item = &Command> {
        parent.subcommands.iter().map(|&id| &self.commands[id])
    }

    fn subcommand(&self, parent: &Command, name: &[u8]) -> Option<&Command> {
        self.subcommands(parent).find(|sub| sub.name.as_bytes()[parent.name.len() + 1..].eq_ignore_ascii_case(name))
    }

    /// By full name, such as `get` or `config|get`.
    pub fn by_name(&self, name: &[u8]) -> Option<&Command> {
        match memchr::memchr(b'|', name) {
            Some(bar) => self.subcommand(self.find(&name[..bar])?, &name[bar + 1..]),
            None => self.find(name),
        }
    }

    #[inline]
    pub fn resolve(&'static self, request: Request) -> Result<&'static Command, Unresolved> {
        let mut command = request.get(0).and_then(|name| self.find(name)).ok_or(Unresolved::Unknown)?;
        if !command.subcommands.is_empty()
            && let Some(name) = request.get(1)
        {
            command = self.subcommand(command, name).ok_or(Unresolved::UnknownSubcommand(command))?;
        }
        if command.accepts(request.len()) { Ok(command) } else { Err(Unresolved::Arity(command)) }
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
}
