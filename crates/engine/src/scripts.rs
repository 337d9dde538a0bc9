//! The Lua interpreters that all workers share, and what others may know of a script while it runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::OwnedRequest;
use ebb_script::{Flags as ScriptFlags, Scripting};

use crate::command::Call;
use crate::error::Error;
use crate::host::Nanos;
use crate::memory::Memory;
use crate::sync::{AtomicU8, Mutex};

pub const UNDECIDED: u8 = 0;
pub const HAS_WRITTEN: u8 = 1;
pub const KILLED: u8 = 2;

/// A script that has run past `busy-reply-threshold`.
pub struct Overdue {
    pub is_function: bool,
    pub request: OwnedRequest,
    pub started: Nanos,
    /// A script either writes or is killed, whichever comes first, so that no write is left half done.
    pub fate: AtomicU8,
}

impl Overdue {
    /// Returns whether this is the script's fate.
    pub fn seal(&self, fate: u8) -> bool {
        self.fate.compare_exchange(UNDECIDED, fate, Relaxed, Relaxed).err().is_none_or(|sealed| sealed == fate)
    }
}

/// What can be known of the interpreters while one is running.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub scripts: usize,
    pub functions: usize,
    pub libraries: usize,
    pub evictions: u64,
    pub script_bytes: usize,
    pub function_bytes: usize,
}

pub struct Scripts {
    /// Locked only by a worker that holds every shard, so nobody waits for it.
    scripting: Mutex<Scripting>,
    figures: Mutex<Figures>,
    /// The script that has run past its time.
    pub overdue: Mutex<Option<Arc<Overdue>>>,
}

impl Scripts {
    pub fn new(seed: u32) -> Self {
        Self { scripting: Mutex::new(Scripting::new(0, seed)), figures: Mutex::default(), overdue: Mutex::default() }
    }

    pub fn figures(&self) -> Figures {
        *self.figures.lock()
    }

    /// The code of each function library. Every shard must be held.
    pub fn libraries(&self, mut visit: impl FnMut(&[u8])) {
        self.scripting.lock().functions.libraries().for_each(|library| visit(&library.code));
    }

    /// The one way to the interpreters, which keeps their memory capped and counted.
    pub fn with<T>(&self, memory: &Memory, maxmemory: usize, action: impl FnOnce(&mut Scripting) -> T) -> T {
        let mut scripting = self.scripting.lock();
        scripting.set_memory_limit(match maxmemory {
            0 => 1 << 30,
            limit => (limit / 2).clamp(64 << 20, 1 << 30),
        });
        let before = scripting.vm_bytes();
        let result = action(&mut scripting);
        memory.lua.add(scripting.vm_bytes() as isize - before as isize);
        let Scripting { scripts, functions } = &*scripting;
        *self.figures.lock() = Figures {
            scripts: scripts.count(),
            functions: functions.count(),
            libraries: functions.libraries().len(),
            evictions: scripts.evictions(),
            script_bytes: scripts.vm_bytes(),
            function_bytes: functions.vm_bytes(),
        };
        result
    }

    pub fn busy_error(&self) -> Error {
        let is_function = self.overdue.lock().as_ref().is_some_and(|script| script.is_function);
        let family = if is_function { "FUNCTION" } else { "SCRIPT" };
        Error::Reply(
            format!("BUSY Redis is busy running a script. You can only call {family} KILL or SHUTDOWN NOSAVE.").into(),
        )
    }

    /// Whether a call runs a script that has declared that it will not write.
    pub fn is_read_only(&self, &Call { command, request, .. }: &Call) -> bool {
        let (name, mut scripting) = (request.get(1).unwrap_or_default(), self.scripting.try_lock());
        let flags = match (&*command.name, scripting.as_deref_mut()) {
            ("eval", _) => ScriptFlags::of_script(name).ok().flatten(),
            ("evalsha", Some(scripting)) => scripting.scripts.find(name).and_then(|program| program.flags()),
            ("fcall", Some(scripting)) => scripting.functions.find(name).and_then(|program| program.flags()),
            _ => None,
        };
        flags.is_some_and(|flags| flags.contains(ScriptFlags::NO_WRITES))
    }
}
