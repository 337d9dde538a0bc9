use ebb_script::{Flags, Scripting, Sha};

use crate::mock::Test;

#[test]
fn an_interpreter_exists_only_while_there_are_scripts() {
    let mut test = Test::new();
    assert_eq!(test.lua.vm_bytes(), 0);
    let sha = test.lua.scripts.load(b"return 1").unwrap();
    assert_eq!(sha.as_ref(), b"e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
    assert!(test.lua.vm_bytes() > 0);
    assert!(test.lua.scripts.find(&sha.as_ref().to_ascii_uppercase()).is_some());
    test.lua.scripts.flush();
    assert!(!test.lua.scripts.contains(sha.as_ref()));
    assert_eq!(test.lua.vm_bytes(), 0);
}

#[test]
fn only_the_least_recently_evaluated_script_makes_way() {
    let mut test = Test::new();
    let script = |number: usize| format!("return {number}");
    (0..500).for_each(|number| test.gives(&script(number), &format!(":{number}")));
    test.lua.scripts.load(script(0).as_bytes()).unwrap();
    test.gives(&script(1), ":1");
    (500..503).for_each(|number| test.gives(&script(number), &format!(":{number}")));
    let cached = |number| test.lua.scripts.contains(Sha::of(script(number).as_bytes()).as_ref());
    assert_eq!([0, 1, 2, 3, 4].map(cached), [true, true, false, false, true]);
    assert_eq!((test.lua.scripts.count(), test.lua.scripts.evictions()), (501, 2));
}

#[test]
fn a_shebang_declares_flags() {
    let names = |script: &str| match Flags::of_script(script.as_bytes()) {
        Ok(flags) => format!("{:?}", flags.map(|flags| flags.names().collect::<Vec<_>>())),
        Err(error) => error.to_string(),
    };
    assert_eq!(names("return 1"), "None");
    assert_eq!(names("#!lua flags=\n"), "Some([])");
    assert_eq!(names("#!lua flags=allow-oom,no-writes\n"), r#"Some(["no-writes", "allow-oom"])"#);
    assert_eq!(names("#!lua"), "ERR Invalid script shebang");
    assert_eq!(names("#!js\n"), "ERR Unexpected engine in script shebang: #!js");
    assert_eq!(names("#!lua a=b\n"), "ERR Unknown lua shebang option: a=b");
    assert_eq!(names("#!lua flags=a\n"), "ERR Unexpected flag in script shebang: a");
    let mut lua = Scripting::new(usize::MAX, 0);
    let program = lua.scripts.prepare(b"#!lua flags=no-writes\n").unwrap();
    assert_eq!(program.flags(), Some(Flags::NO_WRITES));
}

#[test]
fn scripts_move_between_threads() {
    let mut test = Test::new();
    test.gives("return redis.call('set', 'a', 1)", "+OK");
    let reply = std::thread::spawn(move || test.eval("return redis.call('get', 'a')"));
    assert_eq!(reply.join().unwrap(), r#""1""#);
}
