//! Takes out of replies what Redis leaves undefined, and nothing else.

use std::ops::Range;

use ebb_resp::Frame;

use super::command::Command;

/// Fields of XINFO that tell of Redis's encoding or the clock. Their values are ignored.
const UNSTABLE_FIELDS: [&str; 6] =
    ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time", "idle", "inactive"];

/// Fields of XINFO that came after Redis 7.4.
const NEWER_FIELDS: [&str; 7] =
    ["idmp-duration", "idmp-maxsize", "pids-tracked", "iids-tracked", "iids-added", "iids-duplicates", "nacked-count"];

/// The Unix seconds that the templates give as times. Other deadlines come from the clock.
const GIVEN_SECONDS: Range<i64> = 4_102_444_800..4_102_444_810;

/// How far apart in time the two servers may run the same command.
const CLOCK_SKEW_SECONDS: u64 = 10;

/// Makes the two replies equal if they differ only in what is undefined.
pub fn reconcile(command: &Command, ebb: &mut Frame, redis: &mut Frame) {
    if let Some(mut relayed) = command.relayed() {
        // Maps that pass through Lua tables come out in no defined order.
        relayed.loose |= relayed.name() == "xinfo" && command.word(1).contains("setresp");
        return reconcile(&relayed, ebb, redis);
    }
    for reply in [&mut *ebb, &mut *redis] {
        if command.loose { keep_type(reply) } else { normalise(command, reply) }
    }
    match command.name().trim_start_matches('h') {
        "ttl" | "expiretime" => allow_skew(ebb, redis, 1),
        "pttl" | "pexpiretime" => allow_skew(ebb, redis, 1000),
        _ => {}
    }
}

pub fn items_mut(frame: &mut Frame) -> &mut [Frame] {
    aggregate(frame).map_or(&mut [], Vec::as_mut_slice)
}

fn aggregate(frame: &mut Frame) -> Option<&mut Vec<Frame>> {
    match frame {
        Frame::Array(items) | Frame::Map(items) | Frame::Set(items) | Frame::Push(items) => Some(items),
        _ => None,
    }
}

/// Whether a score keeps the sign of a zero depends on the sorted set's encoding.
pub fn unsign_zeros(frame: &mut Frame) {
    match frame {
        Frame::Bulk(text) | Frame::Double(text) if text == b"-0" => *text = b"0".into(),
        _ => items_mut(frame).iter_mut().for_each(unsign_zeros),
    }
}

/// For about one double in two thousand Redis prints more digits than it takes. They must name the same double.
fn shorten_doubles(frame: &mut Frame) {
    match frame {
        Frame::Bulk(text) | Frame::Double(text) if text.len() > f64::DIGITS as usize => {
            if let Ok(number) = String::from_utf8_lossy(text).parse::<f64>() {
                *text = number.to_string().into_bytes();
            }
        }
        _ => items_mut(frame).iter_mut().for_each(shorten_doubles),
    }
}

fn normalise(command: &Command, reply: &mut Frame) {
    if command.name().starts_with("geo") {
        shorten_doubles(reply);
    }
    if command.name().trim_start_matches('b').starts_with('z') {
        unsign_zeros(reply);
    }
    match (command.name().as_str(), command.word(1).as_str()) {
        ("keys" | "smembers" | "sinter" | "sunion" | "sdiff" | "hkeys" | "hvals", _)
        | ("pubsub", "channels" | "shardchannels") => items_mut(reply).sort(),
        ("hgetall", _) | ("config", "get") => sort_runs(reply, 2, false),
        ("scan" | "sscan", _) => sort_runs(reply, 1, true),
        ("hscan", _) if command.has("novalues") => sort_runs(reply, 1, true),
        ("hscan", _) => sort_runs(reply, 2, true),
        ("zscan", _) => {
            // Redis prints a score here in a way that depends on the encoding.
            for score in items_mut(reply).iter_mut().skip(1).step_by(2) {
                if let Frame::Bulk(text) = score
                    && let Ok(number) = String::from_utf8_lossy(text).parse::<f64>()
                {
                    *text = number.to_string().into_bytes();
                }
            }
            sort_runs(reply, 2, true);
        }
        ("function", "list") => {
            for library in items_mut(reply) {
                items_mut(library).iter_mut().for_each(|field| items_mut(field).sort());
            }
            items_mut(reply).sort();
        }
        ("xinfo", _) => clean_stream_info(reply),
        ("xpending", _) if command.words.len() > 3 => clear_pending_times(reply),
        (name, _) if is_unordered_search(name, command) => items_mut(reply).sort(),
        _ => {}
    }
}

