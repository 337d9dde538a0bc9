//! Snapshots and the AOF, on real files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::server::{EBB, Server, eventually, folder, refusal_in};

const DEBUG: &str = "--enable-debug-command yes";
const AOF: &str = "--appendonly yes --enable-debug-command yes";
const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";

#[test]
fn sigterm_saves_and_a_restart_drops_what_expired_meanwhile() {
    let mut server = Server::start("--maxmemory-policy allkeys-lfu --lfu-log-factor 0");
    let mut client = server.connect();
    ["SET kept 1 PXAT 4000000000000", "SET brief 1 PX 150", "GET kept", "GET kept"]
        .iter()
        .for_each(|it| client.run(it));
    kill(Pid::from_raw(server.child.id() as i32), Signal::SIGTERM).unwrap();
    assert!(server.child.wait().unwrap().success());
    assert_eq!(fs::metadata(server.path("dump.rdb")).unwrap().permissions().mode() & 0o777, 0o600);
    thread::sleep(std::time::Duration::from_millis(160));

    let server = Server::start_in(server.kill(), "", "--maxmemory-policy allkeys-lfu --lfu-decay-time 0");
    let mut client = server.connect();
    assert_eq!(client.get::<Vec<String>>("KEYS *"), ["kept"]);
    assert_eq!(client.get::<u64>("PEXPIRETIME kept"), 4_000_000_000_000);
    assert!((6..=7).contains(&client.get::<u64>("OBJECT FREQ kept")));
    assert_eq!(client.info("expired_keys"), 0);
}

#[test]
fn every_snapshot_has_the_constant_total_while_workers_move_amounts() {
    let (server, is_over) = (Server::start(&format!("--io-threads 4 {DEBUG}")), AtomicBool::new(false));
    let accounts: Vec<_> = (0..2000).map(|index| format!("account{index}")).collect();
    server.connect().run("DEBUG POPULATE 30000");
    thread::scope(|scope| {
        for seed in 0..3 {
            let (mut client, mut rng, accounts, is_over) =
                (server.connect(), fastrand::Rng::with_seed(seed), &accounts, &is_over);
            scope.spawn(move || {
                for _ in (0..1_000_000).take_while(|_| !is_over.load(Relaxed)) {
                    let [from, to] = [(); 2].map(|()| rng.choice(accounts).unwrap());
                    redis::pipe().atomic().decr(from, 7).incr(to, 7).exec(&mut client.0).unwrap();
                }
            });
        }
        let totals = [(); 12].map(|()| {
            server.connect().run("SAVE");
            let copy = folder(&[]);
            fs::copy(server.path("dump.rdb"), copy.path().join("dump.rdb")).unwrap();
            let amounts: Vec<Option<i64>> =
                Server::start_in(copy, "", "").connect().get(&format!("MGET {}", accounts.join(" ")));
            (amounts.iter().flatten().sum::<i64>(), amounts.iter().flatten().count() > 0)
        });
        is_over.store(true, Relaxed);
        assert_eq!(totals[2..], [(0, true); 10]);
    });
}

#[test]
fn a_damaged_snapshot_stops_the_start_and_is_left_as_it_is() {
    let server = Server::start("");
    ["SET first value", "RPUSH list a b c", "SAVE"].iter().for_each(|it| server.connect().run(it));
    let (path, folder) = (server.path("dump.rdb"), server.kill());
    let good = fs::read(&path).unwrap();
    let at = |text: &[u8]| good.windows(text.len()).position(|window| window == text).unwrap();
    let changed = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    for (bytes, cause) in [
        (changed(at(b"value"), b'V'), "the checksum is wrong"),
        (good[..good.len() - 12].to_vec(), "the data ends too soon"),
        (changed(at(b"list") - 2, 7), "key \"list\": values of type 7 are not supported"),
        (changed(7, b'9'), "version, 91, is newer"),
        (Vec::new(), "at offset 0"),
    ] {
        fs::write(&path, &bytes).unwrap();
        let message = refusal_in(&folder, "");
        assert!(message.contains("dump.rdb: at offset") && message.contains(cause), "{message}");
        assert_eq!(fs::read(&path).unwrap(), bytes);
    }
}

