//! The limits in docs/limits.md. Each is tried on a server that has a cap on its memory and its processor time.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use ebb_rdb::{Version, payload};
use ebb_resp::{Frame, Reply};
use redis::InfoDict;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use crate::server::{Client, PATIENCE, Server, eventually, folder, refusal};

const MB: usize = 1 << 20;
const MOST: &str = "9223372036854775807";

/// The kernel stops the server at 700 MB of address space or 20 seconds of processor time. At the end it must still
/// answer, and never have had 200 MB resident.
struct Capped(Server);

impl Capped {
    fn new() -> Self {
        Self::with("")
    }

    fn with(arguments: &str) -> Self {
        let arguments = format!("--io-threads 2 --maxmemory 64mb {arguments}");
        Self(Server::start_in(folder(&[]), "ulimit -v 700000; ulimit -t 20", &arguments))
    }

    fn socket(&self) -> TcpStream {
        let socket = TcpStream::connect(("127.0.0.1", self.0.port)).unwrap();
        socket.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        socket
    }

    /// Sends bytes on a new connection, and returns the last reply.
    fn send(&self, bytes: &[u8]) -> String {
        let (mut socket, mut received) = (self.socket(), Vec::new());
        // After a protocol error the server hangs up, perhaps before it has been sent everything.
        _ = socket.write_all(&[bytes, b"QUIT\r\n"].concat());
        _ = socket.read_to_end(&mut received);
        let mut rest = received.strip_suffix(b"+OK\r\n").unwrap_or(&received);
        std::iter::from_fn(|| Frame::read(&mut rest).ok()).last().expect("a reply has come").to_string()
    }

    /// Commands have line ends between them, and words have spaces.
    #[track_caller]
    fn gives(&self, commands: &str, start: &str) {
        let mut requests = Reply::default();
        commands.lines().for_each(|command| requests.bulks(command.split(' ').collect::<Vec<_>>()));
        let reply = self.send(requests.as_bytes());
        assert!(reply.starts_with(start), "{commands:.60} gave {reply:.200}");
    }

    #[track_caller]
    fn script_gives(&self, script: &str, part: &str) {
        let mut request = Reply::default();
        request.bulks(["EVAL", script, "0"]);
        let reply = self.send(request.as_bytes());
        assert!(reply.contains(part), "{script:.60} gave {reply:.200}");
    }
}

impl Drop for Capped {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.gives("PING", "PONG");
            assert!(self.0.memory("VmHWM:") < 200 * MB, "{} MB", self.0.memory("VmHWM:") / MB);
        }
    }
}

