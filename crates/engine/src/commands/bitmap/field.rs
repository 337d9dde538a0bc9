//! BITFIELD: integers of any width, at any bit of a string.

use std::ops::Range;

use ebb_resp::number::parse_i64;

use super::bit_offset;
use crate::commands::prelude::*;
use crate::keyspace::Keyspace;

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
struct Field {
    is_signed: bool,
    width: u32,
    offset: usize,
}

impl Field {
    fn parse(args: &mut Args, db: &Keyspace) -> Result<Self> {
        let sized = |is_signed, digits, widest| {
            let width = parse_i64(digits).filter(|width| (1..=widest).contains(width))?;
            Some((is_signed, width as u32))
        };
        let (is_signed, width) = match args.bytes()? {
            [b'i', digits @ ..] => sized(true, digits, 64),
            [b'u', digits @ ..] => sized(false, digits, 63),
            _ => None,
        }
        .ok_or_else(|| {
            err!("Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
        })?;
        let offset = match args.bytes()? {
            [b'#', index @ ..] => bit_offset(index, width, db),
            offset => bit_offset(offset, 1, db),
        }?;
        Ok(Self { is_signed, width, offset })
    }

    /// The bytes that the field touches.
    fn span(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width as usize).div_ceil(8)
    }

    /// The bytes of [`Field::span`] as one number, and how many of its bits lie below the field.
    fn window(self, bytes: &[u8]) -> (i128, usize) {
        let byte = |index| i128::from(bytes.get(index).copied().unwrap_or(0));
        let window = self.span().fold(0, |window, index| window << 8 | byte(index));
        (window, self.span().end * 8 - self.offset - self.width as usize)
    }

    fn least(self) -> i128 {
        if self.is_signed { -1 << (self.width - 1) } else { 0 }
    }

    fn mask(self) -> i128 {
        (1 << self.width) - 1
    }

    fn wrap(self, value: i128) -> i64 {
        (((value - self.least()) & self.mask()) + self.least()) as i64
    }

    fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let nearest = value.clamp(self.least(), self.least() + self.mask());
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == value).then_some(nearest as i64),
        }
    }

    fn get(self, bytes: &[u8]) -> i64 {
        let (window, below) = self.window(bytes);
        self.wrap(window >> below)
    }

    fn set(self, bytes: &mut [u8], value: i64) {
        let (window, below) = self.window(bytes);
        let window = window & !(self.mask() << below) | (i128::from(value) & self.mask()) << below;
        bytes[self.span()].copy_from_slice(&window.to_be_bytes()[16 - self.span().len()..]);
    }
}

#[derive(Clone, Copy)]
struct Change {
    /// INCRBY, not SET.
    adds: bool,
    operand: i64,
    overflow: Overflow,
}

impl Change {
    /// The field's next value, unless it overflows and that fails.
    fn apply(self, field: Field, old: i64) -> Option<i64> {
        let value = match (self.adds, field.is_signed) {
            (true, _) => i128::from(old) + i128::from(self.operand),
            (false, true) => self.operand.into(),
            // To an unsigned field a negative value is a huge one.
            (false, false) => self.operand.cast_unsigned().into(),
        };
        field.fit(value, self.overflow)
    }
}

fn parse(args: &mut Args, db: &Keyspace) -> Result<Vec<(Field, Option<Change>)>> {
    use Overflow::{Fail, Saturate, Wrap};
    let (mut steps, mut overflow) = (Vec::new(), Wrap);
    while let Some(word) = args.word() {
        match (&*word, args.remaining()) {
            (b"get", 2..) => steps.push((Field::parse(args, db)?, None)),
            (name @ (b"set" | b"incrby"), 3..) => {
                let (field, operand) = (Field::parse(args, db)?, args.int()?);
                steps.push((field, Some(Change { adds: name == b"incrby", operand, overflow })));
            }
            (b"overflow", 1..) => {
                overflow = args
                    .choice(&[("wrap", Wrap), ("sat", Saturate), ("fail", Fail)])
                    .map_err(|_| err!("Invalid OVERFLOW type specified"))?;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(steps)
}

/// BITFIELD, and without `may_write` BITFIELD_RO.
pub fn run(cx: &mut Context, args: &mut Args, may_write: bool) -> Result {
    let (key, steps) = (args.key()?, parse(args, cx.db)?);
    cx.reply.array(steps.len());
    let ends = steps.iter().filter_map(|(field, change)| change.map(|_| field.span().end));
    let Some(len) = ends.max() else {
        let bytes = cx.db.string(key)?.unwrap_or_default();
        steps.iter().for_each(|(field, _)| cx.reply.int(field.get(bytes)));
        return Ok(());
    };
    if !may_write {
        return Err(err!("BITFIELD_RO only supports the GET subcommand"));
    }
    let mut entry = cx.db.write(key);
    if entry.string()?.map_or(0, <[u8]>::len) < len {
        // Growth is announced only if a write then succeeds.
        entry.event("").string_mut(len)?;
    }
    for (field, change) in steps {
        let old = field.get(entry.string()?.unwrap_or_default());
        let Some(new) = change.map_or(Some(old), |change| change.apply(field, old)) else {
            cx.reply.null();
            continue;
        };
        if change.is_some() {
            entry.event("setbit");
        }
        if new != old {
            field.set(entry.string_mut(len)?, new);
        }
        cx.reply.int(if change.is_some_and(|change| change.adds) { new } else { old });
    }
    Ok(())
}