#[test]
fn a_torn_tail_is_cut_at_a_whole_transaction_and_damage_in_the_middle_is_refused() {
    let server = Server::start(AOF);
    let mut client = server.connect();
    ["SET a first", "SET b second"].iter().for_each(|it| client.run(it));
    let whole = fs::read(server.path(INCREMENT)).unwrap();
    redis::pipe().atomic().incr("x", 1).incr("y", 1).exec(&mut client.0).unwrap();
    let (path, folder) = (server.path(INCREMENT), server.kill());
    let all = fs::read(&path).unwrap();
    let zeroed = [&all[..all.len() - 20], &[0; 4000]].concat();
    for torn in (whole.len() + 1..all.len()).step_by(9).map(|len| all[..len].to_vec()).chain([zeroed]) {
        fs::write(&path, torn).unwrap();
        assert_eq!(Server::start_in(folder.clone(), "", AOF).connect().get::<usize>("DBSIZE"), 2);
        assert_eq!(fs::read(&path).unwrap(), whole);
    }
    for (old, new) in
        [("$5\r\nfirst", "$4\r\nfirst"), ("$5\r\nfirst", "$50000\r\nfirst"), ("SET\r\n$1\r\nb", "SXT\r\n$1\r\nb")]
    {
        let damaged = String::from_utf8(all.clone()).unwrap().replacen(old, new, 1);
        fs::write(&path, &damaged).unwrap();
        assert!(refusal_in(&folder, AOF).contains("incr.aof: at offset"), "{new}");
        assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
    }
    fs::remove_file(path.with_file_name("appendonly.aof.manifest")).unwrap();
    assert!(refusal_in(&folder, AOF).contains("manifest: it is missing"));
}

#[test]
fn turning_the_aof_on_keeps_the_data_at_startup_and_at_run_time() {
    let server = Server::start("");
    ["SET saved 1", "SAVE"].iter().for_each(|it| server.connect().run(it));
    let server = Server::start_in(server.kill(), "", AOF);
    let mut client = server.connect();
    ["SET logged 1", "CONFIG SET appendonly no", "SET between 1", "CONFIG SET appendonly yes"]
        .iter()
        .for_each(|it| client.run(it));
    client.rest();
    client.run("SET after 1");
    fs::remove_file(server.path("dump.rdb")).unwrap();
    assert_eq!(Server::start_in(server.kill(), "", AOF).connect().get::<usize>("EXISTS saved logged between after"), 4);
}

#[test]
fn the_single_aof_of_redis_6_loads_with_its_relative_times() {
    let aof = "*4\r\n$5\r\nSETEX\r\n$1\r\nk\r\n$3\r\n100\r\n$1\r\nv\r\n#TS:1\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n";
    let server = Server::start_in(folder(&[("appendonly.aof", aof)]), "", AOF);
    server.connect().run("INCR n");
    let server = Server::start_in(server.kill(), "", AOF);
    assert!((60..=100).contains(&server.connect().get::<i64>("TTL k")));
    assert_eq!(server.connect().get::<i64>("GET n"), 2);
}

#[test]
fn the_aof_is_rewritten_as_it_grows() {
    let server = Server::start(&format!("{AOF} --auto-aof-rewrite-min-size 20kb"));
    let mut client = server.connect();
    (0..3000).for_each(|_| client.run("INCR n"));
    eventually(|| client.info("aof_current_size") <= 20 << 10);
    client.rest();
    assert_eq!(fs::read_dir(server.path("appendonlydir")).unwrap().count(), 4);
    assert_eq!(Server::start_in(server.kill(), "", AOF).connect().get::<usize>("GET n"), 3000);
}

#[test]
fn a_file_that_cannot_grow_refuses_writes_and_loses_none_that_was_acknowledged() {
    let server = Server::start_in(folder(&[]), "ulimit -f 64", AOF);
    let mut client = server.connect();
    let value = "x".repeat(1000);
    let acknowledged =
        (0..1000).take_while(|index| client.attempt::<()>(&format!("SET k{index} {value}")).is_ok()).count();
    let mut client = server.connect();
    assert!(client.error("SET more 1").starts_with("MISCONF Errors writing to the AOF"));
    assert_eq!(client.get::<String>("GET k0"), value);
    assert_eq!(Server::start_in(server.kill(), "", AOF).connect().get::<usize>("DBSIZE"), acknowledged);
}

#[test]
fn a_failed_save_refuses_writes_until_one_succeeds() {
    let server = Server::start("");
    let mut client = server.connect();
    fs::create_dir(server.path("dump.rdb")).unwrap();
    assert!(client.error("SAVE").contains("dump.rdb"));
    assert!(client.error("SET k v").starts_with("MISCONF"));
    assert!(client.error("SHUTDOWN").contains("Errors trying to SHUTDOWN"));
    fs::remove_dir(server.path("dump.rdb")).unwrap();
    eventually(|| client.attempt::<()>("SAVE").is_ok());
    client.run("SET k v");
}

