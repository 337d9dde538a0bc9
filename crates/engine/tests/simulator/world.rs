//! One run: what happens next is drawn at random, and each answer is checked against the model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ebb_resp::Frame;
use fastrand::Rng;

use crate::model::{self, Model, Moment, Write};
use crate::node::{self, Machine, Network, Node};

const NODES: usize = 3;
const EVENTS: usize = 250;
const START_MILLIS: i64 = 1_798_761_600_000;
const FIXED: &str = "enable-debug-command yes, repl-backlog-size 16kb, auto-aof-rewrite-min-size 30kb, memory-insight no, \
    key-rule lock: PROTECT, key-rule cart: FEED carts 1000000, key-rule quota: QUOTA 3kb";
/// Each write sets this to its own number, so that what a server has after a crash can be told.
const VERSION: &str = "lock:version";

pub struct World {
    rng: Rng,
    settings: String,
    has_aof: bool,
    syncs_always: bool,
    evicts: bool,
    machines: Vec<Arc<Machine>>,
    nodes: Vec<Option<Node>>,
    primary: usize,
    latest: i64,
    model: Model,
    /// The model after each write.
    history: BTreeMap<u64, Model>,
    last_id: u64,
    acknowledged: u64,
    /// The last writes that must outlast a kill of the primary, and a power cut.
    must_survive: [u64; 2],
    /// Whether the primary's AOF has been seen to be whole.
    is_logged: bool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (has_aof, syncs_always, evicts) = (rng.u8(..4) > 0, rng.bool(), rng.bool());
        let policy = rng
            .choice(["allkeys-lru", "allkeys-adaptive", "volatile-ttl", "volatile-adaptive", "allkeys-random"])
            .unwrap();
        let (aof, fsync) = (if has_aof { "yes" } else { "no" }, if syncs_always { "always" } else { "everysec" });
        let settings = format!("{FIXED}, appendonly {aof}, appendfsync {fsync}, maxmemory-policy {policy}");
        let network = Network::new((0..NODES).map(|_| None).collect::<Vec<_>>().into());
        let mut machine = |_| {
            let unix_millis = (START_MILLIS + rng.i64(-300..300)).into();
            Arc::new(Machine { disk: Default::default(), unix_millis, uptime: 0.into(), network: network.clone() })
        };
        let (machines, nodes) = ((0..NODES).map(&mut machine).collect(), (0..NODES).map(|_| None).collect());
        let (primary, latest, model, last_id, acknowledged, must_survive, is_logged) = Default::default();
        let history = [(0, Model::default())].into();
        Self {
            rng,
            settings,
            has_aof,
            syncs_always,
            evicts,
            machines,
            nodes,
            primary,
            latest,
            model,
            history,
            last_id,
            acknowledged,
            must_survive,
            is_logged,
        }
    }

    /// Returns a digest of the data at the end.
    pub fn run(mut self) -> String {
        (0..NODES).for_each(|index| self.start(index));
        self.take_over();
        if self.rng.u8(..4) == 0 {
            self.ask(self.primary, &["SELECT 1", "DEBUG POPULATE 900", "SELECT 0"]);
        }
        for _ in 0..EVENTS {
            match self.rng.u8(..100) {
                0..45 => self.write(),
                45..59 => self.write_unmodelled(),
                59 => self.flood(),
                60..70 => self.read_any(),
                70..73 => self.read_at_deadline(),
                73..85 => self.pass_any_time(),
                85..92 => self.administer(),
                _ => self.inject_fault(),
            }
            (0..self.rng.usize(..5)).for_each(|_| self.step());
            for index in 0..NODES {
                if self.machines[index].disk.state().fuse == Some(0) {
                    self.crash(index);
                }
            }
        }
        self.conclude()
    }

    fn start(&mut self, index: usize) {
        let (workers, mut settings) = (self.rng.usize(1..3), self.settings.clone());
        settings += &format!(", port {}, io-threads {workers}", index + 1);
        if self.evicts {
            settings += &format!(", maxmemory {}", [30_000, 90_000][workers - 1]);
        }
        if index != self.primary {
            settings += &format!(", replicaof node {}", self.primary + 1);
        }
        self.nodes[index] = Some(Node::start(index, &self.machines[index], &settings, self.rng.u64(..)));
    }

    fn node(&mut self, index: usize) -> &mut Node {
        self.nodes[index].as_mut().unwrap()
    }

    /// One thread of one server does a little.
    fn step(&mut self) {
        let (index, thread) = (self.rng.usize(..NODES), self.rng.usize(..16));
        let node = self.node(index);
        match thread {
            0..8 => node.work(thread),
            8..12 => node.follow(),
            12..15 => _ = node.engine().write_files(),
            _ => node.engine().sync_aof(),
        }
    }

    fn moment(&mut self) -> Moment {
        let now = self.machines[self.primary].unix_millis.load(Relaxed);
        self.latest = self.latest.max(now);
        Moment { now, latest: self.latest, evicts: self.evicts }
    }

    /// The replies, unless the connection is closed first. The world goes on if they are slow to come.
    fn ask(&mut self, index: usize, commands: &[impl AsRef<str>]) -> Option<Vec<Frame>> {
        self.node(index).send(commands);
        let mut received = Vec::new();
        for round in 0..200_000 {
            let is_connected = self.node(index).receive(&mut received);
            match node::replies(&received, commands.len()) {
                None if is_connected => (0..usize::from(round > 3)).for_each(|_| self.step()),
                replies => return replies,
            }
        }
        panic!("node {index} does not answer {}", commands[0].as_ref());
    }

    fn ask_one(&mut self, index: usize, command: &str) -> String {
        (0..3).find_map(|_| self.ask(index, &[command])).expect("a server keeps closing its client")[0].to_string()
    }

    /// The replies within a transaction: nothing if there was no answer, and none if it was refused.
    fn transact(&mut self, index: usize, commands: impl IntoIterator<Item = String>) -> Option<Vec<Frame>> {
        let commands: Vec<_> = ["MULTI".into()].into_iter().chain(commands).chain(["EXEC".into()]).collect();
        Some(self.ask(index, &commands)?.pop()?.items().to_vec())
    }

    fn any_name(&mut self) -> String {
        model::names().nth(self.rng.usize(..model::names().count())).unwrap()
    }

    fn write(&mut self) {
        self.last_id += 1;
        let (key, id, moment) = (self.any_name(), self.last_id, self.moment());
        let write = Write::random(&mut self.rng, &key, id);
        let commands = model::probes(&key).into_iter().chain([write.command(&key), format!("SET {VERSION} {id}")]);
        match self.transact(self.primary, commands) {
            None if self.ask_one(self.primary, &format!("GET {VERSION}")) == id.to_string() => {
                self.model.lose_track(&key, &write)
            }
            None => return,
            Some(replies) if replies.is_empty() => return,
            Some(replies) => {
                self.model.check(&key, &replies, moment);
                if !matches!(replies[2], Frame::Error(_)) {
                    self.model.apply(&key, write, moment.now);
                }
                self.acknowledged = id;
                if self.is_logged {
                    self.must_survive = [id, if self.syncs_always { id } else { self.must_survive[1] }];
                }
            }
        }
        self.history.insert(id, self.model.clone());
    }

    fn write_unmodelled(&mut self) {
        let commands = ["SELECT 1".into(), model::any_write(&mut self.rng), "SELECT 0".into()];
        self.transact(self.primary, commands);
    }

    /// Writes about as much as fits, so that eviction comes to every key that it may take.
    fn flood(&mut self) {
        for index in 0..if self.evicts { 16 } else { 0 } {
            let fill = [format!("SETRANGE flood:{index} 3000 x"), format!("PEXPIRE flood:{index} 6000")];
            self.transact(self.primary, ["SELECT 1".into()].into_iter().chain(fill).chain(["SELECT 0".into()]));
        }
    }

    fn read_any(&mut self) {
        let (key, index) = (self.any_name(), self.rng.usize(..NODES));
        self.read(&key, index);
    }

    /// Looks at a key in its last millisecond and in the next, which chance would seldom hit.
    fn read_at_deadline(&mut self) {
        let now = self.moment().now;
        let Some((key, deadline)) = self.model.next_to_die(now) else { return };
        for millis in [deadline - now, 1] {
            self.pass_time(millis);
            (0..NODES).for_each(|index| self.read(&key, index));
        }
    }

    fn read(&mut self, key: &str, index: usize) {
        let moment = self.moment();
        let Some(replies) = self.transact(index, model::probes(key)).filter(|replies| !replies.is_empty()) else {
            return;
        };
        if index == self.primary {
            return self.model.check(key, &replies, moment);
        }
        let (deadline, now) =
            (replies[1].to_string().parse::<i64>().unwrap(), self.machines[index].unix_millis.load(Relaxed));
        assert!(deadline < 0 || deadline >= now, "a replica shows {key} after its deadline");
    }

    fn pass_any_time(&mut self) {
        let millis = self.rng.choice([1, 15, 120, 1100]).unwrap();
        self.pass_time(millis);
    }

    fn pass_time(&mut self, millis: i64) {
        for machine in &self.machines {
            machine.unix_millis.fetch_add(millis, Relaxed);
            machine.uptime.fetch_add(millis as u64 * 1_000_000, Relaxed);
        }
        self.moment();
    }

    fn administer(&mut self) {
        let (index, acknowledged) = (self.rng.usize(..NODES), self.acknowledged);
        match self.rng.u8(..7) {
            0 => _ = self.ask(index, &["BGSAVE"]),
            1 => _ = self.ask(index, &["BGREWRITEAOF"]),
            2 if !self.has_aof && self.ask_one(self.primary, "SAVE") == "OK" => self.must_survive = [acknowledged; 2],
            3 => self.check_all(),
            4 => self.audit(index),
            _ => self.is_logged |= self.has_whole_aof(self.primary),
        }
    }

    fn has_whole_aof(&mut self, index: usize) -> bool {
        let info = self.ask_one(index, "INFO persistence");
        ["loading:0", "aof_enabled:1", "rewrite_in_progress:0", "rewrite_scheduled:0", "last_write_status:ok"]
            .iter()
            .all(|line| info.contains(line))
    }

    fn audit(&mut self, index: usize) {
        let accounts = self.ask(index, &["DEBUG AUDIT"]).into_iter().flatten();
        accounts
            .for_each(|accounts| assert_eq!(accounts.items()[0], accounts.items()[1], "the accounts do not balance"));
    }

    fn check_all(&mut self) {
        let (commands, moment) =
            (model::names().flat_map(|key| model::probes(&key)).chain(["XRANGE carts - +".into()]), self.moment());
        let Some(replies) = self.transact(self.primary, commands).filter(|replies| !replies.is_empty()) else { return };
        model::names().zip(replies.chunks(2)).for_each(|(key, replies)| self.model.check(&key, replies, moment));
        self.model.check_feed(replies.last().unwrap());
    }

    fn inject_fault(&mut self) {
        let (index, kind) = (self.rng.usize(..NODES), self.rng.u8(..13));
        let machine = self.machines[index].clone();
        match kind {
            0 | 1 => self.node(index).cut_links(),
            2 => _ = machine.unix_millis.fetch_add(self.rng.i64(-2000..2000), Relaxed),
            3 => machine.disk.state().room = Some(self.rng.usize(..3000)),
            4..7 => self.machines.iter().for_each(|machine| machine.disk.state().room = None),
            7 => machine.disk.state().fails_next_sync = true,
            8 => machine.disk.state().fuse = Some(self.rng.usize(1..25)),
            9 => self.crash(index),
            _ if index == self.primary => {}
            10 => {
                _ = self.ask(
                    index,
                    &[format!(
                        "REPLICAOF node {}",
                        (0..NODES).find(|&other| other != index && other != self.primary).unwrap() + 1
                    )],
                )
            }
            11 => self.promote(index),
            _ => self.fail_over(index),
        }
        self.moment();
        // Two replicas that follow each other would never catch up.
        if kind == 10 && index != self.primary {
            self.repoint((0..NODES).filter(|&other| other != index));
        }
    }

    fn crash(&mut self, index: usize) {
        let has_lost_power = self.rng.bool() || self.machines[index].disk.has_dropped_pages();
        self.nodes[index] = None;
        self.machines[index].disk.restart(has_lost_power, &mut self.rng);
        self.start(index);
        if index == self.primary {
            let least = self.must_survive[usize::from(has_lost_power)];
            assert!(self.take_over() >= least, "write {least} was safe, and is lost");
        }
    }

    /// Goes back to whatever write the primary has, and returns that.
    fn take_over(&mut self) -> u64 {
        let id = self.ask_one(self.primary, &format!("GET {VERSION}")).parse().unwrap_or(0);
        (self.model, self.acknowledged, self.must_survive, self.is_logged) =
            (self.history[&id].clone(), id, [0; 2], false);
        self.check_all();
        self.is_logged = self.has_whole_aof(self.primary);
        id
    }

    fn repoint(&mut self, indexes: impl Iterator<Item = usize>) {
        let primary = self.primary;
        for index in indexes.filter(|&index| index != primary) {
            if !self.ask_one(index, &format!("REPLICAOF node {}", primary + 1)).starts_with("OK") {
                self.crash(index);
            }
        }
    }

    /// The primary dies, and a replica takes over with whatever it has.
    fn promote(&mut self, index: usize) {
        let is_confirmed =
            self.rng.bool() && self.transact(self.primary, ["SET lock:mark 1".into()]).is_some_and(|it| !it.is_empty());
        let is_confirmed = is_confirmed && self.ask_one(self.primary, "WAIT 2 30") == "2";
        let (old, acknowledged) = (self.primary, self.acknowledged);
        if self.ask_one(index, "REPLICAOF NO ONE") == "OK" {
            self.primary = index;
            self.crash(old);
            self.repoint(0..NODES);
            assert!(self.take_over() >= acknowledged || !is_confirmed, "a write that the replicas confirmed is lost");
        }
    }

    fn fail_over(&mut self, index: usize) {
        let (old, version) = (self.primary, self.ask_one(self.primary, &format!("GET {VERSION}")));
        self.ask(old, &[format!("FAILOVER TO node {} TIMEOUT 200", index + 1)]);
        while !self.ask_one(old, "INFO replication").contains("no-failover") {
            (0..20).for_each(|_| self.step());
        }
        if self.ask_one(index, "ROLE").starts_with("[master") {
            self.primary = index;
            self.repoint(0..NODES);
            assert_eq!(self.take_over(), version.parse().unwrap_or(0), "FAILOVER has lost a write");
        }
    }

    fn digest(&mut self, index: usize) -> String {
        self.ask_one(index, "DEBUG DIGEST")
    }

    /// With the faults mended, all servers come to hold the same, and so do their files.
    fn conclude(mut self) -> String {
        (0..NODES).for_each(|index| self.machines[index].disk.restart(false, &mut self.rng));
        let place = |info: String| -> Vec<String> {
            info.lines()
                .filter(|line| line.starts_with("master_repl") && !line.contains("id2"))
                .map(String::from)
                .collect()
        };
        let is_settled = (0..400).any(|_| {
            self.machines.iter().for_each(|machine| _ = machine.uptime.fetch_add(300_000_000, Relaxed));
            (0..60).for_each(|_| self.step());
            let places: Vec<_> = (0..NODES).map(|index| place(self.ask_one(index, "INFO replication"))).collect();
            places.iter().all(|place| *place == places[0])
                && (0..NODES).all(|index| !self.has_aof || self.has_whole_aof(index))
        });
        assert!(is_settled, "the servers do not come into step");
        // A pause only hides a dead key, which then has no feed entry yet. Looking at it first removes it.
        self.check_all();
        // From here on nothing may expire or be evicted.
        let primary = self.primary;
        self.ask(primary, &["CLIENT PAUSE 1000000000 WRITE"]);
        let digest = self.digest(primary);
        for index in 0..NODES {
            let agrees = (0..200).any(|_| {
                (0..30).for_each(|_| self.step());
                self.digest(index) == digest
            });
            assert!(agrees, "node {index} differs from the primary");
            self.audit(index);
        }
        self.check_all();
        for index in (0..NODES).filter(|&index| index != primary).chain([primary]) {
            while !self.has_aof && self.ask_one(index, "SAVE") != "OK" {
                self.step();
            }
            // As a replica, it removes nothing at startup.
            (self.nodes[index], self.primary) = (None, (index + 1) % NODES);
            self.start(index);
            assert_eq!(self.digest(index), digest, "the files of node {index} differ from its data");
            self.primary = primary;
        }
        digest
    }
}
