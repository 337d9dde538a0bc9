//! What Rust keeps beside an interpreter, for the functions that scripts call.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use ebb_resp::{OwnedRequest, Protocol, Reply};

use super::Lua;
use crate::functions::Function;

/// How much of the thread's stack a run may use. LuaJIT itself has no limit on nested C calls.
const STACK_BUDGET: usize = 512 * 1024;

/// Values that a native encoder may write between two polls, until its output is large.
const VALUES_PER_POLL: u32 = 4096;
const LARGE_OUTPUT_BYTES: usize = 1 << 20;

/// A larger buffer is freed after the run that needed it.
const KEPT_BUFFER_BYTES: usize = 16 * 1024;

pub const OUT_OF_MEMORY: &str = "not enough memory";

/// Why a run is being ended. A script cannot catch it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Killed,
    TimedOut,
    StackOverflow,
}

#[derive(Default)]
pub struct Context {
    /// The command being called and its reply, reused from call to call.
    pub call: RefCell<(OwnedRequest, Reply)>,
    pub protocol: Cell<Protocol>,
    /// The state of `math.random`.
    pub random: Cell<u64>,
    /// The functions of the library that is loading, if one is, and their names in lower case.
    pub registered: RefCell<Option<(Vec<Function>, HashSet<String>)>>,
    /// When to stop the run, on the server's clock.
    pub deadline: Cell<Option<Duration>>,
    pub(super) stop: Cell<Option<Stop>>,
    pub(super) stack_start: Cell<usize>,
    values: Cell<u32>,
}

impl Context {
    pub fn stopped(&self) -> bool {
        self.stop.get().is_some()
    }

    pub fn release_large_buffers(&self) {
        let mut call = self.call.borrow_mut();
        if call.0.allocated_bytes() + call.1.capacity() > KEPT_BUFFER_BYTES {
            *call = Default::default();
        }
    }
}

pub(super) fn stack_position() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr()
}

impl Lua<'_> {
    /// Ends the run if it was killed, is out of time, or has recursed too deeply.
    pub(super) fn poll(&self) {
        self.check_depth();
        let context = self.context();
        let Some(mut server) = self.try_server() else { return };
        let stop = match context.deadline.get() {
            _ if context.stopped() => context.stop.get(),
            Some(deadline) if server.clock() > deadline => Some(Stop::TimedOut),
            _ => server.interrupted().then_some(Stop::Killed),
        };
        if let Some(stop) = stop {
            self.stop(stop);
        }
    }

    pub fn check_depth(&self) {
        if self.context().stack_start.get().abs_diff(stack_position()) > STACK_BUDGET {
            self.stop(Stop::StackOverflow);
        }
    }

    /// Called for each value by code that has written `bytes` outside the interpreter. Tables may share
    /// their parts, so a small one can spell out to any size.
    #[inline]
    pub fn check_output(&self, bytes: usize) {
        if bytes > self.memory_limit() {
            self.raise(OUT_OF_MEMORY);
        }
        let values = &self.context().values;
        values.set(values.get().wrapping_add(1));
        if bytes > LARGE_OUTPUT_BYTES || values.get().is_multiple_of(VALUES_PER_POLL) {
            self.poll();
        }
    }
}
