//! What is known of each followed key in the real cache: whether it has been read, and how it left.
//!
//! It also tells which writes are refills. A cache of another size misses other reads, so its application would have
//! made other writes: a miniature takes a refill only if it lacks the key, and makes one up for a miss of its own.

use foldhash::HashMap;

use super::miniature::Step;
use crate::access::Look;
use crate::sampler::{Cause, Event, Happening, Held, KeyId};

/// Absent keys are remembered in two generations of this many, which is what fits in a table of 4,096.
const GENERATION: usize = 3584;

/// What is estimated from the followed keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    MissOfExpired,
    MissOfEvicted,
    MissOfDeleted,
    ExpiredUnread,
    EvictedUnread,
}

#[derive(Clone, Copy, Default)]
struct Present {
    /// What a refill would have.
    ttl_millis: u32,
    was_read: bool,
    /// Whether the miniatures have had their chance to hold it.
    is_known: bool,
}

#[derive(Clone, Copy, Default)]
struct Absent {
    /// What a miss of it counts as.
    miss: Option<Finding>,
    was_missed: bool,
}

#[derive(Default)]
pub struct Catalog {
    present: HashMap<KeyId, Present>,
    /// The newer first.
    absent: [HashMap<u32, Absent>; 2],
}

impl Catalog {
    /// Takes an event in, and returns what the miniatures should do and what it shows. `typical` stands in for a refill
    /// that was refused.
    pub fn take(&mut self, &Event { id, what, .. }: &Event, typical: Held) -> (Option<Step>, Option<Finding>) {
        match what {
            Happening::Hit(look, held) => {
                let (was_read, new) =
                    (look == Look::Read, Present { ttl_millis: held.ttl_millis, ..Present::default() });
                let key = self.present.entry(id).or_insert(new);
                key.was_read |= was_read;
                if !std::mem::replace(&mut key.is_known, true) {
                    return (Some(Step::Refill(held)), None);
                }
                (Some(Step::Read(look, was_read.then_some(Held { ttl_millis: key.ttl_millis, ..held }))), None)
            }
            Happening::Miss(look) | Happening::MissWhenFull(look) => {
                let miss = self.forget_absent(id).and_then(|key| key.miss);
                self.note_absent(id, Absent { miss, was_missed: true });
                let is_refused = look == Look::Read && matches!(what, Happening::MissWhenFull(_));
                (Some(Step::Read(look, is_refused.then_some(typical))), miss)
            }
            Happening::Write(held) => {
                let is_refill =
                    !self.present.contains_key(&id) && self.forget_absent(id).is_some_and(|key| key.was_missed);
                let key = self.present.entry(id).or_default();
                key.is_known = true;
                // A write that leaves the deadline alone shows only what is left of the TTL.
                key.ttl_millis = if held.ttl_millis == 0 { 0 } else { key.ttl_millis.max(held.ttl_millis) };
                (Some(if is_refill { Step::Refill(held) } else { Step::Write(held) }), None)
            }
            Happening::Removal(cause) => {
                let key = self.present.remove(&id);
                let (miss, unread) = match cause {
                    Cause::Expired => (Finding::MissOfExpired, Finding::ExpiredUnread),
                    Cause::Evicted(_) | Cause::OverQuota => (Finding::MissOfEvicted, Finding::EvictedUnread),
                    Cause::Deleted | Cause::Flushed => {
                        if key.is_some() || self.forget_absent(id).is_some_and(|key| key.miss.is_some()) {
                            self.note_absent(id, Absent { miss: Some(Finding::MissOfDeleted), was_missed: false });
                        }
                        return (Some(Step::Delete), None);
                    }
                };
                self.note_absent(id, Absent { miss: Some(miss), was_missed: false });
                (None, key.is_none_or(|key| !key.was_read).then_some(unread))
            }
        }
    }

    fn forget_absent(&mut self, id: KeyId) -> Option<Absent> {
        self.absent.iter_mut().find_map(|generation| generation.remove(&id.short()))
    }

    fn note_absent(&mut self, id: KeyId, key: Absent) {
        let newer = &mut self.absent[0];
        // Tombstones count against the table's room too, and it must not grow for them.
        if newer.len() == newer.capacity() && newer.len() > GENERATION / 2 {
            self.absent.swap(0, 1);
            self.absent[0].clear();
        }
        self.absent[0].insert(id.short(), key);
    }

    /// Keeps only some of the keys that are present.
    pub fn retain(&mut self, keeps: impl Fn(KeyId) -> bool) {
        self.present.retain(|&id, _| keeps(id));
        self.present.shrink_to_fit();
    }

    /// For new miniatures, which are not to blame for lacking the keys that came before them.
    pub fn outdate(&mut self) {
        self.present.values_mut().for_each(|key| key.is_known = false);
    }

    pub fn forget_all_absent(&mut self) {
        self.absent = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Policy;
    use crate::host::Nanos;

    fn take(catalog: &mut Catalog, id: u64, what: Happening) -> Option<Finding> {
        catalog.take(&Event { id: KeyId(id), at: Nanos(0), what }, Held::default()).1
    }

    #[test]
    fn findings_agree_with_each_keys_whole_story() {
        let (mut rng, mut catalog) = (fastrand::Rng::with_seed(5), Catalog::default());
        // For each key: whether it has been read if it is present, and how it last left.
        let mut model = [(None, None); 300];
        for _ in 0..50_000 {
            let id = rng.usize(..model.len());
            let (was_read, left) = &mut model[id];
            let mut leave = |cause, miss, unread: Option<Finding>, was_read: &mut Option<bool>| {
                let is_unread = was_read.take() == Some(false);
                (Happening::Removal(cause), unread.filter(|_| is_unread), *left = Some(miss))
            };
            let (what, expected, ()) = match (rng.u8(..6), was_read.is_some()) {
                (0, _) => (Happening::Write(Held::default()), None, _ = was_read.get_or_insert(false)),
                (_, false) => (Happening::Miss(Look::Read), *left, ()),
                (1, _) => leave(Cause::Expired, Finding::MissOfExpired, Some(Finding::ExpiredUnread), was_read),
                (2, _) => leave(
                    Cause::Evicted(Policy::default()),
                    Finding::MissOfEvicted,
                    Some(Finding::EvictedUnread),
                    was_read,
                ),
                (3, _) => leave(Cause::Deleted, Finding::MissOfDeleted, None, was_read),
                (4, _) => (Happening::Hit(Look::Inspect, Held::default()), None, ()),
                _ => (Happening::Hit(Look::Read, Held::default()), None, *was_read = Some(true)),
            };
            assert_eq!(take(&mut catalog, id as u64, what), expected);
        }
    }

    #[test]
    fn it_remembers_the_latest_absent_keys_in_bounded_room() {
        let mut catalog = Catalog::default();
        for id in 0..100_000u64 {
            take(&mut catalog, id, Happening::Removal(Cause::Expired));
            assert_eq!(
                take(&mut catalog, id.saturating_sub(500), Happening::Miss(Look::Read)),
                Some(Finding::MissOfExpired)
            );
        }
        assert!(catalog.absent.iter().all(|generation| generation.capacity() <= GENERATION));
    }
}
