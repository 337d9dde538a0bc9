//! A user: its passwords and selectors, and the rules that make and describe them.

use std::sync::Arc;

use ebb_resp::Request;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::rule::{self, Cause, RuleError};
use super::selector::{Denial, Selector};
use crate::args::Word;
use crate::command::Command;

pub type Hash = [u8; 32];

pub fn hash(password: &[u8]) -> Hash {
    Sha256::digest(password).into()
}

fn parse_hash(text: &[u8]) -> Result<Hash, Cause> {
    let hash = hex::FromHex::from_hex(text).ok();
    hash.filter(|_| !text.iter().any(u8::is_ascii_uppercase)).ok_or(Cause::BadHash)
}

/// Checks that a user's name would read back from a file.
pub fn check_name(name: &[u8]) -> Result<&[u8], &'static str> {
    match rule::one_word(name) {
        Ok([]) => Err("Usernames can't be empty"),
        checked => checked.map_err(|_| "Usernames can't contain spaces or null characters"),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    pub name: Arc<[u8]>,
    pub is_on: bool,
    pub takes_any_password: bool,
    /// Only shown: payloads are always checked.
    skips_sanitizing: bool,
    passwords: Vec<Hash>,
    /// What the rules outside parentheses make.
    pub root: Selector,
    pub selectors: Vec<Selector>,
}

impl User {
    /// Off, with no password and no rights but perhaps to channels.
    pub fn new(name: &[u8], has_all_channels: bool) -> Self {
        let (is_on, takes_any_password, skips_sanitizing, passwords, selectors) = Default::default();
        let root = Selector::new(has_all_channels);
        Self { name: name.into(), is_on, takes_any_password, skips_sanitizing, passwords, root, selectors }
    }

    pub fn superuser(name: &[u8]) -> Self {
        Self { is_on: true, takes_any_password: true, root: Selector::unlimited(), ..Self::new(name, true) }
    }

    /// Applies rules in order. `all_channels` is what a new selector starts with.
    pub fn with<'a>(mut self, words: impl Iterator<Item = &'a [u8]>, all_channels: bool) -> Result<Self, RuleError> {
        let rules = rule::group(words)?;
        rule::check_count(&rules)?;
        for (number, rule) in (1..).zip(rules) {
            self.apply(&rule, all_channels).map_err(|cause| RuleError { number, rule: rule.into(), cause })?;
        }
        rule::check_count(&self.declaration()[2..]).map(|()| self)
    }

    fn apply(&mut self, rule: &[u8], all_channels: bool) -> Result<(), Cause> {
        match (&*Word::new(rule), rule) {
            (_, []) => {}
            (word @ (b"on" | b"off"), _) => self.is_on = word == b"on",
            (word @ (b"nopass" | b"resetpass"), _) => {
                (self.takes_any_password, self.passwords) = (word == b"nopass", Vec::new());
            }
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::new(&self.name, all_channels),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', text @ ..]) => self.add_password(parse_hash(text)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', text @ ..]) => self.remove_password(parse_hash(text)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::new(all_channels);
                for rule in rules.split(|&byte| byte == b' ').filter(|rule| !rule.is_empty()) {
                    // In a file, such a rule would end the selector.
                    if rule.ends_with(b")") { Err(Cause::Syntax) } else { selector.apply(rule) }?;
                }
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn add_password(&mut self, hash: Hash) {
        self.takes_any_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    fn remove_password(&mut self, hash: Hash) -> Result<(), Cause> {
        self.passwords.remove(self.passwords.iter().position(|&known| known == hash).ok_or(Cause::NoSuchPassword)?);
        Ok(())
    }

    /// An empty password is none.
    pub fn set_only_password(&mut self, password: &[u8]) {
        self.takes_any_password = password.is_empty();
        self.passwords = (!password.is_empty()).then(|| hash(password)).into_iter().collect();
    }

    /// The time taken does not depend on which password matches, or on how nearly.
    pub fn accepts(&self, hash: &Hash) -> bool {
        let matches = self.passwords.iter().fold(Choice::from(0), |matches, known| matches | known.ct_eq(hash));
        self.is_on & (self.takes_any_password | bool::from(matches))
    }

    /// Whether a client is this user without AUTH, if this is the default user.
    pub fn is_open(&self) -> bool {
        self.is_on && self.takes_any_password
    }

    fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        std::iter::once(&self.root).chain(&self.selectors)
    }

    pub fn is_unlimited(&self) -> bool {
        self.all_selectors().any(Selector::is_unlimited)
    }

    pub fn check<'a>(&self, command: &'a Command, request: Request<'a>) -> Result<(), Denial<'a>> {
        let Err(mut nearest) = self.root.check(command, request) else { return Ok(()) };
        for selector in &self.selectors {
            let Err(denial) = selector.check(command, request) else { return Ok(()) };
            nearest = nearest.max(denial);
        }
        Err(nearest)
    }

    /// Whether a call may also read keys that it does not name.
    pub fn may_read_any_key(&self, command: &Command, request: Request) -> bool {
        self.all_selectors().any(|selector| selector.may_read_any_key() && selector.check(command, request).is_ok())
    }

    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.all_selectors().any(|selector| selector.allows_channel(name, is_pattern))
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let state = Some(if self.is_on { "on" } else { "off" });
        let payloads = Some(if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" });
        [state, self.takes_any_password.then_some("nopass"), payloads].into_iter().flatten().collect()
    }

    pub fn password_hashes(&self) -> impl ExactSizeIterator<Item = String> {
        self.passwords.iter().map(hex::encode)
    }

    /// The words of the line that declares this user in a file. A selector is one word, with spaces in it.
    pub fn declaration(&self) -> Vec<Vec<u8>> {
        let mut words = vec![b"user".to_vec(), self.name.to_vec()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(self.password_hashes().map(|hash| format!("#{hash}").into()));
        words.extend(self.root.rules());
        words.extend(self.selectors.iter().map(|selector| [b"(", &*selector.rules().join(&b' '), b")"].concat()));
        words
    }
}
