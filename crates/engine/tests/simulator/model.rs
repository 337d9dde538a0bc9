//! What the keys of database 0 should be, in plain terms.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ebb_resp::Frame;
use fastrand::Rng;

#[derive(Clone)]
struct Entry {
    value: Rc<str>,
    deadline: Option<i64>,
    is_blessed: bool,
}

#[derive(Clone, Default)]
pub struct Model {
    keys: BTreeMap<Rc<str>, Entry>,
    /// Keys that a write with no answer may have changed.
    unknown: BTreeSet<Rc<str>>,
    /// The values of carts that the server has removed, and of those that it may have.
    departed: Vec<Rc<str>>,
    perhaps_departed: Vec<Rc<str>>,
}

/// When a key is looked at.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: i64,
    /// The latest time that any primary's clock has shown.
    pub latest: i64,
    pub evicts: bool,
}

pub enum Write {
    Set(Rc<str>, Option<i64>),
    Append,
    Expire(i64),
    Persist,
    Delete,
    Bless(bool),
}

pub fn names() -> impl Iterator<Item = String> + Clone {
    [("cache", 30), ("lock", 5), ("cart", 12), ("quota", 12)]
        .into_iter()
        .flat_map(|(kind, count)| (0..count).map(move |index| format!("{kind}:{index}")))
}

/// The commands whose replies [`Model::check`] takes.
pub fn probes(key: &str) -> [String; 2] {
    [format!("GET {key}"), format!("PEXPIRETIME {key}")]
}

impl Write {
    /// Each value is unlike any other, by its `id`.
    pub fn random(rng: &mut Rng, key: &str, id: u64) -> Self {
        let ttl = |rng: &mut Rng| rng.choice([1, 20, 300, 5000]).map(|most| rng.i64(1..=most));
        match rng.u8(..12) {
            0 if !key.starts_with("cart") => Self::Append,
            1 => Self::Expire(ttl(rng).unwrap()),
            2 => Self::Persist,
            3 => Self::Delete,
            4 => Self::Bless(rng.u8(..3) == 0),
            kind => {
                let len = rng.choice([0, 30, 900]).map_or(0, |most| rng.usize(..=most));
                Self::Set(format!("{id}{}", "x".repeat(len)).into(), ttl(rng).filter(|_| kind % 2 == 0))
            }
        }
    }

    pub fn command(&self, key: &str) -> String {
        match self {
            Self::Set(value, None) => format!("SET {key} {value}"),
            Self::Set(value, Some(ttl)) => format!("SET {key} {value} PX {ttl}"),
            Self::Append => format!("APPEND {key} +"),
            Self::Expire(ttl) => format!("PEXPIRE {key} {ttl}"),
            Self::Persist => format!("PERSIST {key}"),
            Self::Delete => format!("DEL {key}"),
            Self::Bless(is_on) => format!("BLESS {} {key} NO-EVICT", if *is_on { "SET" } else { "CLEAR" }),
        }
    }
}

impl Model {
    /// Checks a key against the replies to its [`probes`], and notes whether the server has removed it.
    pub fn check(&mut self, key: &str, replies: &[Frame], Moment { now, latest, evicts }: Moment) {
        let deadline = replies[1].to_string().parse().ok().filter(|&deadline: &i64| deadline >= 0);
        assert!(deadline.is_none_or(|deadline| deadline >= now), "{key} is seen after its deadline");
        let found = matches!(replies[0], Frame::Bulk(_)).then(|| (replies[0].to_string(), deadline));
        if self.unknown.remove(key) {
            self.keys.remove(key);
            self.keys.extend(
                found.map(|(value, deadline)| (key.into(), Entry { value: value.into(), deadline, is_blessed: false })),
            );
        } else if let Some((value, deadline)) = found {
            let expected = self.keys.get(key).map(|entry| (&*entry.value, entry.deadline));
            assert_eq!(Some((&*value, deadline)), expected, "{key} is wrong");
        } else if let Some(entry) = self.keys.remove(key) {
            let is_evictable = (evicts || key.starts_with("quota")) && !key.starts_with("lock") && !entry.is_blessed;
            assert!(is_evictable || entry.deadline.is_some_and(|deadline| deadline < latest), "{key} has vanished");
            self.departed.extend(key.starts_with("cart").then_some(entry.value));
        }
    }

