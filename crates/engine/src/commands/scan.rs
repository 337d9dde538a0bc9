//! What SCAN shares with HSCAN, SSCAN and ZSCAN.

use ebb_resp::Reply;

use super::prelude::*;
use crate::glob;

pub struct ScanOptions<'a> {
    pattern: Option<&'a [u8]>,
    /// About how many items to look at.
    pub count: usize,
    /// SCAN's TYPE.
    pub type_name: Option<&'a [u8]>,
    /// HSCAN's NOVALUES.
    pub no_values: bool,
}

pub fn cursor(args: &mut Args) -> Result<u64> {
    let text = crate::error::until_nul(args.bytes()?).trim_ascii_start();
    let cursor = str::from_utf8(text).ok().and_then(|text| text.parse::<i128>().ok()?.try_into().ok());
    cursor.ok_or_else(|| err!("invalid cursor"))
}

impl<'a> ScanOptions<'a> {
    /// Reads the rest of the arguments, for a scan of a value of this kind or, with none, of keys.
    pub fn parse(args: &mut Args<'a>, kind: Option<Kind>) -> Result<Self> {
        let mut options = Self { pattern: None, count: 10, type_name: None, no_values: false };
        while let Some(word) = args.word() {
            match &*word {
                b"match" => options.pattern = Some(args.bytes()?).filter(|&pattern| pattern != b"*"),
                b"count" => {
                    options.count = args.int()?.try_into().ok().filter(|&count| count > 0).ok_or(Error::SYNTAX)?
                }
                b"type" if kind.is_none() => options.type_name = Some(args.bytes()?),
                b"novalues" if kind == Some(Kind::Hash) => options.no_values = true,
                b"novalues" => return Err(err!("NOVALUES option can only be used in HSCAN")),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }
}

/// Writes a scan's reply. `items` writes them, and returns the next cursor and how many it wrote.
pub fn reply_page(reply: &mut Reply, items: impl FnOnce(&mut Reply) -> (u64, usize)) {
    let mut page = Reply::new(reply.protocol);
    let (cursor, count) = items(&mut page);
    reply.array(2);
    reply.bulk_int(cursor);
    reply.array(count);
    reply.raw(page.as_bytes());
}
