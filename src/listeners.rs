//! Listening sockets, and the thread that accepts connections from them.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ebb_engine::Engine;
use ebb_engine::config::Config;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use parking_lot::Mutex;
use rustls::ClientConfig;
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use crate::event_loop::Door;
use crate::socket::Arrival;
use crate::tls;

/// How long to wait before accepting again, when the process is out of files or memory.
const BACK_OFF: Duration = Duration::from_millis(50);

pub struct Sockets {
    /// Those of `port`, and those of `tls-port`.
    tcp: [Vec<Socket>; 2],
    unix: Option<Socket>,
    tls: tls::Setup,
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
    pub fn new(sockets: Sockets) -> io::Result<(Self, Poll)> {
        let poll = Poll::new()?;
        let registry = poll.registry().try_clone()?;
        sockets.tcp.iter().flatten().chain(&sockets.unix).try_for_each(|socket| register(&registry, socket))?;
        Ok((Self { sockets: Mutex::new(sockets), registry }, poll))
    }

    /// Takes up new addresses and certificates, all or none. Open connections keep what they have.
    pub fn reconfigure(&self, old: &Config, new: &Config) -> Result<()> {
        let tls = (new.tls_version != old.tls_version).then(|| tls::Setup::new(new));
        let tls = tls.transpose().context("Unable to update TLS configuration")?;
        let sockets = &mut *self.sockets.lock();
        if (new.port, new.tls_port, &new.bind) != (old.port, old.tls_port, &old.bind) {
            self.rebind(&mut sockets.tcp, old, new).context("Unable to listen on this port")?;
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

    pub fn accept_for_ever(&self, mut poll: Poll, doors: &[Door], engine: &Engine) {
        let (mut events, mut doors, mut is_failing) = (Events::with_capacity(16), doors.iter().cycle(), false);
        loop {
            match self.accept() {
                Ok(Some((arrival, address))) => {
                    is_failing = false;
                    if address.is_unix() || tune(&arrival.socket, engine.config().tcp_keepalive).is_ok() {
                        doors.next().expect("there is a worker").admit(arrival);
                    }
                }
                Ok(None) => _ = poll.poll(&mut events, None),
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!("Cannot accept connections for now: {error}");
                    }
                    std::thread::sleep(BACK_OFF);
                }
            }
        }
    }

    fn accept(&self) -> io::Result<Option<(Arrival, SockAddr)>> {
        let Sockets { tcp: [plain, secure], unix, tls } = &*self.sockets.lock();
        let plain = plain.iter().chain(unix).map(|listener| (listener, &None));
        for (listener, tls) in plain.chain(secure.iter().map(|listener| (listener, &tls.server))) {
            match listener.accept() {
                Ok((socket, address)) => return Ok(Some((Arrival { socket, tls: tls.clone() }, address))),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

fn register(registry: &Registry, socket: &Socket) -> io::Result<()> {
    registry.register(&mut SourceFd(&socket.as_raw_fd()), Token(0), Interest::READABLE)
}

fn tune(socket: &Socket, keepalive_seconds: u64) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if keepalive_seconds > 0 {
        // The kernel takes no more than 32,767 seconds.
        let seconds = keepalive_seconds.min(32_767);
        let probes = TcpKeepalive::new().with_time(Duration::from_secs(seconds)).with_retries(3);
        socket.set_tcp_keepalive(&probes.with_interval(Duration::from_secs(seconds.div_ceil(3))))?;
    }
    Ok(())
}
