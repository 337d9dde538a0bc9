//! Makes sequences of commands from the templates, and spoils some of them.

use std::fs;

use anyhow::Result;
use fastrand::Rng;

use super::command::{Command, Step};
use super::grammar::{Grammar, Piece};
use crate::install;

/// One command in this many is spoilt.
const SPOIL_EVERY: usize = 8;

pub struct Templates {
    grammar: Grammar,
    pub groups: Vec<String>,
}

impl Templates {
    pub fn load() -> Result<Self> {
        let (mut grammar, mut groups) = (Grammar::default(), Vec::new());
        for file in fs::read_dir(install::source("interop/templates"))? {
            let path = file?.path();
            let group = path.file_stem().unwrap_or_default().display().to_string();
            grammar.add(&group, &fs::read_to_string(path)?)?;
            if grammar.defines(&group) {
                groups.push(group);
            }
        }
        groups.sort();
        Ok(Self { grammar, groups })
    }

    /// A form as it is written.
    pub fn step(&self, rule: &str, rng: &mut Rng) -> Result<Step> {
        let (mut step, mut command) = (Step::new(), Command::default());
        for piece in self.grammar.expand(rule, rng)? {
            match piece {
                Piece::Word(word) => command.words.push(word),
                Piece::Mark('!') => command.fixed = true,
                Piece::Mark('?') => command.loose = true,
                Piece::Mark('@') => command.on_second_connection = true,
                Piece::Mark(_) => step.push(std::mem::take(&mut command)),
            }
        }
        step.push(command);
        Ok(step)
    }

    pub fn sequence(&self, group: &str, len: usize, rng: &mut Rng) -> Result<Vec<Step>> {
        let mut steps = (0..len).map(|_| self.step(group, rng)).collect::<Result<Vec<_>>>()?;
        let mut originals = steps.concat();
        originals.retain(|command| !command.fixed);
        for command in steps.iter_mut().flatten() {
            if !command.fixed && rng.usize(..SPOIL_EVERY) == 0 {
                self.spoil(command, &originals, rng)?;
            }
        }
        Ok(steps)
    }

    fn spoil(&self, command: &mut Command, others: &[Command], rng: &mut Rng) -> Result<()> {
        let bad = self.step("bad", rng)?.remove(0).words.concat();
        let words = &mut command.words;
        let Some(index) = rng.choice(1..words.len()) else {
            words.push(bad);
            return Ok(());
        };
        match rng.usize(..8) {
            0 => drop(words.remove(index)),
            1 => words.truncate(index),
            2 => words.insert(index, words[index].clone()),
            3 => words.push(bad),
            // The options of another use of the command, which may repeat or contradict these.
            4 => {
                let alike: Vec<_> = others.iter().filter(|it| it.words[0] == words[0]).collect();
                let other = &alike[rng.usize(..alike.len())].words[1..];
                words.extend_from_slice(&other[other.len().saturating_sub(rng.usize(1..=3))..]);
            }
            _ => words[index] = bad,
        }
        Ok(())
    }

    /// Enough unspoilt commands to show every form.
    pub fn samples(&self) -> Result<Vec<Command>> {
        let (mut rng, mut samples) = (Rng::with_seed(0), Vec::new());
        for group in &self.groups {
            for _ in 0..1000 {
                samples.extend(self.step(group, &mut rng)?.into_iter().take(8));
            }
        }
        Ok(samples)
    }
}
