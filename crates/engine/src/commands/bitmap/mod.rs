//! Strings as arrays of bits. Bit 0 is the highest of the first byte.

mod field;

use std::ops::Range;

use ebb_resp::number::parse_i64;
use multiversion::multiversion;

use super::prelude::*;
use super::string::clamp_range;
use crate::args::has_option;
use crate::args::int;
use crate::keyspace::Keyspace;

const UNITS: &[(&str, usize)] = &[("byte", 8), ("bit", 1)];

/// An offset, counted in steps of `step` bits, that lies inside the longest string allowed.
fn bit_offset(text: &[u8], step: u32, db: &Keyspace) -> Result<usize> {
    parse_i64(text)
        .and_then(|steps| usize::try_from(steps.checked_mul(step.into())?).ok())
        .filter(|offset| offset / 8 < db.config().proto_max_bulk_len)
        .ok_or_else(|| err!("bit offset is not an integer or out of range"))
}

/// Bits past the end are clear.
fn bit_at(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte << (offset % 8) >= 0x80)
}

fn getbit(cx: &mut Context, args: &mut Args) -> Result {
    let (key, offset) = (args.key()?, bit_offset(args.bytes()?, 1, cx.db)?);
    cx.reply.flag(bit_at(cx.db.string(key)?.unwrap_or_default(), offset));
    Ok(())
}

fn setbit(cx: &mut Context, args: &mut Args) -> Result {
    let (key, offset) = (args.key()?, bit_offset(args.bytes()?, 1, cx.db)?);
    let bit = args.int_or(0..=1, "bit is not an integer or out of range")? == 1;
    let mut entry = cx.db.write(key);
    let bytes = entry.string()?.unwrap_or_default();
    let old = bit_at(bytes, offset);
    if old != bit || offset / 8 >= bytes.len() {
        entry.string_mut(offset / 8 + 1)?[offset / 8] ^= u8::from(old != bit) << (7 - offset % 8);
    }
    cx.reply.flag(old);
    Ok(())
}

/// The bits from `start` to `end` inclusive, which are in units of `unit` bits.
fn bit_range(start: i64, end: i64, unit: usize, bytes: &[u8]) -> Range<usize> {
    let units = clamp_range(start, end, bytes.len() * 8 / unit);
    units.start * unit..units.end * unit
}

/// The bits before the first whole word of a range, its words, and the bits after them.
fn split(bytes: &[u8], bits: Range<usize>) -> (Range<usize>, &[[u8; 8]], Range<usize>) {
    let start = bits.start.next_multiple_of(8).min(bits.end);
    let words = bytes[start / 8..bits.end / 8].as_chunks().0;
    (bits.start..start, words, start + words.len() * 64..bits.end)
}

/// Adds words up in columns, as binary numbers, so that only each eighth needs its bits counted (Harley and Seal).
#[multiversion(targets("x86_64+avx2+popcnt"))]
fn count_ones(words: &[[u8; 8]]) -> usize {
    const LANES: usize = 4;
    // Adds two bits to each of a column's, and returns the carries.
    let add = |column: &mut u64, a: u64, b: u64| {
        let old = std::mem::replace(column, *column ^ a ^ b);
        a & b | old & (a ^ b)
    };
    let ((blocks, rest), [mut ones, mut twos, mut fours, mut eights]) = (words.as_chunks::<32>(), [[0; LANES]; 4]);
    for block in blocks {
        for lane in 0..LANES {
            let word = |row: usize| u64::from_ne_bytes(block[row * LANES + lane]);
            let (ones, twos) = (&mut ones[lane], &mut twos[lane]);
            let low = add(twos, add(ones, word(0), word(1)), add(ones, word(2), word(3)));
            let high = add(twos, add(ones, word(4), word(5)), add(ones, word(6), word(7)));
            eights[lane] += u64::from(add(&mut fours[lane], low, high).count_ones());
        }
    }
    let count = |words: [u64; LANES]| words.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
    let rest: u64 = rest.iter().map(|&word| u64::from(u64::from_ne_bytes(word).count_ones())).sum();
    (8 * eights.iter().sum::<u64>() + 4 * count(fours) + 2 * count(twos) + count(ones) + rest) as usize
}

/// How many words at the start equal `barren`.
#[multiversion(targets("x86_64+avx2+popcnt"))]
fn count_barren(words: &[[u8; 8]], barren: u64) -> usize {
    let change = |&word: &[u8; 8]| u64::from_ne_bytes(word) ^ barren;
    let blocks =
        words.as_chunks::<32>().0.iter().take_while(|block| block.iter().fold(0, |all, it| all | change(it)) == 0);
    let skipped = 32 * blocks.count();
    skipped + words[skipped..].iter().take_while(|word| change(word) == 0).count()
}

fn bitcount(cx: &mut Context, args: &mut Args) -> Result {
    let key = args.key()?;
    let (start, end, unit) = match args.remaining() {
        0 => (0, -1, 8),
        2 => (args.int()?, args.int()?, 8),
        3 => (args.int()?, args.int()?, args.choice(UNITS)?),
        _ => return Err(Error::SYNTAX),
    };
    let bytes = cx.db.string(key)?.unwrap_or_default();
    let (before, words, after) = split(bytes, bit_range(start, end, unit, bytes));
    cx.reply.count(count_ones(words) + before.chain(after).filter(|&at| bit_at(bytes, at)).count());
    Ok(())
}

fn find_bit(bytes: &[u8], bits: Range<usize>, bit: bool) -> Option<usize> {
    let (before, words, after) = split(bytes, bits);
    let barren = count_barren(words, if bit { 0 } else { u64::MAX });
    let rest = before.end + barren * 64..after.end;
    before.chain(rest).find(|&at| bit_at(bytes, at) == bit)
}

