//! A config file is refused, or has settings that CONFIG REWRITE can write to a file that loads the same.
#![no_main]

use ebb_engine::config::{self, Config, DIRECTIVES, Origin};

fn load(text: &[u8]) -> Result<Config, String> {
    let mut config = Config::new();
    for line in config::lines(text) {
        let line = line.map_err(|error| error.cause)?;
        let words: Vec<_> = line.words.iter().map(String::as_str).collect();
        config.apply(&line.name, &words, Origin::Startup { memory: 1 << 30 })?;
    }
    Ok(config)
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Ok(config) = load(text) else { return };
    let again = load(&config::rewrite(b"", &Config::new(), &config)).unwrap();
    for directive in DIRECTIVES.iter() {
        assert_eq!(directive.get(&again), directive.get(&config), "{}", directive.name);
    }
    assert!(!config.aclfile.is_empty() || again.users.lines().eq(config.users.lines()));
});
