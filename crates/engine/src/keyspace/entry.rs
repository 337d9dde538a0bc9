//! The write guard: a key that may be changed. Dropping it does all that the changes entail.

use std::ops::Range;

use ebb_store::{Body, BodyMut, DbId, Key, Kind, OutOfMemory, Parcel, Place, Store, UnixMillis};

use super::{Hooks, Look, touch};
use crate::access::Access;
use crate::client::ClientId;
use crate::command::Flags;
use crate::config::Events;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::rules::{Class, Handling};
use crate::shard::Shard;
use crate::stats::Stat;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    struct Did: u8 {
        /// Gave the key a new value, with no regard to the old one.
        const REPLACE = 1;
        const DELETE = 1 << 1;
        /// Took the value away to another key, or brought it from one.
        const CARRY = 1 << 2;
        const EXPIRE = 1 << 3;
        const PERSIST = 1 << 4;
        /// Gave the key its eviction state, which the write must not disturb.
        const STAMP = 1 << 5;
        const BLESS = 1 << 6;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    Client,
    /// A client, in a part of the value that WATCH, client-side caches and waiters ignore.
    Bookkeeping,
    /// A client, in one half of a change to two keys.
    Uncounted,
    Server,
}

/// A collection left with an empty root is deleted. Events are published in Redis's order: `new`, `overwritten`,
/// `type_changed`, the command's own, any added with [`Entry::also`], `expire` or `persist`, and `del`. Where a
/// value is carried, the command's own comes before `overwritten`.
pub struct Entry<'a, 'e> {
    shard: &'a mut Shard,
    env: &'a mut Env<'e>,
    hooks: &'a mut Hooks<'e>,
    db: DbId,
    key: Key<'a>,
    /// The key is out of the census until the guard is dropped.
    class: Class,
    place: Option<Place>,
    was: Option<Kind>,
    /// The kind of the value that was last there.
    kind: Kind,
    value_changed: bool,
    did: Did,
    author: Author,
    /// In place of the command's. Empty for none.
    event: Option<&'static str>,
    more_events: Vec<&'static str>,
}

impl<'a, 'e> Entry<'a, 'e> {
    #[inline(always)]
    pub(super) fn new(
        shard: &'a mut Shard,
        env: &'a mut Env<'e>,
        hooks: &'a mut Hooks<'e>,
        db: DbId,
        key: Key<'a>,
        place: Option<Place>,
    ) -> Self {
        // The rare calls get copies, so that the place stays in registers.
        let place = place.map(|place| shard.save_if_unsaved(env, place));
        let class = if shard.census.is_some() { shard.leave_census(key, { place }.as_ref()) } else { Class::default() };
        let was = place.map(|place| place.kind());
        Self {
            shard,
            env,
            hooks,
            db,
            key,
            class,
            place,
            was,
            kind: was.unwrap_or(Kind::String),
            value_changed: false,
            did: Did::empty(),
            author: Author::Client,
            event: None,
            more_events: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.place.is_some()
    }

    #[inline(always)]
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.place.as_ref()?.deadline()
    }

    /// Names the event of a change to the value, where it is not the one in the command table. `""` is none.
    pub fn event(&mut self, event: &'static str) -> &mut Self {
        self.event = Some(event);
        self
    }

    /// Adds an event after the command's own.
    pub fn also(&mut self, event: &'static str) {
        self.more_events.push(event);
    }

    /// Counts the value as changed, for a command that Redis announces whatever its effect.
    pub fn mark_changed(&mut self) {
        self.value_changed |= self.exists();
    }

    /// Runs the commands that wait for the key again, which [`Entry::bookkeeping`] alone does not.
    pub fn wake_waiters(&mut self) {
        self.hooks.signals.wake_waiters(self.env, &self.shard.observers, self.db, self.key.name);
    }

    /// Marks the change as one that WATCH, client-side caches and waiters ignore, such as one to a consumer group.
    pub fn bookkeeping(&mut self) -> &mut Self {
        self.author = Author::Bookkeeping;
        self
    }

    /// Leaves the change out of the statistics, where that of another key stands for both.
    pub fn uncounted(&mut self) -> &mut Self {
        self.author = Author::Uncounted;
        self
    }

    pub fn by_the_server(&mut self) -> &mut Self {
        self.author = Author::Server;
        self
    }

    /// Takes back a change that left the value's contents as they were.
    pub(super) fn forget_change(&mut self) {
        self.value_changed = false;
    }

    /// Counts the lookup as a hit or miss, for a command that also returns the value.
    pub fn count_as_read(&mut self) {
        self.hooks.count_read(self.env, self.shard, self.db, self.key, Look::Read, self.place.is_some());
    }

