//! The functions of the `redis` table.

use ebb_resp::number::DoubleText;
use ebb_resp::{OwnedRequest, Protocol};

use crate::convert::{push_error, push_reply, push_wrapped};
use crate::lua::{Kind, Lua, Native, OUT_OF_MEMORY, Results};
use crate::{LogLevel, Permission, Replication, Sha};

pub const NATIVES: &[(&str, Native)] = &[
    ("acl_check_cmd", acl_check_cmd),
    ("call", call),
    ("error_reply", error_reply),
    ("log", log),
    ("pcall", pcall),
    ("set_repl", set_repl),
    ("setresp", setresp),
    ("sha1hex", sha1hex),
    ("status_reply", status_reply),
];

/// The most that one command's arguments may come to, well within a request's 32-bit offsets.
const MAX_REQUEST_BYTES: usize = 1 << 31;

const BAD_ARGUMENTS: &[u8] = b"ERR wrong number or type of arguments";

/// Raises `{err = "ERR message"}`.
#[cold]
pub fn fail(lua: &mut Lua, message: &str) -> ! {
    push_error(lua, format!("ERR {message}").as_bytes());
    lua.raise_top()
}

extern "C-unwind" fn call(mut lua: Lua) -> Results {
    if !run_command(&mut lua) {
        lua.raise_top();
    }
    lua.results(1)
}

extern "C-unwind" fn pcall(mut lua: Lua) -> Results {
    run_command(&mut lua);
    lua.results(1)
}

/// Pushes the command's reply, and returns whether it succeeded.
fn run_command(lua: &mut Lua) -> bool {
    lua.check_not_stopped();
    let context = lua.context();
    let (request, reply) = &mut *context.call.borrow_mut();
    if let Err(message) = read_request(lua, request) {
        push_error(lua, format!("ERR {message}").as_bytes());
        return false;
    }
    reply.truncate(0);
    reply.protocol = context.protocol.get();
    reply.set_limit(lua.memory_limit());
    lua.server().call(request.as_request(), reply);
    if reply.overflowed() {
        lua.raise(OUT_OF_MEMORY);
    }
    push_reply(lua, &mut reply.as_bytes());
    !reply.as_bytes().starts_with(b"-")
}

fn read_request(lua: &Lua, request: &mut OwnedRequest) -> Result<(), &'static str> {
    let count = lua.top();
    if count == 0 {
        return Err("Please specify at least one argument for this redis lib call");
    }
    request.clear();
    let mut room = lua.memory_limit().min(MAX_REQUEST_BYTES);
    for position in 1..=count {
        match lua.kind(position) {
            Kind::String => {
                let bytes = lua.bytes(position).unwrap_or_default();
                room = room.checked_sub(bytes.len()).ok_or(OUT_OF_MEMORY)?;
                request.push(bytes);
            }
            // Lua's own 14 digits would lose precision. Adding zero drops the sign of `-0`.
            Kind::Number => request.push(DoubleText::new(lua.number(position) + 0.0).as_bytes()),
            _ => return Err("Lua redis lib command arguments must be strings or integers"),
        }
    }
    Ok(())
}

extern "C-unwind" fn acl_check_cmd(mut lua: Lua) -> Results {
    let mut request = OwnedRequest::default();
    if let Err(message) = read_request(&lua, &mut request) {
        fail(&mut lua, message);
    }
    let permission = lua.server().may_run(request.as_request());
    match permission {
        Permission::UnknownCommand => fail(&mut lua, "Invalid command passed to redis.acl_check_cmd()"),
        Permission::WrongArity => fail(&mut lua, "Wrong number of args for redis.acl_check_cmd()"),
        _ => lua.push_bool(permission == Permission::Allowed),
    }
    lua.results(1)
}

fn has_one_string(lua: &Lua) -> bool {
    lua.top() == 1 && lua.kind(1) == Kind::String
}

extern "C-unwind" fn error_reply(mut lua: Lua) -> Results {
    let text = if has_one_string(&lua) { lua.bytes_argument(1) } else { BAD_ARGUMENTS };
    let text = text.strip_prefix(b"-").unwrap_or(text).to_vec();
    push_error(&mut lua, &text);
    lua.results(1)
}

extern "C-unwind" fn status_reply(mut lua: Lua) -> Results {
    if has_one_string(&lua) {
        push_wrapped(&mut lua, "ok", |lua| lua.push_copy(1));
    } else {
        push_error(&mut lua, BAD_ARGUMENTS);
    }
    lua.results(1)
}

extern "C-unwind" fn sha1hex(mut lua: Lua) -> Results {
    if lua.top() != 1 {
        fail(&mut lua, "wrong number of arguments");
    }
    lua.push_bytes(Sha::of(lua.bytes(1).unwrap_or_default()));
    lua.results(1)
}

extern "C-unwind" fn log(mut lua: Lua) -> Results {
    if lua.top() < 2 {
        fail(&mut lua, "redis.log() requires two arguments or more.");
    }
    if !lua.is_numeric(1) {
        fail(&mut lua, "First argument must be a number (log level).");
    }
    let level = match lua.int_argument(1) {
        0 => LogLevel::Debug,
        1 => LogLevel::Verbose,
        2 => LogLevel::Notice,
        3 => LogLevel::Warning,
        _ => fail(&mut lua, "Invalid log level."),
    };
    let parts: Vec<_> = (2..=lua.top()).filter_map(|position| lua.bytes(position)).collect();
    lua.check_output(parts.iter().map(|part| part.len()).sum());
    lua.server().log(level, &parts.join(&b' '));
    lua.results(0)
}

extern "C-unwind" fn setresp(mut lua: Lua) -> Results {
    if lua.top() != 1 {
        fail(&mut lua, "redis.setresp() requires one argument.");
    }
    let protocol = match lua.number(1) as i64 {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => fail(&mut lua, "RESP version must be 2 or 3."),
    };
    lua.context().protocol.set(protocol);
    lua.results(0)
}

extern "C-unwind" fn set_repl(mut lua: Lua) -> Results {
    if lua.top() != 1 {
        fail(&mut lua, "redis.set_repl() requires one argument.");
    }
    let bits @ 0..=3 = lua.number(1) as i64 else {
        fail(&mut lua, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
    };
    lua.server().set_replication(Replication { aof: bits & 1 != 0, replicas: bits & 2 != 0 });
    lua.results(0)
}
