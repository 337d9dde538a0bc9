use crate::mock::Test;

#[test]
fn nothing_leads_outside() {
    let mut test = Test::new();
    let names = "debug dofile ffi getfenv io jit loadfile module newproxy package print require setfenv";
    for name in names.split(' ') {
        test.fails(&format!("return {name}"), &format!("nonexistent global variable '{name}'"));
    }
    test.gives("local all = {} for name in pairs(os) do all[#all + 1] = name end return all", r#"["clock"]"#);
}

#[test]
fn bytecode_and_ffi_literals_do_not_load() {
    let mut test = Test::new();
    let dump = "local code = string.dump(function() end)";
    test.gives(&format!("{dump} return type((loadstring(code)))"), r#""nil""#);
    test.gives(&format!(r"{dump} return type((loadstring('#!\n' .. code)))"), r#""nil""#);
    test.gives(&format!("{dump} return type((load(code:gmatch('.+'))))"), r#""nil""#);
    test.fails("\x1bLJ\x02", "Error compiling script");
    for number in ["1LL", "0x1ull", "1i", ".5i", "1e+1i", "1..2i", "0b1"] {
        test.fails(&format!("return {number}"), "malformed number");
    }
}

#[test]
fn shared_tables_are_read_only() {
    let mut test = Test::new();
    let libraries = "_G bit cjson cmsgpack coroutine math os redis string struct table";
    let reached = [
        "getmetatable(_G)",
        "getmetatable('')",
        "getmetatable('').__index",
        "select(2, pairs(redis))",
        "rawget(_G, 'redis')",
        "loadstring('return _G')()",
    ];
    for table in libraries.split(' ').chain(reached) {
        for write in ["t.x = 1", "t.call = nil", "rawset(t, 1, 1)", "table.insert(t, 1)", "setmetatable(t, {})"] {
            test.fails(&format!("local t = {table} {write}"), "Attempt to modify a readonly table");
        }
    }
    test.fails("redis = nil", "Attempt to modify a readonly table");
    test.fails("coroutine.wrap(function() loadstring('x = 1')() end)()", "readonly table");
}

#[test]
fn a_scripts_own_tables_are_ordinary() {
    Test::new().gives(
        "local t = setmetatable({}, {__index = string}) table.insert(t, 3) table.insert(t, 1, 5) rawset(t, 3, 4)
         table.sort(t) return {t, t.len('ab'), (next(t)), rawget(t, 'len')}",
        "[[:3, :4, :5], :2, :1]",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_hot_loop_maps_no_executable_memory() {
    let mut test = Test::new();
    test.gives("local sum = 0 for i = 1, 1e5 do sum = sum + 1 end return sum", ":100000");
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let anonymous_code = |line: &&str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        fields.len() == 5 && fields[1].contains('x')
    };
    assert_eq!(maps.lines().find(anonymous_code), None);
}
