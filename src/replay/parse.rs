//! The three kinds of trace, each turned into batches of requests.

use anyhow::{Context, Result, anyhow, bail, ensure};
use ebb_engine::config::Config;
use ebb_engine::replay::{Action, Batch, Recorder, Simulation, Value};
use ebb_resp::words;
use ebb_store::DbId;
use foldhash::HashMap;

use super::Options;
use super::source::Source;

/// Long enough that a cache's hot keys stay in the processor's through most of its turn.
const BATCH: usize = 1 << 16;
const MAX_VALUE: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One key a line, with an optional size after a comma, tab or space
    #[default]
    Keys,
    /// The output of redis-cli MONITOR
    Monitor,
    /// The CSV of Twitter's cache traces
    Twitter,
}

#[derive(Default)]
pub struct Summary {
    pub format: Format,
    pub requests: u64,
    pub unknown_commands: u64,
    /// Whether the last line of a MONITOR trace stops part way, as it does when the capture is interrupted.
    pub is_cut_short: bool,
}

impl Format {
    fn of(line: &[u8]) -> Self {
        match line.iter().filter(|&&byte| byte == b',').count() {
            _ if is_monitor_greeting(line) || monitor_head(line).is_some() => Self::Monitor,
            6.. => Self::Twitter,
            _ => Self::Keys,
        }
    }

    /// Whether a first line names the columns.
    fn is_header(self, line: &[u8]) -> bool {
        let line = line.to_ascii_lowercase();
        let line = line.strip_prefix(b"\"").unwrap_or(&line);
        match self {
            Self::Keys => {
                let names_size = memchr::memmem::find(line, b"size").is_some() || line.ends_with(b"bytes");
                matches!(line, b"key" | b"key\"") || names_size && key_and_size(line).is_err()
            }
            Self::Monitor => false,
            Self::Twitter => line.starts_with(b"time"),
        }
    }
}

pub fn read(
    source: &mut Source,
    options: &Options,
    config: &Config,
    deliver: &mut dyn FnMut(Batch),
) -> Result<Summary> {
    let unseen = Value { bytes: options.value_size, ttl_millis: options.ttl.map(|ttl| u64::from(ttl.get()) * 1000) };
    let unlimited = Simulation::new(Config { databases: config.databases, ..Config::new() }, options.seed);
    let mut parser = Parser {
        format: options.format,
        is_past_header: false,
        unseen,
        rate: options.rate.get().into(),
        databases: config.databases,
        recorder: Recorder::new(&unlimited, unseen),
        first_second: None,
        ttls: HashMap::default(),
        batch: Batch::default(),
        summary: Summary::default(),
    };
    let mut line = Vec::new();
    let mut step = |source: &mut Source| -> Result<bool> {
        let has_more = source.read_line(&mut line)?;
        parser.take(&line)?;
        if parser.batch.len() >= BATCH || !has_more {
            parser.summary.requests += parser.batch.len() as u64;
            deliver(std::mem::take(&mut parser.batch));
        }
        Ok(has_more)
    };
    while step(source).with_context(|| format!("line {}", source.number))? {}
    ensure!(parser.summary.requests > 0, "it has no request for any key");
    Ok(Summary {
        format: parser.format.unwrap_or_default(),
        unknown_commands: parser.recorder.unknown,
        ..parser.summary
    })
}

struct Parser<'s> {
    format: Option<Format>,
    is_past_header: bool,
    unseen: Value,
    rate: u64,
    databases: usize,
    recorder: Recorder<'s>,
    first_second: Option<u64>,
    /// In Twitter's traces only writes have a TTL, so a refill takes that of the key's last write. By hash of the key.
    ttls: HashMap<u64, u32>,
    batch: Batch,
    summary: Summary,
}

