//! FEED: a stream that gets an entry for each key of a rule that expires or is evicted.
//!
//! Whoever may remove such a key holds the streams' shards too. The removal and its entry are then one step to every
//! client, and one transaction in the logs.

use ebb_rdb::{Value, payload};
use ebb_resp::OwnedRequest;
use ebb_store::{DbId, Kind, Place, Store, UnixMillis};

use crate::config::Feed;
use crate::effects::digits;
use crate::env::Env;
use crate::gate::Gate;

/// Where the streams are.
pub const FEED_DB: DbId = DbId(0);
/// A value that takes more than this is left out of its entry.
const LARGEST_VALUE: usize = 64 * 1024;

/// The entries of keys that have just been removed.
#[derive(Default)]
pub struct Departed {
    entries: Vec<(Feed, OwnedRequest)>,
    /// Whether effects were being gathered before the first.
    was_gathering: bool,
}

impl Departed {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries, and what to end the gathering of effects with once they are in their streams.
    pub fn take(&mut self) -> (Vec<(Feed, OwnedRequest)>, bool) {
        (std::mem::take(&mut self.entries), self.was_gathering)
    }

    /// Comes before a removal. The entry must go to its stream while the shards are still held.
    pub fn add(&mut self, env: &mut Env, feed: &Feed, store: &Store, place: &Place, event: &str) {
        if env.gate.contains(Gate::FOLLOWING) {
            return;
        }
        let (kind, db) = (place.kind(), digits(place.db.0));
        let about: [&[u8]; _] =
            [b"event", event.as_bytes(), b"db", &db, b"key", store.key(place), b"type", kind.name().as_bytes()];
        let mut fields = OwnedRequest::from_iter(about);
        let size = if kind == Kind::String { store.value(place).len() } else { store.footprint(place) };
        fields.push(if size > LARGEST_VALUE { b"omitted" } else { b"value" });
        match kind {
            _ if size > LARGEST_VALUE => fields.push(&digits(size)),
            Kind::String => fields.push(store.value(place)),
            _ => fields.push(&Value::new(kind, store.body(place), UnixMillis(0)).map_or_default(payload::of)),
        }
        if self.entries.is_empty() {
            self.was_gathering = env.effects.gather();
        }
        self.entries.push((feed.clone(), fields));
    }
}
