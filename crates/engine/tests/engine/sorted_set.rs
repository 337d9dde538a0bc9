use crate::harness::TestServer;

fn abcd() -> TestServer {
    let mut db = TestServer::new();
    db.run("ZADD z 1 a 2 c 2 b +inf d").is(4);
    db
}

#[test]
fn zadd_obeys_its_conditions() {
    let mut db = abcd();
    db.run("ZADD z NX 9 a 5 e").is(1);
    db.run("ZADD z XX CH 0 a 2 b 7 f").is(1);
    db.run("ZADD z GT CH 1 a 1 b").is(1);
    db.run("ZADD z LT INCR 1 a").is_nil();
    assert_eq!(db.events("ZINCRBY z 0.5 a"), ["zincr z"]);
    assert!(db.events("ZADD z 1.5 a").is_empty());
    db.run("ZINCRBY z -inf d").fails("ERR resulting score is not a number");
    db.run("ZADD z 0 a x b").fails("ERR value is not a valid float");
    db.run("ZMSCORE z a b d f").is("[1.5, 2, inf, nil]");
}

#[test]
fn ranges_run_by_rank_or_score_from_either_end() {
    let mut db = abcd();
    db.run("ZRANGE z 1 -2 WITHSCORES").is("[b, 2, c, 2]");
    db.run("ZREVRANGE z -100 1").is("[d, c]");
    db.run("ZRANGE z 3 1").is("[]");
    db.run("ZRANGEBYSCORE z (1 (inf").is("[b, c]");
    db.run("ZRANGE z inf 1 BYSCORE REV LIMIT 1 2").is("[c, b]");
    db.run("ZRANGEBYSCORE z -inf inf LIMIT -1 2").is("[]");
    db.run("ZRANGE z 0 -1 LIMIT 0 1").fails("ERR syntax error, LIMIT");
    db.run("ZREVRANK z b WITHSCORE").is("[2, 2]");
    db.run("ZRANGESTORE z z 2 2 BYSCORE").is(2);
    db.run("HELLO 3");
    db.run("ZRANGE z 0 -1 WITHSCORES").is("[[b, 2], [c, 2]]");
}

#[test]
fn a_large_set_of_equal_scores_ranges_by_name() {
    let mut db = TestServer::new();
    db.run_all((0..3000).map(|n| format!("ZADD z 0 {:04}", n * 7 % 3000)));
    db.run("ZRANGEBYLEX z (0999 [1002").is("[1000, 1001, 1002]");
    db.run("ZREVRANGEBYLEX z + - LIMIT 2 2").is("[2997, 2996]");
    db.run("ZLEXCOUNT z + +").is(0);
    db.run("ZREMRANGEBYLEX z [0010 (2990").is(2980);
    db.run("ZRANK z 2990").is(10);
    db.run("ZREMRANGEBYRANK z 0 -2").is(19);
    assert_eq!(db.events("ZREMRANGEBYSCORE z 0 0"), ["zremrangebyscore z", "del z"]);
    db.audit();
}

#[test]
fn each_pop_has_its_own_shape() {
    let mut db = abcd();
    db.run("ZADD z 3 e").is(1);
    db.run("ZPOPMIN z 2").is("[a, 1, b, 2]");
    db.run("ZMPOP 2 missing z MAX").is("[z, [[d, inf]]]");
    db.run("HELLO 3");
    db.run("ZPOPMIN z").is("[c, 2]");
    db.run("ZPOPMAX z 5").is("[[e, 3]]");
    db.run("ZPOPMAX z").is("[]");
    db.run("ZMPOP 1 z MIN").is_nil();
}

#[test]
fn blocked_pops_are_served_in_order_or_time_out() {
    let mut db = TestServer::new();
    let [first, second, third] = [(); 3].map(|()| db.connect());
    db.send(first, "BZPOPMAX other z 0");
    db.send(second, "BZMPOP 0 1 z MIN COUNT 5");
    db.send(third, "BZPOPMIN z 0.5");
    assert_eq!(db.events("ZADD z 1 a 2 b 3 c"), ["zadd z", "zpopmax z", "zpopmin z", "del z"]);
    db.reply(first).is("[z, c, 3]");
    db.reply(second).is("[z, [[a, 1], [b, 2]]]");
    db.advance_millis(499);
    assert!(db.replies(third).is_empty());
    db.advance_millis(2);
    db.reply(third).is_nil();
}

#[test]
fn sources_are_weighted_and_may_be_plain_sets() {
    let mut db = abcd();
    db.run("SADD s b d e").is(3);
    db.run("ZUNION 2 z s WITHSCORES").is("[a, 1, e, 1, c, 2, b, 3, d, inf]");
    db.run("ZINTER 2 z s WEIGHTS 1 5 AGGREGATE MIN WITHSCORES").is("[b, 2, d, 5]");
    db.run("ZINTER 2 z s AGGREGATE COUNT WITHSCORES").is("[b, 2, d, 2]");
    db.run("ZINTER 2 z z WEIGHTS 1 -1 WITHSCORES").is("[a, 0, b, 0, c, 0, d, 0]");
    db.run("ZINTERCARD 2 z s").is(2);
    db.run("ZDIFFSTORE s 2 z s").is(2);
    db.run("ZSCAN s 0").is("[0, [a, 1, c, 2]]");
    db.run("ZUNION 0 z").fails("ERR at least 1 input key is needed for 'zunion'");
}
