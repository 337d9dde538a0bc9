//! The text of a redis.conf: reading its lines, and rewriting those that have changed.

use ebb_resp::words;

use super::{Config, DIRECTIVES, Directive};

const BOM: &[u8] = b"\xef\xbb\xbf";

/// A directive as it was written.
pub struct Line {
    /// Counting from 1.
    pub number: usize,
    pub name: String,
    pub words: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LineError {
    pub number: usize,
    pub cause: &'static str,
}

fn raw_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.strip_prefix(BOM).unwrap_or(text).split_inclusive(|&byte| byte == b'\n')
}

/// The lines that are neither blank nor comments.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Result<Line, LineError>> {
    (1..).zip(raw_lines(text)).filter_map(|(number, line)| {
        let line = line.trim_ascii();
        let words = if line.contains(&0) {
            Err("the line has a zero byte; if the file is UTF-16, save it as UTF-8")
        } else if line.contains(&b'\r') {
            Err("lines end with CR alone; save the file with LF or CRLF line ends")
        } else if line.is_empty() || line.starts_with(b"#") {
            return None;
        } else {
            text_words(line)
        };
        let line = words.map(|mut words| Line { number, name: words.remove(0), words });
        Some(line.map_err(|cause| LineError { number, cause }))
    })
}

fn text_words(line: &[u8]) -> Result<Vec<String>, &'static str> {
    let words = words::split(line).map_err(|_| "unbalanced quotes")?;
    words.into_iter().map(|word| String::from_utf8(word).map_err(|_| "the line is not UTF-8")).collect()
}

/// `text`, which loads as `saved`, changed to load as `config`. Comments and unchanged lines stay as they are.
pub fn rewrite(text: &[u8], saved: &Config, config: &Config) -> Vec<u8> {
    let mut output: Vec<Vec<u8>> = raw_lines(text).map(<[u8]>::to_vec).collect();
    let newline = if text.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    if let Some(last) = output.last_mut().filter(|last| !last.ends_with(b"\n")) {
        last.extend(newline.bytes());
    }
    let parsed: Vec<_> = lines(text).flatten().collect();
    // An included file may set the directive too, so a new value must come after the last `include`.
    let last_include =
        parsed.iter().rfind(|line| line.name.eq_ignore_ascii_case("include")).map_or(0, |line| line.number);
    for directive in DIRECTIVES.iter().filter(|directive| directive.get(saved) != directive.get(config)) {
        let is_it = |line: &&Line| Directive::find(&line.name).is_some_and(|found| found.name == directive.name);
        let numbers: Vec<_> = parsed.iter().filter(is_it).map(|line| line.number).collect();
        numbers.iter().for_each(|number| output[number - 1].clear());
        let line = format!("{} {}{newline}", directive.name, written(directive, config)).into_bytes();
        match numbers.last() {
            Some(&number) if number > last_include => output[number - 1] = line,
            _ => output.push(line),
        }
    }
    output.concat()
}

fn written(directive: &Directive, config: &Config) -> String {
    let value = directive.get(config);
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte) || byte == b' ' && directive.is_list;
    if !value.is_empty() && value.bytes().all(is_plain) { value } else { words::quote(value.as_bytes()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Origin;

    fn load(text: &[u8]) -> Config {
        let mut config = Config::new();
        for line in lines(text).map(Result::unwrap) {
            let words: Vec<_> = line.words.iter().map(String::as_str).collect();
            config.apply(&line.name, &words, Origin::Startup { memory: 1000 }).unwrap();
        }
        config
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert_eq!(load(b"\xef\xbb\xbfPORT 7000\r\n\r\n  # caf\xe9\r\n\thz\t20"), load(b"port 7000\nhz 20\n"));
    }

    #[test]
    fn rewriting_changes_only_what_changed() {
        let text = b"# mine\nhz 15\nmaxmemory 50%\nhz 20";
        let (saved, mut config) = (load(text), load(text));
        (config.hz, config.requirepass) = (30, "a b\nport 1".into());
        let rewritten = rewrite(text, &saved, &config);
        assert_eq!(rewritten, b"# mine\nmaxmemory 50%\nhz 30\nrequirepass \"a b\\nport 1\"\n");
        assert_eq!(load(&rewritten), config);
    }
}
