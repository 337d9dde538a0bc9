//! The longest common subsequence of two strings.

use super::prelude::*;

fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(len).map_err(|_| ebb_store::OutOfMemory)?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

/// The pairs of positions of a longest common subsequence, last first.
fn common(a: &[u8], b: &[u8]) -> Result<Vec<(usize, usize)>> {
    // The way back needs one bit a cell: whether dropping a byte of `a` keeps more than dropping one of `b`.
    let (mut drops_a, mut row) = (zeros::<u8>(a.len() * b.len() / 8 + 1)?, zeros::<u32>(b.len())?);
    for (i, byte) in a.iter().enumerate() {
        let (mut diagonal, mut left) = (0, 0);
        for (cell, (above, other)) in (i * b.len()..).zip(row.iter_mut().zip(b)) {
            drops_a[cell / 8] |= u8::from(*above > left) << (cell % 8);
            left = if byte == other { diagonal + 1 } else { left.max(*above) };
            diagonal = std::mem::replace(above, left);
        }
    }
    let (mut i, mut j, mut pairs) = (a.len(), b.len(), Vec::new());
    while i > 0 && j > 0 {
        let cell = (i - 1) * b.len() + j - 1;
        if a[i - 1] == b[j - 1] {
            (i, j) = (i - 1, j - 1);
            pairs.push((i, j));
        } else if drops_a[cell / 8] >> (cell % 8) & 1 == 1 {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    Ok(pairs)
}

fn lcs(cx: &mut Context, args: &mut Args) -> Result {
    let found = [args.key()?, args.key()?].map(|key| cx.db.read(key, Kind::String));
    let [Ok(a), Ok(b)] = found else {
        return Err(err!("The specified keys must contain string values"));
    };
    let [a, b] = [a, b].map(|found| found.map_or(&[][..], |found| cx.db.body(&found).root()));
    let (mut len_only, mut indexes, mut with_len, mut min_len) = (false, false, false, 0);
    while let Some(word) = args.word() {
        match &*word {
            b"len" => len_only = true,
            b"idx" => indexes = true,
            b"withmatchlen" => with_len = true,
            b"minmatchlen" => min_len = args.int()?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        }
    }
    if len_only && indexes {
        return Err(err!("If you want both the length and indexes, please just use IDX."));
    } else if (a.len() + 1).saturating_mul(b.len() + 1) > cx.db.config().proto_max_bulk_len / 4 {
        return Err(err!("Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len"));
    }

    let pairs = common(a, b)?;
    if len_only {
        cx.reply.count(pairs.len());
    } else if !indexes {
        cx.reply.bulk(pairs.iter().rev().map(|&(i, _)| a[i]).collect::<Vec<_>>());
    } else {
        let runs = pairs
            .chunk_by(|later, earlier| *later == (earlier.0 + 1, earlier.1 + 1))
            .filter(|run| run.len() >= min_len);
        cx.reply.map(2);
        cx.reply.bulk("matches");
        cx.reply.array(runs.clone().count());
        for run in runs {
            cx.reply.array(2 + usize::from(with_len));
            for end in [run[0].0, run[0].1] {
                cx.reply.array(2);
                cx.reply.count(end + 1 - run.len());
                cx.reply.count(end);
            }
            if with_len {
                cx.reply.count(run.len());
            }
        }
        cx.reply.bulk("len");
        cx.reply.count(pairs.len());
    }
    Ok(())
}

pub fn family() -> Family {
    let lcs = Command::new("LCS key1 key2 [LEN] [IDX] [MINMATCHLEN len] [WITHMATCHLEN]", -3, Flags::READONLY, lcs)
        .keys(KeySpec::range(1, 1, 1, KeyUse::READ))
        .doc("Finds the longest common subsequence of two strings.");
    Family { group: "string", categories: Categories::STRING, commands: vec![lcs] }
}
