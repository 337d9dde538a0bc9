//! What is known of a command without running it. Dispatch, locking, OOM refusal, COMMAND and the docs all read this.

mod keys;
mod names;
mod table;

pub use keys::{Begin, Channels, Find, KeySpec, KeyUse};
pub use names::Names;
pub use table::{TABLE, Unresolved};

use ebb_resp::Request;
use ebb_store::KeyHash;

use crate::args::Args;
use crate::context::Context;
use crate::error::Result;

pub type Handler = fn(&mut Context, &mut Args) -> Result;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        // Redis's flags, in its order. COMMAND shows their names in lower case.
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_MULTI = 1 << 14;
        const MOVABLEKEYS = 1 << 15;
        const ALLOW_BUSY = 1 << 16;
        const NO_ASYNC_LOADING = 1 << 17;

        /// Its handler decides whether it may run while the server loads.
        const MINDS_LOADING = 1 << 18;
        /// Is logged as the state that it leaves its keys in, since running it elsewhere might not give that.
        const LOGS_STATE = 1 << 19;
        /// Locks every shard, not only those of its keys.
        const ALL_SHARDS = 1 << 20;
        /// Takes on the shards and flags of the client's watched keys and queued commands.
        const RUNS_QUEUE = 1 << 21;
        /// Runs at once inside MULTI.
        const NOT_QUEUED = 1 << 22;
        /// Allowed on a RESP2 connection that has subscriptions.
        const SUBSCRIBER = 1 << 23;
        /// Takes constant time, like a `FAST` command, so only a sample of calls is timed.
        const QUICK = 1 << 24;
        /// Frees what its keys held, which counts towards the room that it needs.
        const REPLACES = 1 << 25;
        /// Waits during CLIENT PAUSE WRITE, though it is not a `WRITE`.
        const MAY_REPLICATE = 1 << 26;
        /// Its arguments may hold a password.
        const SECRET = 1 << 27;
        /// Publishes `expire` ahead of its own event, as MSETEX alone does in Redis.
        const EXPIRE_EVENT_FIRST = 1 << 28;
    }
}

impl Flags {
    /// The flags that Redis also has.
    pub const PUBLIC: Self = Self::from_bits_truncate((1 << 18) - 1);
    /// A write that may need memory.
    pub const GROW: Self = Self::WRITE.union(Self::DENYOOM);
    /// Needs no data set.
    pub const ANYTIME: Self = Self::LOADING.union(Self::STALE);
}

bitflags::bitflags! {
    /// ACL categories, in Redis's order.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
    }
}

pub struct Command {
    /// The index in the table, and in the statistics.
    pub id: usize,
    /// In lower case; `config|get` for a subcommand.
    pub name: String,
    pub syntax: &'static str,
    pub summary: &'static str,
    /// The number of words with the name; if negative, the least number.
    pub arity: i32,
    pub flags: Flags,
    pub keys: Vec<KeySpec>,
    /// What a request does with its key, where its options make that less than `keys` says.
    pub narrower_use: Option<fn(Request) -> Option<KeyUse>>,
    pub channels: Channels,
    pub handler: Handler,
    pub group: &'static str,
    pub categories: Categories,
    /// The keyspace event of its changes, where that is not its name.
    pub event: Option<&'static str>,
    /// The words that name it: two for a subcommand.
    pub words: usize,
    pub subcommands: Vec<usize>,
    /// Whether argument 1 is a key, and whether it is the only one.
    pub first_is_key: bool,
    pub has_one_key: bool,
    /// The argument that is worth prefetching.
    pub likely_key: Option<usize>,
    /// The same for a member or field of that key. Any index past the end means the last.
    pub likely_member: Option<usize>,
}

impl Command {
    /// `syntax` starts with the command's name.
    pub fn new(syntax: &'static str, arity: i32, flags: Flags, handler: Handler) -> Self {
        Self::with_words(1, syntax, arity, flags, handler)
    }

    /// `syntax` starts with the names of the command and subcommand.
    pub fn sub(syntax: &'static str, arity: i32, flags: Flags, handler: Handler) -> Self {
        Self::with_words(2, syntax, arity, flags, handler)
    }

    fn with_words(words: usize, syntax: &'static str, arity: i32, flags: Flags, handler: Handler) -> Self {
        let name = syntax.split(' ').take(words).collect::<Vec<_>>().join("|").to_lowercase();
        let (id, summary, keys, group, categories, event, subcommands, first_is_key, has_one_key) = Default::default();
        Self {
            id,
            name,
            syntax,
            summary,
            arity,
            flags,
            keys,
            handler,
            group,
            categories,
            event,
            words,
            subcommands,
            first_is_key,
            has_one_key,
            likely_key: None,
            likely_member: None,
            narrower_use: None,
            channels: Channels::None,
        }
    }

    /// Argument 1 is a key.
    pub fn key(self, usage: KeyUse) -> Self {
        self.keys(KeySpec::at(1, usage))
    }

    pub fn keys(mut self, spec: KeySpec) -> Self {
        self.keys.push(spec);
        self
    }

    pub fn narrowed(self, narrower_use: fn(Request) -> Option<KeyUse>) -> Self {
        Self { narrower_use: Some(narrower_use), ..self }
    }

    pub fn channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    pub fn logs_state(self) -> Self {
        Self { flags: self.flags | Flags::LOGS_STATE, ..self }
    }

    pub fn event(self, event: &'static str) -> Self {
        Self { event: Some(event), ..self }
    }

    /// Categories in place of its family's. Those that follow from its flags are added.
    pub fn acl(self, categories: Categories) -> Self {
        Self { categories, ..self }
    }

    pub fn doc(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    #[inline]
    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        if self.arity < 0 { words >= -self.arity as usize } else { words == self.arity as usize }
    }
}

/// Commands that belong together.
pub struct Family {
    /// Redis's name for the group.
    pub group: &'static str,
    pub categories: Categories,
    pub commands: Vec<Command>,
}

/// A request, with what was learnt of it while prefetching.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub command: &'static Command,
    pub request: Request<'a>,
    /// The hash of argument 1, if it is a key.
    pub hash: Option<KeyHash>,
}
