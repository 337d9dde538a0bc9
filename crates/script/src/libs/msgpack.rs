//! `cmsgpack`: MessagePack without its binary and extension types.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use super::key_order::{Entries, positions};
use crate::convert::MAX_DEPTH;
use crate::lua::{Kind, Lua, Native, Results};

pub const NATIVES: &[(&str, Native)] =
    &[("pack", pack), ("unpack", unpack), ("unpack_limit", unpack_limit), ("unpack_one", unpack_one)];

/// Tables nested deeper are packed as nil, which is also how a cycle ends.
const MAX_PACKED_DEPTH: usize = 16;

/// What Lua lets a function return.
const MAX_RESULTS: i32 = 7990;

extern "C-unwind" fn pack(mut lua: Lua) -> Results {
    if lua.top() == 0 {
        lua.bad_argument(0, "MessagePack pack needs input.");
    }
    let mut output = ByteBuf::with_capacity(128);
    for position in 1..=lua.top() {
        write_value(&mut lua, position, 0, &mut output);
    }
    lua.push_bytes(output);
    lua.results(1)
}

// Writing to a `ByteBuf` cannot fail, so the results below are dropped.
fn write_value(lua: &mut Lua, index: i32, depth: usize, output: &mut ByteBuf) {
    lua.check_output(output.as_slice().len());
    match lua.kind(index) {
        Kind::Boolean => _ = encode::write_bool(output, lua.is_true(index)),
        Kind::Number => match lua.number(index) {
            number if number < i64::MAX as f64 && number as i64 as f64 == number => {
                _ = encode::write_sint(output, number as i64);
            }
            number if f64::from(number as f32) == number => {
                _ = encode::write_f32(output, number as f32);
            }
            number => _ = encode::write_f64(output, number),
        },
        Kind::String => {
            let bytes = lua.bytes(index).unwrap_or_default();
            _ = encode::write_str_len(output, bytes.len() as u32);
            output.as_mut_vec().extend_from_slice(bytes);
        }
        Kind::Table if depth < MAX_PACKED_DEPTH => match positions(lua, index) {
            Some((count, len)) if count == len => {
                _ = encode::write_array_len(output, len as u32);
                for position in 1..=len {
                    lua.get_item(index, position);
                    write_value(lua, lua.top(), depth + 1, output);
                    lua.pop(1);
                }
            }
            _ => write_map(lua, index, depth + 1, output),
        },
        _ => _ = encode::write_nil(output),
    }
}

fn write_map(lua: &mut Lua, table: i32, depth: usize, output: &mut ByteBuf) {
    let key = lua.top() + 1;
    let mut len = 0;
    lua.push_nil();
    while lua.next(table) {
        len += 1;
        lua.set_top(key);
    }
    _ = encode::write_map_len(output, len);
    let mut entries = Entries::default();
    lua.push_nil();
    while lua.next(table) {
        let start = output.as_slice().len();
        write_value(lua, key, depth, output);
        write_value(lua, key + 1, depth, output);
        entries.push(lua, key, start..output.as_slice().len());
        lua.set_top(key);
    }
    entries.sort(lua, output.as_mut_vec());
}

extern "C-unwind" fn unpack(lua: Lua) -> Results {
    unpack_values(lua, 0, 0)
}

extern "C-unwind" fn unpack_one(lua: Lua) -> Results {
    let offset = lua.optional_int_argument(2).unwrap_or(0);
    unpack_values(lua, 1, offset)
}

extern "C-unwind" fn unpack_limit(lua: Lua) -> Results {
    let (limit, offset) = (lua.int_argument(2), lua.optional_int_argument(3).unwrap_or(0));
    unpack_values(lua, limit, offset)
}

