//! Bitmaps and bit fields.

use crate::harness::TestServer;

#[test]
fn setting_a_bit_grows_the_string_and_setting_it_again_changes_nothing() {
    let mut db = TestServer::new();
    assert_eq!(db.events("SETBIT b 17 1"), ["setbit b"]);
    assert!(db.events("SETBIT b 17 1").is_empty());
    db.run("STRLEN b").is(3);
    db.run("GETBIT b 17").is(1);
    db.run("GETBIT b 4294967295").is(0);
    db.run("SETBIT b 4294967296 1").fails("ERR bit offset");
}

#[test]
fn counts_and_searches_agree_with_single_bits_over_any_range() {
    let mut db = TestServer::new();
    let ones = [3, 8, 70, 71, 200, 263];
    db.run_all(ones.map(|bit| format!("SETBIT b {bit} 1")));
    for (start, end) in [(0, 263), (4, 7), (3, 3), (9, 199), (9, 69), (71, 262), (72, 200)] {
        let inside: Vec<_> = ones.into_iter().filter(|bit| (start..=end).contains(bit)).collect();
        db.run(&format!("BITCOUNT b {start} {end} BIT")).is(inside.len());
        db.run(&format!("BITPOS b 1 {start} {end} BIT")).is(inside.first().unwrap_or(&-1));
    }
    db.run("BITCOUNT b 1 -2").is(4);
}

#[test]
fn a_clear_bit_is_found_past_the_string_unless_an_end_is_given() {
    let mut db = TestServer::new();
    db.run(r#"SET b "\xff\xff""#);
    db.run("BITPOS b 0").is(16);
    db.run("BITPOS b 0 0 -1").is(-1);
    db.run("BITPOS none 0").is(0);
}

#[test]
fn operands_are_padded_with_zeros_and_an_empty_result_deletes() {
    let mut db = TestServer::new();
    db.run("MSET a abc b A");
    db.run("BITOP OR r a b").is(3);
    db.run("GET r").is("abc");
    db.run("BITOP AND r a b").is(3);
    db.run("BITCOUNT r").is(2);
    db.run("BITOP NOT r r").is(3);
    db.run("BITCOUNT r").is(22);
    assert_eq!(db.events("BITOP XOR r none"), ["del r"]);
}

#[test]
fn fields_wrap_saturate_or_fail() {
    let mut db = TestServer::new();
    db.run("BITFIELD b SET i8 #1 127 INCRBY i8 8 1 GET u8 8").is("[0, -128, 128]");
    db.run("BITFIELD b OVERFLOW SAT INCRBY i8 8 -5 SET u4 0 -1 GET u4 0").is("[-128, 0, 15]");
    db.run("BITFIELD b OVERFLOW FAIL INCRBY u4 0 1 GET u4 0").is("[nil, 15]");
    db.run("BITFIELD w SET i64 5 -9223372036854775808 INCRBY i64 5 -1").is("[0, 9223372036854775807]");
    db.run("BITFIELD w OVERFLOW SAT SET i8 0 -9223372036854775807 GET i8 0").is("[3, -128]");
}

#[test]
fn a_bad_field_is_refused_before_any_is_written() {
    let mut db = TestServer::new();
    db.run("BITFIELD b SET u8 0 1 GET u64 0").fails("ERR Invalid bitfield type");
    db.run("BITFIELD b SET u8 0 1 GET u8 #9223372036854775807").fails("ERR bit offset");
    db.run("BITFIELD_RO b SET u8 0 1").fails("ERR BITFIELD_RO only");
    db.run("BITFIELD b GET u8 0").is("[0]");
    db.run("EXISTS b").is(0);
}

#[test]
fn long_strings_of_different_lengths_are_combined_counted_and_searched() {
    let mut db = TestServer::new();
    db.run_all(["a 70001", "a 200001", "b 70001", "b 90000"].map(|bit| format!("SETBIT {bit} 1")));
    for (operation, ones, first) in
        [("AND r a b", 1, 70_001), ("OR r a b", 3, 70_001), ("XOR r a b", 2, 90_000), ("NOT r a", 200_006, 0)]
    {
        db.run(&format!("BITOP {operation}")).is(25_001);
        db.run("BITCOUNT r").is(ones);
        db.run("BITPOS r 1").is(first);
    }
    db.run("BITPOS r 0").is(70_001);
}

#[test]
fn a_result_replaces_any_value_and_its_deadline_even_one_that_is_an_operand() {
    let mut db = TestServer::new();
    db.run(&format!("MSET long {} short {} result {}", "a".repeat(9000), "b".repeat(5000), "c".repeat(20_000)))
        .is("OK");
    let expected = "c".repeat(5000) + &"a".repeat(4000);
    db.run("RPUSH list element").is(1);
    for key in ["list", "result", "short"] {
        db.run(&format!("EXPIRE {key} 100")).is(1);
        assert_eq!(db.events(&format!("BITOP OR {key} short long")), [format!("set {key}")]);
        db.run(&format!("GET {key}")).is(&expected);
        db.run(&format!("TTL {key}")).is(-1);
    }
    db.audit();
}

#[test]
fn a_result_may_be_longer_than_a_client_can_send() {
    let mut db = TestServer::new();
    db.run("SETRANGE long 2000000 x").is(2_000_001);
    db.run("CONFIG SET proto-max-bulk-len 1mb").is("OK");
    db.run("HSET hash field value").is(1);
    for key in ["hash", "new"] {
        db.run(&format!("BITOP OR {key} long")).is(2_000_001);
        db.run(&format!("GETRANGE {key} -1 -1")).is("x");
    }
    db.audit();
}
