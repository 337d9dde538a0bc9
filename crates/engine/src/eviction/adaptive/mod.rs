//! The adaptive policy. It learns how likely a key of each history and age is to be read again, and evicts the one with
//! the fewest expected hits for each byte that it holds.
//!
//! It is a relative of LHD (Beckmann, Chen and Cidon, NSDI 2018). A key's *class* is a level of frequency and the gap
//! before its last hit. Ages are in *beats*: the clock counts insertions, and 64 beats pass while as many keys come as
//! the cache holds. Each shard counts hits, and from eviction's samples the keys that might have been hit. [`ghosts`] do
//! the same for keys that have gone. The counts are pooled in one [`Model`].

mod ghosts;
mod model;

use ebb_store::{DbId, KeyHash, Place, Stamp, TABLE_BYTES_PER_KEY};

pub use model::Model;

use self::ghosts::Ghosts;
use self::model::{Grid, PRIOR};
use super::Stamper;
use crate::config::Order;
use crate::keyspace::{Env, Removal};
use crate::shard::Shard;

/// A beat is this many doublings of the clock's tick.
const BEAT_BITS: u32 = 10;
/// The ticks in which the cache turns over.
pub const TURNOVER: u32 = 64 << BEAT_BITS;
/// The clock moves by at least this many ticks at a time, so that workers rarely write to it.
pub const LEAST_STEP: f32 = 16.0;
/// Beyond `maxmemory-samples`, which makes about one bucket for each eviction.
pub const MORE_SAMPLES: usize = 3;
/// With fewer beats than this to live, a key is worth less in proportion.
const NEAR_END: f32 = 16.0;

/// A key's class after a hit at `age`. Hits in a burst count as one, and that just after its insertion as less.
#[inline]
pub fn after_hit(class: u8, age: u32, rng: &mut fastrand::Rng) -> u8 {
    let (level, beats) = (class >> 2, age >> BEAT_BITS);
    if beats < 2 {
        return class.max(1);
    }
    let rises = level < 3 || level < 7 && rng.u8(..) >> (10 - level) == 0;
    (level + u8::from(rises)) << 2 | (u8::from(beats >= 8) + u8::from(beats >= 32) + u8::from(beats >= 128))
}

/// One shard's part.
pub struct Learner {
    /// Expected hits for each beat that a key is held.
    ranks: Grid,
    /// Since the model was last told: hits, sampled keys, and sampled ghosts.
    hits: Grid,
    keys_seen: Grid,
    ghosts_seen: Grid,
    ghosts: Ghosts,
    insertions: usize,
    since: u64,
    volatile: bool,
    /// About how long a beat takes.
    beat_millis: f32,
    since_millis: i64,
}

/// The lowest goes first. A key that is `is_sample` of all that may be evicted is counted as such.
#[inline]
pub fn rank(learner: Option<&mut Learner>, env: &Env, place: &Place, size: usize, is_sample: bool) -> i64 {
    let (class, age) = env.stamper.history(place.stamp());
    let (cell, mut density) = (Grid::cell(class, age >> BEAT_BITS), 1.0 / (size + TABLE_BYTES_PER_KEY) as f32);
    match learner {
        Some(learner) => {
            learner.keys_seen[cell] += f32::from(is_sample);
            density *= learner.ranks[cell];
            if let Some(deadline) = place.deadline() {
                // Evicting a key that is about to expire only brings its miss forward.
                density *= ((deadline.0 - env.now.0).max(0) as f32 / (learner.beat_millis * NEAR_END)).min(1.0);
            }
        }
        None => density *= PRIOR[cell],
    }
    // The bits of a float that is not negative are in its order. Among equals the oldest goes.
    i64::from(density.to_bits()) << 24 | i64::from(!age & 0xff_ffff)
}

impl Learner {
    #[inline(never)]
    pub fn note_hit(&mut self, stamper: &Stamper, place: &Place) {
        let (class, age) = stamper.history(place.stamp());
        self.hits[Grid::cell(class, age >> BEAT_BITS)] += f32::from(!self.volatile || place.deadline().is_some());
    }

    #[inline]
    pub fn note_removal(&mut self, stamper: &Stamper, place: &Place, hash: KeyHash, why: Removal) {
        let (class, age) = stamper.history(place.stamp());
        if why == Removal::Evicted || why == Removal::Expired && class > 0 {
            self.ghosts.add(ghosts::id(place.db, hash), class, age, stamper.now());
        }
    }

