//! Which buckets may hold keys of each of 16 groups, so that a group's few keys are found quickly among many.
//!
//! The engine says what a group is. **Marks may be stale**: one stays when its key goes, and spreads over a segment that
//! is split or merged. That costs one idle visit, which clears it. A table that was never marked has no memory for this.

use crate::segment::BUCKETS;

/// One bit for each.
pub type Groups = u16;

#[derive(Default)]
pub struct Marks {
    /// The union of each segment's buckets.
    segments: Vec<Groups>,
    buckets: Vec<[Groups; BUCKETS]>,
}

impl Marks {
    #[inline]
    pub fn set(&mut self, segment: usize, bucket: usize, groups: Groups) {
        if segment >= self.segments.len() {
            self.resize(segment + 1);
        }
        self.segments[segment] |= groups;
        self.buckets[segment][bucket] |= groups;
    }

    fn resize(&mut self, len: usize) {
        self.segments.resize(len, 0);
        self.buckets.resize(len, [0; BUCKETS]);
    }

    pub fn get(&self, segment: usize, bucket: usize) -> Groups {
        self.buckets.get(segment).map_or(0, |buckets| buckets[bucket] & self.segments[segment])
    }

    pub fn clear(&mut self, segment: usize, bucket: usize, groups: Groups) {
        self.buckets[segment][bucket] &= !groups;
    }

    /// Notes that any key of the segment `from` may now be anywhere in `to`.
    pub fn spread(&mut self, from: usize, to: usize) {
        let groups = self.segments.get(from).copied().filter(|&groups| groups != 0);
        groups.inspect(|&groups| (0..BUCKETS).for_each(|bucket| self.set(to, bucket, groups)));
    }

    /// Follows the removal of a segment, whose number the last one takes. `len` are left.
    pub fn remove(&mut self, segment: usize, len: usize) {
        if !self.segments.is_empty() {
            self.resize(len + 1);
            self.segments.swap_remove(segment);
            self.buckets.swap_remove(segment);
        }
    }

    /// The first bucket from this one on, round the table, that is marked for a group.
    #[inline]
    pub fn next(&mut self, mut segment: usize, mut bucket: usize, group: Groups) -> Option<(usize, usize)> {
        let is_marked = |groups: &Groups| groups & group != 0;
        loop {
            if let Some(buckets) = self.buckets.get(segment) {
                match buckets[bucket..].iter().position(is_marked) {
                    Some(steps) => return Some((segment, bucket + steps)),
                    None => self.segments[segment] = buckets.iter().fold(0, |all, groups| all | groups),
                }
            }
            let (before, after) = self.segments.split_at((segment + 1).min(self.segments.len()));
            let later = after.iter().position(is_marked).map(|steps| before.len() + steps);
            (segment, bucket) = (later.or_else(|| before.iter().position(is_marked))?, 0);
        }
    }
}
