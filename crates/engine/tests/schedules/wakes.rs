//! A worker that is given work wakes for it, and a client gets each thing once.

use crate::server::explore;

#[test]
fn each_element_goes_to_one_blocked_client() {
    explore(|server| {
        let [first, second, to_a, to_b] = server.connect([0, 1, 2, 0]);
        first.send("BLPOP a b 0");
        second.send("BLPOP b a 0");
        to_a.send("RPUSH a x");
        to_b.send("RPUSH b y");
        let mut popped = [first.receive(), second.receive()];
        popped.sort();
        assert_eq!(popped, ["[a, x]", "[b, y]"]);
        assert_eq!(first.run("EXISTS a b"), "0");
        second.has_no_more();
    });
}

#[test]
fn a_timeout_that_races_a_push_loses_no_element() {
    explore(|server| {
        let [waiter, pusher] = server.connect([0, 1]);
        waiter.send("BLPOP list 0.01");
        pusher.await_info("blocked_clients:1");
        pusher.send("RPUSH list x");
        server.machine.advance(10);
        assert_eq!(pusher.receive(), "1");
        let outcome = [waiter.receive(), pusher.run("LLEN list")];
        assert!(outcome == ["[list, x]", "0"] || outcome == ["nil", "1"], "{outcome:?}");
        waiter.has_no_more();
    });
}

#[test]
fn a_wait_that_is_ended_from_two_workers_ends_once() {
    explore(|server| {
        let [waiter, pusher, admin] = server.connect([0, 1, 2]);
        let id = waiter.run("CLIENT ID");
        waiter.send("BLPOP list 0");
        admin.await_info("blocked_clients:1");
        pusher.send("RPUSH list x");
        admin.send(&format!("CLIENT UNBLOCK {id}"));
        assert_eq!(pusher.receive(), "1");
        let outcome = [waiter.receive(), admin.receive(), pusher.run("LLEN list")];
        assert!(outcome == ["[list, x]", "0", "0"] || outcome == ["nil", "1", "1"], "{outcome:?}");
        waiter.has_no_more();
    });
}

#[test]
fn a_client_that_has_hung_up_leaves_the_element_to_the_next() {
    explore(|server| {
        let [leaver, stayer, pusher] = server.connect([0, 1, 2]);
        leaver.send("BLPOP list 0");
        pusher.await_info("blocked_clients:1");
        stayer.send("BLPOP list 0");
        leaver.hang_up();
        assert_eq!(pusher.run("RPUSH list x"), "1");
        assert_eq!(stayer.receive(), "[list, x]");
        pusher.await_info("connected_clients:2");
    });
}

#[test]
fn messages_from_two_workers_each_arrive_once_and_in_order() {
    explore(|server| {
        let [subscriber, letters, digits] = server.connect([0, 1, 2]);
        subscriber.run("SUBSCRIBE news");
        letters.send("PUBLISH news a; PUBLISH news b");
        digits.send("PUBLISH news 1; PUBLISH news 2");
        let mut messages = [(); 4].map(|()| subscriber.receive());
        messages.sort_by_key(|message| message.contains(char::is_numeric));
        assert_eq!(messages, ["a", "b", "1", "2"].map(|text| format!("[message, news, {text}]")));
        assert_eq!(subscriber.run("PING"), "[pong, ]");
    });
}

#[test]
fn a_cached_value_that_races_a_write_is_invalidated_after_it_arrives() {
    explore(|server| {
        let [reader, writer] = server.connect([0, 1]);
        reader.run("HELLO 3");
        reader.run("CLIENT TRACKING ON");
        reader.send("GET key");
        writer.send("SET key new");
        match &*reader.receive() {
            "nil" => assert_eq!(reader.receive(), "[invalidate, [key]]"),
            value => assert_eq!(value, "new"),
        }
        assert_eq!(writer.receive(), "OK");
        reader.has_no_more();
    });
}

#[test]
fn a_write_that_races_the_end_of_a_pause_goes_on() {
    explore(|server| {
        let [writer, admin] = server.connect([1, 2]);
        admin.run("CLIENT PAUSE 100000 WRITE");
        writer.send("SET key value");
        admin.send("CLIENT UNPAUSE");
        assert_eq!([writer.receive(), admin.receive()], ["OK", "OK"]);
    });
}

#[test]
fn a_sleeping_keeper_wakes_for_each_earlier_deadline() {
    explore(|server| {
        let [subscriber, late, early] = server.connect([0, 1, 2]);
        subscriber.run("SUBSCRIBE __keyevent@0__:expired");
        late.send("SET late value PX 40");
        early.send("SET early value PX 10");
        assert_eq!([late.receive(), early.receive()], ["OK", "OK"]);
        for (millis, key) in [(11, "early"), (30, "late")] {
            server.machine.advance(millis);
            assert_eq!(subscriber.receive(), format!("[message, __keyevent@0__:expired, {key}]"));
        }
    });
}
