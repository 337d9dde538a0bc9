//! Bytes that a client has sent, and the next few commands parsed from them.

use std::io::{self, Read};

use ebb_resp::{Limits, Parser, ProtocolError, Request, Span};
use ebb_store::KeyHash;

use crate::command::{Command, Unresolved};
use crate::env::Env;
use crate::memory::Meter;

/// The size of a buffer that has not had to grow.
const USUAL: usize = 16 * 1024;
/// The size for a pipeline of long commands, which would otherwise get a write for every few.
const WIDE: usize = 96 * 1024;
/// The most commands that are parsed together, and so run in one turn.
const WINDOW: usize = 256;

#[derive(Clone, Copy)]
pub struct Parsed {
    pub command: Result<&'static Command, Unresolved>,
    /// Of the command's likely key.
    pub hash: Option<KeyHash>,
    spans: (u32, u32),
    end: u32,
}

/// An idle connection has none: it borrows one from its worker for a turn.
#[derive(Default)]
pub struct Input {
    /// All of it is initialised, so that it can be read into. `filled` bytes have arrived.
    bytes: Vec<u8>,
    filled: usize,
    /// The end of the last command that has run.
    consumed: usize,
    /// The end of the last whole command, and how many spans are its or earlier ones'.
    whole: (usize, usize),
    parser: Parser,
    spans: Vec<Span>,
    window: Vec<Parsed>,
    next: usize,
    pub error: Option<ProtocolError>,
    meter: Meter,
}

impl Input {
    /// Bytes whose commands have not run.
    #[inline]
    pub fn len(&self) -> usize {
        self.filled - self.consumed
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.meter.get()
    }

    #[inline]
    pub fn is_usual(&self) -> bool {
        self.memory() <= 4 * USUAL
    }

    /// Whether the commands that have run from it needed more than the usual size.
    #[inline]
    pub fn was_large(&self) -> bool {
        self.consumed > USUAL
    }

    /// Whether it has a usual buffer's worth of commands, so long that a wide one's would still run in one turn.
    #[inline]
    pub fn deserves_width(&self) -> bool {
        self.filled >= USUAL && self.window.len() * (WIDE / WINDOW) < self.filled
    }

    /// Whether it ends in the middle of the next command to run.
    #[inline]
    pub fn is_starved(&self) -> bool {
        self.next == self.window.len()
    }

    /// Returns whether the allocator agreed.
    pub fn resize(&mut self, len: usize) -> bool {
        if self.bytes.try_reserve_exact(len.saturating_sub(self.bytes.len())).is_err() {
            return false;
        }
        self.bytes.resize(len, 0);
        self.bytes.shrink_to_fit();
        self.measure();
        true
    }

    #[inline]
    fn measure(&mut self) {
        let parsed = self.spans.capacity() * size_of::<Span>() + self.window.capacity() * size_of::<Parsed>();
        self.meter.set(self.bytes.len() + parsed);
    }

    /// Gives back the room that is neither used nor about to be.
    pub fn trim(&mut self) {
        let awaited = self.parser.awaited_len().saturating_sub(self.filled).min(8 * self.len());
        if self.bytes.len() > 2 * self.len() + 256 + if self.len() < USUAL { 0 } else { awaited } {
            self.drop_consumed();
            // Copies, since shrinking in place would leave holes just too small for the next buffer.
            (self.bytes, self.spans, self.window) =
                (self.bytes[..self.filled].to_vec(), self.spans.to_vec(), self.window.to_vec());
            self.measure();
        }
    }

    /// Makes room to read into if that is cheap, or else returns the size to grow to.
    #[inline]
    pub fn make_room(&mut self, is_wide: bool) -> Option<usize> {
        // Moving no more than is dropped keeps the cost linear.
        if self.consumed > 0 && self.len() <= self.consumed {
            self.drop_consumed();
        }
        let (len, least) = (self.bytes.len(), if is_wide { WIDE } else { USUAL });
        if len < least {
            self.resize(least);
        }
        // A declared length allocates nothing until its bytes arrive: growth is by a factor of what has.
        (self.filled == self.bytes.len()).then(|| match self.parser.awaited_len() {
            awaited if awaited > len && self.is_starved() => (awaited + USUAL).max(len + len / 8).min(8 * len),
            _ => len + (len / 8).max(2 * USUAL),
        })
    }

