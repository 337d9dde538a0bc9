//! Hashes.

mod deadlines;
mod fields;
mod values;

use ebb_collections::{Field, Hash, HashMut};
use ebb_resp::Reply;
use ebb_store::{Body, BodyMut, UnixMillis};

use self::values::Part;
use super::deadline::TimeUnit;
use super::members::{self, Collection};
use super::prelude::*;
use crate::command::Handler;

pub struct Hashes;

impl Collection for Hashes {
    const KIND: Kind = Kind::Hash;
    const WITH_DETAILS: Option<&str> = Some("withvalues");
    type View<'a> = Hash<'a>;

    #[inline]
    fn view(body: Body<'_>, now: Option<UnixMillis>) -> Hash<'_> {
        now.map_or(Hash::new(body), |now| Hash::at(body, now))
    }

    fn remove<'a>(body: BodyMut, names: impl Iterator<Item = &'a [u8]>, now: UnixMillis) -> usize {
        let mut hash = HashMut::at(body, now);
        names.filter(|name| hash.remove(name)).count()
    }

    #[inline]
    fn write_detail(reply: &mut Reply, field: Field) {
        reply.bulk(field.value);
    }
}

#[rustfmt::skip]
pub fn family() -> Family {
    use Flags as F;
    let quick_read = |syntax, arity, handler: Handler| Command::new(syntax, arity, F::READONLY | F::FAST, handler);
    let quick_write = |syntax, arity, handler: Handler| Command::new(syntax, arity, F::WRITE | F::FAST, handler);
    let growing = |syntax, arity, handler: Handler| Command::new(syntax, arity, F::GROW | F::FAST, handler);
    let reading = |syntax, arity, handler: Handler| Command::new(syntax, arity, F::READONLY, handler).key(KeyUse::READ);
    let expiring = |syntax, handler: Handler| quick_write(syntax, -6, handler).key(KeyUse::EDIT);
    let timing = |syntax, handler: Handler| quick_read(syntax, -5, handler).key(KeyUse::READ);
    let commands = vec![
        growing("HSET key field value [field value ...]", -4, |cx, args| values::set(cx, args, Reply::count))
            .key(KeyUse::EDIT).doc("Sets fields, and removes their deadlines."),
        growing("HMSET key field value [field value ...]", -4, |cx, args| values::set(cx, args, |reply, _| reply.ok()))
            .key(KeyUse::EDIT).event("hset").doc("Sets fields, as HSET does."),
        growing("HSETNX key field value", 4, values::set_if_new)
            .key(KeyUse::ADD).event("hset").doc("Sets a field if it does not exist."),
        growing("HINCRBY key field increment", 4, values::add_integer)
            .key(KeyUse::MODIFY).doc("Adds to a field's integer."),
        growing("HINCRBYFLOAT key field increment", 4, values::add_float)
            .key(KeyUse::MODIFY).doc("Adds to a field's number."),
        quick_write("HDEL key field [field ...]", -3, members::remove::<Hashes>)
            .key(KeyUse::REMOVE).doc("Removes fields."),
        quick_read("HGET key field", 3, members::get::<Hashes>)
            .key(KeyUse::READ).doc("Returns a field's value."),
        quick_read("HMGET key field [field ...]", -3, members::get_many::<Hashes>)
            .key(KeyUse::READ).doc("Returns the values of several fields."),
        quick_read("HEXISTS key field", 3, members::contains::<Hashes>)
            .key(KeyUse::RO).doc("Tells whether a field exists."),
        quick_read("HLEN key", 2, values::len)
            .key(KeyUse::RO).doc("Returns the number of fields."),
        quick_read("HSTRLEN key field", 3, values::value_len)
            .key(KeyUse::RO).doc("Returns the length of a field's value."),
        reading("HGETALL key", 2, |cx, args| values::all(cx, args, Part::Both))
            .doc("Returns all fields with their values."),
        reading("HKEYS key", 2, |cx, args| values::all(cx, args, Part::Name))
            .doc("Returns the names of all fields."),
        reading("HVALS key", 2, |cx, args| values::all(cx, args, Part::Value))
            .doc("Returns the values of all fields."),
        reading("HRANDFIELD key [count [WITHVALUES]]", -2, members::random::<Hashes>)
            .doc("Returns random fields, which may repeat if the count is negative."),
        reading("HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]", -3, members::scan::<Hashes>)
            .doc("Iterates over the fields."),

        expiring("HEXPIRE key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
            |cx, args| deadlines::expire(cx, args, TimeUnit::EX))
            .doc("Sets fields' time to live in seconds."),
        expiring("HPEXPIRE key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
            |cx, args| deadlines::expire(cx, args, TimeUnit::PX))
            .doc("Sets fields' time to live in milliseconds."),
        expiring("HEXPIREAT key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
            |cx, args| deadlines::expire(cx, args, TimeUnit::EXAT))
            .doc("Sets fields' deadline in Unix seconds."),
        expiring("HPEXPIREAT key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
            |cx, args| deadlines::expire(cx, args, TimeUnit::PXAT))
            .doc("Sets fields' deadline in Unix milliseconds."),
        timing("HTTL key FIELDS numfields field [field ...]",
            |cx, args| deadlines::report(cx, args, TimeUnit::EX))
            .doc("Returns fields' time to live in seconds."),
        timing("HPTTL key FIELDS numfields field [field ...]",
            |cx, args| deadlines::report(cx, args, TimeUnit::PX))
            .doc("Returns fields' time to live in milliseconds."),
        timing("HEXPIRETIME key FIELDS numfields field [field ...]",
            |cx, args| deadlines::report(cx, args, TimeUnit::EXAT))
            .doc("Returns fields' deadlines in Unix seconds."),
        timing("HPEXPIRETIME key FIELDS numfields field [field ...]",
            |cx, args| deadlines::report(cx, args, TimeUnit::PXAT))
            .doc("Returns fields' deadlines in Unix milliseconds."),
        quick_write("HPERSIST key FIELDS numfields field [field ...]", -5, deadlines::persist)
            .key(KeyUse::EDIT).doc("Removes fields' deadlines."),
        quick_write("HGETDEL key FIELDS numfields field [field ...]", -5, values::take)
            .key(KeyUse::TAKE).event("hdel").doc("Removes fields, and returns their values."),
        quick_write("HGETEX key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds \
            | PERSIST] FIELDS numfields field [field ...]", -5, deadlines::get)
            .key(KeyUse::MODIFY).doc("Returns fields' values, and sets or removes their deadlines."),
        growing("HSETEX key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds \
            | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]", -6, deadlines::set)
            .key(KeyUse::EDIT).event("hset").doc("Sets fields with a deadline."),
    ];
    Family { group: "hash", categories: Categories::HASH, commands }
}
