//! Running a log of commands. A transaction runs only once all of it has come, and any fault ends the playback.

use std::ops::Range;

use ebb_resp::{Limits, Parser, Request, Span};
use ebb_store::{DbId, KeyHash};

use super::{Buffer, Playback};
use crate::command::{Call, Command, Flags, TABLE};
use crate::context::do_chores;
use crate::error::excerpt;
use crate::keyspace::Keyspace;

/// The commands that run under one hold of the shards, unless a transaction is longer.
const BATCH: usize = 256;
/// How many commands ahead records are fetched. Buckets are twice as far.
const AHEAD: usize = 8;
/// The most that a power cut is taken to have left unwritten.
const ZEROS: usize = 1 << 30;
const LIMITS: Limits = Limits { max_bulk_len: 3 << 30, authenticated: true };

#[derive(Clone, Copy)]
enum Step {
    Begin,
    Commit,
    /// The primary asks how far this server has come.
    Acknowledge,
    Pass,
    /// A PING with a message.
    Extension,
    Run(&'static Command, Option<KeyHash>),
}

struct Parsed {
    step: Step,
    spans: Range<usize>,
    end: usize,
}

#[derive(Default)]
pub struct Commands {
    /// Where the buffer starts in its file or stream.
    offset: u64,
    db: DbId,
    parser: Parser,
    spans: Vec<Span>,
    parsed: Vec<Parsed>,
    /// How many of them are not in an open transaction.
    whole: usize,
    /// Where the last of them ends, and how many spans they have.
    parsed_to: (usize, usize),
    /// A command that is malformed. It may only be the start of a torn tail.
    damage: Option<String>,
    pub is_ack_wanted: bool,
}

impl Commands {
    pub fn new(offset: u64, db: DbId) -> Self {
        Self { offset, db, ..Self::default() }
    }

    /// Runs all that is whole. With every shard held, `may_go_on` is asked before each batch and `ran` given its bytes.
    pub fn run(
        &mut self,
        playback: &mut Playback,
        buffer: &mut Buffer,
        may_go_on: impl Fn() -> bool,
        mut ran: impl FnMut(&mut Keyspace, &[u8]),
    ) -> Result<(), String> {
        let mut done = 0;
        if !buffer.is_parsable() {
            return Err(format!("at offset {}: a transaction is longer than 4 GB", self.offset));
        }
        loop {
            let fault = self.parse(&playback.db, buffer.bytes()).err();
            if self.whole > 0 {
                playback.hold_all();
                if !may_go_on() {
                    playback.let_go();
                    return Err("the server was told to stop following it".into());
                }
                let (result, end) = (self.run_batch(playback, buffer.bytes(), done), self.parsed[self.whole - 1].end);
                if result.is_ok() {
                    ran(&mut playback.db, &buffer.bytes()[std::mem::replace(&mut done, end)..end]);
                }
                if playback.db.env.has_chores {
                    do_chores(playback.engine, &mut playback.db);
                }
                playback.let_go();
                result?;
            }
            let count = self.parsed.drain(..std::mem::take(&mut self.whole)).count();
            fault.map_or(Ok(()), Err)?;
            if count < BATCH {
                self.forget(done);
                buffer.consume(done);
                return Ok(());
            }
        }
    }

    fn forget(&mut self, bytes: usize) {
        if bytes == 0 {
            return;
        }
        let spans = self.parsed.first().map_or(self.parsed_to.1, |first| first.spans.start);
        self.spans.drain(..spans);
        self.parser.rebase(bytes, &mut self.spans);
        for parsed in &mut self.parsed {
            (parsed.spans, parsed.end) = (parsed.spans.start - spans..parsed.spans.end - spans, parsed.end - bytes);
        }
        (self.parsed_to, self.offset) =
            ((self.parsed_to.0 - bytes, self.parsed_to.1 - spans), self.offset + bytes as u64);
    }

    fn parse(&mut self, db: &Keyspace, bytes: &mut [u8]) -> Result<(), String> {
        while self.whole < BATCH {
            let (start, first) = self.parsed_to;
            let at = |cause: &dyn std::fmt::Display| format!("at offset {}: {cause}", self.offset + start as u64);
            if self.damage.is_none() {
                let parsed = match bytes.get(start) {
                    None => Ok(false),
                    Some(b'*' | b'#') => self.parser.next(bytes, &mut self.spans, LIMITS).map_err(|error| at(&error)),
                    Some(_) => Err(at(&"what starts here is not a command")),
                };
                let is_framed = || bytes[start] == b'#' || Request::new(bytes, &self.spans[first..]).is_framed();
                self.damage = match parsed {
                    Ok(false) => break,
                    Ok(true) => (!is_framed()).then(|| at(&"an argument does not have its stated length")),
                    Err(damage) => Some(damage),
                };
            }
            if let Some(damage) = &self.damage {
                // After a power cut, a file may end in zeros where its last pages should be.
                return if bytes.ends_with(&[0]) && bytes.len() - start < ZEROS { Ok(()) } else { Err(damage.clone()) };
            }
            let is_open = self.parsed.len() > self.whole;
            let step = match Request::new(bytes, &self.spans[first..]) {
                // An annotation, such as a time stamp.
                _ if bytes[start] == b'#' => Step::Pass,
                request => step(db, request, is_open).map_err(|cause| at(&cause))?,
            };
            self.parsed_to = (self.parser.position(), self.spans.len());
            self.parsed.push(Parsed { step, spans: first..self.spans.len(), end: self.parsed_to.0 });
            if matches!(step, Step::Commit) || !is_open && !matches!(step, Step::Begin) {
                self.whole = self.parsed.len();
            }
        }
        Ok(())
    }

