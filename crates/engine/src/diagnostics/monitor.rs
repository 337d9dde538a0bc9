//! MONITOR: a line for each command, sent to the clients that asked.

use ebb_resp::{Reply, words};

use super::redacted;
use crate::client::Message;
use crate::command::Call;
use crate::context::{Caller, Context};
use crate::gate::Gate;

impl Context<'_, '_> {
    pub fn set_monitor(&mut self, on: bool) {
        let (engine, client) = (self.engine(), &self.session.client);
        if std::mem::replace(&mut self.session.is_monitor, on) != on {
            let mut monitors = engine.diagnostics.monitors.write();
            _ = if on { monitors.insert(client.id, client.clone()) } else { monitors.remove(&client.id) };
            engine.set_gate(Gate::MONITORED, !monitors.is_empty());
        }
    }

    #[cold]
    pub fn feed_monitors(&mut self, call: &Call) {
        let (engine, peer) = (self.engine(), &self.session.client.peer);
        let source = match self.caller {
            Caller::Script => "lua".to_owned(),
            _ if peer.is_unix => format!("unix:{}", peer.address.trim_end_matches(":0")),
            _ => peer.address.to_string(),
        };
        let micros = engine.host.unix_micros();
        let mut line = format!("{}.{:06} [{} {source}]", micros / 1_000_000, micros % 1_000_000, self.db.env.db.0);
        for word in redacted(call) {
            line.push(' ');
            line += &words::quote(word);
        }
        let mut message = Message::new(|reply: &mut Reply| reply.status(&line));
        engine.diagnostics.monitors.read().values().for_each(|client| self.db.env.deliver(client, &mut message));
    }
}
