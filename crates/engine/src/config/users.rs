//! Users in files: `user` lines in the config file, and the ACL file.

use std::collections::BTreeMap;

use super::file::content_lines;
use super::{Config, LineError};
use crate::acl::{User, Users, check_name, is_separator};

/// The rules of each `user` directive, by name. They are kept because a later directive may change what they mean.
pub type Declared = BTreeMap<String, Vec<String>>;

impl Config {
    /// The users where none is declared.
    fn implicit_users(&self) -> Users {
        let mut users = Users::default();
        users.require_password(&self.requirepass);
        users
    }

    fn make_user<'a>(&self, name: &[u8], rules: impl Iterator<Item = &'a [u8]>) -> Result<User, String> {
        let user = User::new(check_name(name)?, self.acl_pubsub_default).with(rules, self.acl_pubsub_default);
        user.map_err(|error| format!("user {}: {error}", name.escape_ascii()))
    }

    /// Applies a `user` directive.
    pub(crate) fn declare_user(&mut self, words: &[&str]) -> Result<(), String> {
        let [name, rules @ ..] = words else { return Err("user: a name is missing".into()) };
        if self.declared_users.insert(name.to_string(), rules.iter().map(|&rule| rule.into()).collect()).is_some() {
            return Err(duplicate(name.as_bytes()));
        }
        self.users.insert(self.make_user(name.as_bytes(), rules.iter().map(|rule| rule.as_bytes()))?);
        Ok(())
    }

    /// The users that `declared` gives under these settings. `user default` takes the place of `requirepass`.
    pub(crate) fn users_from(&self, declared: &Declared) -> Result<Users, String> {
        let mut users = self.implicit_users();
        for (name, rules) in declared {
            users.insert(self.make_user(name.as_bytes(), rules.iter().map(String::as_bytes))?);
        }
        Ok(users)
    }

    /// Replaces the users with those of an ACL file, or leaves them as they are. The file has no quoting.
    pub fn load_users(&mut self, text: &[u8]) -> Result<(), LineError> {
        let (mut users, mut names) = (self.implicit_users(), std::collections::BTreeSet::new());
        for line in content_lines(text) {
            let (number, line) = line?;
            let mut words = line.split(is_separator).filter(|word| !word.is_empty());
            let user = match (words.next(), words.next()) {
                (Some(b"user"), Some(name)) if !names.insert(name) => Err(duplicate(name)),
                (Some(b"user"), Some(name)) => self.make_user(name, words),
                _ => Err("a line must start with 'user' and a name".into()),
            };
            users.insert(user.map_err(|cause| LineError { number, cause })?);
        }
        self.users = users;
        Ok(())
    }
}

fn duplicate(name: &[u8]) -> String {
    format!("Duplicate user '{}' found", name.escape_ascii())
}
