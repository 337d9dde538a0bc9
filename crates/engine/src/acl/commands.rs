//! Which commands a selector allows.

use ebb_resp::Request;

use super::rule::{Cause, one_word};
use crate::command::{Categories, Command, TABLE};

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Category(Categories),
    /// With its subcommands.
    Command(usize),
    /// A command that has no subcommands, when its first argument is this, as in `+select|0`.
    FirstArgument(usize, Box<[u8]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommandRules {
    starts_with_all: bool,
    /// In order, less those that a later one has replaced. They are kept to be shown as they were given.
    rules: Vec<(bool, Target)>,
    /// What the rules come to, by the command's identifier.
    allowed: Box<[bool]>,
    first_arguments: Vec<(usize, Box<[u8]>)>,
}

/// By its name, in any case.
pub fn category(name: &[u8]) -> Option<Categories> {
    let mut all = Categories::all().iter_names();
    all.find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name)).map(|(_, category)| category)
}

impl Target {
    fn parse(allows: bool, name: &[u8]) -> Result<Self, Cause> {
        if let Some(name) = name.strip_prefix(b"@") {
            return category(name).map(Self::Category).ok_or(Cause::Unknown);
        } else if let Some(command) = TABLE.by_name(name) {
            return Ok(Self::Command(command.id));
        }
        let bar = memchr::memrchr(b'|', name).filter(|_| allows).ok_or(Cause::Unknown)?;
        match (TABLE.by_name(&name[..bar]).ok_or(Cause::Unknown)?, one_word(&name[bar + 1..])?) {
            (command, _) if command.words > 1 => Err(Cause::ArgumentOfSubcommand),
            (_, []) => Err(Cause::Syntax),
            (command, _) if !command.subcommands.is_empty() => Err(Cause::Unknown),
            (command, argument) => Ok(Self::FirstArgument(command.id, argument.to_ascii_lowercase().into())),
        }
    }

    /// Whether it settles all calls of a command.
    fn covers(&self, id: usize) -> bool {
        match *self {
            Self::Category(category) => TABLE.all()[id].categories.contains(category),
            Self::Command(own) => own == id || TABLE.all()[own].subcommands.contains(&id),
            Self::FirstArgument(..) => false,
        }
    }

    fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Command(_), Self::Command(id) | Self::FirstArgument(id, _)) => self.covers(*id),
            _ => self == earlier,
        }
    }

    fn name(&self) -> Vec<u8> {
        match self {
            Self::Category(category) => {
                category.iter_names().flat_map(|(name, _)| format!("@{}", name.to_lowercase()).into_bytes()).collect()
            }
            Self::Command(id) => TABLE.all()[*id].name.clone().into(),
            Self::FirstArgument(id, argument) => [TABLE.all()[*id].name.as_bytes(), argument].join(&b'|'),
        }
    }
}

impl CommandRules {
    /// `+@all` or `-@all`.
    pub fn new(allows: bool) -> Self {
        let allowed = vec![allows; TABLE.all().len()].into();
        Self { starts_with_all: allows, rules: Vec::new(), allowed, first_arguments: Vec::new() }
    }

    /// Applies `+name` or `-name`.
    pub fn apply(&mut self, allows: bool, name: &[u8]) -> Result<(), Cause> {
        if name.eq_ignore_ascii_case(b"@all") {
            *self = Self::new(allows);
            return Ok(());
        }
        let target = Target::parse(allows, name)?;
        for (_, allowed) in self.allowed.iter_mut().enumerate().filter(|&(id, _)| target.covers(id)) {
            *allowed = allows;
        }
        self.first_arguments.retain(|&(id, _)| !target.covers(id));
        if let Target::FirstArgument(id, argument) = &target
            && !self.first_arguments.iter().any(|(other, known)| (other, known) == (id, argument))
        {
            self.first_arguments.push((*id, argument.clone()));
        }
        self.rules.retain(|(_, earlier)| !target.replaces(earlier));
        self.rules.push((allows, target));
        Ok(())
    }

    #[inline]
    pub fn allows(&self, command: &Command, request: Request) -> bool {
        let is_named = |(id, argument): &(usize, Box<[u8]>)| {
            *id == command.id && request.get(1).is_some_and(|first| first.eq_ignore_ascii_case(argument))
        };
        self.allowed[command.id] || self.first_arguments.iter().any(is_named)
    }

    pub fn allows_all(&self) -> bool {
        !self.allowed.contains(&false)
    }

    pub fn rules(&self) -> Vec<Vec<u8>> {
        let rules = self.rules.iter().map(|(allows, target)| (*allows, target.name()));
        let signed = |(allows, name): (bool, Vec<u8>)| [if allows { b"+" } else { b"-" }, &*name].concat();
        [(self.starts_with_all, b"@all".to_vec())].into_iter().chain(rules).map(signed).collect()
    }
}
