//! Strings as numbers.

use ebb_resp::Reply;
use ebb_resp::number::parse_i64;
use rustc_apfloat::Float;

use super::deadline::{Ttl, TtlOption};
use super::prelude::*;
use crate::args;
use crate::keyspace::Entry;
use crate::long_double::{self, LongDouble};

#[inline]
fn incr_by(cx: &mut Context, args: &mut Args, step: impl FnOnce(&mut Args) -> Result<i64>) -> Result {
    let (key, step) = (args.key()?, step(args)?);
    let mut entry = cx.db.write(key);
    let value = entry.string()?.map_or(Ok(0), args::int)?.checked_add(step).ok_or(Error::OVERFLOW)?;
    entry.update(itoa::Buffer::new().format(value).as_bytes())?;
    cx.reply.int(value);
    Ok(())
}

fn negated(args: &mut Args) -> Result<i64> {
    args.int()?.checked_neg().ok_or_else(|| err!("decrement would overflow"))
}

fn float(text: &[u8]) -> Result<LongDouble> {
    long_double::parse(text).ok_or(Error::NOT_FLOAT)
}

fn incrbyfloat(cx: &mut Context, args: &mut Args) -> Result {
    let mut entry = cx.db.write(args.key()?);
    let sum = long_double::add(float(entry.string()?.unwrap_or(b"0"))?, float(args.bytes()?)?);
    let text = long_double::format(sum.ok_or_else(|| err!("increment would produce NaN or Infinity"))?);
    entry.update(text.as_bytes())?;
    cx.reply.bulk(text);
    Ok(())
}

/// What INCREX counts in.
trait Number: Copy + PartialOrd {
    const COMPLAINT: &str;
    const TOO_LARGE: &str;

    /// Zero, and the least and greatest values.
    fn limits() -> [Self; 3];
    fn parse(text: &[u8]) -> Option<Self>;
    fn is_finite(self) -> bool;
    fn plus(self, other: Self) -> Option<Self>;
    fn minus(self, other: Self) -> Option<Self>;
    fn text(self) -> String;
    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const COMPLAINT: &str = "is not an integer or out of range";
    const TOO_LARGE: &str = "overflow";

    fn limits() -> [Self; 3] {
        [0, Self::MIN, Self::MAX]
    }

    fn parse(text: &[u8]) -> Option<Self> {
        parse_i64(text)
    }

    fn is_finite(self) -> bool {
        true
    }

    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn text(self) -> String {
        self.to_string()
    }

    fn write(self, reply: &mut Reply) {
        reply.int(self);
    }
}

impl Number for LongDouble {
    const COMPLAINT: &str = "is not a valid float";
    const TOO_LARGE: &str = "be Infinity";

    fn limits() -> [Self; 3] {
        [Self::ZERO, -Self::largest(), Self::largest()]
    }

    fn parse(text: &[u8]) -> Option<Self> {
        long_double::parse(text)
    }

    fn is_finite(self) -> bool {
        Float::is_finite(self)
    }

    fn plus(self, other: Self) -> Option<Self> {
        long_double::add(self, other)
    }

    fn minus(self, other: Self) -> Option<Self> {
        long_double::add(self, -other)
    }

    fn text(self) -> String {
        long_double::format(self)
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.text().as_bytes());
    }
}

#[derive(Default)]
struct Increx<'a> {
    step: Option<&'a [u8]>,
    is_float: bool,
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    ttl: TtlOption<'a>,
    /// Set the deadline only where there is none.
    only_first_ttl: bool,
}

