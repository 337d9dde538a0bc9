//! The collections against plain models.

mod hash;
mod list;
mod members;
mod set;
mod sorted_set;
mod stream;

use fastrand::Rng;

/// The name numbered `id`. A few are empty, or long enough for each longer encoding.
fn name(id: usize) -> Vec<u8> {
    let width = match id % 97 {
        _ if id == 3 => return Vec::new(),
        5 => 29 + id % 3,
        50 => 250 + id % 10,
        60 => 5000,
        _ => 0,
    };
    format!("{id:x<width$}:").into_bytes()
}

/// Steps that grow a collection of up to `size` members, churn it, and shrink it: whether each adds, and to which.
fn tides(seed: u64, size: usize) -> impl Iterator<Item = (bool, usize)> {
    let mut rng = Rng::with_seed(!seed);
    let odds = [9, 5, 0, 0, 7].into_iter().flat_map(move |odds| std::iter::repeat_n(odds, 2 * size));
    odds.map(move |odds| (rng.u8(..10) < odds, rng.usize(..size)))
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}
