//! Ebb's own commands, where a stock Redis may read them.
//!
//! In a log each is the message of a PING, which changes nothing there, and which no client can get a primary to pass
//! on. In a snapshot it is an auxiliary field, which Redis passes over.

use ebb_resp::words;

pub const FIELD: &str = "ebb-command";
const MARK: &[u8] = b"ebb ";

pub fn encode(command: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let words: Vec<_> = command.iter().map(|word| words::plain(word.as_ref())).collect();
    [MARK, words.join(" ").as_bytes()].concat()
}

/// Nothing for a message that is not one of these.
pub fn decode(message: &[u8]) -> Option<Vec<Vec<u8>>> {
    words::split(message.strip_prefix(MARK)?).ok()
}

pub fn bless(name: &[u8], is_on: bool) -> [&[u8]; 4] {
    [b"BLESS", if is_on { b"SET" } else { b"CLEAR" }, name, b"NO-EVICT"]
}
