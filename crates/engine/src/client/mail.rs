//! Sending to a client from any worker: messages, invalidations, and the reply that ends a wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::{Protocol, Reply};

use super::output::Block;
use super::{Client, ClientId, Output};
use crate::config::{Config, OutputLimit};
use crate::keyspace::Env;
use crate::stats::Stat;

/// From this size a message is shared among its receivers, not copied.
const SHARED: usize = 4096;

#[derive(Default)]
pub struct Mailbox {
    output: Output,
    /// The last of `output` is the reply that the client was waiting for.
    ends_wait: bool,
    protocol: Protocol,
    is_subscriber: bool,
}

enum Encoded {
    Small(Vec<u8>),
    Large(Arc<Block>),
}

/// Something to send to several clients, encoded once for each protocol that they use.
pub struct Message<F> {
    write: F,
    encoded: [Option<Encoded>; 2],
}

impl<F: Fn(&mut Reply)> Message<F> {
    pub fn new(write: F) -> Self {
        Self { write, encoded: [None, None] }
    }

    fn add_to(&mut self, output: &mut Output, protocol: Protocol) {
        let encoded = self.encoded[usize::from(protocol == Protocol::Resp3)].get_or_insert_with(|| {
            let mut reply = Reply::new(protocol);
            reply.replace(Vec::with_capacity(256));
            (self.write)(&mut reply);
            let bytes = reply.into_bytes();
            if bytes.len() < SHARED { Encoded::Small(bytes) } else { Encoded::Large(Block::new(bytes)) }
        });
        match encoded {
            Encoded::Small(bytes) => output.push(bytes),
            Encoded::Large(block) => output.push_block(block.clone()),
        }
    }
}

impl Config {
    #[inline]
    pub(crate) fn output_limit(&self, client: &Client, is_subscriber: bool) -> OutputLimit {
        let limits = &self.client_output_buffer_limit;
        match client.role() {
            // A partial sync sends up to the whole backlog at once.
            Some(_) if limits.replica.hard > 0 => {
                OutputLimit { hard: limits.replica.hard.max(self.repl_backlog_size), ..limits.replica }
            }
            Some(_) => limits.replica,
            None if is_subscriber => limits.pubsub,
            None => limits.normal,
        }
    }
}

impl Client {
    pub fn protocol(&self) -> Protocol {
        self.mailbox.lock().protocol
    }

    pub fn set_protocol(&self, protocol: Protocol) {
        self.mailbox.lock().protocol = protocol;
    }

    pub fn is_subscriber(&self) -> bool {
        self.mailbox.lock().is_subscriber
    }

    pub fn set_subscriber(&self, is_subscriber: bool) {
        self.mailbox.lock().is_subscriber = is_subscriber;
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    pub fn mail_len(&self) -> usize {
        self.mailbox.lock().output.len()
    }

    /// Also returns whether the mail ends the client's wait.
    pub fn take_mail(&self) -> (Output, bool) {
        let mut mailbox = self.mailbox.lock();
        self.has_mail.store(false, Relaxed);
        (std::mem::take(&mut mailbox.output), std::mem::take(&mut mailbox.ends_wait))
    }
}

/// The waiting client whose command is running, and the mail for it so far.
#[derive(Default)]
pub struct HeldMail(Option<(ClientId, Output)>);

impl Env<'_> {
    pub fn deliver(&mut self, client: &Client, message: &mut Message<impl Fn(&mut Reply)>) {
        match &mut self.held_mail.0 {
            Some((id, held)) if *id == client.id => message.add_to(held, client.protocol()),
            _ => self.post(client, |mailbox| message.add_to(&mut mailbox.output, mailbox.protocol)),
        }
    }

    /// Keeps back the mail that a waiting client's own command causes, which must follow that command's reply.
    pub fn hold_mail(&mut self, client: &Client) {
        self.held_mail.0 = Some((client.id, Output::default()));
    }

    pub fn release_held_mail(&mut self, client: &Client) {
        if let Some((_, held)) = self.held_mail.0.take().filter(|(_, held)| !held.is_empty()) {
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
        if client.is_closed() {
            return;
        }
        let mut mailbox = client.mailbox.lock();
        add(&mut mailbox);
        let is_first = !client.has_mail();
        client.has_mail.store(true, Relaxed);
        // The client's own worker checks the limits in full, but one script can send a great deal before its next turn.
        let is_over =
            (1..=mailbox.output.len()).contains(&self.config.output_limit(client, mailbox.is_subscriber).hard);
        drop(mailbox);
        if is_over {
            self.close_for_output(client);
        } else if is_first {
            self.rouse(client);
        }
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
