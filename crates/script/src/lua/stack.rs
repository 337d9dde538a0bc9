//! The stack of one call into Rust.
//!
//! Three rules make it safe. Every index and table type is checked before LuaJIT sees it. A push needs no
//! room, since LuaJIT grows the stack or raises an error. Whatever can remove a value takes `&mut self`, so a
//! borrowed string stays anchored. Any method may raise a Lua error, which unwinds and runs destructors.

use std::ffi::{CStr, CString, c_char, c_int};
use std::marker::PhantomData;

use mlua_sys as ffi;

unsafe extern "C-unwind" {
    /// LuaJIT's own, which applies `mode` in the parser. `mlua-sys` only imitates it.
    fn luaL_loadbufferx(
        state: *mut ffi::lua_State,
        source: *const c_char,
        len: usize,
        name: *const c_char,
        mode: *const c_char,
    ) -> c_int;
}

/// Indices count from 1 at the first argument, or from -1 at the top.
#[repr(transparent)]
pub struct Lua<'a>(*mut ffi::lua_State, PhantomData<&'a ()>);

/// How many values a native function returns, from the top of its stack.
#[repr(transparent)]
pub struct Results(c_int);

/// A function that Lua can call.
pub type Native = extern "C-unwind" fn(Lua) -> Results;

/// A value that is kept until it is released.
#[derive(Clone, Copy)]
pub struct Slot(c_int);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Also an argument that was not given.
    Nil,
    Boolean,
    /// `cjson.null`, the one light userdata that scripts see.
    Null,
    Number,
    String,
    Table,
    Function,
    Thread,
    Userdata,
}

impl Kind {
    #[inline]
    fn from_code(code: c_int) -> Self {
        match code {
            ffi::LUA_TNIL | ffi::LUA_TNONE => Self::Nil,
            ffi::LUA_TBOOLEAN => Self::Boolean,
            ffi::LUA_TLIGHTUSERDATA => Self::Null,
            ffi::LUA_TNUMBER => Self::Number,
            ffi::LUA_TSTRING => Self::String,
            ffi::LUA_TTABLE => Self::Table,
            ffi::LUA_TFUNCTION => Self::Function,
            ffi::LUA_TTHREAD => Self::Thread,
            _ => Self::Userdata,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
            Self::Null | Self::Userdata => "userdata",
        }
    }
}

/// Reading values.
impl Lua<'_> {
    /// # Safety
    /// `raw` must be a live coroutine of a `State`, and no other handle on its frame may be in use.
    pub(super) unsafe fn new(raw: *mut ffi::lua_State) -> Self {
        Self(raw, PhantomData)
    }

    pub(super) fn raw(&self) -> *mut ffi::lua_State {
        self.0
    }

    #[inline]
    pub fn top(&self) -> i32 {
        // SAFETY: the state is live.
        unsafe { ffi::lua_gettop(self.0) }
    }

    /// An index that LuaJIT may read. Past the top it reads nothing, and answers nil.
    #[inline]
    fn readable(&self, index: i32) -> c_int {
        assert!(index > 0 || (index > ffi::LUA_REGISTRYINDEX && (-self.top()..0).contains(&index)));
        index
    }

    /// The index of a table, counted from the bottom.
    #[inline]
    fn table(&self, index: i32) -> c_int {
        assert!(self.kind(index) == Kind::Table);
        if index > 0 { index } else { self.top() + index + 1 }
    }

    #[inline]
    pub fn kind(&self, index: i32) -> Kind {
        // SAFETY: the index is checked.
        Kind::from_code(unsafe { ffi::lua_type(self.0, self.readable(index)) })
    }

    #[inline]
    pub fn is_true(&self, index: i32) -> bool {
        // SAFETY: the index is checked.
        unsafe { ffi::lua_toboolean(self.0, self.readable(index)) != 0 }
    }

    pub fn is_lua_function(&self, index: i32) -> bool {
        // SAFETY: `kind` has checked the index.
        self.kind(index) == Kind::Function && unsafe { ffi::lua_iscfunction(self.0, index) == 0 }
    }

    /// Whether it is a number, or a string that spells one.
    pub fn is_numeric(&self, index: i32) -> bool {
        // SAFETY: the index is checked.
        unsafe { ffi::lua_isnumber(self.0, self.readable(index)) != 0 }
    }

    /// Zero for what is not numeric.
    #[inline]
    pub fn number(&self, index: i32) -> f64 {
        // SAFETY: the index is checked.
        unsafe { ffi::lua_tonumber(self.0, self.readable(index)) }
    }

    /// A string, or a number, which turns into its text in place.
    #[inline]
    pub fn bytes(&self, index: i32) -> Option<&[u8]> {
        let mut len = 0;
        // SAFETY: the index is checked. Strings never move, and this one stays on the stack while `self` is
        // borrowed.
        unsafe {
            let start = ffi::lua_tolstring(self.0, self.readable(index), &mut len);
            (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), len))
        }
    }

    pub fn number_argument(&self, position: i32) -> f64 {
        // SAFETY: the index is checked.
        unsafe { ffi::luaL_checknumber(self.0, self.readable(position)) }
    }

    pub fn int_argument(&self, position: i32) -> i64 {
        self.number_argument(position) as i64
    }

    pub fn optional_int_argument(&self, position: i32) -> Option<i64> {
        (self.kind(position) != Kind::Nil).then(|| self.int_argument(position))
    }

    pub fn bytes_argument(&self, position: i32) -> &[u8] {
        self.bytes(position).unwrap_or_else(|| {
            let found = if position > self.top() { "no value" } else { self.kind(position).name() };
            self.bad_argument(position, &format!("string expected, got {found}"))
        })
    }
}

