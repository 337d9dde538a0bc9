//! From counts of hits to ranks.
//!
//! The *hazard* of a class at an age is its hits for each beat that its keys spent there. Where counts are few it leans
//! on the class's level, and that on all keys. A rank is the most hits a beat that could be had by keeping such a key
//! until some later age.

use std::sync::LazyLock;

const CLASSES: usize = 32;
const GAPS: usize = 4;
/// Ages fall in bins that start at 0, 1, 2, 3, 4, 6, 8, 12 and so on to 3072 beats.
const BINS: usize = 24;
/// What a prior is worth.
const PRIOR_HITS: f32 = 16.0;

/// A figure for each class and bin.
#[derive(Clone)]
pub struct Grid([f32; CLASSES * BINS]);

/// The ranks before anything is learnt, which prefer the recent and the frequent.
pub static PRIOR: LazyLock<Grid> = LazyLock::new(|| Model::default().ranks());

impl Default for Grid {
    fn default() -> Self {
        Self([0.0; _])
    }
}

impl std::ops::Index<usize> for Grid {
    type Output = f32;

    #[inline(always)]
    fn index(&self, cell: usize) -> &f32 {
        &self.0[cell]
    }
}

impl std::ops::IndexMut<usize> for Grid {
    #[inline(always)]
    fn index_mut(&mut self, cell: usize) -> &mut f32 {
        &mut self.0[cell]
    }
}

impl Grid {
    #[inline(always)]
    pub fn cell(class: u8, beats: u32) -> usize {
        let shift = (beats | 2).ilog2() - 1;
        usize::from(class) % CLASSES * BINS + ((2 * shift + (beats >> shift)) as usize).min(BINS - 1)
    }

    pub fn sum(&self) -> f32 {
        self.0.iter().sum()
    }

    /// Scales itself, and adds a multiple of another.
    pub fn blend(&mut self, scale: f32, other: &Self, weight: f32) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = *own * scale + other * weight);
    }

    fn over(&self, classes: std::ops::Range<usize>, bin: usize) -> f32 {
        classes.map(|class| self[class * BINS + bin]).sum()
    }
}

fn start(bin: usize) -> f32 {
    if bin < 4 { bin as f32 } else { ((2 + bin % 2) << (bin / 2 - 1)) as f32 }
}

#[derive(Default)]
pub struct Model {
    hits: Grid,
    exposure: Grid,
}

impl Model {
    /// Takes in new counts, after what it knew has faded for so long. Returns the ranks.
    pub fn learn(&mut self, hits: &Grid, exposure: &Grid, half_lives: f32) -> Grid {
        self.hits.blend((-half_lives).exp2(), hits, 1.0);
        self.exposure.blend((-half_lives).exp2(), exposure, 1.0);
        self.ranks()
    }

    fn hazards(&self) -> Grid {
        let mut hazards = Grid::default();
        for bin in 0..BINS {
            let estimate = |classes: std::ops::Range<usize>, prior: f32| {
                (self.hits.over(classes.clone(), bin) + PRIOR_HITS)
                    / (self.exposure.over(classes, bin) + PRIOR_HITS / prior)
            };
            let of_all = estimate(0..CLASSES, 0.2 / ((start(bin) + start(bin + 1)) / 2.0 + 4.0));
            for (level, first) in (0..CLASSES).step_by(GAPS).enumerate() {
                let of_level = estimate(first..first + GAPS, of_all * (0.5 + 3.0 * level as f32));
                (first..first + GAPS)
                    .for_each(|class| hazards[class * BINS + bin] = estimate(class..class + 1, of_level));
            }
        }
        hazards
    }

    fn ranks(&self) -> Grid {
        let mut ranks = self.hazards();
        for row in ranks.0.as_chunks_mut::<BINS>().0 {
            // Of keys that enter a bin: the share that is hit in it, and the mean time spent there.
            let bins: [_; BINS] = std::array::from_fn(|bin| {
                let width = if bin == 0 { 0.5 } else { start(bin + 1) - start(bin) };
                let hit = -(-(row[bin] * width).min(3.0)).exp_m1();
                (hit, hit / row[bin])
            });
            for (bin, rank) in row.iter_mut().enumerate() {
                // A key is taken to be half way through its own bin.
                let (mut hits, mut time, mut left) = (bins[bin].0 / 2.0, bins[bin].1 / 2.0, 1.0 - bins[bin].0);
                for &(hit, stay) in &bins[bin + 1..] {
                    (hits, time, left) = (hits + left * hit, time + left * stay, left * (1.0 - hit));
                    *rank = rank.max(hits / time);
                }
            }
            row[BINS - 1] = 0.0;
        }
        ranks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_age_falls_in_the_bin_that_starts_last_before_it() {
        for beats in 0..5000 {
            assert_eq!(Some(Grid::cell(0, beats)), (0..BINS).rfind(|&bin| start(bin) <= beats as f32));
        }
    }

    #[test]
    fn it_learns_to_keep_the_older_keys_of_a_loop() {
        let (mut hits, mut exposure) = (Grid::default(), Grid::default());
        (0..100).for_each(|beats| exposure[Grid::cell(0, beats)] += 10_000.0);
        hits[Grid::cell(0, 99)] = 10_000.0;
        let ranks = Model::default().learn(&hits, &exposure, 0.0);
        assert!(PRIOR[Grid::cell(0, 80)] < PRIOR[Grid::cell(0, 2)]);
        assert!(ranks[Grid::cell(0, 80)] > ranks[Grid::cell(0, 2)]);
    }
}
