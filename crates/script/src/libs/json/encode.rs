//! `cjson.encode`.

use super::{AS_NULL, OFF, ON, Setting};
use crate::libs::key_order::{Entries, positions};
use crate::lua::{Kind, Lua, Results};

pub extern "C-unwind" fn encode(mut lua: Lua) -> Results {
    if lua.top() != 1 {
        lua.bad_argument(1, "expected 1 argument");
    }
    let mut encoder = Encoder {
        output: Vec::with_capacity(128),
        max_depth: Setting::EncodeDepth.get_depth(&mut lua),
        precision: Setting::Precision.get(&mut lua) as usize,
    };
    encoder.value(&mut lua, 1, 0);
    lua.push_bytes(encoder.output);
    lua.results(1)
}

struct Encoder {
    output: Vec<u8>,
    max_depth: usize,
    precision: usize,
}

fn refuse(lua: &Lua, kind: Kind, reason: &str) -> ! {
    lua.raise(format!("Cannot serialise {}: {reason}", kind.name()))
}

impl Encoder {
    fn value(&mut self, lua: &mut Lua, index: i32, depth: usize) {
        lua.check_output(self.output.len());
        match lua.kind(index) {
            Kind::Nil | Kind::Null => self.output.extend(b"null"),
            Kind::Boolean if lua.is_true(index) => self.output.extend(b"true"),
            Kind::Boolean => self.output.extend(b"false"),
            Kind::Number => self.number(lua, index),
            Kind::String => self.string(lua, index),
            Kind::Table if depth == self.max_depth => {
                lua.raise(format!("Cannot serialise, excessive nesting ({})", depth + 1));
            }
            Kind::Table => match array_len(lua, index) {
                Some(len) => self.array(lua, index, len, depth + 1),
                None => self.object(lua, index, depth + 1),
            },
            kind => refuse(lua, kind, "type not supported"),
        }
    }

    fn array(&mut self, lua: &mut Lua, table: i32, len: i32, depth: usize) {
        self.output.push(b'[');
        for position in 1..=len {
            lua.get_item(table, position);
            self.value(lua, lua.top(), depth);
            self.output.push(b',');
            lua.pop(1);
        }
        self.close(b']');
    }

    fn object(&mut self, lua: &mut Lua, table: i32, depth: usize) {
        self.output.push(b'{');
        let key = lua.top() + 1;
        let mut entries = Entries::default();
        lua.push_nil();
        while lua.next(table) {
            let start = self.output.len();
            match lua.kind(key) {
                Kind::String => self.string(lua, key),
                Kind::Number => {
                    self.output.push(b'"');
                    self.number(lua, key);
                    self.output.push(b'"');
                }
                kind => refuse(lua, kind, "table key must be a number or string"),
            }
            self.output.push(b':');
            self.value(lua, key + 1, depth);
            self.output.push(b',');
            entries.push(lua, key, start..self.output.len());
            lua.set_top(key);
        }
        entries.sort(lua, &mut self.output);
        self.close(b'}');
    }

    fn close(&mut self, bracket: u8) {
        self.output.pop_if(|last| *last == b',');
        self.output.push(bracket);
    }

    fn string(&mut self, lua: &Lua, index: i32) {
        self.output.push(b'"');
        for &byte in lua.bytes(index).unwrap_or_default() {
            match byte {
                b'"' | b'\\' | b'/' => self.output.extend([b'\\', byte]),
                0x08 => self.output.extend(b"\\b"),
                b'\t' => self.output.extend(b"\\t"),
                b'\n' => self.output.extend(b"\\n"),
                0x0c => self.output.extend(b"\\f"),
                b'\r' => self.output.extend(b"\\r"),
                ..0x20 | 0x7f => {
                    lua.check_output(self.output.len());
                    self.output.extend(format!("\\u{byte:04x}").bytes());
                }
                _ => self.output.push(byte),
            }
        }
        self.output.push(b'"');
    }

    fn number(&mut self, lua: &mut Lua, index: i32) {
        let number = lua.number(index);
        if number.is_finite() {
            return write_general(&mut self.output, number, self.precision);
        }
        self.output.extend(match Setting::EncodeInvalid.get(lua) {
            OFF => refuse(lua, Kind::Number, "must not be NaN or Inf"),
            AS_NULL => &b"null"[..],
            _ if number.is_nan() => b"nan",
            _ if number > 0.0 => b"inf",
            _ => b"-inf",
        });
    }
}

/// The length to write a table with, unless it is an object.
fn array_len(lua: &mut Lua, table: i32) -> Option<i32> {
    if is_marked_as_array(lua, table) {
        let mut len = 0;
        while lua.get_item(table, len + 1) != Kind::Nil {
            lua.pop(1);
            len += 1;
        }
        lua.pop(1);
        return Some(len);
    }
    let (count, len) = positions(lua, table).filter(|&(count, _)| count > 0)?;
    if count < len {
        let (ratio, safe) = (Setting::SparseRatio.get(lua), Setting::SparseSafe.get(lua));
        if ratio > 0 && i64::from(len) > safe.max(i64::from(count) * ratio) {
            if Setting::SparseConvert.get(lua) != ON {
                refuse(lua, Kind::Table, "excessively sparse array");
            }
            return None;
        }
    }
    Some(len)
}

fn is_marked_as_array(lua: &mut Lua, table: i32) -> bool {
    let top = lua.top();
    let mut marked = false;
    if lua.get_metatable(table) {
        // The module's own mark is read-only, so its field lies behind it.
        if lua.get_metatable(-1) && lua.get_field(-1, "__index") != Kind::Table {
            lua.set_top(top + 1);
        }
        lua.get_field(-1, "__is_cjson_array");
        marked = lua.is_true(-1);
    }
    lua.set_top(top);
    marked
}

/// C's `%.*g`, for a finite number.
fn write_general(output: &mut Vec<u8>, number: f64, precision: usize) {
    if number.is_sign_negative() {
        output.push(b'-');
    }
    let number = number.abs();
    let whole = number as u64;
    if whole as f64 == number && whole < 10u64.pow(precision as u32) {
        return output.extend(itoa::Buffer::new().format(whole).bytes());
    }
    let scientific = format!("{number:.*e}", precision - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    if (-4..precision as i32).contains(&exponent) {
        let decimals = (precision as i32 - 1 - exponent) as usize;
        output.extend(without_trailing_zeros(&format!("{number:.decimals$}")).bytes());
    } else {
        output.extend(format!("{}e{exponent:+03}", without_trailing_zeros(mantissa)).bytes());
    }
}

fn without_trailing_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}
