//! Holding clients to their users' rights, as they run commands and as those rights change.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Caller, Context};
use crate::acl::{Denial, Reason, User, Users};
use crate::command::{Call, Command};
use crate::config::Config;
use crate::diagnostics::Refusal;
use crate::error::{Error, Result, err, quoted};
use crate::pubsub::Topic;

impl Denial<'_> {
    fn error(&self, user: &User, caller: Caller) -> Error {
        let text = match (caller, self.reason) {
            (Caller::Exec, Reason::Command) => "no permission to execute the command or subcommand".into(),
            (Caller::Exec, Reason::Key) => "no permission to touch the specified keys".into(),
            (Caller::Exec, _) => "no permission to access one of the channels used as arguments".into(),
            (_, Reason::Command) => quoted(&self.explain(user)),
            (_, reason) => format!("No permissions to access a {}", reason.name()),
        };
        let prefix = match caller {
            Caller::Script => return err!("ACL failure in script: {text}"),
            Caller::Exec => {
                "ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This command \
                 is no longer allowed for the following reason: "
            }
            _ => "",
        };
        Error::Reply(format!("NOPERM {prefix}{text}").into())
    }
}

impl Context<'_, '_> {
    pub fn authenticate(&mut self, name: &[u8], password: &[u8]) -> Result {
        let users = &self.db.config().users;
        if users.authenticate(name, password).is_none() {
            self.log_denial(Reason::Auth, self.db.env.command.name.to_uppercase().as_bytes(), name);
            return Err(Error::fixed("WRONGPASS invalid username-password pair or user is disabled."));
        }
        self.session.log_in(users, name, true);
        Ok(())
    }

    /// Logs a client in as the user that its certificate names, if the settings ask for that.
    pub fn certify(&mut self, name: &[u8]) {
        let config = self.db.config();
        match config.users.get(name) {
            _ if !config.tls_auth_clients_user => {}
            Some(user) if user.is_on => self.session.log_in(&config.users, name, true),
            _ => self.log_denial(Reason::Certificate, name, name),
        }
    }

    /// Checks a call against the client's rights. `sent` is the command that it sent: this one, EXEC or a script.
    #[inline(always)]
    pub fn check_rights(&mut self, call: &Call, sent: &'static Command) -> Result {
        if self.session.login.is_limited { self.check_limited(call, sent) } else { Ok(()) }
    }

    #[inline(never)]
    fn check_limited(&mut self, call: &Call, sent: &'static Command) -> Result {
        let Some(user) = &self.session.login.user else { return Ok(()) };
        let Err(denial) = user.check(call.command, call.request) else { return Ok(()) };
        let user = user.clone();
        self.db.env.command = sent;
        self.log_denial(denial.reason, denial.object, &user.name);
        Err(denial.error(&user, self.caller))
    }

    #[cold]
    fn log_denial(&self, reason: Reason, object: &[u8], user: &[u8]) {
        let context = match self.caller {
            Caller::Script => "lua",
            caller if caller == Caller::Exec || self.session.in_transaction => "multi",
            _ => "toplevel",
        };
        let (refusal, client) = (Refusal::new(reason, context, object, user), self.describe_self());
        self.engine.diagnostics.denials.lock().add(&self.db.env, refusal, client);
    }

    /// Runs a command that was allowed when it was sent, if it still is.
    #[inline]
    pub fn call_if_allowed(&mut self, call: &Call, sent: &'static Command) {
        match self.check_rights(call, sent) {
            Ok(()) => _ = self.call(call),
            Err(error) => self.reject(Some(call.command), error),
        }
    }

    /// Takes up any change to the client's user. Returns whether the client may stay.
    #[cold]
    pub fn follow_users(&mut self) -> bool {
        let (session, users) = (&mut *self.session, &self.db.env.config.users);
        session.login.version = self.db.env.config_version;
        let Some(old) = session.login.user.clone() else { return true };
        match users.get(&old.name) {
            Some(user) if Arc::ptr_eq(user, &old) => true,
            Some(user) => {
                session.log_in(users, &user.name, session.authenticated || user.is_open());
                let subscriptions = session.subscriptions.iter().flat_map(|all| Topic::ALL.into_iter().zip(&**all));
                let mut names = subscriptions.flat_map(|(topic, names)| names.iter().map(move |name| (topic, name)));
                names.all(|(topic, name)| user.allows_channel(name, topic == Topic::Pattern))
            }
            None => false,
        }
    }

    /// Changes the users as one step, or not at all, and closes the clients that the change bars.
    pub fn change_users<T>(&mut self, change: impl FnOnce(&mut Config) -> Result<T>) -> Result<T> {
        let (old, mut outcome) = (self.db.config().users.clone(), None);
        self.server().reconfigure(|old| {
            let mut new = old.clone();
            change(&mut new).map(|value| outcome = Some(value)).map(|()| new)
        })?;
        self.db.env.reload_config();
        self.close_barred_clients(&old);
        self.session.is_closing |= !self.follow_users();
        Ok(outcome.expect("the change was made"))
    }

    /// Each would find out on its next turn, but an idle one has none, and would still count as a subscriber.
    fn close_barred_clients(&mut self, old: &Users) {
        let (engine, users) = (self.engine, self.db.config().users.clone());
        let mut changed = BTreeMap::new();
        for client in engine.server.clients.all().iter().filter(|client| client.id != self.session.client.id) {
            let Some(name) = client.profile.lock().user.clone() else { continue };
            match users.get(&name) {
                Some(user) if old.get(&name).is_some_and(|old| Arc::ptr_eq(old, user)) => {}
                Some(user) => changed.extend(client.is_subscriber().then_some((client.id, user))),
                None => _ = self.db.env.close(client),
            }
        }
        for (topic, name, client) in
            engine.data.audience.pubsub.read().subscriptions().take_while(|_| !changed.is_empty())
        {
            if changed.get(&client.id).is_some_and(|user| !user.allows_channel(name, topic == Topic::Pattern)) {
                self.db.env.close(client);
            }
        }
    }
}
