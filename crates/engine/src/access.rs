//! The ways in which a key is used, and goes.

/// What a lookup counts as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// A hit or miss, and an access.
    Read,
    /// A hit or miss, as for EXISTS and TTL.
    Inspect,
    /// Nothing, as for a check before a write.
    Peek,
}

/// What a use counts as, for eviction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Change,
    /// A change with no regard to the old value.
    Overwrite,
}

/// Why the server, not a client, removes a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    Expired,
    Evicted,
    /// Evicted to keep its rule's quota.
    OverQuota,
}
