//! An array that one thread changes and resizes while others read it without a lock.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use parking_lot::Mutex;

/// Each buffer starts with the base-2 logarithm of its length, then the words.
static ONE_ZERO: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

/// A power-of-two number of words. A reader may see old words, but only ones that were once stored here.
pub struct Words {
    current: AtomicPtr<AtomicU64>,
    /// One buffer for each length that has been used. None is freed, since a reader may still be in it.
    buffers: Mutex<Vec<Vec<AtomicU64>>>,
}

impl Default for Words {
    fn default() -> Self {
        Self { current: AtomicPtr::new(ONE_ZERO.as_ptr().cast_mut()), buffers: Mutex::default() }
    }
}

impl Words {
    #[inline(always)]
    fn view(&self) -> (&[AtomicU64], u32) {
        let buffer = self.current.load(Ordering::Acquire);
        // SAFETY: `buffer` is `ONE_ZERO` or one of `buffers`, which lives as long as `self` and never changes length.
        unsafe {
            let log2 = (*buffer).load(Ordering::Relaxed) as u32;
            (std::slice::from_raw_parts(buffer.add(1), 1 << log2), log2)
        }
    }

    pub fn log2_len(&self) -> u32 {
        self.view().1
    }

    /// The word at `index`, or zero beyond the end.
    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        self.view().0.get(index).map_or(0, |word| word.load(Ordering::Relaxed))
    }

    /// The word that the top bits of `position` select.
    #[inline(always)]
    pub fn at_position(&self, position: u32) -> u64 {
        let (words, log2) = self.view();
        words.get(((u64::from(position) << log2) >> 32) as usize).map_or(0, |word| word.load(Ordering::Relaxed))
    }

    /// Stores a word. The array must have been resized at least once.
    pub fn set(&self, index: usize, word: u64) {
        let (words, _) = self.view();
        assert!(!std::ptr::eq(words.as_ptr(), &ONE_ZERO[1]), "the shared empty array stays empty");
        words[index].store(word, Ordering::Relaxed);
    }

    /// Switches to `2^log2` words, each given by `word`, which may read the present ones.
    pub fn resize(&self, log2: u32, word: impl Fn(usize) -> u64) {
        let mut buffers = self.buffers.lock();
        let level = log2 as usize;
        if buffers.len() <= level {
            buffers.resize_with(level + 1, Vec::new);
        }
        let buffer = &mut buffers[level];
        if buffer.is_empty() {
            *buffer = [log2.into()].into_iter().chain((0..1 << log2).map(word)).map(AtomicU64::new).collect();
        } else {
            buffer[1..].iter().enumerate().for_each(|(index, slot)| slot.store(word(index), Ordering::Relaxed));
        }
        self.current.store(buffer.as_ptr().cast_mut(), Ordering::Release);
    }
}
