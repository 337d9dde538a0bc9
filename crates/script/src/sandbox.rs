//! An interpreter with Redis's environment, made on first use, and the running of code in it.

use std::ffi::CStr;
use std::time::Duration;

use ebb_resp::{Protocol, Reply, Request};

use crate::convert::{before_nul, write_reply};
use crate::functions::Function;
use crate::libs::{self, Environment};
use crate::lua::{Failure, Lua, OUT_OF_MEMORY, Slot, State, Stop};
use crate::{Error, Flags, Server, Sha, dialect};

/// Growth beyond the live bytes that is left to LuaJIT's incremental collector. That one works only while
/// scripts allocate, so more than this is collected as soon as a run ends.
const GARBAGE_ALLOWANCE: usize = 256 * 1024;

/// Which family of commands an interpreter serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Scripts,
    Functions,
}

impl Mode {
    fn chunk_name(self) -> &'static CStr {
        match self {
            Self::Scripts => c"@user_script",
            Self::Functions => c"@user_function",
        }
    }
}

pub struct Sandbox {
    mode: Mode,
    seed: u32,
    pub memory_limit: usize,
    vm: Option<Vm>,
}

struct Vm {
    state: State,
    environment: Environment,
    /// What the last full collection left.
    live_bytes: usize,
}

impl Sandbox {
    pub fn new(mode: Mode, memory_limit: usize, seed: u32) -> Self {
        Self { mode, seed, memory_limit, vm: None }
    }

    pub fn used_bytes(&self) -> usize {
        self.vm.as_ref().map_or(0, |vm| vm.state.used_bytes())
    }

    /// Frees the interpreter, and with it every slot.
    pub fn close(&mut self) {
        if let Some(vm) = self.vm.take() {
            // The next one must not repeat this one's random numbers.
            self.seed = (vm.state.context().random.get() >> 16) as u32;
        }
    }

    fn vm(&mut self) -> Result<&mut Vm, Error> {
        if self.vm.is_none() {
            self.vm = Vm::new(self.mode, self.seed);
        }
        Ok(self.vm.as_mut().ok_or(OUT_OF_MEMORY)?)
    }

    pub fn compile(&mut self, source: &[u8]) -> Result<Slot, Error> {
        let (mode, limit) = (self.mode, self.memory_limit);
        let compiled = self.vm()?.enter(None, limit, |lua| {
            if !dialect::compile(lua, source, mode.chunk_name()) {
                lua.raise_top();
            }
            lua.keep()
        });
        compiled.map_err(|failure| match mode {
            Mode::Scripts => Error::new(&[b"Error compiling script (new function): ", &failure.text]),
            Mode::Functions => Error::new(&[b"Error compiling function: ", &failure.text]),
        })
    }

    pub fn release(&mut self, slots: impl IntoIterator<Item = Slot>) {
        let mut slots = slots.into_iter();
        if let Some(vm) = &mut self.vm {
            vm.maintain(|lua| slots.by_ref().for_each(|slot| lua.release(slot)));
        }
    }

    /// Runs a library's source, and returns the functions that it registered.
    pub fn load_library(
        &mut self,
        server: &mut dyn Server,
        source: &[u8],
        timeout: Option<Duration>,
    ) -> Result<Vec<Function>, Error> {
        let chunk = self.compile(source)?;
        let limit = self.memory_limit;
        let vm = self.vm()?;
        let environment = vm.environment;
        vm.state.context().deadline.set(timeout.map(|timeout| server.clock() + timeout));
        vm.state.context().registered.replace(Some(Default::default()));
        let result = vm.enter(Some(server), limit, |lua| {
            environment.set_loading(lua, true);
            lua.push_kept(chunk);
            lua.call(0, 0);
        });
        vm.maintain(|lua| environment.set_loading(lua, false));
        vm.state.context().deadline.set(None);
        let (functions, _) = vm.state.context().registered.take().unwrap_or_default();
        self.release([chunk]);
        if let Err(failure) = result {
            self.release(functions.iter().map(|function| function.slot));
            let text = error_text(&failure, Mode::Functions);
            return Err(Error::new(&[b"Error registering functions: ", &text]));
        }
        Ok(functions)
    }
}

impl Vm {
    fn new(mode: Mode, seed: u32) -> Option<Self> {
        let mut state = State::new()?;
        let install = |lua: &mut Lua| {
            let environment = libs::install(lua, mode, seed);
            lua.collect_garbage();
            environment
        };
        let environment = state.enter(None, usize::MAX, install).ok()?;
        Some(Self { live_bytes: state.used_bytes(), state, environment })
    }

