//! A shard: a store, and each feature's state for the keys in it.

mod locks;

use std::sync::Arc;

use ebb_store::{Key, Place, Store};

pub use locks::{Busy, Locks, ShardCell};

use crate::env::{Env, Ledger};
use crate::eviction::{Candidate, Evictors, Field, Learner, Scope};
use crate::observers::Observers;
use crate::rules::{Census, Class, Handling};
use crate::sampler::Probe;
use crate::snapshot::Walk;

/// Buckets that the census takes in at a time.
const CENSUS_STEP: usize = 16;

/// What every write changes comes first, in the cache line of the lock. The rest stays shared between cores.
#[repr(C)]
pub struct Shard {
    /// The store's size when it was last added to the accounts.
    accounted: usize,
    /// Whether the beacon may be out of date.
    changed: bool,
    pub store: Store,
    /// Once the adaptive policy has had to evict.
    pub learner: Option<Box<Learner>>,
    /// While there are key rules, or it has blessed keys.
    pub census: Option<Box<Census>>,
    pub observers: Observers,
    /// Its part in the snapshot that is being taken, until that is done.
    pub walk: Option<Walk>,
    pub probe: Probe,
    pub evictors: Evictors,
}

impl Shard {
    pub fn new(store: Store) -> Self {
        Self {
            accounted: 0,
            changed: false,
            store,
            learner: None,
            census: None,
            observers: Observers::default(),
            walk: None,
            probe: Probe::default(),
            evictors: Evictors::default(),
        }
    }

    /// Comes after any change to the store, for the accounts and the beacon.
    #[inline]
    pub fn account(&mut self, ledger: &mut Ledger) {
        self.changed = true;
        let used = self.store.used();
        ledger.grow(used as isize - std::mem::replace(&mut self.accounted, used) as isize);
    }

    /// Comes before any change to a key.
    #[inline(always)]
    pub fn save_if_unsaved(&mut self, env: &mut Env, place: Place) -> Place {
        save_if_unsaved(&mut self.walk, env, &mut self.store, place)
    }

    /// Takes a key, if it is there, out of the census that the shard has. Returns its class.
    #[inline(never)]
    pub fn leave_census(&mut self, key: Key, place: Option<&Place>) -> Class {
        let census = self.census.as_mut().expect("the shard has a census");
        let class = census.rules.class_of(key.name);
        place.inspect(|place| census.leave(&self.store, key, class, place));
        class
    }

    /// Does a step of the census's count. Returns whether there was one to do.
    pub fn take_in(&mut self, env: &mut Env) -> bool {
        let Self { store, census, walk, .. } = self;
        let Some(census) = census.as_mut().filter(|census| census.is_counting()) else { return false };
        let mut found = Vec::new();
        for _ in 0..CENSUS_STEP {
            census.scan(store, &mut found);
            for mut place in found.drain(..) {
                let class = census.rules.class_of(store.key(&place));
                if census.rules.get(class).adopts {
                    place = save_if_unsaved(walk, env, store, place);
                    census.rules.apply_times(env, store, class, &mut place, Handling::Stored);
                }
                census.count(store, class, &place);
            }
        }
        self.account(&mut env.ledger);
        true
    }

    /// Moves the deadline of a key that is being read, if it has a sliding rule.
    #[inline(never)]
    pub fn slide(&mut self, env: &mut Env, key: Key, place: &mut Place) {
        let Self { store, census: Some(census), walk, .. } = self else { return };
        let class = census.rules.class_of(key.name);
        if census.rules.get(class).rule.sliding.is_some() && env.may_remove() {
            *place = save_if_unsaved(walk, env, store, *place);
            census.leave(store, key, class, place);
            census.rules.apply_times(env, store, class, place, Handling::Accessed);
            census.enter(store, key, class, place);
            self.account(&mut env.ledger);
        }
    }

    /// The key that should go next, if any may. None may for a quota of rules that have since changed.
    #[inline]
    pub fn victim(&mut self, scope: Scope, env: &mut Env) -> Option<Candidate> {
        if let Scope::Quota(rules, _) = scope {
            self.census.as_ref().filter(|census| Arc::ptr_eq(&census.rules, rules))?;
        }
        loop {
            // Only keys that the census has taken in are found, so it must keep ahead.
            let is_counting = self.census.is_some() && self.take_in(env);
            let (learner, census) = (self.learner.as_deref_mut(), self.census.as_deref());
            let mut field = Field { store: &mut self.store, learner, census, class: scope.class() };
            match self.evictors.of(scope).victim(&mut field, env) {
                None if is_counting => {}
                victim => return victim,
            }
        }
    }
}

#[inline(always)]
fn save_if_unsaved(walk: &mut Option<Walk>, env: &mut Env, store: &mut Store, place: Place) -> Place {
    match store.is_unsaved(&place) {
        true => walk.as_mut().expect("keys are unsaved only during a walk").save_early(env, store, place),
        false => place,
    }
}
