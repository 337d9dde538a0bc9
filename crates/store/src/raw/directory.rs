//! A table's segments, and the directory that leads from a hash position to one of them.

use std::sync::Arc;

use super::pages::{AddressSpace, PAGE, Pages};
use super::slots::Handle;
use super::words::Words;
use crate::pool::PagePool;
use crate::segment::{Bucket, SLOTS, Segment, home_bucket};

const ID_BITS: u32 = 23;
pub const MAX_SEGMENTS: usize = 1 << ID_BITS;

/// A page that holds a [`Segment`].
pub struct SegmentPage(Pages);

const _: () = assert!(size_of::<Segment>() <= PAGE && align_of::<Segment>() <= PAGE);

impl SegmentPage {
    pub fn new(pages: Pages) -> Self {
        let mut page = Self(pages);
        page.clear();
        page
    }
}

impl std::ops::Deref for SegmentPage {
    type Target = Segment;

    #[inline]
    fn deref(&self) -> &Segment {
        // SAFETY: `self` owns at least one aligned page, and a segment is all integers, so any bytes are one.
        unsafe { &*std::ptr::with_exposed_provenance(self.0.address()) }
    }
}

impl std::ops::DerefMut for SegmentPage {
    #[inline]
    fn deref_mut(&mut self) -> &mut Segment {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { &mut *std::ptr::with_exposed_provenance_mut(self.0.address()) }
    }
}

/// A directory word: the segment's page number, its depth (5 bits) and its index. Zero in an empty table.
#[derive(Clone, Copy)]
struct Entry(u64);

impl Entry {
    #[inline(always)]
    fn address(self) -> usize {
        (self.0 >> (ID_BITS + 5)) as usize * PAGE
    }

    #[inline(always)]
    fn depth(self) -> u32 {
        (self.0 >> ID_BITS) as u32 & 31
    }

    #[inline(always)]
    fn id(self) -> usize {
        self.0 as usize % MAX_SEGMENTS
    }
}

/// The positions that share their first `depth` bits with `start`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Range {
    pub start: u32,
    pub depth: u32,
}

struct Owned {
    page: SegmentPage,
    range: Range,
}

/// Invariant: outside a method, every word is zero or holds the address of a page in `segments`.
pub struct Directory {
    hints: DirectoryHints,
    segments: Vec<Owned>,
}

impl Directory {
    pub fn new(pool: &PagePool) -> Self {
        Self { hints: DirectoryHints { words: Arc::default(), space: pool.0.clone() }, segments: Vec::new() }
    }

    pub fn hints(&self) -> &DirectoryHints {
        &self.hints
    }

    pub fn len(&self) -> usize {
        self.segments.len()
    }

    pub fn depth(&self) -> u32 {
        self.hints.words.log2_len()
    }

    pub fn range(&self, id: usize) -> Range {
        self.segments[id].range
    }

    #[inline]
    pub fn segment(&self, id: usize) -> &Segment {
        &self.segments[id].page
    }

    #[inline]
    pub fn segment_mut(&mut self, id: usize) -> &mut Segment {
        &mut self.segments[id].page
    }

    /// The segment for `position`, its index and the home bucket, without a cache miss on `segments`.
    #[inline(always)]
    pub fn locate(&self, position: u32) -> Option<(&Segment, usize, usize)> {
        let entry = Entry(self.hints.words.at_position(position));
        // SAFETY: by the invariant the address is null or that of a segment which `self` owns.
        let segment = unsafe { std::ptr::with_exposed_provenance::<Segment>(entry.address()).as_ref() }?;
        Some((segment, entry.id(), home_bucket(position, entry.depth())))
    }

    /// Adds a segment, which takes `range` from whichever had it.
    pub fn push(&mut self, page: SegmentPage, range: Range) -> usize {
        assert!(Arc::ptr_eq(page.0.space(), &self.hints.space) && self.len() < MAX_SEGMENTS);
        let words = &self.hints.words;
        if self.segments.is_empty() {
            words.resize(0, |_| 0);
        }
        while range.depth > words.log2_len() {
            words.resize(words.log2_len() + 1, |index| words.get(index / 2));
        }
        self.segments.push(Owned { page, range });
        self.publish(self.len() - 1);
        self.len() - 1
    }

