//! FEED: a stream that gets an entry for each key of a rule that expires or is evicted.
//!
//! Whoever may remove such a key holds the streams' shards too. The removal and its entry are then one step to every
//! client, and one transaction in the logs.

use ebb_collections::{Keep, StreamId, StreamMut};
use ebb_rdb::{Value, payload};
use ebb_resp::OwnedRequest;
use ebb_store::{DbId, Kind, Place, UnixMillis};

use super::Class;
use crate::config::Feed;
use crate::effects::digits;
use crate::error::{Result, err};
use crate::gate::Gate;
use crate::keyspace::{Env, Keyspace, Look};
use crate::shard::{Busy, Locks, Shard, ShardId, ShardSet};

/// Where the streams are.
pub const DB: DbId = DbId(0);
/// A value that takes more than this is left out of its entry.
const LARGEST_VALUE: usize = 64 * 1024;

/// The entries of keys that have just been removed.
#[derive(Default)]
pub struct Departed {
    entries: Vec<(Feed, OwnedRequest)>,
    /// Whether effects were being gathered before the first.
    was_gathering: bool,
}

impl Env<'_> {
    /// Comes before a removal, and [`Keyspace::append_to_feeds`] must come after it while the shards are still held.
    #[inline]
    pub fn note_departure(&mut self, shard: &Shard, class: Class, place: &Place, event: &str) {
        let rule = &shard.census.as_ref().expect("the key has a class").rules.get(class).rule;
        let Some(feed) = rule.feed.as_ref().filter(|_| !self.gate.contains(Gate::FOLLOWING)) else { return };
        let (store, kind, db) = (&shard.store, place.kind(), digits(place.db.0));
        let about: [&[u8]; _] =
            [b"event", event.as_bytes(), b"db", &db, b"key", store.key(place), b"type", kind.name().as_bytes()];
        let mut fields = OwnedRequest::from_iter(about);
        let size = if kind == Kind::String { store.value(place).len() } else { store.footprint(place) };
        fields.push(if size > LARGEST_VALUE { b"omitted" } else { b"value" });
        match kind {
            _ if size > LARGEST_VALUE => fields.push(&digits(size)),
            Kind::String => fields.push(store.value(place)),
            _ => fields.push(&Value::new(kind, store.body(place), UnixMillis(0)).map(payload::of).unwrap_or_default()),
        }
        if self.departed.entries.is_empty() {
            self.departed.was_gathering = self.gather_effects();
        }
        self.departed.entries.push((feed.clone(), fields));
    }
}

impl Locks<'_> {
    fn feed_shards(&self) -> ShardSet {
        self.held()
            .first()
            .and_then(|id| self.get(id).census.as_ref())
            .map_or(ShardSet::EMPTY, |census| census.rules.feed_shards)
    }

    /// Holds the feeds' shards as well as those that are held.
    fn add_feeds(&mut self) -> Result<(), Busy> {
        while !self.held().covers(self.feed_shards()) {
            let mut shards = self.held();
            shards |= self.feed_shards();
            self.acquire(shards)?;
        }
        Ok(())
    }

    /// Holds a shard to remove keys from.
    #[inline]
    pub fn for_removal(&mut self, id: ShardId) -> Result<&mut Shard, Busy> {
        if self.only(id)?.census.is_some() {
            self.add_feeds()?;
        }
        Ok(self.get_mut(id))
    }
}

impl Keyspace<'_> {
    /// Holds the feeds' shards too, if a lookup in those that are held might find a dead key.
    #[inline]
    pub fn prepare_for_lookups(&mut self) -> Result<(), Busy> {
        if !self.env.engine.gate().contains(Gate::GUARDED) {
            return Ok(());
        } else if self.locks.waited {
            self.refresh();
        }
        let is_due = |id| self.locks.get(id).store.earliest_bound().is_some_and(|bound| bound < self.env.now);
        if self.locks.held().any(is_due) { self.locks.add_feeds() } else { Ok(()) }
    }

    /// Adds the entries of the keys that have been removed.
    #[inline(always)]
    pub fn append_to_feeds(&mut self) {
        if !self.env.departed.entries.is_empty() {
            self.add_entries();
        }
    }

    #[cold]
    fn add_entries(&mut self) {
        let Departed { entries, was_gathering } = std::mem::take(&mut self.env.departed);
        for (feed, fields) in entries {
            if let Err(error) = self.add_entry(&feed, &fields) {
                tracing::warn!("The feed \"{}\" has lost an entry: {}", feed.stream.escape_ascii(), error.text(""));
            }
        }
        self.env.end_effects(was_gathering);
    }

    fn add_entry(&mut self, feed: &Feed, fields: &OwnedRequest) -> Result {
        let (key, blocks) = (self.key(&feed.stream), self.config().block_limits());
        let now = StreamId { millis: self.clock().0.max(0) as u64, sequence: 0 };
        let mut entry = self.write_in(DB, key);
        let mut stream = StreamMut::new(entry.by_the_server().event("xadd").collection_or_new(Kind::Stream)?);
        let id = stream.view().history().last_id.next().ok_or_else(|| err!("its IDs have run out"))?.max(now);
        stream.add(id, fields.as_request().iter(), blocks)?;
        stream.trim(Keep::Newest(feed.max_len));
        drop(stream);
        drop(entry);
        let head = [b"XADD", key.name, b"MAXLEN", b"=", &digits(feed.max_len), &id.to_string().into_bytes()];
        self.env.log_own(DB, &head, fields.as_request().iter());
        Ok(())
    }

    /// Whether a stream could be fed.
    pub fn can_feed(&mut self, stream: &[u8]) -> bool {
        self.find_in(DB, self.key(stream), Look::Peek).is_none_or(|found| found.place.kind() == Kind::Stream)
    }
}
