//! Entry IDs, as clients write them: `milliseconds-sequence`.

use std::ops::RangeInclusive;

use ebb_collections::StreamId;
use ebb_resp::Reply;

use crate::commands::prelude::*;
use crate::error::until_nul;

const INVALID: Error = Error::fixed("ERR Invalid stream ID specified as stream command argument");
const LONGEST: usize = 127;

fn number(text: &str) -> Result<u64> {
    text.trim_ascii_start().parse().map_err(|_| INVALID)
}

/// The milliseconds, and the text of the sequence if there is any.
fn split(text: &[u8]) -> Result<(u64, Option<&str>)> {
    let text = str::from_utf8(until_nul(text)).ok().filter(|_| text.len() <= LONGEST);
    let mut parts = text.ok_or(INVALID)?.splitn(2, '-');
    Ok((number(parts.next().unwrap_or_default())?, parts.next()))
}

fn with_default(text: &[u8], sequence: u64) -> Result<StreamId> {
    let (millis, given) = split(text)?;
    Ok(StreamId { millis, sequence: given.map_or(Ok(sequence), number)? })
}

/// One ID. A missing sequence is zero.
pub fn exact(text: &[u8]) -> Result<StreamId> {
    with_default(text, 0)
}

/// An ID, `-` or `+`. A missing sequence is `sequence`.
pub fn bound(text: &[u8], sequence: u64) -> Result<StreamId> {
    match until_nul(text) {
        b"-" => Ok(StreamId::ZERO),
        b"+" => Ok(StreamId::MAX),
        _ => with_default(text, sequence),
    }
}

/// The first ID of an interval. After `(` the one given is left out.
pub fn start(text: &[u8]) -> Result<StreamId> {
    match text {
        [b'(', id @ ..] => exact(id)?.next().ok_or_else(|| err!("invalid start ID for the interval")),
        _ => bound(text, 0),
    }
}

pub fn interval(first: &[u8], last: &[u8]) -> Result<RangeInclusive<StreamId>> {
    Ok(start(first)?..=match last {
        [b'(', id @ ..] => {
            with_default(id, u64::MAX)?.previous().ok_or_else(|| err!("invalid end ID for the interval"))?
        }
        _ => bound(last, u64::MAX)?,
    })
}

/// All the IDs above one.
pub fn after(id: StreamId) -> RangeInclusive<StreamId> {
    id.next().map_or(StreamId::MAX..=StreamId::ZERO, |next| next..=StreamId::MAX)
}

/// What XADD is told of the ID of its entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    /// `*`.
    Any,
    /// `milliseconds-*`.
    At(u64),
    Given(StreamId),
}

impl NewId {
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text == b"*" {
            return Ok(Self::Any);
        }
        match split(text)? {
            (millis, Some("*")) => Ok(Self::At(millis)),
            _ => exact(text).map(Self::Given),
        }
    }

    /// The ID of an entry that follows `last`, at the time `now_millis`.
    pub fn resolve(self, last: StreamId, now_millis: u64) -> Result<StreamId> {
        let least = last
            .next()
            .ok_or_else(|| err!("The stream has exhausted the last possible ID, unable to add more items"))?;
        let first_at = |millis| least.max(StreamId { millis, sequence: 0 });
        match self {
            Self::Any => Ok(first_at(now_millis)),
            Self::At(millis) if millis >= least.millis => Ok(first_at(millis)),
            Self::Given(id) if id >= least => Ok(id),
            _ => Err(err!("The ID specified in XADD is equal or smaller than the target stream top item")),
        }
    }
}

pub fn write(reply: &mut Reply, id: StreamId) {
    let (mut text, mut len) = ([b'-'; 42], 0);
    for part in [id.millis, id.sequence] {
        let mut digits = itoa::Buffer::new();
        let digits = digits.format(part).as_bytes();
        text[len..][..digits.len()].copy_from_slice(digits);
        len += digits.len() + 1;
    }
    reply.bulk(&text[..len - 1]);
}

/// The remaining arguments, which are all checked before any is used.
pub fn all(args: &mut Args) -> Result<Vec<StreamId>> {
    args.rest().map(exact).collect()
}
