//! A client's socket, as the engine sees it.

use std::io::{self, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Weak};

use ebb_engine::Peer;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::{SockAddr, Socket};

/// Makes its system calls directly: in a threaded process, the C library's wrappers cost 3% of an unpipelined GET.
pub struct Stream<'a>(pub &'a Socket);

impl Read for Stream<'_> {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(recv(self.0, buffer, RecvFlags::empty())?.0)
    }
}

impl Write for Stream<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(send(self.0, bytes, SendFlags::empty())?)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        self.0.send_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn peer_of(socket: &Arc<Socket>) -> io::Result<Peer> {
    let (remote, local) = (socket.peer_addr()?, socket.local_addr()?);
    let path =
        || format!("{}:0", local.as_pathname().unwrap_or("".as_ref()).display()).replace(char::is_whitespace, "?");
    let text = |address: &SockAddr| address.as_socket().map_or_else(path, |address| address.to_string()).into();
    let is_loopback = |address: SocketAddr| address.ip().to_canonical().is_loopback();
    let weak = Arc::downgrade(socket);
    Ok(Peer {
        address: text(&remote),
        local_address: text(&local),
        fd: socket.as_raw_fd(),
        is_local: local.is_unix() || remote.as_socket().is_some_and(is_loopback),
        is_unix: local.is_unix(),
        has_hung_up: Box::new(move || has_hung_up(&weak)),
    })
}

fn has_hung_up(socket: &Weak<Socket>) -> bool {
    let peek = |socket: Arc<Socket>| recv(&socket, &mut [0], RecvFlags::PEEK).map(|(len, _)| len);
    !matches!(socket.upgrade().map(peek), Some(Ok(1..) | Err(Errno::AGAIN | Errno::INTR)))
}
