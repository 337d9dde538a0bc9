//! The 31 bits of eviction state in each key.
//!
//! The top two bits give the form, so a stamp means the same after the policy changes.
//!
//! | form | the other 29 bits | written under |
//! |---|---|---|
//! | tick | the [`AccessClock`] | LRU and LRM |
//! | count | an 8-bit LFU counter, and 21 bits of minutes of uptime | LFU |
//! | history | a 5-bit class, and the low 24 bits of the clock | the adaptive policy |
//! | second | seconds of uptime, from [`FIRST_SECOND`] | the other policies |
//!
//! The clock ticks every second, and also each time that a 512th of the keys has been touched, so a cache that turns
//! over in milliseconds still knows its oldest keys. Before a tick could wrap, a sweep rewrites it as a second, which
//! ranks older than any tick. Under the adaptive policy the clock counts insertions instead, and sweeps come sooner.

mod history;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ebb_rdb::file::Usage;
use ebb_store::Stamp;

pub use history::{BEAT_BITS, after_hit};

use crate::access::Access;
use crate::beacon::Beacon;
use crate::config::{Config, Order, Policy};
use crate::host::Nanos;
use crate::sync::Mutex;

const PAYLOAD: u32 = (1 << 29) - 1;
const MINUTES: u32 = (1 << 21) - 1;
const HISTORY_TICKS: u32 = (1 << 24) - 1;
const NEW_COUNT: u8 = 5;
/// A sweep starts every 2^27 ticks, and rewrites ticks older than that.
const SWEEP_BITS: u32 = 27;
/// The same for a history, which by then is as old as the policy can tell.
const HISTORY_SWEEP_BITS: u32 = 22;
/// Seconds count from here, so that a restored key can have been idle for 4 years longer than the server has run. It
/// is one whole turn of the minutes.
const FIRST_SECOND: u32 = 60 * (MINUTES + 1);

#[derive(Clone, Copy)]
enum Form {
    Second(u32),
    Tick(u32),
    Count { count: u8, minute: u32 },
    History { class: u8, tick: u32 },
}

impl Form {
    #[inline(always)]
    fn read(Stamp(bits): Stamp) -> Self {
        match bits >> 29 {
            0 => Self::Second(bits),
            1 => Self::Tick(bits & PAYLOAD),
            2 => Self::Count { count: (bits >> 21) as u8, minute: bits & MINUTES },
            _ => Self::History { class: (bits >> 24) as u8 & 31, tick: bits & HISTORY_TICKS },
        }
    }

    #[inline(always)]
    fn stamp(self) -> Stamp {
        Stamp(match self {
            Self::Second(second) => second & PAYLOAD,
            Self::Tick(tick) => 1 << 29 | tick & PAYLOAD,
            Self::Count { count, minute } => 2 << 29 | u32::from(count) << 21 | minute & MINUTES,
            Self::History { class, tick } => 3 << 29 | u32::from(class) << 24 | tick & HISTORY_TICKS,
        })
    }
}

#[derive(Default)]
#[repr(align(128))]
pub struct AccessClock {
    tick: AtomicU64,
    /// Sweeps that have been started, other than every 2^27 ticks.
    sweeps: AtomicU64,
    has_histories: AtomicBool,
    /// The first tick of each second. Older entries are thinned, to stay within a 256th of their age.
    timeline: Mutex<Vec<(u64, u32)>>,
}

impl AccessClock {
    pub fn start_sweep(&self) {
        self.sweeps.fetch_add(1, Relaxed);
    }

    /// A number that changes when the shards need sweeping.
    pub fn sweep(&self) -> u64 {
        (self.tick.load(Relaxed) >> SWEEP_BITS) + self.sweeps.load(Relaxed)
    }

    /// Returns the new reading.
    fn add(&self, ticks: u64) -> u64 {
        let new = self.tick.fetch_add(ticks, Relaxed) + ticks;
        if new >> HISTORY_SWEEP_BITS != (new - ticks) >> HISTORY_SWEEP_BITS && self.has_histories.load(Relaxed) {
            self.start_sweep();
        }
        new
    }

    fn enter(&self, now: u32) {
        let mut timeline = self.timeline.lock();
        if timeline.last().is_some_and(|&(_, second)| second >= now) {
            return;
        }
        timeline.push((self.add(1), now));
        if timeline.len().is_multiple_of(512) {
            timeline.dedup_by(|later, earlier| later.1 - earlier.1 < (now - later.1) / 256);
        }
    }

    fn second_of(&self, tick: u64) -> u32 {
        let timeline = self.timeline.lock();
        timeline[..timeline.partition_point(|&(first, _)| first <= tick)]
            .last()
            .map_or(FIRST_SECOND, |&(_, second)| second)
    }

    /// A tick of about `idle` seconds before `now`, if the clock ran then and no sweep would have rewritten it.
    fn tick_before(&self, now: u32, idle: u32) -> Option<u64> {
        let (timeline, wanted) = (self.timeline.lock(), now - idle);
        let &(tick, second) = timeline[..timeline.partition_point(|it| it.1 <= wanted)].last()?;
        (wanted - second <= idle / 256 && !self.is_old(tick)).then_some(tick)
    }

