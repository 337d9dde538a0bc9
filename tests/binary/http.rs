use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::server::{EBB, Server, folder, free_port};

struct Site {
    server: Server,
    port: u16,
}

impl Site {
    fn start(arguments: &str) -> Self {
        let port = free_port();
        Self { server: Server::start(&format!("--http-port {port} {arguments}")), port }
    }

    /// The status and the body.
    fn send(&self, request: &str, headers: &str) -> (u16, String) {
        let (mut socket, mut response) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        socket.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.send(&format!("GET {path}"), "Host: localhost")
    }

    fn status_as(&self, login: &str, path: &str) -> u16 {
        let headers = format!("Host: cache.example\r\nAuthorization: Basic {}", BASE64_STANDARD.encode(login));
        self.send(&format!("GET {path}"), &headers).0
    }
}

#[test]
fn metrics_give_the_servers_figures() {
    let site = Site::start("--maxmemory 10mb");
    let mut client = site.server.connect();
    client.run("SET key value EX 100");
    redis::pipe().mget(&["key"; 250]).mget(&["absent"; 250]).exec(&mut client.0).unwrap();
    redis::pipe().mget(&["key"; 250]).mget(&["key"; 250]).exec(&mut client.0).unwrap();
    let (status, page) = site.get("/metrics");
    assert_eq!(status, 200);
    for line in [
        "# TYPE ebb_keyspace_hits counter",
        "ebb_keyspace_hits_total 750",
        "ebb_memory_max_bytes 10485760",
        "ebb_misses_by_cause_total{cause=\"other\"} 250",
        "ebb_db_keys_expiring{db=\"0\"} 1",
        "ebb_commands_total{command=\"mget\"} 4",
        "ebb_curve_miss_ratio{memory=\"0.5\"} 0.25",
        "ebb_expiry_lag_seconds_bucket{le=\"+Inf\"} 0",
        "# EOF",
    ] {
        assert!(page.lines().any(|other| other == line), "{line}\n{page}");
    }
    assert!(!page.contains("NaN"));
}

#[test]
fn it_only_reads_and_names_what_is_wrong_with_a_request() {
    let site = Site::start("");
    assert_eq!(site.get("/healthz"), (200, "ok\n".into()));
    assert_eq!(site.send("HEAD /", "Host: 127.0.0.1"), (200, String::new()));
    assert_eq!(site.send("POST /", "Host: localhost").0, 405);
    assert_eq!(site.get("/../etc/passwd").0, 404);
    assert_eq!(site.get("/api/why").0, 400);
    assert_eq!(site.get("/api/why?key=a&db=99"), (400, "DB index is out of range\n".into()));
    assert!(site.get("/api/why?key=%ff%0d%0aFLUSHALL").1.contains(r#""\"\\xff\\r\\nFLUSHALL\"""#));
}

#[test]
fn every_page_is_behind_the_password_and_the_users_rights() {
    let site = Site::start("--requirepass se:cret --user probe on '>pass' +ping");
    for path in ["/", "/healthz", "/metrics", "/api/info", "/api/insight", "/api/why?key=a"] {
        let statuses = ["default:wrong", "default:se:cret", ":se:cret"].map(|login| site.status_as(login, path));
        assert_eq!((site.get(path).0, statuses), (401, [401, 200, 200]), "{path}");
    }
    assert_eq!(["/healthz", "/metrics"].map(|path| site.status_as("probe:pass", path)), [200, 403]);
}

#[test]
fn with_no_password_it_answers_only_to_this_machines_names() {
    let site = Site::start("");
    assert_eq!(site.status_as("default:anything", "/metrics"), 403);
    assert_eq!(site.send("GET /metrics", "Host: [::1]:80").0, 200);
    site.server.connect().run("CONFIG SET protected-mode no");
    assert_eq!(site.status_as("default:anything", "/metrics"), 200);
}

#[test]
fn a_server_that_takes_no_more_clients_is_not_healthy() {
    let site = Site::start("--maxclients 1");
    let mut only = site.server.connect();
    only.run("PING");
    assert_eq!(site.get("/healthz"), (503, "ERR max number of clients reached\n".into()));
}

#[test]
fn a_port_that_is_taken_stops_the_start() {
    let (taken, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder(&[]));
    let arguments = format!("--port {} --http-port {}", free_port(), taken.local_addr().unwrap().port());
    let output = Command::new(EBB).args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("http-port: cannot listen on 127.0.0.1"));
}
