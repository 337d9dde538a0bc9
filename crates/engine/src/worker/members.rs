//! Prefetching inside large collections, whose members each cost a cache miss or two beyond the key's.
//!
//! It reads the collections themselves, so unlike [`super::lookahead`] it needs their shards, and covers only the next
//! commands of the connection that is running.

use ebb_collections::{Hash, Members, Set, SortedSet};
use ebb_store::{Body, Key, Kind};
use smallvec::SmallVec;

use super::Input;
use crate::keyspace::Keyspace;

/// The most commands that are looked at together.
const BURST: usize = 16;
/// How many commands pass before the next look, once a collection has turned out small.
const REST: usize = 64;

#[derive(Default)]
pub struct MemberLookahead {
    /// Commands with a member that may run before the next look.
    rest: usize,
}

impl MemberLookahead {
    /// Call it as a command that names a member is about to run.
    #[inline(always)]
    pub fn reach(&mut self, db: &Keyspace, input: &Input) {
        match self.rest.checked_sub(1) {
            Some(rest) => self.rest = rest,
            None if input.ready().len() > 1 => self.rest = fetch(db, input),
            None => {}
        }
    }
}

/// Returns how many of the following commands need no look.
#[inline(never)]
fn fetch(db: &Keyspace, input: &Input) -> usize {
    let mut members = SmallVec::<(Kind, Body, &[u8]), BURST>::new();
    for (parsed, request) in input.upcoming().take(BURST) {
        let wanted = || {
            let member = request.get(parsed.command.ok()?.likely_member?.min(request.len() - 1))?;
            Some((Key { name: request.get(1)?, hash: parsed.hash? }, member))
        };
        let Some((key, member)) = wanted() else { continue };
        let shard = db.env.server.shard_of(key.hash);
        if !db.locks.held().covers(shard.into()) {
            break;
        }
        let store = &db.locks.get(shard).store;
        match store.find(db.env.db, key).map(|place| (place.kind(), store.body(&place))) {
            Some((kind, body)) if body.has_nodes() => members.push((kind, body, member)),
            _ if members.is_empty() => return REST,
            _ => {}
        }
    }
    for &(kind, body, member) in &members {
        match kind {
            Kind::Hash => Hash::new(body).prefetch(member),
            Kind::Set => Set::new(body).prefetch(member),
            Kind::SortedSet => SortedSet::new(body).prefetch(member),
            _ => return REST,
        }
    }
    for &(_, body, member) in members.iter().filter(|(kind, ..)| *kind == Kind::SortedSet) {
        SortedSet::new(body).prefetch_leaf(member);
    }
    members.len().saturating_sub(1)
}
