//! HyperLogLogs: strings that estimate how many distinct elements they have been given.

mod counter;
mod dense;
mod sketch;
mod sparse;

use self::counter::{Counter, Union};
use self::sketch::REGISTERS;
use super::prelude::*;

fn pfadd(cx: &mut Context, args: &mut Args) -> Result {
    let sparse_limit = cx.db.config().hll_sparse_max_bytes;
    let mut entry = cx.db.write(args.key()?);
    let mut changed = !entry.exists();
    if changed {
        entry.update(counter::EMPTY)?;
    }
    Counter::of(&entry)?;
    for element in args.rest() {
        changed |= counter::raise(&mut entry, sketch::observe(element), sparse_limit)?;
    }
    cx.reply.flag(changed);
    Ok(())
}

/// Of the counters that the remaining arguments name.
fn union(cx: &mut Context, args: &mut Args) -> Result<Union> {
    let mut union = Union::default();
    while !args.is_empty() {
        if let Some(bytes) = cx.db.string(args.key()?)? {
            union.add(Counter::new(bytes)?)?;
        }
    }
    Ok(union)
}

fn pfcount(cx: &mut Context, args: &mut Args) -> Result {
    if args.remaining() > 1 {
        let registers = union(cx, args)?.registers();
        cx.reply.int(sketch::estimate(&sketch::histogram(&registers)) as i64);
        return Ok(());
    }
    let mut entry = cx.db.write(args.key()?);
    entry.event("").count_as_read();
    let counter = Counter::of(&entry)?;
    let count = match counter.cached() {
        Some(count) => count,
        None if !entry.exists() => 0,
        None => {
            let count = counter.count()?;
            counter::cache(entry.string_mut(0)?, count);
            count
        }
    };
    cx.reply.int(count as i64);
    Ok(())
}

fn pfmerge(cx: &mut Context, args: &mut Args) -> Result {
    let destination = args.clone().key()?;
    let (union, sparse_limit) = (union(cx, args)?, cx.db.config().hll_sparse_max_bytes.max(1));
    let mut entry = cx.db.write(destination);
    let mut merged = union.encode(Counter::of(&entry)?, sparse_limit);
    counter::mark_stale(&mut merged);
    entry.update(&merged)?;
    cx.reply.ok();
    Ok(())
}

fn describe(runs: &[u8]) -> String {
    let words = sparse::runs(runs).map(|(run, bytes)| match (run.value, bytes.len()) {
        (0, 1) => format!("z:{}", run.len),
        (0, _) => format!("Z:{}", run.len),
        (value, _) => format!("v:{value},{}", run.len),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn pfdebug(cx: &mut Context, args: &mut Args) -> Result {
    let subcommand = args.word().ok_or(Error::Arity)?;
    let mut entry = cx.db.write(args.key()?);
    if !entry.event("").exists() {
        return Err(err!("The specified key does not exist"));
    }
    let runs = Counter::of(&entry)?.sparse();
    let is_sparse = runs.is_some();
    match &*subcommand {
        b"encoding" => cx.reply.status(if is_sparse { "sparse" } else { "dense" }),
        b"decode" => {
            cx.reply.bulk(describe(runs.ok_or_else(|| err!("HLL encoding is not sparse"))?));
        }
        b"todense" => {
            counter::make_dense(&mut entry)?;
            cx.reply.flag(is_sparse);
        }
        b"getreg" => {
            counter::make_dense(&mut entry)?;
            cx.reply.array(REGISTERS);
            Counter::of(&entry)?.registers()?.iter().for_each(|&value| cx.reply.int(value.into()));
        }
        _ => return Err(err!("Unknown PFDEBUG subcommand '{}'", excerpt(subcommand.raw))),
    }
    Ok(())
}

/// Checks that both encodings keep the registers, and that estimates lie within six standard errors.
fn pfselftest(cx: &mut Context, _: &mut Args) -> Result {
    let (mut registers, empty) = ([0; REGISTERS], Counter::new(counter::EMPTY)?);
    for count in 1..=100_000u64 {
        let (index, value) = sketch::observe(&count.to_le_bytes());
        registers[index] = registers[index].max(value);
        if count != 10u64.pow(count.ilog10()) {
            continue;
        }
        for sparse_limit in [0, usize::MAX] {
            let encoded = empty.with_registers(&registers, sparse_limit);
            if Counter::new(&encoded)?.registers()? != registers
                || Counter::new(&encoded)?.count()?.abs_diff(count) > count.div_ceil(20)
            {
                return Err(Error::Reply(format!("TESTFAILED at {count} elements").into()));
            }
        }
    }
    cx.reply.ok();
    Ok(())
}

pub fn family() -> Family {
    let (cache, merge) = (KeyUse::RW | KeyUse::ACCESS, KeyUse::ADD | KeyUse::ACCESS);
    let commands = vec![
        Command::new("PFADD key [element ...]", -2, Flags::GROW | Flags::FAST, pfadd)
            .key(KeyUse::ADD)
            .doc("Adds elements to a HyperLogLog."),
        Command::new("PFCOUNT key [key ...]", -2, Flags::READONLY | Flags::MAY_REPLICATE, pfcount)
            .keys(KeySpec::from(1, cache))
            .doc("Estimates the number of distinct elements in some HyperLogLogs."),
        Command::new("PFMERGE destination [source ...]", -2, Flags::GROW, pfmerge)
            .key(merge)
            .keys(KeySpec::from(2, KeyUse::READ))
            .event("pfadd")
            .doc("Adds some HyperLogLogs to another."),
        Command::new("PFDEBUG GETREG | DECODE | ENCODING | TODENSE key", 3, Flags::GROW | Flags::ADMIN, pfdebug)
            .keys(KeySpec::at(2, cache))
            .doc("Shows or converts a HyperLogLog's encoding."),
        Command::new("PFSELFTEST", 1, Flags::ADMIN, pfselftest).doc("Checks the HyperLogLog encodings and estimator."),
    ];
    Family { group: "hyperloglog", categories: Categories::HYPERLOGLOG, commands }
}