impl Parser<'_> {
    #[inline]
    fn take(&mut self, raw: &[u8]) -> Result<()> {
        let line = raw.trim_ascii();
        // A spreadsheet saves an empty row as its separators.
        if line.iter().all(is_separator) || !self.is_past_header && is_preamble(line) {
            return Ok(());
        }
        let format = *self.format.get_or_insert_with(|| Format::of(line));
        if !std::mem::replace(&mut self.is_past_header, true) {
            ensure!(!line.contains(&0), "this is not text; a trace may be compressed with gzip, xz or zstd");
            ensure!(!line.contains(&b'\r'), "lines must end with LF or CRLF, not CR alone");
            if format.is_header(line) {
                return Ok(());
            }
        }
        match format {
            Format::Keys => self.take_key(line),
            Format::Twitter => self.take_twitter(line),
            Format::Monitor => self.take_monitor(line).or_else(|error| {
                self.summary.is_cut_short =
                    !raw.ends_with(b"\n") && self.summary.requests + self.batch.len() as u64 > 0;
                if self.summary.is_cut_short { Ok(()) } else { Err(error) }
            }),
        }
    }

    #[inline]
    fn take_key(&mut self, line: &[u8]) -> Result<()> {
        let (key, bytes) = key_and_size(line)?;
        let millis = (self.summary.requests + self.batch.len() as u64) * 1000 / self.rate;
        let value = Value { bytes: bytes.unwrap_or(self.unseen.bytes), ..self.unseen };
        self.batch.push(millis, DbId(0), key, Action::Read(Some(value)));
        Ok(())
    }

    /// `timestamp,key,key size,value size,client,operation,TTL`. A key may hold commas.
    fn take_twitter(&mut self, line: &[u8]) -> Result<()> {
        let mut fields = line.strip_suffix(b",").unwrap_or(line).rsplitn(6, |&byte| byte == b',');
        let [ttl, operation, _client, value_size, key_size, start] =
            std::array::from_fn(|_| fields.next().unwrap_or(b""));
        let comma = memchr::memchr(b',', start)
            .context("it needs 7 fields: timestamp, key, key size, value size, client, operation and TTL")?;
        let (second, key) = (number("timestamp", &start[..comma])?, cell(&start[comma + 1..]));
        let (value_size, ttl) = (size(value_size)?, number("TTL", ttl)?.min(u32::MAX.into()) as u32);
        // The key is a stand-in, which may be shorter or longer than the real one.
        let bytes = (u64::from(value_size) + number("key size", key_size)?).saturating_sub(key.len() as u64);
        let value = |ttl: u32| Value {
            bytes: bytes.min(MAX_VALUE) as u32,
            ttl_millis: if ttl == 0 { self.unseen.ttl_millis } else { Some(u64::from(ttl) * 1000) },
        };
        let id = std::hash::BuildHasher::hash_one(self.ttls.hasher(), key);
        let is = |names: &[&str]| names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(cell(operation)));
        let action = if is(&["get", "gets"]) {
            // A size of zero is a miss in the original, whose refill is a later line.
            Action::Read((value_size > 0).then(|| value(self.ttls.get(&id).copied().unwrap_or(ttl))))
        } else if is(&["set"]) {
            Action::Write(value(ttl))
        } else if is(&["add"]) {
            Action::Add(value(ttl))
        } else if is(&["replace", "cas"]) {
            Action::Replace(value(ttl))
        } else if is(&["append", "prepend"]) {
            Action::Append(value_size)
        } else if is(&["incr", "decr"]) {
            Action::Append(0)
        } else if is(&["delete"]) {
            Action::Delete
        } else {
            bail!("the operation {} is not one of memcached's, such as get or set", shown(operation));
        };
        if matches!(action, Action::Write(_) | Action::Add(_) | Action::Replace(_)) {
            _ = if ttl == 0 { self.ttls.remove(&id) } else { self.ttls.insert(id, ttl) };
        }
        let seconds = second.saturating_sub(*self.first_second.get_or_insert(second));
        self.batch.push(seconds.saturating_mul(1000), DbId(0), key, action);
        Ok(())
    }

    fn take_monitor(&mut self, line: &[u8]) -> Result<()> {
        if is_monitor_greeting(line) {
            return Ok(());
        }
        let (micros, db, command) =
            monitor_head(line).context("a line of MONITOR starts like 1700000000.123456 [0 127.0.0.1:50000]")?;
        ensure!(db < self.databases as u64, "it uses database {db}; add --set databases={}", db + 1);
        let words = words::split(command)?;
        ensure!(!words.is_empty(), "it has no command");
        self.recorder.record(micros, DbId(db as u32), &words, &mut self.batch);
        Ok(())
    }
}