    #[inline(always)]
    fn check_kind(&self, kind: Kind) -> Result {
        if self.place.is_some() && self.kind != kind { Err(Error::WRONG_TYPE) } else { Ok(()) }
    }

    /// The value for reading, if it is there and of this kind.
    #[inline(always)]
    pub fn view(&self, kind: Kind) -> Result<Option<Body<'_>>> {
        self.check_kind(kind)?;
        Ok(self.place.as_ref().map(|place| self.shard.store.body(place)))
    }

    #[inline(always)]
    pub fn string(&self) -> Result<Option<&[u8]>> {
        Ok(self.view(Kind::String)?.map(Body::root))
    }

    /// Gives the key a string and a deadline, whatever it held.
    #[inline(always)]
    pub fn set(&mut self, value: &[u8], deadline: Option<UnixMillis>) -> Result {
        self.store(Kind::String, value, deadline)?;
        self.did |= Did::REPLACE;
        self.value_changed = true;
        Ok(())
    }

    /// As [`Entry::set`], with a deadline that the client gave. One that has passed deletes the key.
    #[inline(always)]
    pub fn set_expiring(&mut self, value: &[u8], deadline: UnixMillis) -> Result {
        if deadline <= self.env.now {
            self.delete();
            return Ok(());
        }
        self.set(value, Some(deadline))?;
        self.did |= Did::EXPIRE;
        Ok(())
    }

    /// Gives a string its next value, as INCR does. The deadline stays.
    #[inline]
    pub fn update(&mut self, value: &[u8]) -> Result {
        self.store(Kind::String, value, self.deadline())?;
        self.value_changed = true;
        Ok(())
    }

    #[inline(always)]
    fn store(&mut self, kind: Kind, value: &[u8], deadline: Option<UnixMillis>) -> Result {
        match &mut self.place {
            Some(place) => self.shard.store.replace(place, kind, value, deadline)?,
            None => self.insert(kind, value, deadline)?,
        }
        self.kind = kind;
        Ok(())
    }

    fn insert(&mut self, kind: Kind, value: &[u8], deadline: Option<UnixMillis>) -> Result {
        self.shard.learner.iter_mut().for_each(|learner| learner.expect(self.db, self.key.hash));
        let stamp = self.env.stamper.fresh();
        let place = self.place.insert(self.shard.store.insert(self.db, self.key, kind, value, deadline, stamp)?);
        if let Some(learner) = &mut self.shard.learner
            && learner.recall(self.env, &mut self.shard.store, self.key.hash, place)
        {
            self.shard.evictors.all.forget();
        }
        Ok(())
    }

    /// A string's bytes, for changing. It is first created, or padded with zeros, to be at least `len` long.
    pub fn string_mut(&mut self, len: usize) -> Result<&mut [u8]> {
        let old_len = self.string()?.map_or(0, <[u8]>::len);
        self.splice(old_len..old_len, len.saturating_sub(old_len))
    }

    /// Replaces `range` of a string, which is created if need be, with `len` zeros. Returns the whole string.
    pub fn splice(&mut self, range: Range<usize>, len: usize) -> Result<&mut [u8]> {
        let old_len = self.string()?.map_or(0, <[u8]>::len);
        if len > range.len() {
            if old_len - range.len() + len > self.env.config.proto_max_bulk_len && !self.env.is_playback {
                return Err(Error::LONG_STRING);
            }
            self.env.check_room(len - range.len())?;
        }
        let value = self.reshape_string(|store, place| match range.len() == len {
            true => Ok(()),
            false => store.splice_value(place, range.clone(), len),
        })?;
        value[range.start..][..len].fill(0);
        Ok(value)
    }

    /// As [`Entry::set`], with the key's own string cut or padded to `len`, or else zeros.
    pub(super) fn set_len(&mut self, len: usize) -> Result {
        self.reshape_string(|store, place| store.resize_string(place, len))?;
        self.did |= Did::REPLACE;
        Ok(())
    }

    /// Changes the key to a string, after making an empty one if it is missing. On failure nothing has changed.
    fn reshape_string(
        &mut self,
        change: impl FnOnce(&mut Store, &mut Place) -> Result<(), OutOfMemory>,
    ) -> Result<&mut [u8]> {
        let is_new = !self.exists();
        if is_new {
            self.store(Kind::String, &[], None)?;
        }
        let (store, place) = (&mut self.shard.store, self.place.as_mut().expect("the key exists by now"));
        if let Err(error) = change(store, place) {
            if let Some(place) = self.place.take_if(|_| is_new) {
                store.remove(&place);
            }
            return Err(error.into());
        }
        (self.kind, self.value_changed) = (Kind::String, true);
        Ok(self.shard.store.value_mut(self.place.as_ref().expect("the key exists by now")))
    }

    /// A collection for changing, if it is there and of this kind.
    #[inline(always)]
    pub fn collection(&mut self, kind: Kind) -> Result<Option<BodyMut<'_>>> {
        self.check_kind(kind)?;
        Ok(self.place.as_mut().map(|place| self.shard.store.body_mut(place, &mut self.value_changed)))
    }

    /// A collection for changing, with an empty root if the key is new. If that stays empty, nothing has happened.
    #[inline(always)]
    pub fn collection_or_new(&mut self, kind: Kind) -> Result<BodyMut<'_>> {
        if !self.exists() {
            self.store(kind, &[], None)?;
        }
        Ok(self.collection(kind)?.expect("the key exists by now"))
    }

    /// An empty collection in place of whatever was there, with room for about `bytes`, as for SUNIONSTORE.
    pub fn overwrite(&mut self, kind: Kind, bytes: usize) -> Result<BodyMut<'_>> {
        self.env.server.memory.pool.reserve(bytes)?;
        self.store(kind, &[], None)?;
        self.did |= Did::REPLACE;
        self.collection_or_new(kind)
    }

    /// Sets the deadline of a key that exists. One that has passed deletes it.
    #[inline]
    pub fn expire_at(&mut self, deadline: UnixMillis) -> Result {
        match &mut self.place {
            Some(place) if deadline > self.env.now => {
                self.shard.store.set_deadline(place, Some(deadline))?;
                self.did |= Did::EXPIRE;
            }
            _ => _ = self.delete(),
        }
        Ok(())
    }

    /// Returns whether there was a deadline to remove.
    pub fn persist(&mut self) -> Result<bool> {
        let Some(place) = self.place.as_mut().filter(|place| place.deadline().is_some()) else {
            return Ok(false);
        };
        self.shard.store.set_deadline(place, None)?;
        self.did |= Did::PERSIST;
        Ok(true)
    }

    /// Keeps a key that exists from eviction, or stops doing so. Returns whether that changed anything.
    pub fn bless(&mut self, is_on: bool) -> Result<bool> {
        let place = self.place.as_mut().ok_or(Error::NO_SUCH_KEY)?;
        let changes = place.is_blessed() != is_on;
        if changes {
            self.shard.store.set_blessed(place, is_on);
            self.did |= Did::BLESS | Did::STAMP;
        }
        Ok(changes)
    }

    /// Returns whether there was a key to delete.
    #[inline]
    pub fn delete(&mut self) -> bool {
        let Some(place) = self.place.take() else { return false };
        self.shard.store.remove(&place);
        self.did |= Did::DELETE;
        true
    }

    /// Removes the key, to [`Entry::put`] its value elsewhere.
    pub fn take(&mut self) -> Result<Parcel> {
        let parcel = self.shard.store.move_out(self.place.as_ref().ok_or(Error::NO_SUCH_KEY)?)?;
        (self.place, self.value_changed) = (None, true);
        self.did |= Did::CARRY;
        Ok(parcel)
    }

    /// Replaces the key with a value that was moved, or with `is_copy` one that starts a life of its own.
    pub fn put(&mut self, mut parcel: Parcel, is_copy: bool) -> Result {
        if is_copy {
            parcel.set_stamp(self.env.stamper.fresh());
        }
        if is_copy || self.did.contains(Did::STAMP) {
            parcel.set_blessed(self.place.is_some_and(|place| place.is_blessed()));
        }
        self.delete();
        self.kind = parcel.kind();
        self.place = Some(self.shard.store.move_in(self.db, self.key, parcel)?);
        self.value_changed = true;
        self.did |= Did::CARRY | Did::REPLACE;
        Ok(())
    }

    /// As [`Entry::put`], and the key keeps the parcel's stamp even if it was there before.
    pub fn put_untouched(&mut self, parcel: Parcel) -> Result {
        self.did |= Did::STAMP;
        self.put(parcel, false)
    }

    #[inline(never)]
    fn obey_rule(&mut self) {
        let Some(place) = &mut self.place else { return };
        let handling = match self.did {
            _ if self.author == Author::Server => None,
            did if did.intersects(Did::EXPIRE | Did::PERSIST | Did::BLESS) => Some(Handling::Timed),
            did if self.was.is_none() || did.contains(Did::REPLACE) && place.deadline().is_none() => {
                Some(Handling::Stored)
            }
            _ if self.value_changed && self.env.command.is(Flags::LOGS_STATE) => Some(Handling::Restated),
            _ => Some(Handling::Accessed),
        };
        let census = self.shard.census.as_mut().expect("the key has a class");
        handling.inspect(|&handling| {
            census.rules.apply_times(self.env, &mut self.shard.store, self.class, place, handling)
        });
        census.enter(&mut self.shard.store, self.key, self.class, place);
        if census.rules.get(self.class).excess() > 0 && !self.env.is_playback {
            self.hooks.overruns.add(&census.rules, self.class, self.shard.store.footprint(place));
            self.env.has_chores = true;
        }
    }

    #[inline(never)]
    fn log(&mut self) {
        let Self { db, key: Key { name, .. }, .. } = *self;
        match self.author {
            Author::Server => {}
            _ if !self.env.command.is(Flags::LOGS_STATE) => self.env.effects.has_changed = true,
            _ if self.exists() && !self.value_changed => self.env.effects.log_deadline(db, name, self.deadline()),
            _ => self.env.effects.log_key(&self.shard.store, db, name, self.place.as_ref()),
        }
    }

    fn announce(&mut self) {
        let Self { db, key: Key { name, .. }, was, kind, did, .. } = *self;
        let (exists, env, signals) = (self.place.is_some(), &mut *self.env, &mut self.hooks.signals);
        match self.author {
            Author::Client | Author::Uncounted => signals.signal(env, &mut self.shard.observers, db, name, env.client),
            Author::Server => signals.signal(env, &mut self.shard.observers, db, name, ClientId::NONE),
            Author::Bookkeeping => {}
        }
        let class = if did.contains(Did::CARRY) { Events::GENERIC } else { class_of(kind) };
        let event = self.event.or(env.command.event).unwrap_or(&env.command.name);
        let replaced = did.contains(Did::REPLACE);
        let (expires, is_first) = (exists && did.contains(Did::EXPIRE), env.command.is(Flags::EXPIRE_EVENT_FIRST));
        let mut notify = |applies: bool, class, event: &str| {
            if applies && !event.is_empty() {
                signals.notify(env, class, event, db, name);
            }
        };
        notify(exists && (was.is_none() || did.contains(Did::CARRY)), Events::NEW, "new");
        let (has_event, is_early) = (self.value_changed && (exists || !replaced), did.contains(Did::CARRY));
        notify(has_event && is_early, class, event);
        notify(exists && replaced && was.is_some(), Events::OVERWRITTEN, "overwritten");
        notify(exists && was.is_some_and(|was| was != kind), Events::TYPE_CHANGED, "type_changed");
        notify(expires && is_first, Events::GENERIC, "expire");
        notify(has_event && !is_early, class, event);
        self.more_events.iter().for_each(|event| notify(true, class, event));
        notify(expires && !is_first, Events::GENERIC, "expire");
        notify(did.contains(Did::BLESS), Events::GENERIC, event);
        notify(did.contains(Did::PERSIST), Events::GENERIC, "persist");
        notify(!exists && !did.contains(Did::CARRY), Events::GENERIC, "del");
    }
}

