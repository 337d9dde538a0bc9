//! An interpreter's life: making it, counting its memory, entering it, and stopping what runs in it.
//!
//! LuaJIT's compiler starts only when its `jit` library is opened. That never happens here, so no memory is
//! ever mapped as executable.

use std::cell::{Cell, RefCell, RefMut};
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use super::context::stack_position;
use super::{Context, Kind, Lua, Results, Stop};
use crate::Server;

/// Bytecode instructions between two polls.
const POLL_INTERVAL: c_int = 1000;

/// Where the two functions that every entry needs stay, at the bottom of the main stack.
const HANDLER: c_int = 1;
const TRAMPOLINE: c_int = 2;

type Task<'a> = dyn FnMut(&mut Lua) + 'a;

/// Reached from any coroutine of the interpreter, as its allocator's data.
struct Shared {
    /// LuaJIT's own allocator. It keeps addresses within 47 bits, which the VM needs and `malloc` does not
    /// promise on ARM.
    allocator: (ffi::lua_Alloc, *mut c_void),
    used: Cell<usize>,
    limit: Cell<usize>,
    /// These two are set only while `State::enter` borrows what they point to.
    server: RefCell<Option<NonNull<dyn Server>>>,
    task: Cell<Option<NonNull<Task<'static>>>>,
    location: Cell<Option<(Vec<u8>, i32)>>,
    context: Context,
}

/// An error that nothing in Lua caught.
pub struct Failure {
    /// The message, or the `err` field of a table.
    pub text: Vec<u8>,
    /// Whether a table was raised, whose text starts with an error code.
    pub has_code: bool,
    /// Whether it is the error reply of a command.
    pub from_command: bool,
    /// The chunk and line that raised it.
    pub location: Option<(Vec<u8>, i32)>,
    pub stop: Option<Stop>,
}

pub struct State {
    raw: *mut ffi::lua_State,
    shared: NonNull<Shared>,
}

// SAFETY: the interpreter and `Shared` are reached only through this owner and use no thread-local state.
// The borrowed server and task are gone before `enter` returns.
unsafe impl Send for State {}

impl State {
    /// An interpreter with the base, string, table, math and bit libraries; none if memory is short.
    pub fn new() -> Option<Self> {
        // SAFETY: the state is checked for null, and `shared` lives until `drop` has taken `allocate` out again.
        let mut state = unsafe {
            let raw = NonNull::new(ffi::luaL_newstate())?.as_ptr();
            let mut arena = ptr::null_mut();
            let allocator = ffi::lua_getallocf(raw, &mut arena);
            let used = ffi::lua_gc(raw, ffi::LUA_GCCOUNT, 0) * 1024 + ffi::lua_gc(raw, ffi::LUA_GCCOUNTB, 0);
            let shared = NonNull::from(Box::leak(Box::new(Shared {
                allocator: (allocator, arena),
                used: Cell::new(used as usize),
                limit: Cell::new(usize::MAX),
                server: RefCell::new(None),
                task: Cell::new(None),
                location: Cell::new(None),
                context: Context::default(),
            })));
            ffi::lua_setallocf(raw, allocate, shared.as_ptr().cast());
            ffi::lua_sethook(raw, Some(hook), ffi::LUA_MASKCOUNT, POLL_INTERVAL);
            Self { raw, shared }
        };
        state.lua().push_native(record_location);
        state.lua().push_native(trampoline);
        let open = |lua: &mut Lua| {
            use ffi::{luaopen_base, luaopen_bit, luaopen_math, luaopen_string, luaopen_table};
            for open in [luaopen_base, luaopen_string, luaopen_table, luaopen_math, luaopen_bit] {
                // SAFETY: each is a Lua C function that takes no arguments.
                unsafe { ffi::lua_pushcfunction(lua.raw(), open) };
                lua.call(0, 0);
            }
        };
        state.enter(None, usize::MAX, open).ok()?;
        Some(state)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it lives as long as `self`, and is only ever borrowed as shared.
        unsafe { self.shared.as_ref() }
    }