    fn drop_consumed(&mut self) {
        self.window.drain(..std::mem::take(&mut self.next));
        let (bytes, spans) = (self.consumed, self.window.first().map_or(self.whole.1, |first| first.spans.0 as usize));
        self.bytes.copy_within(bytes..self.filled, 0);
        self.spans.drain(..spans);
        self.parser.rebase(bytes, &mut self.spans);
        for parsed in &mut self.window {
            parsed.spans = (parsed.spans.0 - spans as u32, parsed.spans.1 - spans as u32);
            parsed.end -= bytes as u32;
        }
        (self.filled, self.consumed, self.whole) =
            (self.filled - bytes, 0, (self.whole.0 - bytes, self.whole.1 - spans));
    }

    /// Makes one read. Returns how much came, and whether that filled the buffer.
    #[inline]
    pub fn read_from(&mut self, source: &mut dyn Read) -> io::Result<(usize, bool)> {
        let read = source.read(&mut self.bytes[self.filled..])?;
        self.filled += read;
        Ok((read, self.filled == self.bytes.len()))
    }

    /// Parses the next few commands if none is ready. Returns whether one is ready.
    #[inline]
    pub fn parse(&mut self, env: &Env, limits: Limits) -> bool {
        if !self.is_starved() || self.error.is_some() {
            return !self.is_starved();
        }
        self.window.clear();
        self.spans.drain(..std::mem::take(&mut self.whole.1));
        self.next = 0;
        // AUTH changes the limits, so the commands after it wait until it has run.
        while self.window.len() < if limits.authenticated { WINDOW } else { 1 } {
            match self.parser.next(&mut self.bytes[..self.filled], &mut self.spans, limits) {
                Ok(true) => self.add_command(env),
                Ok(false) => break,
                Err(error) => {
                    self.error = Some(error);
                    break;
                }
            }
        }
        if self.window.is_empty() {
            self.consumed = self.whole.0;
        }
        self.measure();
        !self.window.is_empty()
    }

    #[inline(always)]
    fn add_command(&mut self, env: &Env) {
        let (first, end) = (self.whole.1, self.parser.position());
        self.whole = (end, self.spans.len());
        let request = Request::new(&self.bytes, &self.spans[first..]);
        if request.is_empty() {
            return;
        }
        let command = env.config.command_names.resolve(request);
        let key = command.ok().and_then(|command| request.get(command.likely_key?));
        let hash = key.map(|name| env.server.hasher.key(name).hash);
        self.window.push(Parsed { command, hash, spans: (first as u32, self.spans.len() as u32), end: end as u32 });
    }

    /// The commands that are ready to run.
    #[inline]
    pub fn ready(&self) -> &[Parsed] {
        &self.window[self.next..]
    }

    /// The same, each with its request.
    #[inline(always)]
    pub fn upcoming(&self) -> impl Iterator<Item = (&Parsed, Request<'_>)> {
        self.ready().iter().map(|parsed| {
            (parsed, Request::new(&self.bytes, &self.spans[parsed.spans.0 as usize..parsed.spans.1 as usize]))
        })
    }

    /// Drops the first command that is ready.
    #[inline(always)]
    pub fn advance(&mut self) {
        self.consumed = self.window[self.next].end as usize;
        self.next += 1;
    }

    /// Forgets a connection, all of whose commands have run.
    #[inline]
    pub fn reset(&mut self) {
        (self.filled, self.consumed, self.whole, self.next, self.parser, self.error) = Default::default();
        self.spans.clear();
        self.window.clear();
    }
}
