//! Three servers, a client and every kind of fault, from one seed. A seed that fails does so the same way each time.
//!
//! `SEEDS=0..100000 cargo test --release -p ebb-engine --test simulator` runs more.

mod disk;
mod model;
mod net;
mod node;
mod world;

use world::World;

#[test]
fn no_fault_breaks_a_promise() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("SEEDS is a range, such as 0..300");
    let fails = |&seed: &u64| std::panic::catch_unwind(|| World::new(seed).run()).is_err();
    let failed: Vec<_> = (first.parse().unwrap()..end.parse().unwrap()).filter(fails).take(10).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

#[test]
fn a_key_that_dies_just_before_the_last_pause_is_in_the_feed() {
    World::new(4151).run();
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    (0..5).for_each(|seed| assert_eq!(World::new(seed).run(), World::new(seed).run()));
}
