//! The two buffers of a client connection: requests to send, and replies as they arrive.

use std::io::{self, Read};

use anyhow::{Result, bail};
use ebb_resp::{Frame, FrameError, Reply, Token};

/// Encoded commands.
#[derive(Default)]
pub struct Requests {
    /// A request has the form of a reply that is an array of strings.
    encoded: Reply,
    count: usize,
}

impl Requests {
    pub fn push(&mut self, words: &[&[u8]]) {
        self.encoded.bulks(words);
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> &[u8] {
        self.encoded.as_bytes()
    }

    pub fn clear(&mut self) {
        self.encoded.truncate(0);
        self.count = 0;
    }
}

/// Bytes received and not yet understood.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// Tokens still to come in the reply that is being skimmed.
    owed: usize,
}

impl Inbox {
    const MIN_READ: usize = 16 * 1024;

    /// Reads once, and tells whether that filled the buffer, so that more may be waiting.
    pub fn fill(&mut self, socket: &mut impl Read) -> io::Result<bool> {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.bytes.len() < self.end + Self::MIN_READ {
            self.bytes.resize(2 * self.end + Self::MIN_READ, 0);
        }
        match socket.read(&mut self.bytes[self.end..])? {
            0 => return Err(io::Error::other("the server closed the connection")),
            len => self.end += len,
        }
        Ok(self.end == self.bytes.len())
    }

    /// The next reply, if all of it has arrived.
    pub fn frame(&mut self) -> Result<Option<Frame>> {
        let mut rest = &self.bytes[self.start..self.end];
        let frame = whole(Frame::read(&mut rest))?;
        self.start = self.end - rest.len();
        Ok(frame)
    }

    /// Shows `see` each token that has arrived, allocating nothing, and counts the replies that end.
    #[inline]
    pub fn skim(&mut self, mut see: impl FnMut(Token) -> Result<()>) -> Result<usize> {
        let mut rest = &self.bytes[self.start..self.end];
        let mut replies = 0;
        while let Some(token) = whole(Token::read(&mut rest))? {
            let items = match token {
                Token::Array(len) | Token::Set(len) | Token::Push(len) => len,
                Token::Map(pairs) => 2 * pairs,
                _ => 0,
            };
            self.owed = self.owed.saturating_sub(1) + items;
            replies += usize::from(self.owed == 0);
            see(token)?;
        }
        self.start = self.end - rest.len();
        Ok(replies)
    }
}

#[inline]
fn whole<T>(read: Result<T, FrameError>) -> Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(FrameError::Incomplete) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

#[inline]
pub fn refuse_errors(token: Token) -> Result<()> {
    match token {
        Token::Error(text) => bail!("the server replied -{}", text.escape_ascii()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_replies_are_counted_once_however_they_arrive() {
        let bytes = b"+OK\r\n*2\r\n*1\r\n:1\r\n$2\r\n\r\n\r\n*0\r\n%1\r\n:1\r\n_\r\n";
        for size in 1..=bytes.len() {
            let mut inbox = Inbox::default();
            let replies = bytes.chunks(size).map(|mut chunk| {
                inbox.fill(&mut chunk).unwrap();
                inbox.skim(refuse_errors).unwrap()
            });
            assert_eq!(replies.sum::<usize>(), 4);
        }
    }
}
