//! Listening sockets, and accepting connections from them.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ebb_engine::config::Config;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use parking_lot::Mutex;
use rustls::{ClientConfig, ServerConfig};
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use crate::host::System;
use crate::socket::Arrival;
use crate::tls;

/// How long to wait before accepting again, when the process is out of files or memory.
const BACK_OFF: Duration = Duration::from_millis(50);
/// The most connections that are taken between rounds of commands.
const BURST: usize = 64;
const PASSING: [ErrorKind; 3] = [ErrorKind::WouldBlock, ErrorKind::ConnectionAborted, ErrorKind::Interrupted];
/// A listener's token is this plus its file descriptor.
pub const FIRST_TOKEN: usize = usize::MAX / 2;

pub struct Sockets {
    /// Those of `port`, and those of `tls-port`.
    tcp: [Vec<Socket>; 2],
    unix: Option<Socket>,
    tls: tls::Setup,
}

impl Sockets {
    fn all(&self) -> impl Iterator<Item = (&Socket, &Option<Arc<ServerConfig>>)> {
        let plain = self.tcp[0].iter().chain(&self.unix).map(|listener| (listener, &None));
        plain.chain(self.tcp[1].iter().map(|listener| (listener, &self.tls.server)))
    }
}

pub fn bind(config: &Config) -> Result<Sockets> {
    let tls = tls::Setup::new(config)?;
    let unix = (!config.unixsocket.is_empty()).then(|| bind_unix(config));
    let tcp = bind_tcp(config)?;
    let unix = unix.transpose().with_context(|| format!("cannot listen on {}", config.unixsocket))?;
    ensure!(
        tcp.iter().any(|sockets| !sockets.is_empty()) || unix.is_some(),
        "there is nothing to listen on: set port and bind, or unixsocket"
    );
    Ok(Sockets { tcp, unix, tls })
}

fn bind_tcp(config: &Config) -> Result<[Vec<Socket>; 2]> {
    Ok([bind_port(config, config.port)?, bind_port(config, config.tls_port)?])
}

fn bind_port(config: &Config, port: u16) -> Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for entry in config.bind.iter().filter(|_| port != 0) {
        let (is_optional, host) = match entry.strip_prefix('-').map_or((false, &**entry), |host| (true, host)) {
            (is_optional, "*") => (is_optional, "0.0.0.0"),
            (is_optional, "::*") => (is_optional, "::"),
            other => other,
        };
        let address = (host, port).to_socket_addrs().and_then(|mut all| all.next().ok_or(ErrorKind::NotFound.into()));
        match address.and_then(|address| listen_tcp(address, config)) {
            Ok(socket) => sockets.push(socket),
            Err(error)
                if is_optional && !matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot listen on {host} port {port}"));
            }
        }
    }
    Ok(sockets)
}

fn listen_tcp(address: SocketAddr, config: &Config) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    tune(&socket, config.tcp_keepalive)?;
    socket.bind(&address.into())?;
    listen(socket, config)
}

fn listen(socket: Socket, config: &Config) -> io::Result<Socket> {
    socket.listen(config.tcp_backlog)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn bind_unix(config: &Config) -> Result<Socket> {
    let path = &config.unixsocket;
    // Only a socket that nobody answers on is a leftover.
    match fs::symlink_metadata(path) {
        Ok(file) if !file.file_type().is_socket() => bail!("a file that is not a socket is there"),
        Ok(_) if UnixStream::connect(path).is_ok() => bail!("another server is listening there"),
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    if config.unixsocketperm != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(config.unixsocketperm))?;
    }
    Ok(listen(socket, config)?)
}

pub struct Listeners {
    sockets: Mutex<Sockets>,
    registry: Registry,
}

impl Listeners {
    pub fn new(sockets: Sockets, registry: Registry) -> Self {
        Self { sockets: Mutex::new(sockets), registry }
    }

    /// Until this, clients wait in the system's queue.
    pub fn open(&self) -> io::Result<()> {
        self.sockets.lock().all().try_for_each(|(socket, _)| register(&self.registry, socket))
    }

    /// Takes up new addresses and certificates, all or none. Open connections keep what they have.
    pub fn reconfigure(&self, old: &Config, new: &Config) -> Result<()> {
        let tls = (new.tls_version != old.tls_version).then(|| tls::Setup::new(new));
        let tls = tls.transpose().context("Unable to update TLS configuration")?;
        let sockets = &mut *self.sockets.lock();
        if (new.port, new.tls_port, &new.bind) != (old.port, old.tls_port, &old.bind) {
            self.rebind(&mut sockets.tcp, old, new).context("Unable to listen on this port")?;
        }
        if new.tcp_keepalive != old.tcp_keepalive {
            sockets.tcp.iter().flatten().try_for_each(|socket| tune(socket, new.tcp_keepalive))?;
        }
        if let Some(tls) = tls {
            sockets.tls = tls;
        }
        Ok(())
    }

