//! Keys, values, and the usual ways of putting them into a server.

use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;

use crate::client::Client;
use crate::wire::Requests;

pub const MB: usize = 1 << 20;
pub const KEY_LEN: usize = 16;
pub const VALUE_LEN: usize = 64;
pub const FOR_AN_HOUR: &[&[u8]] = &[b"EX", b"3600"];
pub const FOR_EVER: &[&[u8]] = &[];
pub const LRU: &str = "--maxmemory-policy allkeys-lru";

/// Every server is given the same data.
pub fn seeded() -> Rng {
    Rng::with_seed(0xebb)
}

pub fn key(index: usize) -> Vec<u8> {
    padded("key:", index, KEY_LEN)
}

/// `prefix`, then `index` with as many leading zeros as make `len` bytes.
pub fn padded(prefix: &str, mut index: usize, len: usize) -> Vec<u8> {
    // Several times quicker than `format!`, which would leave a fast server waiting for work.
    let mut text = vec![b'0'; len];
    text[..prefix.len()].copy_from_slice(prefix.as_bytes());
    for digit in text[prefix.len()..].iter_mut().rev() {
        *digit += (index % 10) as u8;
        index /= 10;
        if index == 0 {
            break;
        }
    }
    text
}

/// Bytes that no server can compress, share or store as a number.
pub fn value(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

pub fn decimal(number: impl ToString) -> Vec<u8> {
    number.to_string().into_bytes()
}

/// One of `keys`, whose popularity falls with the power 0.9 of its rank.
pub fn zipf(rng: &mut Rng, keys: usize) -> usize {
    (1.0 + rng.f64() * ((keys as f64 + 1.0).powf(0.1) - 1.0)).powi(10) as usize - 1
}

pub fn shuffled(rng: &mut Rng, count: usize) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..count).collect();
    rng.shuffle(&mut indexes);
    indexes
}

pub fn set(out: &mut Requests, key: &[u8], value: &[u8], options: &[&[u8]]) {
    let mut words: [&[u8]; 5] = [b"SET", key, value, b"", b""];
    words[3..][..options.len()].copy_from_slice(options);
    out.push(&words[..3 + options.len()]);
}

/// Sets each of `keys` to a random value.
pub fn fill(client: &mut Client, keys: Range<usize>, len: usize, options: &[&[u8]]) -> Result<()> {
    let mut rng = Rng::with_seed(keys.start as u64);
    client.load(keys, |out, index| set(out, &key(index), &value(&mut rng, len), options))?;
    Ok(())
}

/// How many of `keys` exist. Asking does not count as an access.
pub fn count_held(client: &mut Client, keys: impl IntoIterator<Item = usize>) -> Result<f64> {
    Ok(client.load(keys, |out, index| out.push(&[b"EXISTS", &key(index)]))? as f64)
}

pub fn set_limit(client: &mut Client, bytes: usize) -> Result<()> {
    client.run(&format!("CONFIG SET maxmemory {bytes}")).map(drop)
}

/// Makes the cache full with what it holds now, and returns that limit.
pub fn limit_to_used(client: &mut Client) -> Result<usize> {
    let used = client.info("memory", "used_memory")?;
    set_limit(client, used)?;
    Ok(used)
}

pub fn lru_cache(limit: usize) -> String {
    format!("--maxmemory {limit} {LRU}")
}

/// The most memory that Ebb promises to hold under `limit`.
pub fn promised_rss(limit: usize) -> f64 {
    1.05 * limit as f64 + (12 * MB) as f64
}

#[derive(Clone, Copy)]
pub enum Collection {
    Hash,
    List,
    Set,
    SortedSet,
}

impl Collection {
    pub const FIELD_LEN: usize = 8;
    pub const MEMBER_LEN: usize = 16;

    pub fn name(self) -> &'static str {
        match self {
            Self::Hash => "hash",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "sorted set",
        }
    }

    /// The bytes that one element means to its user. A score is a double.
    pub fn element_payload(self) -> usize {
        match self {
            Self::Hash => Self::FIELD_LEN + Self::MEMBER_LEN,
            Self::List | Self::Set => Self::MEMBER_LEN,
            Self::SortedSet => size_of::<f64>() + Self::MEMBER_LEN,
        }
    }

    /// One command that adds a random element to `key` for each of `indexes`.
    pub fn add(self, out: &mut Requests, rng: &mut Rng, key: &[u8], indexes: Range<usize>) {
        let command = match self {
            Self::Hash => "HSET",
            Self::List => "RPUSH",
            Self::Set => "SADD",
            Self::SortedSet => "ZADD",
        };
        let mut words = vec![command.into(), key.to_vec()];
        for index in indexes {
            match self {
                Self::Hash => words.push(padded("f", index, Self::FIELD_LEN)),
                Self::SortedSet => words.push(decimal(rng.f64() * 1e6)),
                Self::List | Self::Set => {}
            }
            words.push(value(rng, Self::MEMBER_LEN));
        }
        out.push(&words.iter().map(Vec::as_slice).collect::<Vec<_>>());
    }

    /// Adds the elements numbered `indexes` to the first key.
    pub fn grow(self, client: &mut Client, indexes: Range<usize>) -> Result<()> {
        const AT_ONCE: usize = 100;
        let (mut rng, end) = (Rng::with_seed(indexes.start as u64), indexes.end);
        client.load(indexes.step_by(AT_ONCE), |out, first| {
            self.add(out, &mut rng, &key(0), first..end.min(first + AT_ONCE));
        })?;
        Ok(())
    }
}
