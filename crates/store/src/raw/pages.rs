//! Memory from the system, and ownership of runs of it.
//!
//! Every page of every region is in exactly one place: the dirty set, the clean set, or one [`Pages`] value. Regions
//! stay mapped until the [`AddressSpace`] goes, and each `Pages` keeps its address space alive.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};
use rustix::mm::{self, MapFlags, ProtFlags};

use super::poison;
use crate::extents::{Extent, Extents};
use crate::pool::OutOfMemory;

/// The unit of allocation. The system's page may be larger, which matters only when giving memory back.
pub const PAGE: usize = 4096;
const REGION: usize = 8 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// Mapped and never touched. Unmapping it when the system refuses memory leaves room to refuse writes in good order.
const BALLAST: usize = 16 << 20;

struct Mapping(Extent);

impl Mapping {
    fn new(len: usize) -> Option<Self> {
        // SAFETY: a new anonymous mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, READ_WRITE, MapFlags::PRIVATE) }.ok()?;
        // Where huge pages are always on, the kernel would fill in released pages behind the accounts.
        #[cfg(target_os = "linux")]
        // SAFETY: the advice changes no contents.
        let _ = unsafe { mm::madvise(start, len, mm::Advice::LinuxNoHugepage) };
        Some(Self(Extent { start: start.expose_provenance(), len }))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        poison::set_free(self.0.start, self.0.len, false);
        // SAFETY: this is the ballast, which nothing uses, or a region of an address space that no `Pages` refers to.
        let _ = unsafe { mm::munmap(pointer(self.0.start), self.0.len) };
    }
}

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

/// Gives pages back to the system.
///
/// # Safety
///
/// They are mapped, and nothing needs their contents.
unsafe fn discard(Extent { start, len }: Extent) {
    #[cfg(target_os = "linux")]
    // SAFETY: the caller's promise.
    let _ = unsafe { mm::madvise(pointer(start), len, mm::Advice::LinuxDontNeed) };
    // Elsewhere that advice leaves pages resident, and mapping over them does not.
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the caller's promise.
    let _ = unsafe { mm::mmap_anonymous(pointer(start), len, READ_WRITE, MapFlags::PRIVATE | MapFlags::FIXED) };
}

