//! A trace for `ebb replay` is refused, or plays. The parser is the binary's, given its lines from memory.
#![no_main]

use std::num::NonZeroU32;

use ebb_engine::config::Config;
use ebb_engine::replay::{Player, Simulation};

#[path = "../../src/replay/parse.rs"]
mod parse;

mod source {
    use std::io::{BufRead, Cursor};

    pub struct Source {
        pub number: u64,
        pub text: Cursor<Vec<u8>>,
    }

    impl Source {
        pub fn read_line(&mut self, line: &mut Vec<u8>) -> anyhow::Result<bool> {
            line.clear();
            self.number += 1;
            Ok(self.text.read_until(b'\n', line)? > 0)
        }
    }
}

pub struct Options {
    format: Option<parse::Format>,
    value_size: u32,
    ttl: Option<NonZeroU32>,
    rate: NonZeroU32,
    seed: u64,
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let options = Options { format: None, value_size: 100, ttl: None, rate: NonZeroU32::MIN, seed: 1 };
    let mut config = Config { maxmemory: 4 << 20, ..Config::new() };
    config.apply("maxmemory-policy", &["allkeys-lru"], ebb_engine::config::Origin::Command).unwrap();
    let simulation = Simulation::new(config.clone(), 1);
    let (mut player, mut source) =
        (Player::new(&simulation), source::Source { number: 0, text: std::io::Cursor::new(text.into()) });
    if let Ok(summary) = parse::read(&mut source, &options, &config, &mut |batch| player.play(&batch)) {
        assert!(summary.unknown_commands < source.number);
        assert!(!summary.is_cut_short || summary.format == parse::Format::Monitor);
        assert!(player.finish().miss_ratio().is_none_or(|ratio| (0.0..=1.0).contains(&ratio)));
    }
});
