//! All that a script can see. The native functions are here; `prelude.lua` arranges and freezes them.

mod base;
mod json;
mod key_order;
mod msgpack;
mod packing;
mod redis;
mod register;

use std::ffi::CStr;

use crate::lua::{Lua, Native, Slot};
use crate::sandbox::Mode;

pub const PRELUDE_NAME: &CStr = c"=sandbox";

/// The tables behind the read-only globals, which only Rust can reach.
#[derive(Clone, Copy)]
pub struct Environment {
    metatable: Slot,
    globals: Slot,
    /// The few that a library sees while it loads.
    loading_globals: Slot,
    /// The strings `KEYS` and `ARGV`, kept so that a run need not look them up.
    argument_names: [Slot; 2],
}

pub fn install(lua: &mut Lua, mode: Mode, seed: u32) -> Environment {
    base::seed_random(lua, seed);
    if !lua.compile(include_bytes!("prelude.lua"), PRELUDE_NAME) {
        lua.raise_top();
    }
    for natives in [base::NATIVES, redis::NATIVES, msgpack::NATIVES, packing::NATIVES] {
        lua.push_table(0, 0);
        for &(name, native) in natives {
            add_native(lua, name, native);
        }
    }
    lua.push_native(json::new_module);
    lua.push_native(register::register_function);
    lua.push_bool(mode == Mode::Scripts);
    lua.call(7, 4);
    lua.set_globals();
    let (loading_globals, globals, metatable) = (lua.keep(), lua.keep(), lua.keep());
    let argument_names = ["KEYS", "ARGV"].map(|name| {
        lua.push_bytes(name);
        lua.keep()
    });
    Environment { metatable, globals, loading_globals, argument_names }
}

fn add_native(lua: &mut Lua, name: &str, native: Native) {
    lua.push_bytes(name);
    lua.push_native(native);
    lua.set_pair(-3);
}

impl Environment {
    /// Pops `ARGV` and then `KEYS`.
    pub fn set_arguments(self, lua: &mut Lua) {
        let keys = lua.top() - 1;
        self.fill_arguments(lua, |lua, position| lua.push_copy(keys + position));
        lua.set_top(keys - 1);
    }

    /// Lets the last run's arguments be collected.
    pub fn clear_arguments(self, lua: &mut Lua) {
        self.fill_arguments(lua, |lua, _| lua.push_nil());
    }

    fn fill_arguments(self, lua: &mut Lua, push_value: impl Fn(&Lua, i32)) {
        lua.push_kept(self.globals);
        let globals = lua.top();
        for (position, name) in (0..).zip(self.argument_names) {
            lua.push_kept(name);
            push_value(lua, position);
            lua.set_pair(globals);
        }
        lua.set_top(globals - 1);
    }

    pub fn set_loading(self, lua: &mut Lua, loading: bool) {
        lua.push_kept(self.metatable);
        lua.push_bytes("__index");
        lua.push_kept(if loading { self.loading_globals } else { self.globals });
        lua.set_pair(-3);
        lua.pop(1);
    }
}
