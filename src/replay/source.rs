//! A trace's lines, from a file or standard input, with a progress bar.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use liblzma::read::XzDecoder;
use niffler::compression::Format;

/// A line of MONITOR holds a whole value, at up to four characters a byte.
const MAX_LINE: u64 = 256 << 20;
/// The bytes that tell one compressed format from another.
const MAGIC: usize = 5;

pub struct Source {
    pub name: String,
    pub can_be_read_again: bool,
    /// The number of the last line that was read.
    pub number: u64,
    text: BufReader<Box<dyn Read>>,
}

impl Source {
    pub fn open(path: &Path, label: String) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let open = || -> Result<_> {
            let (bytes, len): (Box<dyn Read>, _) = if is_stdin {
                (Box::new(io::stdin()), None)
            } else {
                let file = File::open(path)?;
                let len = Some(file.metadata()?).filter(|file| file.is_file()).map(|file| file.len());
                (Box::new(file), len)
            };
            Ok((decode(progress_bar(len, label)?.wrap_read(bytes))?, len.is_some()))
        };
        let (text, can_be_read_again) = open().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, can_be_read_again, number: 0, text: BufReader::with_capacity(256 << 10, text) })
    }

    /// Sets `line` to the next one, with its ending. Returns whether there was one.
    #[inline]
    pub fn read_line(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        self.number += 1;
        let len = (&mut self.text).take(MAX_LINE).read_until(b'\n', line).context("cannot be read")?;
        ensure!((len as u64) < MAX_LINE, "it is longer than 256 MB");
        Ok(len > 0)
    }
}

/// It shows only on a terminal.
fn progress_bar(len: Option<u64>, label: String) -> Result<ProgressBar> {
    let (bar, template) = match len {
        Some(len) => (ProgressBar::new(len), "{wide_bar} {percent:>3}% of {total_bytes}, {eta} left {msg}"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read in {elapsed}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_message(label)
        .with_finish(ProgressFinish::AndClear))
}

/// Undoes compression, and the byte order marks and UTF-16 of Windows. Other bytes pass as they are.
fn decode(mut bytes: impl Read + 'static) -> Result<Box<dyn Read>> {
    let mut start = Vec::new();
    let is_tiny = (&mut bytes).take(MAGIC as u64).read_to_end(&mut start)? < MAGIC;
    let whole: Box<dyn Read> = Box::new(Cursor::new(start).chain(bytes));
    let plain = match if is_tiny { (whole, Format::No) } else { niffler::sniff(whole)? } {
        (plain, Format::No) => plain,
        // Niffler's own reader would stop, with no error, after the first of several files that were joined.
        (packed, Format::Lzma) => Box::new(XzDecoder::new_multi_decoder(packed)),
        (packed, _) => niffler::get_reader(packed).context("use gzip, xz or zstd")?.0,
    };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain)))
}
