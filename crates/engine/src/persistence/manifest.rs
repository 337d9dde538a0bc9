//! The manifest, which names the AOF's files in order: a base, then the increments that follow it.

use std::io::{self, Read};
use std::path::Path;

use ebb_resp::words;

use super::{about, if_present};
use crate::config::{self, Config};
use crate::host::Disk;

/// Thousands of parts fit in this.
const LONGEST: u64 = 1 << 20;

#[derive(Clone)]
pub struct Part {
    pub name: String,
    sequence: u64,
}

#[derive(Default)]
pub struct Manifest {
    pub base: Option<Part>,
    pub increments: Vec<Part>,
}

impl Manifest {
    pub fn read(disk: &dyn Disk, path: &Path) -> io::Result<Option<Self>> {
        let read = || {
            let Some((file, _)) = if_present(disk.read(path))? else { return Ok(None) };
            let mut text = Vec::new();
            if file.take(LONGEST + 1).read_to_end(&mut text)? as u64 > LONGEST {
                return Err(io::Error::other("a manifest may be up to 1 MB"));
            }
            Self::parse(&text).map(Some).map_err(io::Error::other)
        };
        read().map_err(about(path))
    }

    fn parse(text: &[u8]) -> Result<Self, String> {
        let mut manifest = Self::default();
        for line in config::lines(text) {
            let line = line.map_err(|error| format!("line {}: {error}", error.number))?;
            let words = [vec![line.name], line.words].concat();
            let field = |name: &str| {
                words.as_chunks().0.iter().find(|[key, _]| key.eq_ignore_ascii_case(name)).map(|[_, value]| value)
            };
            let part = || {
                Some(Part {
                    name: field("file").filter(|name| !name.contains('/'))?.clone(),
                    sequence: field("seq")?.parse().ok()?,
                })
            };
            let follows = |part: &Part| manifest.increments.last().is_none_or(|last| last.sequence < part.sequence);
            match (field("type").map(String::as_str), part()) {
                (Some("b"), Some(part)) if manifest.base.is_none() => manifest.base = Some(part),
                (Some("i"), Some(part)) if follows(&part) => manifest.increments.push(part),
                (Some("h"), Some(_)) => {}
                _ => return Err(format!("line {} does not name a part that can come next", line.number)),
            }
        }
        if manifest.parts().next().is_none() { Err("it names no file".into()) } else { Ok(manifest) }
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    pub fn next_base(&self, config: &Config) -> Part {
        Part::after(self.base.as_ref(), config, "base.rdb")
    }

    pub fn next_increment(&self, config: &Config) -> Part {
        Part::after(self.increments.last(), config, "incr.aof")
    }

    pub fn text(&self) -> String {
        let line = |Part { name, sequence }: &Part, kind| {
            format!("file {} seq {sequence} type {kind}\n", words::plain(name.as_bytes()))
        };
        self.base.iter().map(|part| line(part, 'b')).chain(self.increments.iter().map(|part| line(part, 'i'))).collect()
    }
}

impl Part {
    fn after(last: Option<&Self>, config: &Config, kind: &str) -> Self {
        let sequence = last.map_or(1, |last| last.sequence.saturating_add(1));
        Self { name: format!("{}.{sequence}.{kind}", config.appendfilename), sequence }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_reads_the_same_however_it_was_saved() {
        let clean = "file \"a b.1.base.rdb\" seq 1 type b\nfile a.2.incr.aof seq 2 type i\n";
        let edited = "\u{feff}# mine\r\nFILE \"a b.1.base.rdb\" seq 1 type b\r\n\r\nfile old seq 1 type h\r\n\
            seq 2 type i file a.2.incr.aof startoffset 7";
        assert_eq!(Manifest::parse(edited.as_bytes()).unwrap().text(), clean);
    }

    #[test]
    fn a_manifest_that_is_out_of_order_or_leaves_its_folder_is_refused() {
        for text in ["", "file ../x seq 1 type b", "file a seq 2 type i\nfile b seq 1 type i", "file a seq 1", "file"] {
            assert!(Manifest::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