    fn enter<T>(
        &mut self,
        server: Option<&mut dyn Server>,
        limit: usize,
        task: impl FnMut(&mut Lua) -> T,
    ) -> Result<T, Failure> {
        let result = self.state.enter(server, limit, task);
        if result.is_err() {
            let environment = self.environment;
            self.maintain(|lua| environment.clear_arguments(lua));
        }
        self.state.context().release_large_buffers();
        // LuaJIT does not collect when an allocation fails, so garbage must not be left to crowd the limit.
        let room = limit.saturating_sub(self.live_bytes);
        let allowance = (self.live_bytes + GARBAGE_ALLOWANCE).min(room / 2);
        if self.state.used_bytes() > self.live_bytes + allowance {
            self.collect_garbage();
        }
        result
    }

    fn collect_garbage(&mut self) {
        // Each cycle only halves the stack, the string table and the buffer that one big run has grown.
        loop {
            let before = self.state.used_bytes();
            self.maintain(|lua| lua.collect_garbage());
            self.live_bytes = self.state.used_bytes();
            if self.live_bytes >= before - before / 8 {
                return;
            }
        }
    }

    /// Does upkeep, which runs no Lua code and which the memory limit must not refuse.
    fn maintain(&mut self, task: impl FnMut(&mut Lua)) {
        // Only the system's running out of memory can fail it, and that leaves no worse than garbage.
        let _ = self.state.enter(None, usize::MAX, task);
    }
}

/// How a run ended, for the server's error statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Value,
    /// The reply is an error that the script made.
    Error,
    /// The reply is an error that came from [`Server::call`], and so has been counted once already.
    CommandError,
}

pub(crate) enum Name<'a> {
    Script(Sha),
    Function(&'a str),
}

/// A compiled script or function, ready to run.
pub struct Program<'a> {
    pub(crate) sandbox: &'a mut Sandbox,
    pub(crate) slot: Slot,
    pub(crate) flags: Option<Flags>,
    pub(crate) name: Name<'a>,
}

impl Program<'_> {
    /// None for a script without a `#!` line, whose commands are checked one by one as it calls them.
    pub fn flags(&self) -> Option<Flags> {
        self.flags
    }

    /// A script's SHA-1, or a function's name as it was registered.
    pub fn name(&self) -> &[u8] {
        match &self.name {
            Name::Script(sha) => sha.as_ref(),
            Name::Function(name) => name.as_bytes(),
        }
    }

    /// Runs it and writes exactly one reply. The first `key_count` of `arguments` are keys.
    pub fn run(&mut self, server: &mut dyn Server, arguments: Request, key_count: usize, reply: &mut Reply) -> Outcome {
        let Sandbox { mode, memory_limit, .. } = *self.sandbox;
        let vm = self.sandbox.vm.as_mut().expect("a compiled program has an interpreter");
        let (environment, slot, start) = (vm.environment, self.slot, reply.len());
        vm.state.context().protocol.set(Protocol::Resp2);
        let result = vm.enter(Some(server), memory_limit, |lua| {
            lua.push_kept(slot);
            push_strings(lua, arguments.iter().take(key_count));
            push_strings(lua, arguments.skip(key_count).iter());
            if mode == Mode::Scripts {
                environment.set_arguments(lua);
                lua.call(0, 1);
                environment.clear_arguments(lua);
            } else {
                lua.call(2, 1);
            }
            lua.check_not_stopped();
            write_reply(lua, reply);
            if reply.as_bytes().get(start) != Some(&b'-') {
                return Outcome::Value;
            }
            lua.get_field(1, "ignore_error_stats_update");
            if lua.is_true(-1) { Outcome::CommandError } else { Outcome::Error }
        });
        result.unwrap_or_else(|failure| {
            reply.truncate(start);
            reply.error(self.describe(&failure, mode));
            if failure.from_command { Outcome::CommandError } else { Outcome::Error }
        })
    }

    fn describe(&self, failure: &Failure, mode: Mode) -> Vec<u8> {
        let text = error_text(failure, mode);
        let Some((chunk, line)) = &failure.location else { return text };
        let line = line.to_string();
        [&text[..], b" script: ", self.name(), b", on ", chunk, b":", line.as_bytes(), b"."].concat()
    }
}

fn push_strings<'a>(lua: &mut Lua, strings: impl ExactSizeIterator<Item = &'a [u8]>) {
    lua.push_table(strings.len(), 0);
    let table = lua.top();
    for (position, string) in (1..).zip(strings) {
        lua.push_bytes(string);
        lua.set_item(table, position);
    }
}

fn error_text(failure: &Failure, mode: Mode) -> Vec<u8> {
    match (failure.stop, mode) {
        (Some(Stop::Killed), Mode::Scripts) => b"ERR Script killed by user with SCRIPT KILL...".into(),
        (Some(Stop::Killed), _) => b"ERR Script killed by user with FUNCTION KILL...".into(),
        (Some(Stop::TimedOut), _) => b"ERR FUNCTION LOAD timeout".into(),
        (Some(Stop::StackOverflow), _) => b"ERR C stack overflow".into(),
        (None, _) if failure.has_code => before_nul(&failure.text).into(),
        (None, _) => [b"ERR ", before_nul(&failure.text)].concat(),
    }
}
