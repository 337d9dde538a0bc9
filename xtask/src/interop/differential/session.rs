//! Plays steps to one server, and gathers what it says.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ebb_resp::{Frame, Protocol};

use super::command::Command;
use crate::client::Client;
use crate::server::Server;
use crate::wire::Requests;

const PATIENCE: Duration = Duration::from_secs(5);
const MESSAGE_DELAY: Duration = Duration::from_millis(200);

/// Puts back what earlier steps may have changed.
const RESET: [&[&str]; 4] =
    [&["FLUSHALL"], &["SCRIPT", "FLUSH"], &["FUNCTION", "FLUSH"], &["CONFIG", "SET", "notify-keyspace-events", ""]];

pub struct Session<'a> {
    server: &'a Server,
    protocol: Protocol,
    pub client: Client,
    second: Option<SecondConnection>,
}

impl<'a> Session<'a> {
    /// Empties the server.
    pub fn start(server: &'a Server, protocol: Protocol) -> Result<Self> {
        let mut client = connect(server, protocol)?;
        for command in RESET {
            client.call(command)?;
        }
        Ok(Self { server, protocol, client, second: None })
    }

    /// A reply for each command; then, if a second connection was used, all else that came on it.
    /// That many `messages` are given time to arrive there.
    pub fn play(&mut self, step: &[Command], messages: usize) -> Result<Vec<Frame>> {
        let mut replies = Vec::new();
        for command in step {
            let reply = if command.on_second_connection { self.second()?.call(command) } else { self.call(command) };
            replies.push(reply.with_context(|| format!("no reply to {}", command.name()))?);
        }
        if step.iter().any(|command| command.on_second_connection) {
            replies.push(self.second()?.finish(messages)?);
        }
        Ok(replies)
    }

    fn second(&mut self) -> Result<&mut SecondConnection> {
        Ok(match &mut self.second {
            Some(second) => second,
            none => none.insert(SecondConnection::open(self.server, self.protocol)?),
        })
    }

    /// Pages of a scan are not defined, so one that starts is followed to its end.
    fn call(&mut self, command: &Command) -> Result<Frame> {
        let mut reply = self.client.call(&command.words)?;
        let cursor_at = match command.name().as_str() {
            "scan" => 1,
            "hscan" | "sscan" | "zscan" => 2,
            _ => return Ok(reply),
        };
        let (mut words, mut found, start) = (command.words.clone(), Vec::new(), Instant::now());
        while let [Frame::Bulk(cursor), Frame::Array(page)] = reply.items() {
            if command.word(cursor_at) != "0" {
                return Ok(Frame::Status(b"some page".into()));
            }
            found.extend_from_slice(page);
            if cursor == b"0" {
                return Ok(Frame::Array(found));
            }
            ensure!(start.elapsed() < PATIENCE, "the scan does not end");
            words[cursor_at].clone_from(cursor);
            reply = self.client.call(&words)?;
        }
        Ok(reply)
    }
}

fn connect(server: &Server, protocol: Protocol) -> Result<Client> {
    let mut client = server.connect()?;
    client.set_timeout(PATIENCE)?;
    if protocol == Protocol::Resp3 {
        client.run("HELLO 3")?;
    }
    Ok(client)
}

/// Here a command may get any number of replies, or block. A PING follows each to mark its end.
struct SecondConnection {
    client: Client,
    id: i64,
    protocol: Protocol,
    observer: Client,
    blocked: bool,
}

impl SecondConnection {
    const END: &str = "end-of-replies";

    fn open(server: &Server, protocol: Protocol) -> Result<Self> {
        let mut client = connect(server, protocol)?;
        let id = client.int("CLIENT ID")?;
        client.set_timeout(Duration::from_millis(1))?;
        Ok(Self { client, id, protocol, observer: connect(server, Protocol::Resp2)?, blocked: false })
    }

    fn call(&mut self, command: &Command) -> Result<Frame> {
        let mut requests = Requests::default();
        requests.push(&command.words.iter().map(Vec::as_slice).collect::<Vec<_>>());
        requests.push(&[b"PING", Self::END.as_bytes()]);
        self.client.send(&requests)?;
        self.gather()
    }

    /// Reads up to the end mark, or until the server holds the connection blocked.
    fn gather(&mut self) -> Result<Frame> {
        let (mut frames, start) = (Vec::new(), Instant::now());
        loop {
            ensure!(start.elapsed() < PATIENCE, "the second connection got only {frames:?}");
            match self.client.try_receive()? {
                Some(frame) if frame.to_string().contains(Self::END) => break,
                Some(frame) => frames.push(frame),
                None if !self.blocked && self.observer.info("clients", "blocked_clients")? > 0 => {
                    self.blocked = true;
                    break;
                }
                None => {}
            }
        }
        Ok(Frame::Array(frames))
    }

    /// Takes what else has come, and makes the connection as new.
    fn finish(&mut self, messages: usize) -> Result<Frame> {
        let (mut frames, start) = (Vec::new(), Instant::now());
        if self.blocked {
            self.observer.run(&format!("CLIENT UNBLOCK {}", self.id))?;
            frames.extend_from_slice(self.gather()?.items());
            self.blocked = false;
        }
        while frames.len() < messages && start.elapsed() < MESSAGE_DELAY {
            frames.extend(self.client.try_receive()?);
        }
        frames.extend_from_slice(self.call(&Command::new(["RESET"]))?.items());
        if self.protocol == Protocol::Resp3 {
            self.call(&Command::new(["HELLO", "3"]))?;
        }
        Ok(Frame::Array(frames))
    }
}
