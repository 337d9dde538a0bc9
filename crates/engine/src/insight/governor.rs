//! How many keys to follow: all of them at first, and then as many as time and memory allow.

use crate::host::Nanos;
use crate::sampler::Rate;

/// An event takes one or two microseconds in all the miniatures together, so this is about 1% of a core.
const EVENTS_PER_SECOND: f64 = 8000.0;
/// What a quiet server saves up, so that a short burst does not thin its sample.
const BURST: f64 = 60_000.0;
/// The events that are watched before the rate is judged again.
const TRIAL: f64 = 4096.0;
/// With fewer keys than this the curve is rough. Such a sample is widened if the server is quiet, and under load is
/// thinned only as far as the next rate.
const FEW_KEYS: f64 = 256.0;
/// At this rate the cost is a modest share of the server's work, however fast that comes.
const AFFORDABLE: Rate = Rate::one_in(32);
/// Followed keys with this much more than their share of the uses have a very hot one among them.
const SKEW: f64 = 0.025;
const REVIEW: Nanos = Nanos::from_secs(10);

/// What has happened since the last decision, and how things stand.
pub struct Load {
    pub now: Nanos,
    pub events: usize,
    /// Reads, changes and removals of all keys.
    pub uses: u64,
    /// The lab's memory over its budget.
    pub fullness: f64,
    /// As many keys of one size would give as good a sample as the server's do.
    pub keys: usize,
}

#[derive(Default)]
pub struct Governor {
    /// Events beyond what the time since has paid for.
    debt: f64,
    last: Nanos,
    /// Since `since`.
    events: f64,
    uses: f64,
    since: Nanos,
}

impl Governor {
    pub fn decide(&mut self, rate: Rate, load: &Load) -> Rate {
        let seconds = |since: Nanos| (load.now - since).0 as f64 / 1e9;
        // A pause pays for little, or a server that is flat out half the time would spend twice as much meanwhile.
        let paid = (seconds(self.last) * EVENTS_PER_SECOND).min(2.0 * load.events as f64 + 256.0);
        self.debt = (self.debt - paid).max(0.0) + load.events as f64;
        (self.last, self.events, self.uses) =
            (load.now, self.events + load.events as f64, self.uses + load.uses as f64);
        let next = if load.fullness > 1.0 {
            rate.times(0.75)
        } else if self.debt > BURST {
            self.debt = BURST - TRIAL;
            // Each halving may drop the hot key.
            let is_skewed = self.events > (rate.share() + SKEW) * self.uses;
            let least = Rate::ALL.times(FEW_KEYS / load.keys.max(1) as f64).min(AFFORDABLE);
            // The margin keeps a count of keys that drifts from causing one small thinning after another.
            if rate > least.times(1.1) {
                let excess = self.events / (seconds(self.since) * EVENTS_PER_SECOND).max(1.0);
                rate.times((-excess.log2().ceil().clamp(1.0, 5.0)).exp2()).max(least)
            } else {
                rate.times(if is_skewed { 0.5 } else { 1.0 })
            }
        } else if load.now - self.since >= REVIEW {
            let is_quiet = self.events < seconds(self.since) * EVENTS_PER_SECOND / 4.0 && load.fullness < 0.6;
            rate.times(if is_quiet && load.keys as f64 * rate.share() < FEW_KEYS { 2.0 } else { 1.0 })
        } else {
            return rate;
        };
        (self.events, self.uses, self.since) = (0.0, 0.0, load.now);
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after `seconds` of so many uses a second, of which a share go to one key that is followed down to `hot`.
    fn settle(mut rate: Rate, seconds: u64, uses_per_second: u64, keys: usize, hot: Option<(f64, Rate)>) -> Rate {
        let (mut governor, uses) = (Governor::default(), uses_per_second / 100);
        for step in 0..seconds * 100 {
            let share = rate.share() + hot.filter(|&(_, least)| rate >= least).map_or(0.0, |(share, _)| share);
            let (now, events) = (Nanos::from_millis(step * 10), (uses as f64 * share) as usize);
            rate = governor.decide(rate, &Load { now, events, uses, fullness: 0.3, keys });
        }
        rate
    }

    #[test]
    fn the_rate_falls_only_as_far_as_the_traffic_demands() {
        assert_eq!(settle(Rate::ALL, 100, 7000, 1000, None), Rate::ALL);
        assert_eq!(settle(Rate::ALL, 100, 100_000, 1000, None), Rate::one_in(16));
        assert_eq!(settle(Rate::ALL, 100, 5_000_000, 1000, None), AFFORDABLE);
        assert_eq!(settle(Rate::ALL, 100, 5_000_000, 1 << 16, None), Rate::one_in(256));
        assert_eq!(settle(Rate::ALL, 100, 5_000_000, 1 << 24, None), Rate::one_in(1024));
    }

    #[test]
    fn a_very_hot_key_is_dropped() {
        assert_eq!(settle(Rate::ALL, 5, 2_000_000, 1000, Some((0.5, Rate::one_in(200)))), Rate::one_in(256));
    }

    #[test]
    fn a_quiet_server_widens_a_small_sample() {
        assert_eq!(settle(Rate::one_in(1024), 200, 1000, 5000, None), Rate::one_in(16));
    }
}
