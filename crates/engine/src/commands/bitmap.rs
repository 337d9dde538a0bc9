use super::prelude::*;

pub fn family() -> Family {
    Family { group: "bitmap", categories: Categories::BITMAP, commands: Vec::new() }
}
