//! The latest keys to leave a shard.
//!
//! It is a ring, so writing it is sequential and misses no cache. Only MEMORY WHY reads it, from end to end.

use ebb_store::{DbId, Stamp, UnixMillis};

use crate::config::Policy;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    #[default]
    Expired,
    Evicted(Policy),
    OverQuota,
    Deleted,
    /// Stands for a whole database, whose earlier entries no longer tell the truth.
    Flushed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Departure {
    /// The key's short hash, or the database that was flushed.
    id: u32,
    /// As it was. Working out the idle time takes a lock, so that waits until someone asks.
    pub stamp: Stamp,
    unix_millis: [u8; 6],
    pub cause: Cause,
}

impl Departure {
    #[inline(always)]
    pub fn new(id: u32, cause: Cause, stamp: Stamp, unix_millis: i64) -> Self {
        let [low @ .., _, _] = unix_millis.to_le_bytes();
        Self { id, stamp, unix_millis: low, cause }
    }

    pub fn at(&self) -> UnixMillis {
        UnixMillis(self.unix_millis.iter().rev().fold(0, |millis, &byte| millis << 8 | i64::from(byte)))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Fate {
    pub departure: Option<Departure>,
    /// How far back the history reaches, unless that is to the server's start.
    pub since: Option<UnixMillis>,
}

#[derive(Default)]
pub struct History {
    slots: Vec<Departure>,
    next: usize,
    /// The slots from `next` up to this hold the turn before.
    end_of_last_turn: usize,
    has_forgotten: bool,
}

impl History {
    /// If so, [`History::turn_over`] must come before the next entry.
    #[inline(always)]
    pub fn is_at_end(&self) -> bool {
        self.next == self.slots.len()
    }

    #[inline(always)]
    pub fn push(&mut self, departure: Departure) {
        self.slots[self.next] = departure;
        self.next += 1;
    }

    /// Grows towards `bytes`, or else starts to overwrite the oldest. Returns the change in its memory.
    pub fn turn_over(&mut self, bytes: usize) -> isize {
        let (len, most, before) = (self.slots.len(), (bytes / size_of::<Departure>()).max(1), self.slots.capacity());
        if len + len / 16 < most {
            let grown = (2 * len).max(64).min(most);
            self.slots.reserve_exact(grown - len);
            self.slots.resize(grown, Departure::default());
        } else {
            self.slots.drain(..len.saturating_sub(most));
            self.slots.shrink_to_fit();
            (self.next, self.end_of_last_turn, self.has_forgotten) = (0, self.slots.len(), true);
        }
        (self.slots.capacity() as isize - before as isize) * size_of::<Departure>() as isize
    }

    pub fn fate(&self, id: u32, db: DbId) -> Fate {
        let older = self.slots.get(self.next..self.end_of_last_turn).unwrap_or_default();
        let (mut departure, mut oldest) = (None, None);
        for entry in older.iter().chain(&self.slots[..self.next]).rev() {
            oldest = Some(entry);
            match entry.cause {
                Cause::Flushed if entry.id == db.0 => return Fate { departure, since: Some(entry.at()) },
                Cause::Flushed => {}
                _ if entry.id == id => _ = departure.get_or_insert(*entry),
                _ => {}
            }
        }
        Fate { departure, since: oldest.filter(|_| self.has_forgotten).map(Departure::at) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_as_far_back_as_it_says_it_reaches() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut history, mut list, mut bytes, mut memory) = (History::default(), Vec::new(), 0, 0);
            for time in 0..3000 {
                if time % 500 == 0 {
                    bytes = rng.usize(16..4000);
                }
                if history.is_at_end() {
                    memory += history.turn_over(bytes);
                    assert!(memory as usize <= bytes && memory as usize == 16 * history.slots.len());
                }
                let (id, cause) =
                    if rng.u8(..) == 0 { (rng.u32(..2), Cause::Flushed) } else { (rng.u32(..200), Cause::Deleted) };
                list.push(Departure::new(id, cause, Stamp(0), time));
                history.push(list[time as usize]);

                let id = rng.u32(..200);
                let Fate { departure, since } = history.fate(id, DbId(0));
                let known = &list[since.map_or(0, |since| since.0 as usize)..];
                assert_eq!(departure.as_ref(), known.iter().rfind(|it| it.id == id && it.cause == Cause::Deleted));
                let is_flush = |it: &Departure| it.id == 0 && it.cause == Cause::Flushed;
                assert!(!known[1..].iter().any(is_flush));
                assert!(
                    is_flush(&known[0]) || known.len() >= list.len().min(history.slots.len() / 2).min(history.next)
                );
            }
        }
    }
}
