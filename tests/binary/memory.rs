//! The memory promise, as the kernel measures it.
#![cfg(target_os = "linux")]

use crate::server::{Client, Server, eventually, folder};

const MB: usize = 1 << 20;

fn write(client: &mut Client, bytes: usize, size: usize) -> redis::RedisResult<()> {
    let (value, batch) = ("x".repeat(size), (MB / 4).div_ceil(size + 30));
    (0..bytes / (size + 30) / batch).try_for_each(|round| {
        let mut pipe = redis::pipe();
        (0..batch).for_each(|key| _ = pipe.set(format!("{size}:{round}:{key}"), &value));
        pipe.exec(&mut client.0)
    })
}

#[test]
fn peak_rss_keeps_the_promise_as_sizes_shift_and_follows_a_lower_limit() {
    let server = Server::start("--maxmemory 64mb --maxmemory-policy allkeys-random --io-threads 2");
    let mut client = server.connect();
    [50, 1000, 10_000, 300_000, 200].into_iter().for_each(|size| write(&mut client, 64 * MB, size).unwrap());
    // The promise allows for a release build's code, and a debug build has much more.
    let fixed = 12 * MB + if cfg!(debug_assertions) { server.memory("RssFile:").saturating_sub(7 * MB) } else { 0 };
    assert!(server.memory("VmHWM:") <= 64 * MB * 105 / 100 + fixed, "{}", server.memory("VmHWM:"));
    client.run("CONFIG SET maxmemory 16mb");
    eventually(|| server.memory("VmRSS:") <= 16 * MB * 105 / 100 + fixed);
}

#[test]
fn under_an_address_space_limit_writes_are_refused_and_the_data_stays() {
    for (arguments, has_default) in [("", true), ("--maxmemory 0", false)] {
        let server = Server::start_in(folder(&[]), "ulimit -v 200000", &format!("--io-threads 2 {arguments}"));
        assert_eq!(server.log.contains("to fit the address space"), has_default);
        let mut client = server.connect();
        assert!(write(&mut client, 300 * MB, 1000).unwrap_err().to_string().contains("OOM"));
        assert_eq!(client.attempt::<()>("SETRANGE huge 400000000 x").unwrap_err().code(), Some("OOM"));
        assert_eq!(client.get::<usize>("STRLEN 1000:0:0"), 1000);
        client.run("FLUSHALL");
        eventually(|| client.attempt::<()>("SET key value").is_ok());
    }
}

#[test]
fn the_adaptive_policy_keeps_a_tiny_cache_working_however_many_shards_learn() {
    let server = Server::start("--maxmemory-policy allkeys-adaptive --io-threads 16 --memory-insight no");
    let mut client = server.connect();
    let fill = |client: &mut Client, keys: std::ops::Range<usize>| {
        keys.for_each(|key| client.run(&format!("SET {key} {key:0200}")));
    };
    fill(&mut client, 0..500);
    let limit = client.info("used_memory") - client.info("mem_not_counted_for_evict");
    client.run(&format!("CONFIG SET maxmemory {limit}"));
    fill(&mut client, 500..3000);
    assert!(client.get::<usize>("DBSIZE") >= 100);
    client.run("CONFIG SET maxmemory-policy allkeys-lru");
    eventually(|| client.info("mem_insight") == 0);
}
