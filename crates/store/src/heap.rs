//! A slab allocator whose objects can move.
//!
//! The heap does not know who refers to a slot. To compact, its owner asks for a span to [`Heap::vacate`], then
//! [`Heap::relocate`]s each slot and patches the one handle that named it.

use std::collections::VecDeque;
use std::ops::Range;

use crate::chunked::Chunked;
use crate::classes::{self, LARGEST};
use crate::pool::{OutOfMemory, PagePool};
use crate::raw::loan::Loan;
use crate::raw::pages::PAGE;
use crate::raw::prefetch;
use crate::raw::slots::{Handle, MAX_SLOTS, MAX_SPANS, SlotHints, Slots};

/// The class of a span that is one large slot.
const LARGE: u8 = u8::MAX;
const NOT_OPEN: u32 = u32::MAX;
/// How many open spans are compared to find a sparse one.
const CANDIDATES: usize = 32;
/// How many spans of one page may stay open when they empty.
const SPARES: usize = 8;

/// In this order, so that one of up to 384 slots takes a single cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Span {
    /// A set bit is a word of `free` that is not zero.
    free_words: u16,
    slots: u16,
    live: u16,
    class: u8,
    /// Its index in its class's `open`.
    open_at: u32,
    /// A set bit is a free slot.
    free: [u64; MAX_SLOTS / 64],
}

#[derive(Default)]
struct Class {
    /// Spans with a free slot. The last is filled first.
    open: Vec<u32>,
    free_slots: usize,
    bytes: usize,
    /// Where the search for a sparse span resumes.
    search: usize,
}

impl Class {
    fn span_len(&self, index: usize) -> usize {
        classes::span_len(index, self.bytes - self.free_slots * classes::size_of_class(index))
    }
}

/// Bytes of an object that outlive a change of its shape.
pub struct Part {
    pub from: Range<usize>,
    pub to: usize,
}

/// What every allocation changes comes first.
#[repr(C)]
pub struct Heap {
    used: usize,
    held: usize,
    /// Classes that may have free slots enough to empty a span.
    ripe: [u64; classes::COUNT.div_ceil(64)],
    /// Spans that were left open when they emptied, oldest first. Some may have been filled or closed since.
    spares: VecDeque<u32>,
    pool: PagePool,
    memory: Slots,
    spans: Chunked<Span>,
    unused_spans: Vec<u32>,
    classes: Box<[Class; classes::COUNT]>,
}

impl Heap {
    pub fn new(pool: PagePool) -> Self {
        Self {
            pool,
            memory: Slots::default(),
            spans: Chunked::new(),
            unused_spans: Vec::new(),
            classes: Box::new(std::array::from_fn(|_| Class::default())),
            ripe: Default::default(),
            spares: VecDeque::new(),
            used: 0,
            held: 0,
        }
    }

    #[inline]
    pub fn pool(&self) -> &PagePool {
        &self.pool
    }

    #[inline]
    pub fn hints(&self) -> &SlotHints {
        self.memory.hints()
    }

    /// Bytes in live slots.
    #[inline]
    pub fn used(&self) -> usize {
        self.used
    }

    /// Bytes of spans that no live slot uses.
    pub fn slack(&self) -> usize {
        self.held - self.used
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> &[u8] {
        self.memory.get(handle)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, handle: Handle) -> &mut [u8] {
        self.memory.get_mut(handle, usize::MAX)
    }

    /// The first `len` bytes of a slot, which can change while the rest is lent.
    #[inline(always)]
    pub fn front_mut(&mut self, handle: Handle, len: usize) -> &mut [u8] {
        self.memory.get_mut(handle, len)
    }

    #[inline(always)]
    pub fn lend(&mut self, handle: Handle, part: Range<usize>) -> Option<Loan> {
        self.memory.lend(handle, part)
    }

    #[inline]
    fn pair(&mut self, from: Handle, to: Handle) -> (&[u8], &mut [u8]) {
        self.memory.pair(from, to)
    }

    /// Visits handles in order, fetching their slots well ahead.
    #[inline]
    pub fn for_each_prefetched(&self, handles: &[Handle], mut visit: impl FnMut(Handle)) {
        const AHEAD: usize = 16;
        handles.iter().take(AHEAD).for_each(|&handle| self.hints().prefetch(handle, 2));
        for (index, &handle) in handles.iter().enumerate() {
            if let Some(&later) = handles.get(index + AHEAD) {
                self.hints().prefetch(later, 2);
            }
            visit(handle);
        }
    }

    /// Whether a slot of `capacity` is still the right one for `len` bytes.
    #[inline]
    fn suits(capacity: usize, len: usize) -> bool {
        if capacity <= LARGEST {
            len <= capacity && classes::size_of_class(classes::class_of(len)) == capacity
        } else {
            (capacity - capacity / 4..=capacity).contains(&len)
        }
    }

    /// A slot of at least `len` bytes, holding whatever was there before.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Result<Handle, OutOfMemory> {
        if len > LARGEST {
            return self.allocate_large(len);
        }
        let index = classes::class_of(len);
        let id = match self.classes[index].open.last() {
            Some(&id) => id as usize,
            None => self.add_span(index)?,
        };
        let (class, span) = (&mut self.classes[index], &mut self.spans[id]);
        let word = span.free_words.trailing_zeros() as usize;
        let bit = span.free[word].trailing_zeros() as usize;
        span.free[word] &= !(1 << bit);
        span.free_words &= !(u16::from(span.free[word] == 0) << word);
        span.live += 1;
        class.free_slots -= 1;
        if span.live == span.slots {
            span.open_at = NOT_OPEN;
            class.open.pop();
        }
        self.used += classes::size_of_class(index);
        let handle = Handle::new(id, word * 64 + bit);
        self.memory.set_free(handle, false);
        Ok(handle)
    }

