//! How soon expired keys go, and what waiting for them costs.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::Group;
use super::data::{FOR_AN_HOUR, LRU, MB, VALUE_LEN, count_held, decimal, fill, key, limit_to_used, seeded, set, value};
use super::lab::{Lab, quantile};
use super::probe::Probe;
use super::report::{Table, Unit};

pub const GROUP: Group = Group {
    name: "expiry",
    title: "Expiry",
    benchmarks: &[
        ("expiry-lag", lag),
        ("mass-expiry", mass_expiry),
        ("dead-first", dead_first),
        ("idle-cpu", idle_cpu),
    ],
};

/// A whole Unix millisecond.
#[derive(Clone, Copy)]
struct Deadline(u64);

impl Deadline {
    fn now() -> Duration {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn after(time: Duration) -> Self {
        Self((Self::now() + time).as_millis() as u64)
    }

    fn seconds_past(self) -> f64 {
        Self::now().as_secs_f64() - self.0 as f64 / 1e3
    }

    fn wait(self) -> Result<()> {
        let left = Duration::from_millis(self.0).checked_sub(Self::now());
        sleep(left.context("the deadline passed while the keys were being written")?);
        Ok(())
    }
}

fn lag(lab: &Lab, table: &mut Table) -> Result<()> {
    let (lasting, brief) = (lab.scaled(1_000_000), lab.scaled(50_000));
    let measures = [
        Unit::Time.of("50k keys with 1 to 5 s TTLs among 1M with 1 h: deadline to `expired` event, p99").at_most(0.005),
        Unit::Count.of("↳ keys with no event after 10 s").at_most(0.0),
    ];
    table.add(lab.compare(measures, |product| {
        let server = product.start_pinned("--notify-keyspace-events Ex")?;
        let (mut client, mut subscriber) = (server.connect()?, server.connect()?);
        fill(&mut client, brief..brief + lasting, VALUE_LEN, FOR_AN_HOUR)?;
        subscriber.run("SUBSCRIBE __keyevent@0__:expired")?;
        subscriber.set_timeout(Duration::from_millis(100))?;

        let (start, mut rng, mut deadlines) = (Instant::now(), seeded(), Vec::new());
        client.load(0..brief, |out, index| {
            let deadline = Deadline::after(lab.millis(rng.usize(1000..=5000)));
            deadlines.push(deadline);
            set(out, &key(index), &value(&mut rng, VALUE_LEN), &[b"PXAT", &decimal(deadline.0)]);
        })?;

        let (mut lags, mut missing) = (vec![f64::INFINITY; brief], brief);
        while missing > 0 && start.elapsed() < lab.millis(10_000) {
            let Some(message) = subscriber.try_receive()? else { continue };
            let name = message.items().last().context("an empty message")?.to_string();
            let index: usize = name.trim_start_matches("key:").parse()?;
            ensure!(lags.get(index) == Some(&f64::INFINITY), "an unexpected event for {name}");
            lags[index] = deadlines[index].seconds_past();
            ensure!(lags[index] >= 0.0, "{name} expired early");
            missing -= 1;
        }
        Ok([quantile(lags, 0.99), missing as f64])
    })?);
    Ok(())
}

fn mass_expiry(lab: &Lab, table: &mut Table) -> Result<()> {
    let keys = lab.scaled(2_000_000);
    let measures = [
        Unit::Time.of("2M keys with one deadline: time to empty").at_most(1.0),
        Unit::Time.of("↳ GET p99.9 meanwhile").at_most(0.001),
        Unit::Time.of("↳ longest GET meanwhile"),
        Unit::Memory.of("↳ RSS 5 s later").at_most((30 * MB) as f64),
    ];
    table.add(lab.compare(measures, |product| {
        let server = product.start_pinned("")?;
        let (mut client, mut probe) = (server.connect()?, Probe::new(server.connect()?)?);
        // The time that the fill took shows how far off the deadline has to be.
        let start = Instant::now();
        fill(&mut client, 0..keys, VALUE_LEN, FOR_AN_HOUR)?;
        let deadline = Deadline::after(start.elapsed().mul_f64(1.2) + Duration::from_millis(500));
        let when = decimal(deadline.0);
        client.load(0..keys, |out, index| out.push(&[b"PEXPIREAT", &key(index), &when]))?;
        deadline.wait()?;

        let emptied = probe.until(Instant::now(), Duration::from_secs(30), |client| {
            Ok(client.info("stats", "expired_keys")? >= keys)
        })?;
        sleep(lab.millis(5000));
        Ok([emptied, probe.delay(0.999), probe.longest_delay(), server.process.rss_bytes()?])
    })?);
    Ok(())
}

fn dead_first(lab: &Lab, table: &mut Table) -> Result<()> {
    let (capacity, writes) = (lab.scaled(200_000), lab.scaled(8000));
    let name = "live keys evicted by 8,000 writes while 5% of a full cache of 200k keys is dead";
    table.add(lab.compare([Unit::Count.of(name).at_most(0.0)], |product| {
        let server = product.start_pinned(LRU)?;
        let (mut client, mut rng) = (server.connect()?, seeded());
        let deadline = Deadline::after(lab.millis(2000) + Duration::from_millis(300));
        let when = decimal(deadline.0);
        let dies = |index: usize| index.is_multiple_of(20);
        let mut write = |out: &mut _, index| {
            let options: &[&[u8]] = if dies(index) { &[b"PXAT", &when] } else { FOR_AN_HOUR };
            set(out, &key(index), &value(&mut rng, VALUE_LEN), options);
        };
        client.load(0..capacity, &mut write)?;
        limit_to_used(&mut client)?;
        // Writing on past the limit leaves the cache as full as the server ever lets it be.
        let written = capacity + capacity / 10;
        client.load(capacity..written, &mut write)?;

        let live = || (0..written).filter(|&index| !dies(index));
        // A command's first use allocates its statistics, which may evict keys that it has already counted.
        count_held(&mut client, live())?;
        let before = count_held(&mut client, live())?;
        deadline.wait()?;
        sleep(Duration::from_millis(2));
        fill(&mut client, written..written + writes, VALUE_LEN, FOR_AN_HOUR)?;
        let after = count_held(&mut client, live().chain(written..written + writes))?;
        Ok([before + writes as f64 - after])
    })?);
    Ok(())
}

fn idle_cpu(lab: &Lab, table: &mut Table) -> Result<()> {
    let measure = Unit::Share.of("idle CPU with 10M keys that have far deadlines").at_most(0.005);
    table.add(lab.compare([measure], |product| {
        let server = product.start("")?;
        fill(&mut server.connect()?, 0..lab.scaled(10_000_000), 16, FOR_AN_HOUR)?;
        sleep(lab.millis(1000));
        let (start, cpu_at_start) = (Instant::now(), server.process.cpu_time()?);
        sleep(lab.millis(3000));
        Ok([(server.process.cpu_time()? - cpu_at_start).div_duration_f64(start.elapsed())])
    })?);
    Ok(())
}
