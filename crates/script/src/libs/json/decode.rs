//! `cjson.decode`.

use std::borrow::Cow;

use super::{ARRAY_METATABLE, ON, Setting};
use crate::convert::before_nul;
use crate::lua::{Lua, Results};

pub extern "C-unwind" fn decode(mut lua: Lua) -> Results {
    if lua.top() != 1 {
        lua.bad_argument(1, "expected 1 argument");
    }
    if let [0, _, ..] | [_, 0, ..] = lua.bytes_argument(1) {
        lua.raise("JSON parser does not support UTF-16 or UTF-32");
    }
    // A copy, since the stack changes while it is read.
    let text = before_nul(lua.bytes_argument(1)).to_vec();
    let mut decoder = Decoder {
        text: &text,
        at: 0,
        token_start: 0,
        max_depth: Setting::DecodeDepth.get_depth(&mut lua),
        lenient: Setting::DecodeInvalid.get(&mut lua) == ON,
        mark_arrays: Setting::MarkArrays.get(&mut lua) == ON,
    };
    let first = decoder.token();
    decoder.value(&mut lua, first, 0);
    match decoder.token() {
        Token::End => lua.results(1),
        token => decoder.unexpected(&lua, "the end", &token),
    }
}

enum Token<'a> {
    Symbol(u8),
    String(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Symbol(b'{') => "T_OBJ_BEGIN",
            Self::Symbol(b'}') => "T_OBJ_END",
            Self::Symbol(b'[') => "T_ARR_BEGIN",
            Self::Symbol(b']') => "T_ARR_END",
            Self::Symbol(b':') => "T_COLON",
            Self::Symbol(_) => "T_COMMA",
            Self::String(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(problem) => problem,
        }
    }
}

struct Decoder<'a> {
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or went wrong.
    token_start: usize,
    max_depth: usize,
    /// Whether to take numbers that C reads and JSON forbids, such as `+1`, `0x1f` and `nan`.
    lenient: bool,
    mark_arrays: bool,
}

impl<'a> Decoder<'a> {
    fn unexpected(&self, lua: &Lua, expected: &str, found: &Token) -> ! {
        let (found, place) = (found.name(), self.token_start + 1);
        lua.raise(format!("Expected {expected} but found {found} at character {place}"))
    }

    fn value(&mut self, lua: &mut Lua, token: Token, depth: usize) {
        match token {
            Token::String(bytes) => lua.push_bytes(bytes),
            Token::Number(number) => lua.push_number(number),
            Token::Boolean(value) => lua.push_bool(value),
            Token::Null => lua.push_null(),
            Token::Symbol(b'[' | b'{') if depth == self.max_depth => {
                lua.raise(format!("Found too many nested data structures ({}) at character {}", depth + 1, self.at))
            }
            Token::Symbol(b'[') => self.array(lua, depth + 1),
            Token::Symbol(b'{') => self.object(lua, depth + 1),
            _ => self.unexpected(lua, "value", &token),
        }
    }

    fn array(&mut self, lua: &mut Lua, depth: usize) {
        lua.push_table(0, 0);
        let table = lua.top();
        if self.mark_arrays {
            lua.push_upvalue(ARRAY_METATABLE);
            lua.set_metatable(table);
        }
        let mut token = self.token();
        if let Token::Symbol(b']') = token {
            return;
        }
        for position in 1.. {
            self.value(lua, token, depth);
            lua.set_item(table, position);
            token = match self.token() {
                Token::Symbol(b']') => return,
                Token::Symbol(b',') => self.token(),
                other => self.unexpected(lua, "comma or array end", &other),
            };
        }
    }

