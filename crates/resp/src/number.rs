//! Numbers in the spellings that Redis accepts and prints.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, Status};

/// Parses a canonical decimal integer: no sign but `-`, no leading zero, no space.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', rest @ ..] => (true, rest),
        _ => (false, text),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) || digits.len() > 19 {
        return None;
    }
    let mut magnitude = 0u64;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        magnitude = magnitude * 10 + u64::from(digit);
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Parses a double. Infinities pass; NaN, and digits that overflow or underflow to zero, do not.
pub fn parse_f64(text: &[u8]) -> Option<f64> {
    let Ok(value) = fast_float2::parse::<f64, _>(text) else { return parse_hex(text) };
    let mut significand = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let out_of_range = (value.is_infinite() || value == 0.0) && significand.any(|byte| matches!(byte, b'1'..=b'9'));
    (!value.is_nan() && !out_of_range).then_some(value)
}

/// C's hexadecimal form, such as `0x1.8p3`, in which the exponent is optional.
#[cold]
fn parse_hex(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
    let value: Double = parse_finite(Some(text).filter(|text| is_hex(text))?)?;
    Some(f64::from_bits(value.to_bits() as u64))
}

/// Whether lower-case text is in C's hexadecimal form.
fn is_hex(text: &str) -> bool {
    text.strip_prefix(['+', '-']).unwrap_or(text).starts_with("0x")
}

/// Parses lower-case digits in any precision, unless they overflow or underflow to zero.
pub fn parse_finite<F: Float>(mut text: String) -> Option<F> {
    if is_hex(&text) && !text.contains('p') {
        text.push_str("p0");
    }
    let parsed = F::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    let is_lost = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
    (parsed.value.is_finite() && !is_lost).then_some(parsed.value)
}

/// The shortest text that reads back as the same double, laid out as Redis does.
pub struct DoubleText {
    bytes: [u8; 40],
    len: usize,
}

impl DoubleText {
    pub fn new(value: f64) -> Self {
        const EXACT_INTEGERS: f64 = (1u64 << 62) as f64;
        let mut text = Self { bytes: [0; 40], len: 0 };
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        let value = value.abs();
        if value.is_infinite() {
            text.push(b"inf");
        } else if value <= EXACT_INTEGERS && value == value as u64 as f64 {
            text.push(itoa::Buffer::new().format(value as u64).as_bytes());
        } else {
            text.push_shortest(value);
        }
        text
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, part: &[u8]) {
        self.bytes[self.len..self.len + part.len()].copy_from_slice(part);
        self.len += part.len();
    }

    fn push_zeros(&mut self, count: i32) {
        (0..count).for_each(|_| self.push(b"0"));
    }

    fn push_shortest(&mut self, value: f64) {
        let (significand, scale) = shortest_decimal(value);
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(significand).as_bytes();
        let point = digits.len() as i32 + scale;
        let exponent = point - 1;
        if (0..8).contains(&scale) {
            self.push(digits);
            self.push_zeros(scale);
        } else if scale < 0 && (scale > -7 || exponent.abs() < 4) {
            let (whole, fraction) = digits.split_at(point.max(0) as usize);
            self.push(if whole.is_empty() { b"0" } else { whole });
            self.push(b".");
            self.push_zeros(-point);
            self.push(fraction);
        } else {
            self.push(&digits[..1]);
            if digits.len() > 1 {
                self.push(b".");
                self.push(&digits[1..]);
            }
            self.push(if exponent < 0 { b"e-" } else { b"e+" });
            self.push(itoa::Buffer::new().format(exponent.abs()).as_bytes());
        }
    }
}

/// A positive `value` as `significand * 10^scale`, with no trailing zero in the significand.
fn shortest_decimal(value: f64) -> (u64, i32) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(value);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut significand =
        whole.bytes().chain(fraction.bytes()).fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    let mut scale = exponent.parse::<i32>().expect("ryu prints a decimal exponent") - fraction.len() as i32;
    while significand % 10 == 0 {
        significand /= 10;
        scale += 1;
    }
    (significand, scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hexadecimal_doubles_parse_as_in_c() {
        assert_eq!(["0x10", "-0X.8", "0x1.8p1"].map(|text| parse_f64(text.as_bytes())), [16.0, -0.5, 3.0].map(Some));
        for text in ["0x", "0x.", "0xp1", "0x1p", "0x1p9999", "0x1p-9999", "0x1g", "0x-1", "0x1..2"] {
            assert_eq!(parse_f64(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn integers_must_be_canonical() {
        assert_eq!(parse_i64(b"-9223372036854775808"), Some(i64::MIN));
        assert_eq!(parse_i64(b"9223372036854775807"), Some(i64::MAX));
        for bad in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "9223372036854775808", "99999999999999999999"] {
            assert_eq!(parse_i64(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn doubles_out_of_range_are_refused() {
        assert_eq!(parse_f64(b"-inf"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_f64(b"0e12"), Some(0.0));
        for bad in ["", "nan", "1e999", "1e-999", " 1", "1 ", "x"] {
            assert_eq!(parse_f64(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn doubles_print_as_in_redis() {
        for text in ["0", "-0", "1.5", "-0.001", "0.000001", "1e-7", "1e+20", "100000000000000000", "1.2345e-5", "inf"]
        {
            assert_eq!(DoubleText::new(text.parse().unwrap()).as_bytes(), text.as_bytes());
        }
    }

    #[test]
    fn printed_doubles_read_back_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        for value in (0..20_000).map(|_| f64::from_bits(rng.u64(..))).filter(|value| !value.is_nan()) {
            assert_eq!(parse_f64(DoubleText::new(value).as_bytes()), Some(value));
        }
    }
}
