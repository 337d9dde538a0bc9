//! What the workers' keyspaces share: the shards, and those who follow what happens in them.

use std::sync::Arc;

use ebb_store::{DbId, KeyHash, Store, prefetch_to_write};

use crate::eviction::SharedModel;
use crate::observers::Audience;
use crate::sampler::Sampler;
use crate::server::Server;
use crate::shard::{Locks, Shard, ShardCell};

pub struct Dataset {
    pub server: Arc<Server>,
    pub audience: Audience,
    pub sampler: Sampler,
    pub(super) model: SharedModel,
    shards: Box<[ShardCell]>,
}

/// The cache lines that a command will write in its shard, which another core may have had last.
#[derive(Clone, Copy)]
pub struct ShardHint {
    pub lock: usize,
    tally: usize,
}

impl ShardHint {
    #[inline(always)]
    pub fn fetch(self) {
        [self.lock, self.tally].into_iter().for_each(prefetch_to_write);
    }
}

impl Dataset {
    pub fn new(server: Server, stores: Vec<Store>) -> Self {
        Self {
            audience: Audience::default(),
            sampler: Sampler::new(&server.config()),
            model: SharedModel::default(),
            shards: stores.into_iter().map(|store| Shard::new(store).into()).collect(),
            server: Arc::new(server),
        }
    }

    pub(super) fn locks(&self) -> Locks<'_> {
        Locks::new(&self.server, &self.shards)
    }

    #[inline(always)]
    pub fn shard_hint(&self, db: DbId, hash: KeyHash, writes: bool) -> ShardHint {
        let shard = self.server.shard_of(hash);
        let (lock, tally) =
            (std::ptr::from_ref(&self.shards[shard.0]).addr(), self.server.beacon(shard).hints.tally_address(db));
        ShardHint { lock, tally: std::hint::select_unpredictable(writes, tally, lock) }
    }
}
