//! Requests parse the same however they are cut into reads, and the reply reader takes anything.
#![no_main]

use ebb_resp::{Frame, Limits, Parser, Request};

/// The requests, and whether an error followed them.
fn parse(bytes: &[u8], step: usize, limits: Limits) -> (Vec<Vec<Vec<u8>>>, bool) {
    let (mut parser, mut input, mut spans, mut requests) = (Parser::default(), Vec::new(), Vec::new(), Vec::new());
    for piece in bytes.chunks(step) {
        input.extend(piece);
        loop {
            match parser.next(&mut input, &mut spans, limits) {
                Ok(true) => requests.push(Request::new(&input, &spans).iter().map(Vec::from).collect()),
                Ok(false) => break,
                Err(_) => return (requests, true),
            }
            spans.clear();
        }
    }
    (requests, false)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for authenticated in [true, false] {
        let limits = Limits { max_bulk_len: 1 << 20, authenticated };
        assert_eq!(parse(bytes, 1 + bytes.len() % 7, limits), parse(bytes, usize::MAX, limits));
    }
    _ = Frame::read(&mut &bytes[..]);
});
