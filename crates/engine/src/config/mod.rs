//! Settings. One table of directives drives the config file, the flags, CONFIG and the reference in the docs.

mod durability;
mod file;
mod rule;
mod settings;
mod syntax;
mod users;
mod values;

use std::sync::LazyLock;

use ebb_collections::BlockLimits;

pub use durability::{Address, Fsync, Manner};
pub use file::{Line, LineError, lines, rewrite};
pub use rule::{Feed, MOST_RULES, Rule};
pub use settings::Config;
pub use syntax::Origin;
pub use values::{
    ClientCertificates, ClientMemory, Events, ExpireStrategy, LogLevel, Order, OutputLimit, POLICIES, Policy,
    Supervisor,
};

use syntax::{Int, Parsed, Size, Syntax, YesNo};

/// When a directive may change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Live,
    Startup,
    /// Live only for the clients that `enable-protected-configs` names.
    Protected,
}

pub enum Effect {
    Setting {
        set: fn(&mut Config, &[&str], Origin) -> Parsed<()>,
        get: fn(&Config) -> String,
    },
    /// Accepted and remembered, and means nothing in Ebb.
    Inert,
    /// Any value but the default promises something that Ebb does not do. `help` says what.
    Refused,
}

pub struct Directive {
    pub name: String,
    pub help: &'static str,
    pub default: &'static str,
    pub change: Change,
    pub is_list: bool,
    pub effect: Effect,
}

/// Each with its harmless value, and the reason why no other will do.
const REFUSED: &[(&str, &str, &str)] =
    &[("cluster-enabled", "no", "Ebb has no cluster mode"), ("loadmodule", "", "Ebb cannot load Redis modules")];

/// Those whose values MONITOR and the slow log hide.
const SECRET: &[&str] = &["requirepass", "masterauth", "masteruser", "tls-key-file-pass", "tls-client-key-file-pass"];

/// Old and other spellings, as replacements within a name.
const SPELLINGS: &[(&str, &str)] = &[
    ("slave", "replica"),
    ("ziplist", "listpack"),
    ("primary", "master"),
    ("_", "-"),
    ("lua-time-limit", "busy-reply-threshold"),
];

pub static DIRECTIVES: LazyLock<Vec<Directive>> = LazyLock::new(|| {
    let other = |name: &str, default, help, effect| Directive {
        name: name.into(),
        help,
        default,
        change: Change::Live,
        is_list: false,
        effect,
    };
    let refused = REFUSED.iter().map(|&(name, default, why)| other(name, default, why, Effect::Refused));
    let inert = include_str!("inert.conf").lines().filter(|line| !line.starts_with('#')).map(|line| {
        let (name, default) = line.split_once(' ').unwrap_or((line, ""));
        other(name, default, "", Effect::Inert)
    });
    settings::directives().into_iter().chain(refused).chain(inert).collect()
});

impl Directive {
    /// By any of its names, in any case.
    pub fn find(name: &str) -> Option<&'static Self> {
        let name = SPELLINGS.iter().fold(name.to_lowercase(), |name, (old, new)| name.replace(old, new));
        DIRECTIVES.iter().find(|directive| directive.name == name)
    }

    pub fn is_secret(name: &str) -> bool {
        Self::find(name).is_some_and(|directive| SECRET.contains(&&*directive.name))
    }

    /// The directive that a mistyped name most likely means.
    pub fn nearest(name: &str) -> Option<&'static Self> {
        let name = name.to_lowercase();
        let distances =
            DIRECTIVES.iter().map(|directive| (strsim::damerau_levenshtein(&name, &directive.name), directive));
        let (distance, nearest) = distances.min_by_key(|&(distance, _)| distance)?;
        (distance <= name.len() / 3 + 1).then_some(nearest)
    }

    pub fn get(&self, config: &Config) -> String {
        match self.effect {
            Effect::Setting { get, .. } => get(config),
            _ => config.inert.get(&self.name).map_or(self.default, String::as_str).to_owned(),
        }
    }

    pub fn set(&self, config: &mut Config, words: &[&str], origin: Origin) -> Parsed<()> {
        let value = words.join(" ");
        match self.effect {
            Effect::Setting { set, .. } if self.is_list => {
                set(config, &value.split_whitespace().collect::<Vec<_>>(), origin)
            }
            Effect::Setting { set, .. } => set(config, words, origin),
            Effect::Refused if value.eq_ignore_ascii_case(self.default) => Ok(()),
            Effect::Refused => Err(self.help.into()),
            Effect::Inert => {
                // Numbers and flags are shown as Redis would show them. Nothing depends on them, so any text will do.
                let number = Size(0, i64::MAX).parse(words, &0, origin).map(|size| size.to_string());
                let number =
                    number.or_else(|_| Int(i64::MIN, 0).parse(words, &0, origin).map(|int: i64| int.to_string()));
                let flag = || YesNo.parse(words, &false, origin).map(|flag| YesNo.show(&flag));
                let shown = if self.default.parse::<i64>().is_ok() { number } else { flag() };
                config.inert.insert(self.name.clone(), shown.unwrap_or(value));
                Ok(())
            }
        }
    }
}