    fn is_old(&self, tick: u64) -> bool {
        (self.tick.load(Relaxed) - tick) >> SWEEP_BITS > 0
    }
}

/// One worker's means of writing and reading stamps.
pub struct Stamper<'e> {
    clock: &'e AccessClock,
    beacons: &'e [Beacon],
    policy: Policy,
    log_factor: u32,
    decay_minutes: u32,
    second: u32,
    touches_left: usize,
    /// For the adaptive policy: ticks that the clock is yet to be given, and what an insertion is worth.
    owed: f32,
    per_insertion: f32,
}

impl<'e> Stamper<'e> {
    pub fn new(clock: &'e AccessClock, beacons: &'e [Beacon]) -> Self {
        Self {
            clock,
            beacons,
            policy: Policy::default(),
            log_factor: 0,
            decay_minutes: 0,
            second: u32::MAX,
            touches_left: 0,
            owed: 0.0,
            per_insertion: 0.0,
        }
    }

    pub fn configure(&mut self, config: &Config) {
        (self.policy, self.log_factor, self.decay_minutes) =
            (config.maxmemory_policy, config.lfu_log_factor, config.lfu_decay_time);
        self.second = u32::MAX;
        self.clock.has_histories.store(self.policy.order == Order::Adaptive, Relaxed);
    }

    #[inline]
    pub fn set_time(&mut self, uptime: Nanos) {
        let second = FIRST_SECOND + uptime.secs() as u32;
        if self.second != second {
            (self.second, self.touches_left) = (second, 0);
            if self.ticks() || self.policy.order == Order::Adaptive {
                self.clock.enter(self.second);
            }
        }
    }

    fn ticks(&self) -> bool {
        self.policy.order.nature().ticks
    }

    /// The stamp of a new key.
    #[inline(always)]
    pub fn fresh(&mut self) -> Stamp {
        match self.policy.order {
            Order::Lru | Order::Lrm => self.tick(None),
            Order::Lfu => Form::Count { count: NEW_COUNT, minute: self.second / 60 }.stamp(),
            Order::Adaptive => {
                self.count_insertion();
                self.history_stamp(0)
            }
            Order::None | Order::Random | Order::Ttl => Form::Second(self.second).stamp(),
        }
    }

    #[inline]
    fn count_insertion(&mut self) {
        self.owed += self.per_insertion;
        if self.owed >= history::LEAST_STEP || self.per_insertion == 0.0 {
            let keys: usize = self.beacons.iter().map(|beacon| beacon.keys(self.policy.volatile)).sum();
            self.clock.add(self.owed as u64);
            (self.owed, self.per_insertion) = (self.owed.fract(), history::TURNOVER as f32 / keys.max(64) as f32);
        }
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.tick.load(Relaxed)
    }

    #[inline(always)]
    pub fn history_stamp(&self, class: u8) -> Stamp {
        Form::History { class, tick: self.now() as u32 }.stamp()
    }

    /// A key's class, and its age in ticks. One that another policy stamped is as old as can be.
    #[inline(always)]
    pub fn history(&self, stamp: Stamp) -> (u8, u32) {
        match Form::read(stamp) {
            Form::History { class, tick } => (class, (self.now() as u32).wrapping_sub(tick) & HISTORY_TICKS),
            _ => (0, HISTORY_TICKS),
        }
    }

    /// The stamp of a key with a past. As in Redis, only the figure that the policy tracks is heeded.
    pub fn restored(&mut self, usage: Option<Usage>) -> Stamp {
        match (usage, self.policy.order == Order::Lfu) {
            (Some(Usage::Frequency(count)), _) if self.policy.order == Order::Adaptive => {
                self.history_stamp(count.saturating_sub(NEW_COUNT).min(31))
            }
            (Some(Usage::Frequency(count)), true) => Form::Count { count, minute: self.second / 60 }.stamp(),
            (Some(Usage::IdleSeconds(idle @ 1..)), false) => {
                let idle = idle.min(self.second.into()) as u32;
                match self.clock.tick_before(self.second, idle).filter(|_| self.ticks()) {
                    Some(tick) => Form::Tick(tick as u32).stamp(),
                    None => Form::Second(self.second - idle).stamp(),
                }
            }
            _ => self.fresh(),
        }
    }

    /// What a snapshot keeps of a stamp: the figure that the policy tracks.
    #[inline]
    pub fn usage(&self, stamp: Stamp) -> Option<Usage> {
        match self.policy.order {
            Order::Lfu => Some(Usage::Frequency(self.frequency(stamp))),
            Order::Adaptive => Some(Usage::Frequency(NEW_COUNT + self.history(stamp).0)),
            _ => self.ticks().then(|| Usage::IdleSeconds(self.idle_seconds(stamp).into())),
        }
    }

