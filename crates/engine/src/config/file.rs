//! The text of a redis.conf: reading its lines, and rewriting those that have changed.

use std::sync::Arc;

use ebb_resp::words;

use super::{Config, DIRECTIVES, Directive};
use crate::acl::User;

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
    pub cause: String,
}

fn raw_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.strip_prefix(BOM).unwrap_or(text).split_inclusive(|&byte| byte == b'\n')
}

/// The lines that are neither blank nor comments, each with its number.
pub fn content_lines(text: &[u8]) -> impl Iterator<Item = Result<(usize, &[u8]), LineError>> {
    (1..).zip(raw_lines(text)).filter_map(|(number, line)| {
        let cause = match line.trim_ascii() {
            line if line.contains(&0) => "the line has a zero byte; if the file is UTF-16, save it as UTF-8",
            line if line.contains(&b'\r') => "lines end with CR alone; save the file with LF or CRLF line ends",
            [] | [b'#', ..] => return None,
            line => return Some(Ok((number, line))),
        };
        Some(Err(LineError { number, cause: cause.into() }))
    })
}

/// The directives of a config file.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Result<Line, LineError>> {
    content_lines(text).map(|line| {
        let (number, line) = line?;
        let mut words = text_words(line).map_err(|cause| LineError { number, cause: cause.into() })?;
        Ok(Line { number, name: words.remove(0), words })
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
    if config.aclfile.is_empty() {
        for (name, line) in changed_users(saved, config) {
            let names_it = |line: &&Line| line.words.first().is_some_and(|word| word.as_bytes() == &*name);
            let declarations = parsed.iter().filter(|line| line.name.eq_ignore_ascii_case("user")).filter(names_it);
            declarations.for_each(|line| output[line.number - 1].clear());
            output.extend(line.map(|line| (line + newline).into_bytes()));
        }
    }
    output.concat()
}

/// The users that the file would get wrong, once its other directives are rewritten, each with its new line if any.
fn changed_users(saved: &Config, config: &Config) -> Vec<(Arc<[u8]>, Option<String>)> {
    let declared = config.users_from(&saved.declared_users).unwrap_or_default();
    let is_declared = |user: &User| declared.get(&user.name).is_some_and(|it| it.declaration() == user.declaration());
    let line = |user: &User| user.declaration().iter().map(|word| words::plain(word)).collect::<Vec<_>>().join(" ");
    let changed =
        config.users.iter().filter(|user| !is_declared(user)).map(|user| (user.name.clone(), Some(line(user))));
    let deleted = saved.users.iter().filter(|user| config.users.get(&user.name).is_none());
    changed.chain(deleted.map(|user| (user.name.clone(), None))).collect()
}

fn written(directive: &Directive, config: &Config) -> String {
    let value = directive.get(config);
    let words = value.split(|letter| letter == ' ' && directive.is_list);
    words.map(|word| words::plain(word.as_bytes())).collect::<Vec<_>>().join(" ")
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
        config.hz = 30;
        config.apply("requirepass", &["a b\nport 1"], Origin::Command).unwrap();
        let rewritten = rewrite(text, &saved, &config);
        assert_eq!(rewritten, b"# mine\nmaxmemory 50%\nhz 30\nrequirepass \"a b\\nport 1\"\n");
        assert_eq!(load(&rewritten), config);
    }

    #[test]
    fn rewriting_declares_the_users_that_changed_and_drops_the_deleted() {
        let text = b"user same on >a\nuser gone on\nuser changed on\n";
        let (saved, mut config) = (load(text), load(b"user same on >a\nuser changed (+get '~it\\'s' )"));
        let rewritten = rewrite(text, &saved, &config);
        let changed = "user changed off sanitize-payload resetchannels -@all \"(~it's resetchannels -@all +get)\"";
        assert_eq!(String::from_utf8_lossy(&rewritten), format!("user same on >a\n{changed}\n"));
        assert_eq!(load(&rewritten).users, config.users);
        config.aclfile = "users.acl".into();
        assert_eq!(rewrite(text, &saved, &config), [&text[..], b"aclfile users.acl\n"].concat());
    }
}
