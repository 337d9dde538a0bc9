//! Putting key rules in force.

use std::sync::Arc;

use super::Keyspace;
use crate::config::Rule;
use crate::gate::Gate;
use crate::rules::{Census, RuleSet};

impl Keyspace<'_> {
    /// If there are any, or any blessed keys. Some shard must be held.
    pub fn rule_set(&self) -> Option<Arc<RuleSet>> {
        self.locks.iter().find_map(|shard| Some(shard.census.as_ref()?.rules.clone()))
    }

    pub fn rules(&self) -> Vec<Rule> {
        self.rule_set().iter().flat_map(|set| set.iter()).map(|(_, active)| active.rule.clone()).collect()
    }

    /// Sets or deletes the rule for a prefix, and logs that. Every shard is held.
    pub fn change_rule(&mut self, prefix: &[u8], rule: Option<Rule>) {
        match &rule {
            Some(rule) => self.env.log_extension(&rule.command()),
            None => self.env.log_extension(&[&b"KEYRULE"[..], b"DEL", prefix]),
        }
        self.env.note_change();
        let mut rules = self.rules();
        rules.retain(|other| *other.prefix != *prefix);
        rules.extend(rule);
        self.set_rules(rules);
    }

    /// Puts rules in force, and starts to count the keys anew. Every shard is held.
    pub fn set_rules(&mut self, rules: Vec<Rule>) {
        self.recount(rules, self.blessed_keys() > 0);
    }

    /// Has the shards keep a census from now on, as they must before any key is blessed. Every shard is held.
    pub fn start_census(&mut self) {
        if self.rule_set().is_none() {
            self.recount(Vec::new(), true);
        }
    }

    fn recount(&mut self, mut rules: Vec<Rule>, has_blessed: bool) {
        let (server, old) = (self.env.server, self.rule_set());
        let is_counting =
            self.locks.iter().any(|shard| shard.census.as_ref().is_some_and(|census| census.is_counting()));
        let times = |rule: &Rule| (rule.default_ttl, rule.sliding);
        let adopts = |rule: &Rule| {
            let same = old
                .iter()
                .flat_map(|set| set.iter())
                .find(|(_, it)| it.rule.prefix == rule.prefix && times(&it.rule) == times(rule));
            same.map_or(!self.env.is_playback, |(_, same)| same.adopts && is_counting)
        };
        rules.sort_by(|a, b| a.prefix.cmp(&b.prefix));
        server.set_gate(Gate::GUARDED, rules.iter().any(|rule| rule.quota.is_some() || rule.feed.is_some()));
        let is_needed = !rules.is_empty() || is_counting || has_blessed;
        let set = Arc::new(RuleSet::new(server, rules.into_iter().map(|rule| (adopts(&rule), rule)).collect()));
        let volatile = server.config().maxmemory_policy.volatile;
        for (id, _) in server.beacons() {
            let shard = self.locks.get_mut(id);
            shard.store.clear_marks();
            shard.evictors.start_anew();
            shard.census = is_needed.then(|| Census::new(set.clone(), id, volatile, &shard.store));
            shard.account(&mut self.env.ledger);
            // A small data set is done at once.
            (0..16.min(128 / server.shards())).for_each(|_| _ = shard.take_in(&mut self.env));
        }
        self.check_quotas();
        self.locks.publish();
        self.env.gate = server.gate();
        server.wake_all();
    }

    /// Counts the keys anew if what may be evicted has changed. Every shard is held.
    pub fn tend_rules(&mut self) {
        let volatile = self.config().maxmemory_policy.volatile;
        if self.locks.iter().any(|shard| shard.census.as_ref().is_some_and(|census| census.volatile != volatile)) {
            self.set_rules(self.rules());
        }
    }

    /// At startup, brings the rules that were loaded into line with the config file. Every shard is held.
    pub fn declare_rules(&mut self) {
        let (config, loaded) = (self.env.config.clone(), self.rules());
        let is_following = config.replicaof.is_some();
        for gone in
            loaded.iter().filter(|rule| rule.is_declared && config.key_rules.iter().all(|it| it.prefix != rule.prefix))
        {
            self.change_rule(&gone.prefix, None);
        }
        // On a replica, its primary's rules stand.
        let stands =
            |old: &Rule, new: &Rule| old == new || is_following && old.prefix == new.prefix && !old.is_declared;
        for rule in config.key_rules.iter().filter(|new| !loaded.iter().any(|old| stands(old, new))) {
            self.change_rule(&rule.prefix, Some(rule.clone()));
        }
    }

    pub fn blessed_keys(&self) -> isize {
        self.locks.iter().filter_map(|shard| Some(shard.census.as_ref()?.total().blessed)).sum()
    }
}
