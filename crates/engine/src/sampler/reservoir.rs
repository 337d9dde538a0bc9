//! Uniform samples of the names of the keys that were hit, evicted, created and deleted.
//!
//! These sample uses, not keys, since a few hot keys may have most of the hits. Each worker counts down to its next
//! offer, and the gaps widen as the count grows, so the first uses are all kept and later ones cost next to nothing.

use crate::env::Env;
use crate::stats::RESERVOIRS;
use crate::sync::Mutex;

/// Names are cut to this length, and so are prefixes.
pub const NAME_LEN: usize = 46;
const CAPACITIES: [usize; RESERVOIRS] = [1024, 512, 512];
const LONGEST_GAP: u64 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Hit,
    Eviction,
    Creation,
    /// By a client, or by expiry.
    Deletion,
}

impl Use {
    #[inline(always)]
    pub fn reservoir(self) -> usize {
        (self as usize).min(Self::Creation as usize)
    }
}

#[derive(Clone, Copy)]
struct Sample {
    kind: Use,
    len: u8,
    name: [u8; NAME_LEN],
}

#[derive(Default)]
struct Reservoir {
    samples: Vec<Sample>,
    /// The uses so far, with those that the present gaps will skip.
    seen: u64,
}

impl Reservoir {
    /// Returns how many uses to skip before the next offer.
    fn offer(&mut self, capacity: usize, sample: Sample, rng: &mut fastrand::Rng) -> u32 {
        let gap = (self.seen / capacity as u64).clamp(1, LONGEST_GAP);
        if self.samples.len() < capacity {
            self.samples.push(sample);
        } else if rng.u64(..=self.seen) < gap * capacity as u64 {
            self.samples[rng.usize(..capacity)] = sample;
        }
        // At random, so that no pattern in the traffic keeps step with it.
        let skip = rng.u64(..2 * gap - 1);
        self.seen += 1 + skip;
        skip as u32
    }

    fn clear(&mut self) {
        self.samples.clear();
        self.seen = 0;
    }
}

#[derive(Default)]
pub struct Reservoirs([Mutex<Reservoir>; RESERVOIRS]);

impl Reservoirs {
    #[cold]
    pub fn offer(&self, env: &mut Env, kind: Use, name: &[u8]) {
        let (index, len) = (kind.reservoir(), name.len().min(NAME_LEN));
        if !env.config.memory_insight {
            return env.stats.set_countdown(index, u32::MAX);
        }
        let mut sample = Sample { kind, len: len as u8, name: [0; NAME_LEN] };
        sample.name[..len].copy_from_slice(&name[..len]);
        let mut reservoir = self.0[index].lock();
        if reservoir.samples.capacity() == 0 {
            reservoir.samples.reserve_exact(CAPACITIES[index]);
            env.set_aside((CAPACITIES[index] * size_of::<Sample>()) as isize);
        }
        env.stats.set_countdown(index, reservoir.offer(CAPACITIES[index], sample, &mut env.rng));
    }

    /// Visits each sample with the number of uses that it stands for.
    pub fn visit(&self, mut visit: impl FnMut(Use, &[u8], f64)) {
        for reservoir in &self.0 {
            let Reservoir { samples, seen } = &*reservoir.lock();
            let weight = *seen as f64 / samples.len() as f64;
            samples.iter().for_each(|sample| visit(sample.kind, &sample.name[..sample.len.into()], weight));
        }
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|reservoir| reservoir.lock().clear());
    }

    /// After a flush, whose deletions were not counted.
    pub fn forget_growth(&self) {
        self.0[Use::Creation.reservoir()].lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn early_late_and_periodic_uses_are_sampled_in_their_true_shares() {
        for (seed, uses) in [(1, 1000), (2, 3000), (3, 100_000), (4, 8_000_000)] {
            let (mut rng, mut reservoir, mut step) = (fastrand::Rng::with_seed(seed), Reservoir::default(), 0u64);
            while step < uses {
                let mut sample = Sample { kind: Use::Hit, len: 2, name: [0; NAME_LEN] };
                sample.name[..2].copy_from_slice(&[(step * 4 / uses) as u8, (step % 4) as u8]);
                step += 1 + u64::from(reservoir.offer(1024, sample, &mut rng));
            }
            assert_eq!(reservoir.seen, step);
            for (byte, quarter) in (0..2).flat_map(|byte| (0..4).map(move |quarter| (byte, quarter))) {
                let count = reservoir.samples.iter().filter(|sample| sample.name[byte] == quarter).count();
                assert!(
                    count.abs_diff(reservoir.samples.len() / 4) <= if uses < 1024 { 0 } else { 50 },
                    "{uses}: {count}"
                );
            }
        }
    }
}
