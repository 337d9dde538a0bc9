//! The kinds of value that a directive can take. Errors are in Redis's words, since CONFIG SET returns them.

use std::fmt::Display;
use std::str::FromStr;

/// Where a value was written, which decides the forms it may take.
#[derive(Clone, Copy)]
pub enum Origin {
    /// A file or flag, on a machine or in a container with this many bytes.
    Startup { memory: u64 },
    /// CONFIG SET, which takes exactly what Redis's does.
    Command,
}

pub type Parsed<T> = Result<T, String>;

pub trait Syntax<T> {
    /// Whether the value is several words, which CONFIG SET gets as one argument.
    const LIST: bool = false;

    fn parse(&self, words: &[&str], current: &T, origin: Origin) -> Parsed<T>;

    fn show(&self, value: &T) -> String;
}

pub fn one<'a>(words: &[&'a str]) -> Parsed<&'a str> {
    match words {
        [word] => Ok(word),
        [] => Err("a value is missing".into()),
        _ if words.iter().any(|word| word.starts_with('#')) => Err("a comment needs a line of its own".into()),
        _ => Err("wrong number of arguments: it takes one value, in quotes if it has spaces".into()),
    }
}

pub struct YesNo;

impl Syntax<bool> for YesNo {
    fn parse(&self, words: &[&str], _: &bool, _: Origin) -> Parsed<bool> {
        match one(words)?.to_lowercase().as_str() {
            "yes" => Ok(true),
            "no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn show(&self, value: &bool) -> String {
        if *value { "yes" } else { "no" }.into()
    }
}

fn within<T: TryFrom<i64>>(value: i128, min: i64, max: i64) -> Parsed<T> {
    let value = i64::try_from(value).ok().filter(|value| (min..=max).contains(value));
    value.and_then(|value| value.try_into().ok()).ok_or(format!("argument must be between {min} and {max} inclusive"))
}

pub fn integer(word: &str) -> Parsed<i64> {
    ebb_resp::number::parse_i64(word.as_bytes()).ok_or("argument couldn't be parsed into an integer".into())
}

/// An integer from the first number to the second.
pub struct Int(pub i64, pub i64);

impl<T: TryFrom<i64> + Display> Syntax<T> for Int {
    fn parse(&self, words: &[&str], _: &T, _: Origin) -> Parsed<T> {
        within(integer(one(words)?)?.into(), self.0, self.1)
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

/// Any natural number, brought into the range from the first number to the second.
pub struct Clamped(pub u64, pub u64);

impl Syntax<u64> for Clamped {
    fn parse(&self, words: &[&str], current: &u64, origin: Origin) -> Parsed<u64> {
        Ok(Int(0, i32::MAX.into()).parse(words, current, origin)?.clamp(self.0, self.1))
    }

    fn show(&self, value: &u64) -> String {
        value.to_string()
    }
}

/// Bytes, from text such as `1g` (decimal) or `1gb` (binary). At startup `2.5gb` is allowed too.
pub fn size(word: &str, origin: Origin) -> Parsed<i128> {
    let word = word.to_lowercase();
    let (number, unit) = word.split_at(word.find(|letter: char| letter.is_alphabetic()).unwrap_or(word.len()));
    let units = [
        ("", 1),
        ("b", 1),
        ("k", 1000),
        ("kb", 1 << 10),
        ("m", 1_000_000),
        ("mb", 1 << 20),
        ("g", 1_000_000_000),
        ("gb", 1 << 30),
    ];
    let unit = units.iter().find(|(name, _)| *name == unit).map(|&(_, bytes): &(_, i128)| bytes);
    let (whole, fraction) = match (number.split_once('.'), origin) {
        (Some(parts), Origin::Startup { .. }) if unit > Some(1) => parts,
        _ => (number, ""),
    };
    let digits = format!("{whole}{fraction}");
    let valid = digits.len() <= 24 && digits.bytes().all(|digit| digit.is_ascii_digit());
    let scaled = digits.parse::<i128>().ok().filter(|_| valid).zip(unit).map(|(digits, unit)| digits * unit);
    // Rounded up, so that a tiny size never becomes the 0 that means "no limit".
    scaled.map(|scaled| (scaled as u128).div_ceil(10u128.pow(fraction.len() as u32)) as i128).ok_or_else(
        || match origin {
            Origin::Startup { .. } => "argument must be a memory value, such as 100mb or 2.5gb".into(),
            Origin::Command => "argument must be a memory value".into(),
        },
    )
}

pub fn percentage(word: &str) -> Option<Parsed<f64>> {
    let share = word.strip_suffix('%')?.parse().ok().filter(|share| (0.0..=100.0).contains(share));
    Some(share.ok_or("percentage argument must be less or equal to 100".into()))
}

/// A size from the first number to the second.
pub struct Size(pub i64, pub i64);

impl Syntax<usize> for Size {
    fn parse(&self, words: &[&str], _: &usize, origin: Origin) -> Parsed<usize> {
        within(size(one(words)?, origin)?, self.0, self.1)
    }

    fn show(&self, value: &usize) -> String {
        value.to_string()
    }
}

/// A size or, at startup, a share of the memory that the process may use.
pub struct SizeOrShare;

impl Syntax<usize> for SizeOrShare {
    fn parse(&self, words: &[&str], current: &usize, origin: Origin) -> Parsed<usize> {
        match (percentage(one(words)?), origin) {
            (Some(share), Origin::Startup { memory }) => Ok((memory as f64 * share? / 100.0).ceil() as usize),
            _ => Size(0, i64::MAX).parse(words, current, origin),
        }
    }

    fn show(&self, value: &usize) -> String {
        value.to_string()
    }
}

pub struct Text;

impl Syntax<String> for Text {
    fn parse(&self, words: &[&str], _: &String, _: Origin) -> Parsed<String> {
        one(words).map(str::to_owned)
    }

    fn show(&self, value: &String) -> String {
        value.clone()
    }
}

/// Any number of words, each of which reads as a `T`.
pub struct List;

impl<T: FromStr<Err: Display> + Display> Syntax<Vec<T>> for List {
    const LIST: bool = true;

    fn parse(&self, words: &[&str], _: &Vec<T>, _: Origin) -> Parsed<Vec<T>> {
        let words = words.iter().filter(|word| !word.is_empty());
        words.map(|word| word.parse().map_err(|error| format!("{word}: {error}"))).collect()
    }

    fn show(&self, value: &Vec<T>) -> String {
        value.iter().map(T::to_string).collect::<Vec<_>>().join(" ")
    }
}

pub struct Octal;

impl Syntax<u32> for Octal {
    fn parse(&self, words: &[&str], _: &u32, _: Origin) -> Parsed<u32> {
        let mode = u32::from_str_radix(one(words)?, 8).ok().filter(|&mode| mode <= 0o777);
        mode.ok_or("argument must be an octal number up to 777".into())
    }

    fn show(&self, value: &u32) -> String {
        format!("{value:o}")
    }
}

pub struct OneOf<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Syntax<T> for OneOf<T> {
    fn parse(&self, words: &[&str], _: &T, _: Origin) -> Parsed<T> {
        let word = one(words)?;
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|&(_, value)| value);
        let names = || self.0.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
        found.ok_or_else(|| format!("argument(s) must be one of the following: {}", names()))
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, option)| option == value).map_or("", |&(name, _)| name).into()
    }
}
