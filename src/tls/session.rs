//! One connection's TLS, made to look like a plain non-blocking socket: a short read means that there is no more, and
//! bytes that count as written are in the kernel.

use std::io::{self, ErrorKind, IoSlice, Read, Write};

use rustls::Connection;

use super::files;

/// Room for a long chain of certificates.
const MAX_HANDSHAKE_BYTES: usize = 16 * 1024;

pub struct Session {
    tls: Connection,
    handshake_bytes: usize,
    /// The last byte that was encrypted is reported as unwritten until the socket has taken it. The writer then waits
    /// for the socket, and does not close it early.
    holds_a_byte: bool,
    /// How the input ended, once it has, and whether the reader has been told.
    end: Option<(Result<(), ErrorKind>, bool)>,
}

/// Notes whether a socket gave less than it was asked for, which saves asking again to be told that it is drained.
struct Source<'a, S> {
    socket: &'a mut S,
    was_short: bool,
}

impl<S: Read> Read for Source<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.read(buffer).inspect(|&len| self.was_short = len < buffer.len())
    }
}

impl Session {
    pub fn new(tls: impl Into<Connection>) -> Self {
        Self { tls: tls.into(), handshake_bytes: 0, holds_a_byte: false, end: None }
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.is_handshaking() && self.end.is_none()
    }

    /// Takes the handshake as far as the socket allows. If it fails, so does the next read.
    pub fn shake_hands(&mut self, socket: &mut (impl Read + Write)) {
        while self.is_handshaking() {
            _ = self.flush(socket);
            match self.receive(socket) {
                Ok(0) => self.end = Some((Ok(()), false)),
                Ok(len) => self.handshake_bytes += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => self.fail(&error),
            }
            if self.is_handshaking() && self.handshake_bytes > MAX_HANDSHAKE_BYTES {
                self.fail(&io::Error::other("the handshake is too long"));
            }
        }
    }

    /// The common name in the certificate that the peer has proved to be its own.
    pub fn peer_name(&self) -> Option<String> {
        files::common_name(self.tls.peer_certificates().filter(|_| !self.tls.is_handshaking())?.first()?)
    }

    /// Makes one read, and decrypts it.
    fn receive(&mut self, socket: &mut impl Read) -> io::Result<usize> {
        let len = self.tls.read_tls(socket)?;
        self.tls.process_new_packets().map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        Ok(len)
    }

    fn fail(&mut self, error: &io::Error) {
        tracing::debug!("A TLS connection failed: {error}");
        self.end = Some((Err(error.kind()), false));
    }

    pub fn read(&mut self, socket: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut source, mut filled) = (Source { socket, was_short: false }, 0);
        while filled < buffer.len() && self.end.is_none() && !self.tls.is_handshaking() {
            match self.tls.reader().read(&mut buffer[filled..]) {
                Ok(len @ 1..) => filled += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock && source.was_short && filled > 0 => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => match self.receive(&mut source) {
                    Ok(_) => {}
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => self.fail(&error),
                },
                // Many clients hang up without a goodbye. Requests carry their own lengths, so none can be cut short.
                Ok(0) | Err(_) => self.end = Some((Ok(()), false)),
            }
        }
        match &mut self.end {
            _ if filled > 0 => Ok(filled),
            Some((end, is_told)) => {
                *is_told = true;
                end.map(|()| 0).map_err(Into::into)
            }
            None => Err(ErrorKind::WouldBlock.into()),
        }
    }

    /// Whether the input has ended, and only another read will show that. It says so once.
    pub fn take_unread_end(&mut self) -> bool {
        self.end.as_mut().is_some_and(|(_, is_told)| !std::mem::replace(is_told, true))
    }

    /// What a call leaves unwritten must start the next.
    pub fn write(&mut self, socket: &mut impl Write, pieces: &[IoSlice]) -> io::Result<usize> {
        self.flush(socket)?;
        let mut pieces = pieces.to_vec();
        let (mut rest, mut written) = (&mut pieces[..], 0);
        let mut taken = usize::from(std::mem::take(&mut self.holds_a_byte));
        loop {
            IoSlice::advance_slices(&mut rest, taken);
            written += taken;
            taken = self.tls.writer().write_vectored(rest)?;
            match self.flush(socket) {
                Ok(()) if taken == 0 => return Ok(written),
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.holds_a_byte = taken > 0;
                    return Ok(written + taken.saturating_sub(1));
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub fn flush(&mut self, socket: &mut impl Write) -> io::Result<()> {
        while self.tls.wants_write() {
            self.tls.write_tls(socket)?;
        }
        Ok(())
    }

    /// Says goodbye, or why the connection failed, if the socket has room for that.
    pub fn close(&mut self, socket: &mut impl Write) {
        self.tls.send_close_notify();
        _ = self.flush(socket);
    }
}
