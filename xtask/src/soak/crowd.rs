//! Clients that wait for one another, and clients that come and go.

use std::collections::VecDeque;
use std::io::Write;
use std::net::TcpStream;

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::client::{self, Client};
use crate::wire::Requests;

/// Keys with this prefix are protected, so no job may go missing.
pub const QUEUE: &str = "queue:";

/// What a visitor sends before it leaves, unread replies and all.
const VISITS: &[&str] = &[
    "",
    "PING\r\nQUIT\r\n",
    "*3\r\n$3\r\nSET\r\n$7\r\nvisitor\r\n$200000\r\nthe rest never comes",
    "*2\r\n$3\r\nGE",
    "WATCH string:0:0 hash:1:0\r\nMULTI\r\nSET visitor never\r\n",
    "BLPOP nothing:a nothing:b 0\r\n",
    "BZPOPMIN nothing:c 0.05\r\n",
    "XREAD BLOCK 0 STREAMS stream:0:0 $\r\n",
    "SUBSCRIBE news other\r\nPSUBSCRIBE n*\r\n",
    "HELLO 3\r\nCLIENT TRACKING ON\r\nMGET string:0:0 string:1:1 string:2:2\r\n",
    "HELLO 3\r\nCLIENT TRACKING ON BCAST PREFIX list:0:\r\n",
    "LRANGE list:0:large 0 2000\r\n",
];
const MOST_VISITORS: usize = 50;

pub struct Crowd {
    port: u16,
    rng: Rng,
    serial: u64,
    sender: Client,
    subscriber: Client,
    takers: [Client; 2],
    visitors: VecDeque<TcpStream>,
}

impl Crowd {
    pub fn new(port: u16) -> Result<Self> {
        let connect = || Client::connect(port);
        let (sender, mut subscriber, takers) = (connect()?, connect()?, [connect()?, connect()?]);
        subscriber.run("SUBSCRIBE news")?;
        Ok(Self { port, rng: Rng::with_seed(0), serial: 0, sender, subscriber, takers, visitors: VecDeque::new() })
    }

    pub fn round(&mut self) -> Result<()> {
        self.serial += 1;
        self.hand_out_jobs()?;
        self.publish()?;
        self.visit()
    }

    /// The pops race the push, and each job goes to exactly one.
    fn hand_out_jobs(&mut self) -> Result<()> {
        let mut pop = Requests::default();
        pop.push(&[b"BLPOP", QUEUE.as_bytes(), b"0"]);
        self.takers.iter_mut().try_for_each(|taker| taker.send(&pop))?;
        let jobs = ["a", "b"].map(|name| format!("{name}{}", self.serial));
        self.sender.run(&format!("RPUSH {QUEUE} {}", jobs.join(" ")))?;
        let mut taken = [self.takers[0].receive()?.to_string(), self.takers[1].receive()?.to_string()];
        taken.sort();
        ensure!(taken == jobs.each_ref().map(|job| format!("[{QUEUE}, {job}]")), "{jobs:?} arrived as {taken:?}");
        Ok(())
    }

    fn publish(&mut self) -> Result<()> {
        self.sender.run(&format!("PUBLISH news {}", self.serial))?;
        let message = self.subscriber.receive()?.to_string();
        ensure!(message == format!("[message, news, {}]", self.serial), "{} arrived as {message}", self.serial);
        Ok(())
    }

    fn visit(&mut self) -> Result<()> {
        let mut visitor = client::connect(self.port)?;
        visitor.write_all(VISITS[self.rng.usize(..VISITS.len())].as_bytes())?;
        if self.rng.bool() {
            self.visitors.push_front(visitor);
            self.visitors.truncate(MOST_VISITORS);
        }
        Ok(())
    }
}
