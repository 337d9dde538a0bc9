//! XREAD and XREADGROUP: what is new in some streams, with a wait if nothing is.

use ebb_collections::{Consumer, Group, Pending, Stream, StreamId, StreamMut};
use ebb_resp::{OwnedRequest, Reply, Request};
use ebb_store::{Key, UnixMillis};

use super::groups::attend;
use super::record::Visit;
use super::{count, id, no_group, read, write_array, write_entries, write_entry};
use crate::args::Word;
use crate::commands::prelude::*;
use crate::context::Wait;
use crate::host::Nanos;

/// `>`, which asks a group for entries that it has not delivered.
const UNDELIVERED: StreamId = StreamId::MAX;

#[derive(Default)]
struct Options<'a> {
    /// Zero is no limit.
    count: usize,
    timeout: Option<Nanos>,
    /// The names of the group and the consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
}

impl<'a> Options<'a> {
    /// Reads up to and including STREAMS.
    fn parse(cx: &Context, args: &mut Args<'a>, in_group: bool) -> Result<Self> {
        let mut options = Self::default();
        loop {
            match (&*args.word().ok_or(Error::SYNTAX)?, args.remaining()) {
                (b"block", 1..) => options.timeout = Some(args.timeout_millis(cx.db)?),
                (b"count", 1..) => options.count = count(args)?,
                (b"streams", 1..) => break,
                (option @ b"group", 2..) | (option @ b"noack", _) if !in_group => {
                    return Err(err!(
                        "The {} option is only supported by XREADGROUP. You called XREAD instead.",
                        excerpt(option).to_uppercase()
                    ));
                }
                (b"group", 2..) => options.member = Some((args.bytes()?, args.bytes()?)),
                (b"noack", _) => options.no_ack = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if args.remaining() % 2 == 1 {
            let (name, ids) = if in_group { ("xreadgroup", " or '>'") } else { ("xread", ", '+', or '$'") };
            return Err(err!("Unbalanced '{name}' list of streams: for each stream key an ID{ids} must be specified."));
        } else if in_group && options.member.is_none() {
            return Err(err!("Missing GROUP option for XREADGROUP"));
        }
        Ok(options)
    }

    fn most(&self) -> usize {
        if self.count == 0 { usize::MAX } else { self.count }
    }
}

/// The index of the argument after STREAMS, which may also be the name of a group or a consumer.
pub fn first_key(request: Request) -> Option<usize> {
    let mut index = 1;
    loop {
        index += match &*Word::new(request.get(index)?) {
            b"streams" => return Some(index + 1),
            b"group" => 3,
            b"block" | b"count" => 2,
            _ => 1,
        };
    }
}

/// The ID that XREAD reads on from.
fn position(stream: Option<Stream>, text: &[u8]) -> Result<StreamId> {
    Ok(match text {
        b"$" => stream.map_or_default(|stream| stream.history().last_id),
        b"+" => stream.and_then(|stream| stream.last()?.id.previous()).unwrap_or_default(),
        b">" => {
            return Err(err!(
                "The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option."
            ));
        }
        _ => id::exact(text)?,
    })
}

/// The ID that XREADGROUP reads a consumer's pending entries on from, or [`UNDELIVERED`].
fn group_position(text: &[u8]) -> Result<StreamId> {
    match text {
        b">" => Ok(UNDELIVERED),
        b"$" | b"+" => Err(err!(
            "The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by \
             specifying a proper ID, or use the > ID to get new messages. The {0} ID would just return an empty \
             result set.",
            excerpt(text)
        )),
        _ => id::exact(text),
    }
}

/// Starts one stream's part of the reply.
fn introduce(reply: &mut Reply, key: Key) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key.name);
}

/// Ends the reply for `served` streams.
fn conclude(reply: &mut Reply, start: ebb_resp::Pending, served: usize) {
    match served {
        0 => reply.null_array(),
        _ if reply.is_resp3() => reply.end(start, Reply::map, served),
        _ => reply.end(start, Reply::array, served),
    }
}

