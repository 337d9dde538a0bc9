//! Reads `rows.txt`, and turns its templates into requests.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

use crate::bench::data::{decimal, key, padded, seeded, value, zipf};
use crate::wire::Requests;

const ROWS: &str = include_str!("rows.txt");
const DEFAULTS: &str = "keys=100000 members=1 bytes=16 connections=50 pipeline=16 over=tcp resp=2 inside=nothing \
    skewed=no reconnect=no subscribers=0 consumers=0";

#[derive(Clone, Default)]
pub struct Row {
    pub family: &'static str,
    pub fills: Vec<&'static str>,
    pub listen: &'static str,
    pub options: &'static str,
    pub operation: &'static str,
}

pub struct Rows {
    pub timed: Vec<Row>,
    pub untimed: Vec<&'static str>,
}

impl Rows {
    pub fn read() -> Self {
        let (mut timed, mut untimed, mut family) = (Vec::new(), Vec::new(), "");
        for block in ROWS.split("\n\n") {
            let (mut base, mut variants, mut operations) = (Row::default(), Vec::new(), Vec::new());
            for line in block.lines().filter(|line| !line.starts_with('#')) {
                match line.split_once(' ') {
                    Some(("family", name)) => family = name,
                    Some(("fill", template)) => base.fills.push(template),
                    Some(("listen", command)) => base.listen = command,
                    Some(("with", options)) => variants.push(options),
                    Some(("untimed", names)) => untimed.extend(names.split(' ')),
                    _ => operations.push(line),
                }
            }
            for options in variants {
                timed.extend(operations.iter().map(|operation| Row { family, options, operation, ..base.clone() }));
            }
        }
        Self { timed, untimed }
    }
}

/// A word in single quotes may hold spaces.
fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    })
}

impl Row {
    pub fn name(&self) -> String {
        format!("`{}`, {}", self.operation.replace(['{', '}'], "").replace('|', "\\|"), self.options)
    }

    pub fn option(&self, name: &str) -> &'static str {
        let mut all = self.options.split(' ').chain(DEFAULTS.split(' '));
        all.find_map(|option| option.strip_prefix(name)?.strip_prefix('=')).expect("each option has a default")
    }

    pub fn number(&self, name: &str) -> usize {
        self.option(name).parse().expect("a test reads every row")
    }

    /// The names of the commands that it sends.
    pub fn commands(&self) -> impl Iterator<Item = &'static str> {
        self.operation.split("; ").chain([self.listen]).filter_map(|command| command.split_whitespace().next())
    }

    /// Rows that agree in this can share their data.
    pub fn data(&self) -> impl PartialEq + use<> {
        (self.fills.clone(), ["keys", "members", "bytes"].map(|name| self.number(name)))
    }
}

#[derive(Clone, Copy)]
enum Word {
    Text(&'static str),
    Key,
    OtherKey,
    Scratch,
    Member,
    OtherMember,
    NewMember,
    /// The member's number, plus this.
    Index(usize),
    Value,
    Sized,
    Degrees,
}

/// Commands whose words may stand for keys, members and values.
pub struct Template(Vec<Vec<Word>>);

impl Template {
    pub fn parse(text: &'static str) -> Result<Self> {
        let named = BTreeMap::from([
            ("{key}", Word::Key),
            ("{other}", Word::OtherKey),
            ("{scratch}", Word::Scratch),
            ("{member}", Word::Member),
            ("{any}", Word::OtherMember),
            ("{new}", Word::NewMember),
            ("{index}", Word::Index(0)),
            ("{id}", Word::Index(1)),
            ("{index+9}", Word::Index(9)),
            ("{value}", Word::Value),
            ("{same}", Word::Sized),
            ("{degrees}", Word::Degrees),
        ]);
        let word = |word: &'static str| match word.starts_with('{') {
            true => named.get(word).copied().with_context(|| format!("{word} stands for nothing")),
            false => Ok(Word::Text(word)),
        };
        let commands = text.split("; ").map(|command| words(command).map(word).collect());
        let commands: Vec<Vec<_>> = commands.collect::<Result<_>>()?;
        ensure!(commands.iter().all(|command| !command.is_empty()), "`{text}` has an empty command");
        Ok(Self(commands))
    }

