//! TLS, with certificates made as operators make them, and clients that use OpenSSL.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::tools::expect;
use super::{output_of, start_ebb};
use crate::install;
use crate::server::{Server, free_port};

/// The server's key is encrypted, and `old.crt` is of version 1. The authority is found through its directory.
const OPENSSL: [&str; 7] = [
    "req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
    "rehash .",
    "req -newkey rsa:2048 -passout pass:hidden -subj /CN=server -keyout server.key -out server.csr -addext subjectAltName=IP:127.0.0.1",
    "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -copy_extensions copy -out server.crt",
    "req -x509 -x509v1 -key server.key -passin pass:hidden -subj /CN=server -CA ca.crt -CAkey ca.key -config /dev/null -out old.crt",
    "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=app -keyout app.key -out app.csr -addext extendedKeyUsage=clientAuth",
    "x509 -req -in app.csr -CA ca.crt -CAkey ca.key -copy_extensions copy -out app.crt",
];

/// A server's TLS port, and the folder of its certificates.
pub struct Secured {
    pub port: u16,
    pub folder: TempDir,
}

impl Secured {
    /// Opens a TLS port on a running server, where the certificate `app.crt` logs in as the user `app`.
    pub fn open(server: &Server) -> Result<Self> {
        let secured = Self { port: free_port()?, folder: tempfile::tempdir()? };
        let folder = secured.folder.path().display();
        for arguments in OPENSSL {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("cd \"$1\" && \"$0\" {arguments}")]);
            output_of(shell.arg(install::redis("openssl")?).arg(secured.folder.path()))?;
        }
        let mut client = server.connect()?;
        client.run("ACL SETUSER app on ~* &* +@all")?;
        client.run(&format!(
            "CONFIG SET tls-port {} tls-cert-file {folder}/server.crt tls-key-file {folder}/server.key \
             tls-key-file-pass hidden tls-ca-cert-dir {folder} tls-auth-clients-user CN",
            secured.port
        ))?;
        Ok(secured)
    }

    fn tool(&self, program: &str, options: &str) -> Result<String> {
        let mut tool = Command::new(install::redis(program)?);
        tool.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "--tls"]);
        for (option, file) in [("--cacert", "ca.crt"), ("--cert", "app.crt"), ("--key", "app.key")] {
            tool.arg(option).arg(self.folder.path().join(file));
        }
        output_of(tool.args(options.split(' ')))
    }
}

pub fn redis_tools(ebb: &Path, workers: usize) -> Result<()> {
    let server = start_ebb(ebb, workers)?;
    let (secured, mut client) = (Secured::open(&server)?, server.connect()?);
    expect(&secured.tool("redis-cli", "ACL WHOAMI")?, &["app"], &[])?;
    for options in ["--csv -n 2000 -P 16 -t incr", "--csv -n 200 -d 300000 -c 4 -t set,get"] {
        expect(&secured.tool("redis-benchmark", options)?, &["rps"], &["WARNING", "rror"])?;
    }
    let counted = client.run("GET counter:__rand_int__")?.to_string();
    ensure!(counted == "2000", "2000 INCRs counted to {counted}");
    client
        .run(&format!("CONFIG SET tls-protocols TLSv1.2 tls-cert-file {}/old.crt", secured.folder.path().display()))?;
    expect(&secured.tool("redis-cli", "PING")?, &["PONG"], &[])
}
