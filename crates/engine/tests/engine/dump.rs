use ebb_rdb::{Version, payload};
use ebb_resp::Frame;

use crate::harness::{START_MILLIS, TestServer};

const BAD_DATA: &str = "-ERR Bad data format";
const LIBRARY: &str = r##""#!lua name=shelf\nredis.register_function('one', function() return 1 end)""##;

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
}

fn sealed(contents: &[u8]) -> String {
    quoted(&payload::seal(contents.into(), Version::COMMON))
}

fn dumped(db: &mut TestServer, command: &str) -> Vec<u8> {
    match db.run(command).0 {
        Frame::Bulk(payload) => payload,
        other => panic!("{other}"),
    }
}

fn version(db: &mut TestServer, command: &str) -> Version {
    payload::open(&dumped(db, command)).unwrap().1
}

#[test]
fn every_type_survives_a_round_trip() {
    let samples = [
        ("APPEND k #", "GET k"),
        ("RPUSH k #", "LRANGE k 0 -1"),
        ("SADD k m#", "SINTERCARD 1 k"),
        ("ZADD k #.5 m#", "ZRANGE k 0 -1 WITHSCORES"),
        ("HSETEX k PX #000 FIELDS 1 f# v", "HPTTL k FIELDS 3 f1 f2 f700"),
        ("XADD k #-1 f v#", "XINFO STREAM k FULL COUNT 0"),
    ];
    for ((add, show), count) in samples.into_iter().flat_map(|it| [(it, 3), (it, 700)]) {
        let mut db = TestServer::new();
        db.run_all((1..=count).map(|index| add.replace('#', &index.to_string())));
        db.run("XGROUP CREATE k group 0");
        db.run("XREADGROUP GROUP group ann COUNT 2 STREAMS k >");
        let (payload, before) = (quoted(&dumped(&mut db, "DUMP k")), db.run(show).text());
        db.run("SET k other").is("OK");
        db.run(&format!("RESTORE k 0 {payload} REPLACE")).is("OK");
        db.run(show).is(before);
        db.run("DBSIZE").is(1);
        db.audit();
    }
}

#[test]
fn a_payload_is_the_one_that_redis_7_2_gives() {
    let mut db = TestServer::new();
    db.run("DUMP k").is_nil();
    db.run("SET k a").is("OK");
    assert_eq!(dumped(&mut db, "DUMP k"), b"\x00\x01a\x0b\x00\xd6!R\xe8r\xa9\x94=");
}

#[test]
fn only_live_field_deadlines_need_version_12() {
    let mut db = TestServer::new();
    db.run_all((0..2000).map(|index| format!("HSETEX h PX 100 FIELDS 1 f{index} v")));
    db.run("HSET h lasting v").is(1);
    assert_eq!(version(&mut db, "DUMP h"), Version::FIELD_DEADLINES);
    let payload = quoted(&dumped(&mut db, "DUMP h"));
    db.run(&format!("RESTORE copy 0 {payload}")).is("OK");
    db.advance_millis(101);
    assert_eq!(db.info("expired_subkeys"), 4000);
    assert_eq!(version(&mut db, "DUMP copy"), Version::COMMON);

    db.run("DEBUG SET-ACTIVE-EXPIRE 0").is("OK");
    db.run(&format!("RESTORE late 0 {payload}")).is("OK");
    assert_eq!(dumped(&mut db, "DUMP late"), dumped(&mut db, "DUMP h"));
}

#[test]
fn a_ttl_is_relative_or_absolute_and_may_have_passed() {
    let (mut db, set) = (TestServer::new(), sealed(b"\x02\x01\x01a"));
    db.run(&format!("RESTORE k 500 {set}")).is("OK");
    db.run("PTTL k").is(500);
    db.run(&format!("RESTORE k {} {set} ABSTTL REPLACE", START_MILLIS + 900)).is("OK");
    db.run("PTTL k").is(900);
    db.run(&format!("RESTORE k 0 {set} REPLACE")).is("OK");
    db.run("PTTL k").is(-1);
    assert_eq!(db.events(&format!("RESTORE k 1 {set} ABSTTL REPLACE")), ["del k"]);
    db.run(&format!("RESTORE k 500 {set}")).is("OK");
    db.advance_millis(501);
    db.run("DBSIZE").is(0);
    db.audit();
}

#[test]
fn events_come_in_the_order_of_redis() {
    let (mut db, string) = (TestServer::new(), sealed(b"\x00\x01a"));
    db.run("SADD k a").is(1);
    let events = db.events_during(|db| {
        db.run("CONFIG SET notify-keyspace-events EAnoc").is("OK");
        db.run(&format!("RESTORE k 100 {string} REPLACE")).is("OK");
    });
    assert_eq!(events, ["new k", "restore k", "overwritten k", "type_changed k"]);
}

