//! How many keys to follow: all of them at first, and then as many as time and memory allow.

use super::sample::Rate;
use crate::host::Nanos;

/// An event takes about a microsecond in all the miniatures together, so this is 1.5% of a core.
const EVENTS_PER_SECOND: f64 = 15_000.0;
/// What a quiet server saves up, so that a short burst does not thin its sample.
const BURST: f64 = 100_000.0;
/// The events that are watched before the rate is judged again.
const TRIAL: f64 = 4096.0;
/// At this rate the cost is a small share of the server's work, however fast that comes.
const AFFORDABLE: Rate = Rate::one_in(64);
/// A sample of fewer keys than this is widened, if the server is quiet.
const FEW_KEYS: f64 = 400.0;
const REVIEW: Nanos = Nanos::from_secs(10);

/// What has happened since the last decision, and how things stand.
pub struct Load {
    pub now: Nanos,
    pub events: usize,
    /// Reads and changes of all keys.
    pub uses: u64,
    /// The lab's memory over its budget.
    pub fullness: f64,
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
        self.debt = (self.debt - seconds(self.last) * EVENTS_PER_SECOND).max(0.0) + load.events as f64;
        (self.last, self.events, self.uses) =
            (load.now, self.events + load.events as f64, self.uses + load.uses as f64);
        let next = if load.fullness > 1.0 {
            rate.times(0.75)
        } else if self.debt > BURST {
            self.debt = BURST - TRIAL;
            // Twice the expected share means that a very hot key is followed, and each halving may drop it.
            let is_skewed = self.events > 2.0 * AFFORDABLE.share() * self.uses;
            if rate > AFFORDABLE {
                rate.times(0.5).max(AFFORDABLE)
            } else {
                rate.times(if is_skewed { 0.5 } else { 1.0 })
            }
        } else if load.now - self.since >= REVIEW {
            let is_quiet = self.events < seconds(self.since) * EVENTS_PER_SECOND / 8.0 && load.fullness < 0.6;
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
        assert_eq!(settle(Rate::ALL, 100, 10_000, 1000, None), Rate::ALL);
        assert_eq!(settle(Rate::ALL, 100, 100_000, 1000, None), Rate::one_in(8));
        assert_eq!(settle(Rate::ALL, 100, 5_000_000, 1000, None), AFFORDABLE);
    }

    #[test]
    fn a_very_hot_key_is_dropped() {
        assert_eq!(settle(Rate::ALL, 5, 2_000_000, 1000, Some((0.5, Rate::one_in(200)))), Rate::one_in(256));
    }

    #[test]
    fn a_quiet_server_widens_a_small_sample() {
        assert_eq!(settle(Rate::one_in(1024), 200, 1000, 5000, None), Rate::one_in(8));
    }
}
