//! A fresh engine for each input, with no sockets, and no files but the input.

use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use ebb_engine::config::{Config, Origin};
use ebb_engine::{Connection, Disk, Engine, File, Host, Nanos, Next, Peer, Readiness, Worker};
use ebb_resp::{Frame, Reply};

/// Its clocks stand still.
struct Sandbox(Option<OneFile>);

/// Every path leads to the same bytes, which cannot be changed.
pub struct OneFile(pub Vec<u8>);

impl Disk for OneFile {
    fn read(&self, _: &Path) -> io::Result<(Box<dyn Read + Send>, u64)> {
        Ok((Box::new(Cursor::new(self.0.clone())), self.0.len() as u64))
    }

    fn append(&self, _: &Path) -> io::Result<Arc<dyn File>> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        Err(ErrorKind::ReadOnlyFilesystem.into())
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn claim(&self, _: &Path) -> io::Result<ebb_engine::Claim> {
        Ok(Box::new(()))
    }
}

impl Host for Sandbox {
    fn uptime(&self) -> Nanos {
        Nanos(0)
    }

    fn unix_micros(&self) -> i64 {
        1_800_000_000_000_000
    }

    fn disk(&self) -> Option<&dyn Disk> {
        self.0.as_ref().map(|disk| disk as _)
    }
}

/// It has several shards, so that a command which uses a key that it has not locked panics.
pub fn engine(file: Option<Vec<u8>>) -> Engine {
    let mut config = Config::new();
    for (name, value) in
        [("io-threads", "2"), ("maxmemory", "32mb"), ("proto-max-bulk-len", "1mb"), ("enable-debug-command", "yes")]
    {
        config.apply(name, &[value], Origin::Command).unwrap();
    }
    Engine::new(config, 1, Arc::new(Sandbox(file.map(OneFile))))
}

pub struct Client<'e> {
    engine: &'e Engine,
    worker: Worker<'e>,
    /// None once the server has closed it.
    connection: Option<Connection>,
}

/// Requests that have arrived, on a socket that stays open.
struct Sent<'a>(&'a [u8]);

impl Read for Sent<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}

impl<'e> Client<'e> {
    pub fn new(engine: &'e Engine) -> Self {
        let (mut worker, has_hung_up) = (Worker::new(engine, 0), Box::new(|| false));
        let (address, local_address) = ("client:1".into(), "server:1".into());
        let peer = Peer { address, local_address, fd: 0, is_local: true, is_unix: false, has_hung_up };
        Self { engine, connection: worker.connect(peer, 0).ok(), worker }
    }

    /// Returns the last reply, if any came. All that comes must be well formed.
    pub fn call(&mut self, words: &[&[u8]]) -> Option<Frame> {
        let (mut request, mut received) = (Reply::default(), Vec::new());
        request.bulks(words);
        let mut sent = Sent(request.as_bytes());
        while let Some(connection) = &mut self.connection {
            self.worker.receive(connection, Readiness::Readable, &mut sent);
            self.worker.prepare(connection);
            self.worker.run(connection, &mut received, &mut || ());
            match self.worker.send(connection, &mut received) {
                Next::Again => {}
                Next::Close => self.hang_up(),
                Next::Wait | Next::WaitToWrite => break,
            }
        }
        let mut rest = &received[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| Frame::read(&mut rest).expect("replies are RESP"))).last()
    }

    /// Words have spaces between them.
    pub fn run(&mut self, command: &str) -> Option<Frame> {
        self.call(&command.split(' ').map(str::as_bytes).collect::<Vec<_>>())
    }

    /// Checks that the accounts equal a recount, and that each value survives DUMP and RESTORE.
    pub fn audit(&mut self) {
        // The digest covers what is dead and not yet removed, and DUMP does not.
        for index in 0..2 {
            let mut worker = Worker::new(self.engine, index);
            loop {
                worker.take_ready(&mut Vec::new());
                if !worker.background().is_zero() {
                    break;
                }
            }
        }
        let digest = self.run("DEBUG DIGEST");
        for key in self.run("KEYS *").unwrap().items() {
            let Frame::Bulk(key) = key else { panic!("{key} is no key") };
            let Some(Frame::Bulk(payload)) = self.call(&[b"DUMP", key]) else { panic!("{key:?} has no payload") };
            let deadline = self.call(&[b"PEXPIRETIME", key]).unwrap().to_string().replace("-1", "0");
            let restored = self.call(&[b"RESTORE", key, deadline.as_bytes(), &payload, b"REPLACE", b"ABSTTL"]);
            let restored = restored.unwrap().to_string();
            assert!(restored == "OK" || restored.starts_with("-OOM"), "{key:?}: {restored}");
        }
        assert_eq!(self.run("DEBUG DIGEST"), digest);
        let accounts = self.run("DEBUG AUDIT").unwrap();
        assert_eq!(accounts.items()[0], accounts.items()[1]);
    }

    fn hang_up(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.worker.disconnect(connection);
        }
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        self.hang_up();
    }
}
