//! DEFAULT-TTL and SLIDING. Only a primary applies them, and it logs the deadlines that they give.
//!
//! A sliding key's deadline is **rounded up to a step wherever it is logged or saved**. So a copy never has an earlier
//! deadline than the primary, and an access that leaves it in the same step need not be logged.

use ebb_store::{Place, Store, UnixMillis};

use super::{Class, RuleSet};
use crate::config::Rule;
use crate::effects::digits;
use crate::env::Env;
use crate::gate::Gate;
use crate::stats::Stat;

impl Rule {
    /// A deadline as copies have it.
    #[inline]
    fn rounded(&self, UnixMillis(deadline): UnixMillis) -> UnixMillis {
        let step = self.sliding.map_or(1, |seconds| (seconds * 1000 / 16).min(60_000));
        UnixMillis(deadline.saturating_add(step - 1) / step * step).max(UnixMillis(deadline))
    }
}

/// What a command has done to a key that is still there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handling {
    /// Used it, and left its deadline alone.
    Accessed,
    /// The same, and has logged that deadline as it was.
    Restated,
    /// Gave it a value anew, with no word of a deadline.
    Stored,
    /// Set or removed its deadline, which stands until the next access.
    Timed,
}

impl RuleSet {
    /// The deadline that a snapshot gives a key.
    #[inline]
    pub fn saved_deadline(&self, name: &[u8], deadline: UnixMillis) -> UnixMillis {
        if self.slides { self.get(self.class_of(name)).rule.rounded(deadline) } else { deadline }
    }

    /// Gives a key the deadline that its rule asks for. The key is out of the census, and saved.
    #[inline]
    pub fn apply_times(&self, env: &mut Env, store: &mut Store, class: Class, place: &mut Place, handling: Handling) {
        let rule = &self.get(class).rule;
        if rule.sliding.is_none() && rule.default_ttl.is_none()
            || env.is_playback
            || env.server.gate().contains(Gate::FOLLOWING)
        {
            return;
        }
        let seconds = match handling {
            Handling::Accessed | Handling::Restated => rule.sliding.filter(|_| !env.no_touch),
            Handling::Stored => rule.default_ttl.or(rule.sliding).filter(|_| place.deadline().is_none()),
            Handling::Timed => None,
        };
        // What a command logs of a deadline is exact, and so may be earlier than what was rounded.
        let logged = place.deadline().map(|old| if handling == Handling::Accessed { rule.rounded(old) } else { old });
        if let Some(seconds) = seconds {
            // Where the system has no memory for it, the key keeps the deadline it had.
            _ = store.set_deadline(place, Some(UnixMillis(env.now.0 + seconds * 1000)));
        }
        if let Some(deadline) = place.deadline().map(|new| rule.rounded(new)).filter(|&new| Some(new) != logged) {
            env.stats.add(Stat::Changes, 1);
            env.effects.log_afterwards(place.db, [b"PEXPIREAT", store.key(place), &digits(deadline.0)]);
        }
    }
}
