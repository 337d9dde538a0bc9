//! The names that commands go by, which `rename-command` changes.

use std::sync::Arc;

use ebb_resp::Request;

use super::{Command, TABLE, Unresolved};

const SLOTS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct Names {
    /// Open addressing, from a folded name to a command's identifier. Zero is an empty slot.
    slots: Arc<[(u64, usize); SLOTS]>,
    /// By identifier. A subcommand, or a command that has been hidden, has an empty one.
    spellings: Arc<Vec<Box<[u8]>>>,
}

/// A name's length and last seven bytes, with letters in lower case. For a short name of letters it is exact.
#[inline(always)]
fn fold(name: &[u8]) -> u64 {
    let name = &name[..name.len().min(32)];
    name.iter().fold(0, |folded, &byte| folded << 8 | u64::from(byte | 0x20)) << 8 | name.len() as u64 & 0xff
}

#[inline(always)]
fn first_slot(folded: u64) -> usize {
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize
}

/// Each command's own name.
impl Default for Names {
    fn default() -> Self {
        TABLE.names.clone()
    }
}

impl Names {
    pub(super) fn empty() -> Self {
        Self { slots: Arc::new([(0, 0); SLOTS]), spellings: Arc::default() }
    }

    /// Names the command with the next identifier.
    pub(super) fn push(&mut self, name: &[u8]) {
        if !name.is_empty() {
            let (folded, slots) = (fold(name), Arc::make_mut(&mut self.slots));
            let slot = (first_slot(folded)..).find(|slot| slots[slot % SLOTS].0 == 0).expect("the range is endless");
            slots[slot % SLOTS] = (folded, self.spellings.len());
        }
        Arc::make_mut(&mut self.spellings).push(name.into());
    }

    /// The identifier of the command that goes by a name.
    #[inline]
    pub(super) fn find(&self, name: &[u8]) -> Option<usize> {
        let folded = fold(name);
        let mut slot = first_slot(folded);
        loop {
            let (found, id) = self.slots[slot % SLOTS];
            if found == 0 {
                return None;
            } else if found == folded && (name.len() < 7 || self.spellings[id].eq_ignore_ascii_case(name)) {
                return Some(id);
            }
            slot += 1;
        }
    }

    /// Applies a `rename-command` directive. An empty new name hides the command.
    pub fn rename(&mut self, words: &[&str]) -> Result<(), &'static str> {
        let [old, new] = words else { return Err("it takes a command and its new name, or \"\" for none") };
        let id = self.find(old.as_bytes()).ok_or("there is no such command")?;
        if self.find(new.as_bytes()).is_some_and(|other| other != id) {
            return Err("another command has that name");
        }
        let spellings = std::mem::replace(self, Self::empty()).spellings;
        for (other, spelling) in spellings.iter().enumerate() {
            self.push(if other == id { new.as_bytes() } else { spelling });
        }
        Ok(())
    }

    /// Whether a command, which is not a subcommand, can be called.
    pub fn has(&self, command: &Command) -> bool {
        !self.spellings[command.id].is_empty()
    }

    /// By full name, such as `get` or `config|get`.
    pub fn command(&self, name: &[u8]) -> Option<&'static Command> {
        let mut parts = name.splitn(2, |&byte| byte == b'|');
        let command = &TABLE.all()[self.find(parts.next()?)?];
        parts.next().map_or(Some(command), |name| TABLE.subcommand(command, name))
    }

    #[inline]
    pub fn resolve(&self, request: Request) -> Result<&'static Command, Unresolved> {
        let mut command = &TABLE.all()[request.get(0).and_then(|name| self.find(name)).ok_or(Unresolved::Unknown)?];
        if !command.subcommands.is_empty()
            && let Some(name) = request.get(1)
        {
            command = TABLE.subcommand(command, name).ok_or(Unresolved::UnknownSubcommand(command))?;
        }
        if command.accepts(request.len()) { Ok(command) } else { Err(Unresolved::Arity(command)) }
    }
}

impl Command {
    /// The name as it was sent, unless that is from `rename-command`, and so would mean nothing to a log's reader.
    #[inline]
    pub fn name_to_log<'a>(&self, request: Request<'a>) -> &'a [u8] {
        let own = self.syntax.split(' ').next().unwrap_or_default().as_bytes();
        request.get(0).filter(|sent| sent.eq_ignore_ascii_case(own)).unwrap_or(own)
    }
}