    /// A key's stamp after an access. `unseen` is CLIENT NO-TOUCH.
    #[inline(always)]
    pub fn touch(&mut self, old: Stamp, access: Access, unseen: bool, rng: &mut fastrand::Rng) -> Stamp {
        match self.policy.order {
            Order::Lrm if access != Access::Read => self.tick(Some(old)),
            Order::Lrm => old,
            _ if unseen => old,
            Order::Lru => self.tick(Some(old)),
            Order::Adaptive => self.touch_history(old, access, rng),
            Order::Lfu => self.touch_count(old, rng),
            Order::None | Order::Random | Order::Ttl => Form::Second(self.second).stamp(),
        }
    }

    #[inline(never)]
    fn touch_history(&self, old: Stamp, access: Access, rng: &mut fastrand::Rng) -> Stamp {
        let (class, age) = self.history(old);
        self.history_stamp(if access == Access::Overwrite { class } else { after_hit(class, age, rng) })
    }

    #[inline(never)]
    fn touch_count(&self, old: Stamp, rng: &mut fastrand::Rng) -> Stamp {
        let count = self.frequency(old);
        let odds = u64::from(count.saturating_sub(NEW_COUNT)) * u64::from(self.log_factor) + 1;
        Form::Count { count: count.saturating_add(u8::from(rng.u64(..odds) == 0)), minute: self.second / 60 }.stamp()
    }

    #[inline(always)]
    fn tick(&mut self, old: Option<Stamp>) -> Stamp {
        let stamp = Form::Tick(self.now() as u32).stamp();
        if Some(stamp) != old {
            match self.touches_left.checked_sub(1) {
                Some(left) => self.touches_left = left,
                None => self.advance(),
            }
        }
        stamp
    }

    #[cold]
    fn advance(&mut self) {
        let keys = |volatile| self.beacons.iter().map(|beacon| beacon.keys(volatile)).sum::<usize>();
        // The second term bounds the cost of sweeping, where few of many keys can be evicted.
        self.touches_left = (keys(self.policy.volatile) / 512).max(keys(false) >> 16);
        self.clock.tick.fetch_add(1, Relaxed);
    }

    /// The clock's full reading when it showed `tick`.
    #[inline(always)]
    fn unwrap(&self, tick: u32) -> u64 {
        let now = self.now();
        now.saturating_sub(u64::from((now as u32).wrapping_sub(tick) & PAYLOAD))
    }

    fn last_second(&self, history: Stamp) -> u32 {
        self.clock.second_of(self.now().saturating_sub(self.history(history).1.into()))
    }

    #[inline]
    pub fn idle_seconds(&self, stamp: Stamp) -> u32 {
        match Form::read(stamp) {
            Form::Second(second) => self.second.saturating_sub(second),
            Form::Tick(tick) => self.second.saturating_sub(self.clock.second_of(self.unwrap(tick))),
            Form::History { .. } => self.second.saturating_sub(self.last_second(stamp)),
            // Another worker may have read the clock a moment later, so the next minute is not 4 years ago.
            Form::Count { minute, .. } => {
                ((self.second / 60 + 1).wrapping_sub(minute) & MINUTES).saturating_sub(1) * 60
            }
        }
    }

    /// The LFU counter, after decay. A key that has none counts as new when it was last touched.
    #[inline]
    pub fn frequency(&self, stamp: Stamp) -> u8 {
        let count = if let Form::Count { count, .. } = Form::read(stamp) { count } else { NEW_COUNT };
        match self.idle_seconds(stamp) / 60 {
            0 => count,
            minutes => count.saturating_sub(minutes.checked_div(self.decay_minutes).unwrap_or(0).min(255) as u8),
        }
    }

    /// The lower a key's rank, the sooner it goes.
    #[inline(always)]
    pub fn rank(&self, stamp: Stamp) -> i64 {
        let last_second = || i64::from(self.second) - i64::from(self.idle_seconds(stamp));
        match Form::read(stamp) {
            _ if self.policy.order == Order::Lfu => (i64::from(self.frequency(stamp)) << 40) + last_second(),
            Form::Tick(tick) => (1 << 40) + self.unwrap(tick) as i64,
            _ => last_second(),
        }
    }

    /// What a sweep turns a stamp into, if anything.
    pub fn swept(&self, stamp: Stamp) -> Option<Stamp> {
        if let Form::History { .. } = Form::read(stamp) {
            let is_outdated = self.policy.order != Order::Adaptive || self.history(stamp).1 >> HISTORY_SWEEP_BITS > 0;
            return is_outdated.then(|| Form::Second(self.last_second(stamp)).stamp());
        }
        let Form::Tick(tick) = Form::read(stamp) else { return None };
        let (clock, tick) = (self.clock, self.unwrap(tick));
        (clock.is_old(tick) || !self.ticks()).then(|| Form::Second(clock.second_of(tick)).stamp())
    }

    /// Moves the clock on as if many keys had been touched.
    pub fn skip_ticks(&self, ticks: u64) {
        self.clock.add(ticks);
    }
}
