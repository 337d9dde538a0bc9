//! Building a collection where no key can be harmed if that fails.

use ebb_store::{BodyMut, Key, Kind, Parcel, Stamp, UnixMillis};

use super::{Env, Keyspace};
use crate::error::Result;

impl Keyspace<'_> {
    /// A collection that `fill` makes, to [`super::Entry::put`] at `key`.
    ///
    /// It is built in the key's shard under an unused name, which is gone again before anything can see it.
    pub fn draft(
        &mut self,
        key: Key,
        kind: Kind,
        deadline: Option<UnixMillis>,
        fill: impl FnOnce(&Env, BodyMut) -> Result,
    ) -> Result<Parcel> {
        let (engine, db) = (self.env.engine, self.env.db);
        let shard = self.locks.get_mut(engine.shard_of(key.hash));
        let (store, mut name) = (&mut shard.store, self.env.rng.u64(..).to_le_bytes());
        while store.find(db, engine.hasher.key(&name)).is_some() {
            name = self.env.rng.u64(..).to_le_bytes();
        }
        let mut place = store.insert(db, engine.hasher.key(&name), kind, &[], deadline, Stamp(0))?;
        let parcel = fill(&self.env, store.body_mut(&mut place, &mut false))
            .and_then(|()| Ok(store.move_out(&place)?))
            .inspect_err(|_| store.remove(&place));
        self.env.ledger.grow(shard.account());
        parcel
    }
}
