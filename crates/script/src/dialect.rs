//! Compiles Lua 5.1 source with LuaJIT, which reads three things differently. No change moves a line.
//!
//! - An unknown escape such as `\-` is the character itself in 5.1, and an error or a new escape in LuaJIT.
//! - `1LL` and `1i` are errors in 5.1, and make FFI objects in LuaJIT.
//! - `return redis.call(...)` keeps the script's frame in 5.1. LuaJIT drops it, and an error could then name no
//!   line. Brackets around the call keep it.

use std::ffi::CStr;
use std::ops::Range;

use crate::lua::Lua;

/// Functions that often fail and never return more than one value, so that brackets change nothing else.
const SINGLE_RESULT: [&[&str]; 8] = [
    &["error"],
    &["redis", ".", "call"],
    &["redis", ".", "acl_check_cmd"],
    &["redis", ".", "sha1hex"],
    &["cjson", ".", "encode"],
    &["cjson", ".", "decode"],
    &["cmsgpack", ".", "pack"],
    &["string", ".", "format"],
];

/// Pushes the function that `source` compiles to, or else a message.
pub fn compile(lua: &mut Lua, source: &[u8], name: &CStr) -> bool {
    match translate(source) {
        Ok(source) => lua.compile(&source, name),
        Err(number) => {
            let line = 1 + memchr::memchr_iter(b'\n', &source[..number.start]).count();
            let (name, number) = (name.to_string_lossy(), source[number].escape_ascii());
            let name = name.trim_start_matches(['@', '=']);
            lua.push_bytes(format!("{name}:{line}: malformed number near '{number}'"));
            false
        }
    }
}

/// Fails with the place of a number that only LuaJIT would accept.
fn translate(source: &[u8]) -> Result<Vec<u8>, Range<usize>> {
    let callees: Vec<_> = SINGLE_RESULT.into_iter().filter(|callee| !may_be_shadowed(source, callee[0])).collect();
    let mut output = Vec::with_capacity(source.len() + 16);
    let mut tokens = Tokens { source, at: 0 };
    let mut depth = 0usize;
    // The depths at which a bracket was added and is still open.
    let mut added = Vec::new();
    let mut after_return = false;
    let mut copied = 0;
    while let Some(token) = tokens.next() {
        let start = tokens.at - token.len();
        output.extend_from_slice(&source[copied..start]);
        copied = tokens.at;
        let ahead = Tokens { source, at: start };
        if after_return && callees.iter().any(|callee| ahead.clone().starts_call_of(callee)) {
            output.push(b'(');
            added.push(depth);
        }
        after_return = token == b"return";
        match token {
            [b'"' | b'\'', ..] => copy_string(token, &mut output),
            _ if is_foreign_number(token) => return Err(start..tokens.at),
            _ => output.extend_from_slice(token),
        }
        if token == b"(" {
            depth += 1;
        } else if token == b")" {
            depth = depth.saturating_sub(1);
            output.extend(added.pop_if(|opened| *opened == depth).map(|_| b')'));
        }
    }
    output.extend_from_slice(&source[copied..]);
    Ok(output)
}

/// Whether `name` appears other than to be called or indexed, as it would in a declaration.
fn may_be_shadowed(source: &[u8], name: &str) -> bool {
    let mut tokens = Tokens { source, at: 0 };
    let mut previous: &[u8] = b"";
    while let Some(token) = tokens.next() {
        if token == name.as_bytes()
            && !matches!(previous, b"." | b":")
            && (previous == b"function" || !matches!(tokens.clone().next(), Some(b"(" | b".")))
        {
            return true;
        }
        previous = token;
    }
    false
}

fn is_foreign_number(token: &[u8]) -> bool {
    matches!(token, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
        && (matches!(token, [b'0', b'b' | b'B', ..]) || token.iter().any(|byte| b"_iIlLuU".contains(byte)))
}

fn copy_string(token: &[u8], output: &mut Vec<u8>) {
    let mut bytes = token.iter().copied();
    while let Some(byte) = bytes.next() {
        let escaped = (byte == b'\\').then(|| bytes.next()).flatten();
        match escaped {
            Some(next) if b"abfnrtv\\\"'\r\n0123456789".contains(&next) => {
                output.extend([byte, next]);
            }
            _ => output.push(escaped.unwrap_or(byte)),
        }
    }
}

/// Names, numbers, strings and symbols, without the space and comments between them.
#[derive(Clone)]
struct Tokens<'a> {
    source: &'a [u8],
    at: usize,
}

impl Tokens<'_> {
    fn starts_call_of(mut self, callee: &[&str]) -> bool {
        callee.iter().chain(&["("]).all(|word| self.next() == Some(word.as_bytes()))
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let rest = &self.source[self.at..];
            let run = |within: fn(u8) -> bool| rest.iter().take_while(|&&byte| within(byte)).count();
            let (len, is_token) = match rest {
                [] => return None,
                [b' ' | b'\t'..=b'\r', ..] => (1, false),
                [b'-', b'-', comment @ ..] => {
                    let line = || run(|byte| !matches!(byte, b'\r' | b'\n'));
                    (long_bracket_len(comment).map_or_else(line, |len| len + 2), false)
                }
                [b'"' | b'\'', ..] => (string_len(rest), true),
                [b'.', b'.', ..] => (run(|byte| byte == b'.').min(3), true),
                [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (run(|byte| is_name_byte(byte) || byte == b'.'), true),
                _ => (long_bracket_len(rest).unwrap_or_else(|| run(is_name_byte).max(1)), true),
            };
            self.at += len;
            if is_token {
                return Some(&rest[..len]);
            }
        }
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The length of the quoted string that `text` starts with.
fn string_len(text: &[u8]) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != text[0] {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    text.len().min(at + 1)
}

/// The length of the `[==[ ... ]==]` that `text` starts with, if it does.
fn long_bracket_len(text: &[u8]) -> Option<usize> {
    let level = text.strip_prefix(b"[")?.iter().take_while(|&&byte| byte == b'=').count();
    let body = text[level + 1..].strip_prefix(b"[")?;
    let close = [b"]", &text[1..=level], b"]"].concat();
    Some(memchr::memmem::find(body, &close).map_or(text.len(), |end| end + 2 * close.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(source: &str) -> String {
        String::from_utf8(translate(source.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn returned_calls_get_brackets() {
        assert_eq!(
            translated("return --[[(]] cjson.encode(f(')', function() return error(1) end)), 2"),
            "return --[[(]] (cjson.encode(f(')', function() return (error(1)) end))), 2"
        );
    }

    #[test]
    fn strings_comments_and_shadowed_names_are_left_alone() {
        for source in [
            r"-- return error(1LL) '\-",
            r"return [=[ ]] return error(1LL) '\-' ]=]",
            r#"return 'return error(1LL) \' \\', "\n\065""#,
            "local function error() return 1, 2 end return error()",
            "local redis = mock return redis.call()",
            "return unpack(x1LL)",
        ] {
            assert_eq!(translated(source), source);
        }
    }

    #[test]
    fn any_text_keeps_its_lines() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts = ["[", "]", "=", "-", "'", "\\", "\n", "(", ")", ".", "1", "return error"];
        for _ in 0..20_000 {
            let source: String = (0..12).map(|_| parts[rng.usize(..parts.len())]).collect();
            if let Ok(output) = translate(source.as_bytes()) {
                assert_eq!(memchr::memchr_iter(b'\n', &output).count(), source.matches('\n').count());
            }
        }
    }
}
