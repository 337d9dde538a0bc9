use super::prelude::*;

pub fn family() -> Family {
    Family { group: "hyperloglog", categories: Categories::HYPERLOGLOG, commands: Vec::new() }
}