    fn allocate_large(&mut self, len: usize) -> Result<Handle, OutOfMemory> {
        let id = self.new_span(len, LARGE)?;
        let handle = Handle::new(id, 0);
        self.used += self.get(handle).len();
        Ok(handle)
    }

    #[cold]
    fn add_span(&mut self, index: usize) -> Result<usize, OutOfMemory> {
        let len = self.classes[index].span_len(index);
        let id = self.new_span(len, index as u8)?;
        self.classes[index].bytes += len;
        self.classes[index].free_slots += usize::from(self.spans[id].slots);
        self.open(id);
        Ok(id)
    }

    fn new_span(&mut self, len: usize, class: u8) -> Result<usize, OutOfMemory> {
        let pages = self.pool.allocate(len)?;
        let id = self.unused_spans.pop().map_or(self.spans.len(), |id| id as usize);
        if id == MAX_SPANS - 1 || id == self.spans.len() && self.spans.try_push(Span::default()).is_err() {
            return Err(OutOfMemory);
        }
        self.held += pages.len();
        let slots = self.memory.open(id, pages, (class != LARGE).then(|| classes::size_of_class(class.into()) as u16));
        self.spans[id] = Span {
            free: std::array::from_fn(|word| !u64::MAX.unbounded_shl(slots.saturating_sub(word * 64) as u32)),
            free_words: ((1u32 << slots.div_ceil(64)) - 1) as u16,
            slots: slots as u16,
            live: 0,
            class,
            open_at: NOT_OPEN,
        };
        Ok(id)
    }

    /// Reshapes an object to `len` bytes, carrying each of `parts` (in rising order) to its new offset.
    /// It moves to another slot if this one no longer suits it.
    #[inline]
    pub fn reshape(&mut self, handle: Handle, len: usize, parts: &[Part]) -> Result<Handle, OutOfMemory> {
        let capacity = self.get(handle).len();
        let kept: usize = parts.iter().map(|part| part.from.len()).sum();
        // One that has lost a little is likely to regain it, as a queue does.
        let has_dipped = len <= capacity && capacity - len <= capacity / 8 && kept > len / 2;
        if !has_dipped && !Self::suits(capacity, len) {
            // An object that keeps most of its bytes as it grows will grow again; headroom makes that linear.
            let headroom = if len > capacity.max(LARGEST) && kept > len / 2 { len / 16 } else { 0 };
            prefetch(std::ptr::from_ref(&self.spans[handle.span()]).addr());
            match self.allocate(len + headroom) {
                Ok(moved) => {
                    let (old, new) = self.pair(handle, moved);
                    parts
                        .iter()
                        .for_each(|Part { from, to }| new[*to..][..from.len()].copy_from_slice(&old[from.clone()]));
                    self.free(handle);
                    return Ok(moved);
                }
                Err(error) if len > capacity => return Err(error),
                Err(_) => {}
            }
        }
        let bytes = self.get_mut(handle);
        let leftward = parts.iter().filter(|part| part.to < part.from.start);
        let rightward = parts.iter().rev().filter(|part| part.to > part.from.start);
        leftward.chain(rightward).for_each(|part| bytes.copy_within(part.from.clone(), part.to));
        Ok(handle)
    }

