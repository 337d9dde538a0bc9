//! A payload is refused, or gives a sound value. The input is what comes before the version and checksum.
#![no_main]

use ebb_fuzz::{Client, engine};
use ebb_rdb::{Version, payload};

libfuzzer_sys::fuzz_target!(|contents: &[u8]| {
    let engine = engine(None);
    let mut client = Client::new(&engine);
    for version in [Version::FIELD_DEADLINES, Version(80)] {
        client.call(&[b"RESTORE", &version.0.to_be_bytes(), b"0", &payload::seal(contents.into(), version)]);
    }
    client.audit();
});
