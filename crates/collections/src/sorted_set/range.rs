//! Walking a range of ranks, from either end.

use std::ops::Range;

use smallvec::SmallVec;

use super::run::{self, Entry};
use super::{MOST_PACKED, Scored, SortedSet};

/// The members at a range of ranks.
pub struct Walk<'a> {
    set: SortedSet<'a>,
    /// The ranks that are not in `offsets` yet.
    ranks: Range<usize>,
    reverse: bool,
    run: &'a [u8],
    /// The entries of `run` that are yet to come, the next one last.
    offsets: SmallVec<[u16; MOST_PACKED]>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(set: SortedSet<'a>, ranks: Range<usize>, reverse: bool) -> Self {
        Self { set, ranks, reverse, run: &[], offsets: SmallVec::new() }
    }

    fn next_run(&mut self) {
        let (body, wanted) = (self.set.0, self.ranks.len());
        let rank = if self.reverse { self.ranks.end - 1 } else { self.ranks.start };
        let (node, index) = self.set.select(rank);
        let offsets = run::entries(body, node).map(|entry| entry.start as u16);
        self.run = body.get(node);
        if self.reverse {
            self.offsets.extend(offsets.take(index + 1).skip((index + 1).saturating_sub(wanted)));
            self.ranks.end -= self.offsets.len();
        } else {
            self.offsets.extend(offsets.skip(index).take(wanted));
            self.offsets.reverse();
            self.ranks.start += self.offsets.len();
        }
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        if self.offsets.is_empty() && !self.ranks.is_empty() {
            self.next_run();
        }
        Some(Entry::at(self.run, self.offsets.pop()?.into()).scored(self.set.0))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.ranks.len() + self.offsets.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Walk<'_> {}