fn bitpos(cx: &mut Context, args: &mut Args) -> Result {
    let (key, bit) = (args.key()?, args.int()?);
    if !matches!(bit, 0 | 1) {
        return Err(err!("The bit argument must be 1 or 0."));
    }
    args.at_most(3)?;
    let (start, end) = (args.optional().map_or(Ok(0), int)?, args.optional());
    let unit = if args.is_empty() { 8 } else { args.choice(UNITS)? };
    let end = end.map(int).transpose()?;
    let Some(bytes) = cx.db.string(key)? else {
        cx.reply.int(-bit);
        return Ok(());
    };
    // Unlike BITCOUNT, it takes any two places before the start for the first unit, whatever their order.
    let first = -((bytes.len() * 8 / unit) as i64);
    let bits = bit_range(start.max(first), end.unwrap_or(-1).max(first), unit, bytes);
    // With no end given, the string is followed by clear bits.
    let beyond = (bit == 0 && end.is_none() && !bits.is_empty()).then_some(bits.end);
    cx.reply.int(find_bit(bytes, bits, bit == 1).or(beyond).map_or(-1, |at| at as i64));
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    And,
    Or,
    Xor,
    Not,
}

/// The sources are no longer than `result`, and are taken to go on with zeros.
#[multiversion(targets("x86_64+avx2+popcnt"))]
fn combine(operator: Operator, result: &mut [u8], sources: &mut dyn Iterator<Item = &[u8]>) {
    // Each operator gets loops of its own, since a choice inside them keeps them from being vectorised.
    match operator {
        Operator::And => fold(0xff, |a, b| a & b, result, sources),
        Operator::Or => fold(0, |a, b| a | b, result, sources),
        Operator::Xor => fold(0, |a, b| a ^ b, result, sources),
        Operator::Not => fold(0xff, |a, b| a ^ b, result, sources),
    }
}

#[inline(always)]
fn fold(start: u8, of: impl Fn(u8, u8) -> u8, result: &mut [u8], sources: &mut dyn Iterator<Item = &[u8]>) {
    let mut firsts = [sources.next(), sources.next()];
    match firsts {
        // Two streams of reads overlap in time.
        [Some(a), Some(b)] if a.len().min(b.len()) == result.len() => {
            for ((byte, &a), &b) in result.iter_mut().zip(a).zip(b) {
                *byte = of(a, b);
            }
            firsts = [None; 2];
        }
        _ => result.fill(start),
    }
    for source in firsts.into_iter().flatten().chain(sources) {
        let (overlap, rest) = result.split_at_mut(source.len());
        for (byte, &other) in overlap.iter_mut().zip(source) {
            *byte = of(*byte, other);
        }
        for byte in rest {
            *byte = of(*byte, 0);
        }
    }
}

fn bitop(cx: &mut Context, args: &mut Args) -> Result {
    use Operator::{And, Not, Or, Xor};
    let operator = args.choice(&[("and", And), ("or", Or), ("xor", Xor), ("not", Not)])?;
    let destination = args.key()?;
    if operator == Not && args.remaining() != 1 {
        return Err(err!("BITOP NOT must be called with a single source key."));
    }
    let (keys, mut len) = (args.keys(args.remaining())?, 0);
    for &key in &keys {
        len = len.max(cx.db.string(key)?.map_or(0, <[u8]>::len));
    }
    match len {
        0 => _ = cx.db.write(destination).delete(),
        _ => cx.db.set_combined(destination, len, &keys, |block, sources| combine(operator, block, sources))?,
    }
    cx.reply.count(len);
    Ok(())
}

pub fn family() -> Family {
    let read = Flags::READONLY | Flags::FAST;
    let commands = vec![
        Command::new("GETBIT key offset", 3, read, getbit).key(KeyUse::READ).doc("Returns a bit of a string."),
        Command::new("SETBIT key offset value", 4, Flags::GROW | Flags::QUICK, setbit)
            .key(KeyUse::MODIFY).doc("Sets or clears a bit, and returns what it was."),
        Command::new("BITCOUNT key [start end [BYTE | BIT]]", -2, Flags::READONLY, bitcount)
            .key(KeyUse::READ).doc("Counts the bits that are set."),
        Command::new("BITPOS key bit [start [end [BYTE | BIT]]]", -3, Flags::READONLY, bitpos)
            .key(KeyUse::READ).doc("Finds the first bit that is set, or clear."),
        Command::new("BITOP AND | OR | XOR | NOT destination key [key ...]", -4, Flags::GROW, bitop)
            .keys(KeySpec::at(2, KeyUse::OVERWRITE)).keys(KeySpec::from(3, KeyUse::READ)).event("set")
            .doc("Combines strings bit by bit, and stores the result."),
        Command::new(
            "BITFIELD key [GET type offset | [OVERFLOW WRAP | SAT | FAIL] SET type offset value | INCRBY type offset increment ...]",
            -2, Flags::GROW, |cx, args| field::run(cx, args, true),
        ).key(KeyUse::MODIFY)
            .narrowed(|request| ["set", "incrby"].iter().all(|write| !has_option(request, 2, write)).then_some(KeyUse::READ))
            .doc("Reads and changes integers of any width in a string."),
        Command::new("BITFIELD_RO key [GET type offset ...]", -2, read, |cx, args| field::run(cx, args, false))
            .key(KeyUse::READ).doc("Reads integers of any width in a string."),
    ];
    Family { group: "bitmap", categories: Categories::BITMAP, commands }
}
