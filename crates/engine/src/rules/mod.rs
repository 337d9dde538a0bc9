//! Key rules: protection, quotas, deadlines and feeds, by prefix.
//!
//! A key's rule is found from its name each time, so a rule costs no memory in a key, and follows RENAME. Every shard
//! has the same [`RuleSet`], which changes only with all of them held. Each keeps a [`Census`] of its keys by rule.

mod census;
mod deadlines;
mod feed;
mod guard;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::contiguous::NFA;
use aho_corasick::{Anchored, Input, MatchKind};
use ebb_store::Groups;

pub use census::{Census, Count};
pub use deadlines::Handling;
pub use feed::Departed;
pub use guard::Overruns;

use crate::config::Rule;
use crate::engine::Engine;
use crate::gate::Gate;
use crate::keyspace::Keyspace;
use crate::memory::Account;
use crate::shard::ShardSet;

/// A rule's place in its set. The first two stand for keys that have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class(pub u16);

impl Class {
    const FEED_STREAM: Self = Self(1);
    const FIRST_RULE: usize = 2;

    #[inline]
    fn index(self) -> usize {
        self.0.into()
    }
}

/// The group of all keys that may be evicted. Rules with quotas share the other bits.
pub const EVICTABLE: Groups = 1;

/// A rule in force.
#[derive(Default)]
pub struct Active {
    pub rule: Rule,
    /// Whether keys that were there before it are yet to be given its deadlines.
    adopts: bool,
    pub group: Groups,
    /// Kept only for a quota: the bytes of all its keys, and of those that may be evicted, and each shard's count of those.
    pub bytes: Account,
    evictable_bytes: Account,
    pub evictable_keys: Box<[AtomicUsize]>,
}

pub struct RuleSet {
    all: Vec<Active>,
    names: NFA,
    /// For each of `names`, the class of a key that is longer, and of one that is just that.
    classes: Vec<(Class, Class)>,
    /// Those of the feeds' streams.
    pub feed_shards: ShardSet,
    pub slides: bool,
}

impl RuleSet {
    /// Each rule comes after whether it adopts.
    fn new(engine: &Engine, rules: Vec<(bool, Rule)>) -> Self {
        let (mut all, mut quotas) = (vec![Active::default(), Active::default()], 0);
        all[Class::FEED_STREAM.index()].rule.protects = true;
        for (adopts, rule) in rules {
            let has_quota = rule.quota.is_some();
            quotas += u32::from(has_quota);
            let group = if has_quota { 2 << (quotas % (Groups::BITS - 1)) } else { 0 };
            let evictable_keys = engine.shards.iter().filter(|_| has_quota).map(|_| 0.into()).collect();
            all.push(Active { rule, adopts, group, evictable_keys, ..Active::default() });
        }
        let rules = || (0..).zip(&all).skip(Class::FIRST_RULE).map(|(index, active)| (Class(index), &active.rule));
        let streams: Vec<_> = rules().filter_map(|(_, rule)| Some(&*rule.feed.as_ref()?.stream)).collect();
        let names: Vec<_> = streams.iter().copied().chain(rules().map(|(_, rule)| &*rule.prefix)).collect();
        let classes_of = |name: &&[u8]| {
            let longest =
                rules().filter(|(_, rule)| name.starts_with(&rule.prefix)).max_by_key(|(_, rule)| rule.prefix.len());
            let class = longest.map(|(class, _)| class).unwrap_or_default();
            (class, if streams.contains(name) { Class::FEED_STREAM } else { class })
        };
        let mut feed_shards = ShardSet::EMPTY;
        streams.iter().for_each(|name| feed_shards |= engine.shard_of(engine.hasher.key(name).hash));
        let classes = names.iter().map(classes_of).collect();
        let names =
            NFA::builder().match_kind(MatchKind::LeftmostLongest).prefilter(false).dense_depth(16).build(&names);
        let slides = rules().any(|(_, rule)| rule.sliding.is_some());
        Self { names: names.expect("rules are few and short"), all, classes, feed_shards, slides }
    }

    /// By the longest prefix.
    #[inline]
    pub fn class_of(&self, name: &[u8]) -> Class {
        let Ok(Some(found)) = self.names.try_find(&Input::new(name).anchored(Anchored::Yes)) else {
            return Class::default();
        };
        let (longer, exact) = self.classes[found.pattern().as_usize()];
        if found.end() == name.len() { exact } else { longer }
    }

    #[inline]
    pub fn get(&self, class: Class) -> &Active {
        &self.all[class.index()]
    }

    /// In order of prefix.
    pub fn iter(&self) -> impl Iterator<Item = (Class, &Active)> + Clone {
        (0..).map(Class).zip(&self.all).skip(Class::FIRST_RULE)
    }

    /// The rule that covers a key.
    pub fn rule_of(&self, name: &[u8]) -> Option<&Rule> {
        Some(self.class_of(name)).filter(|class| class.index() >= Class::FIRST_RULE).map(|class| &self.get(class).rule)
    }
}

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
        let (engine, old) = (self.env.engine, self.rule_set());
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
        engine.set_gate(Gate::GUARDED, rules.iter().any(|rule| rule.quota.is_some() || rule.feed.is_some()));
        let is_needed = !rules.is_empty() || is_counting || has_blessed;
        let set = Arc::new(RuleSet::new(engine, rules.into_iter().map(|rule| (adopts(&rule), rule)).collect()));
        let volatile = engine.config().maxmemory_policy.volatile;
        for (id, _) in engine.beacons() {
            let shard = self.locks.get_mut(id);
            shard.store.clear_marks();
            shard.evictor.forget();
            shard.census = is_needed.then(|| Census::new(set.clone(), id, volatile, &shard.store));
            self.env.ledger.grow(shard.account());
            // A small data set is done at once.
            (0..16.min(128 / engine.shards.len())).for_each(|_| _ = self.env.take_in(shard));
        }
        self.env.overruns.check_all();
        self.locks.publish();
        self.env.gate = engine.gate();
        (0..engine.inboxes.len()).for_each(|worker| engine.host.wake(worker));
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

impl Rule {
    /// The command that makes it, in a log or a snapshot.
    pub fn command(&self) -> Vec<Vec<u8>> {
        let verb = if self.is_declared { "DECLARE" } else { "SET" };
        ["KEYRULE".into(), verb.into()].into_iter().chain(self.words()).collect()
    }
}
