//! Histories from racing clients, on more workers than cores, must have an order that a plain model could have run.

use std::collections::{HashSet, VecDeque};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;

use crate::server::{Client, Server};

const CLIENTS: usize = 6;
const STEPS: usize = 8;
const SWAP: &str = "local a, b = redis.call('get', ARGV[1]), redis.call('get', ARGV[2]) \
    redis.call('mset', ARGV[1], b, ARGV[2], a) return {tonumber(a), tonumber(b)}";

/// Registers and queues are named by number.
#[derive(Clone, Copy, Debug)]
enum Operation {
    Read([usize; 2]),
    Write([usize; 2], i64),
    /// In a transaction.
    Transfer([usize; 2]),
    /// In a script.
    Swap([usize; 2]),
    Push(usize, i64),
    /// From the first queue that has anything, with a short wait.
    Pop,
    Move,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Model {
    registers: [i64; 4],
    queues: [VecDeque<i64>; 2],
}

impl Operation {
    fn random(rng: &mut Rng) -> Self {
        let first = rng.usize(..4);
        let (pair, value) = ([first, (first + rng.usize(1..4)) % 4], rng.i64(1..1000));
        let all = [
            Self::Read(pair),
            Self::Write(pair, value),
            Self::Transfer(pair),
            Self::Swap(pair),
            Self::Push(first % 2, value),
            Self::Pop,
            Self::Move,
        ];
        rng.choice(all).unwrap()
    }

    fn run(self, client: &mut Client) -> Vec<i64> {
        match self {
            Self::Read([a, b]) => client.get(&format!("MGET {a} {b}")),
            Self::Write([a, b], value) => {
                client.run(&format!("MSET {a} {value} {b} {value}"));
                Vec::new()
            }
            Self::Transfer([a, b]) => redis::pipe().atomic().decr(a, 1).incr(b, 1).query(&mut client.0).unwrap(),
            Self::Swap([a, b]) => redis::cmd("EVAL").arg(SWAP).arg(0).arg(a).arg(b).query(&mut client.0).unwrap(),
            Self::Push(queue, value) => vec![client.get(&format!("RPUSH q{queue} {value}"))],
            Self::Pop => {
                client.get::<Option<(String, i64)>>("BLPOP q0 q1 0.002").map(|(_, value)| value).into_iter().collect()
            }
            Self::Move => client.get::<Option<i64>>("BLMOVE q0 q1 LEFT RIGHT 0.002").into_iter().collect(),
        }
    }

    fn apply(self, Model { registers, queues }: &mut Model) -> Vec<i64> {
        match self {
            Self::Read(pair) => pair.map(|index| registers[index]).into(),
            Self::Write(pair, value) => {
                pair.into_iter().for_each(|index| registers[index] = value);
                Vec::new()
            }
            Self::Transfer([a, b]) => {
                (registers[a], registers[b]) = (registers[a] - 1, registers[b] + 1);
                vec![registers[a], registers[b]]
            }
            Self::Swap([a, b]) => {
                registers.swap(a, b);
                vec![registers[b], registers[a]]
            }
            Self::Push(queue, value) => {
                queues[queue].push_back(value);
                vec![queues[queue].len() as i64]
            }
            Self::Pop => queues.iter_mut().find_map(VecDeque::pop_front).into_iter().collect(),
            Self::Move => queues[0].pop_front().inspect(|&value| queues[1].push_back(value)).into_iter().collect(),
        }
    }
}

#[derive(Debug)]
struct Event {
    operation: Operation,
    result: Vec<i64>,
    sent: u64,
    answered: u64,
}

/// Tries each client's next operation that nothing still to do was over before.
fn has_order(history: &[Vec<Event>], done: Vec<usize>, model: Model, tried: &mut HashSet<(Vec<usize>, Model)>) -> bool {
    let next = || {
        history.iter().zip(&done).enumerate().filter_map(|(client, (events, &done))| Some((client, events.get(done)?)))
    };
    let Some(first_answer) = next().map(|(_, event)| event.answered).min() else { return true };
    tried.insert((done.clone(), model.clone()))
        && next().filter(|(_, event)| event.sent < first_answer).any(|(client, event)| {
            let (mut done, mut model) = (done.clone(), model.clone());
            done[client] += 1;
            event.operation.apply(&mut model) == event.result && has_order(history, done, model, tried)
        })
}

fn is_linearizable(history: &[Vec<Event>]) -> bool {
    has_order(history, vec![0; history.len()], Model::default(), &mut HashSet::new())
}

#[test]
fn the_checker_finds_a_stale_read() {
    let history = |sent| {
        let write = Event { operation: Operation::Write([0, 1], 7), result: vec![], sent: 0, answered: 2 };
        [vec![write], vec![Event { operation: Operation::Read([0, 1]), result: vec![0, 0], sent, answered: 4 }]]
    };
    assert!(is_linearizable(&history(1)) && !is_linearizable(&history(3)));
}

#[test]
fn two_key_commands_transactions_scripts_and_blocking_pops_are_linearizable() {
    let (server, clock, start) = (Server::start("--io-threads 6"), AtomicU64::new(0), Barrier::new(CLIENTS));
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| server.connect()).collect();
    for round in 0..400 {
        ["DEL q0 q1", "MSET 0 0 1 0 2 0 3 0"].iter().for_each(|command| clients[0].run(command));
        let record = |index: usize, client: &mut Client| -> Vec<_> {
            let mut rng = Rng::with_seed((round * CLIENTS + index) as u64);
            start.wait();
            let event = |_| {
                let (operation, sent) = (Operation::random(&mut rng), clock.fetch_add(1, SeqCst));
                Event { operation, sent, result: operation.run(client), answered: clock.fetch_add(1, SeqCst) }
            };
            (0..STEPS).map(event).collect()
        };
        let history: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = clients
                .iter_mut()
                .enumerate()
                .map(|(index, client)| scope.spawn(move || record(index, client)))
                .collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert!(is_linearizable(&history), "{history:#?}");
    }
}
