//! Shards are taken without deadlock, and what is done under them is seen whole.

use crate::server::explore;

fn is_busy(reply: &str) -> bool {
    reply.starts_with("-BUSY")
}

#[test]
fn commands_that_name_keys_in_opposite_orders_are_each_one_step() {
    explore(|server| {
        let [first, second, reader] = server.connect([0, 1, 2]);
        first.send("MSET a 1 b 1 c 1");
        second.send("MULTI; SET c 2; MSET b 2 a 2; EXEC");
        reader.send("MGET b c a; DBSIZE");
        assert!(["[nil, nil, nil]", "[1, 1, 1]", "[2, 2, 2]"].contains(&&*reader.receive()));
        assert!(["0", "3"].contains(&&*reader.receive()));
        assert_eq!(first.receive(), "OK");
        assert_eq!([(); 4].map(|()| second.receive()), ["OK", "QUEUED", "QUEUED", "[OK, OK]"]);
    });
}

#[test]
fn two_writers_that_widen_their_locks_both_serve_a_chain_of_waiters() {
    explore(|server| {
        let [left, right, last, to_left, to_right] = server.connect([0, 1, 2, 1, 2]);
        left.send("BLMOVE a c LEFT RIGHT 0");
        right.send("BLMOVE b c LEFT RIGHT 0");
        last.send("BLPOP c 0");
        to_left.send("RPUSH a x");
        to_right.send("RPUSH b y");
        assert_eq!([left.receive(), right.receive(), to_left.receive(), to_right.receive()], ["x", "y", "1", "1"]);
        let (popped, kept) = (last.receive(), left.run("LRANGE c 0 -1"));
        assert!([("[c, x]", "[y]"), ("[c, y]", "[x]")].contains(&(&*popped, &*kept)), "{popped} and {kept}");
    });
}

#[test]
fn workers_that_wait_behind_a_slow_script_give_up_or_see_all_of_it() {
    explore(|server| {
        let [author, neighbour, stranger] = server.connect([0, 0, 1]);
        server.machine.let_time_flow();
        author.send(
            r#"EVAL "redis.call('SET', 'a', 1) while os.clock() < 0.008 do end return redis.call('INCR', 'b')" 0"#,
        );
        [&neighbour, &stranger].iter().for_each(|client| client.send("MGET a b"));
        for reply in [neighbour.receive(), stranger.receive()] {
            assert!(is_busy(&reply) || reply == "[nil, nil]" || reply == "[1, 1]", "{reply}");
        }
        assert_eq!(author.receive(), "1");
        assert_eq!(stranger.run("MGET a b"), "[1, 1]");
    });
}

#[test]
fn an_endless_script_is_killed_from_a_worker_that_it_held_up_and_a_wait_behind_it_ends() {
    explore(|server| {
        let [author, killer, waiter] = server.connect([0, 1, 2]);
        waiter.send("BLPOP list 0.003");
        killer.await_info("blocked_clients:1");
        server.machine.let_time_flow();
        author.send(r#"EVAL "while true do end" 0"#);
        while !is_busy(&killer.run("MGET a b")) {}
        assert_eq!(killer.run("SCRIPT KILL"), "OK");
        assert!(author.receive().contains("killed"));
        assert_eq!(waiter.receive(), "nil");
        assert_eq!(killer.run("MGET a b"), "[nil, nil]");
    });
}
