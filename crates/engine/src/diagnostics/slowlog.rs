//! The slow log.

use std::collections::VecDeque;

use super::{Diagnostics, redacted};
use crate::client::Client;
use crate::command::Call;
use crate::env::Env;
use crate::host::Nanos;

const MAX_WORDS: usize = 32;
const MAX_WORD_LEN: usize = 128;

pub struct SlowEntry {
    pub id: i64,
    pub unix_seconds: i64,
    pub duration: Nanos,
    pub words: Vec<Vec<u8>>,
    pub address: Box<str>,
    pub name: Box<str>,
}

#[derive(Default)]
pub struct SlowLog {
    /// Newest first.
    pub entries: VecDeque<SlowEntry>,
    next_id: i64,
}

impl Diagnostics {
    #[cold]
    pub(super) fn log_slow(&self, env: &Env, client: &Client, call: &Call, duration: Nanos) {
        let shorten = |word: &[u8]| match word.split_at_checked(MAX_WORD_LEN) {
            Some((start, rest @ [_, ..])) => [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat(),
            _ => word.to_vec(),
        };
        let mut words: Vec<_> = redacted(call).take(MAX_WORDS).map(shorten).collect();
        if call.request.len() > MAX_WORDS {
            words[MAX_WORDS - 1] = format!("... ({} more arguments)", call.request.len() - MAX_WORDS + 1).into();
        }
        let (address, name) = (client.peer.address.clone(), client.profile.lock().name.clone());
        let mut log = self.slowlog.lock();
        let (id, unix_seconds) = (log.next_id, env.now.0 / 1000);
        log.next_id += 1;
        log.entries.push_front(SlowEntry { id, unix_seconds, duration, words, address, name });
        log.entries.truncate(env.config.slowlog_max_len);
    }
}