/// Adding and removing values.
impl Lua<'_> {
    #[inline]
    pub fn push_nil(&self) {
        // SAFETY: the state is live.
        unsafe { ffi::lua_pushnil(self.0) }
    }

    pub fn push_null(&self) {
        // SAFETY: the state is live.
        unsafe { ffi::lua_pushlightuserdata(self.0, std::ptr::null_mut()) }
    }

    #[inline]
    pub fn push_bool(&self, value: bool) {
        // SAFETY: the state is live.
        unsafe { ffi::lua_pushboolean(self.0, value.into()) }
    }

    #[inline]
    pub fn push_number(&self, value: f64) {
        // SAFETY: the state is live, and LuaJIT replaces a NaN whose payload could pass for a pointer.
        unsafe { ffi::lua_pushnumber(self.0, value) }
    }

    #[inline]
    pub fn push_bytes(&self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        // SAFETY: LuaJIT copies the bytes, and does not read the pointer of an empty slice.
        unsafe { ffi::lua_pushlstring_(self.0, bytes.as_ptr().cast(), bytes.len()) }
    }

    /// Pushes a table with room for `items` and `fields`.
    #[inline]
    pub fn push_table(&self, items: usize, fields: u8) {
        // LuaJIT refuses an array part much larger than this.
        let items = items.min(1 << 26) as c_int;
        // SAFETY: neither size is negative.
        unsafe { ffi::lua_createtable(self.0, items, fields.into()) }
    }

    #[inline]
    pub fn push_copy(&self, index: i32) {
        // SAFETY: the index is checked.
        unsafe { ffi::lua_pushvalue(self.0, self.readable(index)) }
    }

    pub fn push_native(&mut self, native: Native) {
        self.push_closure(native, 0);
    }

    /// Pops `upvalues` values, and pushes a function that holds them.
    pub fn push_closure(&mut self, native: Native, upvalues: u8) {
        assert!(i32::from(upvalues) <= self.top());
        // SAFETY: `Lua` and `Results` are transparent over the C function's argument and result.
        unsafe {
            let function = std::mem::transmute::<Native, ffi::lua_CFunction>(native);
            ffi::lua_pushcclosure(self.0, function, upvalues.into());
        }
    }

    /// Pushes a value that the running function holds, counting from 1.
    pub fn push_upvalue(&self, position: u8) {
        assert!(position > 0);
        // SAFETY: a native function is running, and an upvalue that it lacks reads as nil.
        unsafe { ffi::lua_pushvalue(self.0, ffi::lua_upvalueindex(position.into())) }
    }

    /// Drops the values above `top`.
    #[inline]
    pub fn set_top(&mut self, top: i32) {
        assert!((0..=self.top()).contains(&top));
        // SAFETY: the new top is within the frame.
        unsafe { ffi::lua_settop(self.0, top) }
    }

    #[inline]
    pub fn pop(&mut self, count: i32) {
        self.set_top(self.top() - count);
    }

    /// Pops a value and keeps it.
    pub fn keep(&mut self) -> Slot {
        self.readable(-1);
        // SAFETY: there is a value to pop.
        Slot(unsafe { ffi::luaL_ref(self.0, ffi::LUA_REGISTRYINDEX) })
    }

    #[inline]
    pub fn push_kept(&self, slot: Slot) {
        // SAFETY: the registry is a table, and any key may be read.
        unsafe { ffi::lua_rawgeti_(self.0, ffi::LUA_REGISTRYINDEX, slot.0) }
    }

    pub fn release(&mut self, slot: Slot) {
        // SAFETY: the registry is a table, and any key may be written.
        unsafe { ffi::luaL_unref(self.0, ffi::LUA_REGISTRYINDEX, slot.0) }
    }
}

