use std::collections::VecDeque;
use std::iter::once;

use ebb_store::Kind;
use fastrand::Rng;
use proptest::prelude::*;
use proptest::sample::select;

use super::{name, tides};
use crate::testing::{OneKey, seeded};
use crate::{End, List, ListMut};

type Model = VecDeque<Vec<u8>>;

fn grow(list: &mut ListMut, model: &mut Model, rng: &mut Rng, value: Vec<u8>) {
    let index = rng.usize(..=model.len());
    match rng.u8(..8) {
        0..3 => {
            list.push(End::Head, once(&value[..])).unwrap();
            model.push_front(value);
        }
        3..6 => {
            list.push(End::Tail, once(&value[..])).unwrap();
            model.push_back(value);
        }
        6 if index < model.len() => {
            list.set(index, &value).unwrap();
            model[index] = value;
        }
        _ => {
            list.insert(index, &value).unwrap();
            model.insert(index, value);
        }
    }
}

/// Returns whether anything was removed.
fn shrink(list: &mut ListMut, model: &mut Model, rng: &mut Rng, value: &[u8]) -> bool {
    let (len, count) = (model.len(), rng.usize(..3));
    let end = if rng.bool() { End::Head } else { End::Tail };
    match rng.u16(..600) {
        0 => {
            let start = rng.usize(..=len / 2);
            let stop = if rng.bool() { len - start / 2 } else { start + len / 300 };
            list.trim(start..stop);
            *model = model.drain(start..stop).collect();
        }
        1..200 => {
            let most = if count == 0 { usize::MAX } else { count };
            let mut matches: Vec<_> = (0..len).filter(|&index| model[index] == value).collect();
            if end == End::Tail {
                matches.reverse();
            }
            matches.truncate(most);
            matches.sort();
            assert_eq!(list.remove(end, most, value), matches.len());
            matches.into_iter().rev().for_each(|index| _ = model.remove(index));
        }
        _ => {
            list.pop(end, count);
            for _ in 0..count {
                _ = if end == End::Head { model.pop_front() } else { model.pop_back() };
            }
        }
    }
    model.len() < len
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_list_matches_its_model(seed: u64, size in select(&[4, 100, 1500]), width in select(&[1, 30, 400])) {
        let (mut key, mut model) = (OneKey::new(Kind::List), Model::new());
        let mut rng = Rng::with_seed(seed);
        for (step, (adds, id)) in tides(seed, size).enumerate() {
            let (mut list, value) = (ListMut::new(key.body_mut()), name(id % 120).repeat(1 + id % 120 * width / 120 % 600));
            let value = value[..value.len().min(5000)].to_vec();
            let changed = adds || shrink(&mut list, &mut model, &mut rng, &value);
            if adds {
                grow(&mut list, &mut model, &mut rng, value);
            }
            drop(list);
            assert_eq!((key.take_changed(), key.is_empty()), (changed, model.is_empty()));
            let (list, skipped) = (List::new(key.body()), rng.usize(..model.len() + 2));
            assert_eq!(list.len(), model.len());
            assert!(list.iter_at(End::Head, skipped).take(9).eq(model.iter().skip(skipped).take(9)));
            assert!(list.iter_at(End::Tail, skipped).take(9).eq(model.iter().rev().skip(skipped).take(9)));
            if step % size == 0 {
                key.shake();
                assert!(List::new(key.body()).iter(End::Head).eq(&model));
                assert!(List::new(key.body()).iter(End::Tail).eq(model.iter().rev()));
            }
        }
        // One short element needs no node, so any that is left has leaked.
        ListMut::new(key.body_mut()).push(End::Tail, once(&b"last"[..])).unwrap();
        ListMut::new(key.body_mut()).pop(End::Head, model.len());
        assert!(!key.body().has_nodes());
    }
}

#[test]
fn a_long_list_costs_little_more_than_its_elements() {
    let mut key = OneKey::new(Kind::List);
    let values = std::iter::repeat_n(&[7; 20][..], 100_000);
    ListMut::new(key.body_mut()).push(End::Tail, values).unwrap();
    assert!(key.footprint() < 100_000 * 23, "{}", key.footprint());
}
