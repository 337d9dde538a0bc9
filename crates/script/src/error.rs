//! Errors that go to the client as they are.

/// The text of an error reply, its code first.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Vec<u8>);

impl Error {
    /// An `ERR` whose message is `parts`, joined.
    pub(crate) fn new(parts: &[&[u8]]) -> Self {
        Self([b"ERR ", &parts.concat()[..]].concat())
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::new(&[message.as_bytes()])
    }
}

impl AsRef<[u8]> for Error {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "-{}", self.0.escape_ascii())
    }
}

impl std::error::Error for Error {}
