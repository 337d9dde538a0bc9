//! Rules are refused, or make a user that ACL SAVE can write to a file that loads the same.
#![no_main]

use ebb_engine::config::Config;
use ebb_fuzz::{Client, engine};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (engine, mut config) = (engine(None), Config::new());
    let words = text.split(|&byte| byte == b'\t');
    Client::new(&engine).call(&[&b"ACL"[..], b"SETUSER"].into_iter().chain(words).collect::<Vec<_>>());
    _ = config.load_users(text);
    for users in [engine.config().users.clone(), config.users.clone()] {
        config.load_users(&users.lines().collect::<Vec<_>>().join(&b'\n')).unwrap();
        assert!(config.users.lines().eq(users.lines()));
    }
});
