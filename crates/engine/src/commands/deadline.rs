//! The four ways to state a deadline, and the options that use them.

use ebb_store::UnixMillis;

use super::prelude::*;
use crate::args;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TimeUnit {
    millis: i64,
    is_absolute: bool,
}

impl TimeUnit {
    pub const EX: Self = Self { millis: 1000, is_absolute: false };
    pub const PX: Self = Self { millis: 1, is_absolute: false };
    pub const EXAT: Self = Self { millis: 1000, is_absolute: true };
    pub const PXAT: Self = Self { millis: 1, is_absolute: true };

    /// The unit that an option in lower case names.
    #[inline]
    pub fn named(word: &[u8]) -> Option<Self> {
        match word {
            b"ex" => Some(Self::EX),
            b"px" => Some(Self::PX),
            b"exat" => Some(Self::EXAT),
            b"pxat" => Some(Self::PXAT),
            _ => None,
        }
    }

    /// The deadline that `amount` states, unless it overflows.
    #[inline]
    pub fn deadline(self, amount: i64, now: UnixMillis) -> Result<UnixMillis> {
        let millis = amount.checked_mul(self.millis).and_then(|millis| millis.checked_add(self.origin(now)));
        millis.map(UnixMillis).ok_or(Error::ExpireTime)
    }

    /// The same, from an argument that must be positive.
    #[inline]
    pub fn positive_deadline(self, amount: &[u8], now: UnixMillis) -> Result<UnixMillis> {
        match args::int(amount)? {
            amount @ 1.. => self.deadline(amount, now),
            _ => Err(Error::ExpireTime),
        }
    }

    /// A deadline in this unit, to the nearest.
    pub fn amount(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        (((deadline.0 - self.origin(now)).max(0) as u64 + self.millis as u64 / 2) / self.millis as u64) as i64
    }

    /// The same, rounded up, as for a field of a hash.
    pub fn amount_rounded_up(self, deadline: UnixMillis, now: UnixMillis) -> i64 {
        ((deadline.0 - self.origin(now)).max(0) as u64).div_ceil(self.millis as u64) as i64
    }

    #[inline]
    fn origin(self, now: UnixMillis) -> i64 {
        if self.is_absolute { 0 } else { now.0 }
    }
}

/// What a command's options say of a deadline. `T` is the amount: as sent, or once checked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Ttl<T> {
    #[default]
    Unstated,
    /// KEEPTTL or PERSIST, whichever the command takes.
    Keyword,
    At(T),
}

pub type TtlOption<'a> = Ttl<(TimeUnit, &'a [u8])>;

impl<'a> TtlOption<'a> {
    /// Takes `word`, which must be `keyword` or a unit. An option may be repeated, but not mixed with another.
    #[inline]
    pub fn take(&mut self, word: &[u8], keyword: &[u8], args: &mut Args<'a>) -> Result {
        *self = match (*self, TimeUnit::named(word)) {
            (Self::Unstated, Some(unit)) => Self::At((unit, args.bytes()?)),
            (Self::At((old, _)), Some(unit)) if old == unit => Self::At((unit, args.bytes()?)),
            (Self::Unstated | Self::Keyword, None) if word == keyword => Self::Keyword,
            _ => return Err(Error::SYNTAX),
        };
        Ok(())
    }

    #[inline]
    pub fn check(self, now: UnixMillis) -> Result<Ttl<UnixMillis>> {
        Ok(match self {
            Self::Unstated => Ttl::Unstated,
            Self::Keyword => Ttl::Keyword,
            Self::At((unit, amount)) => Ttl::At(unit.positive_deadline(amount, now)?),
        })
    }
}
