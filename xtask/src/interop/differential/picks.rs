//! Checks a random pick of Ebb's against what Redis holds.

use std::collections::BTreeSet;

use anyhow::Result;
use ebb_resp::Frame;

use super::command::Command;
use super::normal::{items_mut, keep_type, unsign_zeros};
use crate::client::Client;

/// If Redis could have given Ebb's reply, leaves both replies with only their shape, and Redis with
/// the members that Ebb has. Other commands' replies are left as they are.
pub fn reconcile(command: &Command, ebb: &mut Frame, redis: &mut Frame, oracle: &mut Client) -> Result<()> {
    let name = command.name();
    let lookup = match name.as_str() {
        "randomkey" => "EXISTS",
        "spop" | "srandmember" => "SISMEMBER",
        "hrandfield" => "HGET",
        "zrandmember" => "ZSCORE",
        _ => return Ok(()),
    };
    let (picked, expected) = (scalars(ebb), scalars(redis));
    if ebb == redis || picked.len() != expected.len() || matches!(redis, Frame::Error(_)) {
        return Ok(());
    }
    let mut ask = |name: &str, member: &Frame| {
        let Frame::Bulk(member) = member else { return Ok(Frame::Null) };
        let key = command.words.get(1).map(Vec::as_slice);
        let words = [Some(name.as_bytes()), key, Some(member)];
        oracle.call(&words.into_iter().flatten().collect::<Vec<_>>())
    };
    let popped = name == "spop";
    if popped {
        // A set that was emptied has lost its TTL, which adding to it would not bring back.
        items_mut(ebb).sort();
        items_mut(redis).sort();
        if ebb == redis {
            return Ok(());
        }
        expected.iter().try_for_each(|member| ask("SADD", member).map(drop))?;
    }
    let may_repeat = command.word(2).starts_with('-');
    let mut seen = BTreeSet::new();
    for pick in picked.chunks(if command.words.len() > 3 { 2 } else { 1 }) {
        let held = ask(if popped { "SREM" } else { lookup }, &pick[0])?;
        let is_held = match pick {
            [_, value] => {
                let mut both = [held, value.clone()];
                both.iter_mut().for_each(unsign_zeros);
                both[0] == both[1]
            }
            _ => !matches!(held, Frame::Int(0) | Frame::Null | Frame::NullBulk),
        };
        if !is_held || !(seen.insert(&pick[0]) || may_repeat) {
            return Ok(());
        }
    }
    keep_shape(ebb);
    keep_shape(redis);
    Ok(())
}

fn scalars(frame: &Frame) -> Vec<Frame> {
    match frame {
        Frame::Array(items) | Frame::Set(items) => items.iter().flat_map(scalars).collect(),
        scalar => vec![scalar.clone()],
    }
}

fn keep_shape(frame: &mut Frame) {
    match items_mut(frame) {
        [] => keep_type(frame),
        items => items.iter_mut().for_each(keep_shape),
    }
}
