//! A list's elements, laid end to end. Each has its length on both sides, so a run can be read from either end.
//!
//! ```text
//! length         bytes           length          up to 127 bytes
//! LONG + high    low bytes low   LONG + high     up to LONGEST
//! SPILLED        node            SPILLED         anything longer, which has a node of its own
//! ```

use ebb_store::{Body, BodyMut, NodeId};

use super::End;
use crate::bytes::{self, Fixed};

const LONG: u8 = 0x80;
const SPILLED: u8 = 0xff;
const LONGEST: usize = 2047;

/// An element as it is stored.
#[derive(Clone, Copy)]
pub struct Element<'a>(pub &'a [u8]);

impl<'a> Element<'a> {
    #[inline(always)]
    pub fn spill(self) -> Option<NodeId> {
        (self.0[0] == SPILLED).then(|| NodeId::load(&self.0[1..]))
    }

    #[inline(always)]
    pub fn value(self, body: Body<'a>) -> &'a [u8] {
        let margin = if self.0[0] < LONG { 1 } else { 2 };
        self.spill().map_or_else(|| &self.0[margin..self.0.len() - margin], |node| body.get(node))
    }
}

/// The elements of a run, from one end.
#[derive(Clone)]
pub struct Elements<'a> {
    pub rest: &'a [u8],
    pub from: End,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        let (run, last) = (self.rest, self.rest.len().checked_sub(1)?);
        let inward = |step: usize| run[if self.from == End::Head { step } else { last - step }];
        let size = match inward(0) {
            len @ ..LONG => usize::from(len) + 2,
            SPILLED => NodeId::LEN + 2,
            high => (usize::from(high - LONG) << 8 | usize::from(inward(1))) + 4,
        };
        match self.from {
            End::Head => self.rest.split_off(..size),
            End::Tail => self.rest.split_off(run.len() - size..),
        }
        .map(Element)
    }
}

/// A value on its way into a run.
pub struct Encoded<'a> {
    value: &'a [u8],
    spill: Option<NodeId>,
}

impl<'a> Encoded<'a> {
    #[inline(always)]
    pub fn new(body: &mut BodyMut, value: &'a [u8]) -> Self {
        Self { value, spill: (value.len() > LONGEST).then(|| bytes::add_node(body, &[value])) }
    }

    #[inline(always)]
    pub fn is_spilled(&self) -> bool {
        self.spill.is_some()
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        match self.value.len() {
            _ if self.is_spilled() => NodeId::LEN + 2,
            len if len < LONG.into() => len + 2,
            len => len + 4,
        }
    }

    #[inline(always)]
    pub fn write(&self, gap: &mut [u8]) {
        let [low, high, ..] = self.value.len().to_le_bytes();
        match self.spill {
            Some(node) => bytes::fill(gap, &[&[SPILLED], &node.0.to_le_bytes(), &[SPILLED]]),
            None if self.value.len() < LONG.into() => bytes::fill(gap, &[&[low], self.value, &[low]]),
            None => bytes::fill(gap, &[&[LONG + high, low], self.value, &[low, LONG + high]]),
        }
    }
}
