//! The two ends of a range, in each of three syntaxes.

use std::ops::{Bound, Range};

use ebb_collections::{Members, SortedSet};
use ebb_resp::number::parse_f64;

use super::End;
use crate::args;
use crate::commands::prelude::*;
use crate::commands::sequence::index_range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

#[derive(Clone, Copy)]
pub enum Interval<'a> {
    /// Both inclusive, and counted from the far end if negative.
    Rank(i64, i64, End),
    Score(Bound<f64>, Bound<f64>),
    Lex(Bound<&'a [u8]>, Bound<&'a [u8]>),
    Empty,
}

impl<'a> Interval<'a> {
    /// `start` is the end of the range that is nearer to `from`.
    pub fn parse(by: By, from: End, start: &'a [u8], stop: &'a [u8]) -> Result<Self> {
        let (min, max) = if from == End::Lowest { (start, stop) } else { (stop, start) };
        Ok(match by {
            By::Rank => Self::Rank(args::int(start)?, args::int(stop)?, from),
            By::Score => Self::Score(score_bound(min)?, score_bound(max)?),
            By::Lex => match (lex_bound(min)?, lex_bound(max)?) {
                _ if min == b"+" || max == b"-" => Self::Empty,
                (min, max) => Self::Lex(min, max),
            },
        })
    }

    pub fn ranks(self, set: SortedSet) -> Range<usize> {
        match self {
            Self::Rank(start, stop, from) => {
                let ranks = index_range(start, stop, set.len());
                window(0..set.len(), from, ranks.start, ranks.len())
            }
            Self::Score(min, max) => set.ranks_by_score(min, max),
            Self::Lex(min, max) => set.ranks_by_member(min, max),
            Self::Empty => 0..0,
        }
    }
}

/// At most `count` of `ranks`, after the `offset` that are nearest to one end.
pub fn window(ranks: Range<usize>, from: End, offset: usize, count: usize) -> Range<usize> {
    let offset = offset.min(ranks.len());
    let count = count.min(ranks.len() - offset);
    match from {
        End::Lowest => ranks.start + offset..ranks.start + offset + count,
        End::Highest => ranks.end - offset - count..ranks.end - offset,
    }
}

/// Unlike a score, a bound may be empty, start with spaces, go on after a NUL, or overflow.
fn score_bound(text: &[u8]) -> Result<Bound<f64>> {
    let text = crate::error::until_nul(text);
    let digits = text.strip_prefix(b"(").unwrap_or(text);
    let lenient = || str::from_utf8(digits.trim_ascii_start()).ok()?.parse().ok();
    let score = if digits.is_empty() { Some(0.0) } else { parse_f64(digits).or_else(lenient) };
    let score = score.filter(|score| !score.is_nan()).ok_or_else(|| err!("min or max is not a float"))?;
    Ok(if digits.len() < text.len() { Bound::Excluded(score) } else { Bound::Included(score) })
}

fn lex_bound(text: &[u8]) -> Result<Bound<&[u8]>> {
    match text {
        b"-" | b"+" => Ok(Bound::Unbounded),
        [b'[', member @ ..] => Ok(Bound::Included(member)),
        [b'(', member @ ..] => Ok(Bound::Excluded(member)),
        _ => Err(err!("min or max not valid string range item")),
    }
}
