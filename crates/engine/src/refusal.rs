//! Commands that the server's state does not allow: while it loads, follows a primary, or cannot keep writes safe.

use crate::command::Flags;
use crate::error::{Error, Result, quoted};
use crate::gate::Gate;
use crate::keyspace::Env;

const SAVE_FAILED: &str = "MISCONF Ebb is set to save snapshots, and cannot write them to disk. Writes are refused until \
    it can (stop-writes-on-bgsave-error). The log has the cause.";

impl Env<'_> {
    /// Whether a command with these flags may run now.
    pub fn check_state(&self, flags: Flags) -> Result {
        let (gate, config) = (self.gate, &self.config);
        if self.is_playback {
            return Ok(());
        } else if gate.contains(Gate::LOADING) && !flags.intersects(Flags::LOADING | Flags::MINDS_LOADING) {
            return Err(Error::fixed("LOADING Redis is loading the dataset in memory"));
        } else if flags.contains(Flags::WRITE) {
            self.check_files()?;
            if gate.contains(Gate::FEW_REPLICAS) {
                return Err(Error::fixed("NOREPLICAS Not enough good replicas to write."));
            } else if gate.contains(Gate::FOLLOWING) && config.replica_read_only {
                return Err(Error::READ_ONLY);
            }
        }
        if gate.contains(Gate::STALE) && !config.replica_serve_stale_data && !flags.contains(Flags::STALE) {
            return Err(Error::fixed(
                "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
            ));
        }
        Ok(())
    }

    /// Whether a write would reach the disk as the settings promise.
    pub fn check_files(&self) -> Result {
        if self.gate.contains(Gate::AOF_FAILED) {
            let cause = self.engine.files.aof.fault().unwrap_or_default();
            Err(Error::Reply(format!("MISCONF Errors writing to the AOF file: {}", quoted(cause.as_bytes())).into()))
        } else if self.gate.contains(Gate::SAVE_FAILED)
            && self.config.stop_writes_on_bgsave_error
            && !self.config.save.points.is_empty()
        {
            Err(Error::fixed(SAVE_FAILED))
        } else {
            Ok(())
        }
    }
}
