//! Requests: arrays of bulk strings, or inline lines. Arguments stay where they arrived, and are named by spans.

use crate::number::parse_i64;
use crate::words;

/// The longest inline command, or length line, that may wait for its newline.
const MAX_LINE: usize = 64 * 1024;
/// The longest request from a client that has not authenticated.
const MAX_UNAUTHENTICATED: usize = 4 * 1024;

/// Where one argument lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    start: u32,
    len: u32,
}

/// The arguments of one command, its name first.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], spans: &'a [Span]) -> Self {
        Self { bytes, spans }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| self.slice(span))
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.spans.iter().map(move |span| self.slice(span))
    }

    /// The arguments from `index` on.
    pub fn skip(self, index: usize) -> Self {
        Self { spans: &self.spans[index.min(self.len())..], ..self }
    }

    /// The first `count` arguments.
    pub fn take(self, count: usize) -> Self {
        Self { spans: &self.spans[..count.min(self.len())], ..self }
    }

    /// The bytes from the first argument to the end of the last.
    #[inline]
    pub fn extent(&self) -> usize {
        match (self.spans.first(), self.spans.last()) {
            (Some(first), Some(last)) => (last.start + last.len - first.start) as usize,
            _ => 0,
        }
    }

    /// Whether CRLF follows each argument in the buffer, which the parser takes on trust.
    pub fn is_framed(&self) -> bool {
        self.spans.iter().all(|span| self.bytes[(span.start + span.len) as usize..].starts_with(b"\r\n"))
    }

    #[inline]
    fn slice(&self, span: &Span) -> &'a [u8] {
        &self.bytes[span.start as usize..][..span.len as usize]
    }
}

/// A request that outlives the buffer it came in.
#[derive(Clone, Default)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn with_capacity(bytes: usize, arguments: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), spans: Vec::with_capacity(arguments) }
    }

    pub fn push(&mut self, argument: &[u8]) {
        let start = u32::try_from(self.bytes.len()).expect("a request is under 4 GiB");
        self.spans.push(Span { start, len: argument.len() as u32 });
        self.bytes.extend_from_slice(argument);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    pub fn as_request(&self) -> Request<'_> {
        Request::new(&self.bytes, &self.spans)
    }

    pub fn allocated_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }
}

impl From<Request<'_>> for OwnedRequest {
    fn from(request: Request) -> Self {
        let mut owned = Self { bytes: Vec::with_capacity(request.extent()), spans: Vec::with_capacity(request.len()) };
        request.iter().for_each(|argument| owned.push(argument));
        owned
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for OwnedRequest {
    fn from_iter<I: IntoIterator<Item = T>>(arguments: I) -> Self {
        let mut owned = Self::default();
        arguments.into_iter().for_each(|argument| owned.push(argument.as_ref()));
        owned
    }
}

/// What a client may declare. One that has not authenticated gets very little.
#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bulk_len: usize,
    pub authenticated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArrayLength,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("too big mbulk count string")]
    LongArrayHeader,
    #[error("too big bulk count string")]
    LongBulkHeader,
    #[error("too big inline request")]
    LongInline,
    #[error("unbalanced quotes in request")]
    Quotes,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedArray,
    #[error("unauthenticated bulk length")]
    UnauthenticatedBulk,
}

/// Parses requests from a growing buffer, resuming where it stopped so that a long one is read once.
#[derive(Default)]
pub struct Parser {
    /// The first byte that is not yet parsed.
    at: usize,
    /// Arguments that the unfinished request still lacks.
    missing: usize,
    /// Where the argument that has partly arrived will end.
    awaited_end: usize,
    /// How much of the unfinished request is parsed, if its client has not authenticated.
    unauthenticated_len: usize,
}

impl Parser {
    /// Parses on, adding arguments to `spans`. Returns whether a request (which may be empty) was completed.
    ///
    /// `input` is under 4 GiB. It is mutable because inline commands are unquoted in place.
    #[inline]
    pub fn next(&mut self, input: &mut [u8], spans: &mut Vec<Span>, limits: Limits) -> Result<bool, ProtocolError> {
        if limits.authenticated { self.parse(input, spans, limits) } else { self.parse_short(input, spans, limits) }
    }

