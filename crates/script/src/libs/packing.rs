//! `struct`: values to and from the bytes of a C struct, as a format string describes it.

use crate::lua::{Lua, Native, Results};

pub const NATIVES: &[(&str, Native)] = &[("pack", pack), ("size", size), ("unpack", unpack)];

const MAX_INTEGER_BYTES: usize = 32;

/// What `!` alone aligns to.
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy)]
enum Field {
    Padding,
    Integer {
        size: usize,
        signed: bool,
    },
    Float,
    Double,
    /// A length of zero takes its length from the data.
    Chars(usize),
    ZeroTerminated,
}

impl Field {
    fn size(self) -> usize {
        match self {
            Self::Padding => 1,
            Self::Integer { size, .. } | Self::Chars(size) => size,
            Self::Float => 4,
            Self::Double => 8,
            Self::ZeroTerminated => 0,
        }
    }
}

/// A place in the format that is the first argument, and the options in force there.
struct Format {
    at: usize,
    big_endian: bool,
    alignment: usize,
}

impl Format {
    fn new() -> Self {
        Self { at: 0, big_endian: cfg!(target_endian = "big"), alignment: 1 }
    }

    fn next(&mut self, lua: &Lua) -> Option<Field> {
        loop {
            let option = *lua.bytes_argument(1).get(self.at).filter(|&&option| option != 0)?;
            self.at += 1;
            let integer = |size| Field::Integer { size, signed: option.is_ascii_lowercase() };
            match option {
                b' ' => {}
                b'>' | b'<' => self.big_endian = option == b'>',
                b'!' => {
                    self.alignment = self.count(lua).unwrap_or(NATIVE_ALIGNMENT);
                    if !self.alignment.is_power_of_two() {
                        lua.raise(format!("alignment {} is not a power of 2", self.alignment));
                    }
                }
                b'x' => return Some(Field::Padding),
                b'b' | b'B' => return Some(integer(1)),
                b'h' | b'H' => return Some(integer(2)),
                b'l' | b'L' | b'T' => return Some(integer(8)),
                b'i' | b'I' => match self.count(lua).unwrap_or(4) {
                    size @ ..=MAX_INTEGER_BYTES => return Some(integer(size)),
                    size => lua.raise(format!("integral size {size} is larger than limit of {MAX_INTEGER_BYTES}")),
                },
                b'f' => return Some(Field::Float),
                b'd' => return Some(Field::Double),
                b'c' => return Some(Field::Chars(self.count(lua).unwrap_or(1))),
                b's' => return Some(Field::ZeroTerminated),
                _ => lua.bad_argument(1, &format!("invalid format option '{}'", char::from(option))),
            }
        }
    }

    fn count(&mut self, lua: &Lua) -> Option<usize> {
        let mut count = None;
        while let Some(digit @ b'0'..=b'9') = lua.bytes_argument(1).get(self.at) {
            count = Some(count.unwrap_or(0) * 10 + usize::from(digit - b'0'));
            if count > Some(i32::MAX as usize) {
                lua.raise("integral size overflow");
            }
            self.at += 1;
        }
        count
    }

    /// Where `field` starts, when what precedes it ends at `offset`.
    fn aligned(&self, field: Field, offset: usize) -> usize {
        let unit = match field {
            Field::Chars(_) => 1,
            _ => field.size().clamp(1, self.alignment),
        };
        offset + (offset.wrapping_neg() & (unit - 1))
    }

    /// Appends the low `size` bytes of `bits`, or all of them and zeros.
    fn write(&self, output: &mut Vec<u8>, bits: u64, size: usize) {
        let start = output.len();
        output.extend(bits.to_le_bytes());
        output.resize(start + size, 0);
        if self.big_endian {
            output[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, shift_in) } else { bytes.iter().rfold(0, shift_in) }
    }
}

extern "C-unwind" fn pack(lua: Lua) -> Results {
    let mut format = Format::new();
    let mut output = Vec::new();
    let mut position = 1;
    // Redis reports the first missing value as nil.
    lua.push_nil();
    while let Some(field) = format.next(&lua) {
        lua.check_output(output.len());
        output.resize(format.aligned(field, output.len()), 0);
        position += i32::from(!matches!(field, Field::Padding));
        let number = || lua.number_argument(position);
        match field {
            Field::Padding => output.push(0),
            Field::Integer { size, .. } => {
                let bits = if number() < 0.0 { number() as i64 as u64 } else { number() as u64 };
                format.write(&mut output, bits, size);
            }
            Field::Float => format.write(&mut output, (number() as f32).to_bits().into(), 4),
            Field::Double => format.write(&mut output, number().to_bits(), 8),
            Field::Chars(0) => output.extend(lua.bytes_argument(position)),
            Field::Chars(len) => match lua.bytes_argument(position).get(..len) {
                Some(bytes) => output.extend(bytes),
                // Redis names the argument after the one at fault.
                None => lua.bad_argument(position + 1, "string too short"),
            },
            Field::ZeroTerminated => output.extend(lua.bytes_argument(position).iter().chain(&[0])),
        }
    }
    lua.push_bytes(output);
    lua.results(1)
}

extern "C-unwind" fn unpack(mut lua: Lua) -> Results {
    let mut format = Format::new();
    lua.bytes_argument(1);
    lua.bytes_argument(2);
    let mut offset = match lua.optional_int_argument(3).unwrap_or(1) {
        start @ 1.. => start as usize - 1,
        _ => lua.bad_argument(3, "offset must be 1 or greater"),
    };
    lua.set_top(2);
    while let Some(field) = format.next(&lua) {
        offset = format.aligned(field, offset);
        let mut len = field.size();
        if let Field::Chars(0) = field {
            if lua.top() == 2 || !lua.is_numeric(lua.top()) {
                lua.raise("format 'c0' needs a previous size");
            }
            len = lua.number(lua.top()) as i64 as usize;
            lua.pop(1);
        }
        let Some(rest) = lua.bytes_argument(2).get(offset..).filter(|rest| rest.len() >= len) else {
            lua.bad_argument(2, "data string too short")
        };
        let bytes = &rest[..len];
        match field {
            Field::Padding => {}
            Field::Integer { signed: false, .. } => lua.push_number(format.read(bytes) as f64),
            Field::Integer { size, .. } => {
                let unused = 64 - 8 * size.clamp(1, 8);
                lua.push_number(((format.read(bytes) << unused) as i64 >> unused) as f64);
            }
            Field::Float => lua.push_number(f32::from_bits(format.read(bytes) as u32).into()),
            Field::Double => lua.push_number(f64::from_bits(format.read(bytes))),
            Field::Chars(_) => lua.push_bytes(bytes),
            Field::ZeroTerminated => {
                let Some(end) = memchr::memchr(0, rest) else { lua.raise("unfinished string in data") };
                lua.push_bytes(&rest[..end]);
                len = end + 1;
            }
        }
        offset += len;
    }
    lua.push_number(offset as f64 + 1.0);
    let count = lua.top() - 2;
    lua.results(count)
}

extern "C-unwind" fn size(lua: Lua) -> Results {
    let mut format = Format::new();
    let mut size = 0;
    while let Some(field) = format.next(&lua) {
        match field {
            Field::ZeroTerminated => lua.bad_argument(1, "option 's' has no fixed size"),
            Field::Chars(0) => lua.bad_argument(1, "option 'c0' has no fixed size"),
            _ => size = format.aligned(field, size) + field.size(),
        }
    }
    lua.push_number(size as f64);
    lua.results(1)
}
