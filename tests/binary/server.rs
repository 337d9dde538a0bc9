//! A running `ebb`, in a folder of its own.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::{Connection, FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

pub const EBB: &str = env!("CARGO_BIN_EXE_ebb");
/// How long something that should happen at once may take on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Server {
    pub child: Child,
    pub port: u16,
    /// What it logged while starting.
    pub log: String,
    folder: Arc<TempDir>,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// What `ebb` says as it fails to start.
pub fn refusal(files: &[(&str, &str)], arguments: &[&str]) -> String {
    let output = Command::new(EBB).args(arguments).current_dir(folder(files).path()).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

impl Server {
    pub fn start(arguments: &str) -> Self {
        Self::start_in(folder(&[]), "", arguments)
    }

    /// `setup` is shell commands to run first.
    pub fn start_in(folder: impl Into<Arc<TempDir>>, setup: &str, arguments: &str) -> Self {
        let folder = folder.into();
        // Another test may take the port between its choice and its use.
        for _ in 0..5 {
            let port = free_port();
            let script = format!("{setup}\nexec \"$0\" {arguments} --port {port}");
            let mut child = Command::new("sh")
                .args(["-c", &script, EBB])
                .current_dir(&*folder)
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let (mut output, mut log) = (BufReader::new(child.stdout.take().unwrap()).lines(), String::new());
            if output
                .by_ref()
                .map_while(Result::ok)
                .inspect(|line| log += line)
                .any(|line| line.contains("Ready to accept"))
            {
                std::thread::spawn(move || output.count());
                return Self { child, port, log, folder };
            }
            child.wait().unwrap();
        }
        panic!("ebb {arguments} does not start");
    }

    /// Ends it with SIGKILL, and returns its folder.
    pub fn kill(self) -> Arc<TempDir> {
        self.folder.clone()
    }

    pub fn follow(&self, primary: &Server) {
        self.connect().run(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        self.catch_up(primary);
    }

    pub fn catch_up(&self, primary: &Server) {
        let (mut replica, mut primary) = (self.connect(), primary.connect());
        let place = |client: &mut Client| (client.text("master_replid"), client.info("master_repl_offset"));
        eventually(|| replica.text("master_link_status") == "up" && place(&mut replica) == place(&mut primary));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Bytes, from a field of Linux's status of the process.
    #[cfg(target_os = "linux")]
    pub fn memory(&self, field: &str) -> usize {
        let text = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.split_whitespace().next().unwrap().parse::<usize>().unwrap() * 1024
    }

    pub fn connect(&self) -> Client {
        Client::open(&format!("redis://127.0.0.1:{}", self.port)).unwrap()
    }
}

/// What a server that must not start says.
pub fn refusal_in(folder: &TempDir, arguments: &str) -> String {
    let mut command = Command::new(EBB);
    let output = command
        .args(arguments.split_whitespace())
        .args(["--port", &free_port().to_string()])
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Client(pub Connection);

impl Client {
    pub fn open(url: &str) -> RedisResult<Self> {
        let connection = redis::Client::open(url)?.get_connection()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(connection))
    }

    /// Words are parted by spaces.
    pub fn attempt<T: FromRedisValue>(&mut self, command: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query(&mut self.0)
    }

    #[track_caller]
    pub fn get<T: FromRedisValue>(&mut self, command: &str) -> T {
        self.attempt(command).unwrap()
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) {
        self.get(command)
    }

    pub fn text(&mut self, field: &str) -> String {
        self.get::<InfoDict>("INFO").get(field).unwrap_or_default()
    }

    #[track_caller]
    pub fn error(&mut self, command: &str) -> String {
        let error = self.attempt::<redis::Value>(command).unwrap_err();
        format!("{} {}", error.code().unwrap_or_default(), error.detail().unwrap_or_default())
    }

    pub fn digest(&mut self) -> String {
        self.get("DEBUG DIGEST")
    }

    /// Waits until no snapshot is being made.
    pub fn rest(&mut self) {
        let fields = ["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled"];
        eventually(|| fields.iter().all(|field| self.info(field) == 0));
    }

    pub fn info(&mut self, field: &str) -> usize {
        self.get::<InfoDict>("INFO").get(field).unwrap()
    }
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}
