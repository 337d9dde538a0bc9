//! The script cache behind EVAL, EVALSHA and SCRIPT.

use foldhash::HashMap;

use crate::flags::script_header;
use crate::lua::Slot;
use crate::sandbox::{Mode, Name, Sandbox};
use crate::{Error, Flags, Program, Sha};

/// How many scripts that came only by EVAL are kept. Some clients build a new one for every call.
const MAX_EVALUATED: usize = 500;

#[derive(Clone, Copy)]
struct Script {
    slot: Slot,
    flags: Option<Flags>,
    last_use: u64,
}

pub struct Scripts {
    pub(crate) sandbox: Sandbox,
    /// From SCRIPT LOAD: kept until a flush.
    loaded: HashMap<Sha, Script>,
    /// From EVAL: the least recently used makes way.
    evaluated: HashMap<Sha, Script>,
    uses: u64,
    evictions: u64,
}

impl Scripts {
    pub(crate) fn new(memory_limit: usize, seed: u32) -> Self {
        Self {
            sandbox: Sandbox::new(Mode::Scripts, memory_limit, seed),
            loaded: HashMap::default(),
            evaluated: HashMap::default(),
            uses: 0,
            evictions: 0,
        }
    }

    /// `SCRIPT LOAD`.
    pub fn load(&mut self, text: &[u8]) -> Result<Sha, Error> {
        let sha = Sha::of(text);
        if !self.loaded.contains_key(&sha) {
            let script = self.evaluated.remove(&sha).map_or_else(|| self.compile(text), Ok)?;
            self.loaded.insert(sha, script);
        }
        Ok(sha)
    }

    /// For `EVAL`: finds the script, or compiles and caches it.
    pub fn prepare(&mut self, text: &[u8]) -> Result<Program<'_>, Error> {
        let sha = Sha::of(text);
        let script = match self.touch(sha) {
            Some(script) => script,
            None => {
                let script = self.compile(text)?;
                self.make_room();
                self.evaluated.insert(sha, script);
                script
            }
        };
        Ok(self.program(sha, script))
    }

    /// For `EVALSHA`.
    pub fn find(&mut self, sha: &[u8]) -> Option<Program<'_>> {
        let sha = Sha::from_text(sha)?;
        self.touch(sha).map(|script| self.program(sha, script))
    }

    /// `SCRIPT EXISTS`.
    pub fn contains(&self, sha: &[u8]) -> bool {
        Sha::from_text(sha).is_some_and(|sha| self.loaded.contains_key(&sha) || self.evaluated.contains_key(&sha))
    }

    /// `SCRIPT FLUSH`.
    pub fn flush(&mut self) {
        self.loaded = HashMap::default();
        self.evaluated = HashMap::default();
        self.sandbox.close();
    }

    pub fn count(&self) -> usize {
        self.loaded.len() + self.evaluated.len()
    }

    /// How many scripts have made way for newer ones.
    pub fn evictions(&self) -> u64 {
        self.evictions
    }

    pub fn reset_stats(&mut self) {
        self.evictions = 0;
    }

    pub fn vm_bytes(&self) -> usize {
        self.sandbox.used_bytes()
    }

    fn compile(&mut self, text: &[u8]) -> Result<Script, Error> {
        let (flags, source) = script_header(text)?;
        Ok(Script { slot: self.sandbox.compile(source)?, flags, last_use: self.uses })
    }

    fn touch(&mut self, sha: Sha) -> Option<Script> {
        self.uses += 1;
        let script = self.loaded.get_mut(&sha).or_else(|| self.evaluated.get_mut(&sha))?;
        script.last_use = self.uses;
        Some(*script)
    }

    /// Scans for the oldest, which costs less than the compilation that it follows.
    fn make_room(&mut self) {
        if self.evaluated.len() >= MAX_EVALUATED
            && let Some((&sha, &oldest)) = self.evaluated.iter().min_by_key(|(_, script)| script.last_use)
        {
            self.evaluated.remove(&sha);
            self.sandbox.release([oldest.slot]);
            self.evictions += 1;
        }
    }

    fn program(&mut self, sha: Sha, Script { slot, flags, .. }: Script) -> Program<'_> {
        Program { sandbox: &mut self.sandbox, slot, flags, name: Name::Script(sha) }
    }
}
