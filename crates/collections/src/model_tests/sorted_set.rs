use std::collections::HashMap;
use std::ops::{Bound, Range, RangeBounds};

use ebb_store::Kind;
use fastrand::Rng;
use proptest::prelude::*;
use proptest::sample::select;

use super::{name, tides};
use crate::testing::{OneKey, seeded};
use crate::{Members, Scored, SortedSet, SortedSetMut};

type Model = HashMap<Vec<u8>, f64>;

/// One of about `distinct` scores.
fn score(rng: &mut Rng, distinct: u32) -> f64 {
    match rng.u32(..distinct) {
        1 => f64::INFINITY,
        2 => f64::NEG_INFINITY,
        n if n % 3 == 0 => f64::from(n) / 7.0,
        n => (rng.i64(..) >> (n % 64)) as f64,
    }
}

fn ordered(model: &Model) -> Vec<Scored<'_>> {
    let mut all: Vec<_> = model.iter().map(|(member, &score)| Scored { member, score }).collect();
    all.sort_by(|a, b| a.score.total_cmp(&b.score).then(a.member.cmp(b.member)));
    all
}

fn bound<T>(rng: &mut Rng, value: T) -> Bound<T> {
    match rng.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 => Bound::Included(value),
        _ => Bound::Excluded(value),
    }
}

fn check(set: SortedSet, all: &[Scored], rng: &mut Rng, equal_scores: bool) {
    let check_range = |ranks: Range<usize>, within: &dyn Fn(&Scored) -> bool| {
        let expected = all.iter().copied().filter(within);
        assert!(set.range(ranks.clone(), false).eq(expected.clone()));
        assert!(set.range(ranks, true).eq(expected.rev()));
    };
    check_range(0..usize::MAX, &|_| true);
    for (rank, scored) in all.iter().enumerate() {
        assert_eq!(set.rank(scored.member), Some((rank, scored.score)));
    }
    for _ in 0..all.len().min(6) {
        let (a, b) = (all[rng.usize(..all.len())], all[rng.usize(..all.len())]);
        let (min, max) = (bound(rng, a.score), bound(rng, b.score));
        check_range(set.ranks_by_score(min, max), &|scored| (min, max).contains(&scored.score));
        assert!(set.starting_at(a.score).eq(all.iter().copied().filter(|scored| scored.score >= a.score)));
        if equal_scores {
            let (min, max) = (bound(rng, a.member), bound(rng, b.member));
            check_range(set.ranks_by_member(min, max), &|scored| {
                RangeBounds::<[u8]>::contains(&(min, max), scored.member)
            });
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_sorted_set_matches_its_model(
        seed: u64,
        size in select(&[4, 100, 400, 6000]),
        distinct in select(&[1, 4, 100_000]),
    ) {
        let (mut key, mut model) = (OneKey::new(Kind::SortedSet), Model::new());
        let mut rng = Rng::with_seed(seed);
        for (step, (adds, id)) in tides(seed, size).enumerate() {
            let (member, score) = (name(id), score(&mut rng, distinct));
            let (mut set, old) = (SortedSetMut::new(key.body_mut()), model.get(&member).copied());
            assert_eq!(set.view().score(&member), old);
            let changed = if adds {
                assert_eq!(set.insert(&member, score), Ok(old.is_none()));
                model.insert(member, score) != Some(score)
            } else {
                assert_eq!(set.remove(&member), old.is_some());
                model.remove(&member).is_some()
            };
            assert_eq!(set.view().len(), model.len());
            drop(set);
            assert_eq!((key.take_changed(), key.is_empty()), (changed, model.is_empty()));
            if step % size == 0 {
                key.shake();
                let (copy, start) = (model.clone(), rng.usize(..=model.len()));
                let (all, ranks) = (ordered(&copy), start..start + rng.usize(..size / 2));
                check(SortedSet::new(key.body()), &all, &mut rng, distinct == 1);
                let gone = &all[start..ranks.end.min(all.len())];
                assert_eq!(SortedSetMut::new(key.body_mut()).remove_range(ranks), gone.len());
                assert_eq!(key.take_changed(), !gone.is_empty());
                gone.iter().for_each(|scored| _ = model.remove(scored.member));
            }
            if step % (2 * size + 1) == size {
                key = OneKey::new(Kind::SortedSet);
                let members = model.iter().map(|(member, &score)| Scored { member, score });
                SortedSetMut::new(key.body_mut()).fill(members.collect()).unwrap();
                assert_eq!(key.take_changed(), !model.is_empty());
            }
        }
    }
}

#[test]
fn a_large_sorted_set_is_compact_and_gives_its_memory_back() {
    const MEMBERS: usize = 100_000;
    let (mut key, mut rng) = (OneKey::new(Kind::SortedSet), Rng::with_seed(1));
    for id in 0..MEMBERS {
        SortedSetMut::new(key.body_mut()).insert(&(id as u128).to_le_bytes(), rng.f64()).unwrap();
    }
    assert!(key.footprint() / MEMBERS < 16 + 8 + 18, "{}", key.footprint());
    for _ in 1..MEMBERS {
        assert_eq!(SortedSetMut::new(key.body_mut()).remove_range(0..1), 1);
    }
    assert!(key.footprint() < 250, "{}", key.footprint());
    let last = SortedSet::new(key.body()).iter().next().unwrap().member.to_vec();
    assert_eq!(SortedSetMut::new(key.body_mut()).insert(&last, 5.0), Ok(false));
    assert_eq!(SortedSet::new(key.body()).rank(&last), Some((0, 5.0)));
}
