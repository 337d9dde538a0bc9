//! Sequences that are packed into one string. Sizes and counts are little-endian.
//!
//! ```text
//! intset     width: 4   count: 4                      integers in ascending order
//! ziplist    size: 4    last's offset: 4   count: 2   (length of the one before, element) ...   0xff
//! listpack   size: 4    count: 2                      (element, its length) ...                 0xff
//! ```

use super::input::{Input, Text};
use crate::error::{Error, Result, ensure};
use crate::format::{MANY, PACKED_END, Packing, back_len, back_len_width};

const UNKNOWN_FORM: Error = Error::Damaged("a packed element has an unknown form");
/// Says that the length of a ziplist's previous element takes four more bytes.
const LONG_PREVIOUS: u8 = 0xfe;

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Int(i64),
}

enum State {
    Intset { width: u8, previous: Option<i64> },
    Ziplist { previous_len: usize, last_len: Option<usize> },
    Listpack,
}

pub struct Packed<'a> {
    elements: Input<'a>,
    state: State,
    stated_count: Option<u64>,
    count: u64,
}

impl<'a> Packed<'a> {
    /// Calls `read` until it has taken every element, and checks the header against them.
    pub fn read_all(bytes: &'a [u8], packing: Packing, mut read: impl FnMut(&mut Self) -> Result) -> Result {
        let outcome = Self::open(bytes, packing).and_then(|mut packed| {
            while !packed.is_empty() {
                read(&mut packed)?;
            }
            packed.finish()
        });
        // The string is all there, so more input would not help.
        ensure(outcome != Err(Error::Truncated), "a packed sequence ends too soon")?;
        outcome
    }

    fn open(bytes: &'a [u8], packing: Packing) -> Result<Self> {
        let mut input = Input(bytes);
        let first = u32::from_le_bytes(input.array()?) as usize;
        if packing == Packing::Intset {
            ensure(matches!(first, 2 | 4 | 8), "an intset has an unknown width")?;
            let stated_count = Some(u32::from_le_bytes(input.array()?).into());
            let state = State::Intset { width: first as u8, previous: None };
            return Ok(Self { elements: input, state, stated_count, count: 0 });
        }
        let is_whole = first == bytes.len() && input.0.split_off_last() == Some(&PACKED_END);
        ensure(is_whole, "a packed sequence is not of its stated size")?;
        let state = if packing == Packing::Ziplist {
            let last_offset = u32::from_le_bytes(input.array()?) as usize;
            State::Ziplist { previous_len: 0, last_len: (first - 1).checked_sub(last_offset) }
        } else {
            State::Listpack
        };
        let stated = u16::from_le_bytes(input.array()?);
        Ok(Self { elements: input, state, stated_count: (stated != MANY).then_some(stated.into()), count: 0 })
    }

    fn finish(self) -> Result {
        if let State::Ziplist { previous_len, last_len } = self.state {
            ensure(last_len == Some(previous_len), "a ziplist misplaces its last element")?;
        }
        let is_right = self.stated_count.is_none_or(|stated| stated == self.count);
        ensure(is_right, "a packed sequence is not of its stated length")
    }

    pub fn is_empty(&self) -> bool {
        self.elements.0.is_empty()
    }

    #[inline]
    pub fn element(&mut self) -> Result<Element<'a>> {
        self.count += 1;
        let input = &mut self.elements;
        let before = input.0.len();
        match &mut self.state {
            State::Intset { width, previous } => {
                let number = input.int(*width)?;
                ensure(previous.replace(number) < Some(number), "an intset is out of order")?;
                Ok(Element::Int(number))
            }
            State::Ziplist { previous_len, .. } => {
                let stated = match input.byte()? {
                    PACKED_END => return Err(UNKNOWN_FORM),
                    LONG_PREVIOUS => u32::from_le_bytes(input.array()?),
                    short => short.into(),
                };
                ensure(stated as usize == *previous_len, "a ziplist's lengths disagree")?;
                let element = ziplist_element(input)?;
                *previous_len = before - input.0.len();
                Ok(element)
            }
            State::Listpack => {
                let element = listpack_element(input)?;
                let len = before - input.0.len();
                // Where the length just fills its bytes, Redis 7.2 and earlier put a zero in front.
                let width = back_len_width(len + usize::from(input.0.first() == Some(&0)));
                let stated = input.take(width as u64)?.iter().copied();
                ensure(stated.eq(back_len(len, width)), "a listpack's lengths disagree")?;
                Ok(element)
            }
        }
    }

    #[inline]
    pub fn text(&mut self) -> Result<Text<'a>> {
        Ok(match self.element()? {
            Element::Bytes(bytes) => Text::Stored(bytes),
            Element::Int(number) => number.into(),
        })
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64> {
        match self.element()? {
            Element::Int(number) => Ok(number),
            Element::Bytes(_) => Err(Error::Damaged("a string stands where a number belongs")),
        }
    }
}

fn ziplist_element<'a>(input: &mut Input<'a>) -> Result<Element<'a>> {
    let len = match input.byte()? {
        first @ ..0x40 => first.into(),
        first @ 0x40..0x80 => u16::from_be_bytes([first & 0x3f, input.byte()?]).into(),
        0x80 => u32::from_be_bytes(input.array()?).into(),
        0xfe => return input.int(1).map(Element::Int),
        0xc0 => return input.int(2).map(Element::Int),
        0xf0 => return input.int(3).map(Element::Int),
        0xd0 => return input.int(4).map(Element::Int),
        0xe0 => return input.int(8).map(Element::Int),
        first @ 0xf1..=0xfd => return Ok(Element::Int((first - 0xf1).into())),
        _ => return Err(UNKNOWN_FORM),
    };
    input.take(len).map(Element::Bytes)
}

#[inline]
fn listpack_element<'a>(input: &mut Input<'a>) -> Result<Element<'a>> {
    let len = match input.byte()? {
        first @ ..0x80 => return Ok(Element::Int(first.into())),
        first @ 0x80..0xc0 => (first & 0x3f).into(),
        first @ 0xc0..0xe0 => {
            let signed_13_bits = i16::from_be_bytes([first, input.byte()?]) << 3 >> 3;
            return Ok(Element::Int(signed_13_bits.into()));
        }
        first @ 0xe0..0xf0 => u16::from_be_bytes([first & 0x0f, input.byte()?]).into(),
        0xf0 => u32::from_le_bytes(input.array()?).into(),
        first @ 0xf1..=0xf3 => return input.int(first - 0xf1 + 2).map(Element::Int),
        0xf4 => return input.int(8).map(Element::Int),
        _ => return Err(UNKNOWN_FORM),
    };
    input.take(len).map(Element::Bytes)
}
