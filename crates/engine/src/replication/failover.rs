//! FAILOVER: a primary holds its writes until a replica has them all, and then the two change places.

use super::Replica;
use crate::config::Address;
use crate::host::Nanos;
use crate::keyspace::Keyspace;

#[derive(Clone)]
pub struct Failover {
    /// With none, the first replica to catch up.
    pub target: Option<Address>,
    pub until: Nanos,
    /// At the end of the time, go on anyway.
    pub is_forced: bool,
    /// The server follows the target, and has yet to hear that it has taken over.
    pub is_switching: bool,
}

impl Replica {
    pub fn address(&self) -> Option<Address> {
        Address::new(self.host().as_bytes(), self.handshake.port)
    }
}

impl Keyspace<'_> {
    /// Every shard is held.
    pub fn tend_failover(&mut self) {
        let replication = &self.env.engine.replication;
        let mut state = replication.state.lock();
        let Some(failover) = state.failover.clone().filter(|failover| !failover.is_switching) else { return };
        let is_late = self.env.time.uptime >= failover.until;
        let ready = state.replicas.iter().filter(|it| it.is_online() && it.applied >= replication.log.end());
        let ready =
            ready.filter_map(Replica::address).find(|it| failover.target.as_ref().is_none_or(|target| target == it));
        match ready.or(failover.target.clone().filter(|_| is_late && failover.is_forced)) {
            Some(target) => {
                state.failover = Some(Failover { is_switching: true, ..failover });
                drop(state);
                self.follow(target);
            }
            None if is_late => {
                drop(state);
                self.abort_failover("no replica caught up in time");
            }
            None => {}
        }
    }

    /// Every shard is held. Returns whether there was one.
    pub fn abort_failover(&mut self, cause: &str) -> bool {
        let Some(failover) = self.env.engine.replication.state.lock().failover.take() else { return false };
        tracing::warn!("The failover is given up: {cause}");
        if failover.is_switching {
            self.promote();
        }
        self.env.call_steward();
        true
    }
}
