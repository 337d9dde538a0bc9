//! A key rule as it is written, in the `key-rule` directive and in KEYRULE SET.

use ebb_resp::number::parse_i64;
use ebb_resp::words;

use super::syntax::{Origin, Parsed, size};

pub const MOST_RULES: usize = 1000;
const LONGEST_NAME: usize = 512;
/// A hundred years.
const LONGEST_TTL: i64 = 3_155_760_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    pub stream: Box<[u8]>,
    pub max_len: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub prefix: Box<[u8]>,
    pub protects: bool,
    pub quota: Option<usize>,
    /// In seconds.
    pub default_ttl: Option<i64>,
    pub sliding: Option<i64>,
    pub feed: Option<Feed>,
    /// It comes from the config file, and so goes when that no longer has it.
    pub is_declared: bool,
}

fn name(word: Option<&[u8]>, what: &str) -> Parsed<Box<[u8]>> {
    let name = word.ok_or(format!("the {what} is missing"))?;
    if name.len() > LONGEST_NAME { Err(format!("a {what} may be up to {LONGEST_NAME} bytes")) } else { Ok(name.into()) }
}

fn positive(word: Option<&[u8]>, most: i64, what: &str) -> Parsed<i64> {
    word.and_then(parse_i64).filter(|number| (1..=most).contains(number)).ok_or(format!("{what} from 1 to {most}"))
}

impl Rule {
    /// The command that makes it, in a log or a snapshot.
    pub fn command(&self) -> Vec<Vec<u8>> {
        let verb = if self.is_declared { "DECLARE" } else { "SET" };
        ["KEYRULE".into(), verb.into()].into_iter().chain(self.words()).collect()
    }

    pub fn parse<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Parsed<Self> {
        let mut rule = Self { prefix: name(words.next(), "prefix")?, ..Self::default() };
        while let Some(option) = words.next() {
            let is_repeated = match &*option.to_ascii_uppercase() {
                b"PROTECT" => std::mem::replace(&mut rule.protects, true),
                b"QUOTA" => {
                    let bytes = words
                        .next()
                        .and_then(|word| size(str::from_utf8(word).ok()?, Origin::Startup { memory: 0 }).ok());
                    let bytes = bytes.filter(|bytes| (1..=i64::MAX.into()).contains(bytes));
                    rule.quota.replace(bytes.ok_or("QUOTA takes a size, such as 100mb")? as usize).is_some()
                }
                b"DEFAULT-TTL" => rule
                    .default_ttl
                    .replace(positive(words.next(), LONGEST_TTL, "DEFAULT-TTL takes seconds")?)
                    .is_some(),
                b"SLIDING" => {
                    rule.sliding.replace(positive(words.next(), LONGEST_TTL, "SLIDING takes seconds")?).is_some()
                }
                b"FEED" => {
                    let stream = name(words.next(), "FEED's stream")?;
                    let max_len = positive(words.next(), i64::MAX, "FEED takes a stream and a length")? as usize;
                    rule.feed.replace(Feed { stream, max_len }).is_some()
                }
                _ => return Err(format!("unknown option {}", words::quote(&option[..option.len().min(64)]))),
            };
            if is_repeated {
                return Err(format!("{} is given twice", option.escape_ascii()));
            }
        }
        if rule.feed.as_ref().is_some_and(|feed| feed.stream.starts_with(&rule.prefix)) {
            return Err("the FEED's stream has the rule's own prefix, so it would feed itself".into());
        }
        Ok(rule)
    }

    /// What [`Rule::parse`] reads.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let mut words = vec![self.prefix.to_vec()];
        words.extend(self.protects.then(|| "PROTECT".into()));
        let quota = self.quota.map(|bytes| bytes as i64);
        for (option, number) in [("QUOTA", quota), ("DEFAULT-TTL", self.default_ttl), ("SLIDING", self.sliding)] {
            words.extend(number.into_iter().flat_map(|number| [option.into(), number.to_string().into()]));
        }
        words.extend(
            self.feed.iter().flat_map(|feed| ["FEED".into(), feed.stream.to_vec(), feed.max_len.to_string().into()]),
        );
        words
    }

    /// Names the rule in a message.
    pub fn label(&self) -> String {
        format!("key rule {}", words::quote(&self.prefix))
    }
}

impl super::Config {
    pub(super) fn declare_rule(&mut self, words: &[&str]) -> Parsed<()> {
        let rule = Rule { is_declared: true, ..Rule::parse(words.iter().map(|word| word.as_bytes()))? };
        self.key_rules.retain(|other| other.prefix != rule.prefix);
        self.key_rules.push(rule);
        if self.key_rules.len() > MOST_RULES { Err(format!("there may be up to {MOST_RULES} rules")) } else { Ok(()) }
    }
}