    fn lua(&mut self) -> Lua<'_> {
        // SAFETY: the state is live, and `self` stays borrowed, so this is the only handle.
        unsafe { Lua::new(self.raw) }
    }

    pub fn context(&self) -> &Context {
        &self.shared().context
    }

    pub fn used_bytes(&self) -> usize {
        self.shared().used.get()
    }

    /// Runs `task` on an empty stack, catching any Lua error. Allocation fails beyond `memory_limit`.
    pub fn enter<T>(
        &mut self,
        server: Option<&mut dyn Server>,
        memory_limit: usize,
        mut task: impl FnMut(&mut Lua) -> T,
    ) -> Result<T, Failure> {
        let mut result = None;
        let task: &mut Task = &mut |lua| result = Some(task(lua));
        let shared = self.shared();
        shared.context.stack_start.set(stack_position());
        shared.limit.set(memory_limit);
        // SAFETY: the casts only erase lifetimes. Both pointers are cleared before the borrows end, since
        // `lua_pcall` always returns. The two functions are where `new` left them.
        let status = unsafe {
            use std::mem::transmute;
            shared.task.set(Some(transmute::<&mut Task, NonNull<Task<'static>>>(task)));
            shared.server.replace(server.map(|server| transmute::<&mut dyn Server, NonNull<dyn Server>>(server)));
            ffi::lua_pushvalue(self.raw, TRAMPOLINE);
            let status = ffi::lua_pcall(self.raw, 0, 0, HANDLER);
            shared.task.set(None);
            shared.server.replace(None);
            status
        };
        shared.limit.set(usize::MAX);
        result.filter(|_| status == ffi::LUA_OK).ok_or_else(|| self.take_failure())
    }

    /// Describes the error on top of the stack, and makes the interpreter ready for the next entry.
    #[cold]
    fn take_failure(&mut self) -> Failure {
        // SAFETY: the state is live.
        unsafe { ffi::lua_sethook(self.raw, Some(hook), ffi::LUA_MASKCOUNT, POLL_INTERVAL) };
        let (location, stop) = (self.shared().location.take(), self.context().stop.take());
        let mut lua = self.lua();
        let error = lua.top();
        let has_code = lua.kind(error) == Kind::Table;
        let mut from_command = false;
        if has_code {
            lua.get_field(error, "ignore_error_stats_update");
            from_command = lua.is_true(-1);
            lua.get_field(error, "err");
        }
        let text = match (lua.bytes(-1), lua.kind(-1)) {
            (Some(text), _) => text,
            _ if has_code => b"ERR unknown error",
            (_, Kind::Boolean) if lua.is_true(-1) => b"true",
            (_, Kind::Boolean) => b"false",
            (_, kind) => kind.name().as_bytes(),
        }
        .to_vec();
        lua.set_top(TRAMPOLINE);
        Failure { text, has_code, from_command, location, stop }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let (allocator, arena) = self.shared().allocator;
        // SAFETY: nothing runs in the state, and nothing refers to `shared` once the allocator is put back.
        // LuaJIT unmaps its arena only when it finds its own allocator in place.
        unsafe {
            ffi::lua_sethook(self.raw, None, 0, 0);
            ffi::lua_setallocf(self.raw, allocator, arena);
            ffi::lua_close(self.raw);
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

impl<'a> Lua<'a> {
    #[inline]
    fn shared(&self) -> &'a Shared {
        let mut shared = ptr::null_mut();
        // SAFETY: every handle is into a `State`, which made `Shared` its allocator's data and outlives `'a`.
        unsafe {
            ffi::lua_getallocf(self.raw(), &mut shared);
            &*shared.cast()
        }
    }

    #[inline]
    pub fn context(&self) -> &'a Context {
        &self.shared().context
    }

    #[inline]
    pub fn memory_limit(&self) -> usize {
        self.shared().limit.get()
    }

    #[inline]
    pub(super) fn try_server(&self) -> Option<RefMut<'a, dyn Server>> {
        RefMut::filter_map(self.shared().server.borrow_mut(), |server| {
            // SAFETY: `enter` holds the borrow for as long as the pointer is set, and the cell keeps it unique.
            server.as_mut().map(|server| unsafe { server.as_mut() })
        })
        .ok()
    }

    #[inline]
    pub fn server(&self) -> RefMut<'a, dyn Server> {
        self.try_server().expect("a script runs only with a server")
    }

    /// Ends the run. From here on every instruction raises again, so `pcall` cannot keep a script alive.
    pub(super) fn stop(&self, stop: Stop) -> ! {
        self.context().stop.set(Some(stop));
        // SAFETY: the state is live.
        unsafe { ffi::lua_sethook(self.raw(), Some(hook), ffi::LUA_MASKCOUNT, 1) };
        self.push_nil();
        self.raise_top()
    }

    /// Goes on ending the run, if it is being ended.
    #[inline]
    pub fn check_not_stopped(&self) {
        if let Some(stop) = self.context().stop.get() {
            self.stop(stop);
        }
    }
}

unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: `State::new` registered this function with a `Shared` as its data.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let used = (shared.used.get() - old_size).saturating_add(new_size);
    if new_size > old_size && used > shared.limit.get() {
        return ptr::null_mut();
    }
    let (allocator, arena) = shared.allocator;
    // SAFETY: LuaJIT's request goes unchanged to the allocator that owns all its blocks.
    let block = unsafe { allocator(arena, block, old_size, new_size) };
    if !block.is_null() || new_size == 0 {
        shared.used.set(used);
    }
    block
}

unsafe extern "C-unwind" fn hook(raw: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: LuaJIT passes the running coroutine. Polling only ever adds to its stack.
    unsafe { Lua::new(raw) }.poll();
}

extern "C-unwind" fn trampoline(mut lua: Lua) -> Results {
    if let Some(mut task) = lua.shared().task.take() {
        // SAFETY: `enter` holds the borrow while the pointer is set, and taking it makes this the only use.
        unsafe { task.as_mut()(&mut lua) };
    }
    lua.results(0)
}

/// The error handler: notes the innermost line of the user's code, before the stack unwinds.
extern "C-unwind" fn record_location(lua: Lua) -> Results {
    const LEVELS_SEARCHED: c_int = 16;
    // SAFETY: all zeros is a valid `lua_Debug`. `lua_getinfo` gets one that `lua_getstack` has filled, and
    // points `source` at a string that lives as long as the frame.
    let location = (1..LEVELS_SEARCHED).find_map(|level| unsafe {
        let mut frame: ffi::lua_Debug = std::mem::zeroed();
        let has_line = ffi::lua_getstack(lua.raw(), level, &mut frame) != 0
            && ffi::lua_getinfo(lua.raw(), c"Sl".as_ptr(), &mut frame) != 0
            && frame.currentline > 0;
        has_line
            .then(|| CStr::from_ptr(frame.source))
            .filter(|&source| source != crate::libs::PRELUDE_NAME)
            .map(|source| (source.to_bytes().to_vec(), frame.currentline))
    });
    lua.shared().location.set(location);
    lua.results(1)
}
