use super::prelude::*;

pub fn family() -> Family {
    Family { group: "hash", categories: Categories::HASH, commands: Vec::new() }
}
