//! ACL LOG: recent refusals, with repeats counted together.

use std::collections::VecDeque;

use ebb_store::UnixMillis;

use crate::context::{Caller, Context};
use crate::host::Nanos;
use crate::stats::Stat;

/// Clients choose the names, some before they have authenticated, so only this much of one is kept.
const MAX_NAME_LEN: usize = 256;
/// A repeat joins one of this many latest entries, if that was last added to within this time.
const RECENT_ENTRIES: usize = 10;
const RECENT_TIME: Nanos = Nanos::from_secs(60);

/// In the order in which they are checked.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Certificate,
    Auth,
    Command,
    Key,
    Channel,
}

impl Reason {
    pub fn name(self) -> &'static str {
        ["tls-cert", "auth", "command", "key", "channel"][self as usize]
    }

    fn stat(self) -> Stat {
        [Stat::DeniedCertificates, Stat::AuthFailures, Stat::DeniedCommands, Stat::DeniedKeys, Stat::DeniedChannels]
            [self as usize]
    }
}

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

impl Context<'_, '_> {
    #[cold]
    pub(super) fn log_denial(&mut self, reason: Reason, object: &[u8], user: &[u8]) {
        let env = &self.db.env;
        env.stats.add(reason.stat(), 1);
        let context = match self.caller {
            Caller::Script => "lua",
            caller if caller == Caller::Exec || self.session.in_transaction => "multi",
            _ => "toplevel",
        };
        let [object, user] = [object, user].map(|name| name[..name.len().min(MAX_NAME_LEN)].into());
        let (refusal, updated, uptime) = (Refusal { reason, context, object, user }, env.now, env.time.uptime);
        let client = self.describe_self();

        let mut log = env.engine.diagnostics.denials.lock();
        let is_repeated = |entry: &Entry| entry.refusal == refusal && uptime - entry.uptime <= RECENT_TIME;
        let earlier = log.entries.iter().take(RECENT_ENTRIES).position(is_repeated);
        let (id, count, created) = match earlier.and_then(|index| log.entries.remove(index)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created),
            None => (log.next_id, 1, updated),
        };
        log.next_id = log.next_id.max(id + 1);
        log.entries.push_front(Entry { id, refusal, count, created, updated, uptime, client });
        log.entries.truncate(env.config.acllog_max_len);
    }
}
