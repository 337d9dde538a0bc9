//! Size classes: 4 bytes apart up to 128, then sixteen to each doubling.

use crate::raw::pages::PAGE;
use crate::raw::slots::MAX_SLOTS;

const SMALLEST: usize = 16;
/// About what the heap spends on knowing a span.
const SPAN_HEADER: usize = 240;
/// Anything larger gets pages of its own.
pub const LARGEST: usize = 32 * 1024;
pub const COUNT: usize = class_of(LARGEST) + 1;

#[inline]
pub const fn class_of(len: usize) -> usize {
    let last = if len < SMALLEST { SMALLEST - 1 } else { len - 1 };
    let step = (last | 64).ilog2() as usize - 4;
    (step - 2) * 16 + (last >> step) - 3
}

#[inline]
pub const fn size_of_class(class: usize) -> usize {
    let rank = class + 4;
    if rank < 32 { rank * 4 } else { (rank % 16 + 16) << (rank / 16 + 1) }
}

/// The length of span that wastes least in a class with `live` bytes in use.
///
/// Every span wastes its header and the tail that no slot fits, which favours long ones. A class's last span is half
/// empty, which favours short ones.
pub fn span_len(class: usize, live: usize) -> usize {
    let size = size_of_class(class);
    let pages = size.div_ceil(PAGE)..=(size * MAX_SLOTS / PAGE).min(31);
    let waste = |len: &usize| {
        let tail = len % size;
        (live / (len - tail) + 1) * (tail + SPAN_HEADER) + (len - tail - size) / 2
    };
    pages.map(|pages| pages * PAGE).min_by_key(waste).expect("every class fits some span")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_length_gets_the_smallest_class_that_holds_it() {
        for len in 1..=LARGEST {
            let class = class_of(len);
            assert!(size_of_class(class) >= len && (class == 0 || size_of_class(class - 1) < len), "{len}");
            assert!(size_of_class(class) - len <= (len / 16).max(3).max(SMALLEST.saturating_sub(len)));
        }
    }

    #[test]
    fn spans_are_short_in_a_small_class_and_tight_in_a_large_one() {
        for class in 0..COUNT {
            let size = size_of_class(class);
            assert_eq!(span_len(class, 0), size.next_multiple_of(PAGE));
            let len = span_len(class, 1 << 30);
            assert!((1..=MAX_SLOTS).contains(&(len / size)) && len % size * 32 <= len, "{size} in {len}");
        }
    }
}
