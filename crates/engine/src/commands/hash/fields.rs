//! The `FIELDS numfields ...` block, which each group of commands checks in its own words.

use crate::args::Word;
use crate::commands::prelude::*;

pub trait Words<'a>: ExactSizeIterator<Item = &'a [u8]> + Clone {}

impl<'a, I: ExactSizeIterator<Item = &'a [u8]> + Clone> Words<'a> for I {}

/// A block that must be all that is left.
pub fn last<'a>(args: &mut Args<'a>) -> Result<impl Words<'a> + use<'a>> {
    if !args.flag("fields") {
        return Err(err!("Mandatory argument FIELDS is missing or not at the right position"));
    }
    let count = args.int_or(1..=i64::MAX, "Number of fields must be a positive integer")?;
    if count as usize != args.remaining() {
        return Err(err!("The `numfields` parameter must match the number of arguments"));
    }
    Ok(args.rest())
}

/// Reads the number of words in a block.
pub type Count = fn(&mut Args) -> Result<usize>;

const MOST: i64 = i32::MAX as i64;

/// For HEXPIRE and its kin.
pub const TO_EXPIRE: Count = |args| {
    if args.remaining() < 2 {
        return Err(err!("FIELDS requires at least numfields and one field argument"));
    }
    Ok(args.int_or(1..=MOST, "Parameter `numFields` should be greater than 0")? as usize)
};

/// For HGETEX.
pub const TO_GET: Count = |args| {
    if args.is_empty() {
        return Err(Error::Arity);
    }
    Ok(args.int_or(1..=MOST, "invalid number of fields")? as usize)
};

/// For HSETEX.
pub const TO_SET: Count = |args| Ok(2 * TO_GET(args)?);

/// A block among options, in any order. `option` returns whether it knows a word.
pub fn among_options<'a>(
    args: &mut Args<'a>,
    count: Count,
    option: &mut dyn FnMut(&Word, &mut Args) -> Result<bool>,
) -> Result<impl Words<'a> + use<'a>> {
    let mut block = None;
    while let Some(word) = args.word() {
        if &*word != b"fields" {
            if !option(&word, args)? {
                let word = quoted(word.raw);
                return Err(err!("unknown argument: {word}"));
            }
        } else if block.is_some() {
            return Err(err!("FIELDS keyword specified multiple times"));
        } else {
            let count = count(args)?;
            if count > args.remaining() {
                return Err(err!("wrong number of arguments"));
            }
            block = Some(args.clone().rest().take(count));
            (0..count).for_each(|_| _ = args.optional());
        }
    }
    block.ok_or_else(|| err!("missing FIELDS argument"))
}
