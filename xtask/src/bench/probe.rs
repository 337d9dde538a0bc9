//! The delays that an ordinary client sees while the server is busy with something else.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::lab::quantile;
use crate::client::Client;

/// Back-to-back requests would crowd into the quiet moments, and hide stalls from a percentile.
const REQUEST_INTERVAL: Duration = Duration::from_micros(250);
const CHECK_INTERVAL: Duration = Duration::from_millis(5);

pub struct Probe {
    client: Client,
    delays: Vec<f64>,
    spins: bool,
}

impl Probe {
    pub fn new(mut client: Client) -> Result<Self> {
        client.run("SET probe value")?;
        Ok(Self { client, delays: Vec::new(), spins: true })
    }

    /// One that leaves its core to others between requests.
    pub fn sleepy(client: Client) -> Result<Self> {
        Ok(Self { spins: false, ..Self::new(client)? })
    }

    /// Runs a command, and counts its delay with the rest.
    pub fn run(&mut self, line: &str) -> Result<()> {
        self.timed(|client| client.run(line).map(drop))
    }

    fn timed<T>(&mut self, request: impl FnOnce(&mut Client) -> Result<T>) -> Result<T> {
        let sent = Instant::now();
        let reply = request(&mut self.client)?;
        self.delays.push(sent.elapsed().as_secs_f64());
        Ok(reply)
    }

    /// Sends GETs until `done`. Returns the seconds since `start`, or infinity if `limit` came first.
    pub fn until(
        &mut self,
        start: Instant,
        limit: Duration,
        mut done: impl FnMut(&mut Client) -> Result<bool>,
    ) -> Result<f64> {
        let mut checked = start;
        while start.elapsed() < limit {
            let next = Instant::now() + REQUEST_INTERVAL;
            self.run("GET probe")?;
            if checked.elapsed() >= CHECK_INTERVAL {
                checked = Instant::now();
                // Timed too, or a stall that fell on the check would go unseen.
                if self.timed(&mut done)? {
                    return Ok(start.elapsed().as_secs_f64());
                }
            }
            // Waking from a sleep can take longer than the delays being measured.
            while Instant::now() < next {
                if self.spins { std::hint::spin_loop() } else { std::thread::sleep(REQUEST_INTERVAL) }
            }
        }
        Ok(f64::INFINITY)
    }

    pub fn during(&mut self, time: Duration) -> Result<()> {
        self.until(Instant::now(), time, |_| Ok(false)).map(drop)
    }

    /// A quantile of the delays, in seconds.
    pub fn delay(&self, share: f64) -> f64 {
        quantile(self.delays.iter().copied(), share)
    }

    pub fn longest_delay(&self) -> f64 {
        self.delay(1.0)
    }
}
