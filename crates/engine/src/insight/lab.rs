//! Runs the followed keys' events through the catalog and the miniatures, and keeps the estimates.
//!
//! A sample's own miss ratio swings with whether it happens to hold the hottest keys. Those hit at every size, so what
//! is taken from a miniature is only how many more or fewer misses it had than the one that is like the server. That is
//! added to the server's true count.

use ebb_store::DbId;

use super::catalog::{Catalog, Finding};
use super::governor::{Governor, Load};
use super::miniature::{Miniature, Step};
use crate::config::{POLICIES, Policy};
use crate::env::Env;
use crate::host::Nanos;
use crate::sampler::{Event, Happening, Held, KeyId, Rate, Sampler};
use crate::stats::Stat;

/// The sizes on the curve, in eighths of the server's.
const SIZES: [usize; 7] = [1, 2, 4, 8, 16, 32, 64];
const PRESENT: usize = 8;
const HALF_LIFE: Nanos = Nanos::from_secs(15 * 60);
/// Reads of followed keys, below which there is no curve.
const ENOUGH_READS: f64 = 1000.0;
/// The lab's memory is this and a 200th of the server's, up to a size that can be thinned in a few milliseconds.
const LEAST_BUDGET: usize = 720 << 10;
const MOST_BUDGET: usize = 1536 << 10;
/// With no limit there are a third as many miniatures, all small, so a quarter of that gives as large a sample.
const UNLIMITED_DIVISOR: usize = 4;

/// Counts since the statistics were reset. They are exact while every key is followed.
#[derive(Clone, Copy, Default)]
pub struct Causes([u64; 5]);

impl Causes {
    /// Misses of keys that had expired, been evicted and been deleted.
    pub fn misses(self) -> [u64; 3] {
        [Finding::MissOfExpired, Finding::MissOfEvicted, Finding::MissOfDeleted].map(|finding| self.0[finding as usize])
    }

    /// Keys that expired, and that were evicted, without having been read.
    pub fn unread(self) -> [u64; 2] {
        [Finding::ExpiredUnread, Finding::EvictedUnread].map(|finding| self.0[finding as usize])
    }
}

pub struct Curve {
    /// Bytes and miss ratio, by size. The middle one is the present.
    pub points: [(usize, f64); SIZES.len()],
    /// The miss ratios of other policies at the present size.
    pub rivals: Vec<(Policy, f64)>,
    pub reads: f64,
}

/// The server's own counters.
#[derive(Clone, Copy, Default)]
struct Totals {
    hits: u64,
    misses: u64,
    changes: u64,
    expired: u64,
    evicted: u64,
}

impl Totals {
    /// Moves on to the present, and returns the differences.
    fn advance(&mut self, env: &Env) -> Self {
        let step = |old: &mut u64, stat| {
            let new = env.server.stats.total(stat);
            new.saturating_sub(std::mem::replace(old, new))
        };
        Self {
            hits: step(&mut self.hits, Stat::Hits),
            misses: step(&mut self.misses, Stat::Misses),
            changes: step(&mut self.changes, Stat::Changes),
            expired: step(&mut self.expired, Stat::ExpiredKeys),
            evicted: step(&mut self.evicted, Stat::EvictedKeys),
        }
    }
}

/// Recent traffic. Every figure fades at the same pace.
#[derive(Default)]
struct Recent {
    reads: f64,
    misses: f64,
    followed_reads: f64,
    /// The server's misses, as estimated from the followed keys.
    followed_misses: f64,
    faded: Nanos,
}

/// Running averages of the sizes that are written.
#[derive(Default)]
struct Sizes {
    count: f64,
    bytes: f64,
    squares: f64,
    log: f64,
    log_deviation: f64,
}

impl Sizes {
    fn add(&mut self, bytes: u32) {
        self.count = (self.count + 1.0).min(1024.0);
        let log = f64::from(bytes.max(1)).log2();
        self.bytes += (f64::from(bytes) - self.bytes) / self.count;
        self.squares += (f64::from(bytes).powi(2) - self.squares) / self.count;
        self.log += (log - self.log) / self.count;
        self.log_deviation += ((log - self.log).abs() - self.log_deviation) / self.count;
    }

    /// 1 if all sizes are the same, and less the more that a few large keys outweigh the rest.
    fn evenness(&self) -> f64 {
        if self.squares > 0.0 { self.bytes.powi(2) / self.squares } else { 1.0 }
    }

    /// A size that is small for this traffic.
    fn small(&self) -> u32 {
        ((self.log - self.log_deviation).exp2() as u32).max(1)
    }
}

