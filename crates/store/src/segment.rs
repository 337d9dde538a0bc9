//! One page of the table: buckets of one cache line, and a lower bound on each bucket's earliest deadline.
//!
//! A key goes in its home bucket or, if that is full, the next with room. Each bucket counts the keys that passed it
//! by, so a search stops at the first bucket that none did, and removal needs no tombstone.

use wide::u8x16;

use crate::raw::slots::Handle;
use crate::time::{Due, NEVER};

pub const SLOTS: usize = 12;
pub const BUCKETS: usize = 56;
pub const CAPACITY: usize = SLOTS * BUCKETS;
const ALL_SLOTS: u32 = (1 << SLOTS) - 1;

/// Homes rise with the position, so a SCAN cursor can be a position.
#[inline(always)]
pub fn home_bucket(position: u32, depth: u32) -> usize {
    ((u64::from(position << depth) * BUCKETS as u64) >> 32) as usize
}

#[inline(always)]
pub fn next_bucket(bucket: usize) -> usize {
    if bucket + 1 == BUCKETS { 0 } else { bucket + 1 }
}

/// A set of a bucket's slots.
#[derive(Clone, Copy)]
pub struct SlotSet(u32);

impl Iterator for SlotSet {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let slot = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(slot)
    }
}

impl SlotSet {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }
}

/// Twelve tags, then 12 bits of "has a deadline", 12 of "is not at home", and the count of keys that passed by.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct BucketHead(pub [u8; 16]);

impl BucketHead {
    #[inline(always)]
    pub fn matching(&self, tag: u8) -> SlotSet {
        SlotSet(u8x16::from_array(self.0).simd_eq(u8x16::splat(tag)).to_bitmask() & ALL_SLOTS)
    }

    #[inline(always)]
    pub fn occupied(&self) -> SlotSet {
        SlotSet(self.matching(0).0 ^ ALL_SLOTS)
    }

    #[inline(always)]
    pub fn timed(&self) -> SlotSet {
        SlotSet(self.marks() & ALL_SLOTS)
    }

    #[inline(always)]
    pub fn displaced(&self) -> SlotSet {
        SlotSet(self.marks() >> SLOTS & ALL_SLOTS)
    }

    #[inline(always)]
    pub fn overflowed(&self) -> bool {
        self.0[15] != 0
    }

    #[inline(always)]
    fn marks(&self) -> u32 {
        u32::from_le_bytes([self.0[12], self.0[13], self.0[14], self.0[15]])
    }

    #[inline(always)]
    fn mark(&mut self, bit: usize, on: bool) {
        let marks = self.marks() & !(1 << bit) | u32::from(on) << bit;
        self.0[SLOTS..].copy_from_slice(&marks.to_le_bytes());
    }

    /// A count that reaches its maximum stays there, until a split or merge rebuilds the segment.
    fn count_passer(&mut self, change: i8) {
        if self.0[15] != u8::MAX {
            self.0[15] = self.0[15].wrapping_add_signed(change);
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Bucket {
    pub head: BucketHead,
    pub handles: [Handle; SLOTS],
}

#[repr(C)]
pub struct Segment {
    pub buckets: [Bucket; BUCKETS],
    pub bounds: [Due; BUCKETS],
}

impl Segment {
    pub fn clear(&mut self) {
        self.buckets.fill(Bucket { head: BucketHead([0; 16]), handles: [Handle(0); SLOTS] });
        self.bounds.fill(NEVER);
    }

    /// The buckets in which a key with this home may be.
    #[inline(always)]
    pub fn chain(&self, home: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(home), move |&bucket| {
            Some(next_bucket(bucket)).filter(|&next| self.buckets[bucket].head.overflowed() && next != home)
        })
    }

    /// Places a handle in a segment that is not full. Returns its bucket and slot.
    #[inline]
    pub fn insert(&mut self, home: usize, tag: u8, handle: Handle) -> (usize, usize) {
        let mut index = home;
        loop {
            let bucket = &mut self.buckets[index];
            if let Some(slot) = bucket.head.matching(0).next() {
                bucket.head.mark(SLOTS + slot, index != home);
                bucket.head.0[slot] = tag;
                bucket.handles[slot] = handle;
                return (index, slot);
            }
            bucket.head.count_passer(1);
            index = next_bucket(index);
        }
    }

    #[inline]
    pub fn remove(&mut self, index: usize, slot: usize, home: impl FnOnce() -> usize) {
        let head = &mut self.buckets[index].head;
        let displaced = head.displaced().contains(slot);
        head.mark(slot, false);
        head.mark(SLOTS + slot, false);
        head.0[slot] = 0;
        let mut passed = if displaced { home() } else { index };
        while passed != index {
            self.buckets[passed].head.count_passer(-1);
            passed = next_bucket(passed);
        }
    }

    /// Records when a slot is due. Returns whether that lowered its bucket's bound.
    #[inline]
    pub fn set_due(&mut self, index: usize, slot: usize, due: Due) -> bool {
        self.buckets[index].head.mark(slot, due != NEVER);
        let lowers = due != NEVER && due < self.bounds[index];
        if lowers {
            self.bounds[index] = due;
        }
        lowers
    }

    pub fn bound(&self) -> Due {
        self.bounds.iter().copied().min().unwrap_or(NEVER)
    }

    pub fn handles(&self) -> impl Iterator<Item = Handle> {
        self.buckets.iter().flat_map(|bucket| bucket.head.occupied().map(|slot| bucket.handles[slot]))
    }
}
