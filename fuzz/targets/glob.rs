//! A star stands for any run of bytes, and an escaped byte for itself. The input is a pattern and a text, on two lines.
#![no_main]

#[path = "../../crates/engine/src/glob.rs"]
mod glob;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input[..input.len().min(120)].splitn(2, |&byte| byte == b'\n');
    let (pattern, text) = (lines.next().unwrap(), lines.next().unwrap_or_default());
    let is_match = glob::matches(pattern, text);
    let starred = [b"*", pattern].concat();
    assert_eq!(glob::matches(&starred, text), (0..=text.len()).any(|start| glob::matches(pattern, &text[start..])));
    let escaped: Vec<_> = pattern.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert_eq!(glob::matches(&escaped, text), pattern == text);
    assert!(pattern.iter().any(|byte| b"*?[\\".contains(byte)) || is_match == (pattern == text));
});