/// Asks Linux 6.1 or later to replace small pages with one huge page, and to leave the range alone afterwards.
#[cfg(target_os = "linux")]
fn collapse(Extent { start, len }: Extent) {
    const MADV_COLLAPSE: i32 = 25;
    for advice in [libc::MADV_HUGEPAGE, MADV_COLLAPSE, libc::MADV_NOHUGEPAGE] {
        // SAFETY: none of the three changes any contents.
        unsafe { libc::madvise(pointer(start), len, advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn collapse(_: Extent) {}

#[derive(Default)]
struct State {
    regions: Vec<Mapping>,
    ballast: Option<Mapping>,
    /// The system has refused memory, and the ballast has not been mapped again since.
    is_refused: bool,
    /// Free and still resident.
    dirty: Extents,
    /// Free and given back, or never touched.
    clean: Extents,
    /// The least that `dirty` has held since it was last asked.
    dirty_low_water: usize,
    /// The huge pages' worth of addresses that have had pages taken from `clean`, and so may now have none there.
    filling: BTreeSet<usize>,
}

#[derive(Default)]
pub struct AddressSpace {
    state: Mutex<State>,
    resident: AtomicUsize,
    dirty: AtomicUsize,
    exhausted: AtomicBool,
    /// Held for reading while a run is on its way from `dirty` to `clean`.
    releasing: RwLock<()>,
}

/// Exclusive use of a run of pages. Dropping it frees them.
pub struct Pages {
    extent: Extent,
    space: Arc<AddressSpace>,
}

impl Pages {
    #[inline]
    pub fn address(&self) -> usize {
        self.extent.start
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.extent.len
    }

    pub(super) fn space(&self) -> &Arc<AddressSpace> {
        &self.space
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        poison::set_free(self.extent.start, self.extent.len, true);
        let mut state = self.space.state.lock();
        state.dirty.insert(self.extent);
        self.space.dirty.store(state.dirty.bytes(), Relaxed);
    }
}

impl AddressSpace {
    /// `len` bytes, rounded up to pages, holding whatever was there before.
    pub fn allocate(self: &Arc<Self>, len: usize) -> Result<Pages, OutOfMemory> {
        let len = len.max(1).next_multiple_of(PAGE);
        let mut state = self.state.lock();
        let extent = match state.dirty.take(len) {
            Some(extent) => extent,
            None => {
                self.have_clean(&mut state, len)?;
                self.resident.fetch_add(len, Relaxed);
                let extent = state.clean.take(len).expect("a clean run was just ensured");
                let chunks = extent.start / HUGE_PAGE..(extent.start + len).div_ceil(HUGE_PAGE);
                state.filling.extend(chunks.map(|chunk| chunk * HUGE_PAGE));
                extent
            }
        };
        self.note_dirty(&mut state);
        poison::set_free(extent.start, extent.len, false);
        Ok(Pages { extent, space: self.clone() })
    }

    /// Checks that a run of `len` bytes can be had.
    pub fn ensure(&self, len: usize) -> Result<(), OutOfMemory> {
        let mut state = self.state.lock();
        if state.dirty.longest() >= len { Ok(()) } else { self.have_clean(&mut state, len) }
    }

    fn have_clean(&self, state: &mut State, len: usize) -> Result<(), OutOfMemory> {
        if state.clean.longest() >= len {
            return Ok(());
        }
        let size = len.next_multiple_of(REGION);
        let mut region = Mapping::new(size);
        if region.is_none() && size == REGION && state.ballast.take().is_some() {
            state.is_refused = true;
            self.exhausted.store(true, Relaxed);
            region = Mapping::new(size);
        }
        let region = region.ok_or(OutOfMemory)?;
        state.clean.insert(region.0);
        state.regions.push(region);
        Ok(())
    }

    fn note_dirty(&self, state: &mut State) {
        state.dirty_low_water = state.dirty_low_water.min(state.dirty.bytes());
        self.note_room(state);
        self.dirty.store(state.dirty.bytes(), Relaxed);
    }

    /// Regions are never unmapped, so after a refusal their free pages stand in for the ballast.
    fn note_room(&self, state: &State) {
        let free = state.dirty.bytes() + state.clean.bytes();
        self.exhausted.store(state.is_refused && free < BALLAST, Relaxed);
    }

    /// Maps the ballast if it is gone and the system has room again.
    pub fn restore_ballast(&self) {
        let mut state = self.state.lock();
        if state.ballast.is_none() {
            state.ballast = Mapping::new(BALLAST);
            state.is_refused &= state.ballast.is_none();
            self.note_room(&state);
        }
    }

    /// Gives one run of at most `most` free bytes back to the system. Returns its length.
    pub fn release(&self, most: usize) -> usize {
        let _releasing = self.releasing.read();
        let mut state = self.state.lock();
        let Some(extent) = state.dirty.take_aligned(most, rustix::param::page_size()) else {
            return 0;
        };
        self.note_dirty(&mut state);
        drop(state);
        // SAFETY: the run is free, and in no set while the lock is down, so nothing holds its contents.
        unsafe { discard(extent) };
        self.resident.fetch_sub(extent.len, Relaxed);
        self.state.lock().clean.insert(extent);
        extent.len
    }

    /// Turns one stretch that is wholly resident into a huge page, which saves most TLB misses and costs no memory.
    /// Returns whether there was one to look at. It may take milliseconds, and holds no lock meanwhile.
    pub fn use_huge_page(&self) -> bool {
        let settled = || (self.releasing.write(), self.state.lock());
        let mut locks = settled();
        let state = &mut locks.1;
        let Some(start) = state.filling.pop_first() else { return false };
        let chunk = Extent { start, len: HUGE_PAGE };
        let is_mapped = |address| state.regions.iter().any(|region| region.0.contains(address));
        if state.clean.within(chunk).next().is_some() || !is_mapped(start) || !is_mapped(start + HUGE_PAGE - 1) {
            return true;
        }
        drop(locks);
        collapse(chunk);
        // Pages that were released meanwhile may have been made resident again.
        for extent in settled().1.clean.within(chunk) {
            // SAFETY: clean pages are free, and stay so while the lock is held.
            unsafe { discard(extent) };
        }
        true
    }

    /// The free resident bytes that nothing has needed since the last call.
    pub fn take_idle(&self) -> usize {
        let mut state = self.state.lock();
        let now = state.dirty.bytes();
        std::mem::replace(&mut state.dirty_low_water, now)
    }

    /// Bytes in use, plus those free and still resident.
    #[inline]
    pub fn resident(&self) -> usize {
        self.resident.load(Relaxed)
    }

    pub fn dirty(&self) -> usize {
        self.dirty.load(Relaxed)
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.exhausted.load(Relaxed)
    }
}
