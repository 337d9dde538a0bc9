use super::prelude::*;

pub fn family() -> Family {
    Family { group: "geo", categories: Categories::GEO, commands: Vec::new() }
}
