//! The template language, which `interop/templates/common.txt` describes.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use ebb_resp::words;
use fastrand::Rng;

/// What a template expands to.
pub enum Piece {
    Word(Vec<u8>),
    /// One of `!`, `?`, `@` and `;`.
    Mark(char),
}

enum Node {
    Word(Vec<u8>),
    Mark(char),
    Number(RangeInclusive<i64>),
    Rule(String),
    /// Parts of one word.
    Joined(Vec<Node>),
    Sequence(Vec<Node>),
    Choice(Vec<(u32, Node)>),
    Repeat(Times, Box<Node>),
}

enum Times {
    Between(RangeInclusive<i64>),
    Counted(RangeInclusive<i64>),
    AsBefore,
}

#[derive(Default)]
pub struct Grammar {
    rules: HashMap<String, Node>,
}

impl Grammar {
    /// Adds the rules of a file, and its forms as the rule `group`.
    pub fn add(&mut self, group: &str, text: &str) -> Result<()> {
        let mut forms = Vec::new();
        for line in text.replace("\n    ", " ").lines() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let parse = |body| Parser(body).line().with_context(|| format!("{group}: {line}"));
            match line.split_once(" = ").filter(|(name, _)| !name.contains(' ')) {
                Some((name, body)) => self.define(name, Node::Choice(parse(body)?))?,
                None => forms.extend(parse(line)?),
            }
        }
        if forms.is_empty() { Ok(()) } else { self.define(group, Node::Choice(forms)) }
    }

    fn define(&mut self, name: &str, node: Node) -> Result<()> {
        ensure!(self.rules.insert(name.into(), node).is_none(), "<{name}> is defined twice");
        Ok(())
    }

    pub fn defines(&self, rule: &str) -> bool {
        self.rules.contains_key(rule)
    }

    pub fn expand(&self, rule: &str, rng: &mut Rng) -> Result<Vec<Piece>> {
        let mut expansion = Expansion { grammar: self, rng, pieces: Vec::new(), last_count: 0 };
        expansion.add(&Node::Rule(rule.into()))?;
        Ok(expansion.pieces)
    }
}

struct Expansion<'a> {
    grammar: &'a Grammar,
    rng: &'a mut Rng,
    pieces: Vec<Piece>,
    last_count: i64,
}

impl Expansion<'_> {
    fn add(&mut self, node: &Node) -> Result<()> {
        match node {
            Node::Word(word) => self.pieces.push(Piece::Word(word.clone())),
            Node::Mark(mark) => self.pieces.push(Piece::Mark(*mark)),
            Node::Number(range) => {
                let number = self.rng.i64(range.clone());
                self.add_number(number);
            }
            Node::Rule(name) => {
                self.add(self.grammar.rules.get(name).with_context(|| format!("no <{name}>"))?)?;
            }
            Node::Sequence(parts) => parts.iter().try_for_each(|part| self.add(part))?,
            Node::Joined(parts) => {
                let (start, mut word) = (self.pieces.len(), Vec::new());
                parts.iter().try_for_each(|part| self.add(part))?;
                for piece in self.pieces.drain(start..) {
                    let Piece::Word(part) = piece else { bail!("a mark is inside a word") };
                    word.extend(part);
                }
                self.pieces.push(Piece::Word(word));
            }
            Node::Choice(choices) => {
                let mut draw = self.rng.u32(..choices.iter().map(|choice| choice.0).sum::<u32>());
                for (weight, choice) in choices {
                    match draw.checked_sub(*weight) {
                        Some(rest) => draw = rest,
                        None => return self.add(choice),
                    }
                }
            }
            Node::Repeat(times, part) => {
                let count = match times {
                    Times::Between(range) | Times::Counted(range) => self.rng.i64(range.clone()),
                    Times::AsBefore => self.last_count,
                };
                if let Times::Counted(_) = times {
                    self.add_number(count);
                }
                (0..count).try_for_each(|_| self.add(part))?;
                self.last_count = count;
            }
        }
        Ok(())
    }

    fn add_number(&mut self, number: i64) {
        self.pieces.push(Piece::Word(number.to_string().into_bytes()));
    }
}

