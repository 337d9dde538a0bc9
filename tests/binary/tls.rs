use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use ebb_resp::{Frame, Reply};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, RootCertStore, StreamOwned};

use crate::server::{Client, PATIENCE, Server, eventually, folder, free_port, refusal};

const FILES: &str = "--tls-cert-file server.crt --tls-key-file server.key --tls-ca-cert-file ca.crt";

pub struct Authority(pub CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key, in PEM form.
    pub fn issue(&self, name: &str) -> [String; 2] {
        let (mut params, key) = (CertificateParams::new(["localhost".into()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        [params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }

    /// Returns the server and its TLS port. Its files are as Windows saves them.
    fn start(&self, arguments: &str) -> (Server, u16) {
        let ([cert, key], port) = (self.issue("server"), free_port());
        let [cert, key, ca] = [cert, key, self.0.pem()].map(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
        let folder = folder(&[("server.crt", &cert), ("server.key", &key), ("ca.crt", &ca)]);
        (Server::start_in(folder, "", &format!("--tls-port {port} {FILES} {arguments}")), port)
    }

    /// For a client that trusts this authority.
    fn client(&self, identity: Option<[String; 2]>) -> Arc<ClientConfig> {
        client_config(&self.0.pem(), identity)
    }
}

#[expect(deprecated, reason = "the server has only ring's algorithms")]
pub fn client_config(authority: &str, identity: Option<[String; 2]>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let Some([cert, key]) = identity else { return builder.with_no_client_auth().into() };
    let chain = vec![CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()];
    builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap().into()
}

struct Secure(StreamOwned<ClientConnection, TcpStream>);

impl Secure {
    fn open(port: u16, config: &Arc<ClientConfig>) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(StreamOwned::new(ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap(), socket))
    }

    fn run(&mut self, command: &str) -> io::Result<String> {
        let (mut request, mut received) = (Reply::default(), Vec::new());
        request.bulks(command.split(' ').collect::<Vec<_>>());
        self.0.write_all(request.as_bytes())?;
        loop {
            if let Ok(frame) = Frame::read(&mut &received[..]) {
                return Ok(frame.to_string());
            }
            received.push(0);
            self.0.read_exact(received.last_chunk_mut::<1>().unwrap())?;
        }
    }
}

pub fn is_served(port: u16, config: &Arc<ClientConfig>) -> bool {
    Secure::open(port, config).run("PING").is_ok_and(|reply| reply == "PONG")
}

#[test]
fn a_client_needs_a_certificate_from_the_authority_unless_that_is_optional() {
    let (ca, other) = (Authority::new(), Authority::new());
    let (server, port) = ca.start("");
    let clients = [Some(ca.issue("app")), Some(other.issue("app")), None].map(|identity| ca.client(identity));
    for (setting, served) in [("yes", [true, false, false]), ("optional", [true, false, true]), ("no", [true; 3])] {
        server.connect().run(&format!("CONFIG SET tls-auth-clients {setting}"));
        assert_eq!(clients.each_ref().map(|client| is_served(port, client)), served, "{setting}");
    }
}

#[test]
fn a_certificate_can_name_the_user() {
    let ca = Authority::new();
    let (server, port) = ca.start("--tls-auth-clients-user CN --user app on +acl +echo --user idle off +acl");
    let whoami = |name| Secure::open(port, &ca.client(Some(ca.issue(name)))).run("ACL WHOAMI").unwrap();
    assert_eq!(["app", "idle", "nobody"].map(whoami), ["app", "default", "default"]);
    let mut admin = server.connect();
    assert_eq!(admin.info("acl_access_denied_tls_cert"), 2);
    admin.run("CONFIG SET requirepass secret");
    let long = "x".repeat(5000);
    assert_eq!(Secure::open(port, &ca.client(Some(ca.issue("app")))).run(&format!("ECHO {long}")).unwrap(), long);
    admin.run("CONFIG SET tls-auth-clients-user off");
    assert!(whoami("app").starts_with("-NOAUTH"));
}

#[test]
fn a_client_that_writes_everything_first_gets_every_byte_before_the_close() {
    let ca = Authority::new();
    let (_server, port) = ca.start("--tls-auth-clients no");
    for says_quit in [true, false] {
        let (mut client, mut echoes) = (Secure::open(port, &ca.client(None)), Reply::default());
        for value in (0..60).map(|index| format!("{index},").repeat(index * index * 100)) {
            let mut request = Reply::default();
            request.bulks(["ECHO", &value]);
            client.0.write_all(request.as_bytes()).unwrap();
            echoes.bulk(value);
        }
        if says_quit {
            client.0.write_all(b"QUIT\r\n").unwrap();
        } else {
            client.0.conn.writer().write_all(b"SELECT 0\r\n").unwrap();
            client.0.conn.send_close_notify();
        }
        echoes.ok();
        let mut received = Vec::new();
        client.0.read_to_end(&mut received).unwrap();
        assert!(received == echoes.as_bytes(), "{} of {} bytes", received.len(), echoes.len());
    }
}

#[test]
fn a_blocked_client_that_has_gone_takes_no_element() {
    let ca = Authority::new();
    let (server, port) = ca.start("--tls-auth-clients no --io-threads 2");
    let mut client = server.connect();
    for _ in 0..20 {
        let mut blocked = Secure::open(port, &ca.client(None));
        blocked.0.write_all(b"BLPOP queue 0\r\n").unwrap();
        eventually(|| client.info("blocked_clients") == 1);
        blocked.0.conn.send_close_notify();
        blocked.0.flush().unwrap();
        // A process that another test is starting may still have the socket open.
        blocked.0.sock.shutdown(std::net::Shutdown::Both).unwrap();
        client.run("RPUSH queue job");
        assert_eq!(client.get::<String>("LPOP queue"), "job");
    }
}

#[test]
fn config_set_reloads_certificates_or_changes_nothing() {
    let (old, new) = (Authority::new(), Authority::new());
    let (server, port) = old.start("--tls-auth-clients no");
    let (mut admin, mut open) = (server.connect(), Secure::open(port, &old.client(None)));
    assert_eq!(open.run("PING").unwrap(), "PONG");
    let [cert, key] = new.issue("server");
    fs::write(server.path("server.crt"), cert).unwrap();
    let error = admin.attempt::<()>("CONFIG SET tls-cert-file server.crt").unwrap_err().to_string();
    assert!(error.contains("server.key is not the key of server.crt"), "{error}");
    assert!(is_served(port, &old.client(None)));

    fs::write(server.path("server.key"), key).unwrap();
    admin.run("CONFIG SET tls-cert-file server.crt");
    assert!(is_served(port, &new.client(None)) && !is_served(port, &old.client(None)));
    let port = free_port();
    admin.run(&format!("CONFIG SET tls-port {port}"));
    assert!(is_served(port, &new.client(None)));
    assert_eq!(open.run("PING").unwrap(), "PONG");
}

#[test]
fn versions_ciphers_and_resumption_follow_the_settings() {
    let ca = Authority::new();
    let (server, port) = ca.start("--tls-auth-clients no");
    for (settings, suite, kind) in [
        ("tls-ciphersuites TLS_AES_128_GCM_SHA256", "TLS13_AES_128_GCM_SHA256", HandshakeKind::Resumed),
        ("tls-session-cache-timeout 0", "TLS13_AES_128_GCM_SHA256", HandshakeKind::Full),
        ("tls-protocols TLSv1.2 tls-session-cache-timeout 60", "AES_256_GCM_SHA384", HandshakeKind::Resumed),
        (
            "tls-ciphers CHACHA20:ALL tls-prefer-server-ciphers yes tls-session-caching no",
            "ECDSA_WITH_CHACHA20",
            HandshakeKind::Full,
        ),
    ] {
        server.connect().run(&format!("CONFIG SET {settings}"));
        let config = ca.client(None);
        assert!(is_served(port, &config));
        let mut again = Secure::open(port, &config);
        again.run("PING").unwrap();
        assert!(format!("{:?}", again.0.conn.negotiated_cipher_suite()).contains(suite), "{settings}");
        assert_eq!(again.0.conn.handshake_kind(), Some(kind), "{settings}");
    }
}

#[test]
fn a_replica_and_migrate_use_tls_and_trust_only_the_authority() {
    let (ca, other) = (Authority::new(), Authority::new());
    let (primary, port) = ca.start("--tls-auth-clients-user CN --requirepass secret --user copy on allkeys +@all");
    let mut client = Client::open(&format!("redis://:secret@127.0.0.1:{}", primary.port)).unwrap();
    client.run(&format!("SET large {}", "x".repeat(3 << 20)));
    let [cert, key] = ca.issue("copy");
    let start = |authority: &Authority| {
        let (server, port) = authority.start("--tls-replication yes");
        fs::write(server.path("copy.pem"), cert.clone() + &key).unwrap();
        server.connect().run("CONFIG SET tls-client-cert-file copy.pem tls-client-key-file copy.pem");
        (server, port)
    };
    let ((replica, replica_port), (stranger, _)) = (start(&ca), start(&other));
    let (mut copy, migrate) = (replica.connect(), format!("MIGRATE 127.0.0.1 {port} moved 0 30000"));
    stranger.connect().run("SET moved 1");
    assert!(stranger.connect().error(&migrate).starts_with("IOERR"));
    copy.run("SET moved 2");
    copy.run(&migrate);

    copy.run(&format!("REPLICAOF 127.0.0.1 {port}"));
    eventually(|| copy.text("master_link_status") == "up");
    client.run("INCR moved");
    assert_eq!(client.get::<usize>("WAIT 1 30000"), 1);
    assert_eq!((copy.get("STRLEN large"), copy.get("GET moved")), (3 << 20, 3));
    assert!(client.text("slave0").contains(&format!("port={replica_port},")));
}

#[test]
fn plain_text_and_endless_handshakes_are_dropped() {
    let (server, port) = Authority::new().start("");
    // A ClientHello that declares 60,000 bytes, in records of 1,000.
    let record = |start: &[u8]| [&[22, 3, 1, 3, 232], start, &vec![0; 1000 - start.len()]].concat();
    let endless = [record(&[1, 0, 234, 96]), record(&[]).repeat(20)].concat();
    for bytes in [&b"SET k v\r\n"[..], &endless] {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(bytes).unwrap();
        assert!(
            socket.read_to_end(&mut Vec::new()).err().is_none_or(|error| error.kind() != io::ErrorKind::WouldBlock)
        );
    }
    assert_eq!(server.connect().get::<usize>("DBSIZE"), 0);
}

#[test]
fn a_bad_file_or_setting_is_named() {
    let ca = Authority::new();
    let [cert, key] = ca.issue("server");
    let files = [("server.crt", &*cert), ("server.key", &*key), ("ca.crt", &ca.0.pem())];
    for (flag, value, cause) in [
        ("--tls-cert-file", "", "tls-cert-file: it must be set"),
        ("--tls-cert-file", "server.key", "tls-cert-file: server.key holds no certificate"),
        ("--tls-key-file", "server.crt", "tls-key-file: server.crt holds no key"),
        ("--tls-key-file", "missing", "tls-key-file: cannot read missing"),
        ("--tls-ca-cert-file", "", "without an authority"),
        ("--tls-protocols", "TLSv1 TLSv1.1", "TLSv1.2 and TLSv1.3 only"),
        ("--tls-ciphers", "RC4", "tls-ciphers: it leaves none"),
    ] {
        let flags = format!("--port 0 --tls-port {} {FILES}", free_port());
        let message = refusal(&files, &flags.split(' ').chain([flag, value]).collect::<Vec<_>>());
        assert!(message.contains(cause), "{message}");
    }
}
