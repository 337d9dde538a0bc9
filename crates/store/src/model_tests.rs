//! Random operations on a whole store, checked against plain maps.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::*;

const START: i64 = 1_800_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
struct Value {
    root: Vec<u8>,
    nodes: BTreeMap<u32, Vec<u8>>,
    deadline: Option<UnixMillis>,
}

struct Pair {
    store: Store,
    hasher: KeyHasher,
    model: BTreeMap<(DbId, Vec<u8>), Value>,
    rng: Rng,
    now: i64,
}

impl Pair {
    fn new(seed: u64) -> Self {
        let hasher = KeyHasher::new(seed);
        let store = Store::new(&PagePool::default(), hasher.clone(), 3);
        Self { store, hasher, model: BTreeMap::new(), rng: Rng::with_seed(seed), now: START }
    }

    fn bytes(&mut self) -> Vec<u8> {
        let most = if self.rng.u16(..300) == 0 { 50_000 } else { [8, 40, 300][self.rng.usize(..3)] };
        let mut bytes = vec![0; self.rng.usize(..most)];
        self.rng.fill(&mut bytes);
        bytes
    }

    fn deadline(&mut self) -> Option<UnixMillis> {
        [None, None, Some(self.now + self.rng.i64(0..5000)), Some(i64::MAX)][self.rng.usize(..4)].map(UnixMillis)
    }

    fn name(&mut self, keys: u32) -> (DbId, Vec<u8>) {
        let id = self.rng.u32(..keys);
        (
            DbId(id % 7 / 5 + id % 31 / 30),
            format!("{id:0width$}", width = [1, 12, 20, 300][id as usize % 41 % 4]).into(),
        )
    }

    fn find(&self, name: &(DbId, Vec<u8>)) -> Option<Place> {
        self.store.find(name.0, self.hasher.key(&name.1))
    }

    fn set(&mut self, name: (DbId, Vec<u8>)) {
        let (root, deadline) = (self.bytes(), self.deadline());
        match self.find(&name) {
            Some(mut place) => self.store.replace(&mut place, Kind::Hash, &root, deadline).unwrap(),
            None => {
                _ = self.store.insert(name.0, self.hasher.key(&name.1), Kind::Hash, &root, deadline, Stamp(0)).unwrap()
            }
        }
        self.model.insert(name, Value { root, deadline, ..Value::default() });
    }

    fn edit(&mut self, name: &(DbId, Vec<u8>), mut place: Place) {
        let bytes = self.bytes();
        let value = self.model.get_mut(name).unwrap();
        let changed = &mut false;
        let mut body = self.store.body_mut(&mut place, changed);
        match (self.rng.u8(..5), self.rng.choice(value.nodes.keys().copied())) {
            (0 | 1, _) => {
                let node = body.add_node(bytes.len());
                body.get_mut(node).copy_from_slice(&bytes);
                assert_eq!(value.nodes.insert(node.0, bytes), None);
            }
            (2, Some(node)) => {
                body.remove_node(NodeId(node));
                value.nodes.remove(&node);
            }
            (_, node) => {
                let node = node.filter(|_| self.rng.bool());
                let target = node.map_or(&mut value.root, |node| value.nodes.get_mut(&node).unwrap());
                let start = self.rng.usize(..=target.len());
                let range = start..self.rng.usize(start..=target.len());
                body.splice(NodeId(node.unwrap_or(0)), range.clone(), bytes.len()).copy_from_slice(&bytes);
                target.splice(range, bytes);
            }
        }
    }

    fn expire(&mut self) {
        self.now += self.rng.i64(0..20);
        let (now, mut due) = (UnixMillis(self.now), Vec::new());
        while self.store.collect_due(now, &mut due) {
            for place in due.drain(..) {
                let value = self.model.remove(&(place.db, self.store.key(&place).to_vec())).unwrap();
                assert!(value.deadline.unwrap() < now);
                self.store.remove(&place);
            }
        }
    }