    #[cold]
    fn parse_short(&mut self, input: &mut [u8], spans: &mut Vec<Span>, limits: Limits) -> Result<bool, ProtocolError> {
        let (from, len) = (self.at, input.len());
        let end = from + MAX_UNAUTHENTICATED - self.unauthenticated_len;
        let is_whole = self.parse(&mut input[..end.min(len)], spans, limits)?;
        self.unauthenticated_len = if is_whole { 0 } else { self.unauthenticated_len + self.at - from };
        if !is_whole && len.max(self.awaited_end) > end {
            Err(ProtocolError::UnauthenticatedBulk)
        } else {
            Ok(is_whole)
        }
    }

    #[inline(always)]
    fn parse(&mut self, input: &mut [u8], spans: &mut Vec<Span>, limits: Limits) -> Result<bool, ProtocolError> {
        if self.missing == 0 {
            match input.get(self.at) {
                None => return Ok(false),
                Some(b'*') => {}
                Some(_) => return self.inline(input, spans),
            }
            let errors = (ProtocolError::ArrayLength, ProtocolError::LongArrayHeader);
            let Some((count, next)) = length_line(input, self.at + 1, errors)? else {
                return Ok(false);
            };
            if count > 10 && !limits.authenticated {
                return Err(ProtocolError::UnauthenticatedArray);
            } else if count > i64::from(i32::MAX) {
                return Err(ProtocolError::ArrayLength);
            }
            (self.at, self.missing) = (next, count.max(0) as usize);
        }
        while self.missing > 0 {
            match input.get(self.at) {
                None => return Ok(false),
                Some(b'$') => {}
                Some(&other) => return Err(ProtocolError::NotBulk(other)),
            }
            let errors = (ProtocolError::BulkLength, ProtocolError::LongBulkHeader);
            let Some((len, start)) = length_line(input, self.at + 1, errors)? else {
                return Ok(false);
            };
            if len as u64 > limits.max_bulk_len as u64 {
                return Err(ProtocolError::BulkLength);
            }
            let end = start + len as usize + 2;
            if end > input.len() {
                self.awaited_end = end;
                return Ok(false);
            }
            spans.push(Span { start: start as u32, len: len as u32 });
            self.at = end;
            self.missing -= 1;
        }
        Ok(true)
    }

    #[cold]
    fn inline(&mut self, input: &mut [u8], spans: &mut Vec<Span>) -> Result<bool, ProtocolError> {
        let rest = &input[self.at..];
        let Some(len) = memchr::memchr(b'\n', &rest[..rest.len().min(MAX_LINE + 2)]) else {
            return if rest.len() > MAX_LINE { Err(ProtocolError::LongInline) } else { Ok(false) };
        };
        let mut start = self.at;
        for word in words::split(&rest[..len]).map_err(|_| ProtocolError::Quotes)? {
            input[start..start + word.len()].copy_from_slice(&word);
            spans.push(Span { start: start as u32, len: word.len() as u32 });
            start += word.len();
        }
        self.at += len + 1;
        Ok(true)
    }

    /// How many bytes have been parsed.
    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    /// The buffer length at which the argument now arriving will be whole, or less than the present length.
    pub fn awaited_len(&self) -> usize {
        self.awaited_end
    }

    /// Follows the removal of `count` parsed bytes from the front of the buffer.
    pub fn rebase(&mut self, count: usize, spans: &mut [Span]) {
        self.at -= count;
        self.awaited_end = self.awaited_end.saturating_sub(count);
        spans.iter_mut().for_each(|span| span.start -= count as u32);
    }
}

