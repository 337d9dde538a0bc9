//! Spans of equal slots, and the step from a 32-bit handle to a slot's bytes.

use std::ops::Range;
use std::sync::Arc;

use super::loan::{Loan, Loans};
use super::pages::{PAGE, Pages};
use super::words::Words;
use super::{poison, prefetch};

const SLOT_BITS: u32 = 10;
pub const MAX_SLOTS: usize = 1 << SLOT_BITS;
pub const MAX_SPANS: usize = 1 << (32 - SLOT_BITS);
/// Only a slot longer than this is lent, since a shorter one is as quick to copy.
const LENDABLE: usize = 32 * 1024;

/// Names one slot of one span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub u32);

impl Handle {
    #[inline]
    pub fn new(span: usize, slot: usize) -> Self {
        Self((span << SLOT_BITS | slot) as u32)
    }

    #[inline]
    pub fn span(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }

    #[inline]
    pub fn slot(self) -> usize {
        self.0 as usize % MAX_SLOTS
    }
}

/// A span in one word: its page number, its slot count (11 bits) and its slot size (16 bits; 0 if one slot fills it).
#[derive(Clone, Copy)]
struct Shape(u64);

impl Shape {
    #[inline(always)]
    fn slots(self) -> usize {
        (self.0 >> 16) as usize & 0x7ff
    }

    #[inline(always)]
    fn slot_size(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    fn address(self, slot: usize) -> usize {
        (self.0 >> 27) as usize * PAGE + slot * self.slot_size()
    }
}

/// Finds slots from any thread, only to prefetch them.
#[derive(Clone, Default)]
pub struct SlotHints(Arc<Words>);

impl SlotHints {
    /// Prefetches up to `lines` cache lines from the start of a slot.
    #[inline(always)]
    pub fn prefetch(&self, handle: Handle, lines: usize) {
        let (address, len) = self.locate(handle);
        let last = len.saturating_sub(1);
        (0..lines).for_each(|line| prefetch(address + last.min(line * 64)));
    }

    /// Prefetches the usual header of a record, which may lie across two lines.
    #[inline(always)]
    pub fn prefetch_head(&self, handle: Handle) {
        let (address, _) = self.locate(handle);
        prefetch(address);
        prefetch(address + 11);
    }

    /// A slot's address, and its length unless it has pages of its own.
    #[inline(always)]
    pub fn locate(&self, handle: Handle) -> (usize, usize) {
        let shape = Shape(self.0.get(handle.span()));
        (shape.address(handle.slot()), shape.slot_size())
    }
}

/// Owns the spans. Invariant: word `n` is zero, or describes slots that lie inside `pages[n]`.
#[derive(Default)]
pub struct Slots {
    shapes: SlotHints,
    /// Before the pages, so that it is dropped first.
    loans: Loans,
    pages: Vec<Option<Pages>>,
}

impl Slots {
    #[inline]
    pub fn hints(&self) -> &SlotHints {
        &self.shapes
    }

    /// Divides `pages` into slots of `slot_size`, or makes one slot of them. Returns the number of slots.
    pub fn open(&mut self, span: usize, pages: Pages, slot_size: Option<u16>) -> usize {
        assert!(self.pages.get(span).is_none_or(Option::is_none), "the span is open already");
        let words = &self.shapes.0;
        if span >= self.pages.len() {
            self.pages.resize_with(span + 1, || None);
            let log2 = (span + 1).next_power_of_two().ilog2().max(3);
            if log2 > words.log2_len() {
                words.resize(log2, |index| words.get(index));
            }
        }
        let slots = slot_size.map_or(1, |size| (pages.len() / usize::from(size)).min(MAX_SLOTS));
        let page = (pages.address() / PAGE) as u64;
        assert!(page >> 37 == 0, "addresses have at most 49 bits");
        words.set(span, page << 27 | (slots as u64) << 16 | u64::from(slot_size.unwrap_or(0)));
        poison::set_free(pages.address(), pages.len(), slot_size.is_some());
        self.pages[span] = Some(pages);
        slots
    }

    /// Frees a span's pages, and returns their length.
    pub fn close(&mut self, span: usize) -> usize {
        self.shapes.0.set(span, 0);
        let Some(pages) = self.pages[span].take() else { return 0 };
        self.loans.recall(pages.address(), pages.len());
        pages.len()
    }

    pub fn close_all(&mut self) {
        (0..self.pages.len()).for_each(|span| self.shapes.0.set(span, 0));
        self.loans = Loans::default();
        self.pages = Vec::new();
    }

    #[inline(always)]
    fn locate(&self, handle: Handle) -> (*mut u8, usize) {
        let shape = Shape(self.shapes.0.get(handle.span()));
        assert!(handle.slot() < shape.slots(), "the handle names no slot");
        let len = match shape.slot_size() {
            0 => self.pages[handle.span()].as_ref().map_or(0, Pages::len),
            size => size,
        };
        (std::ptr::with_exposed_provenance_mut(shape.address(handle.slot())), len)
    }

    /// Tells the sanitizer, where there is one, that a slot was freed or taken.
    #[inline(always)]
    pub fn set_free(&self, handle: Handle, is_free: bool) {
        if cfg!(feature = "asan") {
            let (start, len) = self.locate(handle);
            poison::set_free(start.addr(), len, is_free);
        }
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> &[u8] {
        let (start, len) = self.locate(handle);
        // SAFETY: by the invariant the slot lies in pages that `self` owns, and mapped memory is initialised.
        unsafe { std::slice::from_raw_parts(start, len) }
    }

    /// Up to `most` bytes from the start of a slot, with none of them left on loan.
    #[inline(always)]
    fn locate_to_write(&mut self, handle: Handle, most: usize) -> (*mut u8, usize) {
        let (start, len) = self.locate(handle);
        if len > LENDABLE {
            self.loans.recall(start.addr(), len.min(most));
        }
        (start, len.min(most))
    }

    /// Up to `most` bytes from the start of a slot.
    #[inline(always)]
    pub fn get_mut(&mut self, handle: Handle, most: usize) -> &mut [u8] {
        let (start, len) = self.locate_to_write(handle, most);
        // SAFETY: as in `get`; `self` is borrowed exclusively, and no loan has these bytes.
        unsafe { std::slice::from_raw_parts_mut(start, len) }
    }

    /// Lends a part of a slot, if that is worth while.
    #[inline(always)]
    pub fn lend(&mut self, handle: Handle, part: Range<usize>) -> Option<Loan> {
        (part.len() > LENDABLE).then(|| {
            let (start, len) = self.locate(handle);
            assert!(part.end <= len, "the part lies outside the slot");
            // SAFETY: the part lies in pages that `self` owns. Whatever frees them recalls it first, and so does
            // whatever writes to so long a slot.
            unsafe { self.loans.lend(start.addr() + part.start, part.len()) }
        })
    }

    /// One slot to read and another to write.
    #[inline]
    pub fn pair(&mut self, from: Handle, to: Handle) -> (&[u8], &mut [u8]) {
        assert_ne!(from, to);
        let (from, to) = (self.locate(from), self.locate_to_write(to, usize::MAX));
        // SAFETY: as in `get_mut`, and different handles name slots that do not overlap.
        unsafe { (std::slice::from_raw_parts(from.0, from.1), std::slice::from_raw_parts_mut(to.0, to.1)) }
    }
}
