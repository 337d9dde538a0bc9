//! Access control: users, and what each may do.
//!
//! The users are part of the settings, so a change to them is one step, and reaches the workers as any other does. A
//! session keeps its own user at hand, and looks it up again on its first turn after a change.

mod commands;
mod login;
mod rule;
mod selector;
mod user;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use commands::category;
pub use login::{Login, Reason};
pub use rule::is_separator;
pub use selector::{Denial, Selector};
pub use user::{User, check_name};

pub const DEFAULT_USER: &[u8] = b"default";

/// Always has the default user.
#[derive(Clone, Debug, PartialEq)]
pub struct Users(Arc<BTreeMap<Arc<[u8]>, Arc<User>>>);

impl Default for Users {
    fn default() -> Self {
        let mut users = Self(Arc::default());
        users.insert(User::superuser(DEFAULT_USER));
        users
    }
}

impl Users {
    pub fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.0.get(name)
    }

    pub fn default_user(&self) -> &Arc<User> {
        &self.0[DEFAULT_USER]
    }

    /// In order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<User>> {
        self.0.values()
    }

    /// The lines of an ACL file, without their ends.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = Vec<u8>> {
        self.iter().map(|user| user.declaration().join(&b' '))
    }

    pub fn insert(&mut self, user: User) {
        Arc::make_mut(&mut self.0).insert(user.name.clone(), Arc::new(user));
    }

    /// Returns whether there was such a user.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        name != DEFAULT_USER && Arc::make_mut(&mut self.0).remove(name).is_some()
    }

    /// The user, if it is on and takes this password.
    pub fn authenticate(&self, name: &[u8], password: &[u8]) -> Option<&Arc<User>> {
        // Hashed before the name is looked up, so that an unknown name takes as long as a wrong password.
        let hash = user::hash(password);
        self.get(name).filter(|user| user.accepts(&hash))
    }

    /// Makes `password` the default user's only one, as `requirepass` does. An empty one is none.
    pub fn require_password(&mut self, password: &str) {
        let mut user = User::clone(self.default_user());
        user.set_only_password(password.as_bytes());
        self.insert(user);
    }
}
