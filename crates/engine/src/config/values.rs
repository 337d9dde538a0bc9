//! Settings that have a type of their own.

use super::syntax::{Origin, Parsed, Size, Syntax, integer, one, percentage, size};

/// How a victim is picked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Nothing is evicted.
    #[default]
    None,
    Lru,
    Lrm,
    Lfu,
    Random,
    Ttl,
    Adaptive,
}

/// What else must be known of an order, besides how it stamps and ranks keys.
#[derive(Clone, Copy)]
pub struct Nature {
    /// Its stamps are readings of a clock that counts uses.
    pub ticks: bool,
    /// It needs no clock but such a count.
    pub is_timeless: bool,
    pub heeds_reads: bool,
}

impl Order {
    #[inline]
    pub fn nature(self) -> Nature {
        let (ticks, is_timeless, heeds_reads) = match self {
            Self::Lru => (true, true, true),
            Self::Lrm => (true, true, false),
            Self::Adaptive => (false, true, true),
            Self::Lfu => (false, false, true),
            Self::None | Self::Random | Self::Ttl => (false, false, false),
        };
        Nature { ticks, is_timeless, heeds_reads }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub order: Order,
    /// Only keys with a deadline may go.
    pub volatile: bool,
}

pub const POLICIES: &[(&str, Policy)] = &[
    ("volatile-lru", Policy { order: Order::Lru, volatile: true }),
    ("volatile-lfu", Policy { order: Order::Lfu, volatile: true }),
    ("volatile-random", Policy { order: Order::Random, volatile: true }),
    ("volatile-ttl", Policy { order: Order::Ttl, volatile: true }),
    ("volatile-lrm", Policy { order: Order::Lrm, volatile: true }),
    ("allkeys-lru", Policy { order: Order::Lru, volatile: false }),
    ("allkeys-lfu", Policy { order: Order::Lfu, volatile: false }),
    ("allkeys-random", Policy { order: Order::Random, volatile: false }),
    ("allkeys-lrm", Policy { order: Order::Lrm, volatile: false }),
    ("volatile-adaptive", Policy { order: Order::Adaptive, volatile: true }),
    ("allkeys-adaptive", Policy { order: Order::Adaptive, volatile: false }),
    ("noeviction", Policy { order: Order::None, volatile: false }),
];

impl Policy {
    pub fn name(self) -> &'static str {
        POLICIES.iter().find(|&&(_, policy)| policy == self).map_or("", |&(name, _)| name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ExpireStrategy {
    #[default]
    Deadline,
    Sampled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    #[default]
    Notice,
    Warning,
    Nothing,
}

/// Whether a TLS client must show a certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientCertificates {
    No,
    #[default]
    Yes,
    Optional,
}

/// Who may use a dangerous feature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Allowed {
    #[default]
    No,
    Yes,
    Local,
}

pub const ALLOWED: &[(&str, Allowed)] = &[("no", Allowed::No), ("yes", Allowed::Yes), ("local", Allowed::Local)];

impl Allowed {
    pub fn admits(self, is_local: bool) -> bool {
        self == Self::Yes || self == Self::Local && is_local
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Supervisor {
    #[default]
    None,
    Systemd,
    Auto,
}

bitflags::bitflags! {
    /// The classes of keyspace event, and the two kinds of channel.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Events: u32 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        const MODULE = 1 << 9;
        const ARRAY = 1 << 10;
        const NEW = 1 << 11;
        const OVERWRITTEN = 1 << 12;
        const TYPE_CHANGED = 1 << 13;
        const KEYSPACE = 1 << 14;
        const KEYEVENT = 1 << 15;
        const MISS = 1 << 16;
    }
}

/// One letter for each bit of [`Events`], in order.
const EVENT_LETTERS: &str = "g$lshzxetdanocKEm";
/// What `A` stands for.
const ALL_CLASSES: Events = Events::from_bits_truncate(Events::NEW.bits() - 1);

pub struct EventLetters;

impl Syntax<Events> for EventLetters {
    fn parse(&self, words: &[&str], _: &Events, _: Origin) -> Parsed<Events> {
        let class = |letter| match EVENT_LETTERS.find(letter) {
            Some(bit) => Ok(Events::from_bits_truncate(1 << bit)),
            None if letter == 'A' => Ok(ALL_CLASSES),
            None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnoca'.".to_owned()),
        };
        one(words)?.chars().map(class).collect()
    }

    fn show(&self, events: &Events) -> String {
        let (all, rest) = if events.contains(ALL_CLASSES) { ("A", *events - ALL_CLASSES) } else { ("", *events) };
        let letters = EVENT_LETTERS.char_indices().filter(|(bit, _)| rest.bits() >> bit & 1 == 1);
        all.chars().chain(letters.map(|(_, letter)| letter)).collect()
    }
}

/// The bound on all client buffers together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ClientMemory {
    #[default]
    Auto,
    /// Zero is no bound.
    Bytes(usize),
    Percent(f64),
}

pub struct ClientMemorySyntax;

impl Syntax<ClientMemory> for ClientMemorySyntax {
    fn parse(&self, words: &[&str], _: &ClientMemory, origin: Origin) -> Parsed<ClientMemory> {
        match percentage(one(words)?) {
            Some(share) => share.map(ClientMemory::Percent),
            None if words[0].eq_ignore_ascii_case("auto") => Ok(ClientMemory::Auto),
            None => Size(0, i64::MAX).parse(words, &0, origin).map(ClientMemory::Bytes),
        }
    }

    fn show(&self, value: &ClientMemory) -> String {
        match value {
            ClientMemory::Auto => "auto".into(),
            ClientMemory::Bytes(bytes) => bytes.to_string(),
            ClientMemory::Percent(share) => format!("{share}%"),
        }
    }
}

/// Zero turns a limit off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

pub struct OutputLimitsSyntax;

impl Syntax<OutputLimits> for OutputLimitsSyntax {
    const LIST: bool = true;

    fn parse(&self, words: &[&str], current: &OutputLimits, origin: Origin) -> Parsed<OutputLimits> {
        let (classes @ [_, ..], []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        let mut limits = *current;
        for [class, hard, soft, seconds] in classes {
            let limit = match class.to_lowercase().as_str() {
                "normal" => &mut limits.normal,
                "replica" | "slave" => &mut limits.replica,
                "pubsub" => &mut limits.pubsub,
                _ => {
                    return Err("Invalid client class specified in buffer limit configuration.".into());
                }
            };
            let bytes = |word| size(word, origin).ok()?.try_into().ok();
            let parsed = || {
                let soft_seconds = integer(seconds).ok()?.try_into().ok()?;
                Some(OutputLimit { hard: bytes(hard)?, soft: bytes(soft)?, soft_seconds })
            };
            *limit = parsed().ok_or("Error in hard, soft or soft_seconds setting in buffer limit configuration.")?;
        }
        Ok(limits)
    }

    fn show(&self, limits: &OutputLimits) -> String {
        let classes = [("normal", limits.normal), ("slave", limits.replica), ("pubsub", limits.pubsub)];
        classes.map(|(class, limit)| format!("{class} {} {} {}", limit.hard, limit.soft, limit.soft_seconds)).join(" ")
    }
}