    fn step(&mut self, keys: u32, shrinking: bool) {
        let name = self.name(keys);
        let place = self.find(&name);
        assert_eq!(place.is_some(), self.model.contains_key(&name));
        match (self.rng.u8(..20), place) {
            (0, _) => self.expire(),
            (1, _) => _ = (self.store.tidy(), self.store.compact()),
            (_, Some(place)) if shrinking => {
                self.store.remove(&place);
                self.model.remove(&name);
            }
            (_, None) if shrinking => {}
            (2..8, Some(place)) => self.edit(&name, place),
            (8..11, Some(mut place)) => {
                let deadline = self.deadline();
                self.store.set_deadline(&mut place, deadline).unwrap();
                self.model.get_mut(&name).unwrap().deadline = deadline;
            }
            (choice @ (11 | 12), Some(place)) => {
                let target = self.name(keys);
                if self.find(&target).is_none() {
                    let (parcel, value) = match choice {
                        11 => (self.store.copy_out(&place), self.model.get(&name).cloned()),
                        _ => (self.store.move_out(&place), self.model.remove(&name)),
                    };
                    self.store.move_in(target.0, self.hasher.key(&target.1), parcel.unwrap()).unwrap();
                    self.model.insert(target, value.unwrap());
                }
            }
            _ => self.set(name),
        }
    }

    fn check(&mut self) {
        self.store.audit();
        assert_eq!((0..3).map(|db| self.store.tally(DbId(db)).keys).sum::<usize>(), self.model.len());
        for (name, value) in &self.model {
            let place = self.find(name).unwrap();
            let body = self.store.body(&place);
            assert_eq!((body.root(), place.deadline()), (&value.root[..], value.deadline));
            assert!(value.nodes.iter().all(|(&node, bytes)| body.get(NodeId(node)) == bytes));
            assert!(!place.is_expired(UnixMillis(self.now)));
        }
        let earliest = self.model.values().filter_map(|value| value.deadline).min();
        let mut found = Vec::new();
        self.store.collect_earliest(&mut found);
        assert_eq!(found.pop().and_then(|place| place.deadline()), earliest);
    }
}

#[test]
fn the_store_agrees_with_a_map_through_growth_and_shrinkage() {
    for seed in 0..6 {
        let mut pair = Pair::new(seed);
        let keys = [20, 3000, 12_000][seed as usize % 3];
        for round in 0..8 {
            (0..15_000).for_each(|_| pair.step(keys, round % 4 >= 2));
            pair.check();
            if round == 5 {
                pair.store.flush(DbId(1));
                pair.model.retain(|name, _| name.0 != DbId(1));
            }
        }
    }
}

#[test]
fn a_lent_value_stays_as_it_was_whatever_happens_to_its_key_or_its_store() {
    let (mut pair, mut loans) = (Pair::new(5), Vec::new());
    for step in 0..3000 {
        let name = pair.name(6);
        if pair.find(&name).is_none() {
            let mut root = vec![0; pair.rng.usize(40_000..50_000)];
            pair.rng.fill(&mut root);
            pair.store.insert(name.0, pair.hasher.key(&name.1), Kind::Hash, &root, None, Stamp(0)).unwrap();
            pair.model.insert(name.clone(), Value { root, ..Value::default() });
        }
        let mut place = pair.find(&name).unwrap();
        loans.extend(pair.store.lend_value(&place).map(|loan| (loan, pair.model[&name].root.clone())));
        pair.store.set_stamp(&mut place, Stamp(step));
        pair.step(6, step % 3 == 0);
        if step % 100 == 99 {
            (0..3).for_each(|db| pair.store.flush(DbId(db)));
            pair.store.heap.pool().release(usize::MAX);
            pair.model.clear();
        } else if step % 1000 == 950 {
            pair = Pair::new(step.into());
        }
        assert!(loans.iter().all(|(loan, bytes)| *loan.read() == **bytes));
        loans.retain(|_| pair.rng.u8(..4) > 0);
    }
}

