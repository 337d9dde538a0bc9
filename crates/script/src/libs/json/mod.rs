//! `cjson`. It is written here because its strings are bytes rather than UTF-8, and because scripts rely on its
//! number format, its leniency and its messages.
//!
//! Each function of a module holds two upvalues: the module's settings, and the metatable that marks arrays.

mod decode;
mod encode;

use crate::convert::MAX_DEPTH;
use crate::lua::{Kind, Lua, Native, Results};

const SETTINGS: u8 = 1;
const ARRAY_METATABLE: u8 = 2;

/// A position in the table of settings.
#[derive(Clone, Copy)]
enum Setting {
    SparseConvert = 1,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    KeepBuffer,
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

/// The values of a switch. Only `EncodeInvalid` has the third.
const OFF: i64 = 0;
const ON: i64 = 1;
const AS_NULL: i64 = 2;

const MAX_INT: i64 = i32::MAX as i64;

impl Setting {
    fn get(self, lua: &mut Lua) -> i64 {
        lua.push_upvalue(SETTINGS);
        let value = match (lua.get_item(-1, self as i32), self) {
            (Kind::Number, _) => lua.number(-1) as i64,
            (_, Self::SparseRatio) => 2,
            (_, Self::SparseSafe) => 10,
            (_, Self::EncodeDepth | Self::DecodeDepth) => MAX_DEPTH as i64,
            (_, Self::Precision) => 14,
            (_, Self::KeepBuffer | Self::DecodeInvalid) => ON,
            (_, Self::SparseConvert | Self::EncodeInvalid | Self::MarkArrays) => OFF,
        };
        lua.pop(2);
        value
    }

    /// A depth may be set to anything, but recursion stays within the stack.
    fn get_depth(self, lua: &mut Lua) -> usize {
        (self.get(lua) as usize).min(MAX_DEPTH)
    }

    fn range(self) -> Option<(i64, i64)> {
        match self {
            Self::SparseRatio | Self::SparseSafe => Some((0, MAX_INT)),
            Self::EncodeDepth | Self::DecodeDepth => Some((1, MAX_INT)),
            Self::Precision => Some((1, 14)),
            _ => None,
        }
    }

    fn read_argument(self, lua: &Lua, position: i32) -> i64 {
        if let Some((low, high)) = self.range() {
            let value = lua.int_argument(position);
            if !(low..=high).contains(&value) {
                lua.bad_argument(position, &format!("expected integer between {low} and {high}"));
            }
            return value;
        }
        if lua.kind(position) == Kind::Boolean {
            return lua.is_true(position).into();
        }
        match (lua.bytes_argument(position), self) {
            (b"off", _) => OFF,
            (b"on", _) => ON,
            (b"null", Self::EncodeInvalid) => AS_NULL,
            (name, _) => lua.bad_argument(position, &format!("invalid option '{}'", name.escape_ascii())),
        }
    }
}

/// Changes those of `settings` for which there is an argument, and returns them all.
fn configure(mut lua: Lua, settings: &[Setting]) -> Results {
    let (given, count) = (lua.top(), settings.len() as i32);
    if given > count {
        lua.bad_argument(count + 1, "found too many arguments");
    }
    for (position, &setting) in (1..=given).zip(settings) {
        if lua.kind(position) != Kind::Nil {
            let value = setting.read_argument(&lua, position);
            lua.push_upvalue(SETTINGS);
            lua.push_number(value as f64);
            lua.set_item(-2, setting as i32);
        }
    }
    for setting in settings {
        match (setting.get(&mut lua), setting.range()) {
            (value, Some(_)) => lua.push_number(value as f64),
            (AS_NULL, None) => lua.push_bytes("null"),
            (value, None) => lua.push_bool(value == ON),
        }
    }
    lua.results(count)
}

macro_rules! configuring {
    ($($setting:ident),+) => {{
        extern "C-unwind" fn native(lua: Lua) -> Results {
            configure(lua, &[$(Setting::$setting),+])
        }
        native
    }};
}

const NATIVES: [(&str, Native); 11] = [
    ("decode", decode::decode),
    ("decode_array_with_array_mt", configuring!(MarkArrays)),
    ("decode_invalid_numbers", configuring!(DecodeInvalid)),
    ("decode_max_depth", configuring!(DecodeDepth)),
    ("encode", encode::encode),
    ("encode_invalid_numbers", configuring!(EncodeInvalid)),
    ("encode_keep_buffer", configuring!(KeepBuffer)),
    ("encode_max_depth", configuring!(EncodeDepth)),
    ("encode_number_precision", configuring!(Precision)),
    ("encode_sparse_array", configuring!(SparseConvert, SparseRatio, SparseSafe)),
    ("new", new),
];

/// `cjson.new`: a module with settings of its own.
extern "C-unwind" fn new(mut lua: Lua) -> Results {
    lua.set_top(0);
    lua.push_upvalue(ARRAY_METATABLE);
    new_module(lua)
}

/// Makes a module, given the metatable that marks arrays.
pub extern "C-unwind" fn new_module(mut lua: Lua) -> Results {
    let (array_metatable, settings, module) = (1, 2, 3);
    lua.push_table(0, 0);
    lua.push_table(0, 16);
    for (name, native) in NATIVES {
        lua.push_bytes(name);
        lua.push_copy(settings);
        lua.push_copy(array_metatable);
        lua.push_closure(native, 2);
        lua.set_pair(module);
    }
    for (name, text) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        lua.push_bytes(name);
        lua.push_bytes(text);
        lua.set_pair(module);
    }
    lua.push_bytes("null");
    lua.push_null();
    lua.set_pair(module);
    lua.results(1)
}
