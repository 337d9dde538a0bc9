//! Reading: lengths and strings here, and the values that are made of them in the modules below.

mod collections;
mod input;
mod packed;
mod stream;

use ebb_collections::BlockLimits;
use ebb_store::{BodyMut, Kind};

use self::input::Input;
pub use self::input::Text;
use crate::error::{Error, Result, ensure};
use crate::format::{Layout, ValueType, prefix};

/// At best, 3 bytes of LZF stand for 264.
const LZF_BEST_RATIO: u64 = 88;
/// How much more may expand before [`Limits::has_room`] is asked again.
const ROOM_STEP: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// The most bytes that a compressed string may expand to.
    pub longest_string: usize,
    /// Whether there is room for all that a reader has expanded, with what it is about to.
    pub has_room: &'a dyn Fn(usize) -> bool,
    pub stream_blocks: BlockLimits,
}

#[derive(Clone)]
pub struct Reader<'a> {
    input: Input<'a>,
    limits: Limits<'a>,
    expanded: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], limits: Limits<'a>) -> Self {
        Self { input: Input(bytes), limits, expanded: 0 }
    }

    /// What has not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.input.0
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.input.byte()
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.input.array()
    }

    /// A length, or any other unsigned number.
    #[inline]
    pub fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    fn length_from(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            ..prefix::LEN_14 => first.into(),
            prefix::LEN_14..prefix::LEN_32 => u16::from_be_bytes([first - prefix::LEN_14, self.byte()?]).into(),
            prefix::LEN_32 => u32::from_be_bytes(self.input.array()?).into(),
            prefix::LEN_64 => u64::from_be_bytes(self.input.array()?),
            _ => return Err(Error::Damaged("a length has an unknown form")),
        })
    }

    /// A time in Unix milliseconds.
    pub fn millis(&mut self) -> Result<i64> {
        self.input.int(8)
    }

    /// A key, a library's code, or a value of the string type.
    #[inline]
    pub fn string(&mut self) -> Result<Text<'a>> {
        Ok(match self.byte()? {
            prefix::INT_8 => self.input.int(1)?.into(),
            prefix::INT_16 => self.input.int(2)?.into(),
            prefix::INT_32 => self.input.int(4)?.into(),
            prefix::LZF => Text::Expanded(self.decompress()?),
            first => {
                let len = self.length_from(first)?;
                Text::Stored(self.input.take(len)?)
            }
        })
    }

    fn decompress(&mut self) -> Result<Vec<u8>> {
        const WRONG: &str = "a compressed string does not expand to its stated length";
        let (stored_len, len) = (self.length()?, self.length()?);
        let stored = self.input.take(stored_len)?;
        ensure(len <= stored_len.saturating_mul(LZF_BEST_RATIO), WRONG)?;
        let len = usize::try_from(len).ok().filter(|&len| len <= self.limits.longest_string);
        let len = len.ok_or(Error::LongString)?;
        self.expand(len)?;
        let mut bytes = input::with_capacity(len)?;
        bytes.resize(len, 0);
        ensure(lzf_rust::decompress(stored, &mut bytes).is_ok_and(|got| got == len), WRONG)?;
        Ok(bytes)
    }

    /// Accounts for memory that the size of the input does not show.
    fn expand(&mut self, bytes: usize) -> Result {
        let steps = self.expanded / ROOM_STEP;
        self.expanded = self.expanded.saturating_add(bytes);
        if self.expanded / ROOM_STEP == steps || (self.limits.has_room)(self.expanded) {
            Ok(())
        } else {
            Err(Error::NoRoom)
        }
    }

    /// Reads a count, and then that many of something. Each takes some input, so a false count soon runs out.
    fn repeat(&mut self, mut read: impl FnMut(&mut Self) -> Result) -> Result {
        (0..self.length()?).try_for_each(|_| read(self))
    }

    /// Reads a value of any type but string into an empty body, which must be thrown away if this fails.
    ///
    /// Fields that are past their deadlines are kept, to expire as any others do.
    pub fn collection(&mut self, value_type: ValueType, body: BodyMut) -> Result {
        match (value_type.kind(), value_type.layout) {
            (_, Layout::Stream(era)) => stream::read(self, era, body),
            (Kind::List, layout) => collections::list(self, layout, body),
            (Kind::Set, layout) => collections::set(self, layout, body),
            (Kind::SortedSet, layout) => collections::sorted_set(self, layout, body),
            (Kind::Hash, layout) => collections::hash(self, layout, body),
            (Kind::String | Kind::Stream, _) => Err(Error::Damaged("a string is no collection")),
        }
    }
}
