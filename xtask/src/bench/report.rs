//! Measures, their targets, and the Markdown table that shows both.

use std::fmt;

use super::data::MB;
use super::lab::{EBB, greatest};

#[derive(Clone, Copy)]
pub enum Unit {
    /// Operations per server CPU-second.
    Rate,
    Count,
    Bytes,
    /// Bytes, shown in MB.
    Memory,
    /// Seconds; infinite for what did not happen while it was watched.
    Time,
    /// A fraction, shown as a percentage.
    Share,
    Ratio,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Rate if value < 10e3 => format!("{value:.0}"),
            Self::Rate => format!("{:.0}k", value / 1e3),
            Self::Count => format!("{value:.0}"),
            Self::Bytes => format!("{value:.1} B"),
            Self::Memory => format!("{:.1} MB", value / MB as f64),
            Self::Time if value.is_infinite() => "not reached".into(),
            Self::Time if value < 0.1 => format!("{:.2} ms", value * 1e3),
            Self::Time => format!("{value:.2} s"),
            Self::Share if value.abs() < 0.1 => format!("{:.2}%", value * 100.0),
            Self::Share => format!("{:.1}%", value * 100.0),
            Self::Ratio => format!("{value:.3}"),
        }
    }

    /// A measure in this unit, with no target yet.
    pub fn of(self, name: impl Into<String>) -> Measure {
        Measure { name: name.into(), unit: self, target: None }
    }
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
    TimesBetterPeer(f64),
}

pub struct Measure {
    name: String,
    unit: Unit,
    target: Option<Target>,
}

impl Measure {
    pub fn at_most(self, value: f64) -> Self {
        Self { target: Some(Target::AtMost(value)), ..self }
    }

    pub fn at_least(self, value: f64) -> Self {
        Self { target: Some(Target::AtLeast(value)), ..self }
    }

    pub fn times_better_peer(self, factor: f64) -> Self {
        Self { target: Some(Target::TimesBetterPeer(factor)), ..self }
    }
}

pub struct Row {
    pub measure: Measure,
    /// By the name of the server.
    pub values: Vec<(&'static str, f64)>,
}

impl Row {
    fn value(&self, server: &str) -> Option<f64> {
        self.values.iter().find(|(name, _)| *name == server).map(|&(_, value)| value)
    }

    /// How many times as fast as the better peer Ebb is.
    pub fn ratio(&self) -> Option<f64> {
        let speed = |value: f64| match (self.measure.unit, self.measure.target) {
            (Unit::Rate, _) => value,
            (Unit::Time, Some(Target::TimesBetterPeer(_))) => 1.0 / value,
            _ => f64::NAN,
        };
        let peers = self.values.iter().filter(|(name, _)| *name != EBB).map(|&(_, value)| speed(value));
        Some(speed(self.value(EBB)?) / greatest(peers)).filter(|ratio| !ratio.is_nan())
    }

    /// The target, and whether it is met.
    fn verdict(&self) -> [String; 2] {
        let (unit, ebb) = (self.measure.unit, self.value(EBB));
        let (target, met) = match self.measure.target {
            None => return Default::default(),
            Some(Target::AtMost(most)) => (format!("≤ {}", unit.show(most)), ebb.map(|value| value <= most)),
            Some(Target::AtLeast(least)) => (format!("≥ {}", unit.show(least)), ebb.map(|value| value >= least)),
            Some(Target::TimesBetterPeer(factor)) => {
                (format!("≥ {factor}x"), self.ratio().map(|ratio| ratio >= factor))
            }
        };
        [target, met.map_or("no peer run", |met| if met { "yes" } else { "**no**" }).into()]
    }
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Row>,
    notes: Vec<String>,
}

impl Table {
    pub fn add(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.rows.extend(rows);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.notes.is_empty()
    }

    /// The heading and the rows. Only columns that have something to show are made.
    fn cells(&self) -> Vec<Vec<String>> {
        let mut servers = Vec::new();
        for &(name, _) in self.rows.iter().flat_map(|row| &row.values) {
            if !servers.contains(&name) {
                servers.push(name);
            }
        }
        let has_ratios = self.rows.iter().any(|row| row.ratio().is_some());
        let heading = ["measure"].into_iter().chain(servers.iter().copied());
        let heading = heading.chain(has_ratios.then_some("ratio")).chain(["target", "met"]);
        let mut lines = vec![heading.map(String::from).collect()];
        for row in &self.rows {
            let mut cells = vec![row.measure.name.clone()];
            let show = |value| row.measure.unit.show(value);
            cells.extend(servers.iter().map(|name| row.value(name).map_or_default(show)));
            if has_ratios {
                cells.push(row.ratio().map_or_default(|ratio| format!("{ratio:.2}x")));
            }
            cells.extend(row.verdict());
            lines.push(cells);
        }
        lines
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let [heading, rows @ ..] = &self.cells()[..]
            && !rows.is_empty()
        {
            writeln!(f, "\n| {} |\n|{}", heading.join(" | "), "---|".repeat(heading.len()))?;
            rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "- {note}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_judged_against_the_better_peer() {
        let mut table = Table::default();
        let values = vec![(EBB, 300e3), ("Redis", 100e3), ("Valkey", 200e3)];
        table.add([Row { measure: Unit::Rate.of("GET").times_better_peer(2.0), values }]);
        assert!(table.to_string().contains("| GET | 300k | 100k | 200k | 1.50x | ≥ 2x | **no** |"));
    }
}
