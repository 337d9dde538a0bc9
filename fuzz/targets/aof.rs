//! Any file of the AOF, or its manifest, loads or is refused.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = if bytes.starts_with(b"file") { "appendonly.aof.manifest" } else { "appendonly.aof" };
    _ = ebb_fuzz::engine(None).check(&ebb_fuzz::OneFile(bytes.into()), name.as_ref());
});
