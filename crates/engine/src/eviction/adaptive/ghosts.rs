//! What is remembered of keys that have gone: 16 bits each, so that one that comes back takes up its history.
//!
//! A ghost is a 7-bit fingerprint that is never zero, 4 bits of the *era* of its last access, and its class.

use ebb_store::{DbId, KeyHash};

use super::model::Grid;
use crate::stamp::BEAT_BITS;

/// An era is 32 beats.
const ERA_BITS: u32 = BEAT_BITS + 5;
/// Older ghosts are dropped, well before their eras could be mistaken.
const MOST_ERAS: u32 = 12;
const WAYS: usize = 4;
/// Insertions between visits to this many buckets. That goes round the table within an era.
const PATROL: (u32, usize) = (32, 16);

/// Uniform bits of a key's hash.
#[inline]
pub fn id(db: DbId, hash: KeyHash) -> u64 {
    (u64::from(hash.position()) << 16 ^ hash.shard_bits() as u64 ^ u64::from(db.0) << 48)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[derive(Default)]
pub struct Ghosts {
    buckets: Box<[[u16; WAYS]]>,
    cursor: usize,
    countdown: u32,
    visited: usize,
    /// The identifier and the ghost of the last key to go, which waits for its bucket to be fetched.
    latest: Option<(u64, u16)>,
}

/// From the middle of its era, in ticks.
#[inline]
fn age(ghost: u16, now: u64) -> u32 {
    let eras = ((now >> ERA_BITS) as u32).wrapping_sub(u32::from(ghost >> 5)) & 15;
    let into_era = now as u32 & ((1 << ERA_BITS) - 1);
    if eras == 0 { into_era / 2 } else { (eras << ERA_BITS) + into_era - (1 << (ERA_BITS - 1)) }
}

#[inline]
fn class(ghost: u16) -> u8 {
    ghost as u8 & 31
}

/// One and a half ghosts for each key.
fn buckets_for(keys: usize) -> usize {
    keys * 3 / 2 / WAYS + 16
}

impl Ghosts {
    pub fn new(keys: usize) -> Self {
        Self { buckets: vec![[0; WAYS]; buckets_for(keys)].into(), ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.buckets)
    }

    #[inline]
    pub fn suits(&self, keys: usize) -> bool {
        (self.buckets.len() / 2..self.buckets.len() * 2).contains(&buckets_for(keys))
    }

    /// The bucket for a key, and its fingerprint.
    #[inline]
    fn locate(&mut self, id: u64) -> (&mut [u16; WAYS], u16) {
        let index = ((id >> 32) * self.buckets.len() as u64) >> 32;
        (&mut self.buckets[index as usize], ((id >> 25) as u16 & 127).max(1))
    }

    #[inline]
    pub fn fetch(&mut self, id: u64) {
        ebb_store::prefetch(std::ptr::from_ref(self.locate(id).0).addr());
    }

    /// It takes the place of the ghost that is least likely to come back.
    #[inline]
    pub fn add(&mut self, id: u64, class: u8, age: u32, now: u64) {
        if age >> ERA_BITS >= MOST_ERAS - 1 {
            return;
        }
        self.fetch(id);
        let era = (now.saturating_sub(age.into()) >> ERA_BITS) as u16 & 15;
        let new = self.locate(id).1 << 9 | era << 5 | u16::from(class);
        let Some((id, new)) = self.latest.replace((id, new)) else { return };
        // Age over one more than the level, and then the way, so that the greatest names its place without a branch.
        let staleness = |(way, &ghost): (usize, &u16)| {
            let weight = [840, 420, 280, 210, 168, 140, 120, 105][usize::from(self::class(ghost) >> 2)];
            (if ghost == 0 { 1 << 29 } else { (self::age(ghost, now) + (1 << BEAT_BITS)) * weight }) << 2 | way as u32
        };
        let bucket = self.locate(id).0;
        bucket[bucket.iter().enumerate().map(staleness).fold(0, u32::max) as usize % WAYS] = new;
    }

    /// The class and age of a key that has come back.
    #[inline]
    pub fn take(&mut self, id: u64, now: u64) -> Option<(u8, u32)> {
        let latest = self.latest.take_if(|latest| latest.0 == id).map(|latest| latest.1);
        let (bucket, print) = self.locate(id);
        let ghost = latest.or_else(|| bucket.iter_mut().find(|ghost| **ghost >> 9 == print).map(std::mem::take))?;
        Some((class(ghost), age(ghost, now)))
    }

    /// Comes with each insertion. It counts the ghosts that it visits, and drops the old ones.
    #[inline]
    pub fn patrol(&mut self, now: u64, seen: &mut Grid) {
        if let Some(left) = self.countdown.checked_sub(1) {
            self.countdown = left;
            return;
        }
        let start = if self.cursor < self.buckets.len() { self.cursor } else { 0 };
        (self.cursor, self.countdown) = ((start + PATROL.1).min(self.buckets.len()), PATROL.0 - 1);
        self.visited += self.cursor - start;
        for ghost in self.buckets[start..self.cursor].as_flattened_mut().iter_mut().filter(|ghost| **ghost != 0) {
            match age(*ghost, now) {
                age if age >> ERA_BITS >= MOST_ERAS => *ghost = 0,
                age => seen[Grid::cell(class(*ghost), age >> BEAT_BITS)] += 1.0,
            }
        }
    }

    /// How many times the patrol has gone round since this was last asked.
    pub fn take_laps(&mut self) -> f32 {
        std::mem::take(&mut self.visited) as f32 / self.buckets.len() as f32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn most_keys_are_remembered_with_their_class_and_about_their_age_and_few_strangers_are() {
        let (mut rng, mut ghosts, now) = (fastrand::Rng::with_seed(1), Ghosts::new(4000), 77 << ERA_BITS | 12_345);
        let gone: Vec<_> = (0..2000).map(|_| (rng.u64(..), rng.u8(..32), rng.u32(..10 << ERA_BITS))).collect();
        gone.iter().for_each(|&(id, class, age)| ghosts.add(id, class, age, now));
        let is_right = |&&(id, class, age): &&(u64, u8, u32)| {
            ghosts.take(id, now).is_some_and(|found| found.0 == class && found.1.abs_diff(age) <= 1 << (ERA_BITS - 1))
        };
        assert!(gone.iter().filter(is_right).count() > 1920);
        gone.iter().for_each(|&(id, class, age)| ghosts.add(id, class, age, now));
        assert!((0..2000).filter_map(|_| ghosts.take(rng.u64(..), now)).count() < 50);

        (0..8000).for_each(|_| ghosts.patrol(now + u64::from(4u32 << ERA_BITS), &mut Grid::default()));
        assert!(ghosts.buckets.as_flattened().iter().all(|&ghost| ghost == 0 || age(ghost, now) >> ERA_BITS < 8));
    }
}