    /// Comes a little before [`Env::recall`].
    #[inline]
    pub fn expect(&mut self, db: DbId, hash: KeyHash) {
        self.ghosts.fetch(ghosts::id(db, hash));
    }

    /// Gives the model what has been counted among about `keys`, and takes its ranks.
    #[cold]
    fn report(&mut self, env: &Env, keys: usize) {
        let (now, shards) = (env.stamper.now(), env.engine.shards.len());
        let beats = (now - std::mem::replace(&mut self.since, now)) as f32 / (1 << BEAT_BITS) as f32;
        let millis = (env.now.0 - std::mem::replace(&mut self.since_millis, env.now.0)).max(0) as f32;
        self.beat_millis = (millis / beats.max(1.0)).max(f32::MIN_POSITIVE);
        let (hits, insertions) = (std::mem::take(&mut self.hits), std::mem::take(&mut self.insertions));
        let mut exposure = std::mem::take(&mut self.keys_seen);
        let (ghosts, samples) = (std::mem::take(&mut self.ghosts_seen), exposure.sum());
        let laps = self.ghosts.take_laps();
        // With next to no eviction there is no telling how many keys the hits were among.
        if samples >= 16.0 {
            exposure.blend(beats * keys as f32 / samples, &ghosts, beats / laps.max(f32::MIN_POSITIVE));
            let half_lives = insertions as f32 / (8 * keys * shards).max(10_000) as f32;
            self.ranks = env.engine.model.lock().get_or_insert_default().learn(&hits, &exposure, half_lives);
        }
    }
}

impl Env<'_> {
    fn keys_of(&self, shard: &Shard) -> usize {
        let tallies = shard.store.occupied().iter().map(|&db| shard.store.tally(db));
        tallies.map(|tally| if self.config.maxmemory_policy.volatile { tally.volatile } else { tally.keys }).sum()
    }

    /// Starts a shard's learning when it first has to evict, and keeps its ghosts in proportion to its keys.
    #[inline]
    pub(super) fn prepare_learner(&mut self, shard: &mut Shard) {
        let keys = self.keys_of(shard);
        if shard.learner.as_ref().is_none_or(|learner| !learner.ghosts.suits(keys)) {
            self.make_ghosts(shard, keys);
        }
    }

    #[cold]
    fn make_ghosts(&mut self, shard: &mut Shard, keys: usize) {
        let (hits, keys_seen, ghosts_seen, ghosts, insertions) = Default::default();
        let (since, since_millis, beat_millis) = (self.stamper.now(), self.now.0, f32::MIN_POSITIVE);
        let new = || {
            Box::new(Learner {
                ranks: PRIOR.clone(),
                hits,
                keys_seen,
                ghosts_seen,
                ghosts,
                insertions,
                since,
                volatile: false,
                beat_millis,
                since_millis,
            })
        };
        let learner = shard.learner.get_or_insert_with(new);
        (learner.ghosts, learner.volatile) = (Ghosts::new(keys), self.config.maxmemory_policy.volatile);
        if learner.ghosts.bytes() >= 256 * 1024 {
            // Room for so many is made a slice at a time, as for a lower limit.
            self.settle();
            self.engine.while_config_is(self.config_version, || self.engine.memory.set_limit(&self.config));
        }
    }

    /// Gives a key that has just been inserted the history that it had when it went.
    #[inline(never)]
    pub fn recall(&mut self, shard: &mut Shard, hash: KeyHash, place: &mut Place) {
        if let Some(stamp) = self.note_insertion(shard, place.db, hash) {
            shard.store.set_stamp(place, stamp);
        }
    }

    fn note_insertion(&mut self, shard: &mut Shard, db: DbId, hash: KeyHash) -> Option<Stamp> {
        let (keys, now) = (self.keys_of(shard), self.stamper.now());
        let learner = shard.learner.as_mut().filter(|_| self.config.maxmemory_policy.order == Order::Adaptive)?;
        learner.insertions += 1;
        learner.ghosts.patrol(now, &mut learner.ghosts_seen);
        if learner.insertions >= (keys / 4).max(128) {
            learner.volatile = self.config.maxmemory_policy.volatile;
            learner.report(self, keys);
            shard.evictor.forget();
        }
        let (class, age) = learner.ghosts.take(ghosts::id(db, hash), now)?;
        learner.hits[Grid::cell(class, age >> BEAT_BITS)] += 1.0;
        Some(self.stamper.history_stamp(after_hit(class, age, &mut self.rng)))
    }
}
