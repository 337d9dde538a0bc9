//! Values that prove themselves, since eviction leaves no way to know which of them a key still has.

use std::hash::{DefaultHasher, Hash, Hasher};

const SEED_BYTES: usize = size_of::<u32>();

/// `seed`, then `len` bytes that follow from it, from the key and from `len` itself.
pub fn make(key: &str, seed: u32, len: usize) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    (key, seed, len).hash(&mut hasher);
    let mut value = vec![0; SEED_BYTES + len];
    value[..SEED_BYTES].copy_from_slice(&seed.to_le_bytes());
    fastrand::Rng::with_seed(hasher.finish()).fill(&mut value[SEED_BYTES..]);
    value
}

pub fn belongs_to(key: &str, value: &[u8]) -> bool {
    let parts = value.split_first_chunk::<SEED_BYTES>();
    parts.is_some_and(|(seed, rest)| !rest.is_empty() && make(key, u32::from_le_bytes(*seed), rest.len()) == value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_changed_cut_or_misplaced_is_noticed() {
        let mut value = make("a", 7, 40);
        assert!(belongs_to("a", &value));
        assert!(!belongs_to("b", &value));
        assert!((0..value.len()).all(|len| !belongs_to("a", &value[..len])));
        value[20] ^= 1;
        assert!(!belongs_to("a", &value));
    }
}
