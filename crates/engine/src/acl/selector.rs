//! One set of commands, keys and channels. A call is allowed if one of its user's selectors allows all of it.

use ebb_resp::Request;

use super::Reason;
use super::commands::CommandRules;
use super::rule::{Cause, one_word};
use crate::args::Word;
use crate::command::{Channels, Command, Flags, KeyUse};
use crate::glob;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Access: u8 {
        const READ = 1;
        const WRITE = 1 << 1;
    }
}

impl Access {
    /// A use that neither returns nor changes the value, such as that of EXISTS, is allowed by either kind.
    fn needed_for(usage: KeyUse) -> Self {
        let mut access = Self::empty();
        access.set(Self::READ, usage.contains(KeyUse::ACCESS));
        access.set(Self::WRITE, usage.intersects(KeyUse::INSERT | KeyUse::UPDATE | KeyUse::DELETE));
        access
    }
}

/// Why a call is not allowed. Of several selectors' denials, the greatest came nearest to being allowed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial<'a> {
    pub reason: Reason,
    /// How many keys or channels were allowed before this one.
    position: usize,
    /// The name of the command, key or channel.
    pub object: &'a [u8],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    commands: CommandRules,
    has_all_keys: bool,
    keys: Vec<(Box<[u8]>, Access)>,
    has_all_channels: bool,
    channels: Vec<Box<[u8]>>,
}

impl Selector {
    /// Allows no command or key.
    pub fn new(has_all_channels: bool) -> Self {
        let commands = CommandRules::new(false);
        Self { commands, has_all_keys: false, keys: Vec::new(), has_all_channels, channels: Vec::new() }
    }

    pub fn unlimited() -> Self {
        Self { commands: CommandRules::new(true), has_all_keys: true, ..Self::new(true) }
    }

    pub fn apply(&mut self, rule: &[u8]) -> Result<(), Cause> {
        match (&*Word::new(rule), rule) {
            (word @ (b"allkeys" | b"~*" | b"resetkeys"), _) => {
                (self.has_all_keys, self.keys) = (word != b"resetkeys", Vec::new());
            }
            (word @ (b"allchannels" | b"&*" | b"resetchannels"), _) => {
                (self.has_all_channels, self.channels) = (word != b"resetchannels", Vec::new());
            }
            (word @ (b"allcommands" | b"nocommands"), _) => self.commands = CommandRules::new(word == b"allcommands"),
            (_, [sign @ (b'+' | b'-'), name @ ..]) => self.commands.apply(*sign == b'+', name)?,
            (_, [b'~' | b'%', ..]) if self.has_all_keys => return Err(Cause::AfterAllKeys),
            (_, [b'~', pattern @ ..]) => self.add_keys(pattern, Access::all())?,
            (_, [b'%', rest @ ..]) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let letter = |letter: &u8| match letter.to_ascii_uppercase() {
                    b'R' => Some(Access::READ),
                    b'W' => Some(Access::WRITE),
                    _ => None,
                };
                let access = parts.next().and_then(|letters| letters.iter().map(letter).collect::<Option<Access>>());
                let access = access.filter(|access| !access.is_empty()).ok_or(Cause::Syntax)?;
                self.add_keys(parts.next().unwrap_or_default(), access)?;
            }
            (_, [b'&', ..]) if self.has_all_channels => return Err(Cause::AfterAllChannels),
            (_, [b'&', pattern @ ..]) if self.channels.iter().any(|known| **known == *pattern) => {}
            (_, [b'&', pattern @ ..]) => self.channels.push(one_word(pattern)?.into()),
            _ => return Err(Cause::Syntax),
        }
        Ok(())
    }

    fn add_keys(&mut self, pattern: &[u8], access: Access) -> Result<(), Cause> {
        match self.keys.iter_mut().find(|(known, _)| **known == *pattern) {
            Some((_, known)) => *known |= access,
            None => self.keys.push((one_word(pattern)?.into(), access)),
        }
        Ok(())
    }

    #[inline]
    pub fn check<'a>(&self, command: &'a Command, request: Request<'a>) -> Result<(), Denial<'a>> {
        let deny = |reason, (position, object)| Err(Denial { reason, position, object });
        if !self.commands.allows(command, request) && !command.is(Flags::NO_AUTH) {
            return deny(Reason::Command, (0, command.name.as_bytes()));
        }
        if !self.has_all_keys
            && let Some((position, (name, _))) =
                command.possible_keys_in(request).enumerate().find(|&(_, (name, usage))| !self.allows_key(name, usage))
        {
            return deny(Reason::Key, (position, name));
        }
        let names = match command.channels {
            Channels::None => return Ok(()),
            Channels::First => request.skip(1).take(1),
            Channels::All | Channels::Patterns => request.skip(1),
        };
        let is_pattern = command.channels == Channels::Patterns;
        let barred = names.iter().enumerate().find(|(_, name)| !self.allows_channel(name, is_pattern));
        barred.map_or(Ok(()), |barred| deny(Reason::Channel, barred))
    }

    fn allows_key(&self, name: &[u8], usage: KeyUse) -> bool {
        let needed = Access::needed_for(usage);
        self.keys.iter().any(|(pattern, access)| access.contains(needed) && glob::matches(pattern, name))
    }

    /// A pattern to subscribe to must be one of the selector's own, letter for letter.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |pattern: &[u8]| if is_pattern { pattern == name } else { glob::matches(pattern, name) };
        self.has_all_channels || self.channels.iter().any(|pattern| allows(pattern))
    }

    fn allows_any_key(&self, needed: Access) -> bool {
        self.has_all_keys || self.keys.iter().any(|(pattern, access)| **pattern == *b"*" && access.contains(needed))
    }

    pub fn may_read_any_key(&self) -> bool {
        self.allows_any_key(Access::READ)
    }

    pub fn is_unlimited(&self) -> bool {
        self.has_all_channels && self.allows_any_key(Access::all()) && self.commands.allows_all()
    }

    pub fn command_rules(&self) -> Vec<Vec<u8>> {
        self.commands.rules()
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        // Patterns beside `~*` would not read back.
        if self.allows_any_key(Access::all()) {
            return vec![b"~*".into()];
        }
        let prefix = |access| match access {
            Access::READ => "%R~",
            Access::WRITE => "%W~",
            _ => "~",
        };
        self.keys.iter().map(|(pattern, access)| [prefix(*access).as_bytes(), pattern].concat()).collect()
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        let all = self.has_all_channels.then(|| b"&*".into());
        all.into_iter().chain(self.channels.iter().map(|pattern| [b"&", &**pattern].concat())).collect()
    }

    /// The rules that make this selector from a new one, whatever `acl-pubsub-default` is.
    pub fn rules(&self) -> Vec<Vec<u8>> {
        let reset = (!self.has_all_channels).then(|| b"resetchannels".into());
        [self.key_rules(), reset.into_iter().collect(), self.channel_rules(), self.command_rules()].concat()
    }
}
