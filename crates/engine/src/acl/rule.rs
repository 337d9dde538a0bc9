//! What is common to all rules: how they are grouped, and why one may be refused.

use std::borrow::Cow;
use std::fmt;

use crate::error::Error;

/// The most words of rules that may be given at once, and that a user may come to. Each is compared with the others.
const MAX_WORDS: usize = 10_000;

/// In Redis's words, since ACL SETUSER returns them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("Syntax error")]
    Syntax,
    #[error("Unmatched parenthesis in acl selector")]
    Unmatched,
    #[error("Unknown command or category name in ACL")]
    Unknown,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
    #[error(
        "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. Try \
         'resetkeys' to start with an empty list of patterns"
    )]
    AfterAllKeys,
    #[error(
        "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. \
         Try 'resetchannels' to start with an empty list of channels"
    )]
    AfterAllChannels,
    #[error("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")]
    BadHash,
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error("A user may have at most {MAX_WORDS} rules")]
    TooMany,
}

#[derive(Debug)]
pub struct RuleError {
    /// Counting from 1.
    pub number: usize,
    pub rule: Vec<u8>,
    pub cause: Cause,
}

impl From<RuleError> for Error {
    fn from(RuleError { rule, cause, .. }: RuleError) -> Self {
        let text = cause.to_string();
        match cause {
            Cause::Unmatched => Self::quoting(&[b"ERR ", text.as_bytes(), b" starting at '", &rule, b"'."]),
            Cause::TooMany => Self::quoting(&[b"ERR ", text.as_bytes()]),
            _ => Self::quoting(&[b"ERR Error in ACL SETUSER modifier '", &rule, b"': ", text.as_bytes()]),
        }
    }
}

/// For a log, so it quotes only a rule that cannot be a password, mistyped or not.
impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.rule {
            _ if self.cause == Cause::TooMany => self.cause.fmt(f),
            rule @ [b'+' | b'-' | b'~' | b'%' | b'&' | b'(', ..] if !rule.contains(&b'>') => {
                write!(f, "'{}': {}", rule.escape_ascii(), self.cause)
            }
            _ => write!(f, "rule {}: {}", self.number, self.cause),
        }
    }
}

/// The rules that `words` make up. A selector is one rule, and may span several words.
pub fn group<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Cow<'a, [u8]>>, RuleError> {
    let mut rules = Vec::new();
    while let Some(first) = words.next() {
        let mut rule = Cow::Borrowed(first);
        while first.starts_with(b"(") && !rule.ends_with(b")") {
            let unmatched = || RuleError { number: rules.len() + 1, rule: first.into(), cause: Cause::Unmatched };
            rule.to_mut().extend(b" ".iter().chain(words.next().ok_or_else(unmatched)?));
        }
        rules.push(rule);
    }
    Ok(rules)
}

/// Checks that rules are not too many, counting those inside selectors.
pub fn check_count(rules: &[impl AsRef<[u8]>]) -> Result<(), RuleError> {
    let count: usize = rules.iter().map(|rule| rule.as_ref().split(is_separator).count()).sum();
    if count > MAX_WORDS { Err(RuleError { number: count, rule: Vec::new(), cause: Cause::TooMany }) } else { Ok(()) }
}

pub fn is_separator(byte: &u8) -> bool {
    matches!(byte, 0 | b'\t'..=b'\r' | b' ')
}

/// Checks that `text` would read back from a file as one word.
pub fn one_word(text: &[u8]) -> Result<&[u8], Cause> {
    if text.iter().any(is_separator) { Err(Cause::Syntax) } else { Ok(text) }
}
