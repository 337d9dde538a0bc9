//! Who a client is, and why it may be refused.

use std::sync::Arc;

use ebb_resp::Request;

use super::{Denial, User, Users};
use crate::command::Command;

/// A session's user. The server's own sessions have none, and may do anything.
#[derive(Default)]
pub struct Login {
    pub user: Option<Arc<User>>,
    /// Whether there is anything that the user may not do.
    pub is_limited: bool,
    /// Whether the client has ever been let in. RESET leaves this alone.
    pub is_known: bool,
    /// The version of the settings in which the user was last looked up.
    pub version: u64,
}

impl Login {
    /// Takes up the present rights of the user of this name. Returns whether there is one.
    pub fn look_up(&mut self, users: &Users, name: &[u8]) -> bool {
        let Some(user) = users.get(name) else { return false };
        if self.user.as_ref().is_none_or(|known| !Arc::ptr_eq(known, user)) {
            (self.is_limited, self.user) = (!user.is_unlimited(), Some(user.clone()));
        }
        true
    }

    /// The user, if its calls need checking.
    #[inline(always)]
    fn limited_user(&self) -> Option<&Arc<User>> {
        self.user.as_ref().filter(|_| self.is_limited)
    }

    pub fn allows(&self, command: &Command, request: Request) -> bool {
        self.limited_user().is_none_or(|user| user.check(command, request).is_ok())
    }

    pub fn may_read_any_key(&self, command: &Command, request: Request) -> bool {
        self.limited_user().is_none_or(|user| user.may_read_any_key(command, request))
    }
}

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
}

impl Denial<'_> {
    /// Names the key or channel, which the error that a client gets does not.
    pub fn explain(&self, user: &User) -> Vec<u8> {
        let (verb, noun) = (if self.reason == Reason::Command { "run" } else { "access" }, self.reason.name());
        let middle = format!(" has no permissions to {verb} the '");
        [b"User ", &*user.name, middle.as_bytes(), self.object, b"' ", noun.as_bytes()].concat()
    }
}
