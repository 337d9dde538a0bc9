//! The commands, one family to a module. Each family ends with its rows of the command table.

mod acl;
mod bitmap;
mod client;
mod config;
mod connection;
mod counter;
mod debug;
mod diagnostics;
mod dump;
mod expire;
mod explain;
mod functions;
mod geo;
mod hash;
mod hyperloglog;
mod info;
mod introspection;
mod keyspace;
mod lcs;
mod list;
mod memory;
mod migrate;
mod persistence;
mod pubsub;
mod replication;
mod rules;
mod scripting;
mod server;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod tracking;
mod transaction;

// Shared by several families.
mod algebra;
mod deadline;
mod members;
mod scan;
mod sequence;
mod timeout;

pub use connection::leave_all_modes;
pub use introspection::help;

use crate::command::Family;

/// What nearly every family needs.
mod prelude {
    pub use ebb_store::Kind;

    pub use crate::args::Args;
    pub use crate::command::{Categories, Command, Family, Flags, KeySpec, KeyUse};
    pub use crate::context::Context;
    pub(crate) use crate::error::{Error, Result, err, excerpt, quoted};
    pub use crate::keyspace::Look;
}

pub fn families() -> Vec<Family> {
    vec![
        string::family(),
        counter::family(),
        lcs::family(),
        bitmap::family(),
        keyspace::family(),
        dump::family(),
        migrate::family(),
        expire::family(),
        rules::family(),
        sort::family(),
        hash::family(),
        list::family(),
        set::family(),
        sorted_set::family(),
        stream::family(),
        geo::family(),
        hyperloglog::family(),
        pubsub::family(),
        transaction::family(),
        scripting::family(),
        functions::family(),
        connection::family(),
        client::family(),
        acl::family(),
        tracking::family(),
        server::family(),
        persistence::family(),
        replication::family(),
        config::family(),
        info::family(),
        introspection::family(),
        memory::family(),
        explain::family(),
        diagnostics::family(),
        debug::family(),
    ]
}
