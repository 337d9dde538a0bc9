use crate::mock::Test;

/// A table of a few kilobytes that spells out to 4^60 values.
const SHARED_TREE: &str = "local t = {('x'):rep(999)} for i = 1, 60 do t = {t, t, t, t} end";

#[test]
fn a_kill_cannot_be_caught() {
    let mut test = Test::new();
    for script in [
        "spin()",
        "while true do pcall(spin) end",
        "return pcall(spin)",
        "while true do xpcall(spin, spin) end",
        "while true do xpcall(error, spin) end",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "while true do load(spin) end",
        "while true do pcall(table.sort, {1, 2}, spin) end",
        "pcall(spin) redis.call('set', 'after', 1)",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end pcall(cjson.encode, t) return 1",
    ] {
        test.server.kill_after = Some(3);
        let script = format!("local function spin() repeat until false end {script}");
        test.fails(&script, "ERR Script killed by user with SCRIPT KILL");
        test.gives("for i = 1, 1e4 do end return redis.call('get', 'after')", "$-1");
    }
}

#[test]
fn memory_is_capped_and_comes_back() {
    let mut test = Test::new();
    for script in [
        "return ('x'):rep(2^30)",
        "local t = {} for i = 1, 1e9 do t[i] = {} end",
        "local s = 'x' while true do s = s .. s end",
        "local s = ('x'):rep(2^21) redis.call('count', s, s, s, s, s, s, s, s, s)",
        "local s = ('x'):rep(2^21) redis.log(0, s, s, s, s, s, s, s, s, s)",
        "local s = ('x'):rep(2^21) struct.pack('ssssssssss', s, s, s, s, s, s, s, s, s, s)",
        "cjson.decode('[' .. ('[],'):rep(1e6) .. '1]')",
        &format!("{SHARED_TREE} return t"),
        &format!("{SHARED_TREE} cjson.encode(t)"),
        &format!("{SHARED_TREE} cmsgpack.pack(t)"),
    ] {
        test.fails(script, "not enough memory");
        assert!(test.lua.vm_bytes() < 1 << 20, "{script} left {}", test.lua.vm_bytes());
        test.gives("return #('x'):rep(2^21)", ":2097152");
    }
}

#[test]
fn running_out_of_memory_at_any_point_is_an_error() {
    let script = "local t = cmsgpack.unpack(cmsgpack.pack(cjson.decode(ARGV[1])))
        redis.pcall('nope') redis.call('set', KEYS[1], cjson.encode(t))
        return coroutine.wrap(function() return {redis.call('get', KEYS[1])} end)()";
    let (mut failures, mut successes) = (0, 0);
    for room in (0..12_000).step_by(40) {
        let mut test = Test::new();
        test.gives("return 1", ":1");
        test.lua.set_memory_limit(test.lua.vm_bytes() + room);
        match &test.eval_with(script, &["key"], &["[[1],[2.5]]"])[..] {
            r#"["[[1],[2.5]]"]"# => successes += 1,
            reply if reply.contains("not enough memory") => failures += 1,
            reply => panic!("with {room} bytes: {reply}"),
        }
        test.lua.set_memory_limit(Test::MEMORY_LIMIT);
        test.gives("return redis.call('echo', 1)", r#""1""#);
    }
    assert!(failures > 0 && successes > 0);
}

#[test]
fn garbage_stays_small() {
    let mut test = Test::new();
    test.gives("collectgarbage('stop') collectgarbage('setpause', 1e6)", "$-1");
    for round in 0..10_000 {
        let key = round.to_string();
        assert_eq!(test.eval_with("return redis.call('set', KEYS[1], 1)", &[&key], &[]), "+OK");
        assert!(test.lua.vm_bytes() < 100 * 1024, "{} bytes", test.lua.vm_bytes());
    }
}

#[test]
fn depth_is_an_error_and_fits_a_small_stack() {
    let run = || {
        let mut test = Test::new();
        test.lua.set_memory_limit(256 << 20);
        let cycle = "local t = {} t[1] = t";
        test.gives(&format!("{cycle} return t"), "-ERR reached lua stack limit");
        test.gives("local t = {} t.map = {t} return t", "-ERR reached lua stack limit");
        test.fails(&format!("{cycle} cjson.encode_max_depth(1e9) cjson.encode(t)"), "excessive nesting");
        test.fails("cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e6))", "too many nested");
        test.fails(r"cmsgpack.unpack(('\145'):rep(1e6))", "too many nested");
        test.fails(r"cmsgpack.unpack(('\1'):rep(1e6))", "too many return values");
        test.fails(r"cmsgpack.unpack('\221\255\255\255\255')", "Missing bytes");
        test.fails(&format!("return {}", "(".repeat(100_000)), "too many syntax levels");
        for recursion in [
            "return 1 + f()",
            "string.gsub('a', 'a', f)",
            "pcall(cjson.decode, ('['):rep(999)) pcall(loadstring, ('do '):rep(199)); ('a'):gsub('a', f)",
            "coroutine.wrap(f)()",
            "coroutine.resume(coroutine.create(f))",
            "table.sort({1, 2}, f)",
            "local t = {table.sort} t[2] = t table.sort(t, table.sort)",
            "string.format('%s', setmetatable({}, {__tostring = f}))",
        ] {
            test.fails(&format!("local function f() {recursion} end f()"), "stack overflow");
        }
        test.fails("coroutine.wrap(type)", "Lua function expected");
        test.eval("local function f() xpcall(error, f) end f()");
        test.gives("return 1", ":1");
    };
    std::thread::Builder::new().stack_size(1536 << 10).spawn(run).unwrap().join().unwrap();
}
