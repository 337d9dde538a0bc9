//! Changing between primary and replica, with every shard held. In a failover, a primary holds its writes until a
//! replica has them all, and then the two change places.

use super::Engine;
use crate::config::Address;
use crate::gate::Gate;
use crate::keyspace::Keyspace;
use crate::replication::{Failover, Replica};

const UNBLOCKED: &str = "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

impl Engine {
    pub(crate) fn follow(&self, db: &mut Keyspace, address: Address) {
        tracing::info!("Ebb is now a replica of {address}");
        let was_primary = !self.server.gate().contains(Gate::FOLLOWING);
        self.replication.set_link(&mut db.env, Some(address));
        for client in self.server.clients.all().into_iter().filter(|_| was_primary) {
            let waiter = client.profile.lock().waiter.clone();
            waiter.filter(|waiter| waiter.needs_primary()).inspect(|waiter| _ = db.give_up(waiter, Some(UNBLOCKED)));
        }
    }

    pub(crate) fn promote(&self, db: &mut Keyspace) {
        tracing::info!("Ebb is now a primary");
        if self.server.gate().contains(Gate::PARTIAL) {
            tracing::warn!("Its last full sync failed, so it starts with no data");
            self.flush(db, &db.occupied());
            self.server.set_gate(Gate::PARTIAL | Gate::LOADING, false);
        }
        self.replication.set_link(&mut db.env, None);
    }

    pub(super) fn tend_failover(&self, db: &mut Keyspace) {
        let replication = &self.replication;
        let mut state = replication.state.lock();
        let Some(failover) = state.failover.clone().filter(|failover| !failover.is_switching) else { return };
        let is_late = db.env.time.uptime >= failover.until;
        let ready = state.replicas.iter().filter(|it| it.is_online() && it.applied >= replication.log().end());
        let ready =
            ready.filter_map(Replica::address).find(|it| failover.target.as_ref().is_none_or(|target| target == it));
        match ready.or(failover.target.clone().filter(|_| is_late && failover.is_forced)) {
            Some(target) => {
                state.failover = Some(Failover { is_switching: true, ..failover });
                drop(state);
                self.follow(db, target);
            }
            None if is_late => {
                drop(state);
                self.abort_failover(db, "no replica caught up in time");
            }
            None => {}
        }
    }

    /// Returns whether there was one.
    pub(crate) fn abort_failover(&self, db: &mut Keyspace, cause: &str) -> bool {
        let Some(failover) = self.replication.state.lock().failover.take() else { return false };
        tracing::warn!("The failover is given up: {cause}");
        if failover.is_switching {
            self.promote(db);
        }
        db.env.call_steward();
        true
    }
}
