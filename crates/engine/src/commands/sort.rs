use super::prelude::*;

pub fn family() -> Family {
    Family { group: "generic", categories: Categories::KEYSPACE, commands: Vec::new() }
}
