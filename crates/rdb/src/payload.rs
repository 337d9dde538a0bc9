//! The envelope of DUMP and FUNCTION DUMP: the contents, a version of 2 bytes, and a CRC-64 of both.

use crate::file::Checksum;
use crate::format::Version;
use crate::write::{Value, Writer};

pub fn seal(mut contents: Vec<u8>, version: Version) -> Vec<u8> {
    contents.extend(version.0.to_le_bytes());
    contents.extend(Checksum::of(&contents).to_le_bytes());
    contents
}

/// The contents, if the version is known and the checksum is right. Zero stands for a checksum that was not computed.
pub fn open(payload: &[u8]) -> Option<(&[u8], Version)> {
    let (checked, &checksum) = payload.split_last_chunk()?;
    let (contents, &version) = checked.split_last_chunk()?;
    let (version, checksum) = (Version(u16::from_le_bytes(version)), u64::from_le_bytes(checksum));
    (version.is_readable() && (checksum == 0 || checksum == Checksum::of(checked))).then_some((contents, version))
}

/// The payload of one value.
pub fn of(value: Value) -> Vec<u8> {
    let mut contents = vec![value.type_byte()];
    value.write(&mut Writer::new(&mut contents));
    seal(contents, value.version())
}
