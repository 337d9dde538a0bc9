//! What saving, loading and feeding a replica cost.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Group;
use super::data::{FOR_AN_HOUR, fill, key, seeded, set, value};
use super::lab::{Lab, Product};
use super::probe::Probe;
use super::report::{Table, Unit};
use crate::client;
use crate::server::Server;

pub const GROUP: Group = Group {
    name: "durability",
    title: "1M keys of 500 bytes, with 50k overwrites a second",
    benchmarks: &[("save", save), ("full-sync", full_sync)],
};

const KEYS: usize = 1_000_000;
const VALUE_LEN: usize = 500;
const WRITES_PER_MILLI: usize = 50;
const LIMIT: Duration = Duration::from_secs(60);
/// The values cannot be compressed, and the peers are quicker for not trying.
const SETTINGS: &str = "--rdbcompression no --repl-diskless-sync-delay 0";

fn overwrite(server: &Server, keys: usize, is_over: &AtomicBool) -> Result<()> {
    let (mut client, mut rng, start) = (server.connect()?, seeded(), Instant::now());
    let bytes = value(&mut rng, VALUE_LEN);
    for millis in (0..LIMIT.as_millis() as u64).take_while(|_| !is_over.load(Relaxed)) {
        client.load(0..WRITES_PER_MILLI, |out, _| set(out, &key(rng.usize(..keys)), &bytes, FOR_AN_HOUR))?;
        thread::sleep(Duration::from_millis(millis).saturating_sub(start.elapsed()));
    }
    Ok(())
}

/// Runs `work` under the overwrites. Returns its result, and the peak of the server's memory over that at the start.
fn under_load<T>(lab: &Lab, server: &Server, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    fill(&mut server.connect()?, 0..lab.scaled(KEYS), VALUE_LEN, FOR_AN_HOUR)?;
    let (before, is_over) = (server.process.family_bytes()?, AtomicBool::new(false));
    thread::scope(|scope| {
        let (writer, watcher) = (
            scope.spawn(|| overwrite(server, lab.scaled(KEYS), &is_over)),
            scope.spawn(|| {
                let mut peak = before;
                while !is_over.load(Relaxed) {
                    peak = peak.max(server.process.family_bytes().unwrap_or(0.0));
                    thread::sleep(Duration::from_millis(100));
                }
                peak
            }),
        );
        let result = work();
        is_over.store(true, Relaxed);
        writer.join().expect("it does not panic")?;
        Ok((result?, watcher.join().expect("it does not panic") / before))
    })
}

fn save_and_load(lab: &Lab, product: &Product) -> Result<[f64; 5]> {
    let folder = tempfile::tempdir()?;
    let settings = format!("{SETTINGS} --dir {}", folder.path().display());
    let server = product.start(&settings)?;
    let ((seconds, probe), peak) = under_load(lab, &server, || {
        let (mut probe, start) = (Probe::sleepy(server.connect()?)?, Instant::now());
        probe.run("BGSAVE")?;
        let seconds =
            probe.until(start, LIMIT, |client| Ok(client.info("persistence", "rdb_bgsave_in_progress")? == 0))?;
        Ok((seconds, probe))
    })?;
    drop(server);
    let start = Instant::now();
    let server = product.start(&settings)?;
    server.rest()?;
    Ok([peak, probe.longest_delay(), probe.delay(0.99), seconds, start.elapsed().as_secs_f64()])
}

fn save(lab: &Lab, table: &mut Table) -> Result<()> {
    let measures = [
        Unit::Ratio.of("peak memory during BGSAVE, over that before").at_most(1.05),
        Unit::Time.of("longest stall").at_most(0.003),
        Unit::Time.of("p99 delay"),
        Unit::Time.of("save").times_better_peer(2.0),
        Unit::Time.of("load").times_better_peer(2.0),
    ];
    table.add(lab.compare_medians(3, measures, |product| save_and_load(lab, product))?);
    Ok(())
}

fn full_sync(lab: &Lab, table: &mut Table) -> Result<()> {
    let measures =
        [Unit::Ratio.of("peak memory during a full sync, over that before").at_most(1.05), Unit::Time.of("full sync")];
    table.add(lab.compare_medians(3, measures, |product| {
        let (server, replica) =
            (product.start(SETTINGS)?, product.start(&format!("{SETTINGS} --repl-diskless-load on-empty-db"))?);
        let (seconds, peak) = under_load(lab, &server, || {
            let (mut client, start) = (replica.connect()?, Instant::now());
            client.run(&format!("REPLICAOF 127.0.0.1 {}", server.port))?;
            replica.wait_until("the sync", || Ok(client.info_text("replication", "master_link_status")? == "up"))?;
            Ok(start.elapsed().as_secs_f64())
        })?;
        Ok([peak, seconds])
    })?);
    Ok(())
}

/// Makes a server stream its writes to a replica that only reads them, and so takes next to no CPU time from the load.
pub fn attach_sink(server: &Server) -> Result<()> {
    let mut socket = client::connect(server.port)?;
    socket.write_all(b"SYNC\r\n")?;
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while socket.read(&mut buffer).is_ok_and(|read| read > 0) {}
    });
    let mut client = server.connect()?;
    server
        .wait_until("the sync", || Ok(client.info_text("replication", "slave0").is_ok_and(|it| it.contains("online"))))
}
