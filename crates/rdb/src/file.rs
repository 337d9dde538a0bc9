//! A snapshot: a header, then items, then an end mark and a CRC-64 of all before it.

use crc_fast::{CrcAlgorithm::Crc64Redis, Digest};
use ebb_store::UnixMillis;

use crate::error::{Error, Result, ensure};
use crate::format::{FUNCTION_OPCODE, Version};
use crate::read::{Reader, Text};
use crate::write::{Value, Writer};

const SLOT_SIZES: u8 = 244;
const MODULE_STATE: u8 = 247;
const IDLE: u8 = 248;
const FREQUENCY: u8 = 249;
const AUX: u8 = 250;
const SIZES: u8 = 251;
const DEADLINE: u8 = 252;
const DEADLINE_SECONDS: u8 = 253;
const SELECT: u8 = 254;
const END: u8 = 255;
/// Earlier versions have no checksum.
const FIRST_CHECKED: Version = Version(5);

pub struct Checksum(Digest);

impl Default for Checksum {
    fn default() -> Self {
        Self(Digest::new(Crc64Redis))
    }
}

impl Checksum {
    pub fn of(bytes: &[u8]) -> u64 {
        crc_fast::checksum(Crc64Redis, bytes)
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn value(&self) -> u64 {
        self.0.finalize()
    }

    /// The last bytes of a snapshot, of which this has seen all the rest.
    pub fn seal(mut self) -> Vec<u8> {
        self.add(&[END]);
        [END].into_iter().chain(self.value().to_le_bytes()).collect()
    }
}

/// How a key was used, for eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    IdleSeconds(u64),
    Frequency(u8),
}

/// What is known of a key besides its value.
#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub deadline: Option<UnixMillis>,
    pub usage: Option<Usage>,
}

pub enum Item<'a> {
    /// A named fact. Readers pass over names that they do not know.
    Aux(Text<'a>, Text<'a>),
    Select(u64),
    Library(Text<'a>),
    /// Its value comes next.
    Key {
        name: Text<'a>,
        type_byte: u8,
        traits: Traits,
    },
    /// What a module keeps apart from keys. It has been passed over.
    ModuleState,
    /// With the stated checksum, which is 0 if there is none, and the bytes that it took.
    End {
        checksum: u64,
        len: usize,
    },
}

impl Writer<'_> {
    pub fn header(&mut self, version: Version) {
        let text = if version == Version::VALKEY { "VALKEY080".into() } else { format!("REDIS{:04}", version.0) };
        self.raw(text.as_bytes());
    }

    pub fn aux(&mut self, name: &str, value: impl AsRef<[u8]>) {
        self.raw(&[AUX]);
        self.string(name.as_bytes());
        self.string(value.as_ref());
    }

    pub fn library(&mut self, code: &[u8]) {
        self.raw(&[FUNCTION_OPCODE]);
        self.string(code);
    }

    pub fn select(&mut self, db: u32) {
        self.raw(&[SELECT]);
        self.length(db.into());
    }

    /// Lets a reader size the selected database's tables once.
    pub fn sizes(&mut self, keys: usize, volatile: usize) {
        self.raw(&[SIZES]);
        self.length(keys as u64);
        self.length(volatile as u64);
    }

    #[inline]
    pub fn key(&mut self, name: &[u8], traits: Traits, value: Value) {
        if let Some(UnixMillis(deadline)) = traits.deadline {
            self.raw(&[DEADLINE]);
            self.millis(deadline);
        }
        match traits.usage {
            Some(Usage::IdleSeconds(seconds)) => {
                self.raw(&[IDLE]);
                self.length(seconds);
            }
            Some(Usage::Frequency(count)) => self.raw(&[FREQUENCY, count]),
            None => {}
        }
        self.raw(&[value.type_byte()]);
        self.string(name);
        value.write(self);
    }
}

/// Whether a file starts as a snapshot does.
pub fn has_header(bytes: &[u8]) -> bool {
    bytes.starts_with(b"REDIS") || bytes.starts_with(b"VALKEY")
}

impl<'a> Reader<'a> {
    pub fn header(&mut self) -> Result<Version> {
        const NO_SNAPSHOT: Error = Error::Damaged("it does not start as an RDB file does");
        let header: [u8; 9] = self.array()?;
        let (is_valkey, digits) = match header.strip_prefix(b"VALKEY") {
            Some(digits) => (true, digits),
            None => (false, header.strip_prefix(b"REDIS").ok_or(NO_SNAPSHOT)?),
        };
        let version = Version(str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or(NO_SNAPSHOT)?);
        if !version.is_readable() || is_valkey != (version == Version::VALKEY) {
            return Err(Error::UnsupportedVersion(version.0));
        }
        Ok(version)
    }

    #[inline]
    pub fn item(&mut self, version: Version) -> Result<Item<'a>> {
        let mut traits = Traits::default();
        loop {
            match self.byte()? {
                DEADLINE => traits.deadline = Some(UnixMillis(self.millis()?)),
                DEADLINE_SECONDS => {
                    traits.deadline = Some(UnixMillis(i64::from(i32::from_le_bytes(self.array()?)) * 1000));
                }
                IDLE => traits.usage = Some(Usage::IdleSeconds(self.length()?)),
                FREQUENCY => traits.usage = Some(Usage::Frequency(self.byte()?)),
                SIZES => _ = (self.length()?, self.length()?),
                SLOT_SIZES => _ = (self.length()?, self.length()?, self.length()?),
                AUX => return Ok(Item::Aux(self.string()?, self.string()?)),
                SELECT => return Ok(Item::Select(self.length()?)),
                FUNCTION_OPCODE => return Ok(Item::Library(self.string()?)),
                MODULE_STATE => return self.pass_module_state(),
                END if version < FIRST_CHECKED => return Ok(Item::End { checksum: 0, len: 0 }),
                END => return Ok(Item::End { checksum: u64::from_le_bytes(self.array()?), len: 8 }),
                type_byte @ ..128 => return Ok(Item::Key { name: self.string()?, type_byte, traits }),
                other => return Err(Error::UnsupportedType(other)),
            }
        }
    }

    /// A module's identifier, and then fields that each start with their kind.
    fn pass_module_state(&mut self) -> Result<Item<'a>> {
        self.length()?;
        loop {
            match self.length()? {
                0 => return Ok(Item::ModuleState),
                1 | 2 => _ = self.length()?,
                3 => _ = self.array::<4>()?,
                4 => _ = self.array::<8>()?,
                kind => {
                    ensure(kind == 5, "a module's state has an unknown form").and_then(|()| self.string().map(drop))?
                }
            }
        }
    }
}