fn is_unordered_search(name: &str, command: &Command) -> bool {
    (name.starts_with("georadius") || name == "geosearch")
        && !["asc", "desc", "count"].iter().any(|option| command.has(option))
}

/// Sorts an aggregate as runs of `len` items. A scan may repeat itself, hence `distinct`.
fn sort_runs(reply: &mut Frame, len: usize, distinct: bool) {
    let Some(items) = aggregate(reply) else { return };
    let mut runs: Vec<_> = items.chunks(len).collect();
    runs.sort();
    if distinct {
        runs.dedup();
    }
    *items = runs.concat();
}

pub fn keep_type(reply: &mut Frame) {
    match reply {
        Frame::Error(text) => text.truncate(text.iter().take_while(|&&byte| byte != b' ').count()),
        Frame::Int(value) => *value = 0,
        Frame::Bulk(text) | Frame::Verbatim(text) | Frame::Double(text) => text.clear(),
        _ => aggregate(reply).into_iter().for_each(Vec::clear),
    }
}

fn clean_stream_info(frame: &mut Frame) {
    let Some(items) = aggregate(frame) else { return };
    let mut index = 0;
    while let Some([name, value]) = items.get_mut(index..index + 2) {
        let name = if let Frame::Bulk(name) = name { name.as_slice() } else { b"" };
        let is_among = |fields: &[&str]| fields.iter().any(|field| field.as_bytes() == name);
        if is_among(&NEWER_FIELDS) {
            items.drain(index..index + 2);
            continue;
        } else if is_among(&UNSTABLE_FIELDS) && *value != Frame::Int(-1) {
            keep_type(value);
        } else if name == b"pending" {
            clear_pending_times(value);
        }
        index += 2;
    }
    items.iter_mut().for_each(clean_stream_info);
}

/// In each form of a pending entry, the time comes just before the count of deliveries.
fn clear_pending_times(entries: &mut Frame) {
    for entry in items_mut(entries) {
        if let [.., time, _] = items_mut(entry) {
            keep_type(time);
        }
    }
}

fn allow_skew(ebb: &mut Frame, redis: &mut Frame, per_second: u32) {
    if let (Frame::Int(ebb), Frame::Int(redis)) = (&mut *ebb, &*redis)
        && *redis > 0
        && !GIVEN_SECONDS.contains(&(redis / i64::from(per_second)))
        && ebb.abs_diff(*redis) <= CLOCK_SKEW_SECONDS * u64::from(per_second)
    {
        *ebb = *redis;
    }
    for (ebb, redis) in items_mut(ebb).iter_mut().zip(items_mut(redis)) {
        allow_skew(ebb, redis, per_second);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(line: &str, ebb: &str, redis: &str) -> bool {
        let read = |text: &str| Frame::read(&mut text.replace(' ', "\r\n").as_bytes()).unwrap();
        let (mut ebb, mut redis) = (read(ebb), read(redis));
        reconcile(&Command::new(line.split(' ')), &mut ebb, &mut redis);
        ebb == redis
    }

    #[test]
    fn fields_may_come_in_any_order_but_keep_their_values() {
        assert!(agree("HGETALL h", "*4 +a :1 +b :2 ", "*4 +b :2 +a :1 "));
        assert!(!agree("HGETALL h", "*4 +a :2 +b :1 ", "*4 +b :2 +a :1 "));
    }

    #[test]
    fn a_coordinate_may_be_spelled_with_more_digits_but_not_differ() {
        assert!(agree("GEOPOS g m", ",39.27315087536061 ", ",39.273150875360606 "));
        assert!(!agree("GEOPOS g m", ",39.27315087536062 ", ",39.273150875360606 "));
    }

    #[test]
    fn only_deadlines_from_the_clock_may_differ() {
        assert!(agree("PTTL k", ":999998 ", ":1000000 "));
        assert!(!agree("PTTL k", ":-1 ", ":-2 "));
        assert!(!agree("PEXPIRETIME k", ":4102444800001 ", ":4102444800000 "));
    }
}
