//! Counters. Each worker writes its own, so that counting shares no cache line; readers add them up.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::command::{Command, TABLE};
use crate::host::Nanos;
use crate::sync::Mutex;

#[derive(Clone, Copy)]
pub enum Stat {
    Connections,
    RejectedConnections,
    InputBytes,
    OutputBytes,
    Reads,
    Writes,
    Hits,
    Misses,
    Changes,
    ExpiredKeys,
    ExpiredKeysActive,
    ExpiredFields,
    ExpireLagMillis,
    ExpireNanos,
    ExpireTimeCapReached,
    EvictedKeys,
    EvictedClients,
    CompactedSpans,
    QueryLimitDisconnections,
    OutputLimitDisconnections,
    AuthFailures,
    DeniedCommands,
    DeniedKeys,
    DeniedChannels,
    DeniedCertificates,
    ErrorReplies,
    Cycles,
}

const STATS: usize = Stat::Cycles as usize + 1;
/// The kinds of use of keys that are sampled apart.
pub const RESERVOIRS: usize = 3;
/// Durations are binned four to a doubling, from one nanosecond up.
const BINS: usize = 160;
/// Lags of expiry are binned by doublings from 1 ms, and the last bin has no end.
const LAG_BINS: usize = 16;
/// Scripts can make up error codes, so only this many are counted apart.
const MAX_ERROR_CODES: usize = 128;

/// Written by one thread, so it needs no atomic addition. A reset moves `zero` and leaves the count alone.
#[derive(Default)]
pub struct Counter {
    count: AtomicU64,
    zero: AtomicU64,
}

impl Counter {
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.count.store(self.count.load(Relaxed) + amount, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.count.load(Relaxed).saturating_sub(self.zero.load(Relaxed))
    }

    fn reset(&self) {
        self.zero.store(self.count.load(Relaxed), Relaxed);
    }
}

#[derive(Default)]
pub struct CommandStats {
    pub calls: Counter,
    pub nanos: Counter,
    pub rejected: Counter,
    pub failed: Counter,
    durations: OnceLock<Box<[Counter]>>,
}

impl CommandStats {
    /// Records a duration that stands for `weight` calls.
    pub fn time(&self, duration: Nanos, weight: u64, histogram: bool) {
        self.nanos.add(duration.0 * weight);
        if histogram {
            let shift = (duration.0 | 4).ilog2() - 2;
            let bin = (shift as usize * 4 + (duration.0 >> shift) as usize).min(BINS - 1);
            self.durations.get_or_init(|| (0..BINS).map(|_| Counter::default()).collect())[bin].add(weight);
        }
    }
}

#[repr(align(128))]
pub struct WorkerStats {
    counters: [Counter; STATS],
    /// Uses of keys that are left before the next is sampled, for each reservoir.
    countdowns: [AtomicU32; RESERVOIRS],
    lags: [Counter; LAG_BINS],
    commands: Box<[CommandStats]>,
}

impl WorkerStats {
    fn new(commands: usize) -> Self {
        let (counters, commands) = (std::array::from_fn(|_| Counter::default()), 0..commands);
        let (countdowns, lags) = Default::default();
        Self { counters, countdowns, lags, commands: commands.map(|_| CommandStats::default()).collect() }
    }

    /// Returns whether the countdown has run out, after which it must be set again.
    #[inline(always)]
    pub fn counts_down(&self, reservoir: usize) -> bool {
        let (left, is_out) = self.countdowns[reservoir].load(Relaxed).overflowing_sub(1);
        self.set_countdown(reservoir, left);
        is_out
    }

    #[inline(always)]
    pub fn set_countdown(&self, reservoir: usize, uses: u32) {
        self.countdowns[reservoir].store(uses, Relaxed);
    }

    /// Counts a key that was removed `millis` after its deadline, which is at least 1.
    #[inline]
    pub fn note_expiry_lag(&self, millis: u64) {
        self.add(Stat::ExpireLagMillis, millis);
        self.lags[((millis - 1).bit_width() as usize).min(LAG_BINS - 1)].add(1);
    }

    #[inline(always)]
    pub fn add(&self, stat: Stat, amount: u64) {
        self.counters[stat as usize].add(amount);
    }

    #[inline(always)]
    pub fn command(&self, command: &Command) -> &CommandStats {
        &self.commands[command.id]
    }
}

