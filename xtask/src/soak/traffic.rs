//! One client's reads and writes of every type. Its keys are its own, so it knows what they may hold.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use ebb_resp::Frame;
use fastrand::Rng;

use super::batch::{Batch, Expect};
use super::value;
use crate::client::Client;

/// Other deadlines outlast the soak, so the data stands still this long after the last write.
pub const LONGEST_SHORT_TTL: Duration = Duration::from_secs(20);
const LONG_TTL_MS: u64 = 30 * 86_400_000;

/// Sizes stay for this long, and then leave the heap's pages sparse for the next.
const PHASE: Duration = Duration::from_secs(100);
const STRING_BYTES: [usize; 7] = [1500, 60, 4000, 250, 700, 20, 2500];

const STRINGS: u32 = 300_000;
const COLLECTIONS: u32 = 4000;
const BATCH_COMMANDS: usize = 100;

const SCRIPT: &str = "redis.call('SET', KEYS[1], ARGV[1]) \
    redis.call('COPY', KEYS[1], KEYS[2], 'REPLACE') \
    return redis.call('GET', KEYS[2])";

pub struct Traffic {
    id: u64,
    rng: Rng,
    start: Instant,
    batch: Batch,
    /// The seed and length of each string's last value.
    strings: HashMap<u32, (u32, usize)>,
}

/// The collection that a step works on.
struct Target {
    key: String,
    /// How many members it gains.
    step: usize,
    /// How many it can come to have.
    most: u32,
}

impl Traffic {
    pub fn new(id: u64) -> Self {
        Self { id, rng: Rng::with_seed(id), start: Instant::now(), batch: Batch::default(), strings: HashMap::new() }
    }

    pub fn round(&mut self, client: &mut Client) -> Result<()> {
        while self.batch.count() < BATCH_COMMANDS {
            match self.rng.u8(..32) {
                0..12 => self.set_string(),
                12..22 => self.get_string(),
                22 => self.script(),
                23 => self.collection("hash", Self::hash),
                24 => self.collection("list", Self::list),
                25 => self.collection("set", Self::set),
                26 => self.collection("zset", Self::sorted_set),
                27 => self.collection("stream", Self::stream),
                28 => self.collection("hll", Self::hyperloglog),
                29 => self.collection("bitmap", Self::bitmap),
                30 => self.collection("geo", Self::geo),
                _ => self.remove_string(),
            }
        }
        std::mem::take(&mut self.batch).run(client)
    }

    /// Low numbers come far more often, as a cache's keys do.
    fn skewed(&mut self, count: u32) -> u32 {
        (self.rng.f64().powi(3) * f64::from(count)) as u32
    }

    fn usual_bytes(&self) -> usize {
        STRING_BYTES[(self.start.elapsed().as_secs() / PHASE.as_secs()) as usize % STRING_BYTES.len()]
    }

    fn ttl_ms(&mut self) -> u64 {
        if self.rng.bool() { self.rng.u64(1..LONGEST_SHORT_TTL.as_millis() as u64) } else { LONG_TTL_MS }
    }

    fn string_key(&mut self) -> (u32, String) {
        let index = self.skewed(STRINGS);
        (index, format!("string:{}:{index}", self.id))
    }

    fn set_string(&mut self) {
        let (index, key) = self.string_key();
        let usual = if self.rng.u16(..2000) == 0 { 100_000 } else { self.usual_bytes() };
        let (seed, len) = (self.rng.u32(..), self.rng.usize(usual / 2..usual * 2));
        self.strings.insert(index, (seed, len));
        let mut rest = vec![value::make(&key, seed, len)];
        if self.rng.bool() {
            rest.extend([b"PX".to_vec(), self.ttl_ms().to_string().into()]);
        }
        self.batch.ask(format!("SET {key}"), &rest, Expect::Success);
    }

