//! Replacements for parts of the standard library, where LuaJIT's are unsafe or differ from Redis's.

use std::ffi::CString;

use ebb_resp::number::parse_i64;

use crate::convert::before_nul;
use crate::dialect;
use crate::lua::{Kind, Lua, Native, Results};

pub const NATIVES: &[(&str, Native)] = &[
    ("clock", clock),
    ("depth_checked", depth_checked),
    ("for_lua_functions", for_lua_functions),
    ("loadstring", loadstring),
    ("random", random),
    ("randomseed", randomseed),
    ("stopped", stopped),
    ("tonumber", tonumber),
];

extern "C-unwind" fn clock(lua: Lua) -> Results {
    let seconds = lua.server().clock().as_secs_f64();
    lua.push_number(seconds);
    lua.results(1)
}

extern "C-unwind" fn stopped(lua: Lua) -> Results {
    lua.push_bool(lua.context().stopped());
    lua.results(1)
}

/// Wraps a library function through which recursion could exhaust the stack between two polls.
extern "C-unwind" fn depth_checked(mut lua: Lua) -> Results {
    extern "C-unwind" fn wrapper(lua: Lua) -> Results {
        lua.check_depth();
        lua.delegate()
    }
    lua.push_closure(wrapper, 1);
    lua.results(1)
}

/// Wraps a maker of coroutines. A chain of native ones would nest without running an instruction, or a poll.
extern "C-unwind" fn for_lua_functions(mut lua: Lua) -> Results {
    extern "C-unwind" fn wrapper(lua: Lua) -> Results {
        if !lua.is_lua_function(1) {
            lua.bad_argument(1, "Lua function expected");
        }
        lua.delegate()
    }
    lua.push_closure(wrapper, 1);
    lua.results(1)
}

extern "C-unwind" fn loadstring(mut lua: Lua) -> Results {
    let source = lua.bytes_argument(1).to_vec();
    let name = if lua.kind(2) == Kind::Nil { &source } else { lua.bytes_argument(2) };
    let name = CString::new(before_nul(name)).unwrap_or_default();
    if dialect::compile(&mut lua, &source, &name) {
        return lua.results(1);
    }
    lua.push_nil();
    lua.push_copy(-2);
    lua.results(2)
}

/// `tonumber` by the rules of C's `strtod` and `strtoul`, which know no `0b` and wrap at 64 bits.
extern "C-unwind" fn tonumber(lua: Lua) -> Results {
    let number = match lua.optional_int_argument(2) {
        None | Some(10) => match lua.kind(1) {
            Kind::Number => Some(lua.number(1)),
            Kind::String => decimal(&lua),
            _ if lua.top() == 0 => lua.bad_argument(1, "value expected"),
            _ => None,
        },
        Some(base @ 2..=36) => in_base(lua.bytes_argument(1), base as u32),
        Some(_) => lua.bad_argument(2, "base out of range"),
    };
    match number {
        Some(number) => lua.push_number(number),
        None => lua.push_nil(),
    }
    lua.results(1)
}

fn decimal(lua: &Lua) -> Option<f64> {
    let text = lua.bytes(1)?;
    parse_i64(text).map(|integer| integer as f64).or_else(|| {
        let is_binary = matches!(split_sign(text).1, [b'0', b'b' | b'B', ..]);
        (!is_binary && lua.is_numeric(1)).then(|| lua.number(1))
    })
}

fn in_base(text: &[u8], base: u32) -> Option<f64> {
    let (negative, digits) = match split_sign(text) {
        (negative, [b'0', b'x' | b'X', digits @ ..]) if base == 16 => (negative, digits),
        split => split,
    };
    let mut value = Some(0u64);
    for &digit in digits {
        let digit = char::from(digit).to_digit(base)?;
        value = value.and_then(|value| value.checked_mul(base.into())?.checked_add(digit.into()));
    }
    let value = value.map(|value| if negative { value.wrapping_neg() } else { value });
    (!digits.is_empty()).then_some(value.unwrap_or(u64::MAX) as f64)
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text.trim_ascii() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

/// POSIX's `srand48`. With `lrand48` below, a seed gives the numbers that it gives in Redis.
pub fn seed_random(lua: &Lua, seed: u32) {
    lua.context().random.set(u64::from(seed) << 16 | 0x330e);
}

fn next_fraction(lua: &Lua) -> f64 {
    const RANGE: u64 = i32::MAX as u64;
    let state = &lua.context().random;
    state.set(state.get().wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) & ((1 << 48) - 1));
    ((state.get() >> 17) % RANGE) as f64 / RANGE as f64
}

extern "C-unwind" fn randomseed(lua: Lua) -> Results {
    seed_random(&lua, lua.int_argument(1) as u32);
    lua.results(0)
}

extern "C-unwind" fn random(lua: Lua) -> Results {
    let fraction = next_fraction(&lua);
    let between = |low: i64, high: i64| {
        if low > high {
            lua.bad_argument(lua.top(), "interval is empty");
        }
        (fraction * (high as f64 - low as f64 + 1.0)).floor() + low as f64
    };
    lua.push_number(match lua.top() {
        0 => fraction,
        1 => between(1, lua.int_argument(1)),
        2 => between(lua.int_argument(1), lua.int_argument(2)),
        _ => lua.raise("wrong number of arguments"),
    });
    lua.results(1)
}
