//! What a script or library says about itself on its `#!` line.

use ebb_resp::words;

use crate::Error;

/// What a script or function has declared that it will and will not do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u8);

impl Flags {
    pub const NO_WRITES: Self = Self(1);
    pub const ALLOW_OOM: Self = Self(2);
    pub const ALLOW_STALE: Self = Self(4);
    pub const NO_CLUSTER: Self = Self(8);
    pub const ALLOW_CROSS_SLOT_KEYS: Self = Self(16);

    const NAMED: [(&str, Self); 5] = [
        ("no-writes", Self::NO_WRITES),
        ("allow-oom", Self::ALLOW_OOM),
        ("allow-stale", Self::ALLOW_STALE),
        ("no-cluster", Self::NO_CLUSTER),
        ("allow-cross-slot-keys", Self::ALLOW_CROSS_SLOT_KEYS),
    ];

    pub fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    /// The names of the flags that are set, in the order of `FUNCTION LIST`.
    pub fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        Self::NAMED.into_iter().filter(move |(_, flag)| self.contains(*flag)).map(|(name, _)| name)
    }

    /// The flags of an EVAL script, read without compiling it. One with no `#!` line declares nothing.
    pub fn of_script(script: &[u8]) -> Result<Option<Self>, Error> {
        script_header(script).map(|(flags, _)| flags)
    }

    /// These flags and the one called `name`, if there is such a one.
    pub(crate) fn with(self, name: &[u8]) -> Option<Self> {
        let (_, flag) = Self::NAMED.iter().find(|(known, _)| known.as_bytes() == name)?;
        Some(Self(self.0 | flag.0))
    }
}

/// Splits off the first line. The rest keeps the line end, so that errors count lines as the author does.
fn first_line(text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', text).map(|end| text.split_at(end))
}

/// A script's flags and its Lua source.
pub(crate) fn script_header(script: &[u8]) -> Result<(Option<Flags>, &[u8]), Error> {
    if !script.starts_with(b"#!") {
        return Ok((None, script));
    }
    let (line, source) = first_line(script).ok_or("Invalid script shebang")?;
    let words = words::split(line).map_err(|_| "Invalid engine in script shebang")?;
    if words[0] != b"#!lua" {
        return Err(Error::new(&[b"Unexpected engine in script shebang: ", &words[0]]));
    }
    let mut flags = Flags::default();
    for option in &words[1..] {
        let names =
            option.strip_prefix(b"flags=").ok_or_else(|| Error::new(&[b"Unknown lua shebang option: ", option]))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags = flags.with(name).ok_or_else(|| Error::new(&[b"Unexpected flag in script shebang: ", name]))?;
        }
    }
    Ok((Some(flags), source))
}

/// A library's name and its Lua source.
pub(crate) fn library_header(code: &[u8]) -> Result<(String, &[u8]), Error> {
    if !code.starts_with(b"#!") {
        return Err("Missing library metadata".into());
    }
    let (line, source) = first_line(code).ok_or("Invalid library metadata")?;
    let words = words::split(line).map_err(|_| "Invalid library metadata")?;
    let mut name = None;
    for word in &words[1..] {
        let (_, value) = word
            .split_at_checked(5)
            .filter(|(key, _)| key.eq_ignore_ascii_case(b"name="))
            .ok_or_else(|| Error::new(&[b"Invalid metadata value given: ", word]))?;
        if name.replace(value).is_some() {
            return Err("Invalid metadata value, name argument was given multiple times".into());
        }
    }
    let name = identifier(name.ok_or("Library name was not given")?)?;
    let engine = &words[0][2..];
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(Error::new(&[b"Engine '", engine, b"' not found"]));
    }
    Ok((name, source))
}

/// Checks the name of a library or function.
pub(crate) fn identifier(name: &[u8]) -> Result<String, &'static str> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("Library names can only contain letters, numbers, or underscores(_) \
                    and must be at least one character long");
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}
