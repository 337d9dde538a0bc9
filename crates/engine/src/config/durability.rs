//! Settings of persistence and replication that have a type of their own, and the paths that follow from them.

use std::path::{Path, PathBuf};

use super::Config;
use std::fmt;

use super::syntax::{Int, Origin, Parsed, Syntax, one};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fsync {
    Always,
    #[default]
    EverySecond,
    Never,
}

#[derive(Clone, Debug, Default)]
pub struct SavePoints {
    /// Seconds and changes.
    pub points: Vec<[u64; 2]>,
    /// A config file's first `save` line replaces the default, and later ones add to it.
    is_from_file: bool,
}

impl PartialEq for SavePoints {
    fn eq(&self, other: &Self) -> bool {
        self.points == other.points
    }
}

pub struct SavePointsSyntax;

impl Syntax<SavePoints> for SavePointsSyntax {
    const LIST: bool = true;

    fn parse(&self, words: &[&str], current: &SavePoints, origin: Origin) -> Parsed<SavePoints> {
        let numbers: Option<Vec<u64>> = words.iter().map(|word| word.parse().ok()).collect();
        let is_valid =
            |numbers: &Vec<u64>| numbers.len().is_multiple_of(2) && !numbers.iter().step_by(2).any(|&it| it == 0);
        let numbers = numbers.filter(is_valid).ok_or("Invalid save parameters")?;
        let is_from_file = matches!(origin, Origin::Startup { .. });
        let kept = if is_from_file && current.is_from_file && !words.is_empty() { &current.points[..] } else { &[] };
        Ok(SavePoints { points: [kept, numbers.as_chunks().0].concat(), is_from_file })
    }

    fn show(&self, value: &SavePoints) -> String {
        value.points.as_flattened().iter().map(u64::to_string).collect::<Vec<_>>().join(" ")
    }
}

/// A name within a folder.
pub struct FileName;

impl Syntax<String> for FileName {
    fn parse(&self, words: &[&str], _: &String, _: Origin) -> Parsed<String> {
        match one(words)? {
            name if name.contains(['/', '\\']) || ["", ".", ".."].contains(&name) => {
                Err("it can't be a path, just a name".into())
            }
            name => Ok(name.into()),
        }
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// The host goes into INFO, the log and the config file, so it must be one plain word.
    pub fn new(host: &[u8], port: u16) -> Option<Self> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".:-_%".contains(byte);
        let is_valid = (1..=255).contains(&host.len()) && host.iter().all(is_plain);
        is_valid.then(|| Self { host: host.escape_ascii().to_string(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

pub struct AddressSyntax;

impl Syntax<Option<Address>> for AddressSyntax {
    const LIST: bool = true;

    fn parse(&self, words: &[&str], _: &Option<Address>, origin: Origin) -> Parsed<Option<Address>> {
        match words {
            [] => Ok(None),
            [no, one] if no.eq_ignore_ascii_case("no") && one.eq_ignore_ascii_case("one") => Ok(None),
            [host, port] => {
                let address = Address::new(host.as_bytes(), Int(0, 65535).parse(&[port], &0, origin)?);
                address.map(Some).ok_or("the host is neither a name nor an address".into())
            }
            _ => Err("it takes a host and a port, with a space between".into()),
        }
    }

    fn show(&self, value: &Option<Address>) -> String {
        value.as_ref().map_or_default(|Address { host, port }| format!("{host} {port}"))
    }
}

bitflags::bitflags! {
    /// The options of a shutdown.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Manner: u8 {
        const SAVE = 1;
        const NOSAVE = 1 << 1;
        /// Without waiting for replicas.
        const NOW = 1 << 2;
        /// Even if the files cannot be written.
        const FORCE = 1 << 3;
    }
}

impl Manner {
    pub fn from_words<T: AsRef<[u8]>>(words: impl Iterator<Item = T>) -> Option<Self> {
        let named = |word: T| Self::from_name(str::from_utf8(&word.as_ref().to_ascii_uppercase()).ok()?);
        words.map(named).collect::<Option<Self>>().filter(|manner| !manner.contains(Self::SAVE | Self::NOSAVE))
    }
}

pub struct MannerSyntax;

impl Syntax<Manner> for MannerSyntax {
    const LIST: bool = true;

    fn parse(&self, words: &[&str], _: &Manner, _: Origin) -> Parsed<Manner> {
        Manner::from_words(words.iter().filter(|word| !word.eq_ignore_ascii_case("default")))
            .ok_or("argument(s) must be one of the following: default, save, nosave, now, force".into())
    }

    fn show(&self, manner: &Manner) -> String {
        let names: Vec<_> = manner.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        if names.is_empty() { "default".into() } else { names.join(" ") }
    }
}

impl Config {
    pub(crate) fn aof_path(&self, name: &str) -> PathBuf {
        Path::new(&self.appenddirname).join(name)
    }

    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.aof_path(&format!("{}.manifest", self.appendfilename))
    }

    /// Whether a file in the AOF's folder is named as one of its parts.
    pub(crate) fn is_aof_part(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.appendfilename).and_then(|rest| rest.strip_prefix('.')?.split_once('.'));
        rest.is_some_and(|(number, kind)| {
            number.parse::<u64>().is_ok() && ["base.rdb", "base.aof", "incr.aof"].contains(&kind)
        })
    }
}
