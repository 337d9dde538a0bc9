//! The names of scripts.

use sha1::{Digest, Sha1};

/// A SHA-1 digest, as 40 lowercase hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hex = [0; 40];
        hex::encode_to_slice(Sha1::digest(bytes), &mut hex).expect("a digest has 20 bytes");
        Self(hex)
    }

    /// The key to look up for a client's text. One that is not hex simply matches no script.
    pub(crate) fn from_text(text: &[u8]) -> Option<Self> {
        let mut hex: [u8; 40] = text.try_into().ok()?;
        hex.make_ascii_lowercase();
        Some(Self(hex))
    }
}

impl AsRef<[u8]> for Sha {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Debug for Sha {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.0.escape_ascii())
    }
}
