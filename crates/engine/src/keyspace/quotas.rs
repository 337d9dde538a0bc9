//! Keeping writes within quotas, and off the feeds' streams.

use std::sync::Arc;

use super::Keyspace;
use crate::beacon::ShardId;
use crate::command::{Call, Flags, KeyUse};
use crate::config::Order;
use crate::error::{Error, Result, err};
use crate::eviction::Scope;
use crate::rules::{Class, FEED_DB, RuleSet};
use crate::shard::Busy;

/// About what a record takes beyond its key and value.
const HEADER: usize = 16;

/// The quotas that one worker knows to be exceeded.
#[derive(Default)]
pub struct Overruns {
    /// Rules whose keys the running command has taken past their quotas, each with the bytes of such a key.
    fresh: Vec<(Arc<RuleSet>, Class, usize)>,
    /// Whether background work should look at the quotas.
    may_remain: bool,
}

impl Overruns {
    pub fn add(&mut self, rules: &Arc<RuleSet>, class: Class, bytes: usize) {
        self.fresh.push((rules.clone(), class, bytes));
    }
}

impl Keyspace<'_> {
    fn footprint(&self, name: &[u8]) -> usize {
        let key = self.key(name);
        let store = &self.shard(key).store;
        store.find(self.env.db, key).map_or(0, |place| store.footprint(&place))
    }

    /// Refuses a write that would not fit its quota even if all that may be evicted were. Its shards are held.
    pub fn check_rules(&self, &Call { command, request, .. }: &Call) -> Result {
        let carries = matches!(&*command.name, "rename" | "renamenx" | "copy");
        let census = self.locks.held().first().and_then(|id| self.locks.get(id).census.as_ref());
        let Some(census) = census.filter(|_| {
            (carries || command.is(Flags::DENYOOM) && command.name != "bless|set") && !self.env.is_playback
        }) else {
            return Ok(());
        };
        let source = request.get(1).unwrap_or_default();
        for (name, usage) in
            command.keys_in(request).skip(carries.into()).filter(|(_, usage)| !usage.contains(KeyUse::RO))
        {
            let class = census.rules.class_of(name);
            if class == Class::FEED_STREAM && self.env.db == FEED_DB && command.group != "stream" {
                return Err(err!("The key is the stream of a FEED, so only stream commands may write to it"));
            }
            let active = census.rules.get(class);
            let Some(quota) = active.rule.quota else { continue };
            let adds = match carries {
                true if !command.is(Flags::DENYOOM) && census.rules.class_of(source) == class => continue,
                true => self.footprint(source),
                false => request.skip(1).iter().map(<[u8]>::len).sum::<usize>() + HEADER,
            };
            // A size class may be a sixteenth larger than the value.
            let (adds, replaces) = (adds + adds / 16, command.is(Flags::REPLACES) || usage.contains(KeyUse::OW));
            let evicts = self.config().maxmemory_policy.order != Order::None;
            let kept = active.bytes.get().saturating_sub(if evicts { active.evictable_bytes.get() } else { 0 });
            if kept + adds > quota && !(replaces && self.fits_in_place(name, adds, quota.saturating_sub(kept))) {
                let label = active.rule.label();
                return Err(Error::Reply(
                    format!("OOM command not allowed when {label} would pass its QUOTA of {quota} bytes").into(),
                ));
            }
        }
        Ok(())
    }

    /// The estimate of a new value is a little high, which must not keep one of the same size out.
    fn fits_in_place(&self, name: &[u8], estimate: usize, room: usize) -> bool {
        let old = self.footprint(name);
        old > 0 && estimate <= old + old / 16 + 2 * HEADER + room
    }

    /// Evicts up to about `most` bytes of a rule's keys, while they are over their quota. Returns whether any went.
    fn trim_quota(&mut self, rules: &Arc<RuleSet>, class: Class, most: usize) -> Result<bool, Busy> {
        let (active, mut has_evicted) = (rules.get(class), false);
        let goal = active.excess().saturating_sub(most);
        while active.excess() > goal
            && self.evict_in(Scope::Quota(rules, class), None, active.excess().saturating_sub(goal))?
        {
            has_evicted = true;
        }
        self.hooks.overruns.may_remain |= has_evicted && active.excess() > 0;
        Ok(has_evicted)
    }

    /// Evicts for what the last command has added to prefixes that are over their quotas.
    #[inline]
    pub fn trim_quotas(&mut self) {
        while let Some((rules, class, bytes)) = self.hooks.overruns.fresh.pop() {
            self.hooks.overruns.may_remain |= self.trim_quota(&rules, class, bytes).is_err();
        }
    }

    /// Has background work look at every quota.
    pub fn check_quotas(&mut self) {
        self.hooks.overruns.may_remain = true;
    }

    /// Does a step of a shard's count, or of bringing a prefix down to its quota. Returns whether there was one.
    pub fn tend_census(&mut self, id: ShardId) -> Result<bool, Busy> {
        let server = self.env.server;
        if server.beacon(id).is_counting() {
            self.locks.only(id)?.take_in(&mut self.env);
            self.locks.publish();
            if !server.beacon(id).is_counting() {
                self.hooks.overruns.may_remain = true;
                server.rouse_awaiting();
            }
            return Ok(true);
        } else if !self.hooks.overruns.may_remain {
            return Ok(false);
        }
        let rules = self.locks.only(id)?.census.as_ref().map(|census| census.rules.clone());
        for (class, _) in rules.iter().flat_map(|rules| rules.iter()) {
            if self.trim_quota(rules.as_ref().expect("it has this rule"), class, 16 * 1024)? {
                return Ok(true);
            }
        }
        self.hooks.overruns.may_remain = false;
        Ok(false)
    }
}
