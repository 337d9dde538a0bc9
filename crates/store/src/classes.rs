//! Size classes: 4 bytes apart up to 128, then sixteen to each doubling.

use crate::raw::pages::PAGE;
use crate::raw::slots::MAX_SLOTS;

const SMALLEST: usize = 16;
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

/// The length of the next span for a class that already has `held` bytes of spans.
///
/// A class's last span is partly empty, so spans grow with the class. The tail that no slot fits is kept small too.
pub fn span_len(class: usize, held: usize) -> usize {
    let size = size_of_class(class);
    let most = (size * MAX_SLOTS / PAGE).min(31);
    let least = (held / 16 / PAGE).clamp(size.div_ceil(PAGE), most.min(16));
    let tolerance = if least < 16 { 32 } else { 256 };
    let pages = (least..most).find(|pages| pages * PAGE % size * tolerance <= pages * PAGE);
    pages.unwrap_or(most) * PAGE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_length_gets_the_smallest_class_that_holds_it() {
        for len in 1..=LARGEST {
            let class = class_of(len);
            assert!(
                size_of_class(class) >= len && (class == 0 || size_of_class(class - 1) < len),
                "{len}"
            );
            assert!(
                size_of_class(class) - len <= (len / 16).max(3).max(SMALLEST.saturating_sub(len))
            );
        }
    }

    #[test]
    fn spans_waste_little() {
        for class in 0..COUNT {
            for held in [0, 100_000, 500_000, 1 << 30] {
                let (len, size) = (span_len(class, held), size_of_class(class));
                assert!(
                    (1..=MAX_SLOTS).contains(&(len / size)) && len % size * 32 <= len,
                    "{size} in {len}"
                );
            }
        }
    }
}