    #[inline]
    pub fn free(&mut self, handle: Handle) {
        let id = handle.span();
        let span = &mut self.spans[id];
        if span.class == LARGE {
            self.used -= self.close(id);
            return;
        }
        let (index, word, bit) = (usize::from(span.class), handle.slot() / 64, 1 << (handle.slot() % 64));
        assert!(span.free[word] & bit == 0, "the slot is already free");
        self.memory.set_free(handle, true);
        span.free[word] |= bit;
        span.free_words |= 1 << word;
        span.live -= 1;
        let class = &mut self.classes[index];
        class.free_slots += 1;
        self.used -= classes::size_of_class(index);
        let is_ripe = class.free_slots >= span.slots.into() || span.live <= span.slots / 2;
        self.ripe[index / 64] |= u64::from(is_ripe) << (index % 64);
        if span.live == 0 {
            self.retire(id);
        } else if span.live + 1 == span.slots {
            self.open(id);
        }
    }

    #[inline]
    fn open(&mut self, id: usize) {
        let span = &mut self.spans[id];
        let open = &mut self.classes[usize::from(span.class)].open;
        span.open_at = open.len() as u32;
        open.push(id as u32);
    }

    fn shut(&mut self, id: usize) {
        let span = &mut self.spans[id];
        let at = std::mem::replace(&mut span.open_at, NOT_OPEN);
        if at != NOT_OPEN {
            let open = &mut self.classes[usize::from(span.class)].open;
            open.swap_remove(at as usize);
            if let Some(&moved) = open.get(at as usize) {
                self.spans[moved as usize].open_at = at;
            }
        }
    }

    /// Closes a span that has emptied. A small one is spared for a while, or a key that comes and goes would open and
    /// close one each time.
    #[inline(never)]
    fn retire(&mut self, id: usize) {
        let Span { open_at, slots, class, .. } = self.spans[id];
        if open_at == NOT_OPEN || usize::from(slots) * classes::size_of_class(class.into()) > PAGE {
            return self.remove_span(id);
        } else if self.spares.contains(&(id as u32)) {
            return;
        }
        self.spares.push_back(id as u32);
        if self.spares.len() > SPARES {
            self.remove_oldest_spare();
        }
    }

    /// Returns whether any was listed.
    fn remove_oldest_spare(&mut self) -> bool {
        let Some(id) = self.spares.pop_front() else { return false };
        let span = &self.spans[id as usize];
        if span.live == 0 && span.open_at != NOT_OPEN {
            self.remove_span(id as usize);
        }
        true
    }

    #[cold]
    fn remove_span(&mut self, id: usize) {
        self.shut(id);
        let len = self.close(id);
        let class = &mut self.classes[usize::from(self.spans[id].class)];
        class.free_slots -= usize::from(self.spans[id].slots);
        class.bytes -= len;
    }

    fn close(&mut self, id: usize) -> usize {
        let len = self.memory.close(id);
        self.unused_spans.push(id as u32);
        self.held -= len;
        len
    }

    /// Frees everything at once.
    pub fn clear(&mut self) {
        self.memory.close_all();
        *self = Self { memory: std::mem::take(&mut self.memory), ..Self::new(self.pool.clone()) };
    }

    /// Whether [`Heap::vacate`] may find a span.
    #[inline]
    pub fn is_ripe(&self) -> bool {
        self.ripe.iter().any(|&classes| classes != 0)
    }

    /// Closes the spare spans. Then picks a sparse one whose slots would take less room elsewhere, and lists them.
    /// The caller must relocate every one before it uses the heap for anything else.
    pub fn vacate(&mut self) -> Option<Vec<Handle>> {
        while self.remove_oldest_spare() {}
        loop {
            let ripe = (0..classes::COUNT).filter(|index| self.ripe[index / 64] >> (index % 64) & 1 == 1);
            let index = ripe.max_by_key(|&index| self.classes[index].free_slots * classes::size_of_class(index))?;
            let Some(id) = self.sparse_span(index) else {
                self.ripe[index / 64] &= !(1 << (index % 64));
                continue;
            };
            self.shut(id);
            let span = &self.spans[id];
            let live = (0..span.slots.into()).filter(|slot| span.free[slot / 64] >> (slot % 64) & 1 == 0);
            return Some(live.map(|slot| Handle::new(id, slot)).collect());
        }
    }