pub fn xread(cx: &mut Context, args: &mut Args) -> Result {
    let options = Options::parse(cx, args, false)?;
    let keys = args.keys(args.remaining() / 2)?;
    let (ids_from, start, mut served, mut positions) = (args.position(), cx.reply.begin(), 0, Vec::new());
    for (&key, text) in keys.iter().zip(args.rest()) {
        let stream = read(cx.db, key)?;
        let position = position(stream, text)?;
        positions.push((text, position));
        let Some(stream) = stream.filter(|it| it.history().last_id > position) else { continue };
        let mut entries = stream.range(id::after(position)).take(options.most()).peekable();
        if entries.peek().is_some() {
            introduce(cx.reply, key);
            write_entries(cx.reply, entries);
            served += 1;
        }
    }
    let Some(timeout) = options.timeout.filter(|_| served == 0) else {
        conclude(cx.reply, start, served);
        return Ok(());
    };
    // When the command runs again, `$` must still mean what it does now.
    let mut request = OwnedRequest::from_iter(args.request().take(ids_from).iter());
    for (text, position) in positions {
        match text {
            b"$" => request.push(position.to_string().as_bytes()),
            _ => request.push(text),
        }
    }
    cx.block(args, Wait { request: Some(request), ..Wait::new(&keys, Kind::Stream, timeout) })
}

/// One consumer's turn at one stream.
struct Delivery<'a, 'b> {
    stream: StreamMut<'a>,
    group: Group,
    consumer: Consumer,
    options: &'b Options<'b>,
    now: UnixMillis,
}

impl Delivery<'_, '_> {
    /// Delivers the entries that the group has not, and returns them.
    fn undelivered(mut self, reply: &mut Reply, key: Key) -> Result<Vec<StreamId>> {
        let Self { group, consumer, now, .. } = self;
        let view = self.stream.view();
        let entries = view.range(id::after(group.last_delivered(view))).take(self.options.most());
        let (mut entries, mut ids) = (entries.peekable(), Vec::new());
        if entries.peek().is_none() {
            return Ok(ids);
        }
        introduce(reply, key);
        write_entries(reply, entries.inspect(|entry| ids.push(entry.id)));
        self.stream.reserve_pending(ids.len())?;
        group.advance(&mut self.stream, &ids);
        if !self.options.no_ack {
            for &id in &ids {
                let pending = Pending { id, consumer, delivered_at: now, deliveries: 1 };
                group.set_pending(&mut self.stream, pending);
            }
            consumer.mark_active(&mut self.stream, now);
        }
        Ok(ids)
    }

    /// Delivers the consumer's pending entries again, and returns those that are left. A deleted one has no fields.
    fn again(mut self, reply: &mut Reply, key: Key, position: StreamId) -> Vec<StreamId> {
        let mut ids = Vec::new();
        let pending = self.group.pending(self.stream.view(), Some(self.consumer), id::after(position));
        let pending: Vec<_> = pending.take(self.options.most()).collect();
        introduce(reply, key);
        write_array(reply, pending.into_iter(), |reply, pending| {
            let Some(entry) = self.stream.view().get(pending.id) else {
                reply.array(2);
                id::write(reply, pending.id);
                return reply.null_array();
            };
            write_entry(reply, entry);
            let deliveries = pending.deliveries.wrapping_add(1);
            let pending = Pending { delivered_at: self.now, deliveries, ..pending };
            self.group.set_pending(&mut self.stream, pending);
            ids.push(pending.id);
        });
        ids
    }
}

pub fn xreadgroup(cx: &mut Context, args: &mut Args) -> Result {
    let options = Options::parse(cx, args, true)?;
    let (group_name, consumer_name) = options.member.unwrap_or_default();
    let (keys, now) = (args.keys(args.remaining() / 2)?, cx.db.clock());
    let mut sources = Vec::new();
    for (&key, text) in keys.iter().zip(args.rest()) {
        let group = read(cx.db, key)?.and_then(|stream| stream.group(group_name));
        let fault = || no_group(key, group_name, " in XREADGROUP with GROUP option");
        sources.push((key, group.ok_or_else(fault)?, group_position(text)?));
    }
    let (start, mut served) = (cx.reply.begin(), 0);
    for (key, group, position) in sources {
        let mut entry = cx.db.write(key);
        let (stream, consumer, is_first) = attend(&mut entry, group, consumer_name, now)?;
        let (delivery, wants_new) =
            (Delivery { stream, group, consumer, options: &options, now }, position == UNDELIVERED);
        let ids =
            if wants_new { delivery.undelivered(cx.reply, key)? } else { delivery.again(cx.reply, key, position) };
        drop(entry);
        let has_advanced = wants_new && !ids.is_empty();
        served += usize::from(has_advanced || !wants_new);
        let pending = if wants_new && options.no_ack { &[] } else { &ids[..] };
        Visit { key, group: group_name, consumer: consumer_name, is_first, has_advanced }.log(cx.db, pending);
    }
    let Some(timeout) = options.timeout.filter(|_| served == 0) else {
        conclude(cx.reply, start, served);
        return Ok(());
    };
    cx.block(args, Wait { minds_loss: true, ..Wait::new(&keys, Kind::Stream, timeout) })
}
