//! SORT: the elements of a list, set or sorted set, ordered by themselves or by other keys.

use std::ops::Range;

use ebb_collections::{End, Hash, List, ListMut, Members, Set, SortedSet};
use ebb_resp::Request;
use ebb_resp::number::parse_f64;
use ebb_store::Key;

use super::prelude::*;
use crate::args::Word;
use crate::command::Begin;
use crate::context::Caller;
use crate::keyspace::Keyspace;

/// The way from an element to a value, for BY and GET.
#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`.
    Element,
    /// `prefix*suffix`, or `prefix*suffix->field`.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
    /// One with no `*`, which finds nothing.
    Constant,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a [u8]) -> Self {
        let Some(star) = memchr::memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Constant };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memchr::memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(at) => Self::Key { prefix, suffix: &rest[..at], field: Some(&rest[at + 2..]) },
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// A key of the wrong kind counts as missing.
    fn look_up<'v>(self, db: &'v mut Keyspace, element: &'v [u8]) -> Option<&'v [u8]> {
        let (name, field) = match self {
            Self::Element => return Some(element),
            Self::Constant => return None,
            Self::Key { prefix, suffix, field } => ([prefix, element, suffix].concat(), field),
        };
        let (key, now) = (db.key(&name), db.now());
        match field {
            None => db.string(key).ok()?,
            Some(field) => Some(Hash::at(db.collection(key, Kind::Hash).ok()??, now).get(field)?.value),
        }
    }
}

struct Options<'a> {
    /// None leaves the elements in the order that they have.
    by: Option<Pattern<'a>>,
    alpha: bool,
    descending: bool,
    offset: i64,
    count: i64,
    gets: Vec<Pattern<'a>>,
    store: Option<Key<'a>>,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>, may_store: bool, may_read_any_key: bool) -> Result<Self> {
        let denied = |option| Err(err!("{option} option of SORT denied due to insufficient ACL permissions."));
        let (alpha, descending, offset, gets, store) = Default::default();
        let by = Some(Pattern::Element);
        let mut options = Self { by, alpha, descending, offset, count: -1, gets, store };
        while let Some(word) = args.word() {
            match &*word {
                b"asc" => options.descending = false,
                b"desc" => options.descending = true,
                b"alpha" => options.alpha = true,
                b"limit" if args.remaining() >= 2 => {
                    (options.offset, options.count) = (args.int()?, args.int()?);
                }
                b"by" => match Pattern::new(args.bytes()?) {
                    Pattern::Key { .. } if !may_read_any_key => return denied("BY"),
                    pattern @ Pattern::Key { .. } => options.by = options.by.and(Some(pattern)),
                    _ => options.by = None,
                },
                b"get" if !may_read_any_key && !args.is_empty() => return denied("GET"),
                b"get" => options.gets.push(Pattern::new(args.bytes()?)),
                b"store" if may_store => options.store = Some(args.key()?),
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.gets.is_empty() {
            options.gets.push(Pattern::Element);
        }
        Ok(options)
    }

    /// The part of `len` elements that LIMIT leaves.
    fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.clamp(0, len as i64) as usize;
        start..start + usize::try_from(self.count).unwrap_or(len).min(len - start)
    }
}

/// The index of the key after the last STORE.
fn destination(request: Request) -> Option<usize> {
    let (mut index, mut found) = (2, None);
    while let Some(word) = request.get(index).map(Word::new) {
        if &*word == b"store" && index + 1 < request.len() {
            found = Some(index + 1);
        }
        index += match &*word {
            b"limit" => 3,
            b"by" | b"get" | b"store" => 2,
            _ => 1,
        };
    }
    found
}

/// A copy of an element, which if short needs no allocation.
type Bytes = smallvec::SmallVec<u8, 24>;

