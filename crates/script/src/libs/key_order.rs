//! The order in which encoders write a table's keys.
//!
//! LuaJIT's own order differs from one start to the next, yet scripts compare encoded tables and use them as
//! members of sets. So entries are sorted by the slot that Lua 5.1 would hash them to. That depends on the keys
//! alone, and is Redis's order unless two keys share a slot.

use std::ops::Range;

use crate::lua::{Kind, Lua};

enum Key {
    Position(u64),
    Hash(u32),
}

/// The entries of one table, as they lie one after another in an output buffer.
#[derive(Default)]
pub struct Entries(Vec<(Key, Range<usize>)>);

impl Entries {
    /// Notes that the entry whose key is at `key` on the stack was written to `place`.
    pub fn push(&mut self, lua: &Lua, key: i32, place: Range<usize>) {
        let key = match lua.kind(key) {
            Kind::String => Key::Hash(hash(lua.bytes(key).unwrap_or_default())),
            Kind::Number => Key::Position(lua.number(key) as u64),
            _ => Key::Hash(0),
        };
        self.0.push((key, place));
    }

    pub fn sort(mut self, lua: &Lua, output: &mut Vec<u8>) {
        let [(_, Range { start, .. }), _, ..] = self.0[..] else { return };
        lua.check_output(output.len());
        let hashed = self.0.iter().filter(|(key, _)| matches!(key, Key::Hash(_))).count();
        let mask = hashed.next_power_of_two() as u64 - 1;
        let unsorted = output.split_off(start);
        let bytes = |place: &Range<usize>| &unsorted[place.start - start..place.end - start];
        self.0.sort_unstable_by_key(|(key, place)| match *key {
            Key::Position(position) => (false, position, bytes(place)),
            Key::Hash(hash) => (true, u64::from(hash) & mask, bytes(place)),
        });
        self.0.iter().for_each(|(_, place)| output.extend_from_slice(bytes(place)));
    }
}

/// The shift-add-xor hash, from the last byte to the first.
fn hash(key: &[u8]) -> u32 {
    key.iter()
        .rev()
        .fold(key.len() as u32, |hash, &byte| hash ^ (hash << 5).wrapping_add(hash >> 2).wrapping_add(byte.into()))
}

/// The count and the greatest of a table's keys, if they are all positive integers.
pub fn positions(lua: &mut Lua, table: i32) -> Option<(i32, i32)> {
    let key = lua.top() + 1;
    let (mut count, mut greatest) = (0, 0);
    lua.push_nil();
    while lua.next(table) {
        let number = if lua.kind(key) == Kind::Number { lua.number(key) } else { 0.0 };
        let position = number as i32;
        if position < 1 || f64::from(position) != number {
            lua.set_top(key - 1);
            return None;
        }
        (count, greatest) = (count + 1, greatest.max(position));
        lua.set_top(key);
    }
    Some((count, greatest))
}
