//! Every directive that has an effect. A line here is all that a new one needs: the file, the flags, CONFIG, `--help`
//! and the reference in the docs follow from it.

use std::collections::BTreeMap;

use super::durability::*;
use super::syntax::*;
use super::users::Declared;
use super::values::*;
use super::{Change, Directive, Effect};
use crate::acl::Users;
use crate::command::Names;

const I32: i64 = i32::MAX as i64;
const MB: i64 = 1 << 20;

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:literal, $change:ident, $syntax:expr;)*) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Config {
            $($(#[doc = $help])+ pub $field: $type,)*
            /// The values given to directives that have no effect.
            pub inert: BTreeMap<String, String>,
            pub users: Users,
            pub declared_users: Declared,
            /// From the `key-rule` directive.
            pub key_rules: Vec<super::Rule>,
            pub command_names: Names,
            /// Counts the CONFIG SETs of `tls-*` directives. Each reads the files again, though their names be the same.
            pub tls_version: u64,
        }

        pub fn directives() -> Vec<Directive> {
            fn is_list<T, S: Syntax<T>>(_: &S) -> bool {
                S::LIST
            }
            vec![$(Directive {
                name: stringify!($field).replace('_', "-"),
                help: concat!($($help),+).trim_start(),
                default: $default,
                change: Change::$change,
                is_list: is_list::<$type, _>(&$syntax),
                effect: Effect::Setting {
                    set: |config, words, origin| $syntax.parse(words, &config.$field, origin).map(|value| config.$field = value),
                    get: |config| $syntax.show(&config.$field),
                },
            }),*]
        }
    };
}

