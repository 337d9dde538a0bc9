//! A HyperLogLog apart from its encoding: which register an element raises, and what the registers say.
//!
//! The estimator is the improved one of Otmar Ertl's "New cardinality estimation algorithms for HyperLogLog sketches".

use multiversion::multiversion;

const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left to count zeros in.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;
const SEED: u64 = 0xadc8_3b19;

/// One byte for each register, each below 64.
pub type Registers = [u8; REGISTERS];
/// How many registers hold each value.
pub type Histogram = [u32; 64];

/// The register that an element falls in, and the least value that it leaves there.
pub fn observe(element: &[u8]) -> (usize, u8) {
    let hash = murmur2::murmur64a(element, SEED);
    let zeros = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros();
    (hash as usize % REGISTERS, zeros as u8 + 1)
}

#[inline(always)]
pub fn highest(registers: &[u8]) -> u8 {
    registers.iter().fold(0, |highest, &value| value.max(highest))
}

/// Counts a block's registers once for each value in its span, which vector instructions do quicker than one pass.
#[multiversion(targets("x86_64+avx2+popcnt"))]
pub fn histogram(registers: &Registers) -> Histogram {
    let mut histogram = [0; 64];
    for block in registers.as_chunks::<128>().0 {
        let high = highest(block);
        let low = if high == 0 { 0 } else { block.iter().fold(high, |lowest, &value| value.min(lowest)) };
        for value in low..high + 1 {
            histogram[usize::from(value % 64)] +=
                u32::from(block.iter().fold(0, |count, &it| count + u8::from(it == value)));
        }
    }
    histogram
}

/// The number of distinct elements.
pub fn estimate(histogram: &Histogram) -> u64 {
    let (m, count) = (REGISTERS as f64, |value: usize| f64::from(histogram[value]));
    let full = m * tau((m - count(RANK_BITS + 1)) / m);
    let sum = (1..=RANK_BITS).rev().fold(full, |sum, value| (sum + count(value)) * 0.5);
    let alpha = 0.5 * std::f64::consts::LOG2_E;
    (alpha * m * m / (sum + m * sigma(count(0) / m))).round() as i64 as u64
}

/// Adds terms to `sum` until they no longer change it.
fn converge(mut sum: f64, mut term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

/// The correction for the share of registers that are still zero.
fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let mut weight = 0.5;
    converge(x, || {
        (x, weight) = (x * x, weight * 2.0);
        x * weight
    })
}

/// The correction for the share of registers that are not yet full.
fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let mut weight = 1.0;
    let sum = converge(1.0 - x, || {
        (x, weight) = (x.sqrt(), weight * 0.5);
        -(1.0 - x).powi(2) * weight
    });
    sum / 3.0
}
