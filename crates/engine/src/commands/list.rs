use super::prelude::*;

pub fn family() -> Family {
    Family { group: "list", categories: Categories::LIST, commands: Vec::new() }
}