    fn get_string(&mut self) {
        let (index, key) = self.string_key();
        let written = self.strings.get(&index).map(|&(seed, len)| value::make(&key, seed, len));
        self.batch.ask(format!("GET {key}"), &[], written.map_or(Expect::Exactly(Frame::NullBulk), Expect::ThisOrNil));
    }

    fn remove_string(&mut self) {
        let (index, key) = self.string_key();
        self.strings.remove(&index);
        self.batch.tell(format!("DEL {key}"));
    }

    fn script(&mut self) {
        let [from, to] = [(); 2].map(|()| format!("script:{}:{}", self.id, self.rng.u32(..COLLECTIONS)));
        let value = value::make(&from, self.rng.u32(..), 100);
        let rest = [SCRIPT.into(), b"2".to_vec(), from.into(), (to + ":copy").into(), value.clone()];
        self.batch.ask("EVAL".into(), &rest, Expect::Exactly(Frame::Bulk(value)));
    }

    /// Most collections stay packed, some outgrow that, and one of each type grows to megabytes.
    fn collection(&mut self, kind: &str, work: fn(&mut Self, &Target)) {
        let (name, step, most) = match self.rng.u8(..40) {
            0 => ("large".into(), 100, 30_000),
            1..8 => (format!("medium:{}", self.skewed(COLLECTIONS / 100)), 10, 1000),
            _ => (self.skewed(COLLECTIONS).to_string(), 3, 30),
        };
        let target = Target { key: format!("{kind}:{}:{name}", self.id), step, most };
        let key = &target.key;
        self.batch.begin();
        work(self, &target);
        match self.rng.u32(..most.min(2000)) {
            0 => self.batch.tell(format!("UNLINK {key}")),
            1..4 => self.batch.tell(format!("PERSIST {key}")),
            4..8 => {
                let ttl = self.ttl_ms();
                self.batch.tell(format!("PEXPIRE {key} {ttl}"));
            }
            _ => {}
        }
        self.batch.commit(key);
    }

    /// Each member has a number below `most`, which with the phase decides its bytes.
    fn members(&mut self, target: &Target) -> Vec<Vec<u8>> {
        let len = 8 + self.usual_bytes() / 40;
        (0..target.step).map(|_| value::make(&target.key, self.rng.u32(..target.most), len)).collect()
    }

    fn hash(&mut self, target @ Target { key, most, .. }: &Target) {
        let mut pairs: Vec<Vec<u8>> = Vec::new();
        for value in self.members(target) {
            pairs.extend([self.rng.u32(..*most).to_string().into(), value]);
        }
        self.batch.ask(format!("HSET {key}"), &pairs, Expect::Success);
        let [.., field, value] = &pairs[..] else { unreachable!("each step has members") };
        let field = field.escape_ascii();
        self.batch.ask(format!("HGET {key} {field}"), &[], Expect::Exactly(Frame::Bulk(value.clone())));
        let (ttl, [a, b, c]) = (self.ttl_ms(), [(); 3].map(|()| self.rng.u32(..*most)));
        self.batch.tell(format!("HPEXPIRE {key} {ttl} FIELDS 2 {field} {a}"));
        self.batch.ask(format!("HMGET {key} {a} {b} {c}"), &[], Expect::ValuesOf(key.clone()));
        self.batch.tell(format!("HDEL {key} {b}"));
    }

    fn list(&mut self, target @ Target { key, most, .. }: &Target) {
        let members = self.members(target);
        self.batch.ask(format!("RPUSH {key}"), &members, Expect::Success);
        let tail = Frame::Array(members.into_iter().map(Frame::Bulk).collect());
        self.batch.ask(format!("LRANGE {key} -{} -1", target.step), &[], Expect::Exactly(tail));
        self.batch.ask(format!("LINDEX {key} {}", self.rng.u32(..*most)), &[], Expect::ValuesOf(key.clone()));
        self.batch.ask(format!("LPOP {key}"), &[], Expect::ValuesOf(key.clone()));
        self.batch.tell(format!("LTRIM {key} -{most} -1"));
    }

