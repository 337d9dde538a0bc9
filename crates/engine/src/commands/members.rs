//! What hashes, sets and sorted sets do alike.

use ebb_collections::Members;
use ebb_resp::Reply;
use ebb_store::{Body, BodyMut, Key, UnixMillis};

use super::prelude::*;
use super::scan::{self, ScanOptions};
use crate::keyspace::Keyspace;

pub type Item<'a, C> = <<C as Collection>::View<'a> as Members<'a>>::Item;

/// A type of value whose members have unique names. A member's detail is its value or its score.
pub trait Collection {
    const KIND: Kind;
    /// The option that asks for details, if there are any.
    const WITH_DETAILS: Option<&str>;
    type View<'a>: Members<'a>;

    /// `now` is given if some members are past their deadlines.
    fn view(body: Body<'_>, now: Option<UnixMillis>) -> Self::View<'_>;

    /// Returns how many of the members were there.
    fn remove<'a>(body: BodyMut, names: impl Iterator<Item = &'a [u8]>, now: UnixMillis) -> usize;

    fn write_detail(_reply: &mut Reply, _item: Item<Self>) {}

    /// A scan's reply has only strings.
    fn write_detail_as_text(reply: &mut Reply, item: Item<Self>) {
        Self::write_detail(reply, item);
    }

    #[inline(always)]
    fn read<'a>(db: &'a mut Keyspace, key: Key) -> Result<Option<Self::View<'a>>> {
        let Some(found) = db.read(key, Self::KIND)? else { return Ok(None) };
        Ok(Some(Self::view(db.body(&found), found.place.is_due(db.now()).then(|| db.now()))))
    }
}

/// An array of members. With details it is of pairs in RESP3, and flat in RESP2.
pub fn write_members<'a, C: Collection>(
    reply: &mut Reply,
    items: impl ExactSizeIterator<Item = Item<'a, C>>,
    with_details: bool,
) {
    let is_nested = with_details && reply.is_resp3();
    reply.array(if with_details && !is_nested { 2 * items.len() } else { items.len() });
    for item in items {
        if reply.overflowed() {
            break;
        } else if is_nested {
            reply.array(2);
        }
        reply.bulk(C::View::name(item));
        if with_details {
            C::write_detail(reply, item);
        }
    }
}

/// SCARD and ZCARD.
pub fn len<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    cx.reply.count(C::read(cx.db, args.key()?)?.map_or(0, Members::len));
    Ok(())
}

/// HEXISTS and SISMEMBER.
pub fn contains<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    let (members, name) = (C::read(cx.db, args.key()?)?, args.bytes()?);
    cx.reply.flag(members.is_some_and(|members| members.contains(name)));
    Ok(())
}

/// HGET and ZSCORE: a member's detail, or null.
pub fn get<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    write_detail_of::<C>(cx.reply, C::read(cx.db, args.key()?)?, args.bytes()?);
    Ok(())
}

/// HMGET and ZMSCORE.
pub fn get_many<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    let members = C::read(cx.db, args.key()?)?;
    cx.reply.array(args.remaining());
    for_each_prefetched(members, args, |name| write_detail_of::<C>(cx.reply, members, name));
    Ok(())
}

/// Visits the remaining arguments, which are about to be looked for among `members`.
pub fn for_each_prefetched<'a>(members: Option<impl Members<'a>>, args: &mut Args, mut visit: impl FnMut(&[u8])) {
    let names = args.rest();
    let mut ahead = names.clone().inspect(|name| members.into_iter().for_each(|members| members.prefetch(name)));
    ahead.by_ref().take(4).for_each(drop);
    for name in names {
        visit(name);
        ahead.next();
    }
}

#[inline(always)]
fn write_detail_of<C: Collection>(reply: &mut Reply, members: Option<C::View<'_>>, name: &[u8]) {
    match members.and_then(|members| members.get(name)) {
        Some(item) => C::write_detail(reply, item),
        None => reply.null(),
    }
}

/// HDEL, SREM and ZREM: how many of the members were there.
pub fn remove<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    let now = cx.db.now();
    let mut entry = cx.db.write(args.key()?);
    cx.reply.count(entry.collection(C::KIND)?.map_or(0, |body| C::remove(body, args.rest(), now)));
    Ok(())
}

/// HRANDFIELD, SRANDMEMBER and ZRANDMEMBER. A positive count asks for distinct members, and a negative one allows repeats.
pub fn random<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    let (key, rng) = (args.key()?, &mut cx.db.rng());
    if args.is_empty() {
        let item = C::read(cx.db, key)?.and_then(|members| members.random(rng));
        cx.reply.bulk_or_null(item.map(C::View::name));
        return Ok(());
    } else if C::WITH_DETAILS.is_none() {
        args.at_most(1)?;
    }
    let count = args.int_in(-i64::MAX..=i64::MAX)?;
    let with_details = C::WITH_DETAILS.is_some_and(|option| args.flag(option));
    args.finish()?;
    if with_details && count.abs() > i64::MAX / 2 {
        return Err(err!("value is out of range"));
    }
    let (repeats, count) = (count < 0, count.unsigned_abs() as usize);
    match C::read(cx.db, key)?.filter(|members| !members.is_empty()) {
        None => cx.reply.array(0),
        Some(members) if !repeats => {
            write_members::<C>(cx.reply, members.sample(count, rng).into_iter(), with_details);
        }
        Some(members) => {
            cx.reply.reserve(count.saturating_mul(b"$0\r\n\r\n".len()));
            write_members::<C>(cx.reply, members.draws(count, rng), with_details);
        }
    }
    Ok(())
}

/// The optional count of SPOP and ZPOPMIN.
pub fn pop_count(args: &mut Args) -> Result<Option<usize>> {
    args.at_most(1)?;
    if args.is_empty() {
        return Ok(None);
    }
    Ok(Some(args.int_or(0..=i64::MAX, "value is out of range, must be positive")? as usize))
}

/// HSCAN, SSCAN and ZSCAN.
pub fn scan<C: Collection>(cx: &mut Context, args: &mut Args) -> Result {
    let (key, mut cursor) = (args.key()?, scan::cursor(args)?);
    let Some(members) = C::read(cx.db, key)? else {
        scan::reply_page(cx.reply, |_| (0, 0));
        return Ok(());
    };
    let options = ScanOptions::parse(args, Some(C::KIND))?;
    let with_details = C::WITH_DETAILS.is_some() && !options.no_values;
    scan::reply_page(cx.reply, |page| {
        let (mut seen, mut written) = (0, 0);
        // The steps are bounded too, in case they find only expired fields.
        for _ in 0..options.count {
            cursor = members.scan(cursor, |item| {
                seen += 1;
                if options.matches(C::View::name(item)) {
                    written += 1 + usize::from(with_details);
                    page.bulk(C::View::name(item));
                    if with_details {
                        C::write_detail_as_text(page, item);
                    }
                }
            });
            if cursor == 0 || seen >= options.count {
                break;
            }
        }
        (cursor, written)
    });
    Ok(())
}
