//! One connection of the load generator, over any transport. It never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::client;
use crate::wire::{Inbox, refuse_errors};

#[derive(Clone)]
pub enum Address {
    Tcp(u16),
    Unix(PathBuf),
    Tls(u16, Arc<ClientConfig>),
}

trait Socket: Read + Write {}

impl<T: Read + Write> Socket for T {}

pub struct Link<'a> {
    socket: Box<dyn Socket>,
    fd: i32,
    token: Token,
    inbox: Inbox,
    unsent: &'a [u8],
    /// Whether the socket has yet to take something, which TLS may be holding.
    is_writing: bool,
    pub unanswered: usize,
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

impl<'a> Link<'a> {
    pub fn open(address: &Address, registry: &Registry, token: Token) -> Result<Self> {
        let tcp = |port| -> Result<_> {
            let socket = client::connect(port)?;
            socket.set_nonblocking(true)?;
            Ok((socket.as_raw_fd(), socket))
        };
        let (fd, socket): (_, Box<dyn Socket>) = match address {
            Address::Tcp(port) => tcp(*port).map(|(fd, socket)| (fd, Box::new(socket) as _))?,
            Address::Unix(path) => {
                let socket = UnixStream::connect(path)?;
                socket.set_nonblocking(true)?;
                (socket.as_raw_fd(), Box::new(socket))
            }
            Address::Tls(port, config) => {
                let (fd, mut socket) = tcp(*port)?;
                let mut session = ClientConnection::new(config.clone(), Ipv4Addr::LOCALHOST.into())?;
                while session.is_handshaking() {
                    unless_blocked(session.complete_io(&mut socket))?;
                }
                (fd, Box::new(StreamOwned::new(session, socket)))
            }
        };
        registry.register(&mut SourceFd(&fd), token, Interest::READABLE)?;
        Ok(Self { socket, fd, token, inbox: Inbox::default(), unsent: &[], is_writing: false, unanswered: 0 })
    }

    pub fn send(&mut self, requests: &'a [u8], count: usize, registry: &Registry) -> Result<()> {
        (self.unsent, self.unanswered) = (requests, self.unanswered + count);
        self.write(registry)
    }

    fn write(&mut self, registry: &Registry) -> Result<()> {
        while !self.unsent.is_empty()
            && let Some(sent) = unless_blocked(self.socket.write(self.unsent))?
        {
            self.unsent = &self.unsent[sent..];
        }
        let is_writing = !self.unsent.is_empty() || unless_blocked(self.socket.flush())?.is_none();
        if std::mem::replace(&mut self.is_writing, is_writing) != is_writing {
            let interest = if is_writing { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
            registry.reregister(&mut SourceFd(&self.fd), self.token, interest)?;
        }
        Ok(())
    }

    /// Goes on after an event, and returns how many replies came.
    pub fn advance(&mut self, registry: &Registry) -> Result<usize> {
        if self.is_writing {
            self.write(registry)?;
        }
        let before = self.unanswered;
        while self.unanswered > 0 && unless_blocked(self.inbox.fill(&mut self.socket))?.is_some() {
            self.unanswered -= self.inbox.skim(refuse_errors)?;
        }
        Ok(before - self.unanswered)
    }
}
