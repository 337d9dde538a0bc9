//! HyperLogLogs.

use ebb_resp::Frame;

use crate::harness::TestServer;

const HEADER: &str = r"HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80";

fn add_range(db: &mut TestServer, key: &str, numbers: std::ops::Range<u32>) {
    db.run_all(numbers.map(|number| format!("PFADD {key} {number}")));
}

#[test]
fn a_counter_has_the_bytes_that_redis_gives_it() {
    let mut db = TestServer::new();
    db.run("PFADD h a b c").is(1);
    db.run("PFADD h a").is(0);
    db.run("PFCOUNT h").is(3);
    db.run("PFADD h d").is(1);
    let bytes = b"HYLL\x01\0\0\0\x03\0\0\0\0\0\0\x80\\{\x80Dv\x80P\xb1\x84K\xfb\x80BZ";
    assert_eq!(db.run("GET h").0, Frame::Bulk(bytes.into()));
}

#[test]
fn both_encodings_hold_the_same_registers() {
    let mut db = TestServer::with("hll-sparse-max-bytes 100000");
    add_range(&mut db, "sparse", 0..6000);
    db.run("CONFIG SET hll-sparse-max-bytes 3000");
    add_range(&mut db, "dense", 0..6000);
    db.run("PFDEBUG ENCODING sparse").is("sparse");
    db.run("STRLEN dense").is(12_304);
    assert_eq!(db.run("PFDEBUG GETREG sparse").0, db.run("PFDEBUG GETREG dense").0);
    db.run("PFSELFTEST").is("OK");
}

#[test]
fn a_union_counts_shared_elements_once_and_keeps_the_deadline() {
    let mut db = TestServer::new();
    add_range(&mut db, "a", 0..20_000);
    add_range(&mut db, "b", 19_500..20_500);
    let union = db.run("PFCOUNT a b none").int();
    assert!(union.abs_diff(20_500) < 500, "{union}");
    db.run("EXPIRE b 100");
    assert_eq!(db.events("PFMERGE b a"), ["pfadd b"]);
    db.run("PFCOUNT b").is(union);
    db.run("TTL b").is(100);
}

#[test]
fn a_string_that_is_no_counter_is_refused() {
    let mut db = TestServer::new();
    db.run("SET h HYLL");
    db.run("PFADD h").fails("WRONGTYPE Key is not a valid HyperLogLog");
    for runs in ["", r"\x7f", r"\x7f\xfe", r"\x7f\xff\x80", r"\x7f\xfe\x83"] {
        db.run(&format!(r#"SET h "{HEADER}{runs}""#));
        db.run("PFCOUNT h").fails("INVALIDOBJ");
        db.run("PFMERGE other h").fails("INVALIDOBJ");
    }
}

#[test]
fn any_damage_gets_a_count_or_an_error() {
    let (mut db, mut rng) = (TestServer::new(), fastrand::Rng::with_seed(1));
    add_range(&mut db, "0", 0..5);
    add_range(&mut db, "1", 0..900);
    add_range(&mut db, "2", 0..5000);
    for round in 0..900 {
        db.run(&format!("COPY {} h REPLACE", round % 3));
        let len = db.run("STRLEN h").int();
        for _ in 0..3 {
            db.run(&format!(r#"SETRANGE h {} "\x{:02x}""#, rng.i64(4..len + 2), rng.u8(..)));
        }
        for command in ["PFADD h a b c d e f g h", "PFCOUNT h", "PFCOUNT h 1"] {
            let reply = db.run(command).text();
            let is_refusal = reply.starts_with("-INVALIDOBJ") || reply.starts_with("-WRONGTYPE");
            assert!(is_refusal || reply.parse::<i64>().is_ok(), "{reply}");
        }
    }
}

#[test]
fn dense_and_sparse_counters_merge_to_the_counter_of_all_their_elements() {
    let mut db = TestServer::new();
    for (key, elements) in [("a", 0..9000), ("b", 5000..20_000), ("c", 20_000..20_050)] {
        let elements = elements.map(|element| format!(" {element}")).collect::<String>();
        db.run(&format!("PFADD {key}{elements}")).is(1);
        db.run(&format!("PFADD all{elements}")).is(1);
        db.run(&format!("PFMERGE merged {key}")).is("OK");
        db.run("PFDEBUG GETREG merged").is(db.run("PFDEBUG GETREG all").text());
        db.run("PFCOUNT merged").is(db.run("PFCOUNT all").int());
    }
    db.run("PFCOUNT c a b").is(db.run("PFCOUNT all").int());
}
