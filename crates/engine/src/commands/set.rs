use super::prelude::*;

pub fn family() -> Family {
    Family { group: "set", categories: Categories::SET, commands: Vec::new() }
}