#[test]
fn arguments_are_checked_in_the_order_of_redis() {
    let (mut db, string) = (TestServer::new(), sealed(b"\x00\x01a"));
    db.run("SET taken v").is("OK");
    db.run("RESTORE taken x x FREQ 1 IDLETIME 1").is("-ERR syntax error");
    db.run("RESTORE taken x x FREQ 256").fails("ERR Invalid FREQ value");
    db.run("RESTORE taken x x IDLETIME -1").fails("ERR Invalid IDLETIME value");
    db.run("RESTORE taken x x").fails("BUSYKEY");
    db.run("RESTORE k -1 x").fails("ERR Invalid TTL value");
    db.run("RESTORE k 0 x").fails("ERR DUMP payload version or checksum are wrong");
    db.run(&format!("RESTORE k 0 {}", string.replacen("61", "62", 1))).fails("ERR DUMP payload");
    let newer = quoted(&payload::seal(b"\x00\x01a".into(), Version(15)));
    db.run(&format!("RESTORE k 0 {newer}")).fails("ERR DUMP payload");
    db.run(&format!("RESTORE k {} {string}", i64::MAX)).fails("ERR invalid expire time");
}

#[test]
fn a_failed_restore_changes_nothing() {
    let mut db = TestServer::new();
    db.run("SET k old PX 700").is("OK");
    db.run("WATCH k").is("OK");
    let members = (0..1000u16).flat_map(|index| [&[2][..], &(index % 999).to_be_bytes()].concat());
    let late_duplicate: Vec<_> = [2, 0x43, 0xe8].into_iter().chain(members).collect();
    for contents in [&late_duplicate[..], b"", b"\x02\x00", b"\x00\x01ab", b"\x07"] {
        db.run(&format!("RESTORE k 0 {} REPLACE", sealed(contents))).is(BAD_DATA);
    }
    for command in ["MULTI", "GET k", "PTTL k", "DBSIZE"] {
        db.run(command);
    }
    db.run("EXEC").is("[old, 700, 1]");
    db.audit();
}

#[test]
fn a_payload_that_expands_past_the_limit_is_refused() {
    const COPIES: u32 = 40_000;
    let mut contents = vec![0, 0xc3, 0x80];
    contents.extend((2 + 3 * COPIES).to_be_bytes());
    contents.push(0x80);
    contents.extend((1 + 264 * COPIES).to_be_bytes());
    contents.extend([0, b'x']);
    contents.extend([0xe0, 0xff, 0].repeat(COPIES as usize));
    let restore = format!("RESTORE k 0 {}", sealed(&contents));

    let mut db = TestServer::with("maxmemory 8mb, maxmemory-policy noeviction");
    db.run(&restore).fails("OOM");
    db.run("CONFIG SET maxmemory 64mb proto-max-bulk-len 1mb").is("OK");
    db.run(&restore).fails("ERR string exceeds");
    db.run("CONFIG SET proto-max-bulk-len 16mb").is("OK");
    db.run(&restore).is("OK");
    db.run("STRLEN k").is(1 + 264 * COPIES);
}

#[test]
fn a_key_keeps_its_idle_time_or_frequency() {
    let string = sealed(b"\x00\x01a");
    for policy in ["noeviction", "allkeys-lru"] {
        let mut db = TestServer::with(&format!("maxmemory-policy {policy}"));
        for _ in 0..5 {
            db.advance_millis(1000);
        }
        for idle in [0, 3, 100_000_000] {
            db.run(&format!("RESTORE k 0 {string} REPLACE IDLETIME {idle}")).is("OK");
            db.run("OBJECT IDLETIME k").is(idle);
        }
    }
    let mut db = TestServer::with("maxmemory-policy allkeys-lfu");
    for count in [200, 0] {
        db.run(&format!("RESTORE k 0 {string} REPLACE FREQ {count}")).is("OK");
        db.run("OBJECT FREQ k").is(count);
    }
}

#[test]
fn a_restored_list_wakes_a_waiting_client() {
    let mut db = TestServer::new();
    let waiter = db.connect();
    db.send(waiter, "BLPOP k 0");
    db.run(&format!("RESTORE k 0 {}", sealed(b"\x01\x01\x01a"))).is("OK");
    db.reply(waiter).is("[k, a]");
}

#[test]
fn libraries_are_restored_by_policy() {
    let mut db = TestServer::new();
    let none = quoted(&dumped(&mut db, "FUNCTION DUMP"));
    db.run(&format!("FUNCTION LOAD {LIBRARY}")).is("shelf");
    let one = quoted(&dumped(&mut db, "FUNCTION DUMP"));
    db.run(&format!("FUNCTION RESTORE {one}")).is("-ERR Library shelf already exists");
    db.run(&format!("FUNCTION RESTORE {one} REPLACE")).is("OK");
    db.run(&format!("FUNCTION RESTORE {one} MERGE")).fails("ERR Wrong restore policy");
    db.run(&format!("FUNCTION RESTORE {} FLUSH", sealed(b"\x00"))).fails("ERR given type is not");
    db.run("FCALL one 0").is(1);
    db.run(&format!("FUNCTION RESTORE {none} FLUSH")).is("OK");
    db.run("FCALL one 0").fails("ERR Function not found");
    db.run(&format!("FUNCTION RESTORE {one}")).is("OK");
    db.run("FCALL one 0").is(1);
}
