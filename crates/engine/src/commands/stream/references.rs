//! Deleting entries with regard to the groups that refer to them: XDELEX, XACKDEL, and the same options of a trim.

use ebb_collections::{Stream, StreamId, StreamMut};
use ebb_store::Key;

use super::{edit, id};
use crate::commands::prelude::*;
use crate::env::Env;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum References {
    Keep,
    /// The entry also stops being pending.
    Delete,
    /// The entry stays until every group has read and acknowledged it.
    Await,
}

pub const REFERENCES: &[(&str, References)] =
    &[("keepref", References::Keep), ("delref", References::Delete), ("acked", References::Await)];

const MISSING: i64 = -1;
const DELETED: i64 = 1;
const STILL_NEEDED: i64 = 2;

/// What was done, to be logged as commands that every version has.
#[derive(Default)]
pub struct Removals {
    acknowledged: Vec<(Vec<u8>, StreamId)>,
    pub deleted: Vec<StreamId>,
}

pub fn is_needed(stream: Stream, id: StreamId) -> bool {
    stream.groups().any(|group| group.last_delivered(stream) < id || group.find_pending(stream, id).is_some())
}

impl Removals {
    /// Returns whether the entry was pending there.
    fn acknowledge(&mut self, stream: &mut StreamMut, name: &[u8], id: StreamId) -> bool {
        let was_pending = stream.view().group(name).is_some_and(|group| group.acknowledge(stream, id));
        self.acknowledged.extend(was_pending.then(|| (name.to_vec(), id)));
        was_pending
    }

    pub fn release(&mut self, stream: &mut StreamMut, id: StreamId) {
        let names: Vec<_> = stream.view().groups().map(|group| group.name(stream.view()).to_vec()).collect();
        names.iter().for_each(|name| _ = self.acknowledge(stream, name, id));
    }

    pub fn delete(&mut self, stream: &mut StreamMut, id: StreamId, references: References) -> i64 {
        match references {
            References::Await if is_needed(stream.view(), id) => return STILL_NEEDED,
            References::Delete => self.release(stream, id),
            _ => {}
        }
        if stream.remove(id) {
            self.deleted.push(id);
            return DELETED;
        }
        MISSING
    }

    pub fn log(self, env: &mut Env, key: Key) {
        env.effects.log_nothing();
        for (group, id) in self.acknowledged {
            env.log(&[b"XACK", key.name, &group, id.to_string().as_bytes()], std::iter::empty());
        }
        let ids: Vec<_> = self.deleted.iter().map(StreamId::to_string).collect();
        if !ids.is_empty() {
            env.log(&[b"XDEL", key.name], ids.iter().map(String::as_bytes));
        }
    }
}

fn options<'a>(args: &mut Args<'a>) -> Result<(References, Vec<&'a [u8]>)> {
    let (mut references, mut ids) = (None, Vec::new());
    while !args.is_empty() {
        if args.remaining() > 1 && args.flag("ids") {
            let count = args.int_or(1..=i64::MAX, "Number of IDs must be a positive integer")?;
            let words = (0..count).map(|_| args.optional()).collect::<Option<_>>();
            ids = words.ok_or_else(|| err!("The `numids` parameter must match the number of arguments"))?;
        } else if references.replace(args.choice(REFERENCES)?).is_some() {
            return Err(Error::SYNTAX);
        }
    }
    if ids.is_empty() { Err(err!("IDS option is required")) } else { Ok((references.unwrap_or(References::Keep), ids)) }
}

/// XDELEX, and with `acknowledges` XACKDEL.
pub fn delete(cx: &mut Context, args: &mut Args, acknowledges: bool) -> Result {
    let (key, group) = (args.key()?, acknowledges.then(|| args.bytes()).transpose()?);
    let (mut entry, mut removals) = (cx.db.write(key), Removals::default());
    entry.view(Kind::Stream)?;
    let (references, ids) = options(args)?;
    cx.reply.array(ids.len());
    match edit(&mut entry)?.filter(|stream| group.is_none_or(|name| stream.view().group(name).is_some())) {
        None => ids.iter().for_each(|_| cx.reply.int(MISSING)),
        Some(mut stream) => {
            for id in ids.into_iter().map(id::exact).collect::<Result<Vec<_>>>()? {
                cx.reply.int(match group {
                    Some(name) if !removals.acknowledge(&mut stream, name, id) => MISSING,
                    Some(_) => removals.delete(&mut stream, id, references).max(DELETED),
                    None => removals.delete(&mut stream, id, references),
                });
            }
        }
    }
    if removals.deleted.is_empty() {
        entry.bookkeeping().event("");
    }
    drop(entry);
    removals.log(&mut cx.db.env, key);
    Ok(())
}