    /// The key has just been checked.
    pub fn apply(&mut self, key: &str, write: Write, now: i64) {
        let new = |keys: &mut BTreeMap<_, _>| {
            _ = keys.insert(key.into(), Entry { value: "".into(), deadline: None, is_blessed: false })
        };
        if matches!(write, Write::Set(..) | Write::Append) && !self.keys.contains_key(key) {
            new(&mut self.keys);
        }
        let Some(entry) = self.keys.get_mut(key) else { return };
        match write {
            Write::Set(value, ttl) => (entry.value, entry.deadline) = (value, ttl.map(|ttl| now + ttl)),
            Write::Append => entry.value = format!("{}+", entry.value).into(),
            Write::Expire(ttl) => entry.deadline = Some(now + ttl),
            Write::Persist => entry.deadline = None,
            Write::Delete => _ = self.keys.remove(key),
            Write::Bless(is_on) => entry.is_blessed = is_on,
        }
    }

    /// The key that is next to die, and its deadline.
    pub fn next_to_die(&self, now: i64) -> Option<(Rc<str>, i64)> {
        let deadlines = self.keys.iter().filter_map(|(key, entry)| Some((key.clone(), entry.deadline?)));
        deadlines.filter(|&(_, deadline)| deadline >= now).min_by_key(|&(_, deadline)| deadline)
    }

    /// For a write that got no answer.
    pub fn lose_track(&mut self, key: &str, write: &Write) {
        self.unknown.insert(key.into());
        self.perhaps_departed.extend(self.keys.remove(key).map(|entry| entry.value));
        if let Write::Set(value, _) = write {
            self.perhaps_departed.push(value.clone());
        }
    }

    /// Every key has just been checked.
    pub fn check_feed(&self, entries: &Frame) {
        let values: Vec<_> = entries.items().iter().map(|entry| entry.items()[1].items()[9].to_string()).collect();
        assert_eq!(BTreeSet::from_iter(&values).len(), values.len(), "the feed repeats an entry");
        let sure = |values: &mut dyn Iterator<Item = &str>| -> BTreeSet<String> {
            values
                .filter(|&value| !self.perhaps_departed.iter().any(|it| **it == *value))
                .map(|value| value.trim_end_matches('x').into())
                .collect()
        };
        assert_eq!(
            sure(&mut values.iter().map(String::as_str)),
            sure(&mut self.departed.iter().map(|value| &**value)),
            "the feed is wrong"
        );
    }
}

/// A write for database 1, which has no model. Its copies must agree all the same.
pub fn any_write(rng: &mut Rng) -> String {
    let (key, member, ttl) = (rng.u8(..3), rng.u8(..6), rng.u32(1..400));
    match rng.u8(..30) {
        0..3 => format!("HSETEX h{key} PX {ttl} FIELDS 1 f{member} 1"),
        3..5 => format!("HINCRBYFLOAT h{key} f{member} 0.1"),
        5 => format!("HEXPIRE h{key} 1 NX FIELDS 2 f{member} f0"),
        6..9 => format!("SADD s{key} {member} {ttl}"),
        9 => format!("SPOP s{key} 2"),
        10 => format!("SORT s{key} STORE l{key}"),
        11 => format!("BLMOVE l{key} l0 LEFT RIGHT 0"),
        12..15 => format!("XADD x{key} MAXLEN ~ 3 * a {member}"),
        15 => format!("XGROUP CREATE x{key} g 0 MKSTREAM"),
        16 => format!("XREADGROUP GROUP g c{member} COUNT 2 STREAMS x{key} >"),
        17 => format!("XAUTOCLAIM x{key} g c{member} 5 0"),
        18..21 => format!("PEXPIRE {}{key} {ttl}", rng.choice(['h', 's', 'l', 'x']).unwrap()),
        21 => format!("RENAME s{key} lock:s{member}"),
        22 => format!("MOVE h{key} 2"),
        23 => "SWAPDB 1 2".into(),
        24 if member == 0 => "FLUSHDB".into(),
        25 => format!("KEYRULE SET key:{member} DEFAULT-TTL {}", key + 1),
        26 => format!("KEYRULE DEL key:{member}"),
        _ => format!("SET key:{ttl} {}", "y".repeat(member as usize * 9)),
    }
}
