//! Adding the keys that have expired or been evicted to their rules' streams.

use ebb_collections::{Keep, StreamId, StreamMut};
use ebb_resp::OwnedRequest;
use ebb_store::Kind;

use super::{Keyspace, Look};
use crate::config::Feed;
use crate::effects::digits;
use crate::error::{Result, err};
use crate::gate::Gate;
use crate::rules::FEED_DB;
use crate::shard::Busy;

impl Keyspace<'_> {
    /// Holds the feeds' shards too, if a lookup in those that are held might find a dead key.
    #[inline]
    pub fn prepare_for_lookups(&mut self) -> Result<(), Busy> {
        if !self.env.server.gate().contains(Gate::GUARDED) {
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
        if !self.hooks.departed.is_empty() {
            self.add_entries();
        }
    }

    #[cold]
    fn add_entries(&mut self) {
        let (entries, was_gathering) = self.hooks.departed.take();
        for (feed, fields) in entries {
            if let Err(error) = self.add_entry(&feed, &fields) {
                tracing::warn!("The feed \"{}\" has lost an entry: {}", feed.stream.escape_ascii(), error.text(""));
            }
        }
        self.env.effects.end(was_gathering);
    }

    fn add_entry(&mut self, feed: &Feed, fields: &OwnedRequest) -> Result {
        let (key, blocks) = (self.key(&feed.stream), self.config().block_limits());
        let now = StreamId { millis: self.clock().0.max(0) as u64, sequence: 0 };
        let mut entry = self.write_in(FEED_DB, key);
        let mut stream = StreamMut::new(entry.by_the_server().event("xadd").collection_or_new(Kind::Stream)?);
        let id = stream.view().history().last_id.next().ok_or_else(|| err!("its IDs have run out"))?.max(now);
        stream.add(id, fields.as_request().iter(), blocks)?;
        stream.trim(Keep::Newest(feed.max_len));
        drop(stream);
        drop(entry);
        let head = [b"XADD", key.name, b"MAXLEN", b"=", &digits(feed.max_len), &id.to_string().into_bytes()];
        self.env.effects.log_own(FEED_DB, &head, fields.as_request().iter());
        Ok(())
    }

    /// Whether a stream could be fed.
    pub fn can_feed(&mut self, stream: &[u8]) -> bool {
        self.find_in(FEED_DB, self.key(stream), Look::Peek).is_none_or(|found| found.place.kind() == Kind::Stream)
    }
}
