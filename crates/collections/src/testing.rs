//! A store with one key, for testing a collection against a model.

use ebb_store::{Body, BodyMut, DbId, KeyHasher, Kind, PagePool, Place, Stamp, Store};
use proptest::test_runner::{Config, RngSeed};

const KEY: &[u8] = b"key";

/// The same few cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub struct OneKey {
    store: Store,
    hasher: KeyHasher,
    place: Place,
    changed: bool,
}

impl OneKey {
    /// The value starts empty.
    pub fn new(kind: Kind) -> Self {
        let hasher = KeyHasher::new(1);
        let mut store = Store::new(&PagePool::default(), hasher.clone(), 1);
        let place = store.insert(DbId(0), hasher.key(KEY), kind, &[], None, Stamp(0)).unwrap();
        Self { store, hasher, place, changed: false }
    }

    pub fn body(&self) -> Body<'_> {
        self.store.body(&self.place)
    }

    pub fn body_mut(&mut self) -> BodyMut<'_> {
        self.store.body_mut(&mut self.place, &mut self.changed)
    }

    /// Whether the value was changed since the last call.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// The bytes of the record and its nodes.
    pub fn footprint(&self) -> usize {
        self.store.footprint(&self.place)
    }

    /// Whether nothing is left of the value.
    pub fn is_empty(&self) -> bool {
        self.body().root().is_empty() && !self.body().has_nodes()
    }

    /// Moves whatever can be moved, and checks the store's accounts.
    pub fn shake(&mut self) {
        while self.store.compact() {}
        self.store.audit();
        self.place = self.store.find(DbId(0), self.hasher.key(KEY)).unwrap();
    }
}
