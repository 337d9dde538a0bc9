use crate::mock::Test;

/// Checks that each expression, as a string, is the text beside it.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let mut test = Test::new();
    for (expression, expected) in cases {
        let script = format!("redis.call('set', 'result', tostring({expression}))");
        test.gives(&script, "$-1");
        let result = String::from_utf8_lossy(&test.server.strings[&b"result"[..]]);
        assert_eq!(result, *expected, "{expression}");
    }
}

fn hex(expression: &str) -> String {
    format!("(({expression}):gsub('.', function(c) return bit.tohex(c:byte(), 2) end))")
}

#[test]
fn the_language_is_lua_5_1() {
    check(&[
        ("10 / 2", "5"),
        ("2^53", "9.007199254741e+15"),
        ("string.format('%d %x %.0f', 3.7, -1, 2.5)", "3 ffffffffffffffff 2"),
        (r"'\-\.\x41\u{41}\065'", "-.x41u{41}A"),
        ("tonumber(' 0x10 ')", "16"),
        ("tonumber('0b11')", "nil"),
        ("tonumber('-1', 16)", "1.844674407371e+19"),
        ("tonumber('8', 8)", "nil"),
        ("('a'):rep(2, ',')", "aa"),
        ("math.log(1, 1) + math.mod(7, 4) + table.getn({1})", "4"),
        ("bit.tohex(255, -2^31) .. bit.tohex(255, 99)", "000000FF000000ff"),
        ("redis.sha1hex('')", "da39a3ee5e6b4b0d3255bfef95601890afd80709"),
        ("redis.REDIS_VERSION .. ' ' .. bit.tohex(redis.REDIS_VERSION_NUM)", "7.4.0 00070400"),
    ]);
}

#[test]
fn a_seed_gives_the_numbers_that_it_gives_in_redis() {
    let mut test = Test::new();
    assert_ne!(test.eval("return math.random(1e9)"), test.eval("return math.random(1e9)"));
    test.gives(
        "math.randomseed(1) return {math.random(1e6), math.random(1e6), math.random(5, 1000)}",
        "[:41631, :454493, :836]",
    );
    test.fails("math.random(0)", "interval is empty");
}