pub struct Stats {
    pub workers: Box<[WorkerStats]>,
    errors: Mutex<BTreeMap<String, u64>>,
    /// Recent readings of commands, input bytes and output bytes.
    readings: Mutex<Vec<(Nanos, [u64; 3])>>,
}

impl Stats {
    pub fn new(workers: usize) -> Self {
        Self::of_workers((0..workers).map(|_| WorkerStats::new(TABLE.all().len())).collect())
    }

    /// For a miniature, which runs no command.
    pub fn without_commands() -> Self {
        Self::of_workers([WorkerStats::new(0)].into())
    }

    fn of_workers(workers: Box<[WorkerStats]>) -> Self {
        Self { workers, errors: Mutex::default(), readings: Mutex::new(Vec::with_capacity(17)) }
    }

    pub fn total(&self, stat: Stat) -> u64 {
        self.workers.iter().map(|worker| worker.counters[stat as usize].get()).sum()
    }

    pub fn of(&self, command: &Command, counter: fn(&CommandStats) -> &Counter) -> u64 {
        self.workers.iter().map(|worker| counter(worker.command(command)).get()).sum()
    }

    pub fn commands_processed(&self) -> u64 {
        self.workers.iter().flat_map(|worker| &worker.commands).map(|command| command.calls.get()).sum()
    }

    /// The calls that took less than each duration and no less than the one before, for the durations that have any.
    pub fn durations(&self, command: &Command) -> Vec<(Nanos, u64)> {
        let histograms = || self.workers.iter().filter_map(|worker| worker.command(command).durations.get());
        let end = |bin: usize| {
            if bin < 4 { bin as u64 + 1 } else { (bin as u64 % 4 + 5) << (bin / 4 - 1) }
        };
        let bins = (0..BINS).map(|bin| (Nanos(end(bin)), histograms().map(|bins| bins[bin].get()).sum()));
        bins.filter(|&(_, calls)| calls > 0).collect()
    }

    /// The keys that expired with at most each lag in milliseconds, and more than the one before.
    pub fn expiry_lags(&self) -> impl Iterator<Item = (Option<u64>, u64)> {
        let keys = |bin: usize| self.workers.iter().map(|worker| worker.lags[bin].get()).sum();
        (0..LAG_BINS).map(move |bin| ((bin < LAG_BINS - 1).then_some(1 << bin), keys(bin)))
    }

    pub fn count_error(&self, worker: &WorkerStats, text: &str) {
        worker.add(Stat::ErrorReplies, 1);
        let code = text.split_once(' ').map(|(code, _)| code);
        let code = code
            .filter(|code| code.len() <= 32 && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        let mut errors = self.errors.lock();
        if let Some(count) = errors.get_mut(code.unwrap_or("ERR")) {
            *count += 1;
        } else if errors.len() < MAX_ERROR_CODES {
            errors.insert(code.unwrap_or("ERR").to_owned(), 1);
        }
    }

    pub fn errors(&self) -> BTreeMap<String, u64> {
        self.errors.lock().clone()
    }

    pub fn take_reading(&self, now: Nanos) {
        let mut readings = self.readings.lock();
        readings.push((now, [self.commands_processed(), self.total(Stat::InputBytes), self.total(Stat::OutputBytes)]));
        if readings.len() > 16 {
            readings.remove(0);
        }
    }

    /// Commands, input bytes and output bytes a second, over the recent readings.
    pub fn rates(&self) -> [f64; 3] {
        let [(start, first), .., (end, last)] = self.readings.lock()[..] else { return [0.0; 3] };
        std::array::from_fn(|index| {
            last[index].saturating_sub(first[index]) as f64 * 1e9 / (end - start).0.max(1) as f64
        })
    }

    pub fn reset(&self) {
        for worker in &self.workers {
            let resettable = worker.counters.iter().enumerate().filter(|&(stat, _)| stat != Stat::Changes as usize);
            resettable.for_each(|(_, counter)| counter.reset());
            worker.lags.iter().for_each(Counter::reset);
            (0..RESERVOIRS).for_each(|reservoir| worker.set_countdown(reservoir, 0));
            for command in &worker.commands {
                let totals = [&command.calls, &command.nanos, &command.rejected, &command.failed];
                totals.into_iter().chain(command.durations.get().into_iter().flatten()).for_each(Counter::reset);
            }
        }
        self.errors.lock().clear();
        self.readings.lock().clear();
    }
}