/// Tables. Nothing here consults a metatable.
impl Lua<'_> {
    /// Pushes `table[position]`.
    #[inline]
    pub fn get_item(&self, table: i32, position: i32) -> Kind {
        // SAFETY: the table is checked.
        Kind::from_code(unsafe { ffi::lua_rawgeti(self.0, self.table(table), position.into()) })
    }

    /// Pushes `table[name]`.
    #[inline]
    pub fn get_field(&self, table: i32, name: &str) -> Kind {
        let table = self.table(table);
        self.push_bytes(name);
        // SAFETY: the table is checked, and the value replaced is the key just pushed.
        Kind::from_code(unsafe { ffi::lua_rawget(self.0, table) })
    }

    /// Pops a value into `table[position]`.
    #[inline]
    pub fn set_item(&mut self, table: i32, position: i32) {
        // SAFETY: the table is checked, so the stack is not empty.
        unsafe { ffi::lua_rawseti_(self.0, self.table(table), position) }
    }

    /// Pops a value, and then its key, into `table`.
    #[inline]
    pub fn set_pair(&mut self, table: i32) {
        self.readable(-2);
        // SAFETY: the table, key and value are there.
        unsafe { ffi::lua_rawset(self.0, self.table(table)) }
    }

    /// Pops a key and pushes the pair that follows it, or nothing at the end. Nil starts the walk.
    #[inline]
    pub fn next(&mut self, table: i32) -> bool {
        // SAFETY: the table is checked, so the stack is not empty. A foreign key raises an error.
        unsafe { ffi::lua_next(self.0, self.table(table)) != 0 }
    }

    /// Pushes a value's metatable, if it has one.
    pub fn get_metatable(&self, index: i32) -> bool {
        // SAFETY: the index is checked.
        unsafe { ffi::lua_getmetatable(self.0, self.readable(index)) != 0 }
    }

    /// Pops a table, and makes it the metatable of `table`.
    pub fn set_metatable(&mut self, table: i32) {
        self.table(-1);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.0, self.table(table)) };
    }

    /// Pops a table, and makes it the globals of all that is compiled from now on.
    pub fn set_globals(&mut self) {
        self.table(-1);
        // SAFETY: the top is a table.
        unsafe { ffi::lua_replace(self.0, ffi::LUA_GLOBALSINDEX) }
    }
}

/// Calls and errors.
impl Lua<'_> {
    /// Pushes the function that `source` compiles to, or else a message. Bytecode is refused.
    pub fn compile(&self, source: &[u8], name: &CStr) -> bool {
        let (start, len) = (source.as_ptr().cast(), source.len());
        // SAFETY: the pointers are valid for the call.
        unsafe { luaL_loadbufferx(self.0, start, len, name.as_ptr(), c"t".as_ptr()) == ffi::LUA_OK }
    }

    /// Pops the arguments and the function below them, and pushes its results.
    #[inline]
    pub fn call(&mut self, arguments: u8, results: u8) {
        self.readable(-1 - i32::from(arguments));
        // SAFETY: the function and its arguments are there.
        unsafe { ffi::lua_call(self.0, arguments.into(), results.into()) }
    }

    /// Hands the running call, with its stack, to the library function in the first upvalue. Errors then name
    /// the script's line, as they would not if the function were called anew.
    pub fn delegate(self) -> Results {
        // SAFETY: a C function without upvalues needs nothing of its frame but the arguments.
        unsafe {
            let function = ffi::lua_tocfunction(self.0, ffi::lua_upvalueindex(1));
            assert!(ffi::lua_getupvalue(self.0, ffi::lua_upvalueindex(1), 1).is_null());
            Results(function.expect("the upvalue is a C function")(self.0))
        }
    }

    #[inline]
    pub fn results(self, count: i32) -> Results {
        assert!((0..=self.top()).contains(&count));
        Results(count)
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: the state is live.
        unsafe { ffi::lua_gc(self.0, ffi::LUA_GCCOLLECT, 0) };
    }

    pub fn raise_top(&self) -> ! {
        self.readable(-1);
        // SAFETY: there is a value to raise, and every frame up to the catch may unwind.
        unsafe { ffi::lua_error(self.0) }
    }

    /// Raises a message that starts with the caller's chunk and line.
    #[cold]
    pub fn raise(&self, message: impl AsRef<[u8]>) -> ! {
        // SAFETY: the two values that are joined have just been pushed.
        unsafe {
            ffi::luaL_where(self.0, 1);
            self.push_bytes(message);
            ffi::lua_concat(self.0, 2);
        }
        self.raise_top()
    }

    #[cold]
    pub fn bad_argument(&self, position: i32, problem: &str) -> ! {
        assert!(position >= 0);
        let problem = CString::new(problem).unwrap_or_default();
        // SAFETY: the position is only printed, and the text is valid for the call.
        unsafe { ffi::luaL_argerror(self.0, position, problem.as_ptr()) };
        unreachable!("luaL_argerror raises")
    }
}
