//! Commands that the server's state does not allow: while it loads, follows a primary, or cannot keep writes safe.

use super::Engine;
use crate::command::Flags;
use crate::env::Env;
use crate::error::{Error, Result, quoted};
use crate::gate::Gate;

const SAVE_FAILED: &str = "MISCONF Ebb is set to save snapshots, and cannot write them to disk. Writes are refused until \
    it can (stop-writes-on-bgsave-error). The log has the cause.";

impl Engine {
    /// Whether a command with these flags may run now.
    pub(crate) fn check_state(&self, env: &Env, flags: Flags) -> Result {
        let (gate, config) = (env.gate, &env.config);
        if env.is_playback {
            return Ok(());
        } else if gate.contains(Gate::LOADING) && !flags.intersects(Flags::LOADING | Flags::MINDS_LOADING) {
            return Err(Error::fixed("LOADING Redis is loading the dataset in memory"));
        } else if flags.contains(Flags::WRITE) {
            self.check_files(env)?;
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
    pub(crate) fn check_files(&self, env: &Env) -> Result {
        let (gate, config) = (env.gate, &env.config);
        if gate.contains(Gate::AOF_FAILED) {
            let cause = self.files.aof.fault().unwrap_or_default();
            Err(Error::Reply(format!("MISCONF Errors writing to the AOF file: {}", quoted(cause.as_bytes())).into()))
        } else if gate.contains(Gate::SAVE_FAILED)
            && config.stop_writes_on_bgsave_error
            && !config.save.points.is_empty()
        {
            Err(Error::fixed(SAVE_FAILED))
        } else {
            Ok(())
        }
    }
}
