//! Expiry of the members of a value, which only hashes have.
//!
//! A million fields may share a deadline, so even a lookup removes only so many. Commands read a hash as of now
//! ([`ebb_collections::Hash::at`]), which hides the rest until background work has reached them.

use ebb_collections::HashMut;
use ebb_resp::OwnedRequest;
use ebb_store::{Key, Kind, Place};

use super::{Entry, Hooks};
use crate::env::Env;
use crate::shard::Shard;
use crate::stats::Stat;

/// How many members of one key go in a step of background work.
pub const STEP: usize = 64;
/// How many go when a command looks the key up. It covers any packed hash.
pub const LOOKUP_STEP: usize = 512;

/// Removes up to `most` members that are past their deadlines.
pub(super) fn expire<'e>(
    shard: &mut Shard,
    env: &mut Env<'e>,
    hooks: &mut Hooks<'e>,
    key: Key,
    place: Place,
    most: usize,
) {
    let (now, is_logging, mut names) = (env.now, env.effects.is_logging(), OwnedRequest::default());
    let mut entry = Entry::new(shard, env, hooks, place.db, key, Some(place));
    let hash = entry.by_the_server().event("hexpired").collection(Kind::Hash).ok().flatten();
    let goes = |name: &[u8]| _ = is_logging.then(|| names.push(name));
    let removed = hash.map_or(0, |body| HashMut::at(body, now).expire(most, goes));
    if removed == 0 {
        // A deadline was put off or removed, and only its stale bound has been corrected.
        return entry.forget_change();
    }
    drop(entry);
    env.stats.add(Stat::ExpiredFields, removed as u64);
    env.effects.log_own(place.db, &[b"HDEL", key.name], names.as_request().iter());
}