    fn object(&mut self, lua: &mut Lua, depth: usize) {
        lua.push_table(0, 0);
        let table = lua.top();
        let mut token = self.token();
        if let Token::Symbol(b'}') = token {
            return;
        }
        loop {
            let Token::String(key) = token else { self.unexpected(lua, "object key string", &token) };
            lua.push_bytes(key);
            let value = match self.token() {
                Token::Symbol(b':') => self.token(),
                other => self.unexpected(lua, "colon", &other),
            };
            self.value(lua, value, depth);
            lua.set_pair(table);
            token = match self.token() {
                Token::Symbol(b'}') => return,
                Token::Symbol(b',') => self.token(),
                other => self.unexpected(lua, "comma or object end", &other),
            };
        }
    }

    fn token(&mut self) -> Token<'a> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.get(self.at) {
            self.at += 1;
        }
        self.token_start = self.at;
        let rest = &self.text[self.at..];
        let (token, len) = match rest {
            [] => (Token::End, 0),
            [symbol @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Symbol(*symbol), 1),
            [b'"', ..] => return self.string().map_or_else(Token::Invalid, Token::String),
            _ if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            _ if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            _ if rest.starts_with(b"null") => (Token::Null, 4),
            [b'-' | b'0'..=b'9', ..] => self.number(rest),
            [b'+', ..] if self.lenient => self.number(rest),
            _ if self.lenient && is_named_number(rest) => self.number(rest),
            _ => (Token::Invalid("invalid token"), 0),
        };
        self.at += len;
        token
    }

    fn number(&self, text: &[u8]) -> (Token<'a>, usize) {
        let sign_len = usize::from(matches!(text[0], b'-' | b'+'));
        let digits = &text[sign_len..];
        let forbidden = matches!(digits, [b'0', b'x' | b'X' | b'0'..=b'9', ..]) || is_named_number(digits);
        let parsed = match digits {
            _ if forbidden && !self.lenient => None,
            [b'0', b'x' | b'X', hex @ ..] if hex.first().is_some_and(u8::is_ascii_hexdigit) => {
                let values = hex.iter().map_while(|&digit| char::from(digit).to_digit(16));
                let value = values.clone().fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
                Some((if text[0] == b'-' { -value } else { value }, sign_len + 2 + values.count()))
            }
            _ => fast_float2::parse_partial(text).ok(),
        };
        parsed.map_or((Token::Invalid("invalid number"), 0), |(value, len)| (Token::Number(value), len))
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, &'static str> {
        self.at += 1;
        let mut unescaped = Vec::new();
        loop {
            let rest = &self.text[self.at..];
            let Some(len) = memchr::memchr2(b'"', b'\\', rest) else {
                self.token_start = self.text.len();
                return Err("unexpected end of string");
            };
            self.at += len;
            if rest[len] == b'"' && unescaped.is_empty() {
                self.at += 1;
                return Ok(rest[..len].into());
            }
            unescaped.extend_from_slice(&rest[..len]);
            if rest[len] == b'"' {
                self.at += 1;
                return Ok(unescaped.into());
            }
            let (character, len) = escape(&rest[len..]).inspect_err(|_| self.token_start = self.at)?;
            unescaped.extend(character.encode_utf8(&mut [0; 4]).bytes());
            self.at += len;
        }
    }
}

fn is_named_number(text: &[u8]) -> bool {
    text.get(..3).is_some_and(|word| word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"nan"))
}

/// The character that the escape at the front of `text` stands for, and the escape's length.
fn escape(text: &[u8]) -> Result<(char, usize), &'static str> {
    let character = match text.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\x08',
        Some(b'f') => '\x0c',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'u') => {
            let units = text.as_chunks::<6>().0.iter().take(2).map_while(code_unit);
            let character = char::decode_utf16(units).next().and_then(Result::ok);
            return character
                .map(|character| (character, 6 * character.len_utf16()))
                .ok_or("invalid unicode escape code");
        }
        _ => return Err("invalid escape code"),
    };
    Ok((character, 2))
}

fn code_unit(escape: &[u8; 6]) -> Option<u16> {
    let mut digits = escape.strip_prefix(b"\\u")?.iter();
    digits.try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