#[test]
fn a_use_of_a_key_or_a_new_deadline_does_not_copy_its_lent_value() {
    let mut pair = Pair::new(6);
    let mut place = pair
        .store
        .insert(DbId(0), pair.hasher.key(b""), Kind::String, &[7; 40_000], Some(UnixMillis(START)), Stamp(0))
        .unwrap();
    let loan = pair.store.lend_value(&place).unwrap();
    pair.store.set_stamp(&mut place, Stamp(1));
    pair.store.set_deadline(&mut place, Some(UnixMillis(START + 1))).unwrap();
    assert_eq!(loan.read().as_ptr(), pair.store.value(&place).as_ptr());
}

#[test]
fn a_scan_meets_each_lasting_key_once_while_the_table_grows_and_shrinks() {
    let mut pair = Pair::new(9);
    let name = |id: u32| (DbId(0), id.to_string().into_bytes());
    (0..2000).for_each(|id| pair.set(name(id)));
    let (mut seen, mut position, mut extra) = (BTreeSet::new(), Some(0), 2000..2000);
    for step in 0.. {
        let Some(from) = position else { break };
        position = pair.store.scan(DbId(0), from, |place| assert!(seen.insert(pair.store.key(&place).to_vec())));
        if step % 60 < 30 {
            (extra.end..extra.end + 300).for_each(|id| pair.set(name(id)));
            extra.end += 300;
        } else {
            extra.by_ref().take(300).for_each(|id| pair.store.remove(&pair.find(&name(id)).unwrap()));
            while pair.store.tidy() {}
        }
    }
    assert!((0..2000).all(|id| seen.contains(&name(id).1)));
}

#[test]
fn sampling_finds_the_few_keys_that_have_a_deadline() {
    let mut pair = Pair::new(4);
    for id in 0..20_000 {
        let deadline = (id % 4000 == 0).then_some(UnixMillis(START));
        pair.store
            .insert(DbId(0), pair.hasher.key(id.to_string().as_bytes()), Kind::String, b"", deadline, Stamp(id))
            .unwrap();
    }
    let mut seen = BTreeSet::new();
    pair.store.sample(DbId(0), &mut Cursor::default(), true, 20, |place, _| _ = seen.insert(place.stamp().0));
    assert_eq!(seen, BTreeSet::from([0, 4000, 8000, 12_000, 16_000]));
}

#[test]
fn a_huge_value_moves_between_heaps_as_it_grows_and_shrinks() {
    let mut pair = Pair::new(5);
    let mut place = pair.store.insert(DbId(0), pair.hasher.key(b"a"), Kind::List, b"", None, Stamp(0)).unwrap();
    for id in 1..=6000 {
        let changed = &mut false;
        let mut body = pair.store.body_mut(&mut place, changed);
        let node = body.add_node(1000);
        body.get_mut(node).fill(id as u8);
    }
    assert!(pair.store.heap.used() < 100, "the nodes have left the shard's heap");
    let parcel = pair.store.move_out(&place).unwrap();
    let mut place = pair.store.move_in(DbId(1), pair.hasher.key(b"b"), parcel).unwrap();
    (1..=6000)
        .filter(|id| id % 10 != 0)
        .for_each(|id| pair.store.body_mut(&mut place, &mut false).remove_node(NodeId(id)));
    assert!((10..=6000).step_by(10).all(|id| pair.store.body(&place).get(NodeId(id)) == [id as u8; 1000]));
    assert_eq!(pair.store.heap.used(), pair.store.footprint(&place));
    pair.store.audit();
}

#[test]
fn the_table_costs_the_same_per_key_at_every_size() {
    let mut pair = Pair::new(6);
    for id in 1..=200_000u32 {
        pair.store.insert(DbId(0), pair.hasher.key(&id.to_le_bytes()), Kind::String, b"", None, Stamp(0)).unwrap();
        let per_key = pair.store.table_bytes(DbId(0)) as f64 / f64::from(id);
        assert!(id < 40_000 || (9.0..11.0).contains(&per_key), "{per_key} at {id}");
    }
}
