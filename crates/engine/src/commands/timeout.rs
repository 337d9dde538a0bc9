//! The timeouts of blocking commands.

use ebb_resp::number::{parse_f64, parse_i64};

use crate::args::Args;
use crate::error::{Result, err};
use crate::host::Nanos;
use crate::keyspace::Keyspace;
use crate::long_double;

impl Args<'_> {
    /// A timeout in seconds, with any fraction. Zero is none.
    pub(super) fn timeout_seconds(&mut self, db: &Keyspace) -> Result<Nanos> {
        let text = self.bytes()?;
        let seconds = parse_f64(text)
            .or_else(|| long_double::parse(text).map(long_double::to_f64))
            .ok_or_else(|| err!("timeout is not a float or out of range"))?;
        if seconds * 1000.0 >= i64::MAX as f64 {
            return Err(err!("timeout is out of range"));
        }
        timeout((seconds * 1000.0).ceil() as i64, db)
    }

    /// A timeout in milliseconds. Zero is none.
    pub(super) fn timeout_millis(&mut self, db: &Keyspace) -> Result<Nanos> {
        timeout(parse_i64(self.bytes()?).ok_or_else(|| err!("timeout is not an integer or out of range"))?, db)
    }
}

fn timeout(millis: i64, db: &Keyspace) -> Result<Nanos> {
    match millis {
        ..0 => Err(err!("timeout is negative")),
        0 => Ok(Nanos::NEVER),
        _ if db.now().0.checked_add(millis).is_none() => Err(err!("timeout is out of range")),
        _ => Ok(Nanos::from_millis(millis as u64)),
    }
}
