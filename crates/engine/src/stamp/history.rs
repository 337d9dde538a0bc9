//! What a stamp says under the adaptive policy.
//!
//! A key's *class* is a level of frequency and the gap before its last hit. Ages are in *beats*: the clock counts
//! insertions, and 64 beats pass while as many keys come as the cache holds.

/// A beat is this many doublings of the clock's tick.
pub const BEAT_BITS: u32 = 10;
/// The ticks in which the cache turns over.
pub const TURNOVER: u32 = 64 << BEAT_BITS;
/// The clock moves by at least this many ticks at a time, so that workers rarely write to it.
pub const LEAST_STEP: f32 = 16.0;

/// A key's class after a hit at `age`. Hits in a burst count as one, and that just after its insertion as less.
#[inline]
pub fn after_hit(class: u8, age: u32, rng: &mut fastrand::Rng) -> u8 {
    let (level, beats) = (class >> 2, age >> BEAT_BITS);
    if beats < 2 {
        return class.max(1);
    }
    let rises = level < 3 || level < 7 && rng.u8(..) >> (10 - level) == 0;
    (level + u8::from(rises)) << 2 | (u8::from(beats >= 8) + u8::from(beats >= 32) + u8::from(beats >= 128))
}
