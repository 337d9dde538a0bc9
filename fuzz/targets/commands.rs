//! Any commands from two clients give well-formed replies, and leave sound values and balanced accounts.
//!
//! A zero byte starts a command, and the next two pick it and its client. Each other byte picks an argument from the
//! command's own keywords, the keys and the edges of each type, or gives the length of one that follows as it is.
#![no_main]

use std::sync::LazyLock;

use ebb_fuzz::{Client, engine};

const WORDS: &str = "string number list set hash zset stream hll geo none a b c g 0 1 2 3 -1 -2 10 64 200 70000 0.5 -0 \
    1e300 inf -inf nan 2147483648 4294967295 1800000000000 1900000000000 9223372036854775807 -9223372036854775808 \
    18446744073709551615 * $ > + - ( (1 [a # a* 0-0 1-1 5-* 18446744073709551615-18446744073709551615 i64 u63 u1 #1 km";
const SETUP: &str = "SET string text, SET number 10 EX 100, RPUSH list a b 1 2, SADD set a b 1, HSET hash a 1 b text, \
    HEXPIRE hash 100 FIELDS 1 a, ZADD zset 1 a 2 b inf c, XADD stream 1-1 a b, XGROUP CREATE stream g 0, \
    XREADGROUP GROUP g a STREAMS stream >, PFADD hll a b, GEOADD geo 1 1 a 1 2 b";
/// These take long, or keep the audit from being answered, by design.
const SPARED: &str = "DEBUG, CONFIG SET, CLIENT PAUSE, PFSELFTEST, SHUTDOWN, REPLICAOF, SLAVEOF, ACL SETUSER";

/// Each command's name, and the words that its arguments are picked from.
static COMMANDS: LazyLock<Vec<(Vec<&str>, Vec<&str>)>> = LazyLock::new(|| {
    let syntaxes = ebb_engine::reference::commands().leak().lines().filter_map(|line| line.split('`').nth(1));
    let is_keyword = |word: &&str| word.starts_with(|letter: char| letter.is_ascii_uppercase());
    let entry = |syntax: &'static str| {
        let keywords = syntax.split([' ', '[', ']', '<', '>']).skip(1).filter(is_keyword);
        (syntax.split(' ').take(2).take_while(is_keyword).collect(), keywords.chain(WORDS.split(' ')).collect())
    };
    syntaxes.filter(|syntax| !SPARED.split(", ").any(|spared| syntax.starts_with(spared))).map(entry).collect()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let engine = engine(None);
    let mut clients = [Client::new(&engine), Client::new(&engine)];
    SETUP.split(", ").for_each(|command| _ = clients[0].run(command));
    for piece in input.split(|&byte| byte == 0) {
        let Some((&pick, mut rest)) = piece.split_first_chunk() else { continue };
        let pick = usize::from(u16::from_le_bytes(pick));
        let (name, choices) = &COMMANDS[pick / 2 % COMMANDS.len()];
        let mut words: Vec<_> = name.iter().map(|word| word.as_bytes()).collect();
        while let Some(&byte) = rest.split_off_first() {
            words.push(match byte.checked_sub(240) {
                Some(len) => rest.split_off(..rest.len().min(len.into())).unwrap(),
                None => choices[usize::from(byte) % choices.len()].as_bytes(),
            });
        }
        clients[pick % 2].call(&words);
    }
    drop(clients);
    Client::new(&engine).audit();
});
