//! A set of address ranges that joins neighbours and hands out the best fit.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: usize,
    pub len: usize,
}

impl Extent {
    fn end(self) -> usize {
        self.start + self.len
    }

    pub fn contains(self, address: usize) -> bool {
        (self.start..self.end()).contains(&address)
    }
}

#[derive(Default)]
pub struct Extents {
    by_start: BTreeMap<usize, usize>,
    by_len: BTreeSet<(usize, usize)>,
    bytes: usize,
}

impl Extents {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn longest(&self) -> usize {
        self.by_len.last().map_or(0, |&(len, _)| len)
    }

    /// The parts of the set that lie in `window`.
    pub fn within(&self, window: Extent) -> impl Iterator<Item = Extent> {
        let downwards = self.by_start.range(..window.end()).rev();
        downwards.map_while(move |(&start, &len)| {
            let (start, end) = (start.max(window.start), (start + len).min(window.end()));
            (start < end).then(|| Extent { start, len: end - start })
        })
    }

    pub fn insert(&mut self, mut extent: Extent) {
        if let Some((&start, &len)) = self.by_start.range(..extent.start).next_back()
            && start + len == extent.start
        {
            self.remove(Extent { start, len });
            extent = Extent { start, len: len + extent.len };
        }
        if let Some(&len) = self.by_start.get(&extent.end()) {
            self.remove(Extent { start: extent.end(), len });
            extent.len += len;
        }
        self.add(extent);
    }

    /// Takes `len` bytes from the shortest range that has them.
    pub fn take(&mut self, len: usize) -> Option<Extent> {
        let &(found, start) = self.by_len.range((len, 0)..).next()?;
        Some(self.carve(Extent { start, len: found }, Extent { start, len }))
    }

    /// Takes whole `unit`s, about `most` bytes at most, from the longest range.
    pub fn take_aligned(&mut self, most: usize, unit: usize) -> Option<Extent> {
        let &(len, start) = self.by_len.last()?;
        let end = (start + len) / unit * unit;
        let first = start.next_multiple_of(unit).max(end.saturating_sub(most.min(len).next_multiple_of(unit)));
        (first < end).then(|| self.carve(Extent { start, len }, Extent { start: first, len: end - first }))
    }

    fn carve(&mut self, whole: Extent, part: Extent) -> Extent {
        self.remove(whole);
        self.add(Extent { start: whole.start, len: part.start - whole.start });
        self.add(Extent { start: part.end(), len: whole.end() - part.end() });
        part
    }

    fn add(&mut self, extent: Extent) {
        if extent.len > 0 {
            self.by_start.insert(extent.start, extent.len);
            self.by_len.insert((extent.len, extent.start));
            self.bytes += extent.len;
        }
    }

    fn remove(&mut self, extent: Extent) {
        self.by_start.remove(&extent.start);
        self.by_len.remove(&(extent.len, extent.start));
        self.bytes -= extent.len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_never_overlap_and_join_again() {
        let mut rng = fastrand::Rng::with_seed(7);
        let (mut extents, mut taken, mut free) = (Extents::default(), Vec::new(), [true; 1000]);
        extents.insert(Extent { start: 0, len: 1000 });
        for _ in 0..20_000 {
            let len = rng.usize(1..40);
            let extent = match rng.u8(..5) {
                0 | 1 => extents.take(len),
                2 => extents.take_aligned(len, 4).inspect(|got| assert!(got.start % 4 == 0 && got.len % 4 == 0)),
                _ if taken.is_empty() => None,
                _ => {
                    let extent: Extent = taken.swap_remove(rng.usize(..taken.len()));
                    free[extent.start..extent.end()].fill(true);
                    extents.insert(extent);
                    None
                }
            };
            if let Some(extent) = extent {
                assert!(free[extent.start..extent.end()].iter().all(|&free| free));
                free[extent.start..extent.end()].fill(false);
                taken.push(extent);
            }
            assert_eq!(extents.bytes(), free.iter().filter(|&&free| free).count());
            assert_eq!(extents.longest(), free.split(|&free| !free).map(<[bool]>::len).max().unwrap());
        }
    }
}