    fn sparse_span(&mut self, index: usize) -> Option<usize> {
        let class = &mut self.classes[index];
        class.search = (class.search + CANDIDATES).checked_rem(class.open.len())?;
        // A class that has shrunk trades its last long span for short ones.
        let is_outgrown = |span: &Span| {
            let len = usize::from(span.slots) * classes::size_of_class(index);
            span.live <= span.slots / 2 && len > 2 * class.span_len(index) && self.pool.reserve(len).is_ok()
        };
        let (before, after) = class.open.split_at(class.search);
        let candidates = after.iter().chain(before).map(|&id| (id as usize, &self.spans[id as usize]));
        let movable = candidates
            .filter(|(_, span)| usize::from(span.slots) <= class.free_slots || is_outgrown(span))
            .take(CANDIDATES);
        movable.min_by_key(|(_, span)| u32::from(span.live) * 1024 / u32::from(span.slots)).map(|(id, _)| id)
    }

    /// Moves one slot of the span being vacated.
    pub fn relocate(&mut self, handle: Handle) -> Handle {
        let moved = self.allocate(self.get(handle).len()).expect("room was checked");
        let (from, to) = self.pair(handle, moved);
        to.copy_from_slice(from);
        self.free(handle);
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compact(heap: &mut Heap, live: &mut [(Handle, usize, u8)]) -> bool {
        let Some(handles) = heap.vacate() else { return false };
        for handle in handles {
            live.iter_mut().find(|object| object.0 == handle).unwrap().0 = heap.relocate(handle);
        }
        true
    }

    #[test]
    fn contents_and_accounts_survive_any_mix_of_allocation_and_compaction() {
        for seed in 0..8 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let pool = PagePool::default();
            let (mut heap, mut live) = (Heap::new(pool.clone()), Vec::new());
            for step in 0..12_000 {
                let growing = step / 3000 % 2 == 0;
                if live.is_empty() || rng.u8(..10) < if growing { 8 } else { 3 } {
                    let most = [24, 24, 100, 100, 3000, 70_000][rng.usize(..6)];
                    let (len, fill) = (rng.usize(1..most), rng.u8(..));
                    let handle = heap.allocate(len).unwrap();
                    heap.get_mut(handle)[..len].fill(fill);
                    live.push((handle, len, fill));
                } else {
                    heap.free(live.swap_remove(rng.usize(..live.len())).0);
                }
                if step % 50 == 0 {
                    compact(&mut heap, &mut live);
                    pool.release(100_000);
                }
            }
            assert!(
                live.iter().all(|&(handle, len, fill)| { heap.get(handle)[..len].iter().all(|&byte| byte == fill) })
            );
            assert_eq!(heap.used(), live.iter().map(|object| heap.get(object.0).len()).sum::<usize>());
            assert_eq!(pool.resident() - pool.dirty(), heap.used() + heap.slack());
            live.iter().for_each(|object| heap.free(object.0));
            assert!(heap.slack() <= SPARES * PAGE && heap.vacate().is_none());
            assert_eq!((heap.used(), heap.slack(), pool.resident()), (0, 0, pool.dirty()));
        }
    }

    #[test]
    fn a_class_that_shrinks_to_a_few_objects_keeps_a_page() {
        let mut heap = Heap::new(PagePool::default());
        let mut live: Vec<_> = (0..50_000).map(|_| (heap.allocate(100).unwrap(), 100, 0)).collect();
        live.drain(..49_990).for_each(|object| heap.free(object.0));
        while compact(&mut heap, &mut live) {}
        assert_eq!(heap.used() + heap.slack(), 4096);
    }

    #[test]
    fn an_object_that_comes_and_goes_keeps_its_page() {
        let pool = PagePool::default();
        let mut heap = Heap::new(pool.clone());
        for _ in 0..3 {
            let handle = heap.allocate(100).unwrap();
            heap.free(handle);
            assert_eq!((heap.slack(), pool.dirty()), (PAGE, 0));
        }
    }

    #[test]
    fn compaction_leaves_less_than_a_span_free() {
        let mut heap = Heap::new(PagePool::default());
        let all: Vec<_> = (0..20_000).map(|_| (heap.allocate(100).unwrap(), 100, 0)).collect();
        let mut live: Vec<_> = all.iter().copied().step_by(10).collect();
        all.iter().enumerate().filter(|(index, _)| index % 10 != 0).for_each(|(_, object)| heap.free(object.0));
        while compact(&mut heap, &mut live) {}
        assert!(heap.slack() < 128 * 1024, "{}", heap.slack());
    }
}
