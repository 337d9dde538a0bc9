//! A pipeline of commands, each with what its reply must be.

use anyhow::{Result, ensure};
use ebb_resp::Frame;

use super::value;
use crate::client::Client;
use crate::wire::Requests;

#[derive(Debug)]
pub enum Expect {
    Success,
    Exactly(Frame),
    /// The key may have expired or been evicted.
    ThisOrNil(Vec<u8>),
    /// Each string in the reply was written to this key.
    ValuesOf(String),
    /// Each stream entry's value was.
    EntriesOf(String),
    /// The replies of a transaction.
    Each(Vec<Expect>),
}

impl Expect {
    fn admits(&self, reply: &Frame) -> bool {
        let is_of = |key, item: &Frame| match item {
            Frame::Bulk(bytes) => value::belongs_to(key, bytes),
            other => matches!(other, Frame::NullBulk | Frame::NullArray),
        };
        match (self, reply) {
            (_, Frame::Error(_)) => false,
            (Self::Success, _) | (Self::ThisOrNil(_), Frame::NullBulk) => true,
            (Self::Exactly(frame), _) => frame == reply,
            (Self::ThisOrNil(written), _) => matches!(reply, Frame::Bulk(read) if read == written),
            (Self::ValuesOf(key), Frame::Array(items)) => items.iter().all(|item| is_of(key, item)),
            (Self::ValuesOf(key), _) => is_of(key, reply),
            (Self::EntriesOf(key), _) => reply.items().iter().all(
                |entry| matches!(entry.items(), [_, fields] if matches!(fields.items(), [_, it] if is_of(key, it))),
            ),
            (Self::Each(all), _) => {
                all.len() == reply.items().len() && all.iter().zip(reply.items()).all(|(one, item)| one.admits(item))
            }
        }
    }
}

#[derive(Default)]
pub struct Batch {
    requests: Requests,
    expected: Vec<(String, Expect)>,
    queued: Option<Vec<Expect>>,
}

impl Batch {
    /// Adds a command: the words of `line`, and then `rest`.
    pub fn ask(&mut self, line: String, rest: &[Vec<u8>], mut expect: Expect) {
        let words = line.split(' ').map(str::as_bytes).chain(rest.iter().map(Vec::as_slice));
        self.requests.push(&words.collect::<Vec<_>>());
        if let Some(queued) = &mut self.queued {
            queued.push(std::mem::replace(&mut expect, Expect::Success));
        }
        self.expected.push((line, expect));
    }

    pub fn tell(&mut self, line: String) {
        self.ask(line, &[], Expect::Success);
    }

    /// Nothing is evicted inside a transaction, so what it writes it must read back.
    pub fn begin(&mut self) {
        self.tell("MULTI".into());
        self.queued = Some(Vec::new());
    }

    pub fn commit(&mut self, key: &str) {
        let replies = Expect::Each(self.queued.take().expect("a transaction has begun"));
        self.requests.push(&[b"EXEC"]);
        self.expected.push((format!("EXEC on {key}"), replies));
    }

    pub fn count(&self) -> usize {
        self.requests.count()
    }

    pub fn run(self, client: &mut Client) -> Result<()> {
        client.send(&self.requests)?;
        for (line, expect) in self.expected {
            let reply = client.receive()?;
            ensure!(
                expect.admits(&reply),
                "`{line}` got {:.600}, not {:.600}",
                format!("{reply:?}"),
                format!("{expect:?}")
            );
        }
        Ok(())
    }
}
