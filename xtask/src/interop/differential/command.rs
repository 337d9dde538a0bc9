//! A generated command.

use std::fmt;

use ebb_resp::words;

/// Commands that only make sense together, such as a transaction.
pub type Step = Vec<Command>;

#[derive(Clone, Default)]
pub struct Command {
    pub words: Vec<Vec<u8>>,
    /// Its arguments are never spoilt.
    pub fixed: bool,
    /// Only the type of its reply is compared.
    pub loose: bool,
    pub on_second_connection: bool,
}

impl Command {
    pub fn new<W: AsRef<[u8]>>(words: impl IntoIterator<Item = W>) -> Self {
        let words = words.into_iter().map(|word| word.as_ref().to_vec()).collect();
        Self { words, ..Self::default() }
    }

    /// A word in lower case, or nothing if there are too few.
    pub fn word(&self, index: usize) -> String {
        let word = self.words.get(index).map_or(&[][..], Vec::as_slice);
        String::from_utf8_lossy(word).to_lowercase()
    }

    pub fn name(&self) -> String {
        self.word(0)
    }

    pub fn has(&self, option: &str) -> bool {
        self.words.iter().any(|word| word.eq_ignore_ascii_case(option.as_bytes()))
    }

    /// The command that this one hands to a script to run, if it does.
    pub fn relayed(&self) -> Option<Self> {
        let relays = self.name().starts_with("eval") && self.word(1).contains("unpack(argv)");
        relays.then(|| Self::new(self.words.iter().skip(3)))
    }
}

/// As `redis-cli` reads it.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'".contains(byte);
        let show = |word: &Vec<u8>| {
            if !word.is_empty() && word.iter().all(is_plain) {
                String::from_utf8_lossy(word).into_owned()
            } else {
                words::quote(word)
            }
        };
        if self.on_second_connection {
            f.write_str("(second connection) ")?;
        }
        f.write_str(&self.words.iter().map(show).collect::<Vec<_>>().join(" "))
    }
}