    /// What the connections that the server makes are secured with, if anything.
    pub fn client_tls(&self) -> Option<Arc<ClientConfig>> {
        self.sockets.lock().tls.client.clone()
    }

    /// Moves to new ports or addresses, or stays with the old.
    fn rebind(&self, tcp: &mut [Vec<Socket>; 2], old: &Config, new: &Config) -> Result<()> {
        // The new addresses may overlap the old, so those are closed first.
        *tcp = Default::default();
        let (sockets, result) = match bind_tcp(new) {
            Ok(sockets) => (sockets, Ok(())),
            Err(error) => (bind_tcp(old)?, Err(error)),
        };
        *tcp = sockets;
        tcp.iter().flatten().try_for_each(|socket| register(&self.registry, socket))?;
        result
    }

    fn accept(&self, token: Token) -> io::Result<Arrival> {
        let sockets = self.sockets.lock();
        let found = sockets.all().find(|(listener, _)| token_of(listener) == token);
        let (listener, tls) = found.ok_or(ErrorKind::WouldBlock)?;
        Ok(Arrival { socket: listener.accept()?.0, tls: tls.clone() })
    }
}

/// Accepts connections, and deals them to the workers in turn.
pub struct Acceptor {
    system: Arc<System>,
    /// The listeners that may have more.
    signalled: VecDeque<Token>,
    turn: usize,
    /// When to try again, if the last try failed.
    retry: Option<Instant>,
}

impl Acceptor {
    pub fn new(system: Arc<System>) -> Self {
        Self { system, signalled: VecDeque::new(), turn: 0, retry: None }
    }

    pub fn signal(&mut self, token: Token) {
        if !self.signalled.contains(&token) {
            self.signalled.push_back(token);
        }
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        self.patience().is_zero()
    }

    /// How long it may be left.
    #[inline]
    pub fn patience(&self) -> Duration {
        match self.retry {
            _ if self.signalled.is_empty() => Duration::MAX,
            Some(retry) => retry.saturating_duration_since(Instant::now()),
            None => Duration::ZERO,
        }
    }

    /// `keep` is given the first worker's share.
    pub fn accept(&mut self, mut keep: impl FnMut(Arrival)) {
        for _ in 0..BURST {
            let Some(token) = self.signalled.pop_front() else { return };
            let accepted = self.system.listeners.accept(token);
            if !accepted.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                self.signalled.push_back(token);
            }
            match accepted {
                Ok(arrival) => {
                    if self.turn == 0 {
                        keep(arrival)
                    } else {
                        self.system.doors[self.turn].admit(arrival)
                    }
                    (self.turn, self.retry) = ((self.turn + 1) % self.system.doors.len(), None);
                }
                Err(error) if PASSING.contains(&error.kind()) => {}
                Err(error) => {
                    if self.retry.replace(Instant::now() + BACK_OFF).is_none() {
                        tracing::warn!("Cannot accept connections for now: {error}");
                    }
                    return;
                }
            }
        }
    }
}

fn token_of(listener: &Socket) -> Token {
    Token(FIRST_TOKEN + listener.as_raw_fd() as usize)
}

fn register(registry: &Registry, socket: &Socket) -> io::Result<()> {
    registry.register(&mut SourceFd(&socket.as_raw_fd()), token_of(socket), Interest::READABLE)
}

/// A listener's connections inherit this.
fn tune(listener: &Socket, keepalive_seconds: u64) -> io::Result<()> {
    listener.set_tcp_nodelay(true)?;
    if keepalive_seconds == 0 {
        return listener.set_keepalive(false);
    }
    // The kernel takes no more than 32,767 seconds.
    let seconds = keepalive_seconds.min(32_767);
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(seconds)).with_retries(3);
    listener.set_tcp_keepalive(&probes.with_interval(Duration::from_secs(seconds.div_ceil(3))))
}

#[cfg(test)]
mod tests {
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn a_connection_inherits_its_listeners_options() {
        let listener = listen_tcp(([127, 0, 0, 1], 0).into(), &Config::new()).unwrap();
        listener.set_nonblocking(false).unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap().as_socket().unwrap()).unwrap();
        let (socket, _) = listener.accept().unwrap();
        assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(300));
    }
}