fn class_of(kind: Kind) -> Events {
    match kind {
        Kind::String => Events::STRING,
        Kind::List => Events::LIST,
        Kind::Set => Events::SET,
        Kind::SortedSet => Events::SORTED_SET,
        Kind::Hash => Events::HASH,
        Kind::Stream => Events::STREAM,
    }
}

impl Drop for Entry<'_, '_> {
    #[inline(never)]
    fn drop(&mut self) {
        let mut changed = self.value_changed || !self.did.is_empty();
        match &mut self.place {
            Some(place) if self.kind != Kind::String && self.shard.store.value(place).is_empty() => {
                self.shard.store.remove(place);
                self.place = None;
                changed = self.was.is_some() || self.value_changed && !self.did.contains(Did::REPLACE);
            }
            Some(place) if self.was.is_some() && self.author != Author::Server && !self.did.contains(Did::STAMP) => {
                let access = match changed {
                    true if self.did.contains(Did::REPLACE) => Access::Overwrite,
                    true => Access::Change,
                    false => Access::Read,
                };
                touch(self.shard, self.env, place, access);
            }
            _ => {}
        }
        if self.place.is_none() {
            self.hooks.sampler.absence(self.env, &mut self.shard.probe, self.db, self.key, self.was.is_some());
        } else if changed {
            self.hooks.sampler.write(self.env, &self.shard.store, self.db, self.key, self.was.is_none());
        }
        if changed && self.env.effects.is_logging() {
            self.log();
        }
        if self.shard.census.is_some() {
            self.obey_rule();
        }
        self.shard.account(&mut self.env.ledger);
        if changed {
            self.env.stats.add(Stat::Changes, u64::from(self.author != Author::Uncounted));
            if self.shard.observers.may_care(self.env) {
                self.announce();
            }
        }
    }
}
