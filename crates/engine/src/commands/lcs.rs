//! The longest common subsequence of two strings.

use super::prelude::*;

fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(len).map_err(|_| ebb_store::OutOfMemory)?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

/// The pairs of positions of a longest common subsequence, last first.
///
/// A row of the usual table rises by 0 or 1 at each step, so it is kept as one bit a cell, clear where it rises. One
/// addition then makes 64 cells of the next row.
fn common(a: &[u8], b: &[u8]) -> Result<Vec<(usize, usize)>> {
    let (words, width) = (b.len().div_ceil(64), b.len().div_ceil(8));
    // For each byte of `a`, where it is in `b`. All other bytes share the first mask.
    let (mut mask_of, mut kinds) = ([0u16; 256], 1);
    for &byte in a {
        if mask_of[usize::from(byte)] == 0 {
            (mask_of[usize::from(byte)], kinds) = (kinds, kinds + 1);
        }
    }
    let mut masks = zeros::<u64>(usize::from(kinds) * words)?;
    let start = |byte: u8| usize::from(mask_of[usize::from(byte)]) * words;
    b.iter().enumerate().for_each(|(j, &byte)| masks[start(byte) + j / 64] |= 1 << (j % 64));
    let (mut flat, mut row) = (zeros::<u8>(a.len() * width + 8)?, vec![u64::MAX; words]);
    for (i, &byte) in a.iter().enumerate() {
        let (mask, mut carry) = (&masks[start(byte)..], false);
        for (index, (word, mask)) in row.iter_mut().zip(mask).enumerate() {
            let sum;
            (sum, carry) = word.carrying_add(*word & mask, carry);
            *word = sum | *word & !mask;
            flat[i * width + 8 * index..][..8].copy_from_slice(&word.to_le_bytes());
        }
    }
    let (mut i, mut j, mut pairs) = (a.len(), b.len(), Vec::new());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            (i, j) = (i - 1, j - 1);
            pairs.push((i, j));
        } else if flat[(i - 1) * width + (j - 1) / 8] >> ((j - 1) % 8) & 1 == 0 {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pairs_are_those_of_the_plain_table() {
        let mut rng = fastrand::Rng::with_seed(1);
        for letters in (1..200).map(|case| [1, 2, 5, 255][case % 4]) {
            let [a, b] = [(); 2].map(|()| (0..rng.usize(..200)).map(|_| rng.u8(..=letters)).collect::<Vec<_>>());
            let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
            for (i, j) in (0..a.len()).flat_map(|i| (0..b.len()).map(move |j| (i, j))) {
                table[i + 1][j + 1] = if a[i] == b[j] { table[i][j] + 1 } else { table[i][j + 1].max(table[i + 1][j]) };
            }
            let (mut i, mut j, mut pairs) = (a.len(), b.len(), Vec::new());
            while i > 0 && j > 0 {
                let (is_same, goes_up) = (a[i - 1] == b[j - 1], table[i - 1][j] > table[i][j - 1]);
                (i, j) = (i - usize::from(is_same || goes_up), j - usize::from(is_same || !goes_up));
                pairs.extend(is_same.then_some((i, j)));
            }
            assert_eq!(common(&a, &b), Ok(pairs));
        }
    }
}