    fn set(&mut self, target @ Target { key, step, .. }: &Target) {
        let members = self.members(target);
        self.batch.ask(format!("SADD {key}"), &members, Expect::Success);
        self.batch.ask(format!("SISMEMBER {key}"), &members[..1], Expect::Exactly(Frame::Int(1)));
        self.batch.ask(format!("SPOP {key} {}", step / 3), &[], Expect::ValuesOf(key.clone()));
    }

    fn sorted_set(&mut self, target @ Target { key, most, .. }: &Target) {
        let score = self.rng.u32(..).to_string().into_bytes();
        let pairs: Vec<_> = self.members(target).into_iter().flat_map(|member| [score.clone(), member]).collect();
        self.batch.ask(format!("ZADD {key}"), &pairs, Expect::Success);
        self.batch.ask(format!("ZSCORE {key}"), &pairs[1..2], Expect::Exactly(Frame::Bulk(score)));
        let rank = self.rng.u32(..*most);
        self.batch.ask(format!("ZRANGE {key} {rank} {}", rank + 4), &[], Expect::ValuesOf(key.clone()));
        self.batch.tell(format!("ZREMRANGEBYRANK {key} {most} -1"));
    }

    fn stream(&mut self, target @ Target { key, step, most }: &Target) {
        // The group goes with an evicted stream, and making it twice is an error.
        let make_group = "redis.pcall('XGROUP','CREATE',KEYS[1],'group','0','MKSTREAM')";
        self.batch.tell(format!("EVAL {make_group} 1 {key}"));
        for member in self.members(target) {
            self.batch.ask(format!("XADD {key} MAXLEN ~ {most} * field"), &[member], Expect::Success);
        }
        self.batch.ask(format!("XREVRANGE {key} + - COUNT 5"), &[], Expect::EntriesOf(key.clone()));
        let [reader, claimer] = [(); 2].map(|()| self.rng.u8(..3));
        self.batch.tell(format!("XREADGROUP GROUP group {reader} COUNT {step} STREAMS {key} >"));
        self.batch.tell(format!("XAUTOCLAIM {key} group {claimer} 0 0 COUNT 2 JUSTID"));
        if self.rng.u8(..8) == 0 {
            self.batch.tell(format!("XGROUP DELCONSUMER {key} group {reader}"));
        }
    }

    fn hyperloglog(&mut self, target @ Target { key, .. }: &Target) {
        let members = self.members(target);
        self.batch.ask(format!("PFADD {key}"), &members, Expect::Success);
        self.batch.ask(format!("PFADD {key}"), &members[..1], Expect::Exactly(Frame::Int(0)));
        self.batch.tell(format!("PFCOUNT {key}"));
    }

    fn bitmap(&mut self, Target { key, most, .. }: &Target) {
        let (offset, bit) = (self.rng.u32(..most * 200), self.rng.i64(0..2));
        self.batch.tell(format!("SETBIT {key} {offset} {bit}"));
        self.batch.ask(format!("GETBIT {key} {offset}"), &[], Expect::Exactly(Frame::Int(bit)));
    }

    fn geo(&mut self, target @ Target { key, most, .. }: &Target) {
        let mut places: Vec<Vec<u8>> = Vec::new();
        for member in self.members(target) {
            let [east, north] = [(); 2].map(|()| format!("{:.4}", self.rng.f64() * 50.0));
            places.extend([east.into(), north.into(), member]);
        }
        self.batch.ask(format!("GEOADD {key}"), &places, Expect::Success);
        let [.., east, north, _] = &places[..] else { unreachable!("each step has members") };
        let center = format!("{} {}", east.escape_ascii(), north.escape_ascii());
        let search = format!("GEOSEARCH {key} FROMLONLAT {center} BYRADIUS 50 km");
        self.batch.ask(search, &[], Expect::ValuesOf(key.clone()));
        self.batch.tell(format!("ZREMRANGEBYRANK {key} {most} -1"));
    }
}