#[test]
fn two_servers_cannot_share_files() {
    let folder = std::sync::Arc::new(folder(&[]));
    let _first = Server::start_in(folder.clone(), "", AOF);
    assert!(refusal_in(&folder, "").contains("dump.rdb: another server is using it"));
    assert!(refusal_in(&folder, "--dbfilename other.rdb --appendonly yes").contains("another server is using it"));
    assert!(Server::start_in(folder, "", "--save ''").connect().error("SAVE").contains("another server is using it"));
}

#[test]
fn a_save_ends_where_it_began_and_the_next_frees_that_place() {
    let (first, second) = (std::sync::Arc::new(folder(&[])), folder(&[("temp-next.rdb", "torn")]));
    let server = Server::start_in(first.clone(), "", &format!("{DEBUG} --enable-protected-configs yes"));
    let mut client = server.connect();
    client.run("DEBUG POPULATE 200000");
    client.run("BGSAVE");
    eventually(|| ["temp-dump.rdb", "dump.rdb"].iter().any(|name| server.path(name).exists()));
    client.run(&format!("CONFIG SET dir {} dbfilename next.rdb", second.path().display()));
    eventually(|| client.info("rdb_bgsave_in_progress") == 0);
    assert!(!second.path().join("next.rdb").exists());
    client.run("SAVE");
    assert_eq!(Server::start_in(first, "", "").connect().get::<usize>("DBSIZE"), 200_000);
}

#[test]
fn a_repeated_sigterm_lets_the_last_save_finish() {
    let mut server = Server::start(DEBUG);
    server.connect().run("DEBUG POPULATE 300000");
    eventually(|| {
        kill(Pid::from_raw(server.child.id() as i32), Signal::SIGTERM).unwrap();
        server.child.try_wait().unwrap().is_some()
    });
    assert_eq!(Server::start_in(server.kill(), "", "").connect().get::<usize>("DBSIZE"), 300_000);
}

/// Each folder holds the files that one format version wrote, and `expected.txt`: lines of `command => reply`.
#[test]
fn the_files_of_every_format_version_open() {
    let versions: Vec<_> =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap().collect();
    assert!(!versions.is_empty());
    for (version, settings) in
        versions.iter().flat_map(|version| ["", AOF].map(|settings| (version.as_ref().unwrap().path(), settings)))
    {
        let server = Server::start_in(folder(&[]), &format!("cp -R '{}'/* .", version.display()), settings);
        let mut socket = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        let expected = fs::read_to_string(version.join("expected.txt")).unwrap();
        let (commands, replies): (Vec<_>, Vec<_>) =
            expected.lines().map(|line| line.split_once(" => ").unwrap()).unzip();
        std::io::Write::write_all(&mut socket, (commands.join("\n") + "\nQUIT\n").as_bytes()).unwrap();
        let mut received = Vec::new();
        std::io::Read::read_to_end(&mut socket, &mut received).unwrap();
        let mut rest = &received[..];
        for (command, reply) in commands.iter().zip(replies) {
            assert_eq!(
                ebb_resp::Frame::read(&mut rest).unwrap().to_string(),
                reply,
                "{command} in {}",
                version.display()
            );
        }
    }
}

#[test]
fn check_says_what_each_file_holds_or_what_is_wrong_with_it() {
    let folder = folder(&[
        ("good.conf", "hz 5"),
        ("bad.conf", "\nhz five"),
        ("bad.rdb", "REDIS0011\0"),
        ("torn.aof", "*1\r\n$5\r\nMUL"),
    ]);
    let fixtures = ["dump.rdb", "appendonlydir/appendonly.aof.manifest"]
        .map(|name| format!("{}/tests/fixtures/1/{name}", env!("CARGO_MANIFEST_DIR")));
    let mut check = std::process::Command::new(EBB);
    let output = check
        .arg("check")
        .args(fixtures)
        .args(["good.conf", "bad.conf", "bad.rdb", "torn.aof"])
        .current_dir(&folder)
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    for finding in [
        "dump.rdb: 8 keys",
        "manifest: 8 keys",
        "good.conf: the settings are valid",
        "bad.conf, line 2: hz",
        "bad.rdb: at offset 9",
        "torn tail from offset 0",
        "2 of 6",
    ] {
        assert!(text.contains(finding) && !output.status.success(), "{finding} in {text}");
    }
}