fn increx(cx: &mut Context, args: &mut Args) -> Result {
    let (key, mut options) = (args.key()?, Increx::default());
    while let Some(word) = args.word() {
        match &*word {
            b"byint" | b"byfloat" if options.step.is_none() => {
                (options.step, options.is_float) = (Some(args.bytes()?), &*word == b"byfloat");
                // A bad step is reported ahead of anything wrong with later options.
                if options.is_float {
                    options.step::<LongDouble>().map(drop)
                } else {
                    options.step::<i64>().map(drop)
                }?;
            }
            b"lbound" if options.lower.is_none() => options.lower = Some(args.bytes()?),
            b"ubound" if options.upper.is_none() => options.upper = Some(args.bytes()?),
            b"saturate" if !options.saturate => options.saturate = true,
            b"enx" if !options.only_first_ttl && options.ttl != Ttl::Keyword => options.only_first_ttl = true,
            b"persist" if options.only_first_ttl => return Err(Error::SYNTAX),
            other if options.ttl == Ttl::Unstated => options.ttl.take(other, b"persist", args)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if options.is_float { options.run::<LongDouble>(cx, key) } else { options.run::<i64>(cx, key) }
}

fn number<N: Number>(text: Option<&[u8]>, default: N, name: &str) -> Result<N> {
    text.map_or(Some(default), N::parse).ok_or_else(|| err!("{name} {}", N::COMPLAINT))
}

impl Increx<'_> {
    fn step<N: Number>(&self) -> Result<N> {
        let step = number(self.step.or(Some(b"1")), N::limits()[0], "Increment")?;
        if step.is_finite() { Ok(step) } else { Err(err!("BYFLOAT increment cannot be Infinity")) }
    }

    fn run<N: Number>(&self, cx: &mut Context, key: ebb_store::Key) -> Result {
        let [zero, least, greatest] = N::limits();
        let step = self.step::<N>()?;
        let (lower, upper) = (number(self.lower, least, "LBOUND")?, number(self.upper, greatest, "UBOUND")?);
        if lower > upper {
            return Err(err!("LBOUND can't be greater than UBOUND"));
        } else if self.only_first_ttl && self.ttl == Ttl::Unstated {
            return Err(err!("ENX flag requires an expiration"));
        }
        let ttl = self.ttl.check(cx.db.clock())?;

        let mut entry = cx.db.write(key);
        let old = number(entry.string()?, zero, "value")?;
        if !old.is_finite() {
            return Err(err!("value cannot be Infinity"));
        }
        let new = match old.plus(step) {
            Some(sum) if lower <= sum && sum <= upper => Some(sum),
            _ if !self.saturate => None,
            Some(sum) => Some(if sum < lower { lower } else { upper }),
            None => Some(if step < zero { lower } else { upper }),
        };
        let applied = new.unwrap_or(old).minus(old).ok_or_else(|| err!("applied increment would {}", N::TOO_LARGE))?;
        if let Some(new) = new {
            entry.event(if self.is_float { "incrbyfloat" } else { "incrby" }).update(new.text().as_bytes())?;
            self.apply_ttl(&mut entry, ttl)?;
        }
        cx.reply.array(2);
        [new.unwrap_or(old), applied].into_iter().for_each(|number| number.write(cx.reply));
        Ok(())
    }

    fn apply_ttl(&self, entry: &mut Entry, ttl: Ttl<ebb_store::UnixMillis>) -> Result {
        match ttl {
            Ttl::At(deadline) if !self.only_first_ttl || entry.deadline().is_none() => entry.expire_at(deadline),
            Ttl::Keyword => entry.persist().map(drop),
            _ => Ok(()),
        }
    }
}

pub fn family() -> Family {
    let counter =
        |syntax, arity, handler| Command::new(syntax, arity, Flags::GROW | Flags::FAST, handler).key(KeyUse::MODIFY);
    let commands = vec![
        counter("INCR key", 2, |cx, args| incr_by(cx, args, |_| Ok(1))).event("incrby").doc("Adds one to an integer."),
        counter("DECR key", 2, |cx, args| incr_by(cx, args, |_| Ok(-1))).event("incrby").doc("Takes one from an integer."),
        counter("INCRBY key increment", 3, |cx, args| incr_by(cx, args, |args| args.int())).doc("Adds to an integer."),
        counter("DECRBY key decrement", 3, |cx, args| incr_by(cx, args, negated)).event("incrby").doc("Takes from an integer."),
        counter("INCRBYFLOAT key increment", 3, incrbyfloat).logs_state().doc("Adds to a number."),
        counter(
            "INCREX key [BYINT n | BYFLOAT x] [LBOUND min] [UBOUND max] [SATURATE] [EX seconds | PX ms | EXAT time | PXAT time | PERSIST] [ENX]",
            -2, increx,
        ).logs_state().doc("Adds to a number within bounds, and sets its deadline."),
    ];
    Family { group: "string", categories: Categories::STRING, commands }
}