/// What is left of a line.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    const MARKS: [char; 4] = ['!', '?', '@', ';'];
    const CLOSERS: [char; 4] = ['|', ')', ']', '}'];

    fn line(mut self) -> Result<Vec<(u32, Node)>> {
        let choices = self.choices()?;
        ensure!(self.0.is_empty(), "unexpected `{}`", self.0);
        Ok(choices)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    /// Takes the text up to the next `end`, if `parse` can make something of it.
    fn take<T>(&mut self, end: &str, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (text, rest) = self.0.split_once(end)?;
        parse(text).inspect(|_| self.0 = rest)
    }

    fn choices(&mut self) -> Result<Vec<(u32, Node)>> {
        let mut choices = Vec::new();
        loop {
            let weight = self.take("* ", |text| text.trim().parse().ok()).unwrap_or(1);
            choices.push((weight, self.sequence()?));
            if !self.eat("|") {
                return Ok(choices);
            }
        }
    }

    fn sequence(&mut self) -> Result<Node> {
        let mut parts = Vec::new();
        loop {
            self.0 = self.0.trim_start();
            match self.0.chars().next() {
                Some(mark) if Self::MARKS.contains(&mark) => {
                    self.0 = &self.0[1..];
                    parts.push(Node::Mark(mark));
                }
                Some(next) if !Self::CLOSERS.contains(&next) => parts.push(self.word()?),
                _ => return Ok(Node::Sequence(parts)),
            }
        }
    }

    fn word(&mut self) -> Result<Node> {
        let mut parts = vec![self.part()?];
        while self.0.starts_with(|next| next != ' ' && !Self::CLOSERS.contains(&next)) {
            parts.push(self.part()?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Node::Joined(parts) })
    }

    fn part(&mut self) -> Result<Node> {
        if self.eat("(") {
            self.enclosed(")")
        } else if self.eat("[") {
            Ok(Node::Choice(vec![(1, self.enclosed("]")?), (1, Node::Sequence(Vec::new()))]))
        } else if self.eat("{") {
            self.repeat(Times::Between)
        } else if self.eat("#{") {
            self.repeat(Times::Counted)
        } else if self.eat("={") {
            self.repeat(|_| Times::AsBefore)
        } else if self.eat("<") {
            let name = self.take(">", Some).context("`>` is missing")?;
            Ok(range(name).map_or_else(|| Node::Rule(name.into()), Node::Number))
        } else if self.eat("\"") {
            let text = self.take("\"", Some).context("a quote is not closed")?;
            let word = words::split(format!("\"{text}\"").as_bytes()).ok().context("bad escape")?;
            Ok(Node::Word(word.concat()))
        } else {
            let len = self.0.find(|next| " \"<()[]{}|".contains(next)).unwrap_or(self.0.len());
            let (word, rest) = self.0.split_at(len);
            self.0 = rest;
            Ok(Node::Word(word.into()))
        }
    }

    fn repeat(&mut self, times: fn(RangeInclusive<i64>) -> Times) -> Result<Node> {
        let range = self.take(" ", range).unwrap_or(1..=3);
        Ok(Node::Repeat(times(range), Box::new(self.enclosed("}")?)))
    }

    fn enclosed(&mut self, closer: &str) -> Result<Node> {
        let choices = self.choices()?;
        ensure!(self.eat(closer), "`{closer}` is missing");
        Ok(Node::Choice(choices))
    }
}

fn range(text: &str) -> Option<RangeInclusive<i64>> {
    let (least, most) = text.split_once("..")?;
    Some(least.parse().ok()?..=most.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_join_and_counts_carry_over() {
        let mut grammar = Grammar::default();
        grammar.add("group", "key = k<7..7>\n!CMD #{2..2 <key>} ={\"a b\"}\n    ; END").unwrap();
        let show = |piece| match piece {
            Piece::Word(word) => String::from_utf8(word).unwrap(),
            Piece::Mark(mark) => mark.into(),
        };
        let pieces = grammar.expand("group", &mut Rng::with_seed(0)).unwrap();
        let pieces: Vec<_> = pieces.into_iter().map(show).collect();
        assert_eq!(pieces, ["!", "CMD", "2", "k7", "k7", "a b", "a b", ";", "END"]);
    }
}
