//! Key rules across restarts and failovers.

use std::collections::BTreeSet;

use crate::server::{Client, Server, eventually, folder};

fn prefixes(client: &mut Client) -> Vec<String> {
    let rules: Vec<Vec<Option<String>>> = client.get("KEYRULE LIST");
    rules.into_iter().filter_map(|rule| rule[1].clone()).collect()
}

#[test]
fn rules_and_blessings_outlast_a_restart_and_a_declared_rule_goes_with_its_directive() {
    for files in ["--appendonly yes", ""] {
        let server = Server::start(&format!("{files} --key-rule kept: DEFAULT-TTL 99 --key-rule gone: PROTECT"));
        let commands = [
            "KEYRULE SET made: QUOTA 1mb",
            "SET kept:1 v",
            "PERSIST kept:1",
            "BLESS SET kept:1 NO-EVICT",
            "SET new:1 v",
            "SAVE",
        ];
        commands.iter().for_each(|it| server.connect().run(it));
        let server = Server::start_in(
            server.kill(),
            "",
            &format!("{files} --key-rule kept: DEFAULT-TTL 99 --key-rule new: DEFAULT-TTL 99"),
        );
        let mut client = server.connect();
        assert_eq!(prefixes(&mut client), ["kept:", "made:", "new:"]);
        assert_eq!((client.get("TTL kept:1"), client.get::<i64>("TTL new:1") > 0), (-1, true));
        assert_eq!(client.get::<Vec<String>>("BLESS GET kept:1"), ["NO-EVICT"]);
    }
}

#[test]
fn a_feed_neither_drops_nor_repeats_an_entry_through_kills_and_failovers() {
    const SETTINGS: &str = "--appendonly yes --io-threads 2";
    const CARTS: usize = 1500;
    let mut primary = Server::start(SETTINGS);
    primary.connect().run("KEYRULE SET cart: FEED gone 1000000");
    for round in 0..8 {
        let (mut client, replica) = (primary.connect(), Server::start_in(folder(&[]), "", SETTINGS));
        replica.follow(&primary);
        let mut carts = redis::pipe();
        (0..CARTS).for_each(|index| _ = carts.pset_ex(format!("cart:{round}:{index}"), index, 1 + index as u64 % 150));
        carts.exec(&mut client.0).unwrap();
        assert_eq!(client.get::<usize>("WAIT 1 0"), 1);
        replica.connect().rest();
        let folder = primary.kill();
        primary = if round % 2 == 0 { Server::start_in(folder, "", SETTINGS) } else { replica };
        primary.connect().run("REPLICAOF NO ONE");
    }
    let mut client = primary.connect();
    eventually(|| client.get::<usize>("DBSIZE") == 1);
    let entries: Vec<(String, Vec<String>)> = client.get("XRANGE gone - +");
    let keys: BTreeSet<_> = entries.iter().map(|(_, fields)| &fields[5]).collect();
    assert_eq!((entries.len(), keys.len()), (8 * CARTS, 8 * CARTS));
}
