//! Replying with a long string straight from the store, which saves a copy of it.

use std::ops::Deref;

use ebb_resp::Lent;
use ebb_store::Loan;

use super::{Caller, Context};
use crate::keyspace::Found;

/// A socket takes no more than this in one write, and what it leaves is copied anyway.
const MOST_LENT: usize = 4 << 20;

struct Value(Loan);

impl Lent for Value {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn read(&self) -> Box<dyn Deref<Target = [u8]> + '_> {
        Box::new(self.0.read())
    }
}

impl Context<'_, '_> {
    /// Replies with a string that was found, or else a null.
    #[inline(always)]
    pub fn reply_string(&mut self, found: Option<Found>) {
        let Some(Found { shard, place }) = found else { return self.reply.null() };
        let store = &mut self.db.locks.get_mut(shard).store;
        // Only a client's own worker sends what is lent. Other callers read the reply as bytes.
        // A copy that is made now can be refused if the system has no memory, and one that is made later cannot.
        let pool = &self.db.env.server.memory.pool;
        let may_lend = |loan: &Loan| {
            self.caller == Caller::Client && self.reply.whole_len() + loan.size() <= MOST_LENT && !pool.is_exhausted()
        };
        match store.lend_value(&place).filter(may_lend) {
            Some(loan) => self.reply.bulk_lent(Box::new(Value(loan))),
            None => self.reply.bulk(store.value(&place)),
        }
    }
}
