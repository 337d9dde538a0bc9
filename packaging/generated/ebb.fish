# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_ebb_global_optspecs
    string join \n v/version bind= port= http-port= http-bind= unixsocket= unixsocketperm= tcp-backlog= tcp-keepalive= protected-mode= requirepass= aclfile= acl-pubsub-default= acllog-max-len= io-threads= databases= tls-port= tls-cert-file= tls-key-file= tls-key-file-pass= tls-replication= tls-client-cert-file= tls-client-key-file= tls-client-key-file-pass= tls-ca-cert-file= tls-ca-cert-dir= tls-auth-clients= tls-auth-clients-user= tls-protocols= tls-ciphers= tls-ciphersuites= tls-prefer-server-ciphers= tls-session-caching= tls-session-cache-size= tls-session-cache-timeout= maxmemory= maxmemory-policy= maxmemory-samples= maxmemory-eviction-tenacity= maxmemory-clients= lfu-log-factor= lfu-decay-time= memory-insight= active-expire-strategy= hz= notify-keyspace-events= save= dbfilename= stop-writes-on-bgsave-error= appendonly= appendfsync= appenddirname= appendfilename= auto-aof-rewrite-percentage= auto-aof-rewrite-min-size= aof-load-truncated= shutdown-timeout= shutdown-on-sigterm= shutdown-on-sigint= replicaof= masterauth= masteruser= replica-read-only= replica-serve-stale-data= replica-priority= replica-announced= replica-announce-ip= replica-announce-port= repl-backlog-size= repl-backlog-ttl= repl-ping-replica-period= repl-timeout= min-replicas-to-write= min-replicas-max-lag= maxclients= timeout= client-output-buffer-limit= client-query-buffer-limit= proto-max-bulk-len= tracking-table-max-keys= busy-reply-threshold= hll-sparse-max-bytes= stream-node-max-entries= stream-node-max-bytes= slowlog-log-slower-than= slowlog-max-len= latency-monitor-threshold= latency-tracking= latency-tracking-info-percentiles= enable-debug-command= enable-protected-configs= loglevel= logfile= dir= daemonize= pidfile= supervised= h/help
end

