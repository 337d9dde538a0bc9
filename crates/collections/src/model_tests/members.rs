//! Cursors and random members, over the table alone (a set) and with the tree (a sorted set).

use std::collections::{HashMap, HashSet};

use ebb_store::Kind;
use fastrand::Rng;

use super::name;
use crate::testing::OneKey;
use crate::{Members, Set, SetMut, SortedSet, SortedSetMut};

const KINDS: [Kind; 2] = [Kind::Set, Kind::SortedSet];

fn change(key: &mut OneKey, kind: Kind, id: usize, adds: bool) {
    let (body, member) = (key.body_mut(), &name(id));
    match (kind, adds) {
        (Kind::Set, true) => SetMut::new(body).insert(member).unwrap(),
        (Kind::Set, false) => SetMut::new(body).remove(member),
        (_, true) => SortedSetMut::new(body).insert(member, id as f64).unwrap(),
        (_, false) => SortedSetMut::new(body).remove(member),
    };
}

fn filled(kind: Kind, len: usize) -> OneKey {
    let mut key = OneKey::new(kind);
    (0..len).for_each(|id| change(&mut key, kind, id, true));
    key
}

fn scan(key: &OneKey, kind: Kind, cursor: u64, seen: &mut Vec<Vec<u8>>) -> u64 {
    match kind {
        Kind::Set => Set::new(key.body()).scan(cursor, |member| seen.push(member.into())),
        _ => SortedSet::new(key.body()).scan(cursor, |scored| seen.push(scored.member.into())),
    }
}

fn sample(key: &OneKey, kind: Kind, count: usize, rng: &mut Rng) -> Vec<Vec<u8>> {
    match kind {
        Kind::Set => Set::new(key.body()).sample(count, rng).iter().map(|m| m.to_vec()).collect(),
        _ => {
            let sample = SortedSet::new(key.body()).sample(count, rng);
            sample.iter().map(|scored| scored.member.to_vec()).collect()
        }
    }
}

#[test]
fn a_scan_of_an_unchanging_collection_visits_each_member_once() {
    for (kind, len) in KINDS.into_iter().flat_map(|kind| [5, 224, 225, 1000].map(|len| (kind, len))) {
        let (key, mut seen) = (filled(kind, len), Vec::new());
        let mut cursor = scan(&key, kind, 0, &mut seen);
        while cursor != 0 {
            cursor = scan(&key, kind, cursor, &mut seen);
        }
        assert_eq!(super::sorted(seen), super::sorted((0..len).map(name)));
    }
}

#[test]
fn a_scan_misses_nothing_while_the_table_grows_and_shrinks() {
    const STABLE: usize = 300;
    for kind in KINDS {
        let (mut key, mut rng) = (filled(kind, STABLE), Rng::with_seed(1));
        let (mut len, mut cursor, mut seen) = (STABLE, 0, Vec::new());
        loop {
            cursor = scan(&key, kind, cursor, &mut seen);
            if cursor == 0 {
                break;
            }
            let wanted = STABLE + rng.usize(..3000);
            (len.min(wanted)..len.max(wanted)).for_each(|id| change(&mut key, kind, id, wanted > len));
            len = wanted;
        }
        let seen: HashSet<_> = seen.into_iter().collect();
        assert!((0..STABLE).all(|id| seen.contains(&name(id))));
    }
}

#[test]
fn random_members_are_distinct_and_fair() {
    const EACH: usize = 200;
    for (kind, (len, count)) in
        KINDS.into_iter().flat_map(|kind| [(40, 1), (330, 10), (330, 110)].map(|case| (kind, case)))
    {
        let (key, mut rng, mut draws) = (filled(kind, len), Rng::with_seed(1), HashMap::new());
        for _ in 0..len * EACH / count {
            let sample: HashSet<_> = sample(&key, kind, count, &mut rng).into_iter().collect();
            assert_eq!(sample.len(), count);
            sample.into_iter().for_each(|member| *draws.entry(member).or_insert(0) += 1);
        }
        assert_eq!(draws.len(), len);
        assert!(draws.values().all(|&draws| EACH.abs_diff(draws) < EACH / 3));
    }
}
