//! Values and function libraries as payloads in Redis's RDB format.

use ebb_rdb::file::Usage;
use ebb_rdb::{FUNCTION_OPCODE, Limits, Reader, Value, ValueType, Version, Writer, payload};
use ebb_script::{LOAD_TIMEOUT, OnConflict};
use ebb_store::{Key, Parcel, UnixMillis};

use super::deadline::TimeUnit;
use super::prelude::*;
use super::scripting::Bridge;
use crate::env::Env;
use crate::keyspace::Keyspace;

const BAD_ENVELOPE: Error = Error::fixed("ERR DUMP payload version or checksum are wrong");
const BAD_DATA: Error = Error::fixed("ERR Bad data format");

impl From<ebb_rdb::Error> for Error {
    fn from(error: ebb_rdb::Error) -> Self {
        match error {
            ebb_rdb::Error::NoRoom => Self::OOM,
            ebb_rdb::Error::OutOfMemory => ebb_store::OutOfMemory.into(),
            ebb_rdb::Error::LongString => Self::LONG_STRING,
            _ => BAD_DATA,
        }
    }
}

/// Reads all of `contents`, within the server's limits.
fn read_all<T>(env: &Env, contents: &[u8], read: impl FnOnce(&mut Reader) -> Result<T>) -> Result<T> {
    let limits = Limits {
        longest_string: env.config.proto_max_bulk_len,
        has_room: &|bytes| env.check_room(bytes).is_ok(),
        stream_blocks: env.config.block_limits(),
    };
    let mut reader = Reader::new(contents, limits);
    let value = read(&mut reader)?;
    if reader.rest().is_empty() { Ok(value) } else { Err(BAD_DATA) }
}

fn dump(cx: &mut Context, args: &mut Args) -> Result {
    let found = cx.db.find(args.key()?, Look::Read);
    let value = found.and_then(|it| Value::new(it.place.kind(), cx.db.body(&it), cx.db.now()));
    cx.reply.bulk_or_null(value.map(payload::of));
    Ok(())
}

#[derive(Default)]
struct RestoreOptions {
    replace: bool,
    is_absolute: bool,
    usage: Option<Usage>,
}

impl RestoreOptions {
    fn parse(args: &mut Args) -> Result<Self> {
        let mut options = Self::default();
        while let Some(word) = args.word() {
            match (&*word, options.usage) {
                (b"replace", _) => options.replace = true,
                (b"absttl", _) => options.is_absolute = true,
                (b"idletime", None | Some(Usage::IdleSeconds(_))) => {
                    let seconds = args.int()?.try_into();
                    let seconds = seconds.map_err(|_| err!("Invalid IDLETIME value, must be >= 0"))?;
                    options.usage = Some(Usage::IdleSeconds(seconds));
                }
                (b"freq", None | Some(Usage::Frequency(_))) => {
                    let count = args.int()?.try_into();
                    let count = count.map_err(|_| err!("Invalid FREQ value, must be >= 0 and <= 255"))?;
                    options.usage = Some(Usage::Frequency(count));
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

/// The value in a payload, ready to be put at `key`.
fn unpack(db: &mut Keyspace, key: Key, payload: &[u8], deadline: Option<UnixMillis>) -> Result<Parcel> {
    let (contents, version) = payload::open(payload).ok_or(BAD_ENVELOPE)?;
    let (&type_byte, contents) = contents.split_first().ok_or(BAD_DATA)?;
    let value_type = ValueType::new(type_byte, version)?;
    match value_type.kind() {
        Kind::String => {
            let string = read_all(&db.env, contents, |reader| Ok(reader.string()?.into_vec()?))?;
            db.env.server.memory.pool.reserve(string.len())?;
            Ok(Parcel::string(string, deadline))
        }
        kind => db.draft(key, kind, deadline, |env, body| {
            read_all(env, contents, |reader| Ok(reader.collection(value_type, body)?))
        }),
    }
}

fn restore(cx: &mut Context, args: &mut Args) -> Result {
    let (key, ttl, payload) = (args.key()?, args.bytes()?, args.bytes()?);
    let (options, now) = (RestoreOptions::parse(args)?, cx.db.now());
    if !options.replace && cx.db.find(key, Look::Peek).is_some() {
        return Err(Error::fixed("BUSYKEY Target key name already exists."));
    }
    let unit = if options.is_absolute { TimeUnit::PXAT } else { TimeUnit::PX };
    let deadline = match crate::args::int(ttl)? {
        ..0 => return Err(err!("Invalid TTL value, must be >= 0")),
        0 => None,
        ttl => Some(unit.deadline(ttl, cx.db.clock())?),
    };
    let mut value = unpack(cx.db, key, payload, deadline)?;
    if deadline.is_some_and(|deadline| deadline <= now) {
        cx.db.write(key).delete();
    } else {
        value.set_stamp(cx.db.env.stamper.restored(options.usage));
        cx.db.write(key).put_untouched(value)?;
    }
    cx.reply.ok();
    Ok(())
}

/// `FUNCTION DUMP`.
pub fn dump_functions(cx: &mut Context, _: &mut Args) -> Result {
    let mut contents = Vec::new();
    let mut out = Writer::new(&mut contents);
    cx.with_scripting(|_, scripting| {
        scripting.functions.libraries().for_each(|library| out.library(&library.code));
    });
    cx.reply.bulk(payload::seal(contents, Version::COMMON));
    Ok(())
}

fn read_libraries(reader: &mut Reader) -> Result<Vec<Vec<u8>>> {
    /// Written only by the release candidates of Redis 7.0.
    const DRAFT_FUNCTION_OPCODE: u8 = 246;
    let mut codes = Vec::new();
    while let Ok(opcode) = reader.byte() {
        codes.push(match opcode {
            FUNCTION_OPCODE => reader.string()?.into_vec()?,
            DRAFT_FUNCTION_OPCODE => return Err(err!("Pre-GA function format not supported")),
            _ => return Err(err!("given type is not a function")),
        });
    }
    Ok(codes)
}

/// `FUNCTION RESTORE`.
pub fn restore_functions(cx: &mut Context, args: &mut Args) -> Result {
    let payload = args.bytes()?;
    args.at_most(1).map_err(|_| args.bad_subcommand())?;
    let on_conflict = match args.word().as_deref() {
        None | Some(b"append") => OnConflict::Refuse,
        Some(b"replace") => OnConflict::Replace,
        Some(b"flush") => OnConflict::Flush,
        Some(_) => {
            return Err(err!("Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE."));
        }
    };
    let (contents, _) = payload::open(payload).ok_or(BAD_ENVELOPE)?;
    let codes = read_all(&cx.db.env, contents, read_libraries)?;
    cx.with_scripting(|cx, scripting| {
        let (mut bridge, reply) = Bridge::new(cx, args.request());
        scripting.functions.restore(&mut bridge, codes, on_conflict, Some(LOAD_TIMEOUT))?;
        reply.ok();
        drop(bridge);
        cx.db.env.note_change();
        Ok(())
    })
}

pub fn family() -> Family {
    let commands = vec![
        Command::new("DUMP key", 2, Flags::READONLY, dump)
            .key(KeyUse::READ)
            .doc("Returns a value in Redis's RDB format."),
        Command::new(
            "RESTORE key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
            -4,
            Flags::GROW | Flags::LOGS_STATE,
            restore,
        )
        .key(KeyUse::OVERWRITE)
        .acl(Categories::KEYSPACE | Categories::DANGEROUS)
        .doc("Creates a key from what DUMP returned in Ebb, Redis or Valkey."),
    ];
    Family { group: "generic", categories: Categories::KEYSPACE, commands }
}
