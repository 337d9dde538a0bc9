use ebb_resp::Protocol;
use ebb_script::{LogLevel, Outcome, Replication};

use crate::mock::Test;

#[test]
fn keys_and_arguments_are_fresh_for_each_run() {
    let mut test = Test::new();
    let script = "local seen = KEYS.mark KEYS.mark = 1 return {KEYS, ARGV, seen}";
    assert_eq!(test.eval_with(script, &["a", "b"], &["c"]), r#"[["a", "b"], ["c"]]"#);
    assert_eq!(test.eval_with(script, &[], &[""]), r#"[[], [""]]"#);
}

#[test]
fn lua_values_become_replies() {
    let mut test = Test::new();
    test.gives("return", "$-1");
    test.gives("return {-3.9, 'a', true, false, {}, type, nil, 7}", r#"[:-3, "a", :1, $-1, [], $-1]"#);
    test.gives("return 1e30", ":-9223372036854775808");
    test.gives(r"return {{ok = 'a\nb'}, {err = 'E x\r\n'}, {ok = 1}}", "[+a b, -E x, []]");
    test.gives("return setmetatable({}, {__index = function() error('ran') end})", "[]");
}

#[test]
fn tagged_tables_follow_the_clients_protocol() {
    let mut test = Test::new();
    let script = r"return {{double = 1.5}, {map = {a = 1}}, {set = {a = 1}}, {big_number = '1\n2'},
        {verbatim_string = {format = 'markdown', string = 'x'}}, false}";
    test.gives(script, r#"["1.5", ["a", :1], ["a"], "1 2", "x", $-1]"#);
    test.server.protocol = Protocol::Resp3;
    test.gives(script, r#"[,1.5, %["a", :1], ~["a"], (1 2, =mar:x, _]"#);
}

#[test]
fn setresp_lasts_for_one_run() {
    let mut test = Test::new();
    test.server.protocol = Protocol::Resp3;
    let absent = "return {true, redis.call('get', 'absent')}";
    test.gives(&format!("redis.setresp(3) {absent}"), "[#true]");
    test.gives(absent, "[:1, _]");
    test.fails("redis.setresp(4)", "RESP version must be 2 or 3.");
}

#[test]
fn every_type_of_reply_passes_through_a_script() {
    let mut test = Test::new();
    test.server.protocol = Protocol::Resp3;
    let encoded = "*8\r\n+OK\r\n-E no\r\n,-inf\r\n(12\r\n=5\r\ntxt:x\r\n#f\r\n%1\r\n:1\r\n*0\r\n~1\r\n$0\r\n\r\n";
    assert_eq!(
        test.eval_with("redis.setresp(3) return redis.call('raw', ARGV[1])", &[], &[encoded]),
        r#"[+OK, -E no, ,-inf, (12, =txt:x, #false, %[:1, []], ~[""]]"#
    );
}

#[test]
fn numbers_keep_their_precision_as_arguments() {
    let mut test = Test::new();
    for (number, text) in
        [("2^53 - 1", "9007199254740991"), ("1/3", "0.3333333333333333"), ("1e19", "1e+19"), ("-0", "0")]
    {
        test.gives(&format!("return redis.call('echo', {number})"), &format!("{text:?}"));
    }
    test.gives("local t = {} for i = 1, 7999 do t[i] = i end return redis.call('count', unpack(t))", ":7999");
}

#[test]
fn errors_name_the_script_and_line() {
    let mut test = Test::new();
    for (script, message) in [
        ("error('x')", "ERR user_script:2: x"),
        ("return error('x')", "ERR user_script:2: x"),
        ("error({err = 'MY x'})", "MY x"),
        ("error({})", "ERR unknown error"),
        ("error()", "ERR nil"),
        ("return redis.call('nope')", "ERR Unknown Redis command called from script"),
        ("redis.call()", "ERR Please specify at least one argument for this redis lib call"),
        ("redis.call('get', {})", "ERR Lua redis lib command arguments must be strings or integers"),
        ("x = 1", "ERR user_script:2: Attempt to modify a readonly table"),
        ("pairs(nil)", "ERR user_script:2: bad argument #1 to 'pairs' (table expected, got nil)"),
        ("table.sort(1)", "ERR user_script:2: bad argument #1 to 'sort' (table expected, got number)"),
    ] {
        let expected = format!("-{message} script: SHA, on @user_script:2.");
        test.gives(&format!("#!lua\n{script}"), &expected);
    }
    test.gives("return +", "-ERR Error compiling script (new function): user_script:1: unexpected symbol near '+'");
}

#[test]
fn a_commands_error_can_be_caught() {
    let mut test = Test::new();
    let message = r#""ERR Unknown Redis command called from script""#;
    test.gives("return redis.pcall('nope').err", message);
    test.gives("return select(2, pcall(redis.call, 'nope'))", message);
    test.gives("return select(2, xpcall(function() redis.call('nope') end, type))", r#""table""#);
}

#[test]
fn the_outcome_says_whose_error_it_is() {
    let mut test = Test::new();
    for (script, outcome) in [
        ("return {redis.pcall('nope')}", Outcome::Value),
        ("return redis.error_reply('MY x')", Outcome::Error),
        ("error('x')", Outcome::Error),
        ("return redis.pcall('nope')", Outcome::CommandError),
        ("redis.call('nope')", Outcome::CommandError),
    ] {
        test.eval(script);
        assert_eq!(test.server.outcome, Some(outcome), "{script}");
    }
}

#[test]
fn reply_helpers_supply_a_code() {
    Test::new().gives(
        "local e = redis.error_reply return {e('x'), e('-A b'), e(''), e(1), redis.status_reply('y')}",
        "[-ERR x, -A b, -ERR , -ERR wrong number or type of arguments, +y]",
    );
}

#[test]
fn a_script_reaches_the_servers_log_acl_and_replication() {
    let mut test = Test::new();
    test.gives("redis.log(redis.LOG_NOTICE, 'a', 1) redis.set_repl(redis.REPL_AOF)", "$-1");
    assert_eq!(test.server.log, [(LogLevel::Notice, "a 1".into())]);
    assert_eq!(test.server.replication, Some(Replication { aof: true, replicas: false }));
    test.gives("return {redis.acl_check_cmd('get', 1), redis.acl_check_cmd('set', 1, 2)}", "[:1, $-1]");
    test.fails("redis.acl_check_cmd('nope')", "Invalid command passed");
    test.fails("redis.acl_check_cmd('get')", "Wrong number of args");
    test.fails("redis.set_repl(4)", "Invalid replication flags");
    test.gives("return os.clock() < os.clock()", ":1");
}
