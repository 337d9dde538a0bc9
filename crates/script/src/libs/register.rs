//! `redis.register_function`, which a library calls while it loads.

use super::redis::fail;
use crate::flags::identifier;
use crate::lua::{Kind, Lua, Results};
use crate::{Flags, Function};

/// Bounds what a library can make the server hold outside the interpreter's memory limit.
const MAX_FUNCTIONS: usize = 10_000;
const MAX_TEXT_BYTES: usize = 64 * 1024;

/// What was asked for. The callback is on top of the stack.
#[derive(Default)]
struct Declaration {
    name: Vec<u8>,
    description: Option<Vec<u8>>,
    flags: Flags,
}

pub extern "C-unwind" fn register_function(mut lua: Lua) -> Results {
    if let Err(message) = register(&mut lua) {
        fail(&mut lua, message);
    }
    lua.results(0)
}

fn register(lua: &mut Lua) -> Result<(), &'static str> {
    let mut registered = lua.context().registered.borrow_mut();
    let (functions, names) =
        registered.as_mut().ok_or("redis.register_function can only be called on FUNCTION LOAD command")?;
    let Declaration { name, description, flags } = match lua.top() {
        1 => named_arguments(lua)?,
        2 => positional_arguments(lua)?,
        _ => return Err("wrong number of arguments to redis.register_function"),
    };
    if name.len() + description.as_ref().map_or(0, Vec::len) > MAX_TEXT_BYTES {
        return Err("function name and description are too long");
    }
    let name = identifier(&name)?;
    if !names.insert(name.to_ascii_lowercase()) {
        return Err("Function already exists in the library");
    }
    if functions.len() == MAX_FUNCTIONS {
        return Err("too many functions in the library");
    }
    functions.push(Function { name, description, flags, slot: lua.keep() });
    Ok(())
}

fn positional_arguments(lua: &Lua) -> Result<Declaration, &'static str> {
    let name = lua.bytes(1).ok_or("first argument to redis.register_function must be a string")?;
    if lua.kind(2) != Kind::Function {
        return Err("second argument to redis.register_function must be a function");
    }
    Ok(Declaration { name: name.into(), ..Declaration::default() })
}

fn named_arguments(lua: &mut Lua) -> Result<Declaration, &'static str> {
    if lua.kind(1) != Kind::Table {
        return Err("calling redis.register_function with a single argument is only applicable to \
                    Lua table (representing named arguments).");
    }
    let (mut name, mut description, mut callback) = (None, None, None);
    let mut flags = Flags::default();
    lua.push_nil();
    while lua.next(1) {
        let key = lua.bytes(2).ok_or("named argument key given to redis.register_function is not a string")?;
        let text = |problem| lua.bytes(3).map(<[u8]>::to_vec).ok_or(problem);
        match &key.to_ascii_lowercase()[..] {
            b"function_name" => {
                let problem = "function_name argument given to redis.register_function must be a string";
                name = Some(text(problem)?);
            }
            b"description" => {
                let problem = "description argument given to redis.register_function must be a string";
                description = Some(text(problem)?);
            }
            b"callback" if lua.kind(3) == Kind::Function => {
                callback = Some(String::from_utf8_lossy(key).into_owned());
            }
            b"callback" => {
                return Err("callback argument given to redis.register_function must be a function");
            }
            b"flags" => flags = read_flags(lua, 3)?,
            _ => return Err("unknown argument given to redis.register_function"),
        }
        lua.set_top(2);
    }
    let name = name.ok_or("redis.register_function must get a function name argument")?;
    lua.get_field(1, &callback.ok_or("redis.register_function must get a callback argument")?);
    Ok(Declaration { name, description, flags })
}

fn read_flags(lua: &mut Lua, table: i32) -> Result<Flags, &'static str> {
    if lua.kind(table) != Kind::Table {
        return Err("flags argument to redis.register_function must be a table representing function flags");
    }
    let mut flags = Flags::default();
    let mut position = 1;
    while lua.get_item(table, position) != Kind::Nil {
        let name = lua.bytes(-1).unwrap_or_default().to_ascii_lowercase();
        flags = flags.with(&name).ok_or("unknown flag given")?;
        lua.pop(1);
        position += 1;
    }
    Ok(flags)
}