#[derive(Default)]
pub struct Lab {
    pub causes: Causes,
    /// What it holds outside the miniatures' pages.
    pub allocated: usize,
    rate: Rate,
    governor: Governor,
    catalog: Catalog,
    miniatures: Vec<Miniature>,
    /// The limit and policy that the miniatures were made for.
    subject: (usize, Policy),
    config_version: u64,
    totals: Totals,
    recent: Recent,
    sizes: Sizes,
    /// Findings that the server's counters have yet to leave room for.
    owed: [f64; 5],
    /// Databases of which it knows nothing, since no event has come after they were emptied.
    forgotten: Vec<DbId>,
    events: Vec<Event>,
    steps: Vec<(KeyId, Nanos, Step)>,
}

impl Lab {
    pub fn heap(&self) -> usize {
        self.miniatures.iter().map(|miniature| miniature.heap).sum()
    }

    pub fn run(&mut self, env: &mut Env, sampler: &Sampler) {
        let queue = &sampler.queue;
        let (rate, fresh) = (queue.take(&mut self.events), self.totals.advance(env));
        self.follow(rate);
        self.configure(env);
        self.fade(env.time.uptime);
        self.recent.reads += (fresh.hits + fresh.misses) as f64;
        self.recent.misses += fresh.misses as f64;
        let events = self.events.len();
        self.take_events();
        self.pay_findings(fresh);
        self.play(env);

        let budget = (LEAST_BUDGET + env.scale() / 200).min(MOST_BUDGET);
        let budget = if env.config.maxmemory == 0 { budget / UNLIMITED_DIVISOR } else { budget };
        // Fewer keys would not shrink what is fixed, so that takes no more than two thirds.
        let fullness = (self.heap() + self.allocated.min(budget * 2 / 3)) as f64 / budget as f64;
        let keys: usize = env.server.beacons().map(|(_, beacon)| beacon.keys(false)).sum();
        let uses = fresh.hits + fresh.misses + fresh.changes + fresh.expired + fresh.evicted;
        let keys = (keys as f64 * self.sizes.evenness()) as usize;
        let load = Load { now: env.time.uptime, events, uses, fullness, keys };
        let next = self.governor.decide(rate, &load);
        if next != rate {
            queue.set_rate(next);
            self.follow(next);
        }
    }

    fn follow(&mut self, rate: Rate) {
        if rate < std::mem::replace(&mut self.rate, rate) {
            self.retain(|id| rate.follows(id));
        }
    }

    fn retain(&mut self, keeps: impl Fn(KeyId) -> bool + Copy) {
        self.catalog.retain(keeps);
        self.miniatures.iter_mut().for_each(|miniature| miniature.retain(keeps));
    }

    fn configure(&mut self, env: &mut Env) {
        let subject @ (limit, policy) = (env.config.maxmemory, env.config.maxmemory_policy);
        // A worker that has yet to hear of a change must not undo it.
        if env.config_version < self.config_version {
            return;
        } else if std::mem::replace(&mut self.subject, subject) != subject && !self.miniatures.is_empty() {
            (self.miniatures, self.recent) = Default::default();
            self.catalog.outdate();
        } else if env.config_version != self.config_version {
            self.miniatures.iter().for_each(|miniature| miniature.configure(&env.config));
        }
        self.config_version = env.config_version;
        if self.miniatures.is_empty() && !self.events.is_empty() {
            // With no limit, the server shows what the present size and all larger ones would do.
            let sizes =
                SIZES.into_iter().filter(|&eighths| limit > 0 || eighths < PRESENT).map(|eighths| (policy, eighths));
            let rivals = rivals(policy).filter(|_| limit > 0).map(|rival| (rival, PRESENT));
            self.miniatures =
                sizes.chain(rivals).map(|(policy, eighths)| Miniature::new(env, policy, eighths)).collect();
        }
    }

    /// Time alone never takes the curve away: on a quiet server it covers a longer past.
    fn fade(&mut self, now: Nanos) {
        let Recent { reads, misses, followed_reads, followed_misses, faded } = &mut self.recent;
        let half_lives = (now - std::mem::replace(faded, now.max(*faded))).0 as f64 / HALF_LIFE.0 as f64;
        let factor = (-half_lives).exp2().max(4.0 * ENOUGH_READS / *followed_reads).min(1.0);
        let others = self.miniatures.iter_mut().map(|miniature| &mut miniature.misses);
        [reads, misses, followed_reads, followed_misses].into_iter().chain(others).for_each(|count| *count *= factor);
    }

