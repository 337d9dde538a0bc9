//! Several servers under stock tools, with the configurations that docs/scaling.md gives.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ebb_resp::Frame;

use super::{output_of, start_ebb};
use crate::client::Client;
use crate::install;
use crate::server::Server;

/// The manual's block of configuration that has `word` in it.
fn documented(word: &str) -> Result<String> {
    let manual = fs::read_to_string(install::source("docs/scaling.md"))?;
    let block = manual.split("```").skip(1).step_by(2).find(|block| block.contains(word));
    Ok(block.and_then(|block| block.split_once('\n')).with_context(|| format!("no block has `{word}`"))?.1.into())
}

fn start_sentinel(folder: &Path, primary: &Server) -> Result<Server> {
    let (redis, conf) = (install::redis("redis-server")?, documented("sentinel monitor")?);
    let conf = conf.replace("10.0.0.1 6379", &format!("127.0.0.1 {}", primary.port)).replace(" 5000", " 1000");
    Server::listening(&[], |port| {
        let (path, mut command) = (folder.join(format!("{port}.conf")), Command::new(redis));
        fs::write(&path, conf).expect("the folder is new");
        command.arg(path).args(["--sentinel", "--bind", "127.0.0.1", "--port", &port.to_string()]);
        command
    })
}

fn ask_primary(sentinel: &Server) -> Result<u16> {
    let address = sentinel.connect()?.run("SENTINEL get-master-addr-by-name cache")?;
    Ok(address.items().get(1).context("Sentinel knows no primary")?.to_string().parse()?)
}

/// Writes one key after another to whichever server is the primary, and counts those that both replicas confirmed.
fn write_through(sentinel: &Server, confirmed: &AtomicU64, is_over: &AtomicBool) {
    let (give_up, mut next) = (Instant::now() + Duration::from_secs(120), 0);
    while !is_over.load(Relaxed) && Instant::now() < give_up {
        let mut write = || -> Result<()> {
            let mut client = Client::connect(ask_primary(sentinel)?)?;
            while !is_over.load(Relaxed) && Instant::now() < give_up {
                client.run(&format!("SET k{next} {next} EX 1000"))?;
                let replicas = client.info("replication", "connected_slaves")?.max(1);
                if client.int(&format!("WAIT {replicas} 500"))? >= replicas as i64 {
                    next = confirmed.fetch_add(1, Relaxed) + 1;
                }
            }
            Ok(())
        };
        _ = write();
        thread::sleep(Duration::from_millis(20));
    }
}

/// The primary is killed under load. No confirmed write is lost, and the other replica needs no full sync.
pub fn sentinel(ebb: &Path, workers: usize) -> Result<()> {
    let (folder, primary) = (tempfile::tempdir()?, start_ebb(ebb, workers)?);
    let replicas = [start_ebb(ebb, workers)?, start_ebb(ebb, workers)?];
    replicas.iter().try_for_each(|replica| replica.follow(&primary))?;
    let sentinels = (0..3).map(|_| start_sentinel(folder.path(), &primary)).collect::<Result<Vec<_>>>()?;
    for sentinel in &sentinels {
        let knows_all = || Ok(sentinel.connect()?.info_text("sentinel", "master0")?.ends_with("slaves=2,sentinels=3"));
        sentinel.wait_until("Sentinel to find the others", knows_all)?;
    }
    let (sentinel, confirmed, is_over) = (&sentinels[0], AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| write_through(sentinel, &confirmed, &is_over));
        let more_writes = || {
            let before = confirmed.load(Relaxed);
            sentinel.wait_until("writes", || Ok(confirmed.load(Relaxed) > before + 200))
        };
        let outcome = more_writes().map(|()| drop(primary)).and_then(|()| more_writes());
        is_over.store(true, Relaxed);
        outcome
    })?;
    let port = ask_primary(sentinel)?;
    let [new, other] = if replicas[0].port == port { [0, 1] } else { [1, 0] }.map(|index| &replicas[index]);
    other.catch_up(new)?;
    for server in [new, other] {
        let found = server
            .connect()?
            .load(0..confirmed.load(Relaxed), |out, index| out.push(&[b"EXISTS", format!("k{index}").as_bytes()]))?;
        ensure!(found as u64 == confirmed.load(Relaxed), "{found} of {confirmed:?} confirmed writes are left");
    }
    ensure!(new.connect()?.info("stats", "sync_full")? == 0, "the other replica needed a full sync");
    Ok(())
}

