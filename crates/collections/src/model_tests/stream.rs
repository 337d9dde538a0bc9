use std::collections::{BTreeMap, BTreeSet};

use ebb_store::{Kind, UnixMillis};
use fastrand::Rng;
use proptest::prelude::*;
use proptest::sample::select;

use super::{name, tides};
use crate::testing::{OneKey, seeded};
use crate::{BlockLimits, Keep, Pending, Stream, StreamEntry, StreamId, StreamMut};

const ALL: std::ops::RangeInclusive<StreamId> = StreamId::ZERO..=StreamId::MAX;

fn id(number: usize) -> StreamId {
    StreamId { millis: (number as u64 / 3) << 20, sequence: number as u64 % 3 * 200 }
}

fn same<'a>(
    entries: impl Iterator<Item = StreamEntry<'a>>,
    model: impl Iterator<Item = (&'a StreamId, &'a Vec<Vec<u8>>)>,
) -> bool {
    let entries = entries.map(|entry| (entry.id, entry.fields().map(Vec::from).collect()));
    entries.eq(model.map(|(&id, fields)| (id, fields.clone())))
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn entries_match_their_model(seed: u64, size in select(&[4, 60, 700]), entries in select(&[0, 1, 5])) {
        let (mut key, mut model) = (OneKey::new(Kind::Stream), BTreeMap::new());
        let (mut rng, mut last) = (Rng::with_seed(seed), 0);
        let limits = BlockLimits { entries, bytes: 1000 };
        StreamMut::new(key.body_mut());
        key.take_changed();
        for (step, (adds, number)) in tides(seed, size).enumerate() {
            let (mut stream, len) = (StreamMut::new(key.body_mut()), model.len());
            let target = id(rng.usize(..last + 2));
            if adds {
                let fields = [name(number % 5), name(number)].map(|it| vec![it; 1 + number % 7 / 6 * 2]).concat();
                last += 1;
                stream.add(id(last), fields.iter().map(Vec::as_slice), limits).unwrap();
                model.insert(id(last), fields);
            } else if rng.u8(..20) > 0 {
                assert_eq!(stream.remove(target), model.remove(&target).is_some());
            } else {
                let kept = len.saturating_sub(rng.usize(..12));
                let oldest = model.keys().nth(len - kept).copied().unwrap_or(StreamId::MAX);
                let keep = if rng.bool() { Keep::Newest(kept) } else { Keep::From(oldest) };
                let removed = stream.trim_blocks(keep, 6);
                assert!(removed <= 6);
                assert_eq!(removed + stream.trim(keep), len - kept);
                model = model.split_off(&oldest);
            }
            drop(stream);
            assert_eq!(key.take_changed(), model.len() != len);
            let (stream, ids) = (Stream::new(key.body()), target..=id(last + 2).min(id(rng.usize(..last + 9)).max(target)));
            assert_eq!((stream.len(), stream.history().added), (model.len(), last as u64));
            assert!(same(stream.range(ids.clone()).take(7), model.range(ids.clone()).take(7)));
            assert!(same(stream.reverse_range(ids.clone()).take(7), model.range(ids).rev().take(7)));
            if step % size == 0 {
                key.shake();
                assert!(same(Stream::new(key.body()).range(ALL), model.iter()));
            }
        }
        StreamMut::new(key.body_mut()).trim(Keep::Newest(0));
        assert!(!key.body().has_nodes() && !key.is_empty());
    }

    #[test]
    fn a_group_matches_its_model(seed: u64, size in select(&[4, 60, 1500])) {
        let (mut key, mut rng) = (OneKey::new(Kind::Stream), Rng::with_seed(seed));
        let (mut model, mut names) = (BTreeMap::<_, Pending>::new(), BTreeSet::new());
        let group = StreamMut::new(key.body_mut()).add_group(b"group").unwrap();
        for (step, (adds, number)) in tides(seed, size).enumerate() {
            let (mut stream, name) = (StreamMut::new(key.body_mut()), name(rng.usize(..size.min(90))));
            let (consumer, now) = (group.consumer(stream.view(), &name), UnixMillis(step as i64));
            assert_eq!(consumer.is_some(), names.contains(&name));
            if adds {
                let consumer = consumer.unwrap_or_else(|| group.add_consumer(&mut stream, &name, now).unwrap());
                let pending = Pending { id: id(number), consumer, delivered_at: now, deliveries: rng.u64(..) };
                group.set_pending(&mut stream, pending);
                model.insert(pending.id, pending);
                names.insert(name);
            } else if rng.u8(..20) > 0 {
                assert_eq!(group.acknowledge(&mut stream, id(number)), model.remove(&id(number)).is_some());
            } else {
                let owned = model.extract_if(.., |_, it| Some(it.consumer) == consumer).count();
                assert_eq!(group.remove_consumer(&mut stream, &name), names.remove(&name).then_some(owned));
            }
            let ids = id(number)..=id(number + 9);
            assert_eq!(group.pending_count(stream.view()), model.len());
            assert!(group.pending(stream.view(), None, ids.clone()).eq(model.range(ids).map(|it| *it.1)));
            drop(stream);
            if step % size == 0 {
                key.shake();
                let stream = Stream::new(key.body());
                assert!(group.consumers(stream).map(|it| it.name(stream)).eq(&names));
                for consumer in group.consumers(stream) {
                    let owned = model.values().copied().filter(|it| it.consumer == consumer);
                    assert_eq!(consumer.pending_count(stream), owned.clone().count());
                    assert!(group.pending(stream, Some(consumer), ALL).eq(owned));
                }
            }
        }
        assert!(StreamMut::new(key.body_mut()).remove_group(b"group"));
        assert!(!key.body().has_nodes());
    }
}
