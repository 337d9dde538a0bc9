//! The libraries behind FUNCTION and FCALL. Library names are case-sensitive; function names are not.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::flags::library_header;
use crate::lua::Slot;
use crate::sandbox::{Mode, Name, Sandbox};
use crate::{Error, Flags, Program, Server};

/// How long a client's library may take to register its functions.
pub const LOAD_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
    pub(crate) slot: Slot,
}

impl Function {
    fn key(&self) -> Vec<u8> {
        self.name.as_bytes().to_ascii_lowercase()
    }
}

pub struct Library {
    pub name: String,
    /// All that was loaded, with its `#!` line.
    pub code: Vec<u8>,
    pub functions: Vec<Function>,
}

/// What becomes of the libraries that are there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// They stay, and one of the same name is an error.
    Refuse,
    /// Those of the same name go.
    Replace,
    /// They all go.
    Flush,
}

pub struct Functions {
    pub(crate) sandbox: Sandbox,
    libraries: BTreeMap<Vec<u8>, Library>,
    by_key: HashMap<Vec<u8>, Function>,
    /// Reused, so that a lookup allocates nothing.
    key: Vec<u8>,
}

impl Functions {
    pub(crate) fn new(memory_limit: usize, seed: u32) -> Self {
        Self {
            sandbox: Sandbox::new(Mode::Functions, memory_limit, seed),
            libraries: BTreeMap::new(),
            by_key: HashMap::default(),
            key: Vec::new(),
        }
    }

    /// `FUNCTION LOAD`: returns the library's name. Code from a file or a primary should get no timeout.
    pub fn load(
        &mut self,
        server: &mut dyn Server,
        code: &[u8],
        replace: bool,
        timeout: Option<Duration>,
    ) -> Result<String, Error> {
        let (name, _) = library_header(code)?;
        if !replace && self.libraries.contains_key(name.as_bytes()) {
            return Err(Error::new(&[b"Library '", name.as_bytes(), b"' already exists"]));
        }
        self.restore(server, [code], OnConflict::Replace, timeout).map(|()| name)
    }

    /// `FUNCTION RESTORE`: loads all of `codes`, or changes nothing. The timeout is for each.
    pub fn restore(
        &mut self,
        server: &mut dyn Server,
        codes: impl IntoIterator<Item = impl AsRef<[u8]>>,
        on_conflict: OnConflict,
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let mut new = BTreeMap::new();
        let result = codes
            .into_iter()
            .try_for_each(|code| self.stage(server, code.as_ref(), timeout, &mut new))
            .and_then(|()| self.displaced_by(&new, on_conflict));
        let displaced = result.inspect_err(|_| {
            let functions = new.values().flat_map(|library| &library.functions);
            self.sandbox.release(functions.map(|function| function.slot));
        })?;
        for name in displaced {
            self.delete(&name);
        }
        let functions = new.values().flat_map(|library| &library.functions);
        self.by_key.extend(functions.map(|function| (function.key(), function.clone())));
        self.libraries.extend(new);
        Ok(())
    }

    /// For `FCALL`.
    pub fn find(&mut self, name: &[u8]) -> Option<Program<'_>> {
        const KEPT_KEY_BYTES: usize = 256;
        self.key.extend(name.iter().map(u8::to_ascii_lowercase));
        let function = self.by_key.get(&self.key);
        self.key.clear();
        self.key.shrink_to(KEPT_KEY_BYTES);
        function.map(|function| Program {
            sandbox: &mut self.sandbox,
            slot: function.slot,
            flags: Some(function.flags),
            name: Name::Function(&function.name),
        })
    }

    /// `FUNCTION DELETE`: whether there was such a library.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.libraries.remove(name) else { return false };
        for function in &library.functions {
            self.by_key.remove(&function.key());
        }
        self.sandbox.release(library.functions.iter().map(|function| function.slot));
        true
    }

    /// `FUNCTION FLUSH`.
    pub fn flush(&mut self) {
        self.libraries.clear();
        self.by_key = HashMap::default();
        self.sandbox.close();
    }

    /// The libraries, by name.
    pub fn libraries(&self) -> impl ExactSizeIterator<Item = &Library> + Clone {
        self.libraries.values()
    }

    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn vm_bytes(&self) -> usize {
        self.sandbox.used_bytes()
    }

    /// Runs a library's code and adds it to `new`, where nothing can call it yet.
    fn stage(
        &mut self,
        server: &mut dyn Server,
        code: &[u8],
        timeout: Option<Duration>,
        new: &mut BTreeMap<Vec<u8>, Library>,
    ) -> Result<(), Error> {
        let (name, source) = library_header(code)?;
        if new.contains_key(name.as_bytes()) {
            return Err(Error::new(&[b"Library '", name.as_bytes(), b"' already exists"]));
        }
        let functions = self.sandbox.load_library(server, source, timeout)?;
        if functions.is_empty() {
            return Err("No functions registered".into());
        }
        new.insert(name.clone().into(), Library { name, code: code.into(), functions });
        Ok(())
    }

    /// The libraries that must go for `new` to come in, provided that no name then occurs twice.
    fn displaced_by(&self, new: &BTreeMap<Vec<u8>, Library>, on_conflict: OnConflict) -> Result<Vec<Vec<u8>>, Error> {
        let goes = |name: &&Vec<u8>| on_conflict == OnConflict::Flush || new.contains_key(*name);
        let displaced: Vec<_> = self.libraries.keys().filter(goes).cloned().collect();
        if let (OnConflict::Refuse, Some(name)) = (on_conflict, displaced.first()) {
            return Err(Error::new(&[b"Library ", name, b" already exists"]));
        }
        let freed = displaced.iter().flat_map(|name| &self.libraries[name].functions);
        let freed: HashSet<_> = freed.map(Function::key).collect();
        let mut taken = HashSet::default();
        for function in new.values().flat_map(|library| &library.functions) {
            let key = function.key();
            if (self.by_key.contains_key(&key) && !freed.contains(&key)) || !taken.insert(key) {
                return Err(Error::new(&[b"Function ", function.name.as_bytes(), b" already exists"]));
            }
        }
        Ok(displaced)
    }
}
