use super::prelude::*;

pub fn family() -> Family {
    Family { group: "stream", categories: Categories::STREAM, commands: Vec::new() }
}
