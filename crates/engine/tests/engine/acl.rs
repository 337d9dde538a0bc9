use ebb_engine::config::{Config, Origin};

use crate::harness::{Client, TestServer, encode};

const NO_KEY: &str = "-NOPERM No permissions to access a key";
const NO_CHANNEL: &str = "-NOPERM No permissions to access a channel";

/// A connection of a new user `u` that has `rules`.
fn user_with(db: &mut TestServer, rules: &str) -> Client {
    db.run(&format!("ACL SETUSER u reset on >secret {rules}")).is("OK");
    let client = db.connect();
    db.run_on(client, "AUTH u secret").is("OK");
    client
}

/// The commands among `commands`, which have commas between, that `rules` allow.
fn allowed(rules: &str, commands: &str) -> String {
    let mut db = TestServer::new();
    let client = user_with(&mut db, rules);
    let is_allowed = |command: &&str| {
        let is_allowed = db.run(&format!("ACL DRYRUN u {command}")).text() == "OK";
        assert_eq!(db.run_on(client, command).text().starts_with("-NOPERM"), !is_allowed, "{command}");
        is_allowed
    };
    commands.split(", ").filter(is_allowed).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_user_needs_to_be_on_and_to_give_one_of_its_passwords() {
    let mut db = TestServer::new();
    let hash_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    db.run(&format!("ACL SETUSER u >one >two #{hash_of_abc} +acl")).is("OK");
    db.run("AUTH u one").fails("WRONGPASS");
    db.run("ACL SETUSER u on <two").is("OK");
    for wrong in ["u two", "u ''", "nobody one", &format!("u {hash_of_abc}")] {
        db.run(&format!("AUTH {wrong}")).fails("WRONGPASS");
    }
    db.run("ACL WHOAMI").is("default");
    db.run("AUTH u abc").is("OK");
    db.run("ACL WHOAMI").is("u");
    db.run("PING").is("-NOPERM User u has no permissions to run the 'ping' command");
    db.run("RESET").is("RESET");
    db.run("PING").is("PONG");
}

#[test]
fn later_command_rules_override_earlier_ones() {
    let commands = "GET k, SET k v, CLIENT ID, CLIENT GETNAME, SELECT 0, SELECT 1";
    assert_eq!(allowed("~* +@read +client -client|id +select|0", commands), "GET k, CLIENT GETNAME, SELECT 0");
    assert_eq!(allowed("~* +select|0 -@connection +@string -set", commands), "GET k");
    assert_eq!(allowed("~* -get +@all -@write", commands), "GET k, CLIENT ID, CLIENT GETNAME, SELECT 0, SELECT 1");
}

#[test]
fn a_key_is_checked_for_what_the_command_does_with_it() {
    let commands = "GET r, GET w, SET r 1, SET w 1, SET w 1 GET, EXISTS w, EXISTS x, COPY r w, COPY w r, MGET r x";
    assert_eq!(allowed("+@all %R~r* %W~w*", commands), "GET r, SET w 1, EXISTS w, COPY r w");
}

#[test]
fn a_repeated_store_option_cannot_reach_another_key() {
    let commands = "GEORADIUS a 0 0 1 km STORE a1, GEORADIUS a 0 0 1 km STORE a1 STORE b, SORT a STORE a1 STORE b";
    assert_eq!(allowed("+@all ~a*", commands), "GEORADIUS a 0 0 1 km STORE a1");
}

#[test]
fn one_selector_must_allow_the_whole_command() {
    let commands = "GET a, SET a 1, SET b 1, MGET a a, MGET a b";
    assert_eq!(allowed("+@read ~a ( +set +mget ~b )", commands), "GET a, SET b 1, MGET a a");
}

#[test]
fn a_channel_matches_a_pattern_and_a_pattern_only_itself() {
    let commands = "PUBLISH news.a 1, PUBLISH other 1, SPUBLISH other 1, PSUBSCRIBE news.a*, SUBSCRIBE news.a other, \
        PSUBSCRIBE news.*";
    assert_eq!(allowed("+@all &news.*", commands), "PUBLISH news.a 1, PSUBSCRIBE news.*");
}

#[test]
fn sort_reads_other_keys_only_for_a_user_that_may_read_all() {
    let mut db = TestServer::new();
    let client = user_with(&mut db, "+@all ~list ~weight* (+get ~*)");
    db.run_on(client, "SORT list BY weight*").fails("ERR BY option of SORT denied");
    db.run_on(client, "SORT_RO list GET weight*").fails("ERR GET option of SORT denied");
    db.run_on(client, "SORT list BY nosort").is("[]");
    db.run("ACL SETUSER u %R~*").is("OK");
    db.run_on(client, "SORT list BY weight* GET other*").is("[]");
}

#[test]
fn a_script_has_its_callers_rights() {
    let mut db = TestServer::new();
    let client = user_with(&mut db, "+@all -del ~mine");
    db.run_on(client, "EVAL 'return 1' 1 other").is(NO_KEY);
    db.run_on(client, r#"EVAL "return redis.pcall('set', 'other', 1)" 0"#)
        .is("-ERR ACL failure in script: No permissions to access a key");
    db.run_on(client, r#"EVAL "return {redis.acl_check_cmd('get', 'mine'), redis.acl_check_cmd('del', 'mine')}" 0"#)
        .is("[1, nil]");
    db.run(r##"FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function() redis.call('del', 'mine') end)""##);
    db.run_on(client, "FCALL f 0").fails("ERR ACL failure in script: User u has no permissions to run the 'del'");
    db.run("EXISTS other").is(0);
}

#[test]
fn a_transaction_is_checked_when_queued_and_again_when_run() {
    let mut db = TestServer::new();
    let client = user_with(&mut db, "+@all ~a ~b");
    db.run_on(client, "MULTI").is("OK");
    db.run_on(client, "SET c 1").is(NO_KEY);
    db.run_on(client, "EXEC").fails("EXECABORT");
    ["MULTI", "SET a 1", "SET b 1"].into_iter().for_each(|command| _ = db.run_on(client, command));
    db.run("ACL SETUSER u resetkeys ~a").is("OK");
    assert!(db.run_on(client, "EXEC").text().starts_with("[OK, -NOPERM ACLs rules changed"));
    db.run("MGET a b").is("[1, nil]");
}

#[test]
fn a_blocked_client_that_loses_its_key_gets_no_element() {
    let mut db = TestServer::new();
    let client = user_with(&mut db, "+@all ~* &*");
    db.send(client, "BLPOP jobs 0");
    db.run("ACL SETUSER u resetkeys").is("OK");
    db.run("RPUSH jobs a").is(1);
    db.reply(client).is(NO_KEY);
    db.run("LLEN jobs").is(1);
}

#[test]
fn a_subscriber_is_closed_when_it_loses_a_channel() {
    let mut db = TestServer::new();
    let (kept, barred) = (user_with(&mut db, "+@all &*"), user_with(&mut db, "+@all &*"));
    db.run_on(kept, "SUBSCRIBE a1");
    db.run_on(barred, "PSUBSCRIBE a1*");
    db.run("ACL SETUSER u resetchannels &a*").is("OK");
    assert!(!db.is_closed(kept) && db.is_closed(barred));
    db.run_on(kept, "SUBSCRIBE b").is(NO_CHANNEL);
}

#[test]
fn deleting_or_killing_a_user_closes_its_connections() {
    let mut db = TestServer::new();
    let (killed, deleted) = (user_with(&mut db, "+@all"), db.connect());
    assert!(db.run("CLIENT LIST").text().contains(" user=u "));
    db.run("CLIENT KILL USER u").is(1);
    assert!(db.is_closed(killed));
    db.run_on(deleted, "AUTH u secret").is("OK");
    db.run("AUTH u secret").is("OK");
    db.run("ACL DELUSER u default").fails("ERR The 'default' user cannot be removed");
    db.run("ACL DELUSER u nobody").is(1);
    let other = db.connect();
    assert!(db.is_closed(deleted));
    assert_eq!(db.run_on(other, "CLIENT LIST").text().lines().count(), 1);
}

#[test]
fn limiting_the_default_user_reaches_open_connections() {
    let mut db = TestServer::new();
    let other = db.connect();
    db.run_on(other, "SET k 1").is("OK");
    let replies = db.run_all(["ACL SETUSER default -set", "SET k 2"].map(String::from));
    assert!(replies[1].to_string().starts_with("-NOPERM"));
    db.run_on(other, "SET k 3").fails("NOPERM");
    db.run("ACL SETUSER default off").is("OK");
    let late = db.connect();
    db.run_on(late, "GET k").fails("NOAUTH");
}

#[test]
fn requirepass_is_the_default_users_password() {
    let mut db = TestServer::new();
    db.run("CONFIG SET requirepass abc").is("OK");
    assert!(db.run("ACL LIST").text().starts_with("[user default on sanitize-payload #ba7816bf"));
    db.run("ACL SETUSER default resetpass >other").is("OK");
    let stranger = db.connect_from(false);
    db.run_on(stranger, "AUTH abc").fails("WRONGPASS");
    db.run("CONFIG SET requirepass ''").is("OK");
    db.run_on(stranger, "PING").is("PONG");
}

#[test]
fn a_bad_rule_changes_nothing() {
    let mut db = TestServer::new();
    for (rules, cause) in [
        ("+nosuch", "Unknown command"),
        ("~* ~a", "Adding a pattern after"),
        ("'~a b'", "Syntax error"),
        ("'+select|a b'", "Syntax error"),
        ("'(~a) +get)'", "Syntax error"),
        ("%X~a", "Syntax error"),
        ("(on)", "Syntax error"),
        ("(+get", "Unmatched parenthesis"),
        ("<never", "does not exist"),
        ("#ABC", "64 characters"),
        ("+config|get|port", "first-arg of a subcommand"),
    ] {
        assert!(db.run(&format!("ACL SETUSER u on {rules}")).text().contains(cause), "{rules}");
    }
    db.run("ACL SETUSER ''").fails("ERR Usernames can't be empty");
    db.run("ACL USERS").is("[default]");
}

#[test]
fn a_user_is_shown_as_rules_that_make_it_again() {
    let mut db = TestServer::new();
    db.run("ACL SETUSER u on nopass +GET +@hash -get +config|get -config %R~a %W~a %w~b &c (allkeys +select|0)");
    let line = "user u on nopass sanitize-payload ~a %W~b resetchannels &c -@all +@hash -get -config \
        (~* resetchannels -@all +select|0)";
    assert_eq!(db.run("ACL LIST").sorted()[1], line);
    db.run("ACL GETUSER u").is("[flags, [on, nopass, sanitize-payload], passwords, [], \
        commands, -@all +@hash -get -config, keys, ~a %W~b, channels, &c, \
        selectors, [[commands, -@all +select|0, keys, ~*, channels, ]]]");
    let mut config = Config::new();
    config.load_users(format!("\u{feff}# ours\r\n\r\n  {}\r\n", line.replace(' ', " \t")).as_bytes()).unwrap();
    assert_eq!(config.users.lines().last().unwrap(), line.as_bytes());
}

#[test]
fn an_error_in_a_file_names_its_line_and_never_a_password() {
    for (text, number, cause) in [
        ("user a\n\nuser a", 3, "Duplicate user 'a' found"),
        ("alice on", 1, "a line must start with 'user' and a name"),
        ("user a on hunter2", 1, "user a: rule 2: Syntax error"),
        ("user a (>hunter2)", 1, "user a: rule 1: Syntax error"),
        ("user a +gte", 1, "user a: '+gte': Unknown command or category name in ACL"),
        ("u\0s\0", 1, "the line has a zero byte; if the file is UTF-16, save it as UTF-8"),
    ] {
        let error = Config::new().load_users(text.as_bytes()).unwrap_err();
        assert_eq!((error.number, &*error.cause), (number, cause));
    }
}

#[test]
fn directives_mean_the_same_in_any_order() {
    let directives = ["user default on >a +@all", "user b on", "requirepass c", "acl-pubsub-default allchannels"];
    for settings in [directives.join(","), directives.into_iter().rev().collect::<Vec<_>>().join(",")] {
        let mut db = TestServer::with(&settings);
        db.run("AUTH c").fails("WRONGPASS");
        db.run("AUTH a").is("OK");
        assert_eq!(db.run("ACL LIST").sorted()[0], "user b on sanitize-payload &* -@all");
    }
}

#[test]
fn the_log_counts_repeats_for_a_minute_and_is_bounded() {
    let mut db = TestServer::with("acllog-max-len 3");
    let client = user_with(&mut db, "+get +eval");
    let field = |db: &mut TestServer, index: usize| {
        db.run("ACL LOG").0.items().iter().map(|entry| entry.items()[2 * index + 1].to_string()).collect::<Vec<_>>()
    };
    for command in ["GET a", "PING", "GET a", r#"EVAL "redis.call('get', 'a')" 0"#] {
        db.run_on(client, command);
    }
    let shown = [0, 1, 2, 3].map(|index| field(&mut db, index).join(" "));
    assert_eq!(shown, ["1 2 1", "key key command", "lua toplevel toplevel", "a a ping"]);
    assert!(field(&mut db, 6)[0].contains("cmd=eval user=u"));
    db.advance_millis(61_000);
    db.run_on(client, "GET a");
    db.run_on(client, &format!("GET {}", "k".repeat(100_000)));
    assert_eq!(field(&mut db, 3), ["k".repeat(256), "a".into(), "a".into()]);
    assert_eq!(["key", "cmd"].map(|kind| db.info(&format!("acl_access_denied_{kind}"))), [5, 1]);
    db.run("ACL LOG RESET").is("OK");
    db.run("ACL LOG").is("[]");
}

#[test]
fn no_record_shows_a_password() {
    let mut db = TestServer::with("slowlog-log-slower-than 0, rename-command auth login");
    let monitor = db.connect();
    db.run_on(monitor, "MONITOR").is("OK");
    let commands = [
        "ACL SETUSER u on >hunter2 +@all",
        "LOGIN u hunter2",
        "LOGIN u hunter22",
        "HELLO 2 AUTH u hunter2",
        "ACL DRYRUN u LOGIN u hunter2",
        "CONFIG SET hz 10 PrimaryAuth hunter2 tls-client-key-file-pass hunter2",
        "MULTI",
        "LOGIN u hunter2",
        "EXEC",
    ];
    db.run_all(commands.map(String::from));
    let shown = format!("{:?} {} {}", db.replies(monitor), db.run("SLOWLOG GET -1").text(), db.run("ACL LOG").text());
    assert!(shown.contains("(redacted)") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn a_renamed_command_answers_only_to_its_new_name() {
    let mut db = TestServer::with("rename-command CONFIG a-long-secret-name, rename-command set put");
    db.run("CONFIG GET hz").fails("ERR unknown command 'CONFIG'");
    db.run("x-long-secret-name GET hz").fails("ERR unknown command");
    db.run("A-long-secret-name GET hz").is("[hz, 10]");
    assert!(db.run("a-long-secret-name HELP").text().starts_with("[CONFIG <subcommand>"));
    db.run(r#"EVAL "return redis.call('set', 'k', 1)" 0"#).fails("ERR Unknown Redis command");
    db.run(r#"EVAL "return redis.call('put', 'k', 1)" 0"#).is("OK");
    db.run("ACL SETUSER default -set").is("OK");
    db.run("PUT k 2").fails("NOPERM");
}

#[test]
fn a_rename_needs_a_command_and_a_free_name() {
    let mut config = Config::new();
    let mut rename = |words: &[&str]| config.apply("rename-command", words, Origin::Command).err().unwrap_or_default();
    assert_eq!(rename(&["flushall", ""]), "");
    assert_eq!(rename(&["flushall", "x"]), "rename-command: there is no such command");
    assert_eq!(rename(&["get", "SET"]), "rename-command: another command has that name");
    assert!(rename(&["get"]).contains("it takes a command and its new name"));
}

#[test]
fn debug_and_dir_are_closed_unless_the_config_opens_them() {
    let mut db = TestServer::with("protected-mode no, enable-debug-command no, enable-protected-configs local");
    db.run("DEBUG HELP").fails("ERR DEBUG command not allowed");
    db.run("CONFIG SET enable-debug-command yes").fails("ERR CONFIG SET failed");
    db.run("CONFIG SET dir elsewhere").is("OK");
    let stranger = db.connect_from(false);
    assert!(db.run_on(stranger, "CONFIG SET dir /").text().ends_with("can't set protected config"));
}

#[test]
fn a_client_that_has_not_authenticated_is_given_a_few_kilobytes() {
    let mut db = TestServer::with("requirepass secret");
    db.run("AUTH secret").is("OK");
    let (slow, large, deaf) = (db.connect(), db.connect(), db.connect());
    db.send_bytes(slow, &encode(&format!("AUTH {}", "x".repeat(4000)))[..3900]);
    let list = db.run("CLIENT LIST ID 2").text();
    let held = list.split(' ').find_map(|field| field.strip_prefix("tot-mem=")).unwrap();
    assert!((3900..8192).contains(&held.parse::<usize>().unwrap()), "{list}");

    db.send_bytes(large, b"*2\r\n$4\r\nAUTH\r\n$5000\r\n");
    db.reply(large).is("-ERR Protocol error: unauthenticated bulk length");
    db.stall(deaf, true);
    db.send_bytes(deaf, &b"PING\r\n".repeat(100_000));
    assert!(db.is_closed(large) && db.is_closed(deaf) && db.unread(deaf) > 500_000);
}
