//! Deadlines.

/// Milliseconds since 1970. A key lives through the millisecond of its deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnixMillis(pub i64);

/// A deadline as the index holds it: unsigned, so that "never" lies beyond every real one.
pub(crate) type Due = u64;

pub(crate) const NEVER: Due = u64::MAX;

#[inline]
pub(crate) fn due(deadline: Option<UnixMillis>) -> Due {
    deadline.map_or(NEVER, |deadline| deadline.0.max(0) as u64)
}