    /// Splits off the upper half of a segment's range for `page`.
    pub fn split(&mut self, id: usize, page: SegmentPage) -> usize {
        let Range { start, depth } = self.range(id);
        let upper = self.push(page, Range { start: start | 1 << (31 - depth), depth: depth + 1 });
        self.segments[id].range.depth += 1;
        self.publish(id);
        upper
    }

    /// Gives segment `keep` the range of its buddy `gone`, whose index passes to the last segment.
    pub fn merge(&mut self, keep: usize, gone: usize) {
        let (kept, lost) = (self.range(keep), self.range(gone));
        assert!(kept.depth == lost.depth && kept.start ^ lost.start == 1 << (32 - kept.depth));
        self.segments[keep].range = Range { start: kept.start & lost.start, depth: kept.depth - 1 };
        self.publish(keep);
        self.segments.swap_remove(gone);
        if gone < self.len() {
            self.publish(gone);
        }
    }

    /// Empties the directory, and hands over its segments.
    pub fn take(&mut self) -> Vec<SegmentPage> {
        self.hints.words.resize(0, |_| 0);
        std::mem::take(&mut self.segments).into_iter().map(|owned| owned.page).collect()
    }

    fn publish(&self, id: usize) {
        let Owned { page, range } = &self.segments[id];
        let page = (page.0.address() / PAGE) as u64;
        assert!(page >> 36 == 0, "addresses have at most 48 bits");
        let word = page << (ID_BITS + 5) | u64::from(range.depth) << ID_BITS | id as u64;
        let first = ((u64::from(range.start) << self.depth()) >> 32) as usize;
        (first..first + (1 << (self.depth() - range.depth))).for_each(|index| self.hints.words.set(index, word));
    }
}

/// Looks into a table from any thread, without its lock, only to prefetch.
#[derive(Clone)]
pub struct DirectoryHints {
    words: Arc<Words>,
    /// Keeps every page that was ever a segment mapped.
    space: Arc<AddressSpace>,
}

/// A bucket that may have been freed or reused since. Its memory is still mapped.
#[derive(Clone, Copy)]
pub struct StaleBucket<'a> {
    segment: usize,
    pub index: usize,
    mapped: std::marker::PhantomData<&'a AddressSpace>,
}

impl DirectoryHints {
    #[inline(always)]
    pub fn home(&self, position: u32) -> Option<StaleBucket<'_>> {
        let entry = Entry(self.words.at_position(position));
        let index = home_bucket(position, entry.depth());
        (entry.0 != 0).then_some(StaleBucket { segment: entry.address(), index, mapped: std::marker::PhantomData })
    }
}

impl StaleBucket<'_> {
    #[inline(always)]
    pub fn address(self) -> usize {
        self.segment + (self.index * size_of::<Bucket>()) % PAGE
    }

    #[inline(always)]
    pub fn bound_address(self) -> usize {
        self.segment + std::mem::offset_of!(Segment, bounds) + self.index * 8
    }

    /// The bucket's first 16 bytes, or whatever is there now.
    #[inline(always)]
    pub fn head(self) -> [u8; 16] {
        (u128::from(self.peek(0)) | u128::from(self.peek(1)) << 64).to_le_bytes()
    }

    #[inline(always)]
    pub fn handle(self, slot: usize) -> Handle {
        const _: () = assert!(std::mem::offset_of!(Bucket, handles) == 16 && SLOTS == 12);
        Handle((self.peek(2 + slot / 2) >> (slot % 2 * 32)) as u32)
    }

    /// Another thread may be writing these bytes. In Rust that read would be a data race, so the machine does it:
    /// to the program this is a function that returns an arbitrary number.
    #[inline(always)]
    fn peek(self, word: usize) -> u64 {
        let address = self.address() + word % 8 * 8;
        let value: u64;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the address is inside a page that stays mapped and readable for the lifetime of `self`.
        unsafe {
            std::arch::asm!("mov {0}, [{1}]", lateout(reg) value, in(reg) address, options(nostack, readonly, preserves_flags));
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the address is inside a page that stays mapped and readable for the lifetime of `self`.
        unsafe {
            std::arch::asm!("ldr {0}, [{1}]", lateout(reg) value, in(reg) address, options(nostack, readonly, preserves_flags));
        }
        value
    }
}