/// Reads the number at `at`, and finds the start of the next line. `errors` are for a bad and an endless line.
#[inline(always)]
fn length_line(
    input: &[u8],
    at: usize,
    errors: (ProtocolError, ProtocolError),
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match input[at..] {
        [only @ b'0'..=b'9', b'\r', _, ..] => Ok(Some((digit(only), at + 3))),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => Ok(Some((digit(tens) * 10 + digit(ones), at + 4))),
        _ => any_length_line(input, at, errors),
    }
}

fn any_length_line(
    input: &[u8],
    at: usize,
    (invalid, endless): (ProtocolError, ProtocolError),
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let rest = &input[at..];
    match memchr::memchr(b'\r', rest) {
        Some(len) if len + 1 < rest.len() => Ok(Some((parse_i64(&rest[..len]).ok_or(invalid)?, at + len + 2))),
        None if rest.len() > MAX_LINE => Err(endless),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits { max_bulk_len: 1000, authenticated: true };

    fn parse_in_steps(bytes: &[u8], step: usize, limits: Limits) -> Result<Vec<Vec<Vec<u8>>>, ProtocolError> {
        let (mut parser, mut input, mut spans, mut requests) = (Parser::default(), vec![], vec![], vec![]);
        for chunk in bytes.chunks(step) {
            input.extend_from_slice(chunk);
            while parser.next(&mut input, &mut spans, limits)? {
                requests.push(Request::new(&input, &spans).iter().map(<[u8]>::to_vec).collect());
                spans.clear();
                input.drain(..parser.position());
                parser.rebase(parser.position(), &mut spans);
            }
        }
        Ok(requests)
    }

    #[test]
    fn the_split_of_the_stream_changes_nothing() {
        let long = "x".repeat(123);
        let stream = format!("*2\r\n$3\r\nGET\r\n$0\r\n\r\n*-1\r\n\r\nset 'a b' c\n*1\r\n$123\r\n{long}\r\n");
        let expected: [&[&[u8]]; 5] = [&[b"GET", b""], &[], &[], &[b"set", b"a b", b"c"], &[long.as_bytes()]];
        for step in 1..stream.len() {
            assert_eq!(parse_in_steps(stream.as_bytes(), step, LIMITS).unwrap(), expected);
        }
    }

    #[test]
    fn malformed_requests_name_their_fault() {
        let endless = "1".repeat(70_000);
        for (stream, error) in [
            ("*x\r\n".to_owned(), ProtocolError::ArrayLength),
            ("*3000000000\r\n".to_owned(), ProtocolError::ArrayLength),
            ("*1\r\nfoo\r\n".to_owned(), ProtocolError::NotBulk(b'f')),
            ("*1\r\n$-1\r\n".to_owned(), ProtocolError::BulkLength),
            ("*1\r\n$1001\r\n".to_owned(), ProtocolError::BulkLength),
            ("get \"a\r\n".to_owned(), ProtocolError::Quotes),
            (format!("*{endless}"), ProtocolError::LongArrayHeader),
            (format!("*1\r\n${endless}"), ProtocolError::LongBulkHeader),
            (endless.clone(), ProtocolError::LongInline),
        ] {
            assert_eq!(parse_in_steps(stream.as_bytes(), 4096, LIMITS), Err(error));
        }
    }

    #[test]
    fn strangers_may_declare_little() {
        let limits = Limits { max_bulk_len: 1 << 29, authenticated: false };
        assert_eq!(parse_in_steps(b"*11\r\n", 99, limits), Err(ProtocolError::UnauthenticatedArray));
        let argument = format!("$1000\r\n{}\r\n", "x".repeat(1000));
        for request in ["*1\r\n$4096\r\n".into(), format!("*5\r\n{}", argument.repeat(5)), "x".repeat(4097)] {
            assert_eq!(parse_in_steps(request.as_bytes(), 99, limits), Err(ProtocolError::UnauthenticatedBulk));
        }
        let requests = format!("*4\r\n{}", argument.repeat(4)).repeat(3);
        assert_eq!(parse_in_steps(requests.as_bytes(), 99, limits).unwrap().len(), 3);
    }
}
