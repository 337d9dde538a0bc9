use super::prelude::*;

pub fn family() -> Family {
    Family { group: "sorted-set", categories: Categories::SORTEDSET, commands: Vec::new() }
}
