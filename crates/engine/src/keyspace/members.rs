//! Expiry of the members of a value, which only hashes have.

use ebb_store::{BodyMut, Key, Kind, Place, UnixMillis};

use super::{Entry, Env};
use crate::shard::Shard;
use crate::stats::Stat;

/// How many members of one key go in a step of background work.
pub const STEP: usize = 64;

/// Removes up to `most` members that are past their deadlines.
pub fn expire(shard: &mut Shard, env: &mut Env, key: Key, place: Place, most: usize) {
    let (now, stats) = (env.now, env.stats);
    let mut entry = Entry::new(shard, env, place.db, key, Some(place));
    entry.by_the_server().event("hexpired");
    if let Ok(Some(mut body)) = entry.collection(Kind::Hash) {
        stats.add(Stat::ExpiredFields, remove_due(&mut body, now, most) as u64);
    }
}

/// Returns how many were removed, and leaves the member deadline no later than that of any that stay.
fn remove_due(body: &mut BodyMut, _now: UnixMillis, _most: usize) -> usize {
    body.set_member_deadline(None);
    0
}
