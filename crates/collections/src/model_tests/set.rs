use std::collections::BTreeSet;

use ebb_store::Kind;
use proptest::prelude::*;
use proptest::sample::select;

use super::{name, sorted, tides};
use crate::testing::{OneKey, seeded};
use crate::{Members, Set, SetMut};

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_set_matches_its_model(seed: u64, size in select(&[4, 100, 900, 9000]), numeric: bool) {
        let (mut key, mut model) = (OneKey::new(Kind::Set), BTreeSet::new());
        for (step, (adds, id)) in tides(seed, size).enumerate() {
            let member = if numeric { (id as i64 - 50).to_string().into_bytes() } else { name(id) };
            let mut set = SetMut::new(key.body_mut());
            assert_eq!(set.view().contains(&member), model.contains(&member));
            let (changed, expected) = match adds {
                true => (set.insert(&member).unwrap(), model.insert(member)),
                false => (set.remove(&member), model.remove(&member)),
            };
            assert_eq!(set.view().len(), model.len());
            drop(set);
            assert_eq!((changed, key.take_changed()), (expected, expected));
            assert_eq!(key.is_empty(), model.is_empty());
            if step % size == 0 {
                key.shake();
                assert!(sorted(Set::new(key.body()).iter()).into_iter().eq(&model));
            }
            if step % (2 * size + 1) == size {
                key = OneKey::new(Kind::Set);
                SetMut::new(key.body_mut()).fill(model.iter().map(Vec::as_slice).collect()).unwrap();
                assert_eq!(key.take_changed(), !model.is_empty());
            }
        }
        assert!(model.iter().all(|member| SetMut::new(key.body_mut()).remove(member)));
        assert!(key.is_empty());
    }
}

#[test]
fn small_sets_are_in_numeric_order_until_a_member_is_no_integer() {
    let mut key = OneKey::new(Kind::Set);
    for member in "10 -3 9 0 -20 9223372036854775807 -9 007 1".split(' ') {
        SetMut::new(key.body_mut()).insert(member.as_bytes()).unwrap();
    }
    let members: Vec<_> = Set::new(key.body()).iter().collect();
    assert_eq!(members.join(&b' '), b"-20 -9 -3 0 9 10 9223372036854775807 007 1");
}

#[test]
fn a_set_of_integers_is_searched_by_halves_or_in_one_pass() {
    let (mut key, texts) = (OneKey::new(Kind::Set), (-300..900).map(|n| n.to_string()).collect::<Vec<_>>());
    SetMut::new(key.body_mut()).fill(texts.iter().step_by(3).rev().map(String::as_bytes).collect()).unwrap();
    let set = Set::new(key.body());
    let mut has = set.rising_test();
    for (index, text) in texts.iter().enumerate() {
        assert_eq!([set.contains(text.as_bytes()), has(text.as_bytes())], [index % 3 == 0; 2], "{text}");
    }
    assert!(set.is_integers() && !["", "-", "03", "a", "\x01"].iter().any(|text| set.contains(text.as_bytes())));
}
