use std::fmt::Write as _;
use std::io::Write;
use std::process::{Command, Stdio};

use ebb_engine::config::POLICIES;
use niffler::{Level, compression::Format};
use serde_json::Value;

use crate::server::{EBB, folder};

/// The output, or the error, of replaying `trace` from standard input.
fn replay(trace: impl AsRef<[u8]>, options: &str) -> Result<String, String> {
    let mut command = Command::new(EBB);
    command.args(["replay", "-"]).args(options.split(' '));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A refusal closes the pipe early.
    _ = child.stdin.take().unwrap().write_all(trace.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn results(trace: impl AsRef<[u8]>, options: &str) -> Vec<Value> {
    let json: Value = serde_json::from_str(&replay(trace, &format!("{options} --json")).unwrap()).unwrap();
    json["results"].as_array().unwrap().clone()
}

/// Hits and misses in a cache that holds everything.
fn counts(trace: impl AsRef<[u8]>) -> [u64; 2] {
    let results = results(trace, "--sizes 10mb --policies allkeys-lru");
    ["hits", "misses"].map(|field| results[0][field].as_u64().unwrap())
}

/// Five times round 2 MB of keys.
fn cycle() -> String {
    (0..10_000).fold(String::new(), |text, step| text + &format!("key{},1000\n", step % 2000))
}

#[test]
fn a_cycle_defeats_lru_until_it_fits() {
    let results = results(cycle(), "--sizes 3mb,1mb --policies allkeys-lru,ALLKEYS-RANDOM");
    let ratios: Vec<_> = results.iter().map(|result| result["miss_ratio"].as_f64().unwrap()).collect();
    assert!(ratios[0] > 0.97 && (0.7..0.92).contains(&ratios[2]), "{ratios:?}");
    assert_eq!((ratios[1], ratios[3]), (0.2, 0.2));
    assert!(results[0]["used_memory"].as_u64().unwrap().abs_diff(1 << 20) < 8192);
}

#[test]
fn all_is_every_policy_and_each_is_plotted() {
    let folder = folder(&[]);
    let plot = folder.path().join("out.svg");
    let table = replay(cycle(), &format!("--sizes 1mb,3mb --policies all --plot {}", plot.display())).unwrap();
    let svg = std::fs::read_to_string(plot).unwrap();
    for (policy, _) in POLICIES {
        assert_eq!(table.matches(policy).count(), 2, "{table}");
        assert!(svg.contains(policy) && svg.contains("3 MB"));
    }
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let utf16: Vec<_> = "\u{feff}a,5\r\nb\r\na,5\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(counts(utf16), [1, 2]);
    for trace in
        ["a\nb\na", "\u{feff}a,5\r\n\r\nb\t7\r\n,\r\na 5\r\n", "sep=,\n# note\nKey,Size\n\"a\",\"5\"\n\"b, c\";1\na,\n"]
    {
        assert_eq!(counts(trace), [1, 2], "{trace:?}");
    }
    for format in [Format::Gzip, Format::Lzma, Format::Zstd] {
        let mut bytes = Vec::new();
        niffler::get_writer(Box::new(&mut bytes), format, Level::One).unwrap().write_all(cycle().as_bytes()).unwrap();
        assert_eq!(counts(&bytes), [8000, 2000]);
        assert_eq!(counts(bytes.repeat(2)), [18_000, 2000]);
        assert!(replay(&bytes[..bytes.len() / 2], "--sizes 1mb").unwrap_err().contains("cannot be read"));
    }
    assert_eq!(counts("a"), [0, 1]);
}

#[test]
fn monitor_output_keeps_its_times_types_and_databases() {
    let mut trace = String::from("OK\n");
    for (millis, db, command) in [
        (0, 0, "SET lease x PX 100"),
        (50, 0, "EXISTS lease"),
        (200, 0, "EXISTS lease"),
        (200, 0, "HSET h f v"),
        (200, 0, "HGET h f"),
        (200, 3, "EXISTS h"),
        (200, 0, "BLPOP queue 0"),
        (200, 0, "JSON.GET doc"),
        (300, 0, "MGET old old"),
        (300, 0, "DEL old"),
        (300, 0, "EXISTS old"),
        (400, 0, "FLUSHALL"),
        (400, 0, "EXISTS h"),
    ] {
        let words = command.replace(' ', "\" \"");
        writeln!(trace, "1700000000.{millis:03}000 [{db} [::1]:5000] \"{words}\"").unwrap();
    }
    assert_eq!(counts(&trace), [3, 5]);
    assert_eq!(counts(trace + "1700000001.000000 [0 lua] \"GET\" \"cut"), [3, 5]);
}

#[test]
fn a_twitter_trace_refills_with_the_ttl_of_the_last_write() {
    let trace = "0,a,1,0,9,get,0\n0,a,1,50,9,set,10\n5,a,1,50,9,get,0\n20,a,1,50,9,get,0\n25,a,1,50,9,gets,0\n\
                 40,a,1,50,9,get,0\n41,a,1,0,9,delete,0\n42,a,1,50,9,replace,0\n43,a,1,0,9,get,0\n";
    assert_eq!(counts(trace), [2, 4]);
}

#[test]
fn a_bad_line_is_named_by_number_and_cause() {
    for (trace, cause) in [
        ("a,1\n\nb,big\n", "line 3: the size \"big\" is not a whole number"),
        ("a,1,2\n", "line 1: it has more than a key and a size"),
        ("a,999999999999\n", "line 1: the size 999999999999 is more than"),
        ("0,a,1,1,1,get,0\n0,a,1,1,1,fetch,0\n", "line 2: the operation \"fetch\""),
        ("0,a,1,1,1,get,0\n0,a\n", "line 2: it needs 7 fields"),
        ("OK\n1.5 [0 lua] \"GET\" \"a\n", "line 2: unbalanced quotes"),
        ("OK\n1.5 [99 lua] \"GET\" \"a\"\n", "line 2: it uses database 99"),
        ("OK\nhello\n", "line 2: a line of MONITOR starts like"),
        ("PK\x03\x04\0\0", "line 1: this is not text"),
        ("\n", "it has no request"),
    ] {
        let error = replay(trace, "--sizes 1mb").unwrap_err();
        assert!(error.starts_with(&format!("ebb: standard input: {cause}")), "{error}");
    }
}

#[test]
fn bad_options_are_refused() {
    for (options, cause) in [
        ("--sizes 0", "more than 0"),
        ("--sizes lots", "write a size as"),
        ("--sizes 1mb --policies lru", "allkeys-lru"),
        ("--sizes 1mb --set maxmemory-sample=3", "did you mean"),
    ] {
        assert!(replay("a\n", options).unwrap_err().contains(cause), "{options}");
    }
}
