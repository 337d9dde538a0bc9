//! Connections that the server makes: to its primary, and for MIGRATE.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use ebb_engine::config::Address;
use ebb_engine::{Line, Peer};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::Socket;

use crate::socket::peer_of;

struct Plain(Arc<Socket>);

impl Read for Plain {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Line for Plain {
    fn peer(&self) -> io::Result<Peer> {
        peer_of(&self.0)
    }
}

struct Secure(StreamOwned<ClientConnection, Plain>);

impl Secure {
    fn open(mut plain: Plain, host: &str, config: Arc<ClientConfig>) -> io::Result<Self> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut tls = ClientConnection::new(config, name).map_err(io::Error::other)?;
        while tls.is_handshaking() {
            tls.complete_io(&mut plain).map_err(|error| match error.kind() {
                ErrorKind::WouldBlock => io::Error::other("it does not answer a TLS handshake"),
                _ => io::Error::other(format!("the TLS handshake failed: {error}")),
            })?;
        }
        Ok(Self(StreamOwned::new(tls, plain)))
    }
}

impl Read for Secure {
    /// An end without a goodbye is still an end: what is sent carries its own lengths.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).or_else(|error| if error.kind() == ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) })
    }
}

impl Write for Secure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Line for Secure {
    fn peer(&self) -> io::Result<Peer> {
        self.0.sock.peer()
    }
}

/// Tries each address that the host's name has.
fn connect(Address { host, port }: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut result = Err(ErrorKind::AddrNotAvailable.into());
    for address in (host.as_str(), *port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    result
}

pub fn dial(
    address: &Address,
    tls: Option<Arc<ClientConfig>>,
    timeout: Duration,
    patience: Duration,
) -> io::Result<Box<dyn Line>> {
    let stream = connect(address, timeout)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    let socket = Arc::new(Socket::from(stream));
    let line: Box<dyn Line> = match tls {
        Some(config) => Box::new(Secure::open(Plain(socket.clone()), &address.host, config)?),
        None => Box::new(Plain(socket.clone())),
    };
    socket.set_read_timeout(Some(patience))?;
    Ok(line)
}
