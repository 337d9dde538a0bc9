//! The quoting dialect shared by inline commands, redis.conf and MONITOR.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits a line at white space. Double quotes take C escapes; single quotes take only `\'`.
pub fn split(mut line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    loop {
        line = line.trim_ascii_start();
        if line.is_empty() {
            return Ok(words);
        }
        let bare = line.iter().take_while(|byte| !byte.is_ascii_whitespace() && !b"\"'".contains(byte)).count();
        let mut word = line[..bare].to_vec();
        line = match &line[bare..] {
            [quote @ (b'"' | b'\''), rest @ ..] => unquote(*quote, rest, &mut word)?,
            rest => rest,
        };
        words.push(word);
    }
}

/// Appends the text up to the closing `quote` to `word`, and returns what follows it.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, rest @ ..]) if let (Some(high), Some(low)) = (hex(high), hex(low)) => {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', letter, rest @ ..]) => {
                (ESCAPES.iter().find(|escape| escape.0 == *letter).map_or(*letter, |escape| escape.1), rest)
            }
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                return if rest.first().is_none_or(u8::is_ascii_whitespace) { Ok(rest) } else { Err(UnbalancedQuotes) };
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

const ESCAPES: [(u8, u8); 7] =
    [(b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'a', 7), (b'b', 8), (b'"', b'"'), (b'\\', b'\\')];

/// `bytes` as one double-quoted word of printable ASCII, which [`split`] reads back.
pub fn quote(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match ESCAPES.iter().find(|escape| escape.1 == byte) {
            Some(&(letter, _)) => text.extend(['\\', char::from(letter)]),
            None if matches!(byte, b' '..=b'~') => text.push(char::from(byte)),
            None => text.push_str(&format!("\\x{byte:02x}")),
        }
    }
    text + "\""
}

/// `word` as it is, or in quotes if it needs them.
pub fn plain(word: &[u8]) -> String {
    let is_plain = !word.is_empty() && word.iter().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(byte));
    if is_plain { String::from_utf8_lossy(word).into() } else { quote(word) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_and_escape() {
        let words = split(br#"  set "a b\x41\n" 'it\'s\n' x"y" "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"a bA\n", b"it's\\n", b"xy", b""]);
    }

    #[test]
    fn a_quote_must_close_at_the_end_of_a_word() {
        for bad in [r#"a "b"#, r#""a"b"#, "'a", r#""a\"#] {
            assert_eq!(split(bad.as_bytes()), Err(UnbalancedQuotes), "{bad}");
        }
    }

    #[test]
    fn every_byte_survives_quoting() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(split(quote(&bytes).as_bytes()).unwrap(), [bytes]);
    }
}