/// Copies of the elements that are wanted, in their final order.
fn select(cx: &mut Context, key: Key, options: &mut Options) -> Result<Vec<Bytes>> {
    let Some(found) = cx.db.find(key, Look::Read) else { return Ok(Vec::new()) };
    let (body, kind) = (cx.db.body(&found), found.place.kind());
    // A set has no order of its own, and what is stored or given to a script must not depend on chance.
    if kind == Kind::Set && options.by.is_none() && (options.store.is_some() || cx.caller == Caller::Script) {
        (options.by, options.alpha) = (Some(Pattern::Element), true);
    }
    let is_reversed = options.by.is_none() && options.descending;
    let window = |len| if options.by.is_some() { 0..len } else { options.window(len) };
    let elements = match kind {
        Kind::List => {
            let (list, from) = (List::new(body), if is_reversed { End::Tail } else { End::Head });
            let window = window(list.len());
            list.iter_at(from, window.start).take(window.len()).map(Bytes::from).collect()
        }
        Kind::Set => {
            let window = window(Set::new(body).len());
            Set::new(body).iter().take(window.end).skip(window.start).map(Bytes::from).collect()
        }
        Kind::SortedSet => {
            let set = SortedSet::new(body);
            let Range { start, end } = window(set.len());
            let ranks = if is_reversed { set.len() - end..set.len() - start } else { start..end };
            set.range(ranks, is_reversed).map(|scored| Bytes::from(scored.member)).collect()
        }
        _ => return Err(Error::WRONG_TYPE),
    };
    // Repeats of one element each copy the same weight, so the copies may outgrow the data.
    let mut room = cx.db.env.reply_limit();
    match options.by {
        None => Ok(elements),
        Some(by) if options.alpha => order(elements, options, |element| {
            let is_own = matches!(by, Pattern::Element);
            let weight = by.look_up(cx.db, element).filter(|_| !is_own);
            room = room.checked_sub(weight.map_or(0, <[u8]>::len)).ok_or_else(|| err!("the weights are too large"))?;
            Ok(weight.map(Bytes::from))
        }),
        Some(by) => order(elements, options, |element| by.look_up(cx.db, element).map_or(Ok(0.0), score)),
    }
}

fn score(text: &[u8]) -> Result<f64> {
    parse_f64(text).ok_or_else(|| err!("One or more scores can't be converted into double"))
}

/// Sorts by weight, then by the elements' own bytes, and applies LIMIT.
fn order<W: PartialOrd>(
    elements: Vec<Bytes>,
    options: &Options,
    mut weigh: impl FnMut(&[u8]) -> Result<W>,
) -> Result<Vec<Bytes>> {
    let weighed = elements.into_iter().map(|element| Ok((weigh(&element)?, element)));
    let mut weighed = weighed.collect::<Result<Vec<_>>>()?;
    let compare = |a: &(W, Bytes), b: &(W, Bytes)| {
        let order = a.partial_cmp(b).expect("no weight is NaN");
        if options.descending { order.reverse() } else { order }
    };
    let window = options.window(weighed.len());
    if window.end < weighed.len() {
        weighed.select_nth_unstable_by(window.end, compare);
        weighed.truncate(window.end);
    }
    weighed.sort_unstable_by(compare);
    Ok(weighed.drain(window).map(|(_, element)| element).collect())
}

/// SORT, and without `may_store` SORT_RO.
fn sort(cx: &mut Context, args: &mut Args, may_store: bool) -> Result {
    let may_read_any_key = cx.session.login.may_read_any_key(cx.db.env.command, args.request());
    let (key, mut options) = (args.key()?, Options::parse(args, may_store, may_read_any_key)?);
    let elements = select(cx, key, &mut options)?;
    let len = elements.len() * options.gets.len();
    let wanted = elements.iter().flat_map(|it| options.gets.iter().map(move |get| (get, it)));
    let Some(destination) = options.store else {
        cx.reply.array(len);
        for (get, element) in wanted {
            cx.reply.bulk_or_null(get.look_up(cx.db, element));
            if cx.reply.overflowed() {
                break;
            }
        }
        return Ok(());
    };
    let (mut values, mut size) = (Vec::new(), len.saturating_mul(size_of::<Vec<u8>>()));
    for (get, element) in wanted {
        let value = get.look_up(cx.db, element).unwrap_or_default().to_vec();
        size = size.saturating_add(value.len());
        cx.db.env.check_room(size)?;
        values.push(value);
    }
    let mut entry = cx.db.write(destination);
    ListMut::new(entry.overwrite(Kind::List, size)?).push(End::Tail, values.iter().map(Vec::as_slice))?;
    cx.reply.count(len);
    Ok(())
}

pub fn family() -> Family {
    let store = KeySpec { begin: Begin::Parsed(destination), ..KeySpec::at(0, KeyUse::OVERWRITE) };
    let commands = vec![
        Command::new(
            "SORT key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA] [STORE destination]",
            -2,
            Flags::GROW | Flags::ALL_SHARDS | Flags::LOGS_STATE,
            |cx, args| sort(cx, args, true),
        )
        .key(KeyUse::READ)
        .keys(store)
        .event("sortstore")
        .doc("Sorts a list, set or sorted set, and may store the result."),
        Command::new(
            "SORT_RO key [BY pattern] [LIMIT offset count] [GET pattern ...] [ASC | DESC] [ALPHA]",
            -2,
            Flags::READONLY | Flags::MOVABLEKEYS | Flags::ALL_SHARDS,
            |cx, args| sort(cx, args, false),
        )
        .key(KeyUse::READ)
        .doc("Sorts a list, set or sorted set."),
    ];
    let categories = Categories::LIST | Categories::SET | Categories::SORTEDSET | Categories::DANGEROUS;
    Family { group: "generic", categories, commands }
}
