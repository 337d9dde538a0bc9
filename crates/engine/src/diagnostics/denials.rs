//! ACL LOG: recent refusals, with repeats counted together.

use std::collections::VecDeque;

use ebb_store::UnixMillis;

use crate::acl::Reason;
use crate::env::Env;
use crate::host::Nanos;
use crate::stats::Stat;

/// Clients choose the names, some before they have authenticated, so only this much of one is kept.
const MAX_NAME_LEN: usize = 256;
/// A repeat joins one of this many latest entries, if that was last added to within this time.
const RECENT_ENTRIES: usize = 10;
const RECENT_TIME: Nanos = Nanos::from_secs(60);

/// What repeats have in common.
#[derive(PartialEq)]
pub struct Refusal {
    pub reason: Reason,
    pub context: &'static str,
    pub object: Box<[u8]>,
    pub user: Box<[u8]>,
}

pub struct Entry {
    pub id: i64,
    pub refusal: Refusal,
    pub count: usize,
    pub created: UnixMillis,
    /// These three are of the latest repeat.
    pub updated: UnixMillis,
    pub uptime: Nanos,
    pub client: String,
}

#[derive(Default)]
pub struct DenialLog {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: i64,
}

impl Refusal {
    pub fn new(reason: Reason, context: &'static str, object: &[u8], user: &[u8]) -> Self {
        let [object, user] = [object, user].map(|name| name[..name.len().min(MAX_NAME_LEN)].into());
        Self { reason, context, object, user }
    }
}

impl DenialLog {
    /// `client` is its line of CLIENT LIST.
    pub fn add(&mut self, env: &Env, refusal: Refusal, client: String) {
        let stat = match refusal.reason {
            Reason::Certificate => Stat::DeniedCertificates,
            Reason::Auth => Stat::AuthFailures,
            Reason::Command => Stat::DeniedCommands,
            Reason::Key => Stat::DeniedKeys,
            Reason::Channel => Stat::DeniedChannels,
        };
        env.stats.add(stat, 1);
        let (updated, uptime) = (env.now, env.time.uptime);
        let is_repeated = |entry: &Entry| entry.refusal == refusal && uptime - entry.uptime <= RECENT_TIME;
        let earlier = self.entries.iter().take(RECENT_ENTRIES).position(is_repeated);
        let (id, count, created) = match earlier.and_then(|index| self.entries.remove(index)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created),
            None => (self.next_id, 1, updated),
        };
        self.next_id = self.next_id.max(id + 1);
        self.entries.push_front(Entry { id, refusal, count, created, updated, uptime, client });
        self.entries.truncate(env.config.acllog_max_len);
    }
}