/// Keys spread over three servers. When one is killed under load, the others go on.
pub fn nutcracker(ebb: &Path, workers: usize) -> Result<()> {
    let root = install::debian(&["nutcracker", "libyaml-0-2"])?;
    let mut servers = (0..3).map(|_| start_ebb(ebb, workers)).collect::<Result<Vec<_>>>()?;
    let (folder, mut conf) = (tempfile::tempdir()?, documented("distribution:")?);
    for (index, server) in (1..).zip(&servers) {
        conf = conf.replace(&format!("10.0.0.{index}:6379"), &format!("127.0.0.1:{}", server.port));
    }
    let stats_port = crate::server::free_port()?.to_string();
    let proxy = Server::listening(&[], |port| {
        let (path, mut command) =
            (folder.path().join("nutcracker.yml"), Command::new(root.join("usr/sbin/nutcracker")));
        fs::write(&path, conf.replace(":22121", &format!(":{port}"))).expect("the folder is new");
        command.env("LD_LIBRARY_PATH", root.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH)));
        command.arg("-c").arg(path).args(["-o", "/dev/stderr", "-a", "127.0.0.1", "-s", &stats_port]);
        command
    })?;
    let (mut client, key) = (proxy.connect()?, |index: usize| format!("key:{index}"));
    client.load(0..3000, |out, index| out.push(&[b"SET", key(index).as_bytes(), b"v", b"EX", b"1000"]))?;
    let sizes = servers.iter().map(|server| server.connect()?.int("DBSIZE")).collect::<Result<Vec<_>>>()?;
    ensure!(sizes.iter().sum::<i64>() == 3000 && sizes.iter().all(|&size| size > 500), "the keys spread as {sizes:?}");
    ensure!(client.run("MGET key:1 key:2 none key:3")?.to_string() == "[v, v, nil, v]", "MGET across servers failed");
    let mut served = 0;
    for index in 0..6000 {
        servers.truncate(if index < 2000 { 3 } else { 2 });
        let reply = client.call(&["GET", &key(index % 3000)])?;
        served += i64::from(index >= 3000 && matches!(reply, Frame::Bulk(_)));
    }
    ensure!(served == sizes[0] + sizes[1], "{served} keys were served from {sizes:?} with the last server down");
    Ok(())
}

/// `redis-cli --rdb` takes a backup that Redis's checker accepts, and MIGRATE goes both ways.
pub fn backup(ebb: &Path, workers: usize) -> Result<()> {
    let (server, folder) = (start_ebb(ebb, workers)?, tempfile::tempdir()?);
    let (mut client, path) = (server.connect()?, folder.path().join("backup.rdb"));
    client.load(0..20_000, |out, index| out.push(&[b"SET", format!("k{index}").as_bytes(), b"value"]))?;
    let mut cli = Command::new(install::redis("redis-cli")?);
    output_of(cli.args(["-h", "127.0.0.1", "-p", &server.port.to_string(), "--rdb"]).arg(&path))?;
    let report = output_of(Command::new(install::redis("redis-check-rdb")?).arg(&path))?;
    ensure!(report.contains("20000 keys read") && report.contains("Checksum OK"), "{report}");

    let redis = Server::start(&install::redis("redis-server")?, "", &[])?;
    client.run("PEXPIRE k1 100000")?;
    client.call(&["MIGRATE", "127.0.0.1", &redis.port.to_string(), "", "0", "5000", "KEYS", "k1", "k2", "none"])?;
    ensure!(client.int("EXISTS k1 k2")? == 0, "MIGRATE left its keys behind");
    redis.connect()?.run(&format!("MIGRATE 127.0.0.1 {} k1 0 5000", server.port))?;
    ensure!(client.int("PTTL k1")? > 0 && redis.connect()?.int("DBSIZE")? == 1, "MIGRATE lost a key or its deadline");
    Ok(())
}
