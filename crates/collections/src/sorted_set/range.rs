//! Walking a range of ranks, from either end.

use std::ops::Range;

use smallvec::SmallVec;

use super::run::{self, Entry};
use super::{MOST_PACKED, Scored, SortedSet};

/// The members at a range of ranks.
pub struct Walk<'a> {
    set: SortedSet<'a>,
    /// The ranks that are yet to come.
    ranks: Range<usize>,
    reverse: bool,
    run: &'a [u8],
    /// Going up: the next entry of `run`.
    at: usize,
    /// Going down: the entries of `run` that are yet to come, since a run can only be read upwards.
    offsets: SmallVec<u16, MOST_PACKED>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(set: SortedSet<'a>, ranks: Range<usize>, reverse: bool) -> Self {
        Self { set, ranks, reverse, run: &[], at: 0, offsets: SmallVec::new() }
    }

    /// Spares a walk upwards the search for its first entry.
    pub(super) fn resume(self, run: &'a [u8], at: usize) -> Self {
        Self { run, at, ..self }
    }

    fn enter_run(&mut self, rank: usize) {
        let (body, (node, index)) = (self.set.0, self.set.select(rank));
        self.run = body.get(node);
        if self.reverse {
            let offsets = run::entries(body, node).map(|entry| entry.start as u16);
            self.offsets.extend(offsets.take(index + 1).skip(index.saturating_sub(self.ranks.len())));
        } else {
            self.at = run::offset(body, node, index);
        }
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        let rank = if self.reverse { self.ranks.next_back() } else { self.ranks.next() }?;
        if if self.reverse { self.offsets.is_empty() } else { self.at == self.run.len() } {
            self.enter_run(rank);
        }
        let entry = Entry::at(self.run, if self.reverse { self.offsets.pop()?.into() } else { self.at });
        self.at = entry.end;
        Some(entry.scored(self.set.0))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl ExactSizeIterator for Walk<'_> {}
