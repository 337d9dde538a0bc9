//! Random picks in proportion to a weight.

/// One of `items`, or none if all weigh nothing.
#[inline]
pub fn pick<T>(
    mut items: impl Iterator<Item = T> + Clone,
    weight: impl Fn(&T) -> usize,
    rng: &mut fastrand::Rng,
) -> Option<T> {
    let total = Some(items.clone().map(|item| weight(&item)).sum::<usize>()).filter(|&total| total > 0)?;
    let mut index = rng.usize(..total);
    items.find(|item| index.checked_sub(weight(item)).map(|rest| index = rest).is_none())
}
