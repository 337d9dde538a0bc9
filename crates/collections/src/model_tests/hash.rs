use std::collections::BTreeMap;

use ebb_store::{Kind, UnixMillis};
use fastrand::Rng;
use proptest::prelude::*;
use proptest::sample::select;

use super::{name, sorted, tides};
use crate::testing::{OneKey, seeded};
use crate::{Field, Hash, HashMut, Members};

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<UnixMillis>)>;

fn check(key: &mut OneKey, model: &Model, now: UnixMillis) {
    key.shake();
    let hash = Hash::at(key.body(), now);
    let fields = sorted(hash.iter().map(|field| (field.name, field.value, field.deadline)));
    assert!(fields.into_iter().eq(model.iter().map(|(name, (v, at))| (&name[..], &v[..], *at))));
    assert_eq!(hash.len(), model.len());
    if let Some(earliest) = model.values().filter_map(|field| field.1).min() {
        assert!(key.body_mut().member_deadline().is_some_and(|due| due <= earliest));
    }
}

fn reclaim(key: &mut OneKey, now: UnixMillis, limit: usize) {
    while key.body_mut().member_deadline().is_some_and(|due| due < now) {
        let mut named = 0;
        let removed = HashMut::at(key.body_mut(), now).expire(limit, |_| named += 1);
        assert!(removed <= limit && removed == named);
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_hash_matches_its_model(seed: u64, size in select(&[4, 40, 900, 9000]), volatile: bool) {
        let (mut key, mut model) = (OneKey::new(Kind::Hash), Model::new());
        let (mut rng, mut now) = (Rng::with_seed(seed), UnixMillis(1_800_000_000_000));
        for (step, (adds, id)) in tides(seed, size).enumerate() {
            let deadline = (volatile && rng.bool()).then(|| UnixMillis(now.0 + rng.i64(0..8)));
            let (name, value) = (name(id), name(rng.usize(..200)));
            let (mut hash, known) = (HashMut::at(key.body_mut(), now), model.contains_key(&name));
            assert_eq!(hash.view().contains(&name), known);
            let changed = if !adds {
                assert_eq!(hash.remove(&name), known);
                model.remove(&name).is_some()
            } else if rng.u8(..8) == 0 {
                let edit = crate::Edit::Deadline(deadline);
                assert_eq!(hash.edit(&name, |_| edit), Ok(known.then_some(edit)));
                model.get_mut(&name).map(|field| field.1 = deadline).is_some()
            } else {
                assert_eq!(hash.insert(Field { name: &name, value: &value, deadline }), Ok(!known));
                model.insert(name, (value, deadline));
                true
            };
            drop(hash);
            assert_eq!(key.take_changed(), changed);
            if step % (size / 2) == 0 {
                now.0 += 1;
                model.retain(|_, field| field.1.is_none_or(|deadline| deadline >= now));
                check(&mut key, &model, now);
                if rng.bool() {
                    reclaim(&mut key, now, rng.usize(1..50));
                    assert_eq!(Hash::new(key.body()).len(), model.len());
                    assert_eq!(key.is_empty(), model.is_empty());
                    key.take_changed();
                }
            }
        }
    }
}

fn filled(fields: usize, deadline: Option<UnixMillis>) -> OneKey {
    let mut key = OneKey::new(Kind::Hash);
    for id in (0..fields).rev() {
        let field = Field { name: &(id as u64).to_be_bytes(), value: &[0; 16], deadline };
        HashMut::new(key.body_mut()).insert(field).unwrap();
    }
    key
}

#[test]
fn a_small_hash_keeps_its_order_in_one_byte_a_short_field() {
    let key = filled(10, None);
    assert!(Hash::new(key.body()).iter().map(|field| field.name[7]).eq((0..10).rev()));
    assert_eq!(key.body().root().len(), 3 + 10 * (1 + 8 + 16));
}

#[test]
fn fields_live_through_their_deadline_and_then_leave_nothing() {
    for fields in [10, 10_000] {
        let mut key = filled(fields, Some(UnixMillis(100)));
        assert_eq!(HashMut::at(key.body_mut(), UnixMillis(100)).expire(usize::MAX, |_| ()), 0);
        assert_eq!(HashMut::at(key.body_mut(), UnixMillis(101)).expire(7, |_| ()), 7);
        reclaim(&mut key, UnixMillis(101), 100);
        assert!(key.is_empty());
    }
}
