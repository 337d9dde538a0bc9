use std::collections::HashMap;
use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::server::{Client, EBB, PATIENCE, Server, eventually, folder, free_port, refusal};

fn setting(server: &Server, name: &str) -> String {
    server.connect().get::<HashMap<String, String>>(&format!("CONFIG GET {name}")).remove(name).unwrap()
}

#[test]
fn flags_override_the_file_and_its_includes() {
    let files = [
        ("a.conf", "\u{feff}hz 20\r\nINCLUDE b*.conf\r\nactivedefrag yes\r\n"),
        ("b1.conf", "maxmemory 2.5gb\ntimeout 9"),
    ];
    let server = Server::start_in(folder(&files), "", "a.conf --save --timeout=7 --bind 127.0.0.1 -::1");
    assert_eq!(["hz", "maxmemory", "timeout"].map(|name| setting(&server, name)), ["20", "2684354560", "7"]);
    assert!(server.log.contains("no effect in Ebb: activedefrag"));
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let files =
        [("a.conf", "\ninclude b.conf\n"), ("b.conf", "# note\n\nmaxmemroy 1gb\n"), ("loop.conf", "include loop.conf")];
    let message = refusal(&files, &["a.conf"]);
    assert!(
        message.ends_with("b.conf, line 3: unknown directive 'maxmemroy'; did you mean 'maxmemory'?\n"),
        "{message}"
    );
    assert!(refusal(&files, &["loop.conf"]).contains("does one include itself?"));
    assert!(refusal(&[], &["--maxmemory", "gb"]).contains("maxmemory: argument must be a memory value"));
    assert!(refusal(&[], &["--cluster-enabled", "yes"]).contains("no cluster mode"));
    assert!(refusal(&[], &["missing.conf"]).contains("cannot read missing.conf"));
    assert!(refusal(&files, &["--port", "0", "--unixsocket", "a.conf"]).contains("not a socket"));
}

#[test]
fn a_port_in_use_stops_the_start() {
    let server = Server::start("");
    assert!(refusal(&[], &["--port", &server.port.to_string()]).contains("cannot listen on 127.0.0.1"));
}

#[test]
fn help_lists_the_directives_and_version_names_both() {
    let output = |flag| String::from_utf8(Command::new(EBB).arg(flag).output().unwrap().stdout).unwrap();
    assert!(output("--help").contains("--maxmemory-policy"));
    assert_eq!(output("--version"), format!("ebb {} (Redis server v=7.4.0)\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn under_the_name_redis_server_the_version_starts_as_harnesses_expect() {
    let folder = folder(&[]);
    let link = folder.path().join("redis-server");
    std::os::unix::fs::symlink(EBB, &link).unwrap();
    let version = String::from_utf8(Command::new(link).arg("--version").output().unwrap().stdout).unwrap();
    assert_eq!(version, format!("Redis server v=7.4.0 (ebb {})\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn config_rewrite_keeps_comments_and_adds_only_changes() {
    let server = Server::start_in(folder(&[("a.conf", "# mine\nhz 20\n")]), "", "a.conf");
    server.connect().run("CONFIG SET hz 30");
    server.connect().run("CONFIG REWRITE");
    let text = fs::read_to_string(server.path("a.conf")).unwrap();
    assert!(
        text.starts_with(&format!("# mine\nhz 30\nport {}\n", server.port)) && !text.contains("io-threads"),
        "{text}"
    );
}

#[test]
fn signals_and_shutdown_stop_it_cleanly() {
    for signal in [Some(Signal::SIGTERM), Some(Signal::SIGINT), None] {
        let mut server = Server::start("--pidfile pid --unixsocket sock");
        let mut client = Client::open(&format!("redis+unix://{}", server.path("sock").display())).unwrap();
        assert_eq!(fs::read_to_string(server.path("pid")).unwrap().trim(), client.info("process_id").to_string());
        match signal {
            Some(signal) => kill(Pid::from_raw(server.child.id() as i32), signal).unwrap(),
            None => assert!(client.attempt::<()>("SHUTDOWN").is_err()),
        }
        assert!(server.child.wait().unwrap().success());
        assert!(!server.path("pid").exists() && !server.path("sock").exists());
    }
}

#[test]
fn a_daemon_serves_and_logs_to_its_file() {
    let folder = folder(&[]);
    let arguments = "--daemonize yes --port 0 --unixsocket sock --logfile log --pidfile pid".split(' ');
    assert!(Command::new(EBB).args(arguments).current_dir(&folder).status().unwrap().success());
    let mut client = Client::open(&format!("redis+unix://{}/sock", folder.path().display())).unwrap();
    assert!(client.attempt::<()>("SHUTDOWN").is_err());
    eventually(|| fs::read_to_string(folder.path().join("log")).unwrap().contains("Ebb has stopped"));
}

#[test]
fn a_daemon_that_cannot_start_logs_why_and_leaves_no_pidfile() {
    let (folder, other) = (folder(&[]), Server::start(""));
    let arguments =
        format!("--daemonize yes --port 0 --unixsocket sock --logfile log --pidfile pid --http-port {}", other.port);
    Command::new(EBB).args(arguments.split(' ')).current_dir(&folder).status().unwrap();
    let log = || fs::read_to_string(folder.path().join("log")).unwrap();
    eventually(|| log().contains("Ebb has stopped"));
    assert!(log().contains("cannot listen"), "{}", log());
    assert!(!folder.path().join("pid").exists() && !folder.path().join("sock").exists());
}

#[test]
fn systemd_hears_of_the_start_and_the_stop_from_the_process_that_it_started() {
    for flags in ["--supervised systemd --daemonize no", "--supervised systemd", "--supervised auto"] {
        let folder = folder(&[("redis.conf", "daemonize yes\npidfile pid\n")]);
        let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let hear = || {
            let mut message = [0; 64];
            let len = systemd.recv(&mut message).unwrap();
            String::from_utf8_lossy(&message[..len]).trim().to_owned()
        };
        let server = Server::start_in(folder, "export NOTIFY_SOCKET=$PWD/notify", &format!("redis.conf {flags}"));
        assert_eq!(hear(), "READY=1");
        assert_eq!(fs::read_to_string(server.path("pid")).unwrap().trim(), server.child.id().to_string());
        kill(Pid::from_raw(server.child.id() as i32), Signal::SIGTERM).unwrap();
        assert_eq!(hear(), "STOPPING=1");
    }
}

#[test]
fn the_port_can_change_while_it_runs() {
    let (mut server, other) = (Server::start(""), Server::start(""));
    assert!(server.connect().attempt::<()>(&format!("CONFIG SET port {}", other.port)).is_err());
    let port = free_port();
    server.connect().run(&format!("CONFIG SET port {port}"));
    server.port = port;
    assert_eq!(setting(&server, "port"), port.to_string());
}
