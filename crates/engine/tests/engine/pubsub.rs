use crate::harness::TestServer;

#[test]
fn messages_reach_channels_and_patterns_but_not_shard_channels() {
    let mut db = TestServer::new();
    let listener = db.connect();
    db.run_on(listener, "SUBSCRIBE news").is("[subscribe, news, 1]");
    db.run_on(listener, "PSUBSCRIBE n*").is("[psubscribe, n*, 2]");
    db.run_on(listener, "SSUBSCRIBE news").is("[ssubscribe, news, 1]");
    db.run("PUBLISH news hello").is(2);
    db.reply(listener).is("[message, news, hello]");
    db.reply(listener).is("[pmessage, n*, news, hello]");
    db.run("SPUBLISH news hi").is(1);
    db.reply(listener).is("[smessage, news, hi]");
    db.run_on(listener, "GET k").fails("ERR Can't execute 'get'");
    db.hang_up(listener);
    db.run("PUBSUB NUMSUB news").is("[news, 0]");
}

#[test]
fn a_message_to_oneself_follows_the_reply() {
    let mut db = TestServer::new();
    db.run_all(["HELLO 3", "SUBSCRIBE me"].map(String::from));
    let replies = db.run_all(["MULTI", "PUBLISH me hi", "EXEC"].map(String::from));
    assert_eq!(format!("{:?}", &replies[2..]), r#"[[:1], >["message", "me", "hi"]]"#);
}

#[test]
fn events_go_to_both_kinds_of_channel_by_class() {
    let mut db = TestServer::with("notify-keyspace-events KEnm");
    let listener = db.connect();
    db.run_on(listener, "PSUBSCRIBE *");
    db.run_all(["SELECT 2", "SET k v", "SET k w", "GET other"].map(String::from));
    let heard: Vec<_> =
        db.replies(listener).iter().map(|frame| format!("{} {}", frame.items()[2], frame.items()[3])).collect();
    assert_eq!(
        heard,
        [
            "__keyspace@2__:k new",
            "__keyevent@2__:new k",
            "__keyspace@2__:other keymiss",
            "__keyevent@2__:keymiss other"
        ]
    );
}
