//! A client's socket, as the engine sees it.

use std::io::{self, IoSlice, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsRawFd;
use std::sync::{Arc, Once};

use ebb_engine::{Connection, Next, Peer, Readiness, Worker};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustls::{ServerConfig, ServerConnection};
use socket2::{SockAddr, Socket};

use crate::tls;

/// A connection that has been accepted, on its way to a worker.
pub struct Arrival {
    pub socket: Socket,
    pub tls: Option<Arc<ServerConfig>>,
}

/// Reads and writes plain text, whether or not the socket carries TLS.
pub struct Wire {
    pub socket: Arc<Socket>,
    tls: Option<Box<tls::Session>>,
}

impl Wire {
    pub fn new(Arrival { socket, tls }: Arrival) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let tls = tls.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        Ok(Self { socket: Arc::new(socket), tls: tls.map(|tls| Box::new(tls::Session::new(tls))) })
    }

    /// Starts a turn. Returns the readiness to give the worker, which TLS may know more of than the socket does.
    #[inline]
    pub fn start_turn(&mut self, readiness: Readiness, worker: &mut Worker, connection: &mut Connection) -> Readiness {
        let Some(tls) = &mut self.tls else { return readiness };
        let was_handshaking = tls.is_handshaking();
        tls.shake_hands(&mut Stream(&self.socket));
        if was_handshaking && let Some(name) = tls.peer_name() {
            worker.certify(connection, name.as_bytes());
        }
        if was_handshaking { readiness.max(Readiness::Readable) } else { readiness }
    }

    /// Ends a turn. Returns `next`, unless TLS has more to do.
    #[inline]
    pub fn end_turn(&mut self, next: Next) -> Next {
        let Some(tls) = &mut self.tls else { return next };
        let mut stream = Stream(&self.socket);
        if next == Next::Close {
            tls.close(&mut stream);
        } else if tls.take_unread_end() {
            // A goodbye came with the last request. This makes the poll report it, as it does a hang-up.
            _ = self.socket.shutdown(Shutdown::Read);
        }
        if next == Next::Wait && tls.flush(&mut stream).is_err() { Next::WaitToWrite } else { next }
    }

    /// Tells a client why it is turned away. Before a handshake that cannot be done, so the log is told.
    pub fn refuse(&mut self, reply: &[u8]) -> io::Result<()> {
        static WARNING: Once = Once::new();
        if self.tls.is_none() {
            return self.write_all(reply);
        }
        let reason = String::from_utf8_lossy(reply);
        WARNING.call_once(|| {
            tracing::warn!("Closed a TLS client, and others may follow: {}", reason.trim_matches(['-', '\r', '\n']))
        });
        Ok(())
    }
}

impl Read for Wire {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.tls {
            None => Stream(&self.socket).read(buffer),
            Some(tls) => tls.read(&mut Stream(&self.socket), buffer),
        }
    }
}

impl Write for Wire {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.tls.is_none() { Stream(&self.socket).write(bytes) } else { self.write_vectored(&[IoSlice::new(bytes)]) }
    }

    fn write_vectored(&mut self, pieces: &[IoSlice]) -> io::Result<usize> {
        match &mut self.tls {
            None => Stream(&self.socket).write_vectored(pieces),
            Some(tls) => tls.write(&mut Stream(&self.socket), pieces),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes its system calls directly: in a threaded process, the C library's wrappers cost 3% of an unpipelined GET.
struct Stream<'a>(&'a Socket);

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
        has_hung_up: Box::new(move || weak.upgrade().is_none_or(|socket| has_hung_up(&socket))),
    })
}

/// Sees past unread bytes, such as the goodbye of TLS.
#[cfg(target_os = "linux")]
fn has_hung_up(socket: &Socket) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

#[cfg(not(target_os = "linux"))]
fn has_hung_up(socket: &Socket) -> bool {
    use rustix::io::Errno;
    !matches!(recv(socket, &mut [0], RecvFlags::PEEK), Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR))
}