#[test]
fn json_is_encoded_as_in_redis() {
    check(&[
        ("cjson.encode({1, {}, cjson.null, true, [6] = 0.1})", "[1,{},null,true,null,0.1]"),
        ("cjson.encode({1e15, 2^53, -0.00001, 1/3})", "[1e+15,9.007199254741e+15,-1e-05,0.33333333333333]"),
        (r#"cjson.encode('/\0\127\n"é')"#, r#""\/\u0000\u007f\n\"é""#),
        ("cjson.encode({x = 1, y = 2, z = 3})", r#"{"y":2,"x":1,"z":3}"#),
        ("cjson.encode({1, 2, a = {b = 1}})", r#"{"1":1,"2":2,"a":{"b":1}}"#),
    ]);
    let mut test = Test::new();
    test.fails("cjson.encode({[20] = 1})", "Cannot serialise table: excessively sparse array");
    test.fails("cjson.encode({[true] = 1})", "table key must be a number or string");
    test.fails("cjson.encode(0/0)", "must not be NaN or Inf");
    test.fails("cjson.encode(type)", "Cannot serialise function: type not supported");
}

#[test]
fn encoded_keys_have_one_order_in_every_interpreter() {
    let script = "local t = {} for i = 1, 50 do t['k' .. i] = i end return {cjson.encode(t), cmsgpack.pack(t)}";
    let reversed = script.replace("1, 50", "50, 1, -1");
    assert_eq!(Test::new().eval(script), Test::new().eval(&reversed));
}

#[test]
fn json_is_decoded_as_in_redis() {
    check(&[
        (r#"cjson.decode([[ {"a": [1, "\ud83d\ude00\u00e9\/"]} ]]).a[2]"#, "😀é/"),
        ("cjson.decode('null') == cjson.null", "true"),
        ("table.concat(cjson.decode('[-5e3, +1, 0x10, 01, 1., -inf]'), ' ')", "-5000 1 16 1 1 -inf"),
    ]);
    let mut test = Test::new();
    for (text, message) in [
        ("", "value but found T_END at character 1"),
        ("[1,]", "value but found T_ARR_END at character 4"),
        ("{1:2}", "object key string but found T_NUMBER at character 2"),
        (r#"{"a"}"#, "colon but found T_OBJ_END at character 5"),
        ("1 2", "the end but found T_NUMBER at character 3"),
        (r#""a"#, "value but found unexpected end of string at character 3"),
        (r#""\ud800""#, "value but found invalid unicode escape code at character 2"),
    ] {
        test.fails(&format!("cjson.decode([=[{text}]=])"), &format!("Expected {message}"));
    }
}

#[test]
fn json_settings_belong_to_their_module() {
    let mut test = Test::new();
    test.gives(
        "local own = cjson.new()
         own.encode_sparse_array(true) own.encode_number_precision(3) own.encode_invalid_numbers('null')
         own.decode_array_with_array_mt(true)
         return {own.encode({[20] = 1234.5}):sub(7), own.encode(1/0), own.encode(own.decode('[[]]')),
           cjson.encode(cjson.decode('[[]]')), {cjson.encode_sparse_array()}}",
        r#"["1.23e+03}", "null", "[[]]", "[{}]", [$-1, :2, :10]]"#,
    );
    test.fails("cjson.encode_number_precision(15)", "expected integer between 1 and 14");
    test.fails("cjson.decode_invalid_numbers(false) cjson.decode('0x1')", "invalid number");
}

#[test]
fn messagepack_is_packed_as_in_redis() {
    check(&[
        (&hex("cmsgpack.pack({}, 1.5, 0.1, 200, -33, type)"), "90ca3fc00000cb3fb999999999999accc8d0dfc0"),
        (&hex("cmsgpack.pack({[1] = 1, [3] = 2}, {x = 1, y = 2})"), "820101030282a17902a17801"),
        ("#cmsgpack.pack((function() local t = {} t[1] = t return t end)())", "17"),
        (r"table.concat({cmsgpack.unpack_one('\1\2')}, ' ')", "1 1"),
        (r"table.concat({cmsgpack.unpack_limit('\1\2\3', 5, 1)}, ' ')", "-1 2 3"),
        (
            "cjson.encode({cmsgpack.unpack(cmsgpack.pack(-1, -200, -2^20, -2^40, 2^40, {a = {true}}))})",
            r#"[-1,-200,-1048576,-1099511627776,1099511627776,{"a":[true]}]"#,
        ),
    ]);
    let mut test = Test::new();
    test.fails(r"cmsgpack.unpack('\193')", "Bad data format in input.");
    test.fails(r"cmsgpack.unpack_one('\1', 2)", "Start offset 2 greater than input length 1.");
}

#[test]
fn structs_are_packed_as_in_redis() {
    check(&[
        (&hex("struct.pack('>bHi3fxc2s', -1, 3, 4, 1.5, 'xyz', 'q')"), "ff00030000043fc000000078797100"),
        (&hex("struct.pack('<!4bi8', 1, 2)"), "010000000200000000000000"),
        ("struct.size('!bic3x')", "12"),
        (r"table.concat({struct.unpack('bc0s>h', '\2abcd\0\255\254')}, ' ')", "ab cd -2 9"),
    ]);
    let mut test = Test::new();
    test.fails("struct.pack('z')", "invalid format option 'z'");
    test.fails("struct.pack('c99999999999', '')", "integral size overflow");
    test.fails("struct.unpack('b', 'a', 2^62)", "data string too short");
    test.fails(r"struct.unpack('bc0', '\255a')", "data string too short");
}

#[test]
fn decoders_survive_any_input() {
    let mut test = Test::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let parts: Vec<_> = r#"{ } [ ] " \ \u d83d : , - 0 x 1e c s ! i9 I0 > é ß true"#.split(' ').collect();
    let script = "pcall(cjson.decode, ARGV[1]) pcall(cmsgpack.unpack, ARGV[2]) pcall(struct.size, ARGV[1])
        pcall(struct.unpack, ARGV[1], ARGV[2]) pcall(struct.pack, ARGV[1], 1, -1, 1e99) loadstring(ARGV[1])
        local bytes = {} for i = 1, 12 do bytes[i] = math.random(0, 255) end
        pcall(cmsgpack.unpack, string.char(unpack(bytes))) return 1";
    for _ in 0..20_000 {
        let mut text = || (0..rng.usize(..8)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>();
        assert_eq!(test.eval_with(script, &[], &[&text(), &text()]), ":1");
    }
}
