//! A client's mailbox, for what any worker sends it: messages, invalidations, and the reply that ends a wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::{Protocol, Reply};

use super::output::Block;
use super::{Client, Output};
use crate::config::{Config, OutputLimit};

/// From this size a message is shared among its receivers, not copied.
const SHARED: usize = 4096;

#[derive(Default)]
pub struct Mailbox {
    pub output: Output,
    /// The last of `output` is the reply that the client was waiting for.
    pub ends_wait: bool,
    pub protocol: Protocol,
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

    pub fn add_to(&mut self, output: &mut Output, protocol: Protocol) {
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

/// What must follow from sending a client something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Posted {
    Nothing,
    /// It had no mail, so its worker must hear of this.
    First,
    OverLimit,
}

impl Client {
    #[inline]
    pub fn output_limit(&self, config: &Config, is_subscriber: bool) -> OutputLimit {
        let limits = &config.client_output_buffer_limit;
        match self.role() {
            // A partial sync sends up to the whole backlog at once.
            Some(_) if limits.replica.hard > 0 => {
                OutputLimit { hard: limits.replica.hard.max(config.repl_backlog_size), ..limits.replica }
            }
            Some(_) => limits.replica,
            None if is_subscriber => limits.pubsub,
            None => limits.normal,
        }
    }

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

    #[inline]
    pub fn post(&self, config: &Config, add: impl FnOnce(&mut Mailbox)) -> Posted {
        if self.is_closed() {
            return Posted::Nothing;
        }
        let mut mailbox = self.mailbox.lock();
        add(&mut mailbox);
        let is_first = !self.has_mail();
        self.has_mail.store(true, Relaxed);
        // The client's own worker checks the limits in full, but one script can send a great deal before its next turn.
        if (1..=mailbox.output.len()).contains(&self.output_limit(config, mailbox.is_subscriber).hard) {
            Posted::OverLimit
        } else if is_first {
            Posted::First
        } else {
            Posted::Nothing
        }
    }

    /// Also returns whether the mail ends the client's wait.
    pub fn take_mail(&self) -> (Output, bool) {
        let mut mailbox = self.mailbox.lock();
        self.has_mail.store(false, Relaxed);
        (std::mem::take(&mut mailbox.output), std::mem::take(&mut mailbox.ends_wait))
    }
}
