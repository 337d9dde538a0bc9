//! MONITOR: a line for each command, sent to the clients that asked.

use std::sync::Arc;

use ebb_resp::{Reply, words};

use super::{Diagnostics, redacted};
use crate::client::{Client, Message};
use crate::command::Call;
use crate::env::Env;
use crate::gate::Gate;
use crate::host::Peer;

impl Diagnostics {
    pub fn set_monitor(&self, env: &Env, client: &Arc<Client>, on: bool) {
        let mut monitors = self.monitors.write();
        _ = if on { monitors.insert(client.id, client.clone()) } else { monitors.remove(&client.id) };
        env.server.set_gate(Gate::MONITORED, !monitors.is_empty());
    }

    /// A call with no `peer` is a script's.
    #[cold]
    pub fn feed_monitors(&self, env: &mut Env, peer: Option<&Peer>, call: &Call) {
        let source = match peer {
            None => "lua".to_owned(),
            Some(peer) if peer.is_unix => format!("unix:{}", peer.address.trim_end_matches(":0")),
            Some(peer) => peer.address.to_string(),
        };
        let micros = env.server.host.unix_micros();
        let mut line = format!("{}.{:06} [{} {source}]", micros / 1_000_000, micros % 1_000_000, env.db.0);
        for word in redacted(call) {
            line.push(' ');
            line += &words::quote(word);
        }
        let mut message = Message::new(|reply: &mut Reply| reply.status(&line));
        self.monitors.read().values().for_each(|client| env.deliver(client, &mut message));
    }
}
