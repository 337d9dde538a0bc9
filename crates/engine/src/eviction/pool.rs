//! One shard's choice of victim: sampling into a lasting pool of candidates.
//!
//! Samples are whole buckets, taken in turn round the table. That costs the fewest cache misses, and looks at every
//! key equally often, which random picks do not.

use ebb_store::{Cursor, DbId, Place, Store, Tally};

use crate::config::{Order, Policy};
use crate::keyspace::Env;
use crate::weighted;

const POOL: usize = 16;
/// The most times the usual number of samples that one large victim pays for.
const MAX_WEIGHT: usize = 1024;

#[derive(Clone, Copy)]
pub struct Candidate {
    /// The lowest goes first.
    pub rank: i64,
    pub place: Place,
}

#[derive(Default)]
pub struct Evictor {
    policy: Policy,
    /// Best last. An entry may be stale, so it is checked when its turn comes.
    pool: Vec<Candidate>,
    /// By database.
    cursors: Vec<Cursor>,
    /// Keys that were sampled beyond those asked for, since buckets come whole.
    surplus: usize,
    /// The size of the last victim.
    freed: usize,
    earliest: Vec<Place>,
    /// The last sweep of stamps that was started, and the databases and position that it has yet to do.
    sweep: (u64, Vec<DbId>, u32),
}

impl Evictor {
    /// The key that should go next, if any may.
    pub fn victim(&mut self, store: &mut Store, env: &mut Env) -> Option<Candidate> {
        let policy = env.config.maxmemory_policy;
        if std::mem::replace(&mut self.policy, policy) != policy || policy.order == Order::Random {
            self.pool.clear();
        }
        if policy.order == Order::Ttl
            && let Some(earliest) = self.earliest(store)
        {
            return Some(earliest);
        }
        loop {
            let db = pick_database(store, policy.volatile, &mut env.rng)?;
            self.sample(store, env, db);
            while let Some(Candidate { rank, place: seen }) = self.pool.last() {
                let is_same = |place: &Place| place.stamp() == seen.stamp() && place.deadline() == seen.deadline();
                if let Some(place) = store.refresh(seen).filter(is_same) {
                    return Some(Candidate { rank: *rank, place });
                }
                self.pool.pop();
            }
        }
    }

    /// Forgets the last victim, which is being removed.
    pub fn evicted(&mut self, bytes: usize) {
        self.freed = bytes;
        self.pool.pop();
    }

    /// The key with the earliest deadline, unless a hash field's deadline hides it in the index.
    fn earliest(&mut self, store: &mut Store) -> Option<Candidate> {
        store.collect_earliest(&mut self.earliest);
        let is_own = |place: &&Place| place.member_deadline().is_none_or(|member| place.deadline() <= Some(member));
        let mut places = self.earliest.iter().filter(is_own);
        places.find_map(|&place| Some(Candidate { rank: place.deadline()?.0, place }))
    }

    #[inline]
    fn sample(&mut self, store: &mut Store, env: &mut Env, db: DbId) {
        if self.cursors.len() <= db.index() {
            self.cursors.resize(db.index() + 1, Cursor::default());
        }
        let (Policy { order, volatile }, samples) = (self.policy, env.config.maxmemory_samples);
        let count = match order {
            Order::Random => 1,
            // A full pool's worth of choices at the start, so that the first victims are as good as later ones.
            _ if self.pool.is_empty() => samples * POOL,
            _ => samples * weight(store.tally(db), volatile, std::mem::take(&mut self.freed)),
        };
        let missing = count.saturating_sub(if self.pool.is_empty() { 0 } else { self.surplus });
        let (pool, mut seen) = (&mut self.pool, self.surplus);
        store.sample(db, &mut self.cursors[db.index()], volatile, missing, |place| {
            seen += 1;
            let rank = match order {
                Order::Random => env.rng.i64(..),
                Order::Ttl => place.deadline().map_or(i64::MAX, |deadline| deadline.0),
                _ => env.stamper.rank(place.stamp()),
            };
            if pool.len() < POOL || rank < pool[0].rank {
                offer(pool, Candidate { rank, place });
            }
        });
        self.surplus = seen.saturating_sub(count).min(POOL);
    }

    pub fn needs_sweep(&self, sweep: u64) -> bool {
        self.sweep.0 != sweep || !self.sweep.1.is_empty()
    }

    /// Rewrites the outdated stamps of a few keys.
    pub fn sweep(&mut self, store: &mut Store, env: &Env, sweep: u64) {
        if self.sweep.1.is_empty() && self.sweep.0 != sweep {
            self.sweep = (sweep, store.occupied().to_vec(), 0);
        }
        let (_, databases, position) = &mut self.sweep;
        let Some(&db) = databases.last() else { return };
        let mut outdated = Vec::new();
        let next = store.scan(db, *position, |place| {
            outdated.extend(env.stamper.swept(place.stamp()).map(|stamp| (place, stamp)));
        });
        outdated.into_iter().for_each(|(mut place, stamp)| store.set_stamp(&mut place, stamp));
        *position = next.unwrap_or_else(|| databases.pop().map_or(0, |_| 0));
    }
}

/// How many average keys a victim was worth. Sampling keeps pace with the bytes evicted, not the keys, so that a few
/// large old keys are found among many small young ones.
#[inline]
fn weight(tally: &Tally, volatile: bool, freed: usize) -> usize {
    let (keys, bytes) = if volatile { (tally.volatile, tally.volatile_bytes) } else { (tally.keys, tally.bytes) };
    let scaled = freed.saturating_mul(keys);
    if scaled < 2 * bytes { 1 } else { (scaled / bytes).min(MAX_WEIGHT) }
}

fn offer(pool: &mut Vec<Candidate>, candidate: Candidate) {
    let index = pool.iter().position(|other| other.rank < candidate.rank).unwrap_or(pool.len());
    let mut equals = pool[..index].iter().rev().take_while(|other| other.rank == candidate.rank);
    if equals.any(|other| other.place.is(&candidate.place)) {
        return;
    }
    if pool.len() < POOL {
        pool.insert(index, candidate);
    } else {
        pool.copy_within(1..index, 0);
        pool[index - 1] = candidate;
    }
}

/// Picks in proportion to the keys that may go, so that every key is sampled equally often.
#[inline]
fn pick_database(store: &Store, volatile: bool, rng: &mut fastrand::Rng) -> Option<DbId> {
    let keys = |&db: &DbId| if volatile { store.tally(db).volatile } else { store.tally(db).keys };
    weighted::pick(store.occupied().iter().copied(), keys, rng)
}
