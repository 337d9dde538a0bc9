//! Values that are built a piece at a time, outside the write guard.

use ebb_store::{BodyMut, Key, Kind, Parcel, Stamp, UnixMillis};

use super::{Keyspace, Look};
use crate::env::Env;
use crate::error::Result;

impl Keyspace<'_> {
    /// Gives `key` a string of `len` bytes, with no copy of the whole. `combine` makes each block of it from the same
    /// range of the `sources`, which may fall short or be missing. They are strings, no longer than `len`.
    pub fn set_combined(
        &mut self,
        key: Key,
        len: usize,
        sources: &[Key],
        combine: impl Fn(&mut [u8], &mut dyn Iterator<Item = &[u8]>),
    ) -> Result {
        const BLOCK: usize = 4096;
        self.env.check_room(len)?;
        self.write(key).set_len(len)?;
        let sources: Vec<_> = sources.iter().map(|&source| self.find(source, Look::Peek)).collect();
        let (target, mut block) = (self.find(key, Look::Peek).expect("it was just set"), [0; BLOCK]);
        for start in (0..len).step_by(BLOCK) {
            let end = len.min(start + BLOCK);
            let strings = sources.iter().map(|found| found.map_or(&[][..], |found| self.body(&found).root()));
            combine(&mut block[..end - start], &mut strings.map(|it| &it[start.min(it.len())..end.min(it.len())]));
            let value = self.locks.get_mut(target.shard).store.value_mut(&target.place);
            value[start..end].copy_from_slice(&block[..end - start]);
        }
        Ok(())
    }

    /// A collection that `fill` makes, to [`super::Entry::put`] at `key`.
    ///
    /// So that no key is harmed if that fails, it is built in the key's shard under an unused name, which is gone
    /// again before anything can see it.
    pub fn draft(
        &mut self,
        key: Key,
        kind: Kind,
        deadline: Option<UnixMillis>,
        fill: impl FnOnce(&Env, BodyMut) -> Result,
    ) -> Result<Parcel> {
        let (server, db) = (self.env.server, self.env.db);
        let shard = self.locks.get_mut(server.shard_of(key.hash));
        let (store, mut name) = (&mut shard.store, self.env.rng.u64(..).to_le_bytes());
        while store.find(db, server.hasher.key(&name)).is_some() {
            name = self.env.rng.u64(..).to_le_bytes();
        }
        let mut place = store.insert(db, server.hasher.key(&name), kind, &[], deadline, Stamp(0))?;
        let parcel = fill(&self.env, store.body_mut(&mut place, &mut false))
            .and_then(|()| Ok(store.move_out(&place)?))
            .inspect_err(|_| store.remove(&place));
        shard.account(&mut self.env.ledger);
        parcel
    }
}
