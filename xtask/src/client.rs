//! A blocking RESP client, for setting servers up and asking them questions.

use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ebb_resp::{Frame, Token};

use crate::wire::{Inbox, Requests, refuse_errors};

pub fn connect(port: u16) -> Result<TcpStream> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

pub struct Client {
    socket: TcpStream,
    inbox: Inbox,
    /// How many bytes of requests [`Client::stream`] writes at once.
    pub window_bytes: usize,
}

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        let client = Self { socket: connect(port)?, inbox: Inbox::default(), window_bytes: 32 * 1024 };
        client.set_timeout(Duration::from_secs(60))?;
        Ok(client)
    }

    pub fn set_timeout(&self, timeout: Duration) -> Result<()> {
        self.socket.set_read_timeout(Some(timeout))?;
        Ok(self.socket.set_write_timeout(Some(timeout))?)
    }

    /// Makes the timeout zero.
    pub fn stop_waiting(&self) -> Result<()> {
        Ok(self.socket.set_nonblocking(true)?)
    }

    pub fn into_socket(self) -> TcpStream {
        self.socket
    }

    pub fn send(&mut self, requests: &Requests) -> Result<()> {
        Ok(self.socket.write_all(requests.bytes())?)
    }

    /// The next reply or message, or none if the timeout passes first.
    pub fn try_receive(&mut self) -> Result<Option<Frame>> {
        loop {
            if let Some(frame) = self.inbox.frame()? {
                return Ok(Some(frame));
            }
            match self.inbox.fill(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                read => read?,
            };
        }
    }

    pub fn receive(&mut self) -> Result<Frame> {
        self.try_receive()?.context("the server did not reply in time")
    }

    /// Runs one command. An error reply is a reply like any other.
    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> Result<Frame> {
        let mut requests = Requests::default();
        requests.push(&words.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        self.send(&requests)?;
        self.receive()
    }

    /// Runs a command that must succeed, given as words between spaces.
    pub fn run(&mut self, line: &str) -> Result<Frame> {
        match self.call(&line.split(' ').collect::<Vec<_>>())? {
            error @ Frame::Error(_) => bail!("`{line}` got {error}"),
            reply => Ok(reply),
        }
    }

    pub fn int(&mut self, line: &str) -> Result<i64> {
        match self.run(line)? {
            Frame::Int(value) => Ok(value),
            other => bail!("`{line}` got {other:?}, not an integer"),
        }
    }

    /// A numeric field of INFO.
    pub fn info(&mut self, section: &str, field: &str) -> Result<usize> {
        Ok(self.info_text(section, field)?.parse()?)
    }

    pub fn info_text(&mut self, section: &str, field: &str) -> Result<String> {
        let text = self.run(&format!("INFO {section}"))?.to_string();
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("INFO {section} has no {field}"))?.into())
    }

    /// Pipelines what `write` makes of each item, and shows `see` every token of the replies.
    ///
    /// A window is sent before the last one's replies are read, so the server always has work.
    pub fn stream<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Requests, T),
        mut see: impl FnMut(Token) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.into_iter().fuse();
        let mut window = Requests::default();
        let mut unanswered = 0;
        loop {
            window.clear();
            while window.bytes().len() < self.window_bytes
                && let Some(item) = items.next()
            {
                write(&mut window, item);
            }
            self.send(&window)?;
            unanswered += window.count();
            while unanswered > window.count() {
                self.inbox.fill(&mut self.socket).context("waiting for pipelined replies")?;
                unanswered -= self.inbox.skim(&mut see)?;
            }
            if window.count() == 0 {
                return Ok(());
            }
        }
    }

    /// Pipelines commands that must all succeed, and sums their integer replies.
    pub fn load<T>(&mut self, items: impl IntoIterator<Item = T>, write: impl FnMut(&mut Requests, T)) -> Result<i64> {
        let mut sum = 0;
        self.stream(items, write, |token| {
            if let Token::Int(value) = token {
                sum += value;
            }
            refuse_errors(token)
        })?;
        Ok(sum)
    }
}
