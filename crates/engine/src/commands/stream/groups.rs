//! XGROUP: making and removing consumer groups and their consumers.

use ebb_collections::{Consumer, Group, Stream, StreamId, StreamMut};
use ebb_store::{Key, UnixMillis};

use super::{edit, id};
use crate::commands::prelude::*;
use crate::keyspace::Entry;

const CONSUMER_CREATED: &str = "xgroup-createconsumer";

/// Opens a group's stream on behalf of a consumer, which is marked as seen. Also returns whether it is new.
pub fn attend<'a>(
    entry: &'a mut Entry,
    group: Group,
    name: &[u8],
    now: UnixMillis,
) -> Result<(StreamMut<'a>, Consumer, bool)> {
    let known = entry.view(Kind::Stream)?.and_then(|body| group.consumer(Stream::new(body), name));
    let mut stream = open(entry.event(if known.is_some() { "" } else { CONSUMER_CREATED }))?;
    let consumer = match known {
        Some(consumer) => consumer,
        None => group.add_consumer(&mut stream, name, now)?,
    };
    consumer.mark_seen(&mut stream, now);
    Ok((stream, consumer, known.is_none()))
}

/// A stream that must exist, for a change to its groups.
fn open<'a>(entry: &'a mut Entry) -> Result<StreamMut<'a>> {
    edit(entry.bookkeeping())?.ok_or_else(|| {
        err!(
            "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
             option to create an empty stream automatically."
        )
    })
}

/// A group that must exist.
pub fn find(stream: Stream, key: Key, name: &[u8]) -> Result<Group> {
    stream.group(name).ok_or_else(|| {
        Error::quoting(&[b"NOGROUP No such consumer group '", name, b"' for key name '", key.name, b"'"])
    })
}

/// The options of CREATE and SETID.
#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<i64>,
}

impl Options {
    fn parse(mut args: Args, may_make_stream: bool) -> Result<Self> {
        let mut options = Self::default();
        while let Some(word) = args.word() {
            match (&*word, args.remaining()) {
                (b"mkstream", _) if may_make_stream => options.makes_stream = true,
                (b"entriesread", 1..) => {
                    options.entries_read = match args.int()? {
                        ..-1 => return Err(err!("value for ENTRIESREAD must be positive or -1")),
                        -1 => None,
                        read => Some(read),
                    };
                }
                _ => return Err(args.bad_subcommand()),
            }
        }
        Ok(options)
    }

    /// Puts a group at an ID, or with none at the end of its stream.
    fn place(&self, stream: &mut StreamMut, group: Group, id: Option<StreamId>) {
        let history = stream.view().history();
        let read = self.entries_read.map(|read| history.added.min(read as u64) as i64);
        group.set_position(stream, id.unwrap_or(history.last_id), read);
    }
}

pub fn create(cx: &mut Context, args: &mut Args) -> Result {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args.clone(), true)?;
    let mut entry = cx.db.write(key);
    if entry.exists() || !options.makes_stream {
        open(&mut entry)?;
    }
    args.at_most(3).map_err(|_| args.bad_subcommand())?;
    let id = (id != b"$").then(|| id::exact(id)).transpose()?;
    let mut stream = StreamMut::new(entry.collection_or_new(Kind::Stream)?);
    if stream.view().group(name).is_some() {
        return Err(Error::fixed("BUSYGROUP Consumer Group name already exists"));
    }
    let group = stream.add_group(name)?;
    options.place(&mut stream, group, id);
    cx.reply.ok();
    Ok(())
}

pub fn set_id(cx: &mut Context, args: &mut Args) -> Result {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args.clone(), false)?;
    let mut entry = cx.db.write(key);
    let mut stream = open(&mut entry)?;
    let group = find(stream.view(), key, name)?;
    args.at_most(2).map_err(|_| args.bad_subcommand())?;
    options.place(&mut stream, group, (id != b"$").then(|| id::bound(id, 0)).transpose()?);
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context, args: &mut Args) -> Result {
    let mut entry = cx.db.write(args.key()?);
    let existed = open(&mut entry)?.remove_group(args.bytes()?);
    if existed {
        entry.wake_waiters();
    }
    cx.reply.flag(existed);
    Ok(())
}

pub fn create_consumer(cx: &mut Context, args: &mut Args) -> Result {
    let (key, group, name, now) = (args.key()?, args.bytes()?, args.bytes()?, cx.db.clock());
    let mut entry = cx.db.write(key);
    let mut stream = open(entry.event(CONSUMER_CREATED))?;
    let group = find(stream.view(), key, group)?;
    let is_new = group.consumer(stream.view(), name).is_none();
    if is_new {
        group.add_consumer(&mut stream, name, now)?;
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub fn delete_consumer(cx: &mut Context, args: &mut Args) -> Result {
    let key = args.key()?;
    let mut entry = cx.db.write(key);
    let mut stream = open(&mut entry)?;
    let group = find(stream.view(), key, args.bytes()?)?;
    cx.reply.count(group.remove_consumer(&mut stream, args.bytes()?).unwrap_or(0));
    Ok(())
}
