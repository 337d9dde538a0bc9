//! Cuts a failing sequence down to what it needs to fail.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::command::Step;

/// A hang costs a whole timeout at each try.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Shorter commands stay whole: without its options, one might block or get a short TTL.
const LONG_COMMAND_WORDS: usize = 24;

pub fn shrink(steps: &mut Vec<Step>, mut fails: impl FnMut(&[Step]) -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    let mut fails = |steps: &[Step]| Ok(start.elapsed() < TIME_LIMIT && fails(steps)?);
    remove_runs(steps, &mut fails)?;
    for index in 0..steps.len() {
        let [command] = &steps[index][..] else { continue };
        if command.words.len() < LONG_COMMAND_WORDS {
            continue;
        }
        // Two words at a time, so that fields keep their values and members their scores.
        let words = command.words.clone();
        let mut pairs: Vec<_> = words[2..].chunks(2).collect();
        let join = |pairs: &[&[Vec<u8>]]| [&words[..2], &pairs.concat()].concat();
        remove_runs(&mut pairs, |pairs| {
            steps[index][0].words = join(pairs);
            fails(steps)
        })?;
        steps[index][0].words = join(&pairs);
    }
    remove_runs(steps, fails)
}

/// Removes runs of items, halving their length, for as long as what is left still fails.
fn remove_runs<T: Clone>(items: &mut Vec<T>, mut fails: impl FnMut(&[T]) -> Result<bool>) -> Result<()> {
    let mut len = items.len().next_power_of_two();
    while len > 1 {
        len /= 2;
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(len);
            let rest = [&items[..start], &items[end..]].concat();
            if !rest.is_empty() && fails(&rest)? {
                *items = rest;
            }
            end = start;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_items_that_fail_together_are_left() {
        let mut items: Vec<_> = (0..100).collect();
        remove_runs(&mut items, |rest| Ok(rest.contains(&7) && rest.contains(&61))).unwrap();
        assert_eq!(items, [7, 61]);
    }
}
