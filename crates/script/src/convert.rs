//! Replies as Lua values, and Lua values as replies.

use ebb_resp::{Protocol, Reply, Token};

use crate::lua::{Kind, Lua};

/// How deeply tables may nest in a reply, in JSON or in MessagePack.
pub const MAX_DEPTH: usize = 1000;

/// Pushes `{[name] = value}`, for the value that `push_value` pushes.
#[inline]
pub fn push_wrapped(lua: &mut Lua, name: &str, push_value: impl FnOnce(&mut Lua)) {
    lua.push_table(0, 1);
    lua.push_bytes(name);
    push_value(lua);
    lua.set_pair(-3);
}

/// Pushes `{err = text}`, adding the code `ERR` to a text that is too short to have one.
pub fn push_error(lua: &mut Lua, text: &[u8]) {
    let text = trim_line_ends(before_nul(text));
    let code: &[u8] = if text.contains(&b' ') { b"" } else { b"ERR " };
    push_wrapped(lua, "err", |lua| lua.push_bytes([code, text].concat()));
}

/// Pushes the reply at the front of `input`.
pub fn push_reply(lua: &mut Lua, input: &mut &[u8]) {
    let Ok(token) = Token::read(input) else { lua.raise("the command's reply is malformed") };
    match token {
        Token::Int(value) => lua.push_number(value as f64),
        Token::Bulk(bytes) => lua.push_bytes(bytes),
        Token::NullBulk | Token::NullArray => lua.push_bool(false),
        Token::Null => lua.push_nil(),
        Token::Boolean(value) => lua.push_bool(value),
        Token::Status(text) => push_wrapped(lua, "ok", |lua| lua.push_bytes(text)),
        Token::BigNumber(text) => push_wrapped(lua, "big_number", |lua| lua.push_bytes(text)),
        Token::Double(text) => push_wrapped(lua, "double", |lua| {
            lua.push_number(fast_float2::parse(text).unwrap_or(f64::NAN));
        }),
        Token::Error(text) => {
            push_error(lua, text);
            lua.push_bytes("ignore_error_stats_update");
            lua.push_bool(true);
            lua.set_pair(-3);
        }
        Token::Verbatim(text) => push_wrapped(lua, "verbatim_string", |lua| {
            push_wrapped(lua, "format", |lua| lua.push_bytes(text.get(..3).unwrap_or_default()));
            lua.push_bytes("string");
            lua.push_bytes(text.get(4..).unwrap_or_default());
            lua.set_pair(-3);
        }),
        Token::Array(len) | Token::Push(len) => {
            lua.push_table(len, 0);
            let table = lua.top();
            for position in (1..).take(len) {
                push_reply(lua, input);
                lua.set_item(table, position);
            }
        }
        Token::Map(len) | Token::Set(len) => {
            let is_map = matches!(token, Token::Map(_));
            push_wrapped(lua, if is_map { "map" } else { "set" }, |lua| {
                lua.push_table(0, 0);
                for _ in 0..len {
                    push_reply(lua, input);
                    if is_map {
                        push_reply(lua, input)
                    } else {
                        lua.push_bool(true)
                    }
                    lua.set_pair(-3);
                }
            });
        }
    }
}

/// Writes the value on top of the stack. No metamethod runs.
pub fn write_reply(lua: &mut Lua, reply: &mut Reply) {
    Writer { start: reply.len(), reply }.value(lua, lua.top(), 0);
}

struct Writer<'a> {
    reply: &'a mut Reply,
    start: usize,
}

impl Writer<'_> {
    fn value(&mut self, lua: &mut Lua, index: i32, depth: usize) {
        match lua.kind(index) {
            Kind::Number => self.reply.int(truncate(lua.number(index))),
            Kind::String => self.reply.bulk(lua.bytes(index).unwrap_or_default()),
            Kind::Boolean if lua.context().protocol.get() == Protocol::Resp3 => {
                self.reply.boolean(lua.is_true(index));
            }
            Kind::Boolean if lua.is_true(index) => self.reply.int(1),
            Kind::Table if depth == MAX_DEPTH => lua.raise("reached lua stack limit"),
            Kind::Table => {
                let top = lua.top();
                if !self.tagged_table(lua, index, depth + 1) {
                    self.array(lua, index, depth + 1);
                }
                lua.set_top(top);
            }
            _ => self.reply.null(),
        }
    }

    fn item(&mut self, lua: &mut Lua, index: i32, depth: usize) {
        lua.check_output(self.reply.len() - self.start);
        self.value(lua, index, depth);
    }

    fn array(&mut self, lua: &mut Lua, table: i32, depth: usize) {
        let item = lua.top() + 1;
        let mut len = 0;
        while lua.get_item(table, len + 1) != Kind::Nil {
            lua.set_top(item - 1);
            len += 1;
        }
        self.reply.array(len as usize);
        for position in 1..=len {
            if self.reply.overflowed() {
                return;
            }
            lua.set_top(item - 1);
            lua.get_item(table, position);
            self.item(lua, item, depth);
        }
    }

    /// Writes a table such as `{ok = "OK"}`, whose field names the type of reply. False if it is none.
    fn tagged_table(&mut self, lua: &mut Lua, table: i32, depth: usize) -> bool {
        let has = |name, kind| lua.get_field(table, name) == kind;
        let text = || lua.bytes(-1).unwrap_or_default();
        if has("err", Kind::String) {
            self.reply.error(trim_line_ends(before_nul(text())));
        } else if has("ok", Kind::String) {
            self.reply.status(before_nul(text()));
        } else if has("double", Kind::Number) {
            self.reply.double(lua.number(-1));
        } else if has("big_number", Kind::String) {
            let on_one_line = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
            self.reply.big_number(&text().iter().map(on_one_line).collect::<Vec<_>>());
        } else if has("verbatim_string", Kind::Table)
            && lua.get_field(-1, "format") == Kind::String
            && lua.get_field(-2, "string") == Kind::String
        {
            let given = before_nul(lua.bytes(-2).unwrap_or_default());
            let format = std::array::from_fn(|at| given.get(at).copied().unwrap_or(b' '));
            self.reply.verbatim(&format, text());
        } else if has("map", Kind::Table) {
            self.pairs(lua, true, depth);
        } else if has("set", Kind::Table) {
            self.pairs(lua, false, depth);
        } else {
            return false;
        }
        true
    }

    /// Writes the table on top of the stack as a map, or its keys as a set.
    fn pairs(&mut self, lua: &mut Lua, is_map: bool, depth: usize) {
        let table = lua.top();
        let pending = self.reply.begin();
        let mut len = 0;
        lua.push_nil();
        while !self.reply.overflowed() && lua.next(table) {
            self.item(lua, table + 1, depth);
            if is_map {
                self.item(lua, table + 2, depth);
            }
            lua.pop(1);
            len += 1;
        }
        self.reply.end(pending, if is_map { Reply::map } else { Reply::set }, len);
    }
}

/// Drops the fraction. Out of range it gives the least integer, as Redis does on x86-64.
fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

/// Redis handles some texts as C strings.
pub fn before_nul(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn trim_line_ends(mut text: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = text {
        text = rest;
    }
    text
}
