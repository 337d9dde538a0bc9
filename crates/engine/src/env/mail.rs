//! Sending to a client, and closing it, from any worker.

use ebb_resp::Reply;

use super::Env;
use crate::client::{Client, Mailbox, Message, Output, Posted};
use crate::inbox::AT_ONCE;
use crate::stats::Stat;

impl Env<'_> {
    pub fn deliver(&mut self, client: &Client, message: &mut Message<impl Fn(&mut Reply)>) {
        match &mut self.held_mail {
            Some((id, held)) if *id == client.id => message.add_to(held, client.protocol()),
            _ => self.post(client, |mailbox| message.add_to(&mut mailbox.output, mailbox.protocol)),
        }
    }

    /// Keeps back the mail that a waiting client's own command causes, which must follow that command's reply.
    pub fn hold_mail(&mut self, client: &Client) {
        self.held_mail = Some((client.id, Output::default()));
    }

    pub fn release_held_mail(&mut self, client: &Client) {
        if let Some((_, held)) = self.held_mail.take().filter(|(_, held)| !held.is_empty()) {
            self.post(client, |mailbox| mailbox.output.append(held));
        }
    }

    /// Ends a client's wait with `reply`.
    pub fn resume(&mut self, client: &Client, reply: Vec<u8>) {
        self.post(client, |mailbox| {
            if !reply.is_empty() {
                mailbox.output.adopt(reply, 0);
            }
            mailbox.ends_wait = true;
        });
    }

    /// Sends bytes that are already encoded.
    pub fn send(&mut self, client: &Client, add: impl FnOnce(&mut Output)) {
        self.post(client, |mailbox| add(&mut mailbox.output));
    }

    fn post(&mut self, client: &Client, add: impl FnOnce(&mut Mailbox)) {
        match client.post(&self.config, add) {
            Posted::Nothing => {}
            Posted::First => self.rouse(client),
            Posted::OverLimit => self.close_for_output(client),
        }
    }

    /// Gets a client a turn.
    pub fn rouse(&mut self, client: &Client) {
        self.server.inboxes[client.worker].push(client.token);
        self.wakes |= 1 << client.worker;
    }

    /// Wakes the workers that were given a connection to serve.
    #[inline]
    pub fn wake_others(&mut self) {
        while self.wakes != 0 {
            self.server.wake_by(self.wakes.trailing_zeros() as usize, AT_ONCE);
            self.wakes &= self.wakes - 1;
        }
    }

    /// Has a client closed at once, with nothing more sent. Returns whether it was still open.
    pub fn close(&mut self, client: &Client) -> bool {
        let was_open = client.mark_closed();
        if was_open {
            self.rouse(client);
        }
        was_open
    }

    pub fn close_for_input(&mut self, client: &Client) {
        if self.close(client) {
            self.stats.add(Stat::QueryLimitDisconnections, 1);
            tracing::warn!("Closed client {}: its waiting commands passed client-query-buffer-limit", client.label());
        }
    }

    pub fn close_for_output(&mut self, client: &Client) {
        if self.close(client) {
            self.stats.add(Stat::OutputLimitDisconnections, 1);
            tracing::warn!("Closed client {}: its unsent replies passed client-output-buffer-limit", client.label());
        }
    }
}
