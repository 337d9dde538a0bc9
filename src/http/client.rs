//! A client inside the process. It hands a worker one end of a socket pair, as the acceptor would a connection.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use ebb_resp::{Frame, FrameError, Reply};
use oxhttp::model::StatusCode;

use super::{PATIENCE, Refusal};
use crate::event_loop::Door;
use crate::socket::Arrival;

pub struct Client(UnixStream);

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, format!("The server does not answer: {error}"))
    }
}

impl Client {
    /// Without a user and password it is the default user, if that needs none.
    pub fn log_in(door: &Door, credentials: Option<[Vec<u8>; 2]>) -> Result<Self, Refusal> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(PATIENCE))?;
        door.admit(Arrival { socket: OwnedFd::from(theirs).into(), tls: None });
        let mut client = Self(ours);
        match &credentials {
            Some([user, password]) => client.run(&[b"HELLO", b"3", b"AUTH", user, password])?,
            None => client.run(&[b"HELLO", b"3"])?,
        };
        Ok(client)
    }

    pub fn run(&mut self, words: &[&[u8]]) -> Result<Frame, Refusal> {
        let mut request = Reply::default();
        request.bulks(words);
        // A client that is turned away is closed at once, with the reason left to read.
        let sent = self.0.write_all(request.as_bytes());
        let reply = self.receive().map_err(|error| sent.err().unwrap_or(error))?;
        let Frame::Error(text) = reply else { return Ok(reply) };
        let text = String::from_utf8_lossy(&text);
        Err(match text.split(' ').next() {
            Some("NOAUTH") => Refusal(StatusCode::UNAUTHORIZED, "Give the server's user and password.".into()),
            Some("WRONGPASS") => Refusal(StatusCode::UNAUTHORIZED, text.into()),
            Some("NOPERM") => Refusal(StatusCode::FORBIDDEN, text.into()),
            Some("ERR") if words[0] != b"HELLO" => Refusal(StatusCode::BAD_REQUEST, text["ERR ".len()..].into()),
            _ => Refusal(StatusCode::SERVICE_UNAVAILABLE, text.into()),
        })
    }

    fn receive(&mut self) -> io::Result<Frame> {
        let (mut received, mut piece) = (Vec::new(), [0; 16 << 10]);
        loop {
            match Frame::read(&mut &received[..]) {
                Err(FrameError::Incomplete) => match self.0.read(&mut piece)? {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    len => received.extend_from_slice(&piece[..len]),
                },
                reply => return reply.map_err(io::Error::other),
            }
        }
    }

    /// The fields of INFO, with sections given as words between spaces.
    pub fn info(&mut self, sections: &str) -> Result<BTreeMap<String, String>, Refusal> {
        let words: Vec<_> = ["INFO"].into_iter().chain(sections.split(' ')).map(str::as_bytes).collect();
        let text = self.run(&words)?.to_string();
        Ok(text
            .lines()
            .filter_map(|line| line.split_once(':'))
            .map(|(name, value)| (name.into(), value.into()))
            .collect())
    }
}
