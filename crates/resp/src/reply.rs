//! The reply writer. Callers say what a reply means, and the protocol version picks its form.

use std::io::IoSlice;
use std::ops::Deref;

use crate::number::DoubleText;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// The place of an aggregate's header, whose length is known only after its items are written.
#[must_use]
pub struct Pending(usize);

/// Bytes that are sent from where they are, with no copy in the buffer.
pub trait Lent: Send {
    fn size(&self) -> usize;

    fn read(&self) -> Box<dyn Deref<Target = [u8]> + '_>;
}

/// A buffer of encoded replies.
///
/// It refuses to grow past its limit, or past what the allocator gives. It then drops writes and reports
/// [`Reply::overflowed`], so that one request for an absurd reply cannot end the process.
pub struct Reply {
    bytes: Vec<u8>,
    /// Each with its place in `bytes`.
    lent: Vec<(usize, Box<dyn Lent>)>,
    lent_len: usize,
    pub protocol: Protocol,
    limit: usize,
    overflowed: bool,
}

impl Default for Reply {
    fn default() -> Self {
        Self::new(Protocol::Resp2)
    }
}

/// Room for a type byte, any 64-bit number and two line ends.
const FRAMING: usize = 32;

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), lent: Vec::new(), lent_len: 0, protocol, limit: usize::MAX, overflowed: false }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Takes back everything after the first `len` bytes, and any overflow.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.overflowed = false;
        while let Some((_, value)) = self.lent.pop_if(|(place, _)| *place > len) {
            self.lent_len -= value.size();
        }
    }

    /// The bytes given to [`Reply::bulk_lent`]. Only [`Reply::with_pieces`] and [`Reply::whole_len`] include them.
    #[inline]
    pub fn lent_len(&self) -> usize {
        self.lent_len
    }

    #[inline]
    pub fn whole_len(&self) -> usize {
        self.len() + self.lent_len
    }

    /// Shows all that has been written or lent, in order.
    pub fn with_pieces<T>(&self, action: impl FnOnce(&[IoSlice]) -> T) -> T {
        let values: Vec<_> = self.lent.iter().map(|(place, value)| (*place, value.read())).collect();
        let (mut pieces, mut start) = (Vec::with_capacity(2 * values.len() + 1), 0);
        for (place, value) in &values {
            pieces.extend([&self.bytes[start..*place], value].map(IoSlice::new));
            start = *place;
        }
        pieces.push(IoSlice::new(&self.bytes[start..]));
        action(&pieces)
    }

    /// Empties a reply that has lent strings. Returns all of it but the first `sent` bytes.
    pub fn end_loans(&mut self, sent: usize) -> Vec<u8> {
        // A long tail stays where it is, so that it is never in memory twice.
        let tail = self.lent.last().map_or(0, |&(place, _)| self.len() - place);
        let kept = if tail > self.lent_len { tail.min(self.whole_len() - sent) } else { 0 };
        let len = self.whole_len() - sent - kept;
        let (mut unsent, mut skipped) = (Vec::with_capacity(len), sent);
        self.with_pieces(|pieces| {
            for piece in pieces {
                let rest = piece.get(skipped..).unwrap_or_default();
                unsent.extend_from_slice(&rest[..rest.len().min(len - unsent.len())]);
                skipped = skipped.saturating_sub(piece.len());
            }
        });
        if kept > 0 {
            self.bytes.splice(..self.len() - kept, unsent);
            unsent = std::mem::take(&mut self.bytes);
        }
        self.truncate(0);
        unsent
    }

    /// Swaps the encoded bytes for another buffer.
    pub fn replace(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        std::mem::replace(&mut self.bytes, bytes)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn set_limit(&mut self, bytes: usize) {
        self.limit = bytes;
    }

    /// Whether a write was dropped. A loop whose length the client chose should stop when it was.
    #[inline]
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }

    /// Says that at least `len` more bytes will come, so that a reply that cannot fit overflows before it is made.
    pub fn reserve(&mut self, len: usize) {
        self.room(len.min(isize::MAX as usize));
    }

    #[inline]
    fn room(&mut self, len: usize) -> bool {
        self.bytes.capacity() - self.bytes.len() >= len || self.grow(len)
    }

    #[cold]
    fn grow(&mut self, len: usize) -> bool {
        let room = self.limit.saturating_sub(self.bytes.len());
        // Writes are checked against the capacity alone, so doubling must not take it past the limit.
        let mut reserve = || match self.bytes.capacity() > self.limit / 2 {
            true => self.bytes.try_reserve_exact(room),
            false => self.bytes.try_reserve(len),
        };
        self.overflowed = self.overflowed || len > room || reserve().is_err();
        !self.overflowed
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        if self.room(encoded.len()) {
            self.bytes.extend_from_slice(encoded);
        }
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, number: i64) {
        match number {
            0..10 => self.raw(&[kind, b'0' + number as u8, b'\r', b'\n']),
            10..100 => self.raw(&[kind, b'0' + number as u8 / 10, b'0' + number as u8 % 10, b'\r', b'\n']),
            _ => self.long_header(kind, number),
        }
    }

    fn long_header(&mut self, kind: u8, number: i64) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    fn line(&mut self, kind: u8, text: &[u8]) {
        if self.room(text.len() + 3) {
            self.bytes.push(kind);
            self.bytes.extend_from_slice(text);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    /// A line of text that may hold a client's bytes, which must not be able to end it.
    fn text_line(&mut self, kind: u8, text: &[u8]) {
        let start = self.len() + 1;
        self.line(kind, text);
        if let Some(written) = self.bytes.get_mut(start..start + text.len()) {
            written.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
        }
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'+', text.as_ref());
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'-', text.as_ref());
    }

    #[inline]
    pub fn int(&mut self, value: i64) {
        self.header(b':', value);
    }

    /// A length or count, as an integer.
    #[inline]
    pub fn count(&mut self, value: usize) {
        self.int(value as i64);
    }

    /// 1 or 0, as an integer in both protocols.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.int(value.into());
    }

    /// A RESP3 boolean; 1 or 0 in RESP2.
    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() { self.line(b'#', if value { b"t" } else { b"f" }) } else { self.flag(value) }
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        if self.room(value.len() + FRAMING) {
            self.header(b'$', value.len() as i64);
            self.bytes.extend_from_slice(value);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    /// A bulk string that is not copied. It cannot be part of a [`Pending`] aggregate.
    pub fn bulk_lent(&mut self, value: Box<dyn Lent>) {
        self.overflowed |= self.whole_len() + value.size() > self.limit;
        if !self.overflowed && self.room(FRAMING) {
            self.header(b'$', value.size() as i64);
            self.lent_len += value.size();
            self.lent.push((self.len(), value));
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    pub fn bulk_int(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    #[inline]
    pub fn bulk_or_null(&mut self, value: Option<impl AsRef<[u8]>>) {
        match value {
            Some(value) => self.bulk(value),
            None => self.null(),
        }
    }

    /// An array of bulk strings.
    pub fn bulks<T: AsRef<[u8]>>(&mut self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    #[inline]
    pub fn null(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"$-1\r\n") }
    }

    pub fn null_array(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"*-1\r\n") }
    }

    pub fn double(&mut self, value: f64) {
        self.double_text(DoubleText::new(value).as_bytes());
    }

    /// A double that the caller has formatted.
    pub fn double_text(&mut self, text: &[u8]) {
        if self.is_resp3() { self.line(b',', text) } else { self.bulk(text) }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() { self.text_line(b'(', digits) } else { self.bulk(digits) }
    }

    /// Text meant for a person, in a format such as `txt`.
    pub fn verbatim(&mut self, format: &[u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() as i64 + 4);
        [format, &b":"[..], text, b"\r\n"].into_iter().for_each(|part| self.raw(part));
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len as i64);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs as i64) } else { self.array(pairs * 2) }
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, len as i64);
    }

    pub fn push(&mut self, len: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, len as i64);
    }

    /// Starts an aggregate of unknown length.
    pub fn begin(&mut self) -> Pending {
        Pending(self.len())
    }

    /// Ends an aggregate: `header` is [`Reply::array`], [`Reply::map`] or [`Reply::set`].
    pub fn end(&mut self, pending: Pending, header: fn(&mut Self, usize), len: usize) {
        let items_end = self.len();
        header(self, len);
        let header_len = self.len() - items_end;
        self.bytes[pending.0..].rotate_right(header_len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol, write: impl Fn(&mut Reply)) -> String {
        let mut reply = Reply::new(protocol);
        write(&mut reply);
        String::from_utf8(reply.into_bytes()).unwrap()
    }

    #[test]
    fn the_protocol_picks_the_form() {
        let write = |reply: &mut Reply| {
            let map = reply.begin();
            reply.double(1.5);
            reply.null();
            reply.end(map, Reply::map, 1);
            reply.verbatim(b"txt", "hi");
            reply.int(-120);
        };
        assert_eq!(written(Protocol::Resp2, write), "*2\r\n$3\r\n1.5\r\n$-1\r\n$2\r\nhi\r\n:-120\r\n");
        assert_eq!(written(Protocol::Resp3, write), "%1\r\n,1.5\r\n_\r\n=6\r\ntxt:hi\r\n:-120\r\n");
    }

    impl Lent for &'static str {
        fn size(&self) -> usize {
            self.len()
        }

        fn read(&self) -> Box<dyn Deref<Target = [u8]> + '_> {
            Box::new(self.as_bytes())
        }
    }

    #[test]
    fn lent_strings_keep_their_places_and_are_taken_back_with_the_rest() {
        let mut reply = Reply::default();
        reply.bulk_lent(Box::new("one"));
        reply.ok();
        reply.bulk_lent(Box::new("three"));
        let mark = reply.len();
        reply.bulk_lent(Box::new("gone"));
        reply.truncate(mark);
        let bytes: Vec<u8> = reply.with_pieces(|pieces| pieces.iter().flat_map(|piece| piece.to_vec()).collect());
        assert_eq!(bytes, b"$3\r\none\r\n+OK\r\n$5\r\nthree\r\n");
        assert_eq!(reply.whole_len(), bytes.len());
        reply.set_limit(bytes.len() + 2);
        reply.bulk_lent(Box::new("over"));
        assert!(reply.overflowed());
    }

    #[test]
    fn a_write_that_stops_anywhere_leaves_the_rest() {
        for tail in ["+OK\r\n", "+longer than what is lent\r\n"] {
            let whole = format!("$3\r\none\r\n$5\r\nthree\r\n{tail}");
            for sent in 0..=whole.len() {
                let mut reply = Reply::default();
                ["one", "three"].into_iter().for_each(|value| reply.bulk_lent(Box::new(value)));
                reply.raw(tail.as_bytes());
                assert_eq!(reply.end_loans(sent), whole.as_bytes()[sent..]);
                assert_eq!(reply.whole_len(), 0);
            }
        }
    }

    #[test]
    fn an_error_cannot_smuggle_a_second_reply() {
        assert_eq!(written(Protocol::Resp2, |reply| reply.error("ERR a\r\n+OK")), "-ERR a  +OK\r\n");
    }

    #[test]
    fn growth_stops_at_the_limit() {
        let mut reply = Reply::default();
        reply.set_limit(1000);
        (0..100).for_each(|_| reply.bulk([0; 100]));
        assert!(reply.overflowed() && reply.len() <= 2000);
    }
}
