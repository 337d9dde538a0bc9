//! A replica's first words to its primary. Each waits for the answer to the last, as Redis requires.

use std::collections::VecDeque;
use std::io;

use super::{say, take_line};
use crate::config::Config;
use crate::host::Line;
use crate::playback::Buffer;
use crate::replication::Replication;

/// A Valkey primary writes field deadlines only for a replica that claims a version which reads them.
const VALKEY_VERSION: &str = "9.1.0";

pub enum Outcome {
    /// The stream goes on, perhaps as a new history.
    Continue(Option<String>),
    /// A snapshot comes first, of a history at an offset.
    Snapshot(String, u64),
}

/// The command that awaits its answer, then those to come.
pub struct Dialogue(VecDeque<Vec<String>>);

impl Dialogue {
    pub fn start(config: &Config, replication: &Replication, line: &mut dyn Line) -> io::Result<Self> {
        let mut commands = VecDeque::new();
        let mut add = |applies: bool, words: &[&str]| {
            commands.extend(
                applies.then(|| words.iter().filter(|word| !word.is_empty()).map(|&word| word.into()).collect()),
            );
        };
        let own_port = if config.tls_replication && config.tls_port != 0 { config.tls_port } else { config.port };
        let port = if config.replica_announce_port == 0 { own_port } else { config.replica_announce_port };
        let (id, next) = replication.bookmark().map_or(("?".into(), -1), |it| (it.id, it.offset as i64 + 1));
        let takes_over = replication.state.lock().failover.is_some();
        add(true, &["PING"]);
        add(!config.masterauth.is_empty(), &["AUTH", &config.masteruser, &config.masterauth]);
        add(true, &["REPLCONF", "listening-port", &port.to_string()]);
        add(!config.replica_announce_ip.is_empty(), &["REPLCONF", "ip-address", &config.replica_announce_ip]);
        add(true, &["REPLCONF", "capa", "eof", "capa", "psync2"]);
        add(true, &["REPLCONF", "version", VALKEY_VERSION]);
        add(true, &["PSYNC", &id, &next.to_string(), if takes_over { "FAILOVER" } else { "" }]);
        let dialogue = Self(commands);
        dialogue.speak(line).map(|()| dialogue)
    }

    fn speak(&self, line: &mut dyn Line) -> io::Result<()> {
        say(line, &self.0[0].iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn advance(&mut self, line: &mut dyn Line, buffer: &mut Buffer) -> io::Result<Option<Outcome>> {
        while let Some(answer) = take_line(buffer)? {
            let command = self.0.pop_front().expect("PSYNC ends the dialogue").swap_remove(0);
            // A server that lacks a command quotes its arguments, and those of AUTH must not reach the log.
            let shown = answer.split(", with args").next().unwrap_or_default();
            let refusal = || io::Error::other(format!("it answers {command} with: {shown}"));
            let is_id = |id: &str| id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_alphanumeric());
            match (&*command, &answer.split(' ').collect::<Vec<_>>()[..]) {
                ("PSYNC", ["+CONTINUE"]) => return Ok(Some(Outcome::Continue(None))),
                ("PSYNC", &["+CONTINUE", id]) if is_id(id) => return Ok(Some(Outcome::Continue(Some(id.into())))),
                ("PSYNC", &["+FULLRESYNC", id, offset]) if is_id(id) => {
                    let offset = offset.parse::<i64>().ok().and_then(|offset| offset.try_into().ok());
                    return Ok(Some(Outcome::Snapshot(id.into(), offset.ok_or_else(refusal)?)));
                }
                // A primary need not know every option.
                ("PING", ["+PONG" | "-NOAUTH" | "-NOPERM", ..]) | ("AUTH", ["+OK"]) | ("REPLCONF", _) => {
                    self.speak(line)?
                }
                _ => return Err(refusal()),
            }
        }
        Ok(None)
    }
}