impl Config {
    pub(crate) fn block_limits(&self) -> BlockLimits {
        BlockLimits { entries: self.stream_node_max_entries, bytes: self.stream_node_max_bytes }
    }

    /// Every setting at its default.
    pub fn new() -> Self {
        let mut config = Self::default();
        for directive in DIRECTIVES.iter().filter(|directive| matches!(directive.effect, Effect::Setting { .. })) {
            directive.set(&mut config, &[directive.default], Origin::Command).expect("defaults are valid");
        }
        config
    }

    /// Applies a directive from a file or flag.
    pub fn apply(&mut self, name: &str, words: &[&str], origin: Origin) -> Parsed<()> {
        // These add to what earlier ones said, and have no value to get or set.
        if name.eq_ignore_ascii_case("user") {
            return self.declare_user(words);
        } else if name.eq_ignore_ascii_case("key-rule") {
            return self.declare_rule(words).map_err(|cause| format!("key-rule: {cause}"));
        } else if name.eq_ignore_ascii_case("rename-command") {
            return self.command_names.rename(words).map_err(|cause| format!("rename-command: {cause}"));
        }
        let Some(directive) = Directive::find(name) else {
            let hint = Directive::nearest(name).map(|nearest| format!("; did you mean '{}'?", nearest.name));
            return Err(format!("unknown directive '{}'{}", name.escape_debug(), hint.unwrap_or_default()));
        };
        directive.set(self, words, origin).map_err(|cause| format!("{}: {cause}", directive.name))?;
        if matches!(&*directive.name, "requirepass" | "acl-pubsub-default") {
            self.users = self.users_from(&self.declared_users)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn maxmemory(text: &str) -> Parsed<usize> {
        let mut config = Config::new();
        config.apply("MaxMemory", &[text], Origin::Startup { memory: 1000 }).map(|()| config.maxmemory)
    }

    #[test]
    fn sizes_are_decimal_without_b_and_binary_with_it() {
        for (text, bytes) in
            [("1g", 1_000_000_000), ("1GB", 1 << 30), ("2.5gb", 5 << 29), ("7", 7), ("75%", 750), ("0.0001k", 1)]
        {
            assert_eq!(maxmemory(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn a_bad_size_is_never_read_as_no_limit() {
        for text in ["gb", "", "-1", "1.5", "1,5gb", "1x", "1..2gb", "101%", "%", "99999999999999999999gb", "nan%"] {
            assert!(maxmemory(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_typo_gets_a_suggestion() {
        let error = Config::new().apply("maxmemory-polcy", &["x"], Origin::Command).unwrap_err();
        assert_eq!(error, "unknown directive 'maxmemory-polcy'; did you mean 'maxmemory-policy'?");
    }

    #[test]
    fn every_value_reads_back_as_it_is_shown() {
        let mut config = Config::new();
        for directive in DIRECTIVES.iter() {
            let shown = directive.get(&config);
            directive.set(&mut config, &[&shown], Origin::Command).unwrap();
            assert_eq!(directive.get(&config), shown);
            assert!(std::ptr::eq(Directive::find(&directive.name).unwrap(), directive), "{}", directive.name);
        }
    }
}
