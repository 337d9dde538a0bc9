//! Key hashes, and which of their bits serve what.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

/// The top half is the position in the table; the low bytes pick the tag and the shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyHash(u64);

impl KeyHash {
    /// Where a scan meets the key.
    #[inline]
    pub fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Never zero, which marks an empty slot.
    #[inline]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }

    /// The low half is uniform, and its top byte serves nothing else.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Uniform bits that the table does not use.
    #[inline]
    pub fn shard_bits(self) -> usize {
        usize::from((self.0 >> 8) as u16)
    }
}

/// A key with its hash, so that a command hashes it once.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a [u8],
    pub hash: KeyHash,
}

#[derive(Clone)]
pub struct KeyHasher {
    seed: u64,
    shared: SharedSeed,
}

impl KeyHasher {
    pub fn new(seed: u64) -> Self {
        Self { seed, shared: SharedSeed::from_u64(seed.rotate_left(32)) }
    }

    /// A uniform hash of anything, for the tables inside collections.
    #[inline]
    pub fn uniform(&self, bytes: &[u8]) -> u64 {
        let mut hasher = FoldHasher::with_seed(self.seed, &self.shared);
        hasher.write(bytes);
        hasher.finish()
    }

    /// Positions are skewed, by x → (2x + x²) / 3, to be twice as dense at one end as at the other.
    ///
    /// With uniform positions every segment would split at about the same key count, and the table's bytes per key
    /// would swing by a factor of two. Skewed, the splits are spread evenly and the load stays level.
    #[inline]
    pub fn key<'a>(&self, name: &'a [u8]) -> Key<'a> {
        let hash = self.uniform(name);
        let x = hash >> 32;
        let position = (2 * x + ((x * x) >> 32)) / 3;
        Key { name, hash: KeyHash(position << 32 | hash & 0xffff_ffff) }
    }
}