settings! {
    /// The addresses to listen on. `*` is every IPv4 address and `::*` every IPv6 one. A leading `-` marks an address
    /// that the machine may lack.
    bind: Vec<String> = "127.0.0.1 -::1", Live, List;
    /// The TCP port, or 0 for none.
    port: u16 = "6379", Live, Int(0, 65535);
    /// The port for the dashboard, `/metrics` and `/healthz`, or 0 for none.
    http_port: u16 = "0", Startup, Int(0, 65535);
    /// The addresses that `http-port` listens on. `*` is every IPv4 address.
    http_bind: Vec<String> = "127.0.0.1", Startup, List;
    /// The path of a Unix socket to listen on.
    unixsocket: String = "", Startup, Text;
    /// The Unix socket's permissions, in octal, or 0 to follow the umask.
    unixsocketperm: u32 = "0", Startup, Octal;
    /// Connections that may wait to be accepted.
    tcp_backlog: i32 = "511", Startup, Int(0, I32);
    /// Seconds of silence before TCP checks that a client is still there, or 0 for never.
    tcp_keepalive: u64 = "300", Live, Int(0, I32);
    /// Without a password, refuse clients that are not on this machine.
    protected_mode: bool = "yes", Live, YesNo;
    /// The default user's password, which clients must give with AUTH or HELLO.
    requirepass: String = "", Live, Text;
    /// A file of users, to read at startup and with ACL LOAD, and to write with ACL SAVE.
    aclfile: String = "", Startup, Text;
    /// The channels that a new user has: none with `resetchannels`, or `allchannels`.
    acl_pubsub_default: bool = "resetchannels", Live, OneOf(&[("allchannels", true), ("resetchannels", false)]);
    /// Entries that ACL LOG keeps.
    acllog_max_len: usize = "128", Live, Int(0, i64::MAX);
    /// Workers, each of which runs commands. 0 is one for each core that the process may use.
    io_threads: usize = "0", Startup, Int(0, 128);
    /// The number of databases.
    databases: usize = "16", Startup, Int(1, 65536);

    /// The TCP port for TLS, or 0 for none.
    tls_port: u16 = "0", Live, Int(0, 65535);
    /// The server's certificate, followed by any that lead to its authority, in PEM form.
    tls_cert_file: String = "", Live, Text;
    /// The certificate's private key, in PEM form.
    tls_key_file: String = "", Live, Text;
    /// The key's password, if it is encrypted.
    tls_key_file_pass: String = "", Live, Text;
    /// Use TLS for the link to a primary, and for MIGRATE.
    tls_replication: bool = "no", Live, YesNo;
    /// The certificate to show there, in place of the server's own.
    tls_client_cert_file: String = "", Live, Text;
    /// Its private key.
    tls_client_key_file: String = "", Live, Text;
    /// That key's password, if it is encrypted.
    tls_client_key_file_pass: String = "", Live, Text;
    /// The certificates of the authorities to trust.
    tls_ca_cert_file: String = "", Live, Text;
    /// A directory of such certificates, named by `openssl rehash`.
    tls_ca_cert_dir: String = "", Live, Text;
    /// Whether clients must show a certificate: `yes`, `no` or `optional`.
    tls_auth_clients: ClientCertificates = "yes", Live, OneOf(&[
        ("no", ClientCertificates::No),
        ("yes", ClientCertificates::Yes),
        ("optional", ClientCertificates::Optional),
    ]);
    /// With `CN`, a client starts as the user that its certificate's common name names. `off` leaves that to AUTH.
    tls_auth_clients_user: bool = "off", Live, OneOf(&[("CN", true), ("off", false)]);
    /// `TLSv1.2`, `TLSv1.3`, or empty for both.
    tls_protocols: Vec<String> = "", Live, List;
    /// The cipher suites of TLS 1.2, as an OpenSSL list, or empty for all.
    tls_ciphers: String = "", Live, Text;
    /// The cipher suites of TLS 1.3, with colons between, or empty for all.
    tls_ciphersuites: String = "", Live, Text;
    /// Pick a cipher suite by the server's order, not the client's.
    tls_prefer_server_ciphers: bool = "no", Live, YesNo;
    /// Let clients resume sessions, which makes reconnecting cheaper.
    tls_session_caching: bool = "yes", Live, YesNo;
    /// The most sessions that are kept for that. 0, or more than 131,072, means 131,072.
    tls_session_cache_size: usize = "20480", Live, Int(0, I32);
    /// Seconds for which a session can be resumed.
    tls_session_cache_timeout: u64 = "300", Live, Int(0, I32);

    /// The memory limit, or 0 for none. At startup it may be a share of the container's or machine's memory, such as
    /// `75%`. Under a container or address-space limit, the default is a size that fits.
    maxmemory: usize = "0", Live, SizeOrShare;
    /// What happens at the limit: `noeviction`; `allkeys-` or `volatile-` with `adaptive`, `lru`, `lrm`, `lfu` or
    /// `random`; or `volatile-ttl`.
    maxmemory_policy: Policy = "noeviction", Live, OneOf(POLICIES);
    /// The least number of keys that are looked at for each eviction.
    maxmemory_samples: usize = "5", Live, Int(1, 64);
    /// How long each slice of eviction runs after the limit is lowered: 50 µs a step up to 10, then 15% more a step.
    /// 100 does it all at once.
    maxmemory_eviction_tenacity: u32 = "10", Live, Int(0, 100);
    /// The bound on all client buffers together: `auto`, a size, a share of `maxmemory` such as `5%`, or 0 for none.
    maxmemory_clients: ClientMemory = "auto", Live, ClientMemorySyntax;
    /// The higher this is, the more hits it takes to raise a key's LFU counter.
    lfu_log_factor: u32 = "10", Live, Int(0, I32);
    /// Idle minutes that lower a key's LFU counter by one, or 0 for never.
    lfu_decay_time: u32 = "1", Live, Int(0, I32);
    /// Measure the traffic, for MEMORY CURVE, ADVISE, WHY and PREFIXES and the causes of misses in INFO.
    memory_insight: bool = "yes", Startup, YesNo;

    /// How unread keys are expired: `deadline` wakes at the earliest deadline, and `sampled` is Redis's classic cycle.
    active_expire_strategy: ExpireStrategy = "deadline", Live,
        OneOf(&[("deadline", ExpireStrategy::Deadline), ("sampled", ExpireStrategy::Sampled)]);
    /// Cycles a second of the `sampled` strategy, from 1 to 500.
    hz: u64 = "10", Live, Clamped(1, 500);
    /// The keyspace events to publish, in Redis's letters, such as `Ex` for expiries.
    notify_keyspace_events: Events = "", Live, EventLetters;

    /// When to save a snapshot: pairs of seconds and changes, both of which must have passed. `""` is never.
    save: SavePoints = "3600 1 300 100 60 10000", Live, SavePointsSyntax;
    /// The snapshot's name in `dir`.
    dbfilename: String = "dump.rdb", Protected, FileName;
    /// Refuse writes while the last snapshot has failed.
    stop_writes_on_bgsave_error: bool = "yes", Live, YesNo;
    /// Log every change to the AOF, and load that at startup.
    appendonly: bool = "no", Live, YesNo;
    /// When the AOF is synced to disk: `always` (before any reply), `everysec` or `no`.
    appendfsync: Fsync = "everysec", Live,
        OneOf(&[("everysec", Fsync::EverySecond), ("always", Fsync::Always), ("no", Fsync::Never)]);
    /// The AOF's folder in `dir`.
    appenddirname: String = "appendonlydir", Startup, FileName;
    /// How the names of the AOF's files start.
    appendfilename: String = "appendonly.aof", Startup, FileName;
    /// The growth of the AOF, in percent, at which it is rewritten, or 0 for never.
    auto_aof_rewrite_percentage: u64 = "100", Live, Int(0, I32);
    /// The size below which the AOF is not rewritten unasked.
    auto_aof_rewrite_min_size: usize = "64mb", Live, Size(0, i64::MAX);
    /// Start from an AOF whose last command is incomplete, and cut that off.
    aof_load_truncated: bool = "yes", Live, YesNo;
    /// Seconds that a shutdown waits for replicas to catch up.
    shutdown_timeout: u64 = "10", Live, Int(0, I32);
    /// What SIGTERM does: `default`, or options of SHUTDOWN.
    shutdown_on_sigterm: Manner = "default", Live, MannerSyntax;
    /// The same for SIGINT.
    shutdown_on_sigint: Manner = "default", Live, MannerSyntax;

    /// The host and port of the primary to follow. REPLICAOF changes it.
    replicaof: Option<Address> = "", Startup, AddressSyntax;
    /// The password to give the primary.
    masterauth: String = "", Live, Text;
    /// The user to give the primary, if not the default one.
    masteruser: String = "", Live, Text;
    /// Refuse clients' writes on a replica.
    replica_read_only: bool = "yes", Live, YesNo;
    /// Answer reads on a replica that has lost its primary.
    replica_serve_stale_data: bool = "yes", Live, YesNo;
    /// Sentinel promotes the replica with the lowest, and never one with 0.
    replica_priority: u32 = "100", Live, Int(0, I32);
    /// Whether Sentinel lists this replica.
    replica_announced: bool = "yes", Live, YesNo;
    /// The address that the primary reports for this replica, if not the one it sees.
    replica_announce_ip: String = "", Live, Text;
    /// The port that the primary reports for this replica, or 0 for `port`.
    replica_announce_port: u16 = "0", Live, Int(0, 65535);
    /// How much of the recent stream is kept, for replicas that reconnect. It counts against `maxmemory`.
    repl_backlog_size: usize = "1mb", Live, Size(1, i64::MAX);
    /// Seconds without replicas after which the backlog is freed, or 0 for never.
    repl_backlog_ttl: u64 = "3600", Live, Int(0, I32);
    /// Seconds between a primary's signs of life.
    repl_ping_replica_period: u64 = "10", Live, Int(1, I32);
    /// Seconds of silence after which either side drops a replication link.
    repl_timeout: u64 = "60", Live, Int(1, I32);
    /// Refuse writes with fewer replicas in touch than this.
    min_replicas_to_write: usize = "0", Live, Int(0, I32);
    /// Seconds since its last answer for which a replica counts as in touch.
    min_replicas_max_lag: u64 = "10", Live, Int(0, I32);

    /// The most clients at once.
    maxclients: usize = "10000", Live, Int(1, I32);
    /// Idle seconds after which a client is closed, or 0 for never. Subscribers and blocked clients stay.
    timeout: u64 = "0", Live, Int(0, I32);
    /// For each class of client: the unsent bytes at which it is closed, and those at which it is closed after so many
    /// seconds.
    client_output_buffer_limit: OutputLimits = "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60",
        Live, OutputLimitsSyntax;
    /// The most input, with queued commands, that one client may have waiting.
    client_query_buffer_limit: usize = "1gb", Live, Size(MB, 3072 * MB);
    /// The longest argument, and the longest string.
    proto_max_bulk_len: usize = "512mb", Live, Size(MB, 3072 * MB);
    /// The most keys remembered for client-side caching, or 0 for no bound.
    tracking_table_max_keys: usize = "1000000", Live, Int(0, i64::MAX);
    /// Milliseconds that a script runs before other clients are told BUSY, or 0 for never.
    busy_reply_threshold: u64 = "5000", Live, Int(0, i64::MAX);
    /// The size at which a HyperLogLog turns from sparse to dense.
    hll_sparse_max_bytes: usize = "3000", Live, Size(0, i64::MAX);
    /// The most entries in one block of a stream, which is what `~` trims by, or 0 for no bound.
    stream_node_max_entries: usize = "100", Live, Int(0, i64::MAX);
    /// The most bytes in one block of a stream, or 0 for no bound.
    stream_node_max_bytes: usize = "4096", Live, Size(0, i64::MAX);

    /// Microseconds from which a command goes in the slow log, or -1 for none.
    slowlog_log_slower_than: i64 = "10000", Live, Int(-1, i64::MAX);
    /// Entries that the slow log keeps.
    slowlog_max_len: usize = "128", Live, Int(0, i64::MAX);
    /// Milliseconds from which an event is recorded for LATENCY, or 0 for none.
    latency_monitor_threshold: u64 = "0", Live, Int(0, i64::MAX);
    /// Keep a histogram of each command's durations.
    latency_tracking: bool = "yes", Live, YesNo;
    /// The percentiles that `INFO latencystats` shows.
    latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9", Live, List;
    /// Who may use DEBUG: `no`, `yes` or `local`.
    enable_debug_command: Allowed = "no", Startup, OneOf(ALLOWED);
    /// Who may change `dir` with CONFIG SET: `no`, `yes` or `local`.
    enable_protected_configs: Allowed = "no", Startup, OneOf(ALLOWED);

    /// How much to log: `debug`, `verbose`, `notice`, `warning` or `nothing`.
    loglevel: LogLevel = "notice", Live, OneOf(&[
        ("debug", LogLevel::Debug),
        ("verbose", LogLevel::Verbose),
        ("notice", LogLevel::Notice),
        ("warning", LogLevel::Warning),
        ("nothing", LogLevel::Nothing),
    ]);
    /// The file to log to, or empty for standard output.
    logfile: String = "", Startup, Text;
    /// The working directory.
    dir: String = ".", Protected, Text;
    /// Run in the background.
    daemonize: bool = "no", Startup, YesNo;
    /// A file that holds the process identifier while the server runs.
    pidfile: String = "", Startup, Text;
    /// Tell systemd when the server is ready: `no`, `systemd` or `auto`.
    supervised: Supervisor = "no", Startup,
        OneOf(&[("no", Supervisor::None), ("systemd", Supervisor::Systemd), ("auto", Supervisor::Auto)]);
}
