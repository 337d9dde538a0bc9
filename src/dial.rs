//! Connections that the server makes: to its primary, and for MIGRATE.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use ebb_engine::config::Address;
use ebb_engine::{Line, Peer};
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

/// Tries each address that the host's name has.
fn connect(Address { host, port }: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut result = Err(ErrorKind::AddrNotAvailable.into());
    for address in (host.as_str(), *port).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, timeout));
    }
    result
}

pub fn dial(address: &Address, timeout: Duration, patience: Duration) -> io::Result<Box<dyn Line>> {
    let stream = connect(address, timeout)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(timeout))?;
    Ok(Box::new(Plain(Arc::new(stream.into()))))
}
