//! A snapshot stops the start, or loads as sound values. The input is what comes before the checksum.
#![no_main]

use ebb_fuzz::{Client, engine};

libfuzzer_sys::fuzz_target!(|contents: &[u8]| {
    // Zero stands for a checksum that was not computed.
    let engine = engine(Some([contents, &[0; 8]].concat()));
    if engine.load().is_ok() {
        Client::new(&engine).audit();
    }
});
