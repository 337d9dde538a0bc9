//! Key rules: protection, quotas, deadlines and feeds, by prefix.
//!
//! A key's rule is found from its name each time, so a rule costs no memory in a key, and follows RENAME. Every shard
//! has the same [`RuleSet`], which changes only with all of them held. Each keeps a [`Census`] of its keys by rule.

mod census;
mod deadlines;
mod feed;

use std::sync::atomic::AtomicUsize;

use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::contiguous::NFA;
use aho_corasick::{Anchored, Input, MatchKind};
use ebb_store::Groups;

pub use census::{Census, Count};
pub use deadlines::Handling;
pub use feed::{Departed, FEED_DB};

use crate::beacon::ShardSet;
use crate::config::Rule;
use crate::memory::Account;
use crate::server::Server;

/// A rule's place in its set. The first two stand for keys that have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class(pub u16);

impl Class {
    pub const FEED_STREAM: Self = Self(1);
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
    pub adopts: bool,
    pub group: Groups,
    /// Kept only for a quota: the bytes of all its keys, and of those that may be evicted, and each shard's count of those.
    pub bytes: Account,
    pub evictable_bytes: Account,
    pub evictable_keys: Box<[AtomicUsize]>,
}

impl Active {
    /// By how much its keys are over their quota.
    #[inline]
    pub fn excess(&self) -> usize {
        self.rule.quota.map_or(0, |quota| self.bytes.get().saturating_sub(quota))
    }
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
    pub fn new(server: &Server, rules: Vec<(bool, Rule)>) -> Self {
        let (mut all, mut quotas) = (vec![Active::default(), Active::default()], 0);
        all[Class::FEED_STREAM.index()].rule.protects = true;
        for (adopts, rule) in rules {
            let has_quota = rule.quota.is_some();
            quotas += u32::from(has_quota);
            let group = if has_quota { 2 << (quotas % (Groups::BITS - 1)) } else { 0 };
            let evictable_keys = server.beacons().filter(|_| has_quota).map(|_| 0.into()).collect();
            all.push(Active { rule, adopts, group, evictable_keys, ..Active::default() });
        }
        let rules = || (0..).zip(&all).skip(Class::FIRST_RULE).map(|(index, active)| (Class(index), &active.rule));
        let streams: Vec<_> = rules().filter_map(|(_, rule)| Some(&*rule.feed.as_ref()?.stream)).collect();
        let names: Vec<_> = streams.iter().copied().chain(rules().map(|(_, rule)| &*rule.prefix)).collect();
        let classes_of = |name: &&[u8]| {
            let longest =
                rules().filter(|(_, rule)| name.starts_with(&rule.prefix)).max_by_key(|(_, rule)| rule.prefix.len());
            let class = longest.map_or_default(|(class, _)| class);
            (class, if streams.contains(name) { Class::FEED_STREAM } else { class })
        };
        let mut feed_shards = ShardSet::EMPTY;
        streams.iter().for_each(|name| feed_shards |= server.shard_of(server.hasher.key(name).hash));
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