    fn take_events(&mut self) {
        let weight = 1.0 / self.rate.share();
        for event in self.events.drain(..) {
            self.forgotten.clear();
            match event.what {
                Happening::Hit(..) => self.recent.followed_reads += 1.0,
                Happening::Miss(_) | Happening::MissWhenFull(_) => {
                    self.recent.followed_reads += 1.0;
                    self.recent.followed_misses += weight;
                }
                Happening::Write(held) => self.sizes.add(held.bytes),
                Happening::Removal(_) => {}
            }
            let (step, finding) = self.catalog.take(&event, Held { bytes: self.sizes.bytes as u32, ttl_millis: 0 });
            self.steps.extend(step.map(|step| (event.id, event.at, step)));
            finding.into_iter().for_each(|finding| self.owed[finding as usize] += weight);
        }
    }

    /// Counts findings only out of what the server has counted, so that no part ever exceeds its whole.
    fn pay_findings(&mut self, fresh: Totals) {
        let misses = Finding::MissOfExpired as usize..Finding::ExpiredUnread as usize;
        let only = |finding: Finding| finding as usize..finding as usize + 1;
        for (findings, whole) in [
            (misses, fresh.misses),
            (only(Finding::ExpiredUnread), fresh.expired),
            (only(Finding::EvictedUnread), fresh.evicted),
        ] {
            let share = (whole as f64 / self.owed[findings.clone()].iter().sum::<f64>()).min(1.0);
            for finding in findings {
                let paid = (self.owed[finding] * share).floor();
                self.causes.0[finding] += paid as u64;
                // A surplus is carried for a few batches, but not into traffic of another kind.
                self.owed[finding] = (self.owed[finding] - paid).min(256.0 / self.rate.share());
            }
        }
    }

    fn play(&mut self, env: &Env) {
        if self.steps.is_empty() {
            return;
        }
        let (memory, share) = (&env.server.memory, self.rate.share());
        let not_for_keys = memory.charged().saturating_sub(memory.data.get());
        for miniature in &mut self.miniatures {
            let room = size(env, miniature.eighths).saturating_sub(not_for_keys);
            let misses = miniature.play(&self.steps, (room as f64 * share) as usize, self.sizes.small());
            miniature.misses += f64::from(misses) / share;
        }
        self.steps.clear();
    }

    /// The server's counters are about to be zeroed, other than that of changes.
    pub fn reset(&mut self) {
        (self.causes, self.recent, self.owed) = Default::default();
        self.totals = Totals { changes: self.totals.changes, ..Totals::default() };
        self.miniatures.iter_mut().for_each(|miniature| miniature.misses = 0.0);
    }

    pub fn forget(&mut self, databases: &[DbId], is_all: bool) {
        self.catalog.forget_all_absent();
        if std::mem::replace(&mut self.forgotten, databases.to_vec()) == databases {
            return;
        } else if is_all {
            self.miniatures.iter_mut().for_each(Miniature::clear);
        }
        self.retain(|id| !is_all && !databases.contains(&id.db()));
    }

    pub fn curve(&self, env: &Env) -> Result<Curve, String> {
        let Recent { reads, misses, followed_reads, followed_misses, .. } = self.recent;
        if !env.config.memory_insight {
            return Err("nothing is measured, since memory-insight is off".into());
        } else if followed_reads < ENOUGH_READS {
            return Err(format!(
                "not enough data yet: the curve needs {ENOUGH_READS} reads of sampled keys, and there have been \
                 {followed_reads:.0}"
            ));
        }
        let policy = self.subject.1;
        let find = |eighths| self.miniatures.iter().find(|it| it.policy == policy && it.eighths == eighths);
        let base = find(PRESENT).map_or(followed_misses, |present| present.misses);
        let ratio = |estimate: f64| ((misses + estimate - base) / reads.max(1.0)).clamp(0.0, 1.0);
        let mut points = SIZES.map(|eighths| (size(env, eighths), ratio(find(eighths).map_or(base, |it| it.misses))));
        // More memory seldom misses more, so a rise is taken for noise.
        let middle = SIZES.len() / 2;
        for distance in 1..=middle {
            points[middle - distance].1 = points[middle - distance].1.max(points[middle - distance + 1].1);
            points[middle + distance].1 = points[middle + distance].1.min(points[middle + distance - 1].1);
        }
        let rivals = self.miniatures.iter().filter(|it| it.policy != policy).map(|it| (it.policy, ratio(it.misses)));
        Ok(Curve { points, rivals: rivals.collect(), reads })
    }
}

fn size(env: &Env, eighths: usize) -> usize {
    (env.scale() as u128 * eighths as u128 / PRESENT as u128).min(i64::MAX as u128) as usize
}

/// The policies that may evict the same keys as `policy`, and that heed how keys are read.
fn rivals(policy: Policy) -> impl Iterator<Item = Policy> {
    let others = POLICIES.iter().map(|&(_, rival)| rival).filter(move |&rival| rival != policy);
    others.filter(move |rival| rival.volatile == policy.volatile && rival.order.nature().heeds_reads)
}
