//! Logging a consumer's visit to its group as its outcome, since that depends on the clock.

use ebb_collections::{Stream, StreamId};
use ebb_store::Key;

use crate::effects::digits;
use crate::keyspace::Keyspace;

pub struct Visit<'a> {
    pub key: Key<'a>,
    pub group: &'a [u8],
    pub consumer: &'a [u8],
    /// Whether the visit created the consumer.
    pub is_first: bool,
    /// Whether it moved the group on.
    pub has_advanced: bool,
}

impl Visit<'_> {
    /// `ids` are the entries that it may have made pending, or no longer pending.
    pub fn log(&self, db: &mut Keyspace, ids: &[StreamId]) {
        let Keyspace { locks, env, .. } = db;
        if !env.effects.is_logging() {
            return;
        }
        let (name, store) = (self.key.name, &locks.get(env.server.shard_of(self.key.hash)).store);
        let stream = Stream::new(store.body(&store.find(env.db, self.key).expect("the stream was just visited")));
        let group = stream.group(self.group).expect("the group was just visited");
        env.effects.log_nothing();
        if self.is_first {
            env.log(&[b"XGROUP", b"CREATECONSUMER", name, self.group, self.consumer], std::iter::empty());
        }
        let state = |&id: &StreamId| group.find_pending(stream, id).map(|it| (it.delivered_at, it.deliveries));
        for alike in ids.chunk_by(|a, b| state(a) == state(b)) {
            let texts: Vec<_> = alike.iter().map(StreamId::to_string).collect();
            let mut words: Vec<_> = texts.iter().map(String::as_bytes).collect();
            match state(&alike[0]).map(|(time, deliveries)| (digits(time.0), digits(deliveries as i64))) {
                None => env.log(&[b"XACK", name, self.group], words.into_iter()),
                Some((time, deliveries)) => {
                    words.extend([b"TIME", &time[..], b"RETRYCOUNT", &deliveries, b"FORCE", b"JUSTID"]);
                    env.log(&[b"XCLAIM", name, self.group, self.consumer, b"0"], words.iter().copied());
                }
            }
        }
        if self.has_advanced {
            let (id, read) =
                (group.last_delivered(stream).to_string(), digits(group.entries_read(stream).unwrap_or(-1)));
            env.log(&[b"XGROUP", b"SETID", name, self.group, id.as_bytes(), b"ENTRIESREAD", &read], std::iter::empty());
        }
    }
}
