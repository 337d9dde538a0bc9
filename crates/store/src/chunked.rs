//! A list that grows without ever copying more than a few pages.
//!
//! A `Vec` of items that are aligned to cache lines is copied whole when it doubles, which would stall a large shard.

use std::collections::TryReserveError;
use std::ops::{Index, IndexMut};

const CHUNK: usize = 512;

/// Every chunk but the last is full.
pub struct Chunked<T>(Vec<Vec<T>>);

impl<T> Chunked<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * CHUNK + last.len())
    }

    pub fn try_push(&mut self, item: T) -> Result<(), TryReserveError> {
        if self.len() == self.0.len() * CHUNK {
            self.0.try_reserve(1)?;
            self.0.push(Vec::new());
        }
        let last = self.0.last_mut().expect("a chunk has room");
        last.try_reserve(1).map(|()| last.push(item))
    }
}

impl<T> Index<usize> for Chunked<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.0[index / CHUNK][index % CHUNK]
    }
}

impl<T> IndexMut<usize> for Chunked<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index / CHUNK][index % CHUNK]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_vec_and_a_full_chunk_never_moves() {
        let (mut list, mut model, mut rng) = (Chunked::new(), Vec::new(), fastrand::Rng::with_seed(1));
        let mut first = None;
        for item in 0..5 * CHUNK {
            list.try_push(item).unwrap();
            model.push(item);
            let index = rng.usize(..model.len());
            (list[index], model[index]) = (item, item);
            assert_eq!(list.len(), model.len());
            if model.len() >= CHUNK {
                let address = std::ptr::from_ref(&list[0]);
                assert_eq!(*first.get_or_insert(address), address);
            }
        }
        assert!(model.iter().enumerate().all(|(index, &item)| list[index] == item));
    }
}
