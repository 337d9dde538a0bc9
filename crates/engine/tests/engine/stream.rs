//! Streams and consumer groups.

use crate::harness::{START_MILLIS, TestServer};

/// A stream `s` of entries `1-0` to `count-0`, and a group `g` at its start.
fn with_entries(count: usize) -> TestServer {
    let mut db = TestServer::new();
    db.run("XGROUP CREATE s g 0 MKSTREAM").is("OK");
    db.run_all((1..=count).map(|number| format!("XADD s {number} n {number}")));
    db
}

fn lag(db: &mut TestServer) -> String {
    db.run("XINFO GROUPS s").0.items()[0].items()[11].to_string()
}

#[test]
fn ids_only_go_up_even_when_the_clock_goes_back() {
    let mut db = TestServer::new();
    db.run("XADD s 0-* f v").is("0-1");
    db.run("XADD s * f v").is(format!("{START_MILLIS}-0"));
    db.jump(-5000);
    db.run("XADD s * f v").is(format!("{START_MILLIS}-1"));
    db.run("XADD s 7-* f v").fails("ERR The ID specified in XADD is equal or smaller");
    db.run("XSETID s 18446744073709551615-18446744073709551615").is("OK");
    db.run("XADD s * f v").fails("ERR The stream has exhausted");
}

#[test]
fn a_refused_entry_makes_no_key_and_an_emptied_stream_keeps_its_own() {
    let mut db = TestServer::new();
    db.run("XADD s 0-0 f v").fails("ERR The ID specified in XADD must be greater");
    db.run("XADD s NOMKSTREAM * f v").is_nil();
    db.run("EXISTS s").is(0);
    assert_eq!(db.events("XADD s MAXLEN 0 1 f v"), ["xadd s", "xtrim s"]);
    db.run("TYPE s").is("stream");
}

#[test]
fn ranges_cross_blocks_in_both_directions() {
    let mut db = with_entries(250);
    db.run("XDEL s 101 999").is(1);
    db.run("XRANGE s (99 102").is("[[100-0, [n, 100]], [102-0, [n, 102]]]");
    db.run("XREVRANGE s 102 - COUNT 2").is("[[102-0, [n, 102]], [100-0, [n, 100]]]");
    db.run("XRANGE s + -").is("[]");
}

#[test]
fn a_rough_trim_removes_only_whole_blocks() {
    let mut db = with_entries(350);
    db.run("XTRIM s MAXLEN ~ 10 LIMIT 150").is(100);
    db.run("XTRIM s MINID ~ 290").is(100);
    db.run("XTRIM s MAXLEN 10").is(140);
    db.audit();
}

#[test]
fn a_blocked_read_gets_what_came_after_it_began() {
    let mut db = with_entries(1);
    let reader = db.connect();
    db.run_on(reader, "HELLO 3");
    db.send(reader, "XREAD BLOCK 0 STREAMS none s $ $");
    db.run("XADD s 2 n 2");
    db.reply(reader).is("{s: [[2-0, [n, 2]]]}");
    db.run("XREAD STREAMS s +").is("[[s, [[2-0, [n, 2]]]]]");
}

#[test]
fn each_entry_goes_to_one_blocked_consumer_and_the_rest_hear_of_a_loss() {
    for loss in ["DEL s", "XGROUP DESTROY s g"] {
        let mut db = with_entries(0);
        let (first, second) = (db.connect(), db.connect());
        db.send(first, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >");
        db.send(second, "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >");
        db.advance_millis(5);
        db.run("XADD s 1 n 1");
        db.reply(first).is("[[s, [[1-0, [n, 1]]]]]");
        assert!(db.replies(second).is_empty());
        db.run(loss).is(1);
        db.reply(second).fails("NOGROUP");
    }
}

#[test]
fn entries_stay_pending_until_they_are_acknowledged() {
    let mut db = with_entries(3);
    db.run("XREADGROUP GROUP g ann STREAMS s >");
    db.run("XACK s g 1 1 9").is(1);
    db.run("XDEL s 2");
    db.run("XREADGROUP GROUP g ann STREAMS s 0").is("[[s, [[2-0, nil], [3-0, [n, 3]]]]]");
    db.advance_millis(40);
    db.run("XPENDING s g - + 9").is("[[2-0, ann, 40, 1], [3-0, ann, 40, 2]]");
    db.run("XPENDING s g").is("[2, 2-0, 3-0, [[ann, 2]]]");
    db.run("XGROUP DELCONSUMER s g ann").is(2);
    db.run("XPENDING s g").is("[0, nil, nil, nil]");
}

#[test]
fn idle_entries_are_claimed_and_deleted_ones_dropped() {
    let mut db = with_entries(4);
    db.run("XREADGROUP GROUP g ann STREAMS s >");
    db.run("XCLAIM s g bob 100 1").is("[]");
    db.advance_millis(100);
    db.run("XCLAIM s g bob 100 1").is("[[1-0, [n, 1]]]");
    db.run("XDEL s 2");
    db.run("XAUTOCLAIM s g cy 100 - COUNT 2 JUSTID").is("[4-0, [3-0], [2-0]]");
    db.run("XPENDING s g - + 9").is("[[1-0, bob, 0, 2], [3-0, cy, 0, 1], [4-0, ann, 100, 1]]");
}

#[test]
fn lag_is_unknown_while_a_deleted_entry_lies_ahead() {
    let mut db = with_entries(5);
    db.run("XREADGROUP GROUP g ann COUNT 2 STREAMS s >");
    assert_eq!(lag(&mut db), "3");
    db.run("XDEL s 4");
    assert_eq!(lag(&mut db), "nil");
    db.run("XREADGROUP GROUP g ann STREAMS s >");
    assert_eq!(lag(&mut db), "0");
}

#[test]
fn reading_in_a_group_breaks_no_watch_and_announces_only_a_new_consumer() {
    let mut db = with_entries(2);
    let (watcher, read) = (db.connect(), "XREADGROUP GROUP g ann COUNT 1 STREAMS s >");
    db.run_on(watcher, "WATCH s");
    assert_eq!(db.events(read), ["xgroup-createconsumer s"]);
    assert!(db.events(read).is_empty());
    db.run_on(watcher, "MULTI");
    db.run_on(watcher, "EXEC").is("[]");
}

#[test]
fn a_group_may_be_called_streams() {
    let mut db = with_entries(1);
    db.run("XGROUP CREATE s streams 0");
    db.run("XREADGROUP COUNT 1 GROUP streams streams STREAMS s >").is("[[s, [[1-0, [n, 1]]]]]");
}

#[test]
fn a_copy_has_groups_of_its_own() {
    let mut db = with_entries(300);
    db.run("XREADGROUP GROUP g ann STREAMS s >");
    db.run("COPY s t").is(1);
    db.run("XGROUP DESTROY s g").is(1);
    db.run("XPENDING t g").is("[300, 1-0, 300-0, [[ann, 300]]]");
    db.audit();
}

#[test]
fn a_trim_can_spare_what_a_group_still_needs() {
    let mut db = TestServer::new();
    db.run_all((1..=5).map(|id| format!("XADD s {id} a b")));
    db.run_all(["XGROUP CREATE s g 0", "XREADGROUP GROUP g c COUNT 3 STREAMS s >", "XACK s g 1 3"].map(String::from));
    db.run("XTRIM s MAXLEN 0 ACKED").is(2);
    db.run("XRANGE s - 4").is("[[2-0, [a, b]], [4-0, [a, b]]]");
    db.run("XADD s DELREF MAXLEN 3 6 a b").is("6-0");
    db.run("XPENDING s g").is("[0, nil, nil, nil]");
}
