//! A command's arguments, read from left to right.

use std::ops::RangeInclusive;

use ebb_resp::Request;
use ebb_resp::number::{parse_f64, parse_i64};
use ebb_store::{Key, KeyHash, KeyHasher};

use crate::error::{Error, Result, err, excerpt};

/// Reading past the end is a syntax error. A clone reads on from the same place.
#[derive(Clone)]
pub struct Args<'a> {
    request: Request<'a>,
    next: usize,
    hasher: &'a KeyHasher,
    /// The hash of argument 1, where it was needed for prefetching.
    first_hash: Option<KeyHash>,
}

/// An argument in lower case, for matching against options.
pub struct Word<'a> {
    /// As the client sent it.
    pub raw: &'a [u8],
    lower: [[u8; 8]; 3],
}

impl<'a> Word<'a> {
    #[inline]
    pub fn new(raw: &'a [u8]) -> Self {
        // Built in registers, since reading back bytes that were just stored one by one stalls the processor.
        let eight = |start: usize| {
            let bytes = raw.iter().skip(start).take(8).rev();
            bytes.fold(0, |word, byte| word << 8 | u64::from(byte.to_ascii_lowercase())).to_le_bytes()
        };
        Self { raw, lower: [eight(0), eight(8), eight(16)] }
    }
}

impl std::ops::Deref for Word<'_> {
    type Target = [u8];

    /// Empty for an argument too long to be an option.
    #[inline]
    fn deref(&self) -> &[u8] {
        self.lower.as_flattened().get(..self.raw.len()).unwrap_or_default()
    }
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(request: Request<'a>, next: usize, hasher: &'a KeyHasher, first_hash: Option<KeyHash>) -> Self {
        Self { request, next, hasher, first_hash }
    }

    /// The whole command, from its name on.
    pub fn request(&self) -> Request<'a> {
        self.request
    }

    /// The index in the request of the next argument.
    pub fn position(&self) -> usize {
        self.next
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.request.len() - self.next
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.remaining() == 0
    }

    #[inline]
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.request.get(self.next)
    }

    #[inline]
    pub fn optional(&mut self) -> Option<&'a [u8]> {
        self.peek().inspect(|_| self.next += 1)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.optional().ok_or(Error::SYNTAX)
    }

    #[inline(always)]
    pub fn key(&mut self) -> Result<Key<'a>> {
        let name = self.bytes()?;
        Ok(Key { name, hash: self.first_hash.filter(|_| self.next == 2).unwrap_or_else(|| self.hash(name)) })
    }

    #[inline(never)]
    fn hash(&self, name: &[u8]) -> KeyHash {
        self.hasher.key(name).hash
    }

    pub fn keys(&mut self, count: usize) -> Result<Vec<Key<'a>>> {
        (0..count).map(|_| self.key()).collect()
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64> {
        int(self.bytes()?)
    }

    /// An integer in `range`. Any other argument gives the `ERR` reply `message`.
    pub fn int_or(&mut self, range: RangeInclusive<i64>, message: &str) -> Result<i64> {
        parse_i64(self.bytes()?).filter(|value| range.contains(value)).ok_or_else(|| err!("{message}"))
    }

    /// An integer in `range`, with Redis's usual errors.
    pub fn int_in(&mut self, range: RangeInclusive<i64>) -> Result<i64> {
        let (value, (min, max)) = (self.int()?, range.into_inner());
        if value < min || value > max {
            return Err(err!("value is out of range, value must between {min} and {max}"));
        }
        Ok(value)
    }

    #[inline]
    pub fn float(&mut self) -> Result<f64> {
        parse_f64(self.bytes()?).ok_or(Error::NOT_FLOAT)
    }

    #[inline]
    pub fn word(&mut self) -> Option<Word<'a>> {
        self.optional().map(Word::new)
    }

    /// Takes the next argument if it is `option`, in any case.
    #[inline]
    pub fn flag(&mut self, option: &str) -> bool {
        let found = self.peek().is_some_and(|next| next.eq_ignore_ascii_case(option.as_bytes()));
        self.next += usize::from(found);
        found
    }

    /// Takes the next argument, which must name one of `options`.
    pub fn choice<T: Copy>(&mut self, options: &[(&str, T)]) -> Result<T> {
        options.iter().find(|(name, _)| self.flag(name)).map(|&(_, value)| value).ok_or(Error::SYNTAX)
    }

    /// Takes all that is left.
    #[inline]
    pub fn rest(&mut self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        self.request.skip(std::mem::replace(&mut self.next, self.request.len())).iter()
    }

    /// The error for a subcommand that is unknown, or has too many arguments.
    pub fn bad_subcommand(&self) -> Error {
        let [name, subcommand] = [0, 1].map(|index| excerpt(self.request.get(index).unwrap_or_default()));
        err!("unknown subcommand or wrong number of arguments for '{subcommand}'. Try {} HELP.", name.to_uppercase())
    }

    /// Checks that no more than `count` arguments are left.
    #[inline]
    pub fn at_most(&self, count: usize) -> Result {
        if self.remaining() <= count { Ok(()) } else { Err(Error::SYNTAX) }
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn finish(&self) -> Result {
        self.at_most(0)
    }
}

/// Whether any argument from `index` on is `option`.
pub fn has_option(request: Request, index: usize, option: &str) -> bool {
    request.skip(index).iter().any(|word| word.eq_ignore_ascii_case(option.as_bytes()))
}

#[inline]
pub fn int(bytes: &[u8]) -> Result<i64> {
    parse_i64(bytes).ok_or(Error::NOT_INTEGER)
}
