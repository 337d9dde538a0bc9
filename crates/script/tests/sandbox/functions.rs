use ebb_script::{Flags, OnConflict};

use crate::mock::Test;

fn library(name: &str, function: &str, body: &str) -> String {
    format!("#!lua name={name}\nredis.register_function('{function}', function(keys, args) {body} end)")
}

fn call(test: &mut Test, name: &str) -> String {
    test.fcall(name, &[], &[]).unwrap_or_else(|| "absent".into())
}

#[test]
fn a_function_gets_keys_and_arguments_and_all_globals() {
    let mut test = Test::new();
    let body = "return {keys[1], string.upper(args[1]), redis.call('echo', 1)}";
    assert_eq!(test.load(&library("lib", "Shout", body), false).unwrap(), "lib");
    assert_eq!(test.fcall("sHOUT", &["k"], &["a"]).unwrap(), r#"["k", "A", "1"]"#);
}

#[test]
fn an_error_names_the_function() {
    let mut test = Test::new();
    test.load(&library("lib", "f", "return KEYS"), false).unwrap();
    assert_eq!(
        call(&mut test, "F"),
        "-ERR user_function:2: Script attempted to access nonexistent global variable 'KEYS' \
         script: f, on @user_function:2."
    );
}

#[test]
fn a_library_is_listed_until_it_is_deleted() {
    let mut test = Test::new();
    let code = "#!LUA name=\"lib\"\nredis.register_function{function_name = 'f', description = 'd', \
                flags = {'no-writes'}, callback = function() end}";
    test.load(code, false).unwrap();
    let listed = test.lua.functions.libraries().next().unwrap();
    assert_eq!((&listed.name[..], &listed.code[..]), ("lib", code.as_bytes()));
    assert_eq!(listed.functions[0].description.as_deref(), Some(&b"d"[..]));
    assert_eq!(test.lua.functions.find(b"f").unwrap().flags(), Some(Flags::NO_WRITES));
    assert!(!test.lua.functions.delete(b"LIB"));
    assert!(test.lua.functions.delete(b"lib"));
    assert_eq!((call(&mut test, "f"), test.lua.functions.count()), ("absent".into(), 0));
}

#[test]
fn a_failed_load_changes_nothing() {
    let mut test = Test::new();
    test.load(&library("lib", "f", "return type(1)"), false).unwrap();
    let register = |arguments| format!("#!lua name=lib\nredis.register_function{arguments}");
    for (code, message) in [
        ("return 1".into(), "Missing library metadata"),
        ("#!lua\n".into(), "Library name was not given"),
        ("#!lua name=a-b\n".into(), "Library names can only contain"),
        ("#!lua name=a name=b\n".into(), "given multiple times"),
        ("#!lua name=a x\n".into(), "Invalid metadata value given: x"),
        ("#!js name=a\n".into(), "Engine 'js' not found"),
        ("#!lua name=lib\n".into(), "No functions registered"),
        ("#!lua name=lib\n+".into(), "Error compiling function: user_function:2:"),
        ("#!lua name=lib\nreturn math".into(), "nonexistent global variable 'math'"),
        ("#!lua name=lib\nredis.call('get', 1)".into(), "nonexistent global variable 'call'"),
        ("#!lua name=lib\nx = 1".into(), "Attempt to modify a readonly table"),
        ("#!lua name=lib\nrepeat until false".into(), "functions: ERR FUNCTION LOAD timeout"),
        (register("()"), "wrong number of arguments"),
        (register("('g')"), "only applicable to Lua table"),
        (register("('g', 1)"), "must be a function"),
        (register("{function_name = 'g'}"), "must get a callback argument"),
        (register("{flags = {'x'}}"), "unknown flag given"),
        (register("{1}"), "unknown argument given"),
        (register("('g', redis.log) redis.register_function('G', redis.log)"), "already exists in"),
        (library("other", "F", ""), "Function F already exists"),
    ] {
        let error = test.load(&code, true).unwrap_err().to_string();
        assert!(error.contains(message), "{code} gave {error}");
        assert_eq!([call(&mut test, "f"), call(&mut test, "g")], [r#""number""#, "absent"]);
    }
    let error = test.load(&library("lib", "g", ""), false).unwrap_err();
    assert_eq!(error.to_string(), "ERR Library 'lib' already exists");
}

#[test]
fn restore_is_all_or_nothing() {
    let mut test = Test::new();
    test.load(&library("a", "f", "return 1"), false).unwrap();
    test.load(&library("b", "g", "return 1"), false).unwrap();
    let mut restore = |libraries: &[(&str, &str)], on_conflict| {
        let codes = libraries.iter().map(|(name, function)| library(name, function, "return 2"));
        let result = test.lua.functions.restore(&mut test.server, codes, on_conflict, None);
        let replies = ["f", "g", "h"].map(|name| call(&mut test, name)).join(" ");
        format!("{result:?} {replies}")
    };
    assert_eq!(
        restore(&[("c", "h"), ("a", "f")], OnConflict::Refuse),
        "Err(-ERR Library a already exists) :1 :1 absent"
    );
    assert_eq!(
        restore(&[("c", "h"), ("a", "g")], OnConflict::Replace),
        "Err(-ERR Function g already exists) :1 :1 absent"
    );
    assert_eq!(
        restore(&[("c", "h"), ("d", "h")], OnConflict::Flush),
        "Err(-ERR Function h already exists) :1 :1 absent"
    );
    assert_eq!(restore(&[("c", "f"), ("a", "h")], OnConflict::Replace), "Ok(()) :2 :1 :2");
    assert_eq!(restore(&[("d", "g")], OnConflict::Flush), "Ok(()) absent :2 absent");
}

#[test]
fn registering_ends_with_the_load() {
    let mut test = Test::new();
    let code = "#!lua name=lib\nlocal register = redis.register_function\n\
                register('f', function() register('g', type) end)";
    test.load(code, false).unwrap();
    assert!(call(&mut test, "f").contains("can only be called on FUNCTION LOAD command"));
}

#[test]
fn replacing_a_library_frees_the_old_one() {
    let mut test = Test::new();
    let code = "#!lua name=lib\nlocal big = ('x'):rep(2^20) .. 'N'\n\
                redis.register_function('f', function() return #big end)";
    for round in 0..100 {
        test.load(&code.replace('N', &round.to_string()), true).unwrap();
    }
    assert!(test.lua.vm_bytes() < 8 << 20);
}

#[test]
fn a_function_can_be_killed() {
    let mut test = Test::new();
    test.load(&library("lib", "f", "repeat until false"), false).unwrap();
    test.server.kill_after = Some(3);
    assert!(call(&mut test, "f").starts_with("-ERR Script killed by user with FUNCTION KILL"));
}
