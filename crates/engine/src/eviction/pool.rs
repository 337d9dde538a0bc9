//! One shard's choice of victim: sampling into a lasting pool of candidates.
//!
//! Samples are whole buckets, taken in turn round the table. That costs the fewest cache misses, and looks at every
//! key equally often, which random picks do not.

use ebb_store::{Cursor, DbId, Place, Store, Tally};

use super::{Learner, adaptive};
use crate::config::{Order, Policy};
use crate::env::Env;
use crate::rules::{Census, Class, EVICTABLE};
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

/// What an evictor looks at.
pub struct Field<'a> {
    pub store: &'a mut Store,
    pub learner: Option<&'a mut Learner>,
    pub census: Option<&'a Census>,
    /// The one class to pick from, if not all.
    pub class: Option<Class>,
}

impl Field<'_> {
    #[inline]
    fn allows(&self, place: &Place) -> bool {
        self.census.is_none_or(|census| {
            let class = census.rules.class_of(self.store.key(place));
            census.groups(class, place) != 0 && self.class.is_none_or(|wanted| wanted == class)
        })
    }

    #[inline]
    fn keys_in(&self, db: DbId, volatile: bool) -> usize {
        match self.census {
            Some(census) => census.evictable_in(db, self.class),
            None if volatile => self.store.tally(db).volatile,
            None => self.store.tally(db).keys,
        }
    }
}

impl Evictor {
    #[inline]
    pub fn victim(&mut self, field: &mut Field, env: &mut Env) -> Option<Candidate> {
        let policy = env.config.maxmemory_policy;
        if std::mem::replace(&mut self.policy, policy) != policy || policy.order == Order::Random {
            self.pool.clear();
        }
        if field.census.is_some_and(|census| census.volatile != policy.volatile) {
            // The steward is about to count anew.
            return None;
        } else if policy.order == Order::Ttl
            && field.class.is_none()
            && let Some(earliest) = self.earliest(field)
        {
            return Some(earliest);
        }
        loop {
            // In proportion to the keys that may go, so that every key is sampled equally often.
            let databases = field.store.occupied().iter().copied();
            let db = weighted::pick(databases, |&db| field.keys_in(db, policy.volatile), &mut env.rng)?;
            self.sample(field, env, db);
            while let Some(Candidate { rank, place: seen }) = self.pool.last() {
                let is_same = |place: &Place| place.stamp() == seen.stamp() && place.deadline() == seen.deadline();
                if let Some(place) = field.store.refresh(seen).filter(|place| is_same(place) && field.allows(place)) {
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

    /// Forgets its candidates, when their ranks or rules have changed.
    pub fn forget(&mut self) {
        self.pool.clear();
    }

    /// The key with the earliest deadline, unless that is protected, or a hash field's deadline hides it in the index.
    fn earliest(&mut self, field: &mut Field) -> Option<Candidate> {
        field.store.collect_earliest(&mut self.earliest);
        let is_own = |place: &&Place| place.member_deadline().is_none_or(|member| place.deadline() <= Some(member));
        let mut places = self.earliest.iter().filter(is_own).filter(|place| field.allows(place));
        places.find_map(|&place| Some(Candidate { rank: place.deadline()?.0, place }))
    }

    #[inline]
    fn sample(&mut self, field: &mut Field, env: &mut Env, db: DbId) {
        if self.cursors.len() <= db.index() {
            self.cursors.resize(db.index() + 1, Cursor::default());
        }
        let (Policy { order, volatile }, samples) = (self.policy, env.config.maxmemory_samples);
        let samples = samples + if order == Order::Adaptive { adaptive::MORE_SAMPLES } else { 0 };
        let count = match order {
            Order::Random => 1,
            // A full pool's worth of choices at the start, so that the first victims are as good as later ones.
            _ if self.pool.is_empty() => samples * POOL,
            _ => samples * weight(field.store.tally(db), volatile, std::mem::take(&mut self.freed)),
        };
        let missing =
            count.saturating_sub(if self.pool.is_empty() { 0 } else { self.surplus }).min(field.keys_in(db, volatile));
        let Field { store, learner, census, class } = field;
        let (pool, cursor, mut seen) = (&mut self.pool, &mut self.cursors[db.index()], 0);
        // Inlined, so that most keys have no more of their headers decoded than their ranks need. Only an argument
        // can have the attribute.
        let mut consider = std::convert::identity(
            #[inline(always)]
            |place: Place, size: usize| {
                let rank = match order {
                    Order::Random => env.rng.i64(..),
                    Order::Ttl => place.deadline().map_or(i64::MAX, |deadline| deadline.0),
                    Order::Adaptive => adaptive::rank(learner.as_deref_mut(), env, &place, size, class.is_none()),
                    _ => env.stamper.rank(place.stamp()),
                };
                if pool.len() < POOL || rank < pool[0].rank {
                    offer(pool, Candidate { rank, place });
                }
            },
        );
        match census {
            None => store.sample(
                db,
                cursor,
                volatile,
                missing,
                #[inline(always)]
                |place, size| {
                    seen += 1;
                    consider(place, size);
                },
            ),
            Some(census) => {
                let group = class.map_or(EVICTABLE, |class| census.rules.get(class).group);
                let mut is_marked = true;
                while seen < missing && is_marked {
                    is_marked = store.sample_marked(db, cursor, group, |place, name, size| {
                        let own = census.rules.class_of(name);
                        let is_in_group = census.groups(own, &place) & group != 0;
                        if is_in_group && class.is_none_or(|class| class == own) {
                            seen += 1;
                            consider(place, size);
                        }
                        is_in_group
                    });
                }
            }
        }
        self.surplus = (self.surplus + seen).saturating_sub(count).min(POOL);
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
        *position = next.unwrap_or(0);
        databases.pop_if(|_| next.is_none());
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
