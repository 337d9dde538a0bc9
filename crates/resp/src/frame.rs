//! Reading replies back: for scripts, tests and tools.

use crate::number::parse_i64;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("the reply is incomplete")]
    Incomplete,
    #[error("the reply is not RESP")]
    Malformed,
}

/// One scalar, or the header of an aggregate. Reading tokens allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Int(i64),
    Bulk(&'a [u8]),
    /// RESP2's `$-1`.
    NullBulk,
    /// RESP2's `*-1`.
    NullArray,
    Null,
    Boolean(bool),
    Double(&'a [u8]),
    BigNumber(&'a [u8]),
    /// The text, with its `txt:` or other prefix.
    Verbatim(&'a [u8]),
    Array(usize),
    /// The number of pairs.
    Map(usize),
    Set(usize),
    Push(usize),
}

impl<'a> Token<'a> {
    /// Reads a token from the front of `input`, and advances `input` only on success.
    #[inline]
    pub fn read(input: &mut &'a [u8]) -> Result<Self, FrameError> {
        let end = input.iter().position(|&byte| byte == b'\n').ok_or(FrameError::Incomplete)?;
        let [kind, line @ .., b'\r'] = &input[..end] else { return Err(FrameError::Malformed) };
        let mut rest = &input[end + 1..];
        let int = || parse_i64(line).ok_or(FrameError::Malformed);
        let len = || usize::try_from(int()?).map_err(|_| FrameError::Malformed);
        let mut payload = || {
            let len = len()?;
            rest.split_off(..len + 2).map(|bytes| &bytes[..len]).ok_or(FrameError::Incomplete)
        };
        let token = match kind {
            b'$' if line == b"-1" => Self::NullBulk,
            b'*' if line == b"-1" => Self::NullArray,
            b'+' => Self::Status(line),
            b'-' => Self::Error(line),
            b':' => Self::Int(int()?),
            b'$' => Self::Bulk(payload()?),
            b'=' => Self::Verbatim(payload()?),
            b'_' => Self::Null,
            b'#' => Self::Boolean(line == b"t"),
            b',' => Self::Double(line),
            b'(' => Self::BigNumber(line),
            b'*' => Self::Array(len()?),
            b'%' => Self::Map(len()?),
            b'~' => Self::Set(len()?),
            b'>' => Self::Push(len()?),
            _ => return Err(FrameError::Malformed),
        };
        *input = rest;
        Ok(token)
    }
}

/// A whole reply. Reading one recurses, so it is for replies from a trusted server.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Frame {
    Status(Vec<u8>),
    Error(Vec<u8>),
    Int(i64),
    Bulk(Vec<u8>),
    NullBulk,
    NullArray,
    Null,
    Boolean(bool),
    Double(Vec<u8>),
    BigNumber(Vec<u8>),
    Verbatim(Vec<u8>),
    Array(Vec<Frame>),
    /// Keys and values, alternating.
    Map(Vec<Frame>),
    Set(Vec<Frame>),
    Push(Vec<Frame>),
}

impl Frame {
    /// Reads a reply from the front of `input`, and advances `input` only on success.
    pub fn read(input: &mut &[u8]) -> Result<Self, FrameError> {
        let mut rest = *input;
        let token = Token::read(&mut rest)?;
        let mut items = |len: usize| (0..len).map(|_| Self::read(&mut rest)).collect::<Result<Vec<_>, _>>();
        let frame = match token {
            Token::Status(text) => Self::Status(text.into()),
            Token::Error(text) => Self::Error(text.into()),
            Token::Int(value) => Self::Int(value),
            Token::Bulk(bytes) => Self::Bulk(bytes.into()),
            Token::NullBulk => Self::NullBulk,
            Token::NullArray => Self::NullArray,
            Token::Null => Self::Null,
            Token::Boolean(value) => Self::Boolean(value),
            Token::Double(text) => Self::Double(text.into()),
            Token::BigNumber(text) => Self::BigNumber(text.into()),
            Token::Verbatim(text) => Self::Verbatim(text.into()),
            Token::Array(len) => Self::Array(items(len)?),
            Token::Map(pairs) => Self::Map(items(pairs * 2)?),
            Token::Set(len) => Self::Set(items(len)?),
            Token::Push(len) => Self::Push(items(len)?),
        };
        *input = rest;
        Ok(frame)
    }

    /// The items of an aggregate; none for a scalar.
    pub fn items(&self) -> &[Frame] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) | Self::Push(items) => items,
            _ => &[],
        }
    }
}

/// A short form for people: `OK`, `-ERR no`, `3`, `nil`, `[a, b]`, `{k: v}`.
impl std::fmt::Display for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let joined = |parts: Vec<String>| parts.join(", ");
        match self {
            Self::Status(text) | Self::Bulk(text) | Self::Double(text) | Self::BigNumber(text) => {
                f.write_str(&String::from_utf8_lossy(text))
            }
            Self::Verbatim(text) => f.write_str(&String::from_utf8_lossy(text.get(4..).unwrap_or_default())),
            Self::Error(text) => write!(f, "-{}", String::from_utf8_lossy(text)),
            Self::Int(value) => write!(f, "{value}"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::NullBulk | Self::NullArray | Self::Null => f.write_str("nil"),
            Self::Map(items) => {
                write!(f, "{{{}}}", joined(items.chunks(2).map(|pair| format!("{}: {}", pair[0], pair[1])).collect()))
            }
            _ => write!(f, "[{}]", joined(self.items().iter().map(Self::to_string).collect())),
        }
    }
}

/// The exact form, with each value's type byte.
impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Status(text) => write!(f, "+{}", text.escape_ascii()),
            Self::Error(text) => write!(f, "-{}", text.escape_ascii()),
            Self::Int(value) => write!(f, ":{value}"),
            Self::Bulk(bytes) => write!(f, "\"{}\"", bytes.escape_ascii()),
            Self::NullBulk => f.write_str("$-1"),
            Self::NullArray => f.write_str("*-1"),
            Self::Null => f.write_str("_"),
            Self::Boolean(value) => write!(f, "#{value}"),
            Self::Double(text) => write!(f, ",{}", text.escape_ascii()),
            Self::BigNumber(text) => write!(f, "({}", text.escape_ascii()),
            Self::Verbatim(text) => write!(f, "={}", text.escape_ascii()),
            Self::Array(items) => write!(f, "{items:?}"),
            Self::Map(items) => write!(f, "%{items:?}"),
            Self::Set(items) => write!(f, "~{items:?}"),
            Self::Push(items) => write!(f, ">{items:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_read_only_when_whole() {
        let bytes = b"*3\r\n$3\r\na\r\n\r\n%1\r\n:1\r\n_\r\n-ERR no\r\n";
        for len in 0..bytes.len() {
            assert_eq!(Frame::read(&mut &bytes[..len]), Err(FrameError::Incomplete));
        }
        let frame = Frame::read(&mut &bytes[..]).unwrap();
        assert_eq!(format!("{frame:?}"), r#"["a\r\n", %[:1, _], -ERR no]"#);
    }
}