/// A comment, or Excel's note of its separator.
fn is_preamble(line: &[u8]) -> bool {
    matches!(line, [b'#'] | [b'#', b' ', ..] | [b's', b'e', b'p', b'=', _])
}

fn is_monitor_greeting(line: &[u8]) -> bool {
    matches!(line, b"OK" | b"+OK")
}

/// The time in microseconds, the database and the rest of `1700000000.123456 [0 127.0.0.1:50000] "GET" "key"`.
fn monitor_head(line: &[u8]) -> Option<(i64, u64, &[u8])> {
    let mut parts = line.strip_prefix(b"+").unwrap_or(line).splitn(3, |&byte| byte == b' ');
    let (time, db, rest) = (parts.next()?, parts.next()?.strip_prefix(b"[")?, parts.next()?);
    let seconds: f64 = str::from_utf8(time).ok()?.parse().ok().filter(|seconds| (0.0..1e11).contains(seconds))?;
    let end = memchr::memmem::find(rest, b"] ")?;
    Some((f64::round(1e6 * seconds) as i64, digits(db)?, &rest[end + 2..]))
}

#[inline]
fn is_separator(byte: &u8) -> bool {
    matches!(byte, b',' | b';' | b'\t' | b' ')
}

#[inline]
fn key_and_size(line: &[u8]) -> Result<(&[u8], Option<u32>)> {
    let (key, rest) = match line {
        [b'"', quoted @ ..] => {
            let closes = |&at: &usize| quoted.get(at + 1).is_none_or(is_separator);
            let end = memchr::memchr_iter(b'"', quoted).find(closes).context("the key's quote is not closed")?;
            (&quoted[..end], &quoted[end + 1..])
        }
        _ => line.split_at(line.iter().position(is_separator).unwrap_or(line.len())),
    };
    ensure!(!key.is_empty(), "the key is empty");
    let mut fields = rest.split(is_separator).filter(|field| !field.is_empty());
    let advise = |cause| anyhow!("{cause} (a key with a comma or space in it needs double quotes)");
    let bytes = fields.next().map(size).transpose().map_err(advise)?;
    ensure!(fields.next().is_none(), "it has more than a key and a size");
    Ok((key, bytes))
}

/// A field of a CSV line, without its padding and quotes.
#[inline]
fn cell(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        bare => bare,
    }
}

#[inline]
fn digits(text: &[u8]) -> Option<u64> {
    let push = |number: u64, byte: &u8| Some(number * 10 + u64::from(char::from(*byte).to_digit(10)?));
    text.iter().try_fold(0, |number, byte| (text.len() <= 18).then(|| push(number, byte))?).filter(|_| !text.is_empty())
}

#[inline]
fn number(what: &str, field: &[u8]) -> Result<u64> {
    digits(cell(field)).ok_or_else(|| anyhow!("the {what} {} is not a whole number", shown(field)))
}

#[inline]
fn size(field: &[u8]) -> Result<u32> {
    let bytes = number("size", field)?;
    ensure!(bytes <= MAX_VALUE, "the size {bytes} is more than the 512 MB that a value may have");
    Ok(bytes as u32)
}

fn shown(field: &[u8]) -> String {
    words::quote(&field[..field.len().min(40)])
}