/// Returns the next offset, or -1 at the end, and up to `limit` values. Two zeros ask for all values alone.
fn unpack_values(mut lua: Lua, limit: i64, offset: i64) -> Results {
    let len = lua.bytes_argument(1).len();
    if limit < 0 || offset < 0 {
        lua.raise(format!("Invalid request to unpack with offset of {offset} and limit of {len}."));
    }
    if offset as usize > len {
        lua.raise(format!("Start offset {offset} greater than input length {len}."));
    }
    let everything = limit == 0 && offset == 0;
    lua.set_top(1);
    let mut reader = Reader { at: offset as usize };
    let mut count = 0;
    while reader.at < len && (everything || i64::from(count) < limit) {
        if count == MAX_RESULTS {
            lua.raise(
                "stack overflow (too many return values at once; \
                 use unpack_one or unpack_limit instead.)",
            );
        }
        reader.value(&mut lua, 0);
        count += 1;
    }
    if everything {
        return lua.results(count);
    }
    lua.push_number(if reader.at == len { -1.0 } else { reader.at as f64 });
    (2..=count + 1).for_each(|index| lua.push_copy(index));
    lua.results(count + 1)
}

/// A place in the string that is the first argument.
struct Reader {
    at: usize,
}

impl Reader {
    fn take<'a>(&mut self, lua: &'a Lua, len: usize) -> &'a [u8] {
        let bytes = lua.bytes_argument(1)[self.at..].get(..len);
        self.at += len;
        bytes.unwrap_or_else(|| lua.raise("Missing bytes in input."))
    }

    fn unsigned(&mut self, lua: &Lua, len: usize) -> u64 {
        self.take(lua, len).iter().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    fn value(&mut self, lua: &mut Lua, depth: usize) {
        let marker = Marker::from_u8(self.unsigned(lua, 1) as u8);
        // The number or length that the marker holds, or that follows it.
        let field = match marker {
            Marker::FixPos(field) | Marker::FixStr(field) | Marker::FixArray(field) | Marker::FixMap(field) => {
                field.into()
            }
            Marker::FixNeg(field) => field as u64,
            Marker::U8 | Marker::I8 | Marker::Str8 => self.unsigned(lua, 1),
            Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => self.unsigned(lua, 2),
            Marker::U32 | Marker::I32 | Marker::F32 => self.unsigned(lua, 4),
            Marker::Str32 | Marker::Array32 | Marker::Map32 => self.unsigned(lua, 4),
            Marker::U64 | Marker::I64 | Marker::F64 => self.unsigned(lua, 8),
            _ => 0,
        };
        match marker {
            Marker::Null => lua.push_nil(),
            Marker::True | Marker::False => lua.push_bool(marker == Marker::True),
            Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 => lua.push_number(field as f64),
            Marker::FixNeg(_) | Marker::I8 => lua.push_number((field as i8).into()),
            Marker::I16 => lua.push_number((field as i16).into()),
            Marker::I32 => lua.push_number((field as i32).into()),
            // Redis reads both as signed.
            Marker::I64 | Marker::U64 => lua.push_number(field as i64 as f64),
            Marker::F32 => lua.push_number(f32::from_bits(field as u32).into()),
            Marker::F64 => lua.push_number(f64::from_bits(field)),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
                lua.push_bytes(self.take(lua, field as usize));
            }
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
                let table = start_table(lua, depth);
                for position in (1..).take(field as usize) {
                    self.value(lua, depth + 1);
                    lua.set_item(table, position);
                }
            }
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
                let table = start_table(lua, depth);
                for _ in 0..field {
                    self.value(lua, depth + 1);
                    self.value(lua, depth + 1);
                    lua.set_pair(table);
                }
            }
            _ => lua.raise("Bad data format in input."),
        }
    }
}

/// Pushes an empty table, whatever length the input declares, and returns its index.
fn start_table(lua: &Lua, depth: usize) -> i32 {
    if depth == MAX_DEPTH {
        lua.raise("stack overflow (too many nested data structures)");
    }
    lua.push_table(0, 0);
    lua.top()
}
