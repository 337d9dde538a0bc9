//! Bytes of a slot that may be read without the store, and so without its lock.
//!
//! The owner *recalls* a loan before it changes or frees the bytes, which leaves the borrower with a copy. So the
//! borrower always sees them as they were, and the owner waits only while they are being read.

use std::ops::{Deref, Range};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::malloc::uncounted;

enum Source {
    InPlace {
        address: usize,
        len: usize,
    },
    /// It is brief, and is left out of the accounts so that no key is evicted for it.
    Copied(Box<[u8]>),
}

pub struct Loan {
    source: Arc<Mutex<Source>>,
    size: usize,
}

impl Loan {
    pub fn size(&self) -> usize {
        self.size
    }

    /// The store must not be used, nor its lock waited for, until the result is dropped.
    pub fn read(&self) -> impl Deref<Target = [u8]> {
        Reading(self.source.lock())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        uncounted(|| *self.source.lock() = Source::Copied(Box::default()));
    }
}

struct Reading<'a>(MutexGuard<'a, Source>);

impl Deref for Reading<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            // SAFETY: the bytes stand until a recall, as `lend` was promised, and a recall needs the lock that is held.
            &Source::InPlace { address, len } => unsafe {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address), len)
            },
            Source::Copied(bytes) => bytes,
        }
    }
}

/// The owner's record of its loans. Dropping one recalls it.
#[derive(Default)]
pub struct Loans(Vec<Lent>);

struct Lent {
    addresses: Range<usize>,
    source: Arc<Mutex<Source>>,
}

impl Drop for Lent {
    fn drop(&mut self) {
        let mut reading = Reading(self.source.lock());
        if matches!(*reading.0, Source::InPlace { .. }) {
            uncounted(|| *reading.0 = Source::Copied(reading[..].into()));
        }
    }
}

impl Loans {
    /// # Safety
    ///
    /// The bytes stay valid, and are not borrowed mutably, until they are recalled or `self` is dropped.
    pub unsafe fn lend(&mut self, address: usize, len: usize) -> Loan {
        self.0.retain(|lent| Arc::strong_count(&lent.source) > 1);
        let source = Arc::new(Mutex::new(Source::InPlace { address, len }));
        self.0.push(Lent { addresses: address..address + len, source: source.clone() });
        Loan { source, size: len }
    }

    /// Recalls each loan that has any of these bytes.
    #[inline(never)]
    pub fn recall(&mut self, address: usize, len: usize) {
        self.0.retain(|Lent { addresses, .. }| addresses.end <= address || address + len <= addresses.start);
    }
}