/// The words that `word` makes of the numbers below `count`.
fn numbered(count: usize, word: impl Fn(usize) -> String) -> String {
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn requests_are_bounded_in_count_and_length() {
    let server = Capped::with("--client-query-buffer-limit 2mb");
    for (request, error) in [
        (b"*2147483648\r\n".to_vec(), "invalid multibulk length"),
        (b"*1\r\n$536870913\r\n".to_vec(), "invalid bulk length"),
        (vec![b'x'; 65_537], "too big inline request"),
    ] {
        assert_eq!(server.send(&request), format!("-ERR Protocol error: {error}"));
    }
    server.gives(&format!("MULTI{}", format!("\nSET k {}", "x".repeat(MB)).repeat(3)), "");
    assert_eq!(server.0.connect().info("client_query_buffer_limit_disconnections"), 1);
}

#[test]
fn declared_lengths_take_no_memory() {
    let server = Capped::new();
    let mut sockets: Vec<_> = (0..200).map(|_| server.socket()).collect();
    sockets.iter_mut().for_each(|socket| socket.write_all(b"*2147483647\r\n$536870912\r\nx").unwrap());
    let mut client = server.0.connect();
    eventually(|| client.get::<String>("CLIENT LIST").matches(" tot-net-in=26 ").count() == 200);
    assert!(client.info("used_memory") < 8 * MB);
}

#[test]
fn strangers_hold_a_few_kilobytes_each() {
    let server = Capped::new();
    let mut client = server.0.connect();
    client.run("CONFIG SET requirepass secret");
    let (before, request) = (client.info("used_memory"), format!("*2\r\n$4\r\nAUTH\r\n$4000\r\n{}", "x".repeat(3979)));
    let mut sockets: Vec<_> = (0..500).map(|_| server.socket()).collect();
    sockets.iter_mut().for_each(|socket| socket.write_all(request.as_bytes()).unwrap());
    eventually(|| client.get::<String>("CLIENT LIST").matches(" tot-net-in=4000 ").count() == 500);
    eventually(|| client.info("used_memory") < before + 500 * 8192);
    client.run("ACL SETUSER default nopass");
}

#[test]
fn a_reply_cannot_dwarf_the_data_that_it_is_made_of() {
    let server = Capped::new();
    server.gives(&format!("SADD set a\nHSET hash a b\nZADD zset 1 a\nSET large {}", "x".repeat(MB)), "OK");
    server.gives(&format!("RPUSH list{}", " a".repeat(10_000)), "10000");
    for commands in [
        format!("SRANDMEMBER set -{MOST}"),
        "SRANDMEMBER set -70000000".into(),
        "HRANDFIELD hash -4000000000000000000 WITHVALUES".into(),
        "ZRANDMEMBER zset -4000000000".into(),
        format!("MGET{}", " large".repeat(100_000)),
        format!("MULTI{}\nEXEC", "\nGET large".repeat(1000)),
        format!("SORT list ALPHA{}", " GET #".repeat(10_000)),
        format!("COMMAND INFO{}", " client".repeat(300_000)),
        format!(
            "CLIENT SETNAME {}\nCLIENT LIST ID{}",
            "x".repeat(4096),
            format!(" {}", numbered(20, |id| id.to_string())).repeat(50_000)
        ),
    ] {
        server.gives(&commands, "-ERR the reply is too large");
    }
    server.gives("RENAME large weight-a\nSORT list ALPHA BY weight-* LIMIT 0 1", "-ERR the weights are too");
}

#[test]
fn a_huge_count_costs_no_more_than_the_value_that_it_is_for() {
    let server = Capped::new();
    server.gives("RPUSH l a\nSADD s a\nZADD z 1 a\nGEOADD g 0 0 a\nXADD x 1 a b\nXGROUP CREATE x readers 0", "OK");
    for (command, start) in [
        ("SRANDMEMBER s MOST", "[a]"),
        ("SPOP s MOST", "[a]"),
        ("LPOS l a COUNT MOST", "[0]"),
        ("LPOP l MOST", "[a]"),
        ("ZPOPMIN z MOST", "[a, 1]"),
        ("SCAN 0 COUNT MOST MATCH g", "[0, [g]]"),
        ("XRANGE x - + COUNT MOST", "[[1-0"),
        ("XAUTOCLAIM x readers me 0 0 COUNT 288230376151711744", "[0-0"),
        ("GEOSEARCH g FROMLONLAT 0 0 BYRADIUS 1e300 km COUNT MOST", "[a]"),
        ("ZUNION MOST z", "-ERR"),
        ("LMPOP MOST l LEFT", "-ERR"),
        ("HEXPIRE h 1 FIELDS MOST a", "-ERR"),
        ("EVAL return MOST", "-ERR"),
    ] {
        server.gives(&command.replace("MOST", MOST), start);
    }
}

#[test]
fn an_offset_is_checked_before_a_string_grows_to_it() {
    let server = Capped::new();
    for command in ["SETRANGE k 536870911 x", "SETBIT k 4294967295 1", "BITFIELD k SET u8 4294967280 1"] {
        server.gives(command, "-OOM");
    }
    server.gives("SETRANGE k 536870912 x", "-ERR string exceeds");
    server.gives(&format!("SETRANGE k {MOST} x"), "-ERR string exceeds");
    server.gives("SETBIT k 4294967296 1", "-ERR bit offset");
    server.gives(&format!("INCRBYFLOAT k 0.{}", "1".repeat(5200)), "-ERR value is not a valid float");
    server.gives("EXISTS k", "0");
}

#[test]
fn lcs_is_bounded_by_the_product_of_its_lengths() {
    let server = Capped::new();
    server.gives("SETRANGE a 11000 x\nSETRANGE b 11000 x\nLCS a b LEN", "11001");
    server.gives("SETRANGE a 12000 x\nSETRANGE b 12000 x\nLCS a b LEN", "-ERR Insufficient memory");
}

#[test]
fn a_pattern_cannot_backtrack_for_long() {
    let server = Capped::new();
    server.gives(&format!("SET {} 1", "a".repeat(300_000)), "OK");
    let (long, class) = ("a".repeat(150_000), "b".repeat(150_000));
    for pattern in ["a*".repeat(900) + "b", "*?".repeat(1001), format!("*{long}b*"), format!("*[{class}]*")] {
        server.gives(&format!("KEYS {pattern}"), "[]");
    }
}

#[test]
fn names_that_collide_in_common_hashes_are_as_quick_as_any() {
    // Pairs that collide in the multiply-by-31 and by-33 hashes, and long names that differ only in the middle.
    let pairs = |[zero, one]: [&'static str; 2]| {
        move |number: usize| (0..17).map(|bit| if number >> bit & 1 == 0 { zero } else { one }).collect::<String>()
    };
    let padded = |number| format!("{number:\0^70}");
    let (server, other) = (Capped::new(), Capped::new());
    for names in
        [numbered(100_000, pairs(["Aa", "BB"])), numbered(100_000, pairs(["Ez", "FY"])), numbered(100_000, padded)]
    {
        server.gives(&format!("FLUSHALL\nSADD set {names}"), "100000");
        server.gives(&format!("FLUSHALL\nMSET {names}\nDBSIZE"), "50000");
    }
    // No list of names can be prepared, since each start hashes differently.
    let order = |server: &Capped| {
        server.send(format!("FLUSHALL\nMSET {}\nKEYS *\n", numbered(400, |key| key.to_string())).as_bytes())
    };
    assert_ne!(order(&server), order(&other));
}

#[test]
fn a_payload_is_given_nothing_for_what_it_only_declares() {
    let server = Capped::new();
    let huge = [0x81, 0, 0, 0, 0x7f, 0xff, 0xff, 0xff, 0xff];
    let counted = [0, 1, 2, 4, 5, 14, 16, 18, 21].map(|kind| [&[kind][..], &huge, b"\x01a"].concat());
    let compressed = [&[0, 0xc3, 2, 0x80][..], &500_000_000u32.to_be_bytes(), &[0, b'x']].concat();
    for contents in counted.into_iter().chain([compressed]) {
        let mut request = Reply::default();
        request.bulks([&b"RESTORE"[..], b"k", b"0", &payload::seal(contents, Version::COMMON)]);
        assert!(server.send(request.as_bytes()).starts_with('-'));
    }
    server.gives("EXISTS k", "0");
}

#[test]
fn scripts_are_bounded_in_depth_and_memory() {
    let server = Capped::new();
    let deep = "local t = {} for i = 1, 100000 do t = {t} end";
    for (script, part) in [
        (format!("{deep} return t"), "reached lua stack limit"),
        (format!("{deep} return cjson.encode(t)"), "excessive nesting"),
        (format!("{deep} return #cmsgpack.pack(t)"), "17"),
        ("return cjson.decode(('['):rep(1e6))".into(), "too many nested"),
        (r"return cmsgpack.unpack(('\145'):rep(1e6))".into(), "too many nested"),
        (r"return cmsgpack.unpack(('\1'):rep(1e6))".into(), "too many return values"),
        ("local function f() return 1 + f() end f()".into(), "stack overflow"),
        (format!("return {}", "(".repeat(100_000)), "too many syntax levels"),
        ("local t = {} for i = 1, 1e9 do t[i] = {} end".into(), "not enough memory"),
    ] {
        server.script_gives(&script, part);
    }
}

#[test]
fn cached_scripts_and_functions_are_bounded_in_number() {
    let server = Capped::new();
    server.gives(&(0..600).map(|number| format!("EVAL return({number}) 0\n")).collect::<String>(), "599");
    assert_eq!(server.0.connect().info("number_of_cached_scripts"), 500);
    let library = "#!lua name=many\nfor i = 1, 10001 do redis.register_function('f' .. i, function() end) end";
    let loaded = redis::cmd("FUNCTION").arg("LOAD").arg(library).exec(&mut server.0.connect().0);
    assert!(loaded.unwrap_err().to_string().contains("too many"));
}

#[test]
fn what_a_client_can_register_is_bounded() {
    let server = Capped::new();
    server.gives(&format!("CLIENT SETNAME {}", "x".repeat(4097)), "-ERR Client names cannot be longer");
    let prefixes = |count| numbered(count, |number| format!("PREFIX {number}:"));
    server.gives(&format!("CLIENT TRACKING ON BCAST {}\nPING", prefixes(10_000)), "PONG");
    server.gives(&format!("CLIENT TRACKING ON BCAST {}", prefixes(10_001)), "-ERR A client may track at most");
    let patterns = |count| numbered(count, |number| format!("~{number}"));
    server.gives(&format!("ACL SETUSER u {}\nACL SETUSER u &a &b", patterns(9995)), "-ERR A user may have at most");
    server.gives(&format!("ACL SETUSER v ( {} )", patterns(500_000)), "-ERR A user may have at most");
    server.gives("CONFIG SET maxmemory 1\nPING", "PONG");
    eventually(|| server.send(b"SET k v\nPING\nSET j v\n").starts_with("-OOM"));
    server.gives(&format!("WATCH {}\nWATCH one-more", patterns(1000)), "-OOM");
}

#[test]
fn records_keep_a_bounded_part_of_what_they_are_given() {
    let server = Capped::with("--slowlog-log-slower-than 0");
    let mut client = server.0.connect();
    for number in 0..200 {
        client.run(&format!("EXISTS{}", format!(" {}", "x".repeat(1000)).repeat(100)));
        client.attempt::<()>(&format!("AUTH {number}{} x", "x".repeat(100_000))).unwrap_err();
        client.attempt::<()>(&format!("EVAL return{{err='CODE{number}\\32x'}} 0")).unwrap_err();
    }
    for (command, most) in [("SLOWLOG GET -1", 128 * 32 * 200), ("ACL LOG 1000", 128 * 1500)] {
        assert!(server.send(format!("{command}\n").as_bytes()).len() < most, "{command}");
    }
    assert_eq!(client.get::<String>("INFO errorstats").matches("errorstat_").count(), 128);
}

#[test]
fn a_config_file_is_bounded_in_size() {
    let large = "# a comment\n".repeat(17 * MB / 12);
    assert!(refusal(&[("large.conf", &large)], &["large.conf"]).contains("may be up to 16 MB"));
}

#[test]
fn without_descriptors_it_rests_serves_those_it_has_and_recovers() {
    let server = Capped::new();
    let (mut client, pid) = (server.0.connect(), Pid::from_child(&server.0.child));
    let set_limit = |files| {
        prlimit(Some(pid), Resource::Nofile, Rlimit { current: Some(files), ..getrlimit(Resource::Nofile) }).unwrap()
    };
    let processor_time = |client: &mut Client| {
        let info = client.get::<InfoDict>("INFO");
        info.get::<f64>("used_cpu_sys").unwrap() + info.get::<f64>("used_cpu_user").unwrap()
    };
    client.run("PING");
    set_limit(3);
    let mut waiting = server.socket();
    waiting.write_all(b"PING\r\nQUIT\r\n").unwrap();
    let before = processor_time(&mut client);
    std::thread::sleep(Duration::from_secs(1));
    assert!(processor_time(&mut client) - before < 0.15);
    assert_eq!(client.info("total_connections_received"), 1);

    set_limit(256);
    let mut replies = String::new();
    waiting.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "+PONG\r\n+OK\r\n");
}

#[test]
fn clients_beyond_the_limit_on_files_are_told_so() {
    let server = Server::start_in(folder(&[]), "ulimit -n 100", "--io-threads 2");
    assert!(server.log.contains("because of the limit on open files"));
    let url = format!("redis://127.0.0.1:{}", server.port);
    let mut served = Vec::new();
    let error = std::iter::repeat_with(|| Client::open(&url).and_then(|mut it| it.attempt::<()>("PING").map(|()| it)))
        .find_map(|client| client.map(|client| served.push(client)).err());
    assert!(
        error.is_some() && served[0].info("rejected_connections") == 1 && served.len() == served[0].info("maxclients")
    );
}
