//! Which arguments of a command are keys, in the terms of Redis's key specifications, and which are channels.

use ebb_resp::Request;
use ebb_resp::number::parse_i64;

use super::Command;

bitflags::bitflags! {
    /// What a command does with a key.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyUse: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        /// A shard channel, which a cluster routes like a key.
        const NOT_KEY = 1 << 8;
    }
}

impl KeyUse {
    /// Returns some of the value.
    pub const READ: Self = Self::RO.union(Self::ACCESS);
    /// Changes the value, and returns some of it.
    pub const MODIFY: Self = Self::RW.union(Self::ACCESS).union(Self::UPDATE);
    /// Changes the value, and returns none of it.
    pub const EDIT: Self = Self::RW.union(Self::UPDATE);
    /// Only adds to the value.
    pub const ADD: Self = Self::RW.union(Self::INSERT);
    /// Removes some of the value.
    pub const REMOVE: Self = Self::RW.union(Self::DELETE);
    /// Removes some of the value, and returns it.
    pub const TAKE: Self = Self::REMOVE.union(Self::ACCESS);
    /// Replaces the value unseen.
    pub const OVERWRITE: Self = Self::OW.union(Self::UPDATE);
}

/// The arguments that a command publishes or subscribes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channels {
    None,
    First,
    All,
    Patterns,
}

#[derive(Clone, Copy, Debug)]
pub enum Begin {
    Index(usize),
    /// At an index, unless a function finds the keys elsewhere.
    Unless(usize, fn(Request) -> Option<usize>),
    /// After the first `word` at or beyond index `from`.
    Keyword {
        word: &'static str,
        from: usize,
    },
    /// Where a function says, for a key that only the command's own syntax tells from the values of its options.
    Parsed(fn(Request) -> Option<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Find {
    /// Up to `last` arguments on, or that far from the end if negative. A `limit` of 2 takes only the first half.
    Range { last: isize, step: usize, limit: usize },
    /// A count, then that many keys.
    Counted { step: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub begin: Begin,
    pub find: Find,
    pub usage: KeyUse,
}

impl KeySpec {
    /// One key.
    pub fn at(index: usize, usage: KeyUse) -> Self {
        Self::range(index, 0, 1, usage)
    }

    /// Every argument from `index` on.
    pub fn from(index: usize, usage: KeyUse) -> Self {
        Self::range(index, -1, 1, usage)
    }

    pub fn range(index: usize, last: isize, step: usize, usage: KeyUse) -> Self {
        Self { begin: Begin::Index(index), find: Find::Range { last, step, limit: 0 }, usage }
    }

    /// A count at `index`, then that many keys.
    pub fn counted(index: usize, usage: KeyUse) -> Self {
        Self { begin: Begin::Index(index), find: Find::Counted { step: 1 }, usage }
    }

    /// The indexes of the keys. Where the arguments are wrong it gives those that exist; the handler reports the error.
    fn indexes(&self, request: Request) -> impl Iterator<Item = usize> + use<> {
        let len = request.len();
        let start = match self.begin {
            Begin::Index(index) => index,
            Begin::Unless(index, find) => find(request).map_or(index, |_| len),
            Begin::Parsed(find) => find(request).unwrap_or(len),
            Begin::Keyword { word, from } => {
                let found =
                    request.skip(from).iter().position(|argument| argument.eq_ignore_ascii_case(word.as_bytes()));
                found.map_or(len, |offset| from + offset + 1)
            }
        };
        let (start, end, step) = match self.find {
            Find::Range { last: last @ 0.., step, .. } => (start, start + last as usize + 1, step),
            Find::Range { last, step, limit: 0 } => (start, len.saturating_add_signed(last + 1), step),
            Find::Range { limit, step, .. } => (start, start + len.saturating_sub(start) / limit, step),
            Find::Counted { step } => {
                let count = request.get(start).and_then(parse_i64).unwrap_or(0).clamp(0, len as i64) as usize;
                (start + 1, start + 1 + count * step, step)
            }
        };
        (start..end.min(len)).step_by(step)
    }
}

impl Command {
    /// The keys that a request names, each with its use.
    pub fn keys_in<'a>(&self, request: Request<'a>) -> impl Iterator<Item = (&'a [u8], KeyUse)> {
        let narrower = self.narrower_use;
        self.keys.iter().filter(|spec| spec.usage != KeyUse::NOT_KEY).flat_map(move |spec| {
            let usage = narrower.and_then(|narrower| narrower(request)).unwrap_or(spec.usage);
            spec.indexes(request).filter_map(move |index| Some((request.get(index)?, usage)))
        })
    }

    /// The same, and the key after each repeat of a keyword, since the handler may take any of them.
    pub fn possible_keys_in<'a>(&self, request: Request<'a>) -> impl Iterator<Item = (&'a [u8], KeyUse)> {
        let repeatable = self.keys.iter().filter_map(|spec| match (spec.begin, spec.find) {
            (Begin::Keyword { word, from }, Find::Range { last: 0, .. }) => Some((word, from, spec.usage)),
            _ => None,
        });
        self.keys_in(request).chain(repeatable.flat_map(move |(word, from, usage)| {
            let pairs = request.skip(from).iter().zip(request.skip(from + 1).iter());
            pairs.filter(|(option, _)| option.eq_ignore_ascii_case(word.as_bytes())).map(move |(_, key)| (key, usage))
        }))
    }
}