function __fish_ebb_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_ebb_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_ebb_using_subcommand
    set -l cmd (__fish_ebb_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l bind -d 'The addresses to listen on' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l port -d 'The TCP port, or 0 for none' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l http-port -d 'The port for the dashboard, /metrics and /healthz, or 0 for none' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l http-bind -d 'The addresses that http-port listens on' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l unixsocket -d 'The path of a Unix socket to listen on' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l unixsocketperm -d 'The Unix socket\'s permissions, in octal, or 0 to follow the umask' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tcp-backlog -d 'Connections that may wait to be accepted' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tcp-keepalive -d 'Seconds of silence before TCP checks that a client is still there, or 0 for never' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l protected-mode -d 'Without a password, refuse clients that are not on this machine' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l requirepass -d 'The default user\'s password, which clients must give with AUTH or HELLO' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l aclfile -d 'A file of users, to read at startup and with ACL LOAD, and to write with ACL SAVE' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l acl-pubsub-default -d 'The channels that a new user has: none with resetchannels, or allchannels' -r -f -a "allchannels\t''
resetchannels\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l acllog-max-len -d 'Entries that ACL LOG keeps' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l io-threads -d 'Workers, each of which runs commands' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l databases -d 'The number of databases' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-port -d 'The TCP port for TLS, or 0 for none' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-cert-file -d 'The server\'s certificate, followed by any that lead to its authority, in PEM form' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-key-file -d 'The certificate\'s private key, in PEM form' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-key-file-pass -d 'The key\'s password, if it is encrypted' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-replication -d 'Use TLS for the link to a primary, and for MIGRATE' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-client-cert-file -d 'The certificate to show there, in place of the server\'s own' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-client-key-file -d 'Its private key' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-client-key-file-pass -d 'That key\'s password, if it is encrypted' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-ca-cert-file -d 'The certificates of the authorities to trust' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-ca-cert-dir -d 'A directory of such certificates, named by openssl rehash' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-auth-clients -d 'Whether clients must show a certificate: yes, no or optional' -r -f -a "no\t''
optional\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-auth-clients-user -d 'With CN, a client starts as the user that its certificate\'s common name names' -r -f -a "CN\t''
off\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-protocols -d 'TLSv1.2, TLSv1.3, or empty for both' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-ciphers -d 'The cipher suites of TLS 1.2, as an OpenSSL list, or empty for all' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-ciphersuites -d 'The cipher suites of TLS 1.3, with colons between, or empty for all' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-prefer-server-ciphers -d 'Pick a cipher suite by the server\'s order, not the client\'s' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-session-caching -d 'Let clients resume sessions, which makes reconnecting cheaper' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-session-cache-size -d 'The most sessions that are kept for that' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tls-session-cache-timeout -d 'Seconds for which a session can be resumed' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l maxmemory -d 'The memory limit, or 0 for none' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l maxmemory-policy -d 'What happens at the limit: noeviction; allkeys- or volatile- with adaptive, lru, lrm, lfu or random; or volatile-ttl' -r -f -a "allkeys-adaptive\t''
allkeys-lfu\t''
allkeys-lrm\t''
allkeys-lru\t''
allkeys-random\t''
noeviction\t''
volatile-adaptive\t''
volatile-lfu\t''
volatile-lrm\t''
volatile-lru\t''
volatile-random\t''
volatile-ttl\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l maxmemory-samples -d 'The least number of keys that are looked at for each eviction' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l maxmemory-eviction-tenacity -d 'How long each slice of eviction runs after the limit is lowered: 50 µs a step up to 10, then 15% more a step' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l maxmemory-clients -d 'The bound on all client buffers together: auto, a size, a share of maxmemory such as 5%, or 0 for none' -r -f -a "5%\t''
auto\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l lfu-log-factor -d 'The higher this is, the more hits it takes to raise a key\'s LFU counter' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l lfu-decay-time -d 'Idle minutes that lower a key\'s LFU counter by one, or 0 for never' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l memory-insight -d 'Measure the traffic, for MEMORY CURVE, ADVISE, WHY and PREFIXES and the causes of misses in INFO' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l active-expire-strategy -d 'How unread keys are expired: deadline wakes at the earliest deadline, and sampled is Redis\'s classic cycle' -r -f -a "deadline\t''
sampled\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l hz -d 'Cycles a second of the sampled strategy, from 1 to 500' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l notify-keyspace-events -d 'The keyspace events to publish, in Redis\'s letters, such as Ex for expiries' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l save -d 'When to save a snapshot: pairs of seconds and changes, both of which must have passed' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l dbfilename -d 'The snapshot\'s name in dir' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l stop-writes-on-bgsave-error -d 'Refuse writes while the last snapshot has failed' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l appendonly -d 'Log every change to the AOF, and load that at startup' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l appendfsync -d 'When the AOF is synced to disk: always (before any reply), everysec or no' -r -f -a "always\t''
everysec\t''
no\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l appenddirname -d 'The AOF\'s folder in dir' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l appendfilename -d 'How the names of the AOF\'s files start' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l auto-aof-rewrite-percentage -d 'The growth of the AOF, in percent, at which it is rewritten, or 0 for never' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l auto-aof-rewrite-min-size -d 'The size below which the AOF is not rewritten unasked' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l aof-load-truncated -d 'Start from an AOF whose last command is incomplete, and cut that off' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l shutdown-timeout -d 'Seconds that a shutdown waits for replicas to catch up' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l shutdown-on-sigterm -d 'What SIGTERM does: default, or options of SHUTDOWN' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l shutdown-on-sigint -d 'The same for SIGINT' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replicaof -d 'The host and port of the primary to follow' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l masterauth -d 'The password to give the primary' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l masteruser -d 'The user to give the primary, if not the default one' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replica-read-only -d 'Refuse clients\' writes on a replica' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replica-serve-stale-data -d 'Answer reads on a replica that has lost its primary' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replica-priority -d 'Sentinel promotes the replica with the lowest, and never one with 0' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replica-announced -d 'Whether Sentinel lists this replica' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replica-announce-ip -d 'The address that the primary reports for this replica, if not the one it sees' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l replica-announce-port -d 'The port that the primary reports for this replica, or 0 for port' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l repl-backlog-size -d 'How much of the recent stream is kept, for replicas that reconnect' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l repl-backlog-ttl -d 'Seconds without replicas after which the backlog is freed, or 0 for never' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l repl-ping-replica-period -d 'Seconds between a primary\'s signs of life' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l repl-timeout -d 'Seconds of silence after which either side drops a replication link' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l min-replicas-to-write -d 'Refuse writes with fewer replicas in touch than this' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l min-replicas-max-lag -d 'Seconds since its last answer for which a replica counts as in touch' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l maxclients -d 'The most clients at once' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l timeout -d 'Idle seconds after which a client is closed, or 0 for never' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l client-output-buffer-limit -d 'For each class of client: the unsent bytes at which it is closed, and those at which it is closed after so many seconds' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l client-query-buffer-limit -d 'The most input, with queued commands, that one client may have waiting' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l proto-max-bulk-len -d 'The longest argument, and the longest string' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l tracking-table-max-keys -d 'The most keys remembered for client-side caching, or 0 for no bound' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l busy-reply-threshold -d 'Milliseconds that a script runs before other clients are told BUSY, or 0 for never' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l hll-sparse-max-bytes -d 'The size at which a HyperLogLog turns from sparse to dense' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l stream-node-max-entries -d 'The most entries in one block of a stream, which is what ~ trims by, or 0 for no bound' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l stream-node-max-bytes -d 'The most bytes in one block of a stream, or 0 for no bound' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l slowlog-log-slower-than -d 'Microseconds from which a command goes in the slow log, or -1 for none' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l slowlog-max-len -d 'Entries that the slow log keeps' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l latency-monitor-threshold -d 'Milliseconds from which an event is recorded for LATENCY, or 0 for none' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l latency-tracking -d 'Keep a histogram of each command\'s durations' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l latency-tracking-info-percentiles -d 'The percentiles that INFO latencystats shows' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l enable-debug-command -d 'Who may use DEBUG: no, yes or local' -r -f -a "local\t''
no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l enable-protected-configs -d 'Who may change dir with CONFIG SET: no, yes or local' -r -f -a "local\t''
no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l loglevel -d 'How much to log: debug, verbose, notice, warning or nothing' -r -f -a "debug\t''
nothing\t''
notice\t''
verbose\t''
warning\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l logfile -d 'The file to log to, or empty for standard output' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l dir -d 'The working directory' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l daemonize -d 'Run in the background' -r -f -a "no\t''
yes\t''"
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l pidfile -d 'A file that holds the process identifier while the server runs' -r
complete -c ebb -n "not __fish_seen_subcommand_from replay check" -l supervised -d 'Tell systemd when the server is ready: no, systemd or auto' -r -f -a "auto\t''
no\t''
systemd\t''"
complete -c ebb -n "__fish_ebb_needs_command" -s v -l version -d 'Print version'
complete -c ebb -n "__fish_ebb_needs_command" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ebb -n "__fish_ebb_needs_command" -a "replay" -d 'Run a trace through the engine in virtual time, to compare policies and sizes'
complete -c ebb -n "__fish_ebb_needs_command" -a "check" -d 'Say whether config files, snapshots and AOFs would load, and if not, why'
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l sizes -d 'The values of maxmemory to try, such as 64mb,256mb' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l policies -d 'The values of maxmemory-policy to try, or all' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l plot -d 'Draw miss ratio against memory in this SVG file' -r -F
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l format -d 'The kind of trace [default: told from its first line]' -r -f -a "keys\t'One key a line, with an optional size after a comma, tab or space'
monitor\t'The output of redis-cli MONITOR'
twitter\t'The CSV of Twitter\'s cache traces'"
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l value-size -d 'The size of a value that the trace gives none for' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l ttl -d 'The time to live of a value that the trace gives none for' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l rate -d 'Requests a second, for a trace that has no times' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l set -d 'Another directive, such as maxmemory-samples=10; may be repeated' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l seed -d 'What the policies\' random choices follow from' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l threads -d 'Caches to run at once [default: one for each core]' -r
complete -c ebb -n "__fish_ebb_using_subcommand replay" -l json -d 'Print JSON, not a table'
complete -c ebb -n "__fish_ebb_using_subcommand replay" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c ebb -n "__fish_ebb_using_subcommand check" -s h -l help -d 'Print help'
