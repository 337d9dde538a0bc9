//! The adaptive policy. It learns how likely a key of each history and age is to be read again, and evicts the one with
//! the fewest expected hits for each byte that it holds.
//!
//! It is a relative of LHD (Beckmann, Chen and Cidon, NSDI 2018). Each shard counts hits by a key's class and age,
//! and from eviction's samples the keys that might have been hit. [`ghosts`] do the same for keys that have gone. The
//! counts are pooled in one [`Model`].

mod ghosts;
mod model;

use std::sync::Arc;

use ebb_store::{DbId, KeyHash, Place, Store, TABLE_BYTES_PER_KEY};

use self::ghosts::Ghosts;
use self::model::{Grid, Model, PRIOR};
use crate::access::Removal;
use crate::config::Order;
use crate::env::Env;
use crate::stamp::{BEAT_BITS, Stamper, after_hit};
use crate::sync::Mutex;

/// Beyond `maxmemory-samples`, which makes about one bucket for each eviction.
pub const MORE_SAMPLES: usize = 3;
/// With fewer beats than this to live, a key is worth less in proportion.
const NEAR_END: f32 = 16.0;

/// What the shards have learnt together, once any has.
#[derive(Clone, Default)]
pub struct SharedModel(Arc<Mutex<Option<Box<Model>>>>);

/// One shard's part.
pub struct Learner {
    model: SharedModel,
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

    /// Comes a little before [`Learner::recall`].
    #[inline]
    pub fn expect(&mut self, db: DbId, hash: KeyHash) {
        self.ghosts.fetch(ghosts::id(db, hash));
    }

    /// Gives the model what has been counted among about `keys`, and takes its ranks.
    #[cold]
    fn report(&mut self, env: &Env, keys: usize) {
        let (now, shards) = (env.stamper.now(), env.server.shards());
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
            self.ranks = self.model.0.lock().get_or_insert_default().learn(&hits, &exposure, half_lives);
        }
    }

    /// Starts a shard's learning when it first has to evict, and keeps its ghosts in proportion to its keys.
    #[inline]
    pub fn prepare(slot: &mut Option<Box<Self>>, env: &mut Env, store: &Store, model: &SharedModel) {
        let keys = candidates(env, store);
        if slot.as_ref().is_none_or(|learner| !learner.ghosts.suits(keys)) {
            slot.get_or_insert_with(|| Self::new(env, model)).make_ghosts(env, keys);
        }
    }

    /// Ends a shard's learning, if another policy has been chosen.
    pub fn retire(slot: &mut Option<Box<Self>>, env: &Env) {
        if slot.take_if(|_| env.config.maxmemory_policy.order != Order::Adaptive).is_some() {
            env.set_aside(-(size_of::<Self>() as isize));
        }
    }

    #[cold]
    fn new(env: &Env, model: &SharedModel) -> Box<Self> {
        // With many shards, their counts alone could fill a small limit.
        env.set_aside(size_of::<Self>() as isize);
        Box::new(Self {
            model: model.clone(),
            ranks: PRIOR.clone(),
            hits: Grid::default(),
            keys_seen: Grid::default(),
            ghosts_seen: Grid::default(),
            ghosts: Ghosts::default(),
            insertions: 0,
            since: env.stamper.now(),
            volatile: false,
            beat_millis: f32::MIN_POSITIVE,
            since_millis: env.now.0,
        })
    }

    #[cold]
    fn make_ghosts(&mut self, env: &mut Env, keys: usize) {
        (self.ghosts, self.volatile) = (Ghosts::new(keys), env.config.maxmemory_policy.volatile);
        if self.ghosts.bytes() >= 256 * 1024 {
            // Room for so many is made a slice at a time, as for a lower limit.
            env.settle();
            env.server.while_config_is(env.config_version, || env.server.memory.set_limit(&env.config));
        }
    }

    /// Gives a key that has just been inserted the history that it had when it went. Returns whether the ranks changed.
    #[inline(never)]
    pub fn recall(&mut self, env: &mut Env, store: &mut Store, hash: KeyHash, place: &mut Place) -> bool {
        if env.config.maxmemory_policy.order != Order::Adaptive {
            return false;
        }
        let (keys, now) = (candidates(env, store), env.stamper.now());
        self.insertions += 1;
        self.ghosts.patrol(now, &mut self.ghosts_seen);
        let is_due = self.insertions >= (keys / 4).max(128);
        if is_due {
            self.volatile = env.config.maxmemory_policy.volatile;
            self.report(env, keys);
        }
        if let Some((class, age)) = self.ghosts.take(ghosts::id(place.db, hash), now) {
            self.hits[Grid::cell(class, age >> BEAT_BITS)] += 1.0;
            store.set_stamp(place, env.stamper.history_stamp(after_hit(class, age, &mut env.rng)));
        }
        is_due
    }
}

/// How many of a shard's keys the policy may evict.
fn candidates(env: &Env, store: &Store) -> usize {
    let tallies = store.occupied().iter().map(|&db| store.tally(db));
    tallies.map(|tally| if env.config.maxmemory_policy.volatile { tally.volatile } else { tally.keys }).sum()
}
