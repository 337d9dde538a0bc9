//! A server with a handful of commands, and a clock that advances each time that it is read.

use std::collections::HashMap;
use std::time::Duration;

use ebb_resp::{Frame, OwnedRequest, Protocol, Reply, Request};
use ebb_script::{Error, LOAD_TIMEOUT, LogLevel, Outcome, Permission, Program, Replication, Scripting, Server, Sha};

#[derive(Default)]
pub struct Mock {
    pub strings: HashMap<Vec<u8>, Vec<u8>>,
    pub log: Vec<(LogLevel, String)>,
    pub replication: Option<Replication>,
    /// Polls to go until the script is killed.
    pub kill_after: Option<u32>,
    pub outcome: Option<Outcome>,
    pub protocol: Protocol,
    now: Duration,
}

impl Server for Mock {
    fn call(&mut self, request: Request, reply: &mut Reply) {
        match request.iter().collect::<Vec<_>>()[..] {
            [b"echo", text] => reply.bulk(text),
            [b"get", key] => reply.bulk_or_null(self.strings.get(key)),
            [b"set", key, value] => {
                self.strings.insert(key.into(), value.into());
                reply.ok();
            }
            [b"count", ..] => reply.count(request.len() - 1),
            [b"raw", encoded] => reply.raw(encoded),
            [b"get" | b"set", ..] => {
                reply.error("ERR Wrong number of args calling Redis command from script");
            }
            _ => reply.error("ERR Unknown Redis command called from script"),
        }
    }

    fn may_run(&mut self, request: Request) -> Permission {
        match request.iter().collect::<Vec<_>>()[..] {
            [b"get", _] => Permission::Allowed,
            [b"set", _, _] => Permission::Denied,
            [b"get" | b"set", ..] => Permission::WrongArity,
            _ => Permission::UnknownCommand,
        }
    }

    fn interrupted(&mut self) -> bool {
        self.kill_after = self.kill_after.map(|polls| polls.saturating_sub(1));
        self.kill_after.take_if(|polls| *polls == 0).is_some()
    }

    fn clock(&mut self) -> Duration {
        self.now += Duration::from_millis(1);
        self.now
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        self.log.push((level, String::from_utf8_lossy(message).into()));
    }

    fn set_replication(&mut self, replication: Replication) {
        self.replication = Some(replication);
    }
}

impl Mock {
    fn run(&mut self, mut program: Program, keys: &[&str], arguments: &[&str]) -> String {
        let request: OwnedRequest = keys.iter().chain(arguments).collect();
        let mut reply = Reply::new(self.protocol);
        reply.ok();
        self.outcome = Some(program.run(self, request.as_request(), keys.len(), &mut reply));
        let mut written = reply.as_bytes().strip_prefix(b"+OK\r\n").expect("earlier replies stay");
        let frame = Frame::read(&mut written).unwrap();
        assert!(written.is_empty(), "a run writes one reply");
        format!("{frame:?}").replace("\\'", "'")
    }
}

pub struct Test {
    pub lua: Scripting,
    pub server: Mock,
}

impl Test {
    pub const MEMORY_LIMIT: usize = 16 << 20;

    pub fn new() -> Self {
        Self { lua: Scripting::new(Self::MEMORY_LIMIT, 1), server: Mock::default() }
    }

    /// The reply in its exact form, with `SHA` for the script's name.
    pub fn eval_with(&mut self, script: &str, keys: &[&str], arguments: &[&str]) -> String {
        let reply = match self.lua.scripts.prepare(script.as_bytes()) {
            Ok(program) => self.server.run(program, keys, arguments),
            Err(error) => format!("-{error}"),
        };
        reply.replace(&format!("{:?}", Sha::of(script.as_bytes())), "SHA")
    }

    pub fn eval(&mut self, script: &str) -> String {
        self.eval_with(script, &[], &[])
    }

    #[track_caller]
    pub fn gives(&mut self, script: &str, expected: &str) {
        assert_eq!(self.eval(script), expected, "{script}");
    }

    #[track_caller]
    pub fn fails(&mut self, script: &str, part: &str) {
        let reply = self.eval(script);
        assert!(reply.starts_with('-') && reply.contains(part), "{script} gave {reply}");
    }

    pub fn load(&mut self, code: &str, replace: bool) -> Result<String, Error> {
        self.lua.functions.load(&mut self.server, code.as_bytes(), replace, Some(LOAD_TIMEOUT))
    }

    pub fn fcall(&mut self, name: &str, keys: &[&str], arguments: &[&str]) -> Option<String> {
        let program = self.lua.functions.find(name.as_bytes())?;
        Some(self.server.run(program, keys, arguments))
    }
}
