//! The records that operators read: MONITOR's feed, the slow log and latency events.

mod latency;
mod monitor;
mod slowlog;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

pub use latency::LatencyEvent;
pub use slowlog::SlowLog;

use crate::client::{Client, ClientId};
use crate::command::Flags;
use crate::context::Context;
use crate::dispatch::Call;
use crate::host::Nanos;

#[derive(Default)]
pub struct Diagnostics {
    monitors: RwLock<BTreeMap<ClientId, Arc<Client>>>,
    pub slowlog: Mutex<SlowLog>,
    pub latency: Mutex<BTreeMap<&'static str, LatencyEvent>>,
}

impl Context<'_, '_> {
    #[inline]
    pub fn note_duration(&mut self, call: &Call, duration: Nanos) {
        let threshold = u64::try_from(self.db.config().slowlog_log_slower_than);
        if threshold.is_ok_and(|micros| duration.micros() >= micros) && !call.command.is(Flags::SKIP_SLOWLOG) {
            self.log_slow(call, duration);
        }
        self.db.env.note_latency(if call.command.is(Flags::FAST) { "fast-command" } else { "command" }, duration);
    }
}

/// A command's words, with any password hidden.
fn redacted<'a>(&Call { command, request, .. }: &Call<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
    let follows = move |index: usize, distance: usize, words: &[&str]| {
        let earlier = index.checked_sub(distance).and_then(|index| request.get(index));
        earlier.is_some_and(|earlier| words.iter().any(|word| earlier.eq_ignore_ascii_case(word.as_bytes())))
    };
    request.iter().enumerate().map(move |(index, word)| {
        let is_secret = command.is(Flags::SECRET)
            && (follows(index, index.max(1), &["auth"])
                || follows(index, 1, &["auth", "requirepass", "masterauth", "primaryauth", "tls-key-file-pass"])
                || follows(index, 2, &["auth"]));
        if is_secret { b"(redacted)" } else { word }
    })
}
