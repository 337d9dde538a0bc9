//! One shard's choice of the key to evict. `keyspace/eviction.rs` chooses the shard, and removes the key.

mod adaptive;
mod pool;

use std::sync::Arc;

pub use adaptive::{Learner, SharedModel};
pub use pool::{Candidate, Evictor, Field};

use crate::rules::{Class, RuleSet};

/// The keys that a victim is picked from.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    Quota(&'a Arc<RuleSet>, Class),
}

impl Scope<'_> {
    #[inline]
    pub fn class(self) -> Option<Class> {
        if let Self::Quota(_, class) = self { Some(class) } else { None }
    }
}

/// A shard's evictors: one for all its keys, and one for each quota.
#[derive(Default)]
pub struct Evictors {
    pub all: Evictor,
    quotas: Vec<Evictor>,
}

impl Evictors {
    #[inline]
    pub fn of(&mut self, scope: Scope) -> &mut Evictor {
        let Some(index) = scope.class().map(|class| usize::from(class.0)) else { return &mut self.all };
        self.quotas.resize_with(self.quotas.len().max(index + 1), Evictor::default);
        &mut self.quotas[index]
    }

    /// For new rules.
    pub fn start_anew(&mut self) {
        self.all.forget();
        self.quotas = Vec::new();
    }
}
