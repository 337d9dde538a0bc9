//! Logging for the running command, in its database.

use ebb_resp::Request;

use super::Env;
use crate::command::Flags;
use crate::effects::digits;
use crate::stats::Stat;

impl Env<'_> {
    /// Says what the running command did, in place of the command itself. It may be called any number of times.
    #[inline]
    pub fn log<'a>(&mut self, head: &[&[u8]], rest: impl ExactSizeIterator<Item = &'a [u8]> + Clone) {
        self.effects.log(self.db, head, rest);
    }

    /// The same, for one of Ebb's own commands.
    pub fn log_extension(&mut self, command: &[impl AsRef<[u8]>]) {
        self.effects.log_extension(self.db, command);
    }

    /// Logs a pop that may wait, or has a choice of keys, as the plain `command`. A move is left to log itself.
    pub fn log_pop(&mut self, command: &str, name: &[u8], count: usize) {
        if self.effects.is_logging()
            && self.command.is(Flags::BLOCKING | Flags::MOVABLEKEYS)
            && !self.command.is(Flags::DENYOOM)
        {
            self.log(&[command.as_bytes(), name], (count > 1).then_some(&digits(count)[..]).into_iter());
        }
    }

    /// Logs a message, which is for replicas alone.
    pub fn log_message(&mut self, request: Request) {
        self.effects.log_message(self.db, self.command.name_to_log(request), request.skip(1).iter());
    }

    /// Counts a change that is to no key.
    pub fn note_change(&mut self) {
        self.effects.has_changed = true;
        self.stats.add(Stat::Changes, 1);
    }
}
