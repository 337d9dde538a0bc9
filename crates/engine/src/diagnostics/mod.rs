//! The records that operators read: MONITOR's feed, the slow log, refusals and latency events.

mod denials;
mod latency;
mod monitor;
mod slowlog;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use denials::{DenialLog, Refusal};
pub use latency::LatencyEvent;
pub use slowlog::SlowLog;

use crate::args::Word;
use crate::client::{Client, ClientId};
use crate::command::{Call, Flags};
use crate::config::Directive;
use crate::env::Env;
use crate::host::Nanos;
use crate::sync::{Mutex, RwLock};

#[derive(Default)]
pub struct Diagnostics {
    monitors: RwLock<BTreeMap<ClientId, Arc<Client>>>,
    pub slowlog: Mutex<SlowLog>,
    pub denials: Mutex<DenialLog>,
    pub latency: Mutex<BTreeMap<&'static str, LatencyEvent>>,
}

impl Diagnostics {
    #[inline]
    pub fn note_duration(&self, env: &Env, client: &Client, call: &Call, duration: Nanos) {
        let threshold = u64::try_from(env.config.slowlog_log_slower_than);
        if threshold.is_ok_and(|micros| duration.micros() >= micros) && !call.command.is(Flags::SKIP_SLOWLOG) {
            self.log_slow(env, client, call, duration);
        }
        self.note_latency(env, if call.command.is(Flags::FAST) { "fast-command" } else { "command" }, duration);
    }
}

/// A command's words, with any password hidden.
fn redacted<'a>(&Call { command, request, .. }: &Call<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
    let before = move |index: usize, distance| index.checked_sub(distance).and_then(|index| request.get(index));
    let is_secret = move |index: usize| match &*command.name {
        "auth" => index >= 1,
        "acl|dryrun" => index >= 4,
        name if name.starts_with("acl|") => index >= 2,
        "config|set" => before(index, 1).is_some_and(|name| Directive::is_secret(&String::from_utf8_lossy(name))),
        _ => (1..=2)
            .filter_map(|distance| before(index, distance))
            .any(|word| matches!(&*Word::new(word), b"auth" | b"auth2")),
    };
    request
        .iter()
        .enumerate()
        .map(move |(index, word)| if command.is(Flags::SECRET) && is_secret(index) { b"(redacted)" } else { word })
}
