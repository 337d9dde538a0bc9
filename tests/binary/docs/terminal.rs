//! A reader's terminal: a folder with the files that the docs take for granted, and the last server started in it.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use tempfile::TempDir;

use super::redis_cli;
use crate::server::{EBB, Server, eventually, folder, free_port};
use crate::tls::Authority;

/// What a line printed, as an error if it failed.
pub type Output = Result<String, String>;

/// How the lines start that end by themselves and stay in the folder, so that a real shell can run them.
const SHELL: &[&str] = &["ebb check ", "ebb replay ", "echo ", "ln -s ", "./redis-server --version"];
const PRIMARY: &str = "--replicaof 10.0.0.1 6379";

pub struct Terminal {
    server: Option<Server>,
    pub folder: Arc<TempDir>,
    pub tls_port: u16,
}

/// With loopback for each address, and the folder for each place on the machine.
fn localize(text: &str) -> String {
    let text = text.replace("/etc/redis/", "").replace("/var/lib/ebb", ".");
    assert!(!text.contains(" /"), "this would touch the machine's own files: {text}");
    let addresses = text.split_whitespace().filter(|word| word.parse::<Ipv4Addr>().is_ok());
    addresses.fold(text.clone(), |text, address| text.replace(address, "127.0.0.1"))
}

impl Terminal {
    pub fn new() -> Self {
        let ca = Authority::new();
        let ([server_crt, server_key], [app_crt, app_key]) = (ca.issue("server"), ca.issue("app"));
        let folder = folder(&[
            ("redis.conf", "maxmemory 100mb\n"),
            ("ca.crt", &ca.0.pem()),
            ("server.crt", &server_crt),
            ("server.key", &server_key),
            ("app.crt", &app_crt),
            ("app.key", &app_key),
        ]);
        fs::copy("tests/fixtures/1/dump.rdb", folder.path().join("dump.rdb")).unwrap();
        Self { server: None, folder: folder.into(), tls_port: 0 }
    }

    /// A page may assume that one is running.
    pub fn server(&mut self) -> &Server {
        self.server.get_or_insert_with(|| Server::start(""))
    }

    pub fn start_from(&mut self, config: &str) {
        fs::write(self.folder.path().join("example.conf"), localize(config)).unwrap();
        self.start("example.conf");
    }

    pub fn run(&mut self, line: &str) -> Output {
        if SHELL.iter().any(|start| line.starts_with(start)) {
            self.shell(&localize(line))
        } else if let Some(arguments) = line.strip_prefix("redis-cli ") {
            redis_cli::run(self, arguments)
        } else if let Some(arguments) = line.strip_prefix("ebb ").or(line.strip_prefix("cargo run --release -- ")) {
            self.start(arguments);
            Ok(String::new())
        } else {
            panic!("nothing runs `{line}`")
        }
    }

    fn shell(&self, line: &str) -> Output {
        let path = format!("{}:{}", Path::new(EBB).parent().unwrap().display(), env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {line}")]).env("PATH", path).current_dir(&*self.folder);
        let output = shell.output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    /// On free ports. A replica gets a primary, and must sync with it.
    fn start(&mut self, arguments: &str) {
        self.server = None;
        self.tls_port = free_port();
        let mut arguments = arguments
            .replace("--tls-port 6379", &format!("--tls-port {}", self.tls_port))
            .replace("--http-port 8080", &format!("--http-port {}", free_port()));
        let primary = arguments.contains(PRIMARY).then(|| Server::start(""));
        let admin = primary.as_ref().map(|primary| {
            let mut admin = primary.connect();
            if arguments.contains("--masterauth secret") {
                admin.run("CONFIG SET requirepass secret");
            }
            arguments = arguments.replace(PRIMARY, &format!("--replicaof 127.0.0.1 {}", primary.port));
            admin
        });
        self.server = Some(Server::start_in(self.folder.clone(), "", &localize(&arguments)));
        if let Some(mut admin) = admin {
            eventually(|| admin.text("slave0").contains("state=online"));
        }
    }
}