    fn run_batch(&mut self, playback: &mut Playback, bytes: &[u8], mut start: usize) -> Result<(), String> {
        let (engine, batch) = (playback.engine, &self.parsed[..self.whole]);
        (playback.db.env.db, playback.db.env.client) = (self.db, playback.session.client.id);
        for (index, parsed) in batch.iter().enumerate() {
            let hint = |ahead: usize| match batch.get(index + ahead)?.step {
                Step::Run(_, hash) => engine.server.hint(playback.db.env.db, hash?),
                _ => None,
            };
            hint(2 * AHEAD).inspect(|hint| hint.fetch());
            hint(AHEAD).inspect(|hint| hint.record().fetch());
            let (request, mut result) = (Request::new(bytes, &self.spans[parsed.spans.clone()]), Ok(()));
            match parsed.step {
                Step::Begin => _ = playback.db.env.effects.gather(),
                Step::Commit => playback.db.env.effects.end(false),
                Step::Acknowledge => self.is_ack_wanted = true,
                Step::Pass => {}
                Step::Extension => result = playback.run_extension(request.get(1).unwrap_or_default()),
                Step::Run(command, hash) => result = playback.call(&Call { command, request, hash }),
            }
            if let Err(error) = result {
                playback.db.env.effects.end(false);
                return Err(format!("at offset {}: {} fails: {error}", self.offset + start as u64, name_of(request)));
            }
            start = parsed.end;
        }
        self.db = playback.db.env.db;
        Ok(())
    }

    /// For a file that has ended: where the part that has not run starts, if there is one.
    pub fn torn_tail(&self, buffer: &mut Buffer) -> Result<Option<u64>, String> {
        let (bytes, start) = (buffer.bytes(), self.parsed_to.0);
        // A damaged length also makes a command seem to go on past the end. But then whole commands follow it.
        let starts: Vec<_> = memchr::memmem::rfind_iter(&bytes[start..], b"\r\n*").take(64).collect();
        let written = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        for later in starts.into_iter().map(|at| start + at + 2) {
            let (rest, mut spans) = (&mut bytes[later..written], Vec::new());
            let is_whole = Parser::default().next(rest, &mut spans, LIMITS) == Ok(true);
            let request = Request::new(rest, &spans);
            let is_last = request
                .iter()
                .next_back()
                .is_some_and(|last| last.as_ptr_range().end.addr() + 2 == rest.as_ptr_range().end.addr());
            if is_whole && (is_last || self.damage.is_some()) && TABLE.resolve(request).is_ok() {
                let cause = "a command runs past the end of the file, though whole ones follow it";
                return Err(self
                    .damage
                    .clone()
                    .unwrap_or(format!("at offset {}: {cause}", self.offset + start as u64)));
            }
        }
        Ok((!bytes.is_empty()).then_some(self.offset))
    }
}

fn name_of(request: Request) -> String {
    excerpt(request.get(0).unwrap_or_default()).escape_debug().to_string()
}

fn step(db: &Keyspace, request: Request, in_transaction: bool) -> Result<Step, String> {
    let name = || name_of(request);
    let command = TABLE.resolve(request).map_err(|_| format!("Ebb has no command {} with such arguments", name()))?;
    Ok(match &*command.name {
        _ if command.is(Flags::WRITE) => {
            Step::Run(command, request.get(1).filter(|_| command.first_is_key).map(|name| db.key(name).hash))
        }
        "multi" if !in_transaction => Step::Begin,
        "exec" if in_transaction => Step::Commit,
        "replconf" => Step::Acknowledge,
        "ping" if request.len() == 2 => Step::Extension,
        "ping" => Step::Pass,
        "select" | "script|load" | "script|flush" => Step::Run(command, None),
        _ if command.is(Flags::MAY_REPLICATE) => Step::Run(command, None),
        _ => return Err(format!("the command {} has no place here", name())),
    })
}