    pub fn commands(&self) -> usize {
        self.0.len()
    }

    /// Wraps the operation in a transaction, or each command in a script.
    pub fn put_inside(&mut self, what: &str) {
        let script = ["EVAL", "return redis.call(unpack(ARGV))", "0"].map(Word::Text);
        match what {
            "multi" => self.0 = [&[vec![Word::Text("MULTI")]], &self.0[..], &[vec![Word::Text("EXEC")]]].concat(),
            "lua" => self.0.iter_mut().for_each(|command| _ = command.splice(..0, script)),
            _ => {}
        }
    }
}

/// Fills templates in, the same way for every server.
pub struct Writer {
    pub keys: usize,
    pub members: usize,
    bytes: usize,
    is_skewed: bool,
    rng: Rng,
    /// Values are cut from this.
    noise: Vec<u8>,
}

impl Writer {
    pub fn new(row: &Row, scaled: impl Fn(usize) -> usize) -> Self {
        let size = |name| match row.number(name) {
            large @ 10_000.. => scaled(large),
            small => small,
        };
        let (bytes, mut rng) = (row.number("bytes"), seeded());
        let (noise, is_skewed) = (value(&mut rng, bytes + (1 << 16)), row.option("skewed") == "yes");
        Self { keys: size("keys"), members: size("members"), bytes, is_skewed, rng, noise }
    }

    pub fn write_any(&mut self, template: &Template, out: &mut Requests) {
        let key = if self.is_skewed { zipf(&mut self.rng, self.keys) } else { self.rng.usize(..self.keys) };
        let member = self.rng.usize(..self.members);
        self.write(template, key, member, out);
    }

    pub fn write(&mut self, template: &Template, index: usize, member: usize, out: &mut Requests) {
        let Self { keys, members, bytes, ref mut rng, ref noise, .. } = *self;
        for command in &template.0 {
            let words = command.iter().map(|word| match *word {
                Word::Text(text) if text.contains("\\n") => text.replace("\\n", "\n").into_bytes().into(),
                Word::Text(text) => text.as_bytes().into(),
                Word::Key => key(index).into(),
                Word::OtherKey => key(rng.usize(..keys)).into(),
                Word::Scratch => padded("scratch:", index, 16).into(),
                Word::Member => padded("member:", member, 16).into(),
                Word::OtherMember => padded("member:", rng.usize(..members), 16).into(),
                Word::NewMember => padded("new:", member, 16).into(),
                Word::Index(plus) => decimal(member + plus).into(),
                Word::Value => noise[rng.usize(..1 << 16)..][..bytes].into(),
                Word::Sized => noise[..bytes].into(),
                Word::Degrees => format!("{:.5}", 10.0 + rng.f64()).into_bytes().into(),
            });
            let words: Vec<std::borrow::Cow<[u8]>> = words.collect();
            out.push(&words.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_has_known_options_and_words() {
        for row in Rows::read().timed {
            for (name, _) in row.options.split(' ').map(|option| option.split_once('=').unwrap()) {
                assert!(DEFAULTS.contains(&format!("{name}=")), "{name} is no option");
            }
            assert!(["keys", "members", "bytes", "connections", "pipeline"].iter().all(|name| row.number(name) > 0));
            row.fills.iter().chain([&row.operation]).for_each(|text| _ = Template::parse(text).unwrap());
        }
    }

    #[test]
    fn every_command_is_timed_or_has_its_reason() {
        let rows = Rows::read();
        let reference = include_str!("../../../../docs/commands.md");
        let names = reference.lines().filter_map(|line| line.strip_prefix("| `")?.split([' ', '`']).next());
        let is_timed = |name: &str| rows.timed.iter().flat_map(Row::commands).any(|timed| timed == name);
        let wrong: Vec<_> = names.filter(|name| is_timed(name) == rows.untimed.contains(name)).collect();
        assert_eq!(wrong, [""; 0]);
    }
}
